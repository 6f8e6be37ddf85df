"""The dependence matrix of a table."""

from typing import Any

import numpy as np

from ._core.arrays import Array
from ._input import frame_like, is_frame, read_columns
from ._memory import check_memory
from ._options import Options, Seed, check_jobs, check_positive, draw_seed
from ._parallel import one_blas_thread, run_tasks
from ._screening.between import Between
from ._screening.functions import TOL, scores_and_pvalues
from ._screening.screen import screen
from ._statistics import warn_unless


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
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        Numbers, strings, categories, booleans or dates. A gap counts as a value.
    bandwidth : float, default=1.0
        The multiplier of the median heuristic, for every column.
    marginals : {"rank", "raw"}, default="rank"
        ``"raw"`` keeps the distances between values, and is far slower.
    return_pvalues : bool, default=False
        Whether to return each pair's p-value too, uncorrected for their number.
    memory_limit : float, default=4.0
        In GiB. Work that needs more raises ``MemoryError`` before allocating.
    tol : float, default=1e-4
        The relative error at which the solver stops.
    max_iter : int, default=1000
        The most iterations of each solving method.
    n_jobs : int, default=None
        The number of joblib workers. It never changes a result.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the nulls that are sampled.
    verbose : int, default=0
        1 shows a progress bar.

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
    check_jobs(n_jobs, verbose)
    table = read_columns(X, "X", allow_gaps=True)
    width = len(table.categorical)
    n_bytes = 8 * (5 * width**2 + 6 * table.values.size)
    check_memory(n_bytes, memory_limit, "Pass fewer columns or rows")
    with one_blas_thread():
        between = Between(table, options)
    seed = draw_seed(random_state) if return_pvalues else None
    rows = run_tasks(
        _row,
        range(width),
        between,
        seed,
        n_jobs=n_jobs,
        verbose=verbose,
        label="columns",
    )
    values, logs, converged = (np.array(part) for part in zip(*rows, strict=True))
    warn_unless(between.converged and all(converged))
    matrix = _labelled(values + values.T + np.diag(between.norms > 0), X)
    if not return_pvalues:
        return matrix
    pvalues = scores_and_pvalues(logs + np.triu(logs, 1).T)[1]
    return matrix, _labelled(pvalues, X)


def _row(column: int, between: Between, seed: int | None) -> tuple[Array, Array, bool]:
    """One column against those after it; its p-values start on the diagonal."""
    width, table = len(between.norms), between.table
    values, converged = between.row(column, np.arange(width) > column)
    logs = np.zeros(0 if seed is None else width)
    if seed is not None:
        sides = table.take(slice(column, None)), table.take([column])
        logs[column:] = screen(*sides, between.options, None, seed, 1, 0).log_pvalues
    return values, logs, converged


def _labelled(matrix: Array, X: Any) -> Any:
    if not is_frame(X):
        return matrix
    frame = frame_like(X, matrix)
    return frame.set_axis(X.columns) if hasattr(X, "iloc") else frame
