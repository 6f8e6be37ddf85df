"""What screening knows of each column, and the score that ranks them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._effect.links import Links
from .._null.asymptotic import pvalue_from_log
from .._utils.arrays import Array

# As -log10 p. Between these the score passes from the p-value to ``explained``.
SIGNIFICANT, _CLEARLY_SIGNIFICANT = 4.0, 8.0


@dataclass(eq=False)
class Evidence:
    """The arrays have the columns on their last axis."""

    statistics: Array
    log_pvalues: Array
    explained: Array  # the share of the target
    chi_squares: Array  # what a plain number that explains this much would reach
    varies: Array
    # These two are for a report, and are filled in only where one is wanted.
    effect_sizes: Array
    directions: Array
    converged: bool = True
    n_iter: int = 1
    # If the rest is of series, what the same columns say as independent rows.
    as_rows: Evidence | None = None

    @classmethod
    def blank(cls, *shape: int) -> Evidence:
        statistics, logs, explained, squares, sizes = np.zeros((5, *shape))
        varies, words = np.zeros(shape, bool), np.full(shape, "", object)
        return cls(statistics, logs, explained, squares, varies, sizes, words)

    @property
    def _arrays(self) -> tuple[Array, ...]:
        return (
            self.statistics,
            self.log_pvalues,
            self.explained,
            self.chi_squares,
            self.varies,
            self.effect_sizes,
            self.directions,
        )

    def put(self, places: Any, other: Evidence) -> None:
        for own, theirs in zip(self._arrays, other._arrays, strict=True):
            own[places] = theirs
        self.converged &= other.converged
        self.n_iter = max(self.n_iter, other.n_iter)

    def describe(self, links: Links) -> None:
        self.effect_sizes = links.effect_sizes()
        self.directions = links.directions(self.explained)

    @property
    def significance(self) -> Array:
        return np.where(self.log_pvalues < -1e-12, self.log_pvalues / -np.log(10), 0)

    @property
    def pvalues(self) -> Array:
        return pvalue_from_log(-np.log(10) * self.significance)

    @property
    def scores(self) -> Array:
        """A p-value is fair between kinds of column, but far out it mostly shows how
        cautious each kind's tail is."""
        significance = self.significance
        sure = np.interp(significance, (SIGNIFICANT, _CLEARLY_SIGNIFICANT), (0, 1))
        size = np.hypot(SIGNIFICANT, self.chi_squares / (2 * np.log(10)))
        return (1 - sure) * significance + sure * size
