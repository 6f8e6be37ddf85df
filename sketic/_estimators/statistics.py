"""The two statistics as plain functions."""

from collections.abc import Callable
from typing import Any

from .._etic.criteria import Etic, Hsic, Kind
from .._etic.sample import Sample
from .._etic.solver.ladder import warn_unless
from .._input.options import Metric, Options
from .._input.study import Study
from .._utils.checks import Seed, draw_seed
from .._utils.device import device_of, is_tensor
from .._utils.docs import documented
from .._utils.progress import Verbose, watched
from .._utils.threads import blas_threads_for


@documented
def etic(
    X: Any,
    Y: Any,
    bandwidth_x: float = 1.0,
    bandwidth_y: float = 1.0,
    *,
    marginals: str = "raw",
    metric_x: Metric = "sqeuclidean",
    metric_y: Metric = "sqeuclidean",
    scale_x: str | float = "median",
    scale_y: str | float = "median",
    regularization: float = 1.0,
    method: str = "auto",
    n_components: int = 256,
    memory_limit: float = 4.0,
    tol: float = 1e-5,
    max_iter: int = 1000,
    random_state: Seed = None,
    verbose: Verbose = "auto",
) -> Any:
    """Entropy-regularised optimal-transport independence criterion.

    Parameters
    ----------
    X, Y : array-like, DataFrame, sparse matrix or torch tensor
        Paired samples, of shape (n_samples,) or (n_samples, n_columns). Strings and
        pandas categories are categorical; gaps are refused.
    {bandwidths}
    marginals : {"raw", "rank", "block_rank"}, default="raw"
        ``"rank"`` replaces each numeric column by ``(mean rank - 1/2) / n``, which
        removes units and heavy tails. ``"block_rank"`` ranks within the ``blocks``
        given to a test, and is ``"rank"`` without them.
    metric_x, metric_y : str or callable, default="sqeuclidean"
        A SciPy metric name, a function of two rows, ``"categorical"`` (0 if two rows
        are equal, else 1), ``"neighbors"`` (the number of rows nearer to one of two
        rows than the other is, averaged over both) or ``"precomputed"`` (the side is
        its distance matrix).
    scale_x, scale_y : "median" or float, default="median"
        What distances are divided by: the median of the positive ones, or a number,
        which gives the weighted quadratic cost.
    regularization : float, default=1.0
        The weight of the entropy term.
    method : {"auto", "exact", "random_features", "landmarks"}, default="auto"
        ``"auto"`` is ``"exact"``: it never changes the value. The other two
        approximate it for many rows of several columns. Random features keep the
        first 20 principal components of a wider side.
    n_components : int, default=256
        The number of random features or landmarks on each side.
    {memory_limit}
    tol : float, default=1e-5
        The relative error at which the solver stops.
    max_iter : int, default=1000
        The most iterations of each solving method. If the last of them fails too, a
        ``ConvergenceWarning`` is raised.
    {random_state, verbose}

    Returns
    -------
    float or torch.Tensor
        At least 0, and larger the further the sample is from independence. It is a
        differentiable tensor if ``X`` or ``Y`` is a tensor: a side that requires a
        gradient takes the exact method, raw marginals, and a metric among
        ``"sqeuclidean"``, ``"euclidean"``, ``"cityblock"``, ``"chebyshev"``,
        ``"cosine"`` and ``"precomputed"``.

    See Also
    --------
    etic_test : The statistic with a p-value.
    hsic : The kernel criterion with the same options.

    Notes
    -----
    With the cost :math:`c = d_x / (r_x M_x) + d_y / (r_y M_y)`, for distances
    :math:`d`, bandwidths :math:`r` and scales :math:`M`, let
    :math:`S(\\varphi, \\psi)` be the least value of
    :math:`\\int c \\, d\\gamma + \\lambda KL(\\gamma \\| \\varphi \\otimes \\psi)`
    over couplings :math:`\\gamma`. For the paired sample :math:`P` and the product
    :math:`Q` of its marginals, ETIC is :math:`S(P, Q) - S(P, P)/2 - S(Q, Q)/2`.

    It takes :math:`O(n \\log n)` time with one column a side, and :math:`O(n^3)` time
    and :math:`O(n^2)` memory with several on both.

    References
    ----------
    L. Liu, S. Pal and Z. Harchaoui, "Entropy Regularized Optimal Transport
    Independence Criterion", AISTATS 2022.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import etic
    >>> x = np.linspace(-1, 1, 100)
    >>> round(etic(x, x**2), 3)
    0.201
    """
    options = Options.pick(locals())
    with watched(verbose):
        return evaluate(Etic, X, Y, options, random_state)


@documented
def hsic(
    X: Any,
    Y: Any,
    bandwidth_x: float = 1.0,
    bandwidth_y: float = 1.0,
    *,
    random_state: Seed = None,
    verbose: Verbose = "auto",
    **options: Any,
) -> float:
    """Hilbert-Schmidt independence criterion, with the kernels of :func:`etic`.

    Parameters
    ----------
    X, Y : array-like, DataFrame or sparse matrix
        Paired samples, of shape (n_samples,) or (n_samples, n_columns).
    {bandwidths, random_state, verbose}
    **options
        Any other option of :func:`etic`.

    Returns
    -------
    float
        The V-statistic ``trace(K H L H) / n**2``, where ``H`` centres, and ``K`` and
        ``L`` are ``exp(-distance / (bandwidth * scale * regularization))``.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import hsic
    >>> x = np.linspace(-1, 1, 100)
    >>> round(hsic(x, x**2), 3)
    0.051
    """
    checked = Options.of(bandwidth_x=bandwidth_x, bandwidth_y=bandwidth_y, **options)
    with watched(verbose):
        return evaluate(Hsic, X, Y, checked, random_state)


def evaluate(
    kind: Kind,
    X: Any,
    Y: Any,
    options: Options,
    random_state: Seed,
    prepare: Callable = lambda *sides: sides,
) -> Any:
    """The criterion as a float, or ETIC as a tensor if a side is one.

    Tensors go through ``prepare`` first, and so does their gradient.
    """
    method = "exact" if options.method == "auto" else options.method
    seed = 0 if method == "exact" and random_state is None else draw_seed(random_state)

    def read(X: Any, Y: Any) -> Sample:
        device = device_of(X, Y)
        tables = Study.read(
            {"X": X, "Y": Y}, assume="nothing", is_ranked=options.is_ranked
        ).tables
        return Sample.of(tables, options, seed, device=device)

    if kind is Etic and (is_tensor(X) or is_tensor(Y)):
        from .._etic.autograd import tensor_etic

        return tensor_etic(X, Y, prepare, read, method)
    sample = read(X, Y)
    with blas_threads_for(sample.n):
        value, converged = sample.statistic(kind, method)
    warn_unless(converged)
    return value
