"""Whether a test can afford its exact statistic.

Time is reckoned, never measured: from the sizes, from each side's outliers, and from
the steps that the solver takes on a fixed shuffle. So the choice depends on each side's
values as a set, and is the same on every machine and for every pairing. Costs are in
nanoseconds on one core; ``benchmarks/exact.py`` times tests on both sides of the limit.
"""

import numpy as np

from .._utils import limits
from .._utils.memory import GIB
from .criteria import USUAL_SLOWDOWN, USUAL_STEPS, Criterion, Etic, Kind, annealing_cost
from .sample import Sample
from .shape import Shape

_USUAL_PERMUTATIONS = 999  # who asks for more expects to wait, not another statistic
_COST_PER_KERNEL_ENTRY = 60  # its distance, its share of the median, its balancing
# In solves of one permuted order: the trial, the statistic and the effect size, and the
# pilot. All are solved more closely than such an order is.
_FIXED_SOLVES, _PILOT_SOLVES = 6, 12
_SELF_TERM_SHARE = 0.4  # of an order's cost, unless the kernel between pairs is whole


def criterion_to_test(
    sample: Sample, kind: Kind, n_permutations: int, n_jobs: int | None
) -> tuple[Criterion, str, int | None]:
    """The criterion of a plain test, its method, and the jobs that fit in memory."""
    if sample.options.method != "auto":
        asked, method, n_jobs = sample.criterion_to_permute(kind, n_jobs)
        if n_permutations:  # its cost decides on early stopping and on the bracket
            asked.gauge(limits.MOST_STEPS_FOR_EXACT_TEST)
        return asked, method, n_jobs
    n_orders = min(n_permutations, _USUAL_PERMUTATIONS)
    if criterion := _exact_if_affordable(sample, kind, n_orders):
        return criterion, "exact", sample.jobs_that_fit(n_jobs)
    return sample.criterion_to_permute(kind, n_jobs)


def _exact_if_affordable(sample: Sample, kind: Kind, n_orders: int) -> Criterion | None:
    shape = sample.shape("exact")
    if sample.is_within or shape.n_bytes() > sample.options.memory_limit * GIB:
        return None
    budget = limits.MOST_COST_OF_EXACT_TEST - _COST_PER_KERNEL_ENTRY * shape.stored
    if sample.n <= limits.MOST_ROWS_ALWAYS_EXACT:
        budget = np.inf
    if kind is Etic:
        return _etic_if_affordable(sample, shape, n_orders, budget)
    cost = USUAL_SLOWDOWN * (_FIXED_SOLVES + n_orders) * kind.cost_of(shape)
    return sample.criterion(kind, "exact") if cost <= budget else None


def _etic_if_affordable(
    sample: Sample, shape: Shape, n_orders: int, budget: float
) -> Criterion | None:
    def n_solves(n_steps: int | None) -> float:
        share = 1 if shape.is_table else _share_solved(n_steps)
        return _FIXED_SOLVES + _PILOT_SOLVES * bool(n_orders) + share * n_orders

    usual_cost = Etic.cost_of(shape)
    if not shape.is_table:  # the bracket solves every order's self term
        self_term = _SELF_TERM_SHARE * usual_cost
        budget -= n_orders * (2 * shape.n**2 if shape.has_dense_gram else self_term)
    if n_solves(1) * USUAL_SLOWDOWN * usual_cost > budget:
        return None  # even at best, so no kernel is built
    criterion = sample.criterion(Etic, "exact")
    if criterion.annealing_size[0] > sample.options.memory_limit * GIB:
        return None
    # The effect size solves the larger side against itself, or parts of it.
    n_atoms = min(max(shape.atoms), limits.MOST_SITES_FOR_EXACT_NORM)
    drift = 2 * criterion.pairing.left.outlier_costs.max()
    if drift >= limits.MOST_DRIFT_FOR_SINKHORN:
        alone = shape._replace(n=n_atoms, atoms=[n_atoms] * 2)
        budget -= annealing_cost(Etic.cost_of(alone), drift)
    # The trial gives up where more steps would be too dear in any case.
    most_steps = max(2 * budget / (n_solves(1) * usual_cost), USUAL_STEPS)
    n_steps = criterion.gauge(int(min(most_steps, limits.MOST_STEPS_FOR_EXACT_TEST)))
    return criterion if n_solves(n_steps) * criterion.cost <= budget else None


def _share_solved(n_steps: int | None) -> float:
    """Of the orders, how many the bracket leaves to the solver if p is near 0.05, which
    is the worst case. The slower Sinkhorn converges, the wider the bracket is."""
    if n_steps is None:
        return 1.0
    return 1 / 8 if n_steps <= 2 else 1 / 4 if n_steps <= USUAL_STEPS else 1 / 2
