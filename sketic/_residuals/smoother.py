"""Ridge regression in which each group of features finds its own penalty."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from .._input.blocks import centred_within
from .._input.survey import Survey
from .._utils import limits
from .._utils.arrays import Array, slices
from .._utils.progress import tick

# Of a feature's squared norm. Float32 leaves errors of a tenth of it in the Gram
# matrix.
_LEAST_PENALTY = 2e-5
_VARIANCES = 1e-8, 1e6  # of a coefficient, over the noise's
_MOST_LEVERAGE, _MOST_CLUSTER_LEVERAGE, _MOST_CORRELATION = 0.99, 0.5, 0.99
_PLAIN_PRIOR = 0.3  # lines, levels and steps have this or more, and are never doubted
_ROWS_PER_GROUP = 4
_MOST_TO_COPY = 2**23  # numbers; larger sets of features are shared between copies
_ROWS_PER_SUM = 4096  # short sums keep float32 accurate


class Term(NamedTuple):
    features: Array  # (count, n)
    prior: float  # a first guess at each coefficient's variance, over the noise's


class Smoother:
    """Its methods return changed copies, so one can start many regressions.

    Each of ``blocks`` has a free mean, however many they are.
    """

    def __init__(self, survey: Survey, blocks: Array | None) -> None:
        self.survey, self.blocks = survey, blocks
        # Centred, and times the root of the weights.
        self._parts = [np.empty((0, survey.n), np.float32)]
        self.gram, self.groups = np.empty((0, 0)), np.empty(0, np.intp)
        self.priors = self.variances = np.empty(0)
        self._root: Array | None = None
        self._kept: Array | None = None  # of each cluster's mean, to even out its noise

    def _prepared(self, values: Array) -> Array:
        survey = self.survey
        if self.blocks is None:
            values = values - survey.mean(values)
        else:
            values = centred_within(values, self.blocks, survey.weights)
        return survey.weighted(self.decorrelated(values), 0.5)

    def decorrelated(self, values: Array, power: int = 1) -> Array:
        """With part of each cluster's mean taken out; a power of -1 puts it back."""
        if self._kept is None or (clusters := self.survey.clusters) is None:
            return values
        means = values - centred_within(values, clusters, self.survey.weights)
        return (
            values
            + means * (self._kept**power - 1).astype(values.dtype)[clusters, None]
        )

    def for_clusters(self, targets: Array) -> "Smoother":
        """A fit that allows for the noise that a cluster's rows share.

        Otherwise it would take each cluster for a pattern in a Z that they share too.
        """
        survey = self.survey
        if survey.clusters is None or not (targets.size and self.gram.size):
            return self
        sizes = np.bincount(survey.clusters)
        left = survey.standardised(self.residuals(targets))
        pairs = np.square(survey.by_unit(left)).sum(axis=0) - np.square(left).sum(
            axis=0
        )
        shared = np.clip(
            pairs.max() / max(sizes @ (sizes - 1), 1), 0, _MOST_CORRELATION
        )
        new = copy(self)
        new._kept = np.sqrt((1 - shared) / (1 - shared + sizes * shared))
        features = new.decorrelated(survey.weighted(np.vstack(self._parts).T, -0.5))
        new._parts = [
            np.ascontiguousarray(survey.weighted(features, 0.5).T, np.float32)
        ]
        new.gram, new._root = new._products(new._parts[0].T), None
        return new

    def _chunks(self) -> Iterator[tuple[slice, Array]]:
        for rows in slices(self.survey.n, _ROWS_PER_SUM):
            tick()
            parts = [part[:, rows] for part in self._parts]
            yield rows, np.vstack(parts) if len(parts) > 1 else parts[0]

    def _products(self, values: Array) -> Array:
        values = values.astype(np.float32, copy=False)
        total = np.zeros((len(self.groups), values.shape[1]))
        for rows, features in self._chunks():
            total += features @ values[rows]
        return total

    def with_terms(self, terms: list[Term]) -> "Smoother":
        if not terms:
            return self
        new, old = copy(self), len(self.groups)
        parts = [term.features for term in terms]
        count = int(self._parts[-1].size <= _MOST_TO_COPY)
        shared = self._parts[: len(self._parts) - count]
        last = np.concatenate([*self._parts[len(shared) :], *parts], dtype=np.float32)
        new._parts, added = [*shared, last], last[len(last) - sum(map(len, parts)) :]
        for some in slices(len(added), 8 * limits.BATCH_ELEMENTS / self.survey.n):
            added[some] = self._prepared(added[some].T).T
        groups = len(self.priors) + np.arange(len(terms)).repeat(list(map(len, parts)))
        priors = [term.prior for term in terms]
        new.groups = np.append(self.groups, groups)
        new.priors = np.append(self.priors, priors)
        first = priors / np.where(
            np.less(priors, _PLAIN_PRIOR), new._crowding**2, new._crowding
        )
        new.variances, new._root = np.append(self.variances, first), None
        products = new._products(added.T)
        new.gram = np.vstack([np.hstack([self.gram, products[:old]]), products.T])
        return new

    def with_variances(self, variances: Array) -> "Smoother":
        new = copy(self)
        new.variances, new._root = variances, None
        return new

    @property
    def _crowding(self) -> float:
        return max(_ROWS_PER_GROUP * len(self.priors) / self.survey.n, 1)

    @property
    def _penalties(self) -> Array:
        least = _LEAST_PENALTY * self.gram.diagonal()
        return np.maximum(1 / self.variances[self.groups], least)

    @property
    def root(self) -> Array:
        """``root.T @ root`` is the inverse of the penalised Gram matrix."""
        if self._root is None:
            self._root = self.gram.copy()
            if self._root.size:
                np.einsum("ii->i", self._root)[:] += self._penalties
                lower = dpotrf(self._root.T, lower=1, clean=1, overwrite_a=1)[0]
                self._root = dtrtri(lower, lower=1, overwrite_c=1)[0]
        return self._root

    def tuned(self, sides: list[Array], n_steps: int) -> "Smoother":
        """MacKay's updates. A group stays if a column of any side needs it.

        A test is biased by what *both* regressions miss, so a faint pattern in one side
        must go if the other shows it clearly.
        """
        if not (len(self.groups) and (sides := [side for side in sides if side.size])):
            return self
        targets, new = self._prepared(np.hstack(sides)), self
        products, squares = self._products(targets), np.square(targets)
        totals = squares.sum(axis=0) + 1e-30
        # Unequal weights carry less information than as many equal ones.
        inflation = self.survey.weighted(squares, 1).sum(axis=0) / totals + 1e-30
        n_free = self.survey.n - (1 if self.blocks is None else self.blocks.max() + 1)
        starts = np.searchsorted(self.groups, np.arange(len(self.priors)))
        counts = np.array([side.shape[1] for side in sides])
        firsts = counts.cumsum() - counts
        chance = (1 + 2 * np.log(counts)).repeat(counts)
        # Each group takes some noise by chance, so many groups must each show more.
        doubt = np.where(self.priors < _PLAIN_PRIOR, self._crowding, 1)
        for _ in range(n_steps):
            root, penalties = new.root, new._penalties
            slopes = root.T @ (root @ products)
            used = 1 - penalties * np.vecdot(root.T, root.T)
            errors = totals - (slopes * (products + penalties[:, None] * slopes)).sum(0)
            noise = np.maximum(errors, 1e-7 * totals) / max(n_free - used.sum(), 1)
            evidence = np.add.reduceat(slopes**2, starts) / (noise * inflation)
            # What a side's columns ask on average, or one of them beyond chance.
            means = np.add.reduceat(evidence, firsts, axis=1) / counts
            needs = np.maximum(means.max(axis=1), (evidence / chance).max(axis=1))
            variances = needs / doubt / np.maximum(np.add.reduceat(used, starts), 1e-9)
            new = new.with_variances(variances.clip(*_VARIANCES))
        return new

    def residuals(self, values: Array) -> Array:
        left, root = self._prepared(values), self.root
        slopes = root.T @ (root @ self._products(left))
        weights = slopes.T.astype(np.float32)
        for rows, features in self._chunks():
            left[rows] -= (weights @ features).T
        return self.decorrelated(self.survey.weighted(left, -0.5), -1)

    def leverage(self) -> Array:
        """How much of each row's own noise its fit takes, or of each cluster's."""
        survey, clusters = self.survey, self.survey.clusters
        if clusters is None:
            return self._leverage(self.root)
        # The noise that a cluster's rows share is what a fit takes most of. Of a block
        # inside one cluster it takes all, so that none is left to underestimate.
        weights, blocks = survey.weighted(np.ones(survey.n), 1), self._block_codes
        cells = np.unique(clusters * survey.n + blocks, return_inverse=True)[1]
        shares = (
            np.bincount(cells, weights)[cells] / np.bincount(blocks, weights)[blocks]
        )
        fits = np.bincount(clusters, weights * shares * (shares < 1 - 1e-9))
        sums = np.hstack(
            [survey.by_unit(survey.weighted(p.T, 0.5)) for p in self._parts]
        )
        fits += _squared_norms(
            self.root, (sums[s].T for s in slices(len(sums), _ROWS_PER_SUM))
        )
        return np.minimum(fits / np.bincount(clusters, weights), _MOST_CLUSTER_LEVERAGE)

    def shrinkage(self, n_passes: int) -> Array:
        """How much of a row's own value this many regressions take, in turn."""
        rates, axes = np.linalg.eigh(self.root @ self.gram @ self.root.T)
        gains = sum((1 - rates.clip(0, 1)) ** power for power in range(n_passes))
        return self._leverage(np.sqrt(gains)[:, None] * axes.T @ self.root)

    @property
    def _block_codes(self) -> Array:
        return np.zeros(self.survey.n, np.intp) if self.blocks is None else self.blocks

    def _leverage(self, root: Array) -> Array:
        weights = self.survey.weighted(np.ones(self.survey.n), 1)
        blocks = self._block_codes
        of_means = weights / np.bincount(blocks, weights)[blocks]
        return np.minimum(
            of_means + _squared_norms(root, (part for _, part in self._chunks())),
            _MOST_LEVERAGE,
        )


def _squared_norms(root: Array, chunks: Iterable[Array]) -> Array:
    root = root.astype(np.float32)
    parts = (features.T @ root.T for features in chunks)
    return np.concatenate([np.vecdot(part, part) for part in parts], dtype=float)
