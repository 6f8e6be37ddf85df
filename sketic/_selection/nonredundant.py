"""Adding one column at a time, weighed against those already chosen."""

import numpy as np

from .._criteria.batches import sorted_rows
from .._input.blocks import aligned
from .._input.columns import Columns
from .._input.options import Options
from .._utils import limits
from .._utils.arrays import Array
from .._utils.threads import one_blas_thread
from .dependence import DependenceMatrix

# Redundancy only weighs the scores, so two digits of it are enough.
_TOL, _REFINEMENT = 0.01, 0.6


@one_blas_thread()
def pick_nonredundant(
    table: Columns,
    order: Array,
    relevance: Array,
    k: int,
    n_kept: int,
    blocks: Array | None,
    seed: int,
) -> tuple[Array, Array, bool]:
    """Greedily maximise relevance times the product of 1 - dependence on those chosen.

    ``order`` has the ``n_kept`` forced columns first, then the rest by relevance.
    Returns the ``k`` columns in the order chosen, the score of each when it was, and
    whether all solves converged.
    """
    pool = order[: max(limits.MOST_CANDIDATES_FOR_REDUNDANCY, 4 * k)]
    table = table.take(pool) if blocks is None else aligned(table.take(pool), blocks)
    if len(table) > (most := limits.MOST_ROWS_FOR_REDUNDANCY):
        rows = np.random.default_rng(seed).permutation(sorted_rows(table.values))
        table = table.take_rows(rows[:most])
    options = Options.of(marginals="rank", tol=_TOL)
    matrix = DependenceMatrix(table, options, _REFINEMENT)
    merit, left = relevance[pool].copy(), np.ones(len(pool), bool)
    chosen, scores, converged = np.zeros(k, np.intp), np.zeros(k), matrix.converged
    for step in range(k):
        best = step
        if step >= n_kept:
            best = int((left & (merit >= merit[left].max() * (1 - 1e-6))).argmax())
        chosen[step], scores[step], left[best] = pool[best], merit[best], False
        if step < k - 1:
            redundancy, solved = matrix.row(best, left & (merit > 0))
            # A copy must count for nothing, whatever the solver's error.
            merit *= np.where(redundancy < 1 - _TOL / 2, 1 - redundancy, 0)
            converged &= solved
    return chosen, scores, converged
