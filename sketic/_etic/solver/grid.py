"""Entropic transport between any two measures on a product grid."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from ..._input.options import Options
from ..._input.readers import as_array
from ..._utils.arrays import Array
from .iteration import Stop
from .ladder import Ladder, warn_unless
from .log_domain import LogProblem
from .problems import Table

_LOG_OF_ZERO = -1e4  # a cost that no plan pays if it has any choice


class SinkhornResult(NamedTuple):
    """The result of :func:`tensor_sinkhorn`."""

    value: float
    """The least transport cost plus the plan's divergence from the product."""
    potential_a: Array
    """``f``, of A's shape: the plan is ``A B exp(f + g) K1 K2``."""
    potential_b: Array
    """``g``, of B's shape."""
    converged: bool
    """Whether the plan's marginals are within ``tol``."""
    n_iter: int
    """The number of iterations."""


def tensor_sinkhorn(
    A: Any, B: Any, K1: Any, K2: Any, *, tol: float = 1e-8, max_iter: int = 1000
) -> SinkhornResult:
    """Entropy-regularised transport between two measures on a product grid.

    It minimises :math:`\\int c \\, d\\gamma + KL(\\gamma \\| A \\otimes B)` over
    couplings of ``A`` and ``B``, for the cost ``c = -log K1 - log K2``, with matrix
    products only. For a regularization ``r``, pass the kernels ``exp(-cost / r)`` and
    multiply the value by ``r``.

    Parameters
    ----------
    A : array-like of shape (n1, n2)
        A probability measure: not negative, with a sum of 1.
    B : array-like of shape (m1, m2)
        Another one.
    K1 : array-like of shape (n1, m1)
        The kernel along the first axis.
    K2 : array-like of shape (n2, m2)
        The kernel along the second axis.
    tol : float, default=1e-8
        The total error allowed in the plan's marginals.
    max_iter : int, default=1000
        The most iterations of each solving method.

    Returns
    -------
    SinkhornResult
        The value, both potentials, ``converged`` and ``n_iter``.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import tensor_sinkhorn
    >>> K = np.exp(-np.array([[0.0, 1.0], [1.0, 0.0]]))
    >>> round(tensor_sinkhorn(np.eye(2) / 2, np.full((2, 2), 0.25), K, K).value, 4)
    0.7831
    """
    Options.of(tol=tol, max_iter=max_iter)
    A, B, K1, K2 = map(_matrix, (A, B, K1, K2), ("A", "B", "K1", "K2"), strict=True)
    for name, measure in (("A", A), ("B", B)):
        if abs(measure.sum() - 1) > 1e-6:
            raise ValueError(
                f"{name} must sum to 1; got {measure.sum():g}. Divide by it."
            )
    for name, kernel, axis in (("K1", K1, 0), ("K2", K2, 1)):
        if kernel.shape != (wanted := (A.shape[axis], B.shape[axis])):
            raise ValueError(f"{name} must have shape {wanted}; got {kernel.shape}.")
    A, B = A / A.sum(), B / B.sum()
    with np.errstate(divide="ignore"):
        logs = [np.maximum(np.log(kernel), _LOG_OF_ZERO) for kernel in (K1, K2)]
        log_a, log_b = np.log(A), np.log(B)
    table = Table(A.reshape(1, -1), K1, K2, B.reshape(1, -1), balanced=False)
    ladder = Ladder(1, Stop(tol, max_iter=max_iter, on_marginals=True))
    solution = ladder.cross_term(
        lambda *_: table, lambda _: LogProblem.of_table(A, logs[0], logs[1], B)
    )
    f, converged = np.zeros(A.shape), bool(solution.converged[0])
    f[A > 0 if solution.is_annealed else A >= 0] = solution.potential[0]
    g = -_log_sandwich(logs[0].T, log_a + f, logs[1])
    f = -_log_sandwich(logs[0], log_b + g, logs[1].T)
    if converged and not (K1.all() and K2.all()):
        # Zeros were given a large finite cost, so see whether the plan needed them.
        allowed = [
            np.where(log > _LOG_OF_ZERO, log, 1e3 * _LOG_OF_ZERO) for log in logs
        ]
        mass = log_a + f + _log_sandwich(allowed[0], log_b + g, allowed[1].T)
        if np.exp(mass).sum() < 1 - 1e-9:
            raise ValueError(
                "The zeros in K1 and K2 leave no way to move A to B. If they have "
                "underflowed, raise the regularization."
            )
    warn_unless(converged)
    return SinkhornResult(
        float(np.vdot(A, f) + np.vdot(B, g)), f, g, converged, solution.n_iter
    )


def _matrix(data: Any, name: str) -> Array:
    values = as_array(data, name)
    valid = values.ndim == 2 and values.size and values.dtype.kind in "fiub"
    if not (valid and np.isfinite(values).all() and values.min() >= 0):
        raise ValueError(f"{name} must be a matrix of finite numbers, none negative.")
    return values.astype(np.float64)


def _log_product(left: Array, right: Array) -> Array:
    """``log(exp(left) @ exp(right))``; entries that underflow are summed again."""
    shifts = [
        np.maximum(m.max(axis, keepdims=True), -1e300)
        for m, axis in ((left, 1), (right, 0))
    ]
    product = np.exp(left - shifts[0]) @ np.exp(right - shifts[1])
    result = np.log(np.maximum(product, 1e-300)) + shifts[0] + shifts[1]
    for row in np.flatnonzero((product < 1e-250).any(axis=1)):
        columns = product[row] < 1e-250
        with np.errstate(divide="ignore"):
            result[row, columns] = logsumexp(
                left[row, :, None] + right[:, columns], axis=0
            )
    return result


def _log_sandwich(left: Array, middle: Array, right: Array) -> Array:
    return _log_product(_log_product(left, middle), right)
