"""Ridge regression in which each group of features finds its own penalty."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from .._input.blocks import block_sums, centred_within
from .._input.survey import Survey
from .._utils import limits
from .._utils.arrays import Array, slices

_VARIANCES = (
    1e-8,
    1e6,
)  # of a coefficient, over the noise's; the Gram matrix stays regular
_MOST_LEVERAGE = 0.99


class Term(NamedTuple):
    features: Array  # (n, count)
    prior: float  # a first guess at each coefficient's variance, over the noise's


class Smoother:
    """Its methods return changed copies, so one can start many regressions.

    Each of ``blocks`` has a free mean, however many they are.
    """

    def __init__(self, survey: Survey, blocks: Array | None) -> None:
        self.survey, self.blocks = survey, blocks
        self.parts: list[Array] = []  # centred, and times the root of the weights
        self.gram, self.groups = np.empty((0, 0)), np.empty(0, np.intp)
        self.priors = self.variances = np.empty(0)
        self._root: Array | None = None

    def _prepared(self, values: Array) -> Array:
        survey = self.survey
        if self.blocks is None:
            return survey.weighted(values - survey.mean(values), 0.5)
        return survey.weighted(centred_within(values, self.blocks, survey.weights), 0.5)

    def _chunks(self) -> Iterator[tuple[slice, Array]]:
        size = 2 * limits.BATCH_ELEMENTS / max(len(self.groups), 1)
        for rows in slices(self.survey.n, size):
            chunk = [part[rows] for part in self.parts]
            yield rows, np.hstack([*chunk, np.empty((rows.stop - rows.start, 0))])

    def with_terms(self, terms: list[Term]) -> "Smoother":
        if not terms:
            return self
        new, sizes = copy(self), [term.features.shape[1] for term in terms]
        part = np.empty((self.survey.n, sum(sizes)), np.float32, order="F")
        np.concatenate([term.features for term in terms], axis=1, out=part)
        for some in slices(sum(sizes), 8 * limits.BATCH_ELEMENTS / len(part)):
            part[:, some] = self._prepared(part[:, some])
        groups = len(self.priors) + np.arange(len(terms)).repeat(sizes)
        new.parts, new.groups = [*self.parts, part], np.append(self.groups, groups)
        priors, old = [term.prior for term in terms], len(self.gram)
        new.priors = np.append(self.priors, priors)
        new.variances, new._root = np.append(self.variances, priors), None
        added = sum(chunk.T @ chunk[:, old:] for _, chunk in new._chunks())
        new.gram = np.block([[self.gram, added[:old]], [added.T]])
        return new

    def with_variances(self, variances: Array) -> "Smoother":
        new = copy(self)
        new.variances, new._root = variances, None
        return new

    @property
    def root(self) -> Array:
        """``root.T @ root`` is the inverse of the penalised Gram matrix."""
        if self._root is None:
            self._root = self.gram + np.diag(1 / self.variances[self.groups])
            if self._root.size:
                lower = dpotrf(self._root.T, lower=1, clean=1, overwrite_a=1)[0]
                self._root = dtrtri(lower, lower=1, overwrite_c=1)[0]
        return self._root

    def _products(self, targets: Array) -> Array:
        return sum(chunk.T @ targets[rows] for rows, chunk in self._chunks())

    def tuned(self, sides: list[Array], n_steps: int) -> "Smoother":
        """MacKay's updates. A group stays if a column of any side needs it.

        A test is biased by what *both* regressions miss, so a faint pattern in one side
        must go if the other shows it clearly.
        """
        if not len(self.groups):
            return self
        targets, new = self._prepared(np.hstack(sides)), self
        products, squares = self._products(targets), np.square(targets)
        totals = squares.sum(axis=0) + 1e-30
        # Unequal weights carry less information than as many equal ones.
        inflation = self.survey.weighted(squares, 1).sum(axis=0) / totals + 1e-30
        n_free = self.survey.n - (1 if self.blocks is None else self.blocks.max() + 1)
        starts = np.flatnonzero(np.diff(self.groups, prepend=-1))
        ends = np.cumsum([side.shape[1] for side in sides])[:-1]
        for _ in range(n_steps):
            root, penalties = new.root, 1 / new.variances[self.groups]
            slopes = root.T @ (root @ products)
            used = 1 - penalties * np.einsum("ij,ij->j", root, root)
            errors = (
                totals - np.vecdot(slopes, products, axis=0) - penalties @ slopes**2
            )
            noise = np.maximum(errors, 1e-10 * totals) / max(n_free - used.sum(), 1)
            evidence = np.add.reduceat(slopes**2, starts) / (noise * inflation)
            needs = [_need(each) for each in np.hsplit(evidence, ends) if each.size]
            variances = np.max(needs, axis=0) / np.add.reduceat(used, starts).clip(1e-9)
            new = new.with_variances(variances.clip(*_VARIANCES))
        return new

    def residuals(self, values: Array) -> Array:
        """Of any array whose first axis is the rows."""
        left = self._prepared(values.reshape(len(values), -1))
        dtype, root = left.dtype, self.root
        products = sum(
            c.astype(dtype, copy=False).T @ left[r] for r, c in self._chunks()
        )
        slopes = (root.T @ (root @ products)).astype(dtype, copy=False)
        for rows, chunk in self._chunks():
            left[rows] -= chunk.astype(dtype, copy=False) @ slopes
        return self.survey.weighted(left, -0.5).reshape(values.shape)

    def leverage(self, clusters: Array | None = None) -> Array:
        """How much of each row's own noise its fit takes, or of each cluster's."""
        survey = self.survey
        weights = survey.weighted(np.ones(survey.n), 1)
        blocks = np.zeros(survey.n, np.intp) if self.blocks is None else self.blocks
        totals = np.bincount(blocks, weights)[blocks]
        if clusters is None:
            fits = (
                np.square(chunk @ self.root.T).sum(1) for _, chunk in self._chunks()
            )
            return np.minimum(np.hstack(list(fits)) + weights / totals, _MOST_LEVERAGE)
        # The noise that a cluster's rows share is what the fit takes most of.
        cells = np.unique(clusters * survey.n + blocks, return_inverse=True)[1]
        fits = np.bincount(
            clusters, weights * np.bincount(cells, weights)[cells] / totals
        )
        if self.parts:
            sums = [block_sums(survey.weighted(p, 0.5), clusters) for p in self.parts]
            for units in slices(len(fits), limits.BATCH_ELEMENTS / len(self.groups)):
                chunk = np.hstack([each[units] for each in sums])
                fits[units] += np.square(chunk @ self.root.T).sum(axis=1)
        return np.minimum(fits / np.bincount(clusters, weights), _MOST_LEVERAGE)


def _need(evidence: Array) -> Array:
    """What a side's columns ask of each group: on average, or one beyond chance."""
    chance = 1 + 2 * np.log(evidence.shape[1])
    return np.maximum(evidence.mean(axis=1), evidence.max(axis=1) / chance)
