"""Cheap bounds on the ETIC of a permuted sample, which spare most orders the solver.

ETIC is the cross term minus the self term. Only the cross term is cubic in the rows.
It is never negative, and near independence it is close to its second-order term

    T = sum over pairs of modes of  c^2 r^2 / (2 - 2 r^2),

where ``c`` is the sample correlation between an eigenfunction of each side's balanced
kernel, and ``r`` is the product of their eigenvalues. So, for a margin ``m``,

    -self  <=  ETIC  <=  -self + m T.

The lower bound is a theorem; the upper one is only what has been observed. A test
therefore ranks *every* order, the observed one too, by the smaller of ETIC and the
upper bound. That is one function of the order, so its p-value is valid whatever the
bound is, and it is ETIC's own p-value wherever the bound holds.
"""

from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array, DeviceArray, slices, take, to_numpy
from .criteria import Etic
from .marginal.marginal import Marginal

_MARGIN = 2.5  # on 23 kinds of data the cross term never exceeded 2.2 times T
_MARGIN_OVER_PILOT = 1.5  # times the largest ratio in the pilot, if that is more
_FEWEST_MODES = 32  # of five normal columns, they hold 98% of T on each side
_FAINT_MODE = 0.1  # of the largest eigenvalue; under it, 1 - r^2 is 1 to within 1%
# Of the product of the largest eigenvalues. Past it, both sides have rows that are cut
# off from the others, and their cost, which T cannot see, decides the cross term.
_SLOWEST_RATE = 0.999
_MOST_EXTRAPOLATION = 0.25  # past the pilot's cross terms, in the null's deviations


class Bounds(NamedTuple):
    """Each has an entry for each order."""

    lower: Array
    upper: Array
    estimate: Array  # between the two; NaN for an order unlike those of the pilot


class Bracket:
    """Bounds on a criterion's values. All that it fixes comes from the two marginals
    and from a pilot of random orders, and so is the same for any pairing."""

    margin: float
    _quantiles: tuple[Array, Array]  # of T and of the cross term, in the pilot
    _slope: float  # the ratio of their means
    _reach: float  # how far past the pilot's cross terms an estimate may lie

    def __init__(self, criterion: Etic) -> None:
        self.criterion, pairing = criterion, criterion.pairing
        left, right = leading_modes(pairing.left), leading_modes(pairing.right)
        squared_rates = np.outer(right.eigenvalues, left.eigenvalues) ** 2
        self.is_finite = squared_rates.max() < _SLOWEST_RATE**2
        weights = squared_rates / (2 - 2 * squared_rates.clip(max=_SLOWEST_RATE**2))
        # The faint modes enter by their mean: each c^2 averages 1 / (n - 1).
        faint = max(left.squared_norm * right.squared_norm - squared_rates.sum(), 0)
        self._faint_term = faint / (2 * (pairing.n - 1))
        put, dtype = criterion.device.put, criterion.device.single
        self._weights = put(weights)
        self._left = put(left.functions[pairing.left_sites] / pairing.n, dtype)
        self._right = put(right.functions, dtype)

    @classmethod
    def from_pilot(
        cls, criterion: Etic, orders: Array, values: Array, spread: float
    ) -> Bracket | None:
        """None where bounds would spare nothing.

        ``values`` is the ETIC of some random ``orders``, and ``spread`` its deviation.
        """
        pairing = criterion.pairing
        # For these, the self term costs about as much as the cross term.
        if pairing.is_table or pairing.left.is_factored or pairing.right.is_factored:
            return None
        self = cls(criterion)
        terms = self._second_order_terms(orders)
        if not (self.is_finite and terms.min() > 0):
            return None
        cross = (values - criterion.lower_bounds(orders, spread / 1000)).clip(0)
        self.margin = max(_MARGIN, _MARGIN_OVER_PILOT * (cross / terms).max())
        self._quantiles = np.sort(terms), np.sort(cross)
        self._slope = cross.sum() / terms.sum()
        self._reach = _MOST_EXTRAPOLATION * spread
        return self

    def __call__(
        self, orders: DeviceArray, error: float, *, single: bool = False
    ) -> Bounds:
        """The bounds, each within an absolute ``error``."""
        lower = self.criterion.lower_bounds(orders, error, single=single)
        terms = self._second_order_terms(orders)
        widths = self.margin * terms
        return Bounds(
            lower, lower + widths, lower + self._cross_terms(terms).clip(0, widths)
        )

    def _cross_terms(self, terms: Array) -> Array:
        """Estimates: each quantile of T in the pilot goes to that of the cross term,
        and a straight line continues this a little way."""
        known, cross = self._quantiles
        beyond = self._slope * (terms - terms.clip(known[0], known[-1]))
        estimates = np.interp(terms, known, cross) + beyond
        return np.where(beyond > self._reach, np.nan, estimates)

    def _second_order_terms(self, orders: DeviceArray) -> Array:
        """T of each order."""
        pairing, device = self.criterion.pairing, self.criterion.device
        size = pairing.n * self._right.shape[1]
        terms = []
        for part in slices(orders.shape[0], device.batch_elements / size):
            right = take(self._right, pairing.right_sites(orders[part, :]))
            correlations = device.put(right.mT @ self._left, np.float64)
            weighted = correlations * correlations * self._weights
            terms.append(to_numpy(device.xp.sum(weighted, axis=(1, 2))))
        return self.criterion.factor * (np.concatenate(terms) + self._faint_term)


class LeadingModes(NamedTuple):
    """Of a balanced kernel less its flat mode."""

    eigenvalues: Array  # (modes,)
    functions: Array  # (sites, modes) each of mean 0 and variance 1
    squared_norm: float  # the sum of all squared eigenvalues, the faint ones too


def leading_modes(marginal: Marginal) -> LeadingModes:
    """At least all the modes that are not faint, by subspace iteration."""
    kernel, weights = to_numpy(marginal.kernel), marginal.weights
    root = np.sqrt(weights)[:, None]

    def times(basis: Array) -> Array:
        """The product with the symmetric matrix ``root * (kernel - 1) * root.T``."""
        return root * (kernel @ (root * basis) - root.T @ basis)

    count, rng = _FEWEST_MODES, np.random.default_rng(0)
    while True:
        basis = rng.normal(size=(len(root), min(count, len(root))))
        for _ in range(3):
            basis = np.linalg.qr(times(basis))[0]
        values, vectors = np.linalg.eigh(basis.T @ times(basis))
        sizes = np.abs(values)
        if count >= len(root) or sizes.min() <= _FAINT_MODE * sizes.max():
            break
        count *= 2
    # Nyström's formula takes them to the sites. It would amplify a vanishing mode.
    kept = sizes >= 1e-4 * sizes.max()
    lift = basis @ vectors[:, kept] * root / (values[kept] + 1e-300)
    functions = to_numpy(marginal.site_kernel) @ lift - lift.sum(axis=0)
    squared_norm = np.einsum("ij,ij,j->i", kernel, kernel, weights) @ weights - 1
    return LeadingModes(values[kept], functions, float(squared_norm))
