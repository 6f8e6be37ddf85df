"""Many conditional tests among the columns of one table, as in a graph search."""

from collections.abc import Iterable
from copy import copy
from typing import Any

from .._input.columns import Columns
from .._input.readers import read_columns
from .._input.repeats import warn_if_repeated
from .._input.survey import Survey
from .._input.time_order import check_columns_exchangeable
from .._residuals.basis import Basis
from .conditional import ConditionalTest, Data
from .functions import checked_test

# A search asks only which side of a level each p-value lies on.
DEFAULTS = {"n_permutations": 199, "early_stopping": True, "random_state": 0}
_CACHED_ROWS = 200_000  # over all the bases that are kept: about 400 MB


class TableTests:
    """It remembers results, and what depends on each recent Z alone."""

    def __init__(self, table: Columns, options: dict[str, Any]) -> None:
        self.table, self.test = table, checked_test(ConditionalTest, DEFAULTS | options)
        self.test._start()
        self._results: dict[Any, tuple[float, float]] = {}
        self._bases: dict[tuple[int, ...], Basis | None] = {}

    @classmethod
    def read(cls, data: Any, name: str, options: dict[str, Any]) -> "TableTests":
        table = read_columns(data, name)
        check_columns_exchangeable(data, table)
        warn_if_repeated([table])
        return cls(table, options)

    def __getstate__(self) -> dict[str, Any]:
        # A worker builds one basis sooner than it would receive them all.
        return vars(self) | {"_bases": {}}

    def result(self, x: Iterable, y: Iterable, given: Iterable) -> tuple[float, float]:
        """The p-value and the effect size, for positions of columns."""
        first, second, rest = (tuple(sorted(map(int, each))) for each in (x, y, given))
        key = (*sorted([first, second]), rest)
        if key not in self._results:
            *tables, covariates = (self.table.take(list(each)) for each in key)
            data = Data.of(tables, covariates, Survey(len(covariates)))
            if not rest:
                # Permuting would take as long as all the other tests of a search.
                data.cells = None
            data.basis, test = self._bases.pop(rest, None), copy(self.test)
            test._fit_data(data)
            self._bases[rest] = data.basis
            for stale in list(self._bases)[: -1 - _CACHED_ROWS // len(covariates)]:
                self._bases.pop(stale, None)
            self._results[key] = test.pvalue_, test.corrected_effect_size_
        return self._results[key]
