"""Adding one column at a time, weighed against those already chosen."""

import numpy as np

from .._etic.batches import sorted_rows
from .._input.blocks import aligned
from .._input.columns import Columns
from .._input.encoding import ranks
from .._input.options import Options
from .._utils import limits
from .._utils.arrays import Array
from .._utils.threads import one_blas_thread
from .dependence import DependenceMatrix

# Redundancy only weighs the scores, so two digits of it are enough.
_TOL, _REFINEMENT = 0.01, 0.6
_ROWS_FOR_FUNCTIONS, _LEAST_ROOM = 500, 4


class _Functions:
    """How nearly each column is a function of one: ETIC rates a coarser copy too low.

    It is Chatterjee's coefficient, which is 1 for any function, with its lower and
    noisier half faded out. The rows must be in a random order, which breaks ties.
    """

    def __init__(self, table: Columns) -> None:
        self.is_text, n = table.categorical, len(table)
        self.places = np.nan_to_num(ranks(table.dense()), nan=1.5).astype(
            np.float32, order="C"
        )
        ordered = np.sort(self.places, axis=0)
        self.chance = 2 * (2 * np.arange(n) - n + 1) @ ordered / (n * (n - 1))
        self.least = ordered[-1] - ordered[0]  # the steps that any function must take
        for column in np.flatnonzero(self.is_text):
            counts = np.unique(ordered[:, column], return_counts=True)[1]
            self.chance[column] = 1 - counts @ (counts - 1) / (n * (n - 1))
            self.least[column] = len(counts) - 1

    def of(self, column: int) -> Array:
        steps = np.abs(
            np.diff(
                self.places[np.argsort(self.places[:, column], kind="stable")], axis=0
            )
        )
        steps[:, self.is_text] = steps[:, self.is_text] > 0
        room = len(steps) * self.chance - self.least
        shares = (steps.sum(axis=0) - self.least) / np.maximum(room, 1e-9)
        # A rare value may lie at one end by chance.
        is_told = room > np.maximum(_LEAST_ROOM * self.least, 1e-9)
        return np.where(is_told, 1 - shares, 0).clip(0, 1) ** 4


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
    rows = np.random.default_rng(seed).permutation(sorted_rows(table.values))
    functions = _Functions(table.take_rows(rows[:_ROWS_FOR_FUNCTIONS]))
    if len(table) > (most := limits.MOST_ROWS_FOR_REDUNDANCY):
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
            redundancy = np.maximum(redundancy, functions.of(best))
            # A copy must count for nothing, whatever the solver's error.
            merit *= np.where(redundancy < 1 - _TOL / 2, 1 - redundancy, 0)
            converged &= solved
    return chosen, scores, converged
