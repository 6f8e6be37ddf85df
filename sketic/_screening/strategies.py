"""From a study to an order of its columns, and how many of them to keep."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._input.columns import Columns
from .._input.study import Study
from .._null.multiplicity import corrected
from .._utils.arrays import Array, tied_levels
from .._utils.parallel import Workers
from .._utils.progress import progress
from .evidence import Evidence
from .joint import eliminate
from .nonredundant import pick_nonredundant
from .scoring import Scorer, resolved
from .stepwise import Stepwise, sorted_units

STRATEGIES = "marginal", "nonredundant", "conditional", "joint"


class Selection(NamedTuple):
    evidence: Evidence
    target: Columns  # as it was read
    order: Array
    k: int
    step_scores: Array | None  # of the first columns, where they are chosen in steps


@dataclass(frozen=True, eq=False)
class Strategy:
    name: str
    k: int | None  # None leaves it to ``fdr`` or to ``alpha``
    fdr: float | None
    alpha: float
    kept: Array
    scorer: Scorer

    def select(self, study: Study) -> Selection:
        (evidence, target), kept, k = self.scorer(study), self.kept, self.k or 0
        seed = self.scorer.seed
        workers = self.scorer.workers
        steps = None
        converged = True
        # Series have p-values of their own, but only "marginal" chooses by those.
        as_rows = evidence.as_rows or evidence
        order = self._ranked(as_rows)
        is_marginal_evidence = self.name == "marginal" and not self.scorer.ranks_by_etic
        if evidence.as_rows and is_marginal_evidence:
            best = self._ranked(evidence)
            is_found = corrected(evidence.pvalues, "fdr") <= (self.fdr or self.alpha)
            order = _put_first(best[is_found[best]], order)
        order = _put_first(kept, order)
        is_together = self.name in ("conditional", "joint")
        if is_together and self.scorer.named["nan_policy"] == "omit":
            study = replace(study, tables=(study.table, target)).complete()
            target = study.target
        if self.fdr is not None:
            is_accepted = corrected(evidence.pvalues, "fdr") <= self.fdr
            is_accepted[kept] = True
            order = _put_first(order[is_accepted[order]], order)
            k = int(is_accepted.sum())
        elif self.name == "nonredundant":
            chosen, steps, converged = pick_nonredundant(
                study.table,
                order,
                self.scorer.scores(as_rows),
                k,
                len(kept),
                study.blocks,
                seed,
            )
            order = _put_first(chosen, order)
        elif self.name == "conditional":
            if evidence.as_rows and self.k is None:
                raise ValueError(
                    "k='auto' stops by p-values that need independent rows, but y has "
                    "a time index and is autocorrelated. Pass a number for k, or use "
                    "fdr with strategy='marginal'."
                )
            search = Stepwise(
                study, target, self.alpha, len(kept), workers, seed, kept.tolist()
            )
            with progress(self.k or study.table.width, "steps") as advance:
                search.run(as_rows, self.k, advance)
            order = _put_first(np.array(search.chosen, np.intp), order)
            k = len(search.chosen) if self.k is None else k
            logs = np.array([search.entries.get(column, 0) for column in order[:k]])
            steps = logs / -np.log(10) + 0.0
        elif self.name == "joint":
            options = resolved(self.scorer.named, 1.0, 1.0)
            order, converged = eliminate(
                study.table, target, k, kept, options, seed, study.survey.weights
            )
        evidence.converged &= converged
        return Selection(evidence, target, order, k, steps)

    def _ranked(self, evidence: Evidence) -> Array:
        keys = evidence.statistics, self.scorer.scores(evidence)
        return np.lexsort([-tied_levels(key, 1e-6) for key in keys])

    def stability(self, study: Study, count: int) -> tuple[Array, bool]:
        """Each column's share of half-samples that keep it, and if all converged."""
        units = sorted_units(study)
        scorer = replace(self.scorer.for_scores_only(), workers=Workers(1))
        alone = replace(self, scorer=scorer)
        workers = replace(self.scorer.workers, prefer="processes")
        results = workers.map(
            "half-samples", _of_half, range(count), alone, study, units
        )
        chosen, converged = zip(*results, strict=True)
        counts = np.bincount(np.concatenate(chosen), minlength=study.table.width)
        return counts / count, all(converged)


def _of_half(
    number: int, strategy: Strategy, study: Study, units: Array
) -> tuple[Array, bool]:
    # Each two draws are the halves of one split, which evens out the rows' use.
    rng = np.random.default_rng([strategy.scorer.seed, number // 2])
    half = rng.permutation(study.survey.n_units)[number % 2 :: 2]
    result = strategy.select(study.take_rows(np.flatnonzero(np.isin(units, half))))
    return result.order[: result.k], result.evidence.converged


def _put_first(first: Array, order: Array) -> Array:
    return np.concatenate([first, order[~np.isin(order, first)]])
