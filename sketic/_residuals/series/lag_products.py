"""Sums of products of two series at each lag, and their covariance under the null.

For independent stationary series, the covariance of S(k) is that of S at all the other
shifts, whatever the series have kept of their own past. Each variance is then raised to
the largest of these estimates, of which each sees a pattern that the fit may have left:

- the rows' own squared products: spreads that rise and fall together;
- the squared sums over blocks of rows that are neighbours in time, or in the phase of a
  season: a burst, or a misfit at some phases;
- the squares of S a few whole seasons away from k. These placebos hold no real effect,
  but they do hold any season that both fits missed.

The last two are noisy, so each is first lowered by one standard error.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from ..._input.calendar import Cycle
from ..._utils import limits
from ..._utils.arrays import Array, slices
from ..products import Products, swelling, with_diagonal

# Cycles each way. A pattern that drifts is still alike so near.
_MOST_PLACEBOS = 12
# A fitted season echoes a real effect in each placebo, by one over its number of
# cycles.
_FEWEST_CYCLES = 9
_CLEAR_LINK = 3.0  # standard errors


@dataclass(frozen=True, eq=False)
class LagProducts:
    """With x earlier by each of ``lags``. Both are 0 at the steps that they lack."""

    lags: Array
    placebos: list[Array]  # for each season, (lags, shifts)
    blocks: list[Array]  # for each order of x's steps, (blocks, size), padded with -1
    pairs: Array  # how many pairs of rows each circular shift has
    leverage: float  # the share of the degrees of freedom that the fits took

    @classmethod
    def of(
        cls, x: Array, y: Array, max_lag: int, cycles: list[Cycle], leverage: float
    ) -> LagProducts:
        """``x`` and ``y`` are the sides' steps, and ``cycles`` the seasons at x's."""
        n, lags = int(max(x[-1], y[-1])) + 1, np.arange(-max_lag, max_lag + 1)
        placebos = []
        for period in (c.period for c in cycles if n >= _FEWEST_CYCLES * c.period):
            # Far enough that none is a tested lag.
            offsets = period * (2 * max_lag // period + 1 + np.arange(_MOST_PLACEBOS))
            if len(offsets := np.rint(offsets[offsets <= n / 2]).astype(int)):
                placebos.append(lags[:, None] + np.r_[-offsets, offsets])
        reach = max(each.max() for each in (lags, *placebos))
        length = fft.next_fast_len(n + reach, real=True)
        left, right = (fft.rfft(np.bincount(each), length) for each in (x, y))
        pairs = np.rint(fft.irfft(left.conj() * right, length))
        size = round(len(x) ** 0.5)  # so that the blocks grow in length and in number
        orders = [x, *(x[np.argsort(each.phases, kind="stable")] for each in cycles)]
        blocks = [
            np.append(order, np.full(-len(x) % size, -1)).reshape(-1, size)
            for order in orders
        ]
        return cls(lags, placebos, blocks, pairs, leverage)

    def __call__(self, x: Array, y: Array) -> Products:
        """``x`` is (columns, features, steps), and ``y`` is (features, steps)."""
        size = x.shape[1] * len(y)
        step = limits.BATCH_ELEMENTS / (size * len(self.pairs))
        parts = [self._products(x[some], y) for some in slices(len(x), step)]
        products = Products(*map(np.concatenate, zip(*parts, strict=True)))
        if size == 1 and len(self.lags) > 1:
            self._beyond_the_same_step(x, y, products)
        return products

    def _beyond_the_same_step(self, x: Array, y: Array, products: Products) -> None:
        """In place: where two features are clearly correlated at lag 0, the leading one
        is first regressed on the other at its own step, as in Granger's test.

        The follower's past has been taken out of it, and so has all of the leader that
        goes with that past. Only the rest of the leader can still show.
        """
        sums, variances = (each[:, self.lags == 0].ravel() for each in products)
        for column in np.flatnonzero(sums**2 > _CLEAR_LINK**2 * variances):
            own = x[column]
            for lags, pair in (
                (self.lags > 0, (_less(own, y)[None], y)),
                (self.lags < 0, (own[None], _less(y, own))),
            ):
                for old, new in zip(products, self._products(*pair), strict=True):
                    old[column, lags] = new[0, lags]

    def _products(self, x: Array, y: Array) -> Products:
        left, right = self._spectra(x, y)
        shifts = [self.lags, *(each.ravel() for each in self.placebos)]
        sums, *placebos = np.split(
            self._at_shifts(left, right, np.concatenate(shifts)),
            np.cumsum([len(each) for each in shifts[:-1]]),
            axis=1,
        )
        counts = self.pairs[self.lags][:, None]
        sums, shares = sums * (counts > 0), counts / self.pairs.sum()
        covariances = self._over_all_shifts(left, right)[:, None] * shares[:, :, None]
        of_shifts = covariances.diagonal(axis1=2, axis2=3) - sums**2 * shares
        # Shifts see only half of what a shared calendar takes of the degrees of
        # freedom.
        variances = np.maximum(
            self._of_rows(x, y, sums, shares) / (1 - self.leverage),
            of_shifts / (1 - self.leverage / 2),
        )
        for own, placebo in zip(self.placebos, placebos, strict=True):
            squares = np.square(placebo).reshape(len(x), *own.shape, -1).sum(axis=2)
            squares *= counts / self.pairs[own].sum(axis=1, keepdims=True).clip(1)
            variances = np.maximum(variances, _less_its_error(squares, own.shape[1]))
        # Blocks are slow, and could only raise a p-value that is large already.
        excess = (np.square(sums) - variances).sum(axis=2)
        is_notable = excess > np.sqrt(2 * np.square(variances).sum(axis=2))
        for place in np.flatnonzero(is_notable.any(axis=0)):
            some = np.flatnonzero(is_notable[:, place])
            for blocks in self.blocks:
                own = _of_blocks(x[some], y, self.lags[place], blocks)
                variances[some, place] = np.maximum(variances[some, place], own)
        return Products(sums, with_diagonal(covariances, variances, y.shape[1]))

    def _spectra(self, x: Array, y: Array) -> tuple[Array, Array]:
        return fft.rfft(x, len(self.pairs)).conj(), fft.rfft(y, len(self.pairs))

    def _at_shifts(self, left: Array, right: Array, shifts: Array) -> Array:
        """S as (columns, shifts, products), from the sides' spectra."""
        step = limits.BATCH_ELEMENTS / (len(left) * right.size)
        parts = [
            fft.irfft(left[:, some, None] * right, len(self.pairs))[..., shifts]
            for some in slices(left.shape[1], step)
        ]
        sums = np.concatenate(parts, axis=1, dtype=float)
        return sums.reshape(len(left), -1, len(shifts)).mT

    def _over_all_shifts(self, left: Array, right: Array) -> Array:
        """The sum of S Sᵀ over all circular shifts, by Parseval's theorem."""
        size = left.shape[1] * len(right)
        total = np.zeros((len(left), size, size))
        for some in slices(right.shape[1], limits.BATCH_ELEMENTS / (len(left) * size)):
            cross = (left[:, :, None, some] * right[:, some]).reshape(
                len(left), size, -1
            )
            # The first frequency, and the last of an even length, have no mirror image.
            cross[..., 2 * np.arange(some.start, some.stop) % len(self.pairs) == 0] *= (
                0.5**0.5
            )
            parts = np.ascontiguousarray(cross).view(cross.real.dtype)
            total += parts @ parts.mT
        return total * 2 / len(self.pairs)

    def _of_rows(self, x: Array, y: Array, sums: Array, shares: Array) -> Array:
        """The sums of the squared products, or their mean under independence if that is
        more: two rare values seldom meet."""
        x, y = x * x, y * y
        own = self._at_shifts(*self._spectra(x, y), self.lags)
        own /= np.stack([swelling(each, x, y) for each in sums.swapaxes(0, 1)], axis=1)
        even = x.sum(axis=2, dtype=float)[:, :, None] * y.sum(axis=1, dtype=float)
        return np.maximum(own, even.reshape(len(x), 1, -1) * shares)


def _of_blocks(x: Array, y: Array, lag: int, blocks: Array) -> Array:
    """The variance of S(lag) from its sums over blocks, about their mean."""
    later = blocks + lag
    is_paired = (blocks >= 0) & (later >= 0) & (later < y.shape[1])
    right = y.take(later, axis=1, mode="clip") * is_paired
    sums = x[:, :, blocks].swapaxes(1, 2) @ right.transpose(1, 2, 0)
    sums = sums.reshape(len(x), len(blocks), -1)
    counts = np.count_nonzero(right.any(axis=0), axis=1)[:, None]
    sums = sums - sums.sum(axis=1, keepdims=True) * counts / max(counts.sum(), 1)
    return _less_its_error(np.square(sums).sum(axis=1), len(blocks))


def _less_its_error(variances: Array, count: int) -> Array:
    """An estimate from so many squares has a relative error of √(2 / count)."""
    return variances / (1 + (2 / count) ** 0.5)


def _less(values: Array, other: Array) -> Array:
    """One feature less its regression on another, at the steps that it has."""
    other = other * (values != 0)
    return values - other * (np.vdot(values, other) / (np.vdot(other, other) + 1e-30))
