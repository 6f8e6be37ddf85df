"""How much of two sides' correlation may come from a pattern that both fits missed.

A real effect links a row's x with that row's own y. A missed pattern of Z also links it
with the y of rows nearby. So two placebo correlations measure what was missed:

*shrunk*
    Between x's residual and a closer fit of y's residual. It sees the detail that the
    penalties shrank away.
*near*
    Between x's residual and the mean of y's residual in the row's nearest neighbours.
    It sees detail that is finer than any feature.

Each counts only if it has the sign of the residuals' own correlation. Together they
give the *allowance* b, the likely size of the bias in standard errors. The test treats
the bias as noise of that size: it multiplies every variance by 1 + b².
"""

import warnings
from typing import NamedTuple

import numpy as np

from .._input.blocks import block_sums
from .._utils.arrays import Array
from .neighbours import Neighbours
from .products import Products
from .smoother import Smoother

_CLIPPED = 5.0  # standard deviations, so that one wild cell cannot decide
# The next three were set on the tuning set of benchmarks/random_studies.py, as the
# least that hold the level at 0.001.
_SHRUNK_FACTOR = 2.5  # a placebo sees only the coarser part of what was missed
_LEAK_SHARE = (
    0.75  # of the leak is taken off: where both fits are poor, it is overstated
)
# Noise gives the near placebo a standard deviation of about 0.65. This much is ignored.
_NEAR_NOISE = 0.8
# A test has many pairs of views, whose placebos come after the closer fit: they must be
# clearer, and then stand for more.
_NEAR_NOISE_OF_VIEWS, _NEAR_FACTOR_OF_VIEWS = 1.3, 2.0
_DOUBTFUL = 3.0  # an allowance that is this large can hide a plain effect


class Placebo(NamedTuple):
    """In standard errors, as (columns of x, columns of y)."""

    allowances: Array
    z_scores: Array  # the size of the residuals' own correlation

    @classmethod
    def of(
        cls,
        smoother: Smoother,
        closer: Smoother,
        neighbours: Neighbours,
        errors: list[Array],
        owners: list[Array],
    ) -> "Placebo":
        """``errors`` has each side's (n, targets) residuals, and ``owners`` the column
        of each target. ``closer`` is ``smoother`` with smaller penalties."""
        survey, way = closer.survey, 1 if errors[0].size >= errors[1].size else -1
        wide, narrow = (
            survey.standardised(each).clip(-_CLIPPED, _CLIPPED)
            for each in errors[::way]
        )
        nearby = neighbours.means(narrow)
        others = np.array([narrow, narrow - closer.residuals(narrow), nearby])
        scores = survey.weighted(wide, 1).T @ others
        # Kish's design effects, for the weights and for the clusters.
        shared = np.outer(*map(survey.intraclass_correlations, (wide, narrow)))
        variance = survey.weighted(np.ones(survey.n), 2).sum()
        scores /= np.sqrt(variance * (1 + survey.n_mates * shared))
        own, *placebos = scores if way == 1 else scores.mT

        def by_columns(values: Array) -> Array:
            return block_sums(block_sums(values, owners[0]).T, owners[1]).T

        # A category has many targets. Only the placebo along their own scores counts.
        z_scores = np.sqrt(by_columns(own**2))
        shrunk, near = (by_columns(own * each) / (z_scores + 1e-9) for each in placebos)
        shrunk -= _LEAK_SHARE * _leak(smoother, closer, shared.mean()) * z_scores
        near -= _NEAR_NOISE
        return cls(_SHRUNK_FACTOR * shrunk.clip(0) + near.clip(0), z_scores)

    @property
    def is_doubtful(self) -> Array:
        """Where a large allowance has taken most of a clear correlation."""
        allowed = self.z_scores / np.hypot(1, self.allowances)
        is_large = np.minimum(self.allowances, self.z_scores) > _DOUBTFUL
        return is_large & (allowed < 2 * _DOUBTFUL)


def with_own_placebo(
    products: Products, x: Array, y: Array, neighbours: Neighbours
) -> Products:
    """The products of two views, allowing for their own near placebo.

    The sides may share a missed pattern in their spreads or shapes, and none in their
    means. ``x`` is (columns, features, n), and ``y`` is (features, n).
    """
    nearby = neighbours.survey.weighted(neighbours.means(y.T), 1)
    placebos = (x.reshape(-1, len(nearby)) @ nearby).reshape(len(x), -1)
    sums, covariances = (each[:, 0] for each in products)
    variances = np.vecdot(sums, (covariances @ sums[:, :, None])[:, :, 0])
    near = np.vecdot(sums, placebos) / np.sqrt(variances + 1e-30)
    near -= _NEAR_NOISE_OF_VIEWS
    return products.allowing_for(_NEAR_FACTOR_OF_VIEWS * near.clip(0))


def warn_shared_pattern(names: str) -> None:
    warnings.warn(
        f"The regression on given left a pattern in both {names}: given nearly "
        "determines them, or acts in more detail than these rows can show. The p-value "
        "allows for that, and so may miss a real effect. Add the pattern to given as a "
        "column, pass a regressor that can learn it, or use more rows.",
        UserWarning,
        stacklevel=5,
    )


def _leak(smoother: Smoother, closer: Smoother, shared: float) -> float:
    """The shrunk placebo of a real effect, as a share of the effect.

    It is ``tr(G H G) / tr(G G)``, where ``G`` gives the first fit's residuals and ``H``
    the closer fit, with each feature taken for one eigenvector of both. ``shared`` is
    the intraclass correlation of the products, which features of clusters take more of.
    """
    first, second = smoother.feature_degrees, closer.feature_degrees
    left = np.pad(1 - first, (0, len(second) - len(first)), constant_values=1)
    second = second * closer.design_effects(np.array([shared]))[:, 0]
    n_free = closer.survey.n - closer.effects.n_levels - first.sum()
    return float(left**2 @ second / max(n_free, 1))
