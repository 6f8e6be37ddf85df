"""The one way in: the data of a test, of the selector or of the matrix, checked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from .._utils.arrays import Array
from .._utils.checks import check_choice
from .blocks import block_codes, check_permutable, is_constant_within, read_labels
from .calendar import time_index
from .censoring import check_events, read_censored, warn_if_censored
from .columns import Columns
from .dependent_rows import check_exchangeable
from .given import cells_of, read_given
from .indexes import PANEL_RECIPE, check_same_order, read_panel
from .missing import NAN_POLICIES, complete_rows
from .readers import is_censored, read_beside, read_columns
from .repeats import warn_if_repeated
from .survey import Survey

# What the caller's p-values assume of the rows. A score has no p-value to protect.
Assumption = Literal["independent", "series", "series if timed", "nothing"]
# What the regression on ``given`` leaves of each table.
Regression = Callable[["Study"], list[Array]]


@dataclass(frozen=True, eq=False)
class Study:
    """Variables whose rows are paired, and all that is known of those rows."""

    tables: tuple[Columns, ...]  # X and y; or one table whose columns are the variables
    given: Columns  # dense; it has no columns if there is nothing to allow for
    survey: Survey
    blocks: Array | None = None  # codes from 0
    time: Any = None  # the rows' pandas index of dates, periods or durations
    panel: Array | None = None  # (n, 2) each row's subject and period, by a MultiIndex
    # The caller's rows that are kept, and ``given`` as the caller passed it.
    rows: Array | slice = field(default_factory=lambda: slice(None))
    given_as_passed: Any = None
    n_omitted: int = 0  # of the caller's rows, for their missing values

    @classmethod
    def read(
        cls,
        variables: Mapping[str, Any],
        *,
        given: Any = None,
        blocks: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        permute: str | None = None,
        assume: Assumption = "independent",
        regression: Regression | None = None,
        nan_policy: str = "raise",
        allow_gaps: bool = False,
        is_ranked: bool = False,
        trust_order: bool = False,
        takes_censored: bool = False,
    ) -> Study:
        """Read the caller's arguments, drop rows without weight, and run every guard.

        ``variables`` maps the arguments' names to their data. With ``allow_gaps``, the
        first keeps its missing values for the caller to deal with, and the second is a
        target that cannot take them as values. ``permute`` is how a test exchanges
        blocks, which a discrete ``given`` then joins. ``is_ranked`` admits infinities,
        and ``trust_order`` only warns of indexes in different orders. ``assume`` and
        ``regression`` are those of ``check_rows``. With ``takes_censored``, the second
        variable may be censored times.
        """
        check_choice("nan_policy", nan_policy, NAN_POLICIES)
        omits, takes_gaps = nan_policy == "omit", nan_policy != "raise"
        (name, data), *others = variables.items()
        first = read_columns(
            data, name, allow_gaps=allow_gaps or takes_gaps, is_ranked=is_ranked
        )
        beside = {"allow_gaps": omits if allow_gaps else takes_gaps}
        tables = [
            read_censored(each, name, first, omits)
            if takes_censored and is_censored(each)
            else read_beside(each, name, first, is_ranked=is_ranked, **beside)
            for name, each in others
        ]
        # These are never values: a confounder that is missing cannot be allowed for.
        covariates = read_given(given, first, omits)
        sites = read_labels(blocks, "blocks", first, omits)
        clusters, weights = read_labels(groups, "groups", first, omits), None
        if sample_weight is not None:
            weights = read_beside(
                sample_weight, "sample_weight", first, allow_gaps=omits
            )
        is_kept = np.ones(len(first), bool)
        if omits:
            every = (first, *tables, covariates, sites, clusters, weights)[allow_gaps:]
            is_kept = complete_rows([t for t in every if t is not None], len(first))
        survey, rows = Survey.of(weights, clusters, is_kept)
        containers = dict(
            variables,
            given=given,
            blocks=blocks,
            groups=groups,
            sample_weight=sample_weight,
        )
        check_same_order(containers, trust_order)
        time, panel = time_index(*containers.values()), read_panel(containers)
        study = cls(
            (first, *tables),
            covariates,
            survey,
            None if sites is None else block_codes(sites),
            time,
            panel,
            given_as_passed=given,
            n_omitted=int(np.count_nonzero(~is_kept)),
        )
        if isinstance(rows, np.ndarray):
            study = study._with_rows(rows, survey)
        for target in study.tables[1:] * (assume != "nothing"):
            check_events(target)
            warn_if_censored(target)
        if permute is not None and covariates.width:
            study = study._with_cells_as_blocks()
        if permute is not None and study.blocks is not None:
            check_permutable(study.tables, study.blocks, permute)
        if permute != "whole" or blocks is None:
            study.check_rows(assume, regression)
        return study

    def check_rows(
        self, assume: Assumption = "independent", regression: Regression | None = None
    ) -> None:
        """Refuse, or warn of, rows that are not as the p-values assume.

        Rows that look dependent may only follow ``given``. ``regression`` is called to
        settle that; without it, only a linear fit is taken out.
        """
        if assume == "series" and self.panel is not None:
            raise ValueError(
                "The index holds several subjects at the same times, so the rows are "
                f"not one series. Test each subject alone. {PANEL_RECIPE}"
            )
        if assume in ("nothing", "series") or self.survey.clusters is not None:
            return
        warn_if_repeated([*self.tables, self.given][: None if self.given.width else -1])
        if assume == "independent" or not self.is_one_series:
            check_exchangeable(self, regression)

    @property
    def table(self) -> Columns:
        return self.tables[0]

    @property
    def target(self) -> Columns:
        return self.tables[1]

    @property
    def is_one_series(self) -> bool:
        """Whether each row has a time of its own, and nothing else is known of it."""
        if self.time is None or self.blocks is not None or self.needs_regression:
            return False
        return self.time.is_unique and not self.time.hasnans

    @property
    def is_censored(self) -> bool:
        return self.tables[-1].is_censored

    @property
    def needs_regression(self) -> bool:
        return bool(self.given.width) or not self.survey.is_plain or self.is_censored

    @cached_property
    def cells(self) -> Array | None:
        """Each row's combination of ``given`` and its block, if those are discrete."""
        return cells_of(self.blocks_as_given().given, self.survey.n_units)

    def blocks_as_given(self) -> Study:
        """With the blocks as one more category of ``given``."""
        if self.blocks is None:
            return self
        given = self.given.beside(Columns.of_codes(self.blocks))
        if self.given.labels or not self.given.width:
            given = replace(given, labels=[*(self.given.labels or []), "blocks"])
        return replace(self, given=given, blocks=None)

    def _with_cells_as_blocks(self) -> Study:
        if self.cells is None:
            raise ValueError(
                "This test permutes within the cells of given, which must be discrete, "
                "with several rows in each. ConditionalTest takes any given."
            )
        return replace(self, given=self.given.take([]), blocks=self.cells)

    def for_screening(self) -> Study:
        """With a wholly discrete ``given`` as blocks, which need no regression."""
        study, name = self, "combination of given" if self.given.width else "block"
        if self.given.width and self.cells is not None:
            study = self._with_cells_as_blocks()
        if study.blocks is not None and is_constant_within(study.blocks, self.target):
            raise ValueError(
                f"y is constant within every {name}, so no column can explain it "
                "there. Drop that argument; if they are repeated measures, pass the "
                "subjects as groups."
            )
        return study

    def with_table(self, table: Columns) -> Study:
        return replace(self, tables=(table, *self.tables[1:]))

    def complete(self) -> Study:
        """With only the rows in which no variable, and nothing given, is missing."""
        is_complete = complete_rows((*self.tables, self.given), self.survey.n)
        if is_complete.all():
            return self
        n_omitted = self.n_omitted + int(np.count_nonzero(~is_complete))
        return replace(self.take_rows(np.flatnonzero(is_complete)), n_omitted=n_omitted)

    def take_rows(self, rows: Array) -> Study:
        return self._with_rows(rows, self.survey.take_rows(rows))

    def _with_rows(self, rows: Array, survey: Survey) -> Study:
        blocks, time = self.blocks, self.time
        return replace(
            self,
            tables=tuple(table.take_rows(rows) for table in self.tables),
            given=self.given.take_rows(rows),
            survey=survey,
            blocks=None if blocks is None else np.unique(blocks[rows], False, True)[1],
            time=None if time is None else time[rows],
            panel=None if self.panel is None else self.panel[rows],
            rows=rows if isinstance(self.rows, slice) else self.rows[rows],
        )
