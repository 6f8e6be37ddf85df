"""Many conditional tests among the columns of one table, as in a graph search."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from .._input.columns import Columns
from .._input.repeats import warn_if_copied
from .._input.study import Study
from .._input.survey import Survey
from .._residuals.basis import Basis
from .conditional import ConditionalTest

# A search asks only which side of a level each p-value lies on.
DEFAULTS: dict[str, Any] = {
    "n_permutations": 199,
    "early_stopping": True,
    "random_state": 0,
    "nan_policy": "omit",
}
_CACHED_ROWS = 200_000  # over all the bases that are kept: about 400 MB


class TableTests:
    """It remembers results, and what depends on each recent Z alone."""

    def __init__(
        self,
        table: Columns,
        survey: Survey,
        options: dict[str, Any],
    ) -> None:
        self.survey = survey
        self.table, self.test = table, ConditionalTest(**DEFAULTS | options)
        self.test._start()
        self._results: dict[Any, tuple[float, float, int]] = {}
        self._bases: dict[tuple[int, ...], Basis] = {}

    @classmethod
    def read(cls, data: Any, name: str, options: dict[str, Any]) -> TableTests:
        policy = (DEFAULTS | options)["nan_policy"]
        study = Study.read(
            {name: data}, nan_policy=policy, allow_gaps=policy != "raise"
        )
        table = study.table
        table = replace(
            table, values=table.dense(), labels=table.names(range(table.width))
        )
        warn_if_copied(table)
        return cls(table, study.survey, options)

    def __getstate__(self) -> dict[str, Any]:
        # A worker builds one basis sooner than it would receive them all.
        return vars(self) | {"_bases": {}}

    def result(
        self, x: Iterable, y: Iterable, given: Iterable
    ) -> tuple[float, float, int]:
        """The p-value, the effect size and the rows used, for positions of columns."""
        first, second, rest = (tuple(sorted(map(int, each))) for each in (x, y, given))
        key = (*sorted([first, second]), rest)
        if key not in self._results:
            self._results[key] = self._test(*key)
        return self._results[key]

    def _test(
        self, first: tuple, second: tuple, rest: tuple
    ) -> tuple[float, float, int]:
        x, y, given = (self.table.take(list(each)) for each in (first, second, rest))
        given = replace(given, values=given.dense())
        study = Study((x, y), given, self.survey)
        basis = partial(self._basis, rest, study)
        if (
            self.test.nan_policy == "omit"
            and (complete := study.complete()) is not study
        ):
            study, basis = complete, partial(self.test._basis, complete)
        # Without a Z, permuting would take as long as all the other tests.
        result: Any = self.test._test(study, basis, bool(rest))
        return result.pvalue, result.corrected_effect_size, study.survey.n

    def _basis(self, rest: tuple[int, ...], study: Study) -> Basis:
        basis = self._bases.pop(rest, None) or self.test._basis(study)
        self._bases[rest] = basis
        for stale in list(self._bases)[: -1 - _CACHED_ROWS // self.survey.n]:
            self._bases.pop(stale, None)
        return basis
