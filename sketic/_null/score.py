"""The z-score that an estimator's ``score`` returns."""

import numpy as np

from .._etic.criteria import Hsic, Kind
from .._etic.sample import Sample
from .._utils import limits
from .._utils.parallel import Workers
from .._utils.threads import one_blas_thread
from .moments import Moments
from .permutation import N_SCORE_ORDERS, PermutationNull, orders_for


@one_blas_thread()
def score_sample(sample: Sample, kind: Kind, n_jobs: int | None = None) -> float:
    """In closed form, unless there are blocks or a method was asked for."""
    sample = sample.with_options(sample.options.roughly())
    if sample.blocks is None and sample.options.method == "auto":
        return _closed_form(sample, kind)
    criterion, _, n_jobs = sample.criterion_to_permute(kind, n_jobs)
    orders = orders_for(sample, N_SCORE_ORDERS, sample.permute)
    return PermutationNull([criterion], orders).z_score(Workers(n_jobs))


def _closed_form(sample: Sample, kind: Kind) -> float:
    """The product of the two centred kernels, standardised by its exact moments.

    For HSIC that is the statistic itself. For ETIC it is the leading term, whose
    kernels are balanced. A remote row then has nearly all its weight on itself, which
    says nothing of dependence, so those kernels are U-centred.
    """
    is_quick = sample.suits_exact(Hsic, limits.MOST_COST_FOR_EXACT_HSIC)
    marginals = sample.centred_marginals(
        kind, "exact" if is_quick else "kernel_features"
    )
    n, sides = sample.n, [marginal.with_itself() for marginal in marginals]
    x, y = (Moments(diagonal[:, None], n * rows.sum()) for rows, diagonal in sides)
    product = n**2 * Hsic(marginals, sample.options, sample.device).observed()[0]
    if kind.is_balanced:
        diagonals = (diagonal - diagonal.mean() for _, diagonal in sides)
        product -= n / max(n - 2, 1) * np.dot(*diagonals)
    mean, scale = x.against(y, keeps_diagonal=not kind.is_balanced)
    return float(((product - mean) * scale).item()) + 0.0
