"""One p-value, effect size and score for each column, over all the readings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._input.columns import Columns
from .._input.missing import FEWEST_ROWS, missing_patterns
from .._input.options import Options
from .._input.study import Study
from .._residuals.basis import Basis
from .._utils.arrays import Array
from .._utils.checks import check_choice, is_word
from .._utils.parallel import Workers
from .evidence import SIGNIFICANT, Evidence
from .readings import (
    SECOND_SHARE,
    Reading,
    has_small_blocks,
    second_readings,
    target_readings,
)
from .residual_screen import screen_residuals
from .screen import screen
from .series_screen import follows_time, screen_series, warn_untested

BANDWIDTH_X = 0.25  # the most accurate of 0.04 to 1 in benchmarks/selection.py
# A wide kernel still tells all classes apart, but would hide a number's spread.
CLASS_BANDWIDTH, NUMBER_BANDWIDTH = 4.0, 1.0
TOL = 1e-4  # as accurate as the tables are
_CLEARLY_BETTER = 1.25  # times the evidence of the likelier reading, to take its place


def resolved(named: dict[str, Any], auto_x: float, auto_y: float) -> Options:
    """The options, with these for bandwidths that are ``"auto"``."""
    automatic = {"bandwidth_x": auto_x, "bandwidth_y": auto_y}
    return Options.pick(
        named | {n: r for n, r in automatic.items() if is_word(named[n], "auto")}
    )


@dataclass(frozen=True, eq=False)
class Scorer:
    named: dict[str, Any]  # the caller's options
    target: str  # how to read it
    instead: str  # what to use if it cannot be read so
    seed: int
    workers: Workers
    will_solve: bool = False  # for ETIC itself, which no p-value needs
    will_describe: bool = False  # the same for effect sizes and directions

    @property
    def ranks_by_etic(self) -> bool:
        return self.named["rank_by"] == "etic"

    def scores(self, evidence: Evidence) -> Array:
        """What ranks the columns."""
        return evidence.statistics.copy() if self.ranks_by_etic else evidence.scores

    def for_scores_only(self) -> Scorer:
        """It solves ETIC only if that is the score."""
        return replace(self, will_solve=self.ranks_by_etic, will_describe=False)

    def __call__(self, study: Study) -> tuple[Evidence, Columns]:
        """The evidence, and the target in the reading that ``explained`` is of."""
        check_choice("rank_by", self.named["rank_by"], ("evidence", "etic"))
        if self.ranks_by_etic and (study.blocks is not None or study.needs_regression):
            raise ValueError(
                "rank_by='etic' ranks by plain ETIC, which cannot allow for blocks, "
                "given, groups, sample_weight or censored times. Use "
                "rank_by='evidence' with those."
            )
        readings = target_readings(study.target, self.target, self.instead)
        as_rows, target = self._of_rows(study, readings)
        if not study.is_one_series:
            return as_rows, target
        # The series test reads each target in one way, the likelier.
        likeliest = {each.owner: each for each in reversed(readings)}
        readings = [likeliest[owner] for owner in sorted(likeliest)]
        if not any(follows_time(study, each.column) for each in readings):
            return as_rows, target
        evidence = Evidence.blank(study.table.width)
        for columns, part, own in self._parts(study, readings):
            targets = [each.column for each in own]
            evidence.put(columns, screen_series(part, targets, self.workers))
        # A count of columns to keep is filled from ``as_rows``, so it loses none.
        if self.named.get("fdr") or "k" not in self.named:
            warn_untested(study.table, as_rows.varies & ~evidence.varies)
        return replace(
            evidence,
            statistics=as_rows.statistics,
            varies=as_rows.varies,
            converged=as_rows.converged,
            n_iter=as_rows.n_iter,
            as_rows=as_rows,
        ), target

    def _parts(
        self, study: Study, readings: list[Reading]
    ) -> Iterator[tuple[Array | slice, Study, list[Reading]]]:
        """Sets of columns that are tested on the same rows, each as a study."""
        if self.named["nan_policy"] != "omit":
            yield slice(None), study, readings
            return
        for columns, is_kept in missing_patterns(study.table):
            rows = np.flatnonzero(is_kept)
            if len(np.unique(study.survey.units[rows])) >= FEWEST_ROWS:
                part = study.with_table(study.table.take(columns)).take_rows(rows)
                yield columns, part, [each.on_rows(is_kept) for each in readings]

    def _of_columns(self, study: Study, readings: list[Reading]) -> Evidence:
        """A row for each reading of the target, over both readings of any column."""
        if study.blocks is None and not study.needs_regression:
            study = study.with_table(study.table.compact())
        evidence, quick = self._by_reading(study, readings), self.without_solving()
        for columns, table in second_readings(study.table):
            second = quick._by_reading(study.with_table(table), readings)
            _join(evidence, columns, second, SECOND_SHARE)
        return evidence

    def _of_rows(
        self, study: Study, readings: list[Reading]
    ) -> tuple[Evidence, Columns]:
        evidence = Evidence.blank(len(readings), study.table.width)
        for columns, part, own in self._parts(study, readings):
            evidence.put((slice(None), columns), self._of_columns(part, own))
        main = _main_readings(readings, evidence)
        shares = np.array([each.share for each in readings])
        shares /= shares @ evidence.varies.any(axis=1) or 1  # constants take none
        logs = evidence.log_pvalues - np.log(shares)[:, None]
        # Sizes are comparable only within one reading of each target.
        counted = [
            i for i, each in enumerate(readings) if i in main or each.rows is not None
        ]
        best = np.take(main, logs[main].argmin(axis=0)), np.arange(study.table.width)
        # A test reads whole numbers as numbers, and the effect size is that of a test.
        as_passed = np.take(
            _as_passed(readings, study.target), logs[main].argmin(axis=0)
        )
        result = replace(
            evidence,
            effect_sizes=evidence.effect_sizes[as_passed, best[1]],
            directions=evidence.directions[best],
            statistics=evidence.statistics[best],
            log_pvalues=logs.min(axis=0).clip(max=0),
            explained=evidence.explained[counted].max(axis=0),
            chi_squares=evidence.chi_squares[counted].max(axis=0),
            varies=evidence.varies.max(axis=0),
        )
        if study.is_censored:
            return result, study.target
        read = [readings[place].column for place in main]
        values = np.asfortranarray(np.hstack([column.values for column in read]))
        is_class = np.hstack([column.categorical for column in read])
        return result, Columns(values, is_class, study.target.name)

    def without_solving(self) -> Scorer:
        return replace(self, will_solve=False, will_describe=False)

    def _by_reading(self, study: Study, readings: list[Reading]) -> Evidence:
        evidence = Evidence.blank(len(readings), study.table.width)
        whole = [place for place, each in enumerate(readings) if each.rows is None]
        evidence.put(whole, self._screen(study, [readings[place] for place in whole]))
        for place, each in enumerate(readings):
            if each.rows is not None and len(each.rows) >= FEWEST_ROWS:
                part = self.without_solving()._screen(
                    study.take_rows(each.rows), [each]
                )
                part.explained *= len(each.rows) / len(study.table)
                evidence.put([place], part)
        return evidence

    def _screen(self, study: Study, readings: list[Reading]) -> Evidence:
        table = study.table
        bandwidths = (
            CLASS_BANDWIDTH if r.is_classes else NUMBER_BANDWIDTH for r in readings
        )
        options = [resolved(self.named, BANDWIDTH_X, each) for each in bandwidths]
        if not study.needs_regression:
            targets = [
                (r.column, own) for r, own in zip(readings, options, strict=True)
            ]
            return screen_by_kernels(
                table,
                targets,
                study.blocks,
                self.seed,
                self.workers,
                will_solve=self.will_solve,
                must_solve=self.will_solve and self.ranks_by_etic,
                will_describe=self.will_describe,
            )
        evidence, basis = Evidence.blank(len(readings), table.width), basis_of(study)
        for place, each in enumerate(readings):
            data = table, each.column, basis, self.workers
            evidence.put(
                place, screen_residuals(*data, will_describe=self.will_describe)
            )
        return evidence


def screen_by_kernels(
    table: Columns,
    targets: list[tuple[Columns, Options]],
    blocks: Array | None,
    seed: int,
    workers: Workers,
    is_wanted: Array | None = None,
    **wanted: Any,
) -> Evidence:
    """``screen``; in small blocks, on ranks both within them and overall."""
    run = partial(screen, table, targets, blocks, seed, workers, is_wanted=is_wanted)
    evidence = run(**wanted)
    if targets[0][1].is_ranked and has_small_blocks(blocks):
        _join(evidence, np.arange(table.width), run(is_aligned=False), 0.5)
    return evidence


def basis_of(study: Study, chosen: Any = ()) -> Basis:
    given = study.given.beside(study.table.take(chosen))
    return Basis(given, study.survey, study.blocks)


def _join(evidence: Evidence, columns: Array, second: Evidence, share: float) -> None:
    """Bonferroni's rule, between two readings of some columns."""
    first = evidence.log_pvalues[:, columns] - np.log(1 - share)
    evidence.log_pvalues[:, columns] = np.minimum(
        first, second.log_pvalues - np.log(share)
    )
    # A reading that shows nothing has only noise to add to the size.
    is_shown = second.significance > SIGNIFICANT
    for own, other in (
        (evidence.explained, second.explained),
        (evidence.chi_squares, second.chi_squares),
    ):
        own[:, columns] = np.maximum(own[:, columns], other * is_shown)
    evidence.varies[:, columns] |= second.varies
    evidence.converged &= second.converged


def _as_passed(readings: list[Reading], target: Columns) -> list[int]:
    """For each target, the reading that its type gives, if that is among them."""
    places: dict[int, int] = {}
    for place, each in enumerate(readings):
        is_own = each.is_classes == target.categorical[each.owner]
        if each.rows is None and (is_own or each.owner not in places):
            places[each.owner] = place
    return list(places.values())


def _main_readings(readings: list[Reading], evidence: Evidence) -> list[int]:
    """For each target, the reading under which the table says most."""
    totals = np.maximum(evidence.significance - SIGNIFICANT, 0).sum(axis=1)
    main: dict[int, int] = {}
    for place, each in enumerate(readings):
        first = main.setdefault(each.owner, place)
        if (
            each.rows is None
            and totals[place] > _CLEARLY_BETTER * totals[first] + SIGNIFICANT
        ):
            main[each.owner] = place
    return list(main.values())
