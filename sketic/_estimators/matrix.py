"""The dependence matrix of a table."""

from typing import Any

import numpy as np

from .._etic.effect_size import less_chance
from .._etic.solver.ladder import warn_unless
from .._input.columns import Columns
from .._input.frames import as_frame, frame_like
from .._input.options import Options
from .._null.multiplicity import CORRECTIONS, corrected
from .._screening.dependence import DependenceMatrix
from .._screening.scoring import TOL
from .._screening.screen import screen
from .._utils.arrays import Array
from .._utils.checks import Seed, check_choice, check_positive, draw_seed, is_word
from .._utils.docs import documented
from .._utils.memory import check_memory
from .._utils.parallel import Workers
from .._utils.progress import Verbose, watched
from .._utils.threads import one_blas_thread
from .adjusted_matrix import adjusted_matrix
from .reading import read_study


@documented
def pairwise_etic(
    X: Any,
    bandwidth: float = 1.0,
    *,
    given: Any = None,
    blocks: Any = None,
    groups: Any = None,
    correction: str | None = None,
    marginals: str = "rank",
    return_pvalues: bool = False,
    memory_limit: float = 4.0,
    tol: float = TOL,
    max_iter: int = 1000,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: Verbose = "auto",
) -> Any:
    """Normalised ETIC between each two columns of a table, with chance taken out.

    Parameters
    ----------
    {table}
    bandwidth : float, default=1.0
        The multiplier of the median heuristic, for every column.
    given : array-like, DataFrame or "rest", default=None
        Variables to allow for. ``"rest"`` allows for all the other columns in each
        pair, which leaves the direct links. Each pair then has a
        :class:`ConditionalTest`, and the matrix its effect size; the options of ETIC
        are not used.
    blocks : array-like of shape (n_samples,), default=None
        Batches or sites: one more category to allow for.
    groups : array-like of shape (n_samples,), default=None
        The subject or cluster of each row. Each pair then has a
        :class:`ConditionalTest` with these ``groups``.
    correction : {None, "fdr", "holm"}, default=None
        How to adjust the p-values for the number of pairs: by Benjamini-Hochberg, for
        the share of false links, or by Holm, for any false link. It needs
        ``return_pvalues``.
    marginals : {"rank", "raw"}, default="rank"
        ``"raw"`` keeps the distances between values, and is far slower.
    return_pvalues : bool, default=False
        Whether to return each pair's p-value too.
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
    workers = Workers(n_jobs)
    if correction is not None:
        check_choice("correction, unless it is None,", correction, CORRECTIONS)
        if not return_pvalues:
            raise ValueError(
                "correction adjusts p-values. Pass return_pvalues=True too."
            )
    seed, has_rest = draw_seed(random_state), is_word(given, "rest")
    study = read_study(
        {"X": X},
        given=None if has_rest else given,
        blocks=blocks,
        groups=groups,
        assume="independent" if return_pvalues else "nothing",
        allow_gaps=True,
        is_ranked=options.is_ranked,
    )
    table = study.table
    n_bytes = 8 * (5 * table.width**2 + 6 * table.values.size)
    check_memory(n_bytes, memory_limit, "Pass fewer columns or rows")
    with watched(verbose):
        if given is None and blocks is None and groups is None:
            values, pvalues = _plain(
                table, options, seed if return_pvalues else None, workers
            )
        else:
            named = {"random_state": seed, "memory_limit": memory_limit}
            values, pvalues = adjusted_matrix(study, has_rest, named, workers)
    if not return_pvalues:
        return _labelled(values, X)
    if correction is not None:
        pairs = np.triu_indices(table.width, 1)
        pvalues[pairs] = pvalues.T[pairs] = corrected(pvalues[pairs], correction)
    return _labelled(values, X), _labelled(pvalues, X)


def _plain(
    table: Columns, options: Options, seed: int | None, workers: Workers
) -> tuple[Array, Array]:
    """The p-values are empty without a seed."""
    with one_blas_thread():
        matrix = DependenceMatrix(table, options)
    rows = workers.map("columns", _row, range(table.width), matrix, seed)
    values, pvalues, converged = map(np.array, zip(*rows, strict=True))
    warn_unless(matrix.converged and all(converged))
    if seed is not None:
        pvalues += np.triu(pvalues, 1).T
    return values + values.T + np.diag(matrix.norms > 0), pvalues


def _row(
    column: int, matrix: DependenceMatrix, seed: int | None
) -> tuple[Array, Array, bool]:
    """One column against those after it; its p-values start on the diagonal."""
    table, positions = matrix.table, np.arange(matrix.table.width)
    values, converged = matrix.row(column, positions > column)
    values = less_chance(values, matrix.chance(column, positions > column))
    pvalues = np.zeros(0 if seed is None else table.width)
    if seed is not None:
        target = [(table.take([column]), matrix.options)]
        result = screen(table.take(positions[column:]), target, None, seed, Workers(1))
        pvalues[column:] = result.pvalues[0]
    return values, pvalues, converged


def _labelled(matrix: Array, X: Any) -> Any:
    is_frame = hasattr(as_frame(X), "columns")
    return frame_like(X, matrix, index=X.columns) if is_frame else matrix
