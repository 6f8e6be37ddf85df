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

from typing import Any, NamedTuple

import numpy as np

from .._input.blocks import block_sums
from .._utils.arrays import Array
from .._utils.warning import warn
from .neighbours import Neighbours
from .products import Multiply, Products
from .regression import Fit
from .smoother import Smoother

# The closer fit divides the tuned penalties by this. A test is hurt far more by bias
# than by noise, so every view goes through such a fit.
UNDERSMOOTHING = 16
_CLIPPED = 5.0  # standard deviations, so that one wild cell cannot decide
_LEAST_NEAR_ERROR = 0.65  # the near placebo's standard error in normal noise
# These were set on the tuning set of benchmarks/random_studies.py, as the mildest that
# hold the level at 0.001.
_SHRUNK_FACTOR = 2.0  # a placebo sees only the coarser part of what was missed
_LEAK_SHARE = 0.75  # that is taken off: a missed pattern swells the leak too
# The near placebo counts beyond so many of its standard errors. A pair of views must
# show more, since there are many; as it comes after the closer fit, it counts double.
_NEAR_MARGIN, _NEAR_MARGIN_OF_VIEWS, _NEAR_FACTOR_OF_VIEWS = 0.75, 1.5, 2.0
# A fine pattern seldom comes without a coarser one. So the margin is wider by this much
# if the fit stayed linear, and by half of it if it added so many degrees of freedom.
_EXTRA_MARGIN, _HALVING_DEGREES = 2.5, 5.0
_DOUBTFUL = 3.0  # an allowance that is this large can hide a plain effect


class Placebo(NamedTuple):
    """Its arrays are in standard errors, as (columns of x, columns of y)."""

    allowances: Array
    z_scores: Array  # the size of the residuals' own correlation
    neighbours: Neighbours
    extra_margin: float

    @classmethod
    def of(
        cls,
        fit: Fit,
        smoother: Smoother,
        errors: list[Array],
        owners: list[Array],
    ) -> Placebo:
        """``errors`` has each side's (n, targets) residuals by this smoother, and
        ``owners`` the column of each target."""
        closer = smoother.with_variances(UNDERSMOOTHING * smoother.variances)
        survey, way = smoother.survey, 1 if errors[0].size >= errors[1].size else -1
        wide, narrow = (
            survey.standardised(each).clip(-_CLIPPED, _CLIPPED)
            for each in errors[::way]
        )
        # Kish's design effects, for the weights and for the clusters.
        shared = np.outer(*map(survey.intraclass_correlations, (wide, narrow)))
        variances = survey.weighted(np.ones(survey.n), 2).sum()
        variances *= 1 + survey.n_mates * shared
        wide, nearby = survey.weighted(wide, 1), fit.neighbours.means(narrow)
        if survey.weights is not None:  # the heavy rows may have the large products
            variances = np.maximum(variances, np.square(wide).T @ np.square(narrow))
        others = narrow, narrow - closer.residuals(narrow), nearby
        own, shrunk, near = (wide.T @ each / np.sqrt(variances) for each in others)
        near_variances = np.square(wide).T @ np.square(nearby) / variances

        def by_columns(values: Array) -> Array:
            values = values if way == 1 else values.T
            return block_sums(block_sums(values, owners[0]).T, owners[1]).T

        # A category has many targets. Only the placebo along their own scores counts.
        z_scores = np.sqrt(by_columns(own**2)) + 1e-9
        shrunk, near = (by_columns(own * each) / z_scores for each in (shrunk, near))
        shrunk -= _LEAK_SHARE * _leak(smoother, closer, shared.mean()) * z_scores
        extra = _EXTRA_MARGIN / (1 + fit.added_degrees / _HALVING_DEGREES)
        near_errors = np.sqrt(by_columns(own**2 * near_variances)) / z_scores
        near -= (_NEAR_MARGIN + extra) * near_errors.clip(_LEAST_NEAR_ERROR)
        allowances = _SHRUNK_FACTOR * shrunk.clip(0) + near.clip(0)
        return cls(allowances, z_scores, fit.neighbours, extra)

    @property
    def is_doubtful(self) -> Array:
        """Where a large allowance has taken most of a clear correlation."""
        allowed = self.z_scores / np.hypot(1, self.allowances)
        is_large = np.minimum(self.allowances, self.z_scores) > _DOUBTFUL
        return is_large & (allowed < 2 * _DOUBTFUL)

    def allowing(self, multiply: Multiply, columns: Any = None) -> Multiply:
        """``multiply`` with the allowances of some pairs of columns, or else of the
        sides as wholes, and then with each pair of views' own."""
        allowances = np.sqrt(np.square(self.allowances).mean())
        if columns is not None:
            allowances = self.allowances[columns]

        def allowed(x: Array, y: Array) -> Products:
            products = multiply(x, y).allowing_for(allowances)
            return products.allowing_for(self._of_views(products, x, y))

        return allowed

    def _of_views(self, products: Products, x: Array, y: Array) -> Array:
        """Each column's allowance from the near placebo of two views, along their sums.

        The sides may share a missed pattern in their spreads or shapes, and none in
        their means. ``x`` is (columns, features, n), and ``y`` is (features, n).
        """
        sums, covariances = (each[:, 0] for each in products)
        if covariances.ndim == 2:  # rough products, whose p-values may be too small
            return np.zeros(len(x))
        nearby = self.neighbours.survey.weighted(self.neighbours.means(y.T), 1)
        variances = np.vecdot(sums, (covariances @ sums[:, :, None])[:, :, 0])
        ways = sums / np.sqrt(variances + 1e-30)[:, None]
        placebos = (x.reshape(-1, len(nearby)) @ nearby).reshape(len(x), -1)
        near, margin = (
            np.vecdot(ways, placebos),
            _NEAR_MARGIN_OF_VIEWS + self.extra_margin,
        )
        errors = np.full(len(x), _LEAST_NEAR_ERROR)
        if (large := near > margin * errors).any():
            squares = np.square(x[large]) @ np.square(nearby)
            own = np.vecdot(ways[large] ** 2, squares.reshape(len(squares), -1))
            errors[large] = np.maximum(errors[large], np.sqrt(own))
        return _NEAR_FACTOR_OF_VIEWS * (near - margin * errors).clip(0)


def warn_shared_pattern(names: str) -> None:
    warn(
        f"The regression on given left a pattern in both {names}: given nearly "
        "determines them, or acts in more detail than these rows can show. The p-value "
        "allows for that, and so may miss a real effect. Add the pattern to given as a "
        "column, pass a regressor that can learn it, or use more rows."
    )


def _leak(smoother: Smoother, closer: Smoother, shared: float) -> float:
    """The shrunk placebo of a real effect, as a share of the effect.

    It is ``tr(G H G) / tr(G G)``, where ``G`` gives the first fit's residuals and ``H``
    the closer fit, with each feature taken for one eigenvector of both. ``shared`` is
    the intraclass correlation of the sides' products.
    """
    first, second = smoother.feature_degrees, closer.feature_degrees
    second = second * closer.design_effects(np.array([shared]))[:, 0]
    n_free = closer.survey.n - closer.effects.n_levels - first.sum()
    return float((1 - first) ** 2 @ second / max(n_free, 1))
