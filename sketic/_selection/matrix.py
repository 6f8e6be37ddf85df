"""The dependence matrix of a table."""

from typing import Any

import numpy as np

from .._input.frames import as_frame, frame_like
from .._input.options import Options
from .._input.readers import read_columns
from .._solver.ladder import warn_unless
from .._utils.arrays import Array
from .._utils.checks import Seed, check_positive, draw_seed
from .._utils.docs import documented
from .._utils.memory import check_memory
from .._utils.parallel import Workers
from .._utils.threads import one_blas_thread
from .dependence import DependenceMatrix
from .screen import TOL, screen


@documented
def pairwise_etic(
    X: Any,
    bandwidth: float = 1.0,
    *,
    marginals: str = "rank",
    return_pvalues: bool = False,
    memory_limit: float = 4.0,
    tol: float = TOL,
    max_iter: int = 1000,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: int = 0,
) -> Any:
    """Normalised ETIC between each two columns of a table.

    Parameters
    ----------
    {table}
    bandwidth : float, default=1.0
        The multiplier of the median heuristic, for every column.
    marginals : {"rank", "raw"}, default="rank"
        ``"raw"`` keeps the distances between values, and is far slower.
    return_pvalues : bool, default=False
        Whether to return each pair's p-value too, uncorrected for their number.
    {memory_limit, screening, workers}

    Returns
    -------
    matrix : ndarray or DataFrame of shape (n_features, n_features)
        Symmetric, in [0, 1], with 1 on the diagonal; all 0 for a constant or an
        identifier. A frame gives a labelled frame of the same library.
    pvalues : ndarray or DataFrame of shape (n_features, n_features)
        Only if ``return_pvalues`` is true.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import pairwise_etic
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> pairwise_etic(np.column_stack([x, x**2, noise])).round(1)[0]
    array([1. , 0.3, 0. ])
    """
    check_positive("bandwidth", bandwidth)
    options = Options.pick(
        locals() | {"bandwidth_x": bandwidth, "bandwidth_y": bandwidth}
    )
    workers, table = Workers(n_jobs, verbose), read_columns(X, "X", allow_gaps=True)
    n_bytes = 8 * (5 * table.width**2 + 6 * table.values.size)
    check_memory(n_bytes, memory_limit, "Pass fewer columns or rows")
    with one_blas_thread():
        matrix = DependenceMatrix(table, options)
    seed = draw_seed(random_state) if return_pvalues else None
    rows = workers.map("columns", _row, range(table.width), matrix, seed)
    values, pvalues, converged = map(np.array, zip(*rows, strict=True))
    warn_unless(matrix.converged and all(converged))
    values = _labelled(values + values.T + np.diag(matrix.norms > 0), X)
    if not return_pvalues:
        return values
    return values, _labelled(pvalues + np.triu(pvalues, 1).T, X)


def _row(
    column: int, matrix: DependenceMatrix, seed: int | None
) -> tuple[Array, Array, bool]:
    """One column against those after it; its p-values start on the diagonal."""
    table, positions = matrix.table, np.arange(matrix.table.width)
    values, converged = matrix.row(column, positions > column)
    pvalues = np.zeros(0 if seed is None else table.width)
    if seed is not None:
        sides = table.take(positions[column:]), table.take([column])
        result = screen(*sides, matrix.options, None, seed, Workers(1))
        pvalues[column:] = result.pvalues
    return values, pvalues, converged


def _labelled(matrix: Array, X: Any) -> Any:
    is_frame = hasattr(as_frame(X), "columns")
    return frame_like(X, matrix, index=X.columns) if is_frame else matrix
