"""Whether a test can afford its exact statistic.

Time is reckoned, never measured: from the sizes, from each side's outliers, and from
the steps that the solver takes on a fixed shuffle. So the choice depends on each side's
values as a set, and is the same on every machine and for every pairing. Costs are in
nanoseconds on one core; ``benchmarks/exact.py`` times tests on both sides of the limit.
"""

import numpy as np

from .._utils import limits
from .._utils.memory import GIB
from .criteria import Criterion, Etic, Kind, annealing_cost
from .sample import Sample

_USUAL_PERMUTATIONS = 999  # who asks for more expects to wait, not another statistic
_COST_PER_KERNEL_ENTRY = 60  # its distance, its share of the median, its balancing
# In solves of one permuted order: the trial, the statistic and the effect size, and the
# pilot. All are solved more closely than such an order is.
_FIXED_SOLVES, _PILOT_SOLVES = 6, 12
# The share of the orders that the bracket leaves to the solver when p is near 0.05,
# which is the worst case. Once outliers call for annealing, it may leave them all.
_SHARE_SOLVED = 0.25
_SELF_TERM_SHARE = 0.4  # of an order's cost, unless the kernel between pairs is whole


def criterion_to_test(
    sample: Sample, kind: Kind, n_permutations: int, n_jobs: int | None
) -> tuple[Criterion, str, int | None]:
    """The criterion of a plain test, its method, and the jobs that fit in memory."""
    if sample.options.method != "auto":
        criterion, method, n_jobs = sample.criterion_to_permute(kind, n_jobs)
        if n_permutations:
            criterion.gauge(limits.MOST_STEPS_FOR_EXACT_TEST)
        return criterion, method, n_jobs
    n_orders = min(n_permutations, _USUAL_PERMUTATIONS)
    if criterion_if_exact := _exact_if_affordable(sample, kind, n_orders):
        return criterion_if_exact, "exact", sample.jobs_that_fit(n_jobs)
    return sample.criterion_to_permute(kind, n_jobs)


def _exact_if_affordable(sample: Sample, kind: Kind, n_orders: int) -> Criterion | None:
    shape, most_bytes = sample.shape("exact"), sample.options.memory_limit * GIB
    if sample.is_within or shape.n_bytes() > most_bytes:
        return None
    budget = limits.MOST_COST_OF_EXACT_TEST - _COST_PER_KERNEL_ENTRY * shape.stored
    if sample.n <= limits.MOST_ROWS_ALWAYS_EXACT:
        budget = np.inf
    usual_cost, n_fixed = kind.cost_of(shape), _FIXED_SOLVES
    if kind is not Etic:
        is_affordable = 1.5 * (n_fixed + n_orders) * usual_cost <= budget
        return sample.criterion(kind, "exact") if is_affordable else None

    n_fixed += _PILOT_SOLVES * bool(n_orders)
    n_solves = n_fixed + n_orders * (1 if shape.is_table else _SHARE_SOLVED)
    if not shape.is_table:
        self_term = _SELF_TERM_SHARE * usual_cost
        budget -= n_orders * (2 * shape.n**2 if shape.has_dense_gram else self_term)
    if n_solves * usual_cost > budget:
        return None
    criterion = sample.criterion(kind, "exact")
    if criterion.annealing_size[0] > most_bytes:
        return None
    # The effect size solves the larger side against itself, or parts of it.
    n_atoms = min(max(shape.atoms), limits.MOST_SITES_FOR_EXACT_NORM)
    drift = 2 * criterion.pairing.left.outlier_costs.max()
    if drift >= limits.MOST_DRIFT_FOR_SINKHORN:
        alone = shape._replace(n=n_atoms, atoms=[n_atoms] * 2)
        budget -= annealing_cost(Etic.cost_of(alone), drift)
    # The trial gives up where more steps would be too dear in any case.
    n_steps = Etic.STEPS_PER_COST * budget / (n_solves * usual_cost)
    if criterion.gauge(int(np.clip(n_steps, 1, limits.MOST_STEPS_FOR_EXACT_TEST))):
        n_solves = n_fixed + n_orders
    return criterion if n_solves * criterion.cost <= budget else None
