"""How the rows were sampled: survey weights, and clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .._utils.arrays import Array
from .blocks import summing_matrix
from .columns import Columns
from .encoding import ranks, row_codes

_FEWEST_CLUSTERS = 2
# No cluster counts for more than one in so many, or for twice its share among a few.
_FEWEST_EFFECTIVE_CLUSTERS = 20


@dataclass(frozen=True, eq=False)
class Survey:
    n: int
    weights: Array | None = None  # positive, with a mean of 1
    clusters: Array | None = None  # codes from 0

    @classmethod
    def of(
        cls, sample_weight: Columns | None, groups: Columns | None, is_kept: Array
    ) -> tuple[Survey, Array | slice]:
        """The survey of the rows in a mask that have any weight, and those rows."""
        weights = clusters = None
        if sample_weight is not None:
            weights = _checked_weights(sample_weight, is_kept)
            is_kept = weights > 0
            weights = weights[is_kept] / weights.max()
            weights = weights / weights.mean() if weights.min() < 1 else None
        n, rows = int(is_kept.sum()), np.flatnonzero(is_kept)
        if groups is not None:
            clusters = row_codes(groups.values[rows])
            if clusters.max() + 1 < _FEWEST_CLUSTERS:
                raise ValueError(
                    "groups puts every row in one cluster, which leaves nothing to "
                    "compare. Pass the subject or sampling unit of each row."
                )
            weights = _capped(weights, clusters)
        return cls(n, weights, clusters), slice(None) if is_kept.all() else rows

    def take_rows(self, rows: Array) -> Survey:
        weights, clusters = self.weights, self.clusters
        return Survey(
            len(rows),
            None if weights is None else weights[rows] / weights[rows].mean(),
            None if clusters is None else np.unique(clusters[rows], False, True)[1],
        )

    @property
    def is_plain(self) -> bool:
        return self.weights is None and self.clusters is None

    @property
    def n_units(self) -> int:
        return self.n if self.clusters is None else int(self.clusters.max()) + 1

    @cached_property
    def units(self) -> Array:
        """Each row's cluster; without clusters, its own number."""
        return np.arange(self.n) if self.clusters is None else self.clusters

    @cached_property
    def _shares(self) -> Array:
        return (np.ones(self.n) if self.weights is None else self.weights) / self.n

    def mean(self, values: Array) -> Array:
        """Over the rows, which are the first axis."""
        flat = values.reshape(self.n, -1)
        shares = self._shares.astype(np.promote_types(flat.dtype, np.float32))
        return (shares @ flat).reshape(values.shape[1:])

    def standardised(self, values: Array) -> Array:
        values = values - self.mean(values)
        return values / np.sqrt(np.maximum(self.mean(values * values), 1e-12))

    def weighted(self, values: Array, power: float) -> Array:
        if self.weights is None:
            return values
        factors = (self.weights**power).astype(values.dtype)
        return values * factors.reshape(-1, *[1] * (values.ndim - 1))

    def by_unit(self, values: Array) -> Array:
        """A table's rows, summed over each cluster."""
        if self.clusters is None:
            return values
        return (self._membership @ values).astype(values.dtype, copy=False)

    @cached_property
    def _membership(self) -> sparse.csr_array:
        return summing_matrix(self.units, np.ones(self.n, np.float32)).tocsr()

    def clustering(self, values: Array) -> Array:
        """For each column, its clusters' squared sums over its rows' squares.

        It is near 1 for noise, and the clusters' size if the rows of each are equal.
        """
        if self.clusters is None:
            return np.ones(values.shape[1])
        sums = self.by_unit(values)
        return np.vecdot(sums.T, sums.T) / (np.vecdot(values.T, values.T) + 1e-30)

    @cached_property
    def n_mates(self) -> float:
        """How many other rows a row's cluster has, on average."""
        return float(np.bincount(self.units)[self.units].mean() - 1)

    def intraclass_correlations(self, values: Array) -> Array:
        """Between two rows of one cluster, for each centred column."""
        if self.clusters is None:
            return np.zeros(values.shape[1])
        return np.clip((self.clustering(values) - 1) / max(self.n_mates, 1e-9), 0, 1)

    def ranks(self, values: Array) -> Array:
        """Each value's middle in its column's weighted distribution."""
        plain = ranks(values)
        if self.weights is None:
            return plain
        for column in plain.T:
            present = ~np.isnan(column)
            codes = np.rint(2 * present.sum() * column[present]).astype(np.intp)
            masses = np.bincount(codes, self.weights[present])
            middles = (masses.cumsum() - masses / 2)[codes] / (masses.sum() or 1)
            column[present] = middles.clip(0.25 / self.n, 1 - 0.25 / self.n)
        return plain


def _capped(weights: Array | None, clusters: Array) -> Array | None:
    """The weights, lowered in any cluster that holds too much of the sample.

    A cluster is one observation however many rows it has. If a few dominate, so does
    their noise, which the other clusters cannot measure. Under independence any
    weights that are the same throughout a cluster are valid.
    """
    totals = np.bincount(clusters, weights)
    ordered = np.sort(totals)[::-1]
    count = min(_FEWEST_EFFECTIVE_CLUSTERS, (len(totals) + 1) // 2)
    # With the k largest at the cap, cap = (k cap + the rest) / count.
    rests = ordered[::-1].cumsum()[::-1][:count]
    cap = (rests / (count - np.arange(count))).min()
    if ordered[0] <= cap * (1 + 1e-9):
        return weights
    factors = np.minimum(cap / totals, 1)[clusters]
    weights = factors if weights is None else factors * weights
    return weights / weights.mean()


def _checked_weights(column: Columns, is_kept: Array) -> Array:
    if column.width != 1 or column.categorical.any():
        raise ValueError("sample_weight must hold one number for each row.")
    weights = np.where(is_kept, column.dense()[:, 0], 0)
    if weights.min() < 0:
        raise ValueError(
            f"sample_weight must not be negative; got {weights.min():g}. Pass each "
            "row's weight in the population."
        )
    if np.count_nonzero(weights) < 2:
        raise ValueError(
            "sample_weight must be non-zero in at least 2 rows, but all weights are "
            "zero, or all but one."
        )
    return weights
