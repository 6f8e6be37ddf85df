"""Smooth functions of all the columns of Z together: a Matérn kernel's features."""

from itertools import pairwise

import numpy as np

from .._utils import limits
from .._utils.arrays import Array, slices
from .basis import Basis
from .smoother import Term, inverse_cholesky

_DEPTHS = 0, 16, 64, 192, 512  # centres between two of these share a penalty
_RADIUS = 1.5  # of Z's points about their mean, in the kernel's length scales
_JITTER = 1e-5  # of the kernel's height, so that its features are accurate in float32
# The pilot fits that find the stretch need only the broad shape.
_N_PILOT_CENTRES, _MOST_PILOT_ROWS, _PILOT_PENALTY, _N_PILOTS = 96, 3000, 0.3, 3
_LEAST_STRETCH = 0.003  # squared, over the largest: a pilot may miss a direction
_LEAST_FIRST_STRETCH = 0.1  # the other directions must stay in the first pilot's sight
_WHITENING_RIDGE = 0.1  # so that rare flags and collinear columns are not blown up


def _distances(centres: Array, points: Array) -> Array:
    squares = centres @ points.T
    squares *= -2
    squares += np.vecdot(points, points)
    squares += np.vecdot(centres, centres)[:, None]
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


def _matern(distances: Array) -> Array:
    """Of order 3/2: its functions have one derivative, so it can follow a kink."""
    return (1 + distances) * np.exp(-distances)


def radius(points: Array) -> float:
    """The root mean squared norm of centred (n, columns) points."""
    return float(np.sqrt(np.vecdot(points, points).mean() + 1e-30))


def kernel_features(basis: Basis, points: Array, count: int, first: int = 0) -> Array:
    """Nyström features ``L⁻¹ k(centres, z)``, where ``L L' = k(centres, centres)``.

    The centres are up to ``count`` random rows. Each feature is what its centre adds to
    those before it, so later ones hold finer detail. The shape is (centres, n), less
    the ``first`` few.
    """
    points = points * (_RADIUS / radius(points))
    centres = points[basis.distinct_rows[:count]]
    gram = _matern(_distances(centres, centres))
    root = inverse_cholesky(gram, np.full(len(gram), _JITTER))[first:].astype(
        np.float32
    )
    centres, points = centres.astype(np.float32), points.astype(np.float32)
    features = np.empty((len(root), basis.n), np.float32)
    for rows in slices(basis.n, limits.BATCH_ELEMENTS / 4 / len(centres)):
        features[:, rows] = root @ _matern(_distances(centres, points[rows]))
    return features


def kernel_terms(basis: Basis, points: Array, depths: range, room: int) -> list[Term]:
    """Some groups of the features, of at most ``room`` features in all.

    Each group has its own penalty, so the data choose how smooth the surface is.
    """
    if not (spans := list(pairwise(_DEPTHS))[depths.start : depths.stop]):
        return []
    first, last = spans[0][0], spans[-1][1]
    count = min(basis.n // 2 + 1, len(basis.distinct_rows), last, first + room)
    if count <= first:
        return []
    features = kernel_features(basis, points, count, first)
    groups = (
        features[low - first : high - first] for low, high in spans if low < count
    )
    return [Term(group, 3.0) for group in groups]


def weighted_by_effect(basis: Basis, fits: Array) -> Array:
    """Z's points, each column scaled by how closely the fits follow a cubic in it."""
    standardised = basis.survey.standardised
    lines, fits = standardised(basis.points), standardised(fits)
    powers = lines, standardised(lines * lines), standardised(lines * lines * lines)
    shares = sum(np.square(each.T @ fits / basis.n).sum(axis=1) for each in powers)
    return basis.points * np.sqrt(
        shares / (np.max(shares) + 1e-9) + 10 * _LEAST_STRETCH
    )


def principal_hessians(basis: Basis, residuals: Array) -> tuple[Array, Array]:
    """The directions of Z in which each of some (n, count) residuals bends most.

    They are the eigenvectors of ``Σ r z z'`` for whitened z, which is the mean Hessian
    of r where z is normal (Li's principal Hessian directions). Returns the squares of
    the points along each first direction, as (count, n), and stretches that favour
    each direction by its squared eigenvalue, as (count, columns, columns).
    """
    sizes, axes = np.linalg.eigh(basis.points.T @ basis.points / basis.n)
    whitening = axes / np.sqrt(sizes.clip(0) + _WHITENING_RIDGE)
    white = (basis.points @ whitening).astype(np.float32)
    sizes, axes = np.linalg.eigh([white.T * each @ white for each in residuals.T])
    sizes = np.abs(sizes) / (np.abs(sizes).max(axis=1, keepdims=True) + 1e-30)
    firsts = axes[np.arange(len(axes)), :, sizes.argmax(axis=1)]
    stretches = whitening @ (axes * np.sqrt(sizes[:, None] ** 4 + _LEAST_FIRST_STRETCH))
    return np.square(firsts @ white.T), stretches


def stretched(basis: Basis, targets: Array, stretch: Array) -> Array:
    """Z's points, stretched in the directions in which (n, count) targets change.

    A kernel ridge regression is fitted with a first (columns, columns) ``stretch``, and
    the mean outer product of its gradients becomes the next fit's metric. So the kernel
    spends its centres on the few columns, or sums of columns, that matter.
    """
    rows = basis.spaced_rows(_MOST_PILOT_ROWS)
    points, targets = basis.points[rows], targets[rows]
    centres = basis.points[
        basis.distinct_rows[: min(_N_PILOT_CENTRES, basis.n // 3 + 1)]
    ]
    for _ in range(_N_PILOTS):
        stretch = stretch * (_RADIUS / radius(points @ stretch))
        own, others = points @ stretch, centres @ stretch
        distances = _distances(others, own)
        decays = np.exp(-distances)
        features = (1 + distances) * decays
        features -= features.mean(axis=1, keepdims=True)
        penalty = _PILOT_PENALTY * _matern(_distances(others, others))
        gram = features @ features.T + penalty
        root = inverse_cholesky(gram, np.full(len(gram), _JITTER))
        outer = np.zeros_like(stretch)
        for heights in (root.T @ (root @ (features @ targets))).T:
            # The kernel's gradient at z is (centre - z) exp(-distance).
            pulls = decays.T @ (heights[:, None] * others)
            gradients = (pulls - own * (heights @ decays)[:, None]) @ stretch.T
            outer += gradients.T @ gradients
        sizes, axes = np.linalg.eigh(outer)
        stretch = axes * np.sqrt(sizes.clip(0) / (sizes[-1] + 1e-30) + _LEAST_STRETCH)
    return basis.points @ stretch
