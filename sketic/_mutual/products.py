"""The statistic of mutual independence: products over pairs, triples and larger sets.

Each term is the sum over rows of one feature from each variable of a set. Terms fall
into families by the set's size and the features' detail. The statistic is the logarithm
of a mean Bayes factor over the families, for an effect in one term or in all.
"""

from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._etic.criteria import Values
from .._etic.tail_shape import SCALE_OF_SEVERAL, TailShape, heaviness
from .._utils import limits
from .._utils.arrays import Array, log_sum_exp, slices
from .._utils.device import HOST

# By the size of the set, and then by the sum of its features' levels of detail.
# Any larger set counts as of size 5, and that of all the variables as of size 6.
_WEIGHTS = {
    2: (0.28, 0.14, 0.12, 0.06),
    3: (0.12, 0.06, 0.04),
    4: (0.08,),
    5: (0.06,),
    6: (0.04,),
}
# Each kind of feature's detail, and the size of the sets that it serves. Triples take
# bounded features.
LEVELS = {
    "trend": (0, 2),
    "spread": (1, 2),
    "waves": (3, 2),
    "rise": (0, 3),
    "bend": (1, 3),
}
_ONE_TERM = 9.0  # the variance of an effect in one term, as a z-score
_LEAST_VARIANCE = 0.9  # of a product's under independence
_CLIPPED = 0.6  # a product of many normal scores would be all outliers


class _Factors(NamedTuple):
    """Products of features, as positions in the list of all features."""

    members: list[tuple[int, ...]]

    def of(self, features: Array) -> Array:
        """From (orders, features + 1, rows), in which the last feature is 1."""
        size = max(map(len, self.members))
        padded = np.array([m + (-1,) * (size - len(m)) for m in self.members])
        return reduce(np.multiply, (features[:, places] for places in padded.T))


class MutualProducts:
    """An order has a permutation for each variable, end to end."""

    device = HOST
    is_adjustable, tol = False, 1e-3  # one function, in float32, scores every order

    def __init__(self, variables: list[list[Array]]) -> None:
        """Each variable has the ``LEVELS``, as (features, rows)."""
        self.n, count = variables[0][0].shape[1], len(variables)
        listed = [
            (owner, detail, size, feature)
            for owner, levels in enumerate(variables)
            for (detail, size), level in zip(LEVELS.values(), levels, strict=True)
            for feature in level
        ]
        if 4 <= count <= limits.MOST_VARIABLES_FOR_ALL_SETS:
            for owner, levels in enumerate(variables):
                feature = levels[0][-1].clip(-_CLIPPED, _CLIPPED)
                listed.append(
                    (owner, 0, 4, (feature - feature.mean()) / (feature.std() + 1e-9))
                )
        self.owners, self.details, sizes, features = map(
            np.array, zip(*listed, strict=True)
        )
        self._features = [
            features[self.owners == o].astype(np.float32) for o in range(count)
        ]
        self._places = [np.flatnonzero(self.owners == o) for o in range(count)]
        self._tables, families = [], []
        for left, right, least in self._plan(
            *(np.flatnonzero(sizes == size).tolist() for size in (2, 3, 4))
        ):
            cells, own = self._cells(left, right, least)
            self._tables.append((_Factors(left), _Factors(right), cells))
            families.append(own)
        keys, self._family = np.unique(np.concatenate(families), return_inverse=True)
        self._sizes = np.bincount(self._family)[:, None]
        self._log_weights = np.log(
            [[_WEIGHTS[key // 10][key % 10] / 2] for key in keys]
        )
        self._to_families = sparse.eye_array(len(keys), format="csr")[self._family].T
        widths = [(len(a.members), len(b.members)) for a, b, _ in self._tables]
        self._size = sum(self.n * (a + b) + a * b for a, b in widths)
        self.cost = 2 * self._size + sum(self.n * a * b for a, b in widths) / 30

    def _plan(
        self, plain: list[int], bounded: list[int], clipped: list[int]
    ) -> list[tuple[list, list, int]]:
        """Tables of products, each with the size of its smallest set."""
        singles = [(feature,) for feature in plain]
        tables: list[tuple[list, list, int]] = [(singles, singles, 2)]
        for detail in (1, 0):
            low = [feature for feature in bounded if self.details[feature] <= detail]
            if self.owners.max() > 1 and len(low) <= limits.MOST_FEATURES_FOR_TRIPLES:
                pairs = [
                    p for p in combinations(low, 2) if np.ptp(self.owners[list(p)])
                ]
                tables.append((pairs, [(feature,) for feature in low], 3))
                break
        if clipped:
            halves = clipped[: len(clipped) // 2], clipped[len(clipped) // 2 :]
            left, right = (
                [m for size in range(len(half) + 1) for m in combinations(half, size)]
                for half in halves
            )
            tables.append((left, right, 4))
        return tables

    def _cells(self, left: list, right: list, least: int) -> tuple[Array, Array]:
        """The cells that are terms, and their families."""
        last = np.array([self.owners[m[-1]] if m else -1 for m in left])
        first = np.array([self.owners[m[0]] if m else np.inf for m in right])
        sizes = np.add.outer(*([len(m) for m in side] for side in (left, right)))
        details = np.add.outer(
            *([self.details[list(m)].sum() for m in side] for side in (left, right))
        )
        cells = np.flatnonzero((last[:, None] < first) & (sizes >= least))
        sizes = sizes.ravel()[cells]
        sizes = np.where(sizes > 4, 5 + (sizes > self.owners.max()), sizes)
        most = np.array([len(_WEIGHTS.get(size, ())) for size in range(7)]) - 1
        return (
            cells,
            10 * sizes + np.minimum(details.ravel()[cells], most[sizes]),
        )

    def tail_shape(self) -> TailShape:
        """Of the heaviest pair. The terms of larger sets have their own variances."""
        squares = (np.square(own.T) for own in self._features)
        *_, x, y = sorted(heaviness(each, each.mean(axis=0) ** 2) for each in squares)
        return TailShape.of(SCALE_OF_SEVERAL, x, y, self.n)

    def members(self, term: int) -> list[int]:
        """The variables of a term."""
        for left, right, cells in self._tables:
            if term < len(cells):
                row, column = divmod(int(cells[term]), len(right.members))
                return self.owners[
                    list(left.members[row] + right.members[column])
                ].tolist()
            term -= len(cells)
        raise IndexError(term)

    def squares(self, orders: Array) -> Array:
        """Squared z-scores, as (terms, orders)."""
        features = np.ones((len(orders), len(self.owners) + 1, self.n), np.float32)
        rows = orders.reshape(len(orders), -1, self.n) % self.n
        for owner, (own, places) in enumerate(
            zip(self._features, self._places, strict=True)
        ):
            features[:, places] = own.take(rows[:, owner], axis=1).swapaxes(0, 1)
        results: list[Array] = []
        for left, right, cells in self._tables:
            first, second = left.of(features), right.of(features).mT
            squares = np.square(first @ second)
            if results:
                # Many features' product has heavy tails; its own variance tames them.
                variances = np.square(first, out=first) @ np.square(second)
                squares *= self.n / np.maximum(variances, _LEAST_VARIANCE * self.n)
            results.append(squares.reshape(len(orders), -1)[:, cells])
        return np.hstack(results, dtype=float).T / self.n

    def evidence(self, squares: Array) -> Array:
        """Each term's own part of the statistic, in logarithms."""
        shares = (self._log_weights - np.log(self._sizes))[self._family]
        return _log_factor(squares, 1, _ONE_TERM) + shares

    def values(
        self, orders: Array, error: float = 0, *, single: bool = False
    ) -> Values:
        results = []
        for batch in slices(len(orders), limits.BATCH_ELEMENTS / self._size):
            squares, sizes = self.squares(orders[batch]), self._sizes
            spread = _log_factor(self._to_families @ squares, sizes, 4 / np.sqrt(sizes))
            logs = np.vstack([self.evidence(squares), spread + self._log_weights])
            results.append(log_sum_exp(logs))
        return Values(np.concatenate(results), True)


def _log_factor(total: Array, count: Array | int, variance: Array | float) -> Array:
    """Of the sum of some squared z-scores, if their means vary by this much."""
    return (total * (variance / (1 + variance)) - count * np.log1p(variance)) / 2
