"""How the rows were sampled: survey weights, and clusters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._utils.arrays import Array
from .blocks import block_sums
from .columns import Columns
from .encoding import ranks, row_codes
from .readers import read_beside

_FEWEST_CLUSTERS = 2


@dataclass(frozen=True, eq=False)
class Survey:
    n: int
    weights: Array | None = None  # positive, with a mean of 1
    clusters: Array | None = None  # codes from 0

    @classmethod
    def read(
        cls, sample_weight: Any, groups: Any, other_columns: Columns
    ) -> tuple["Survey", Array | slice]:
        """The survey, and the rows that it keeps: those with any weight."""
        n, weights, clusters = len(other_columns), None, None
        rows: Array | slice = slice(None)
        if sample_weight is not None:
            column = read_beside(sample_weight, "sample_weight", other_columns)
            weights = _checked_weights(column)
            if not weights.all():
                rows = np.flatnonzero(weights)
            weights = weights[rows] / weights.max()
            n = len(weights)
            weights = weights / weights.mean() if weights.min() < 1 else None
        if groups is not None:
            labels = read_beside(groups, "groups", other_columns)
            clusters = row_codes(labels.values[rows])
            if clusters.max() + 1 < _FEWEST_CLUSTERS:
                raise ValueError(
                    "groups puts every row in one cluster, which leaves nothing to "
                    "compare. Pass the subject or sampling unit of each row."
                )
        return cls(n, weights, clusters), rows

    def take_rows(self, rows: Array) -> "Survey":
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
        return values if self.clusters is None else block_sums(values, self.clusters)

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


def _checked_weights(column: Columns) -> Array:
    if column.width != 1 or column.categorical.any():
        raise ValueError("sample_weight must hold one number for each row.")
    weights = column.dense()[:, 0]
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
