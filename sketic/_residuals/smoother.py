"""Ridge regression in which each group of features finds its own penalty."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from .._utils import limits
from .._utils.arrays import Array, slices
from .._utils.progress import tick
from .fixed_effects import FixedEffects

# Of a feature's squared norm. Float32 leaves errors of a tenth of it in the Gram
# matrix.
_LEAST_PENALTY = 2e-5
_VARIANCES = 1e-8, 1e6  # of a coefficient, over the noise's
_MOST_LEVERAGE, _MOST_CLUSTER_LEVERAGE = 0.99, 0.5
_NO_DEGREES = 0.05  # a group with fewer takes under 5% of any pattern
_LEAST_Z_TO_START = 2.0
_MOST_TO_COPY = 2**23  # numbers; larger sets of features are shared between copies
_FEATURES_PER_BAND = 128  # enough for BLAS to run at full speed
_ROWS_PER_SUM = 4096  # short sums keep float32 accurate


class Term(NamedTuple):
    """A group of features that share a penalty."""

    features: Array  # (count, n)
    variance: float  # a first guess at each coefficient's, over the noise's


class Smoother:
    """Weighted ridge regression on groups of features, beside fixed effects.

    A group's penalty is one over the prior variance of its coefficients. The methods
    return changed copies, so one smoother can start many regressions.
    """

    def __init__(self, effects: FixedEffects) -> None:
        self.effects, self.survey = effects, effects.survey
        # The features less the fixed effects, times the root of the weights.
        self._parts = [np.empty((0, self.survey.n), np.float32)]
        self.gram, self.groups = np.empty((0, 0)), np.empty(0, np.intp)
        self.variances = np.empty(0)  # of each group
        self._clusterings = np.empty(0)  # of each feature: see ``Survey.clustering``
        self._root: Array | None = None

    def _prepared(self, values: Array) -> Array:
        return self.survey.weighted(self.effects.residuals(values), 0.5)

    def _chunks(self) -> Iterator[tuple[slice, slice, Array]]:
        """Some of the features on some of the rows, and where they belong."""
        ends = np.cumsum(list(map(len, self._parts))).tolist()
        for rows in slices(self.survey.n, _ROWS_PER_SUM):
            tick()
            for end, part in zip(ends, self._parts, strict=True):
                yield slice(end - len(part), end), rows, part[:, rows]

    def _products(self, values: Array) -> Array:
        values = values.astype(np.float32, copy=False)
        total = np.zeros((len(self.groups), values.shape[1]))
        for own, rows, features in self._chunks():
            total[own] += features @ values[rows]
        return total

    def with_terms(self, terms: list[Term]) -> Smoother:
        if not terms:
            return self
        new, old, survey = copy(self), len(self.groups), self.survey
        parts = [term.features for term in terms]
        count = int(self._parts[-1].size <= _MOST_TO_COPY)
        shared = self._parts[: len(self._parts) - count]
        last = np.concatenate([*self._parts[len(shared) :], *parts], dtype=np.float32)
        new._parts, added = [*shared, last], last[len(last) - sum(map(len, parts)) :]
        clusterings = [self._clusterings]
        for some in slices(len(added), 8 * limits.BATCH_ELEMENTS / survey.n):
            added[some] = self._prepared(added[some].T).T
            clusterings.append(survey.clustering(added[some].T))
        groups = np.arange(len(terms)).repeat(list(map(len, parts)))
        new.groups = np.append(self.groups, len(self.variances) + groups)
        new.variances = np.append(self.variances, [term.variance for term in terms])
        new._clusterings, new._root = np.concatenate(clusterings), None
        products = new._products(added.T)
        new.gram = np.vstack([np.hstack([self.gram, products[:old]]), products.T])
        return new

    def features(self) -> Array:
        """All of them, as (features, rows), less the fixed effects."""
        return self.survey.weighted(np.vstack(self._parts).T, -0.5).T

    def with_variances(self, variances: Array) -> Smoother:
        new = copy(self)
        new.variances, new._root = variances, None
        return new

    def with_groups(self, is_kept: Array) -> Smoother:
        if is_kept.all():
            return self
        new, kept = self.with_variances(self.variances[is_kept]), is_kept[self.groups]
        masks = np.split(kept, np.cumsum(list(map(len, self._parts)))[:-1])
        new._parts = [
            part if mask.all() else part[mask]
            for part, mask in zip(self._parts, masks, strict=True)
        ]
        new.gram, new._clusterings = self.gram[kept][:, kept], self._clusterings[kept]
        new.groups = (is_kept.cumsum() - 1)[self.groups[kept]]
        return new

    @property
    def is_active(self) -> Array:
        """For each group. The others are penalised to nothing, and only take time."""
        most = self.variances[self.groups] * self.gram.diagonal()  # degrees of freedom
        return np.bincount(self.groups, most, len(self.variances)) > _NO_DEGREES

    @property
    def penalties(self) -> Array:
        least = _LEAST_PENALTY * self.gram.diagonal()
        return np.maximum(1 / self.variances[self.groups], least)

    @property
    def root(self) -> Array:
        """``root.T @ root`` is the inverse of the penalised Gram matrix."""
        if self._root is None:
            self._root = inverse_cholesky(self.gram, self.penalties)
        return self._root

    @property
    def feature_degrees(self) -> Array:
        """Each feature's degrees of freedom, between 0 and 1."""
        return (1 - self.penalties * np.vecdot(self.root.T, self.root.T)).clip(0)

    @property
    def degrees(self) -> Array:
        """Each group's degrees of freedom."""
        return np.bincount(self.groups, self.feature_degrees, len(self.variances))

    def design_effects(self, correlations: Array) -> Array:
        """How much clusters raise the variance of each feature's coefficient, as
        (features, targets), for targets with these intraclass correlations."""
        return 1 + np.outer((self._clusterings - 1).clip(0), correlations)

    def restarted(self, sides: list[Array]) -> Smoother:
        """With first guesses at the variances for other targets, each group alone.

        For a group's features ``F`` and a target ``y`` of variance 1, ``|F'y|²`` has a
        mean of ``tr(F'F) + variance * tr((F'F)²)``. A group starts from nothing unless
        it is well above chance, since MacKay's updates approach 0 only slowly.
        """
        targets = self._prepared(np.hstack(sides))
        if not (len(self.groups) and targets.size):
            return self
        starts, counts = self._starts, [side.shape[1] for side in sides if side.size]
        noises = self.survey.weighted(targets**2, 1).sum(axis=0) + 1e-30
        noises /= max(self.survey.n - self.effects.n_levels, 1)
        shared = self.survey.intraclass_correlations(targets)
        noises = noises * self.design_effects(shared)
        sizes = np.add.reduceat(self._products(targets) ** 2 / noises, starts)
        traces = np.add.reduceat(self.gram.diagonal(), starts)
        blocks = np.add.reduceat(np.add.reduceat(self.gram**2, starts), starts, 1)
        squares = blocks.diagonal() + 1e-30
        excess = (sizes - traces[:, None]) / np.sqrt(2 * squares)[:, None]
        excess = _of_neediest_side(excess, counts) - _LEAST_Z_TO_START
        return self.with_variances((excess * np.sqrt(2 / squares)).clip(*_VARIANCES))

    @property
    def _starts(self) -> Array:
        return np.searchsorted(self.groups, np.arange(len(self.variances)))

    def tuned(self, sides: list[Array], n_steps: int) -> Smoother:
        """With the prior variances that the (n, count) targets of some sides ask for.

        Each step is MacKay's update: a group's squared coefficients, over the noise's
        variance and the group's degrees of freedom. A test is biased by what *both*
        regressions miss, so each group takes the largest variance that a side asks.
        """
        sides = [side for side in sides if side.size]
        if not (n_steps and sides and len(self.groups)):
            return self
        survey, targets, new = self.survey, self._prepared(np.hstack(sides)), self
        products, squares = self._products(targets), np.square(targets)
        totals = squares.sum(axis=0) + 1e-30
        # Design effects: unequal weights and clusters carry less information.
        of_weights = survey.weighted(squares, 1).sum(axis=0) / totals + 1e-30
        of_clusters = np.ones(products.shape)
        n_free: Array | int = survey.n - self.effects.n_levels
        if survey.clusters is not None:
            shared = survey.intraclass_correlations(self.residuals(np.hstack(sides)))
            of_clusters = self.design_effects(shared)
            taken = self.effects.cluster_leverage[survey.clusters].sum()
            n_free -= shared * max(taken - self.effects.n_levels, 0)
        starts, counts = self._starts, [side.shape[1] for side in sides]
        for _ in range(n_steps):
            root, penalties, degrees = new.root, new.penalties, new.feature_degrees
            slopes = root.T @ (root @ products)
            errors = totals - (slopes * (products + penalties[:, None] * slopes)).sum(0)
            noise = np.maximum(errors, 1e-7 * totals) * of_weights
            noise /= np.maximum(n_free - degrees @ of_clusters, 1)
            evidence = np.add.reduceat(slopes**2 / of_clusters, starts) / noise
            needs = _of_neediest_side(evidence, counts)
            variances = needs / np.maximum(np.add.reduceat(degrees, starts), 1e-9)
            new = new.with_variances(variances.clip(*_VARIANCES))
        return new

    def residuals(self, values: Array) -> Array:
        """Of the columns of an (n, count) array, in its dtype."""
        left, root = self._prepared(values), self.root
        slopes = root.T @ (root @ self._products(left))
        weights = slopes.T.astype(np.float32)
        for own, rows, features in self._chunks():
            left[rows] -= (weights[:, own] @ features).T
        return self.survey.weighted(left, -0.5)

    def leverage(self) -> Array:
        """How much of each row's own noise its fit takes, or of each cluster's."""
        survey = self.survey
        if survey.clusters is None:
            return self._leverage(self.root)
        sums = np.hstack(
            [survey.by_unit(survey.weighted(p.T, 0.5)) for p in self._parts]
        )
        chunks = (sums[some].T for some in slices(len(sums), _ROWS_PER_SUM))
        taken = _squared_norms(self.root, chunks)
        taken /= np.bincount(survey.clusters, survey.weights)
        return np.minimum(self.effects.cluster_leverage + taken, _MOST_CLUSTER_LEVERAGE)

    def residual_spreads(self) -> Array:
        """Each residual's standard deviation, were the noise's 1 in every row.

        Its variance is ``1 - 2 H_ii + Σ_j H_ij²`` for the hat matrix ``H``. The sum is
        near to ``H_ii`` times a typical weight of the row's block over its own.
        """
        leverage, weights = self._leverage(self.root), self.survey.weights
        if weights is None:
            return np.sqrt(1 - leverage)
        codes = self.effects.codes
        typical = (np.bincount(codes, weights**2) / np.bincount(codes, weights))[codes]
        variances = 1 - 2 * leverage + leverage * typical / weights
        return np.sqrt(np.maximum(variances, (1 - leverage) ** 2))

    def shrinkage(self, n_passes: int) -> Array:
        """How much of a row's own value this many regressions take, in turn."""
        rates, axes = np.linalg.eigh(self.root @ self.gram @ self.root.T)
        gains: Any = sum((1 - rates.clip(0, 1)) ** power for power in range(n_passes))
        return self._leverage(np.sqrt(gains)[:, None] * axes.T @ self.root)

    def _leverage(self, root: Array) -> Array:
        chunks = (
            np.vstack([part[:, rows] for part in self._parts])
            for rows in slices(self.survey.n, _ROWS_PER_SUM)
        )
        taken = _squared_norms(root, chunks)
        return np.minimum(self.effects.leverage + taken, _MOST_LEVERAGE)


def _of_neediest_side(needs: Array, counts: list[int]) -> Array:
    """From (groups, targets), where the sides have so many targets each: the most that
    a side asks on average, or that one target asks beyond the largest by chance."""
    means = np.add.reduceat(needs, np.cumsum(counts) - counts, axis=1) / counts
    chance = (1 + 2 * np.log(counts)).repeat(counts)
    return np.maximum(means.max(axis=1), (needs / chance).max(axis=1))


def inverse_cholesky(gram: Array, penalties: Array) -> Array:
    """``L⁻¹``, where ``L L'`` is a Gram matrix plus a diagonal of penalties.

    Rounding can leave the sum indefinite. The least penalties are then raised.
    """
    if not gram.size:
        return gram
    for least in (0, 1e-4, 1e-3, 1e-2, 1):
        matrix = gram.copy()
        np.einsum("ii->i", matrix)[:] += np.maximum(penalties, least * gram.diagonal())
        lower, failure = dpotrf(matrix.T, lower=1, clean=1, overwrite_a=1)
        if not failure:
            return dtrtri(lower, lower=1, overwrite_c=1)[0]
    raise np.linalg.LinAlgError("The regression on given has no solution.")


def _squared_norms(root: Array, chunks: Iterable[Array]) -> Array:
    """Of ``root @ features``, for each row of some chunks of (features, rows)."""
    root, norms = root.astype(np.float32), []
    # A Cholesky factor is triangular, so each band of it ends at the diagonal.
    is_lower = not np.triu(root, 1).any()
    for features in chunks:
        total = np.zeros(features.shape[1])
        for band in slices(len(root), _FEATURES_PER_BAND):
            end = band.stop if is_lower else None
            part = features[:end].T @ root[band, :end].T
            total += np.vecdot(part, part)
        norms.append(total)
    return np.concatenate(norms)
