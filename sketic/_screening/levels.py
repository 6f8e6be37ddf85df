"""A category of very many levels against a target, without a table of them all."""

import numpy as np
from scipy import sparse

from .._etic.criteria import Values
from .._etic.effect_size import less_chance
from .._null.asymptotic import Profile, level_step
from .._utils import limits
from .._utils.arrays import Array, slices
from .expansion import Expansion

_LEAST_MODE = 0.01  # of the target's first; smaller ones add nothing to a p-value


class LevelSums:
    """ETIC's second-order term, from each level's sum of the target's features."""

    def __init__(self, codes: Array, target: Expansion) -> None:
        self.n, self.target = len(codes), target
        self.shares = shares = np.bincount(codes) / self.n
        # The balanced kernel of so many levels is nearly flat but for its diagonal.
        apart = np.exp(-1 / target.target.options.variables[0].bandwidth)
        self.rates = shares * (1 - apart) / (apart + shares * (1 - apart))
        kept = target.rates >= _LEAST_MODE * target.rates[0]
        self._target_rates = target.rates[kept]
        self._features = np.ascontiguousarray(target.by_row[:-1, kept])
        weights = target.weights(self.rates)[:, kept]
        self._weights = weights * (self.rates / shares)[:, None] / self.n**2
        entries = np.ones(self.n, np.float32), (codes, np.arange(self.n))
        self._sums = sparse.csr_array(entries)
        self.cost = 30 * self.n + 4 * self._features.size

    def values(self, orders: Array) -> Values:
        results = []
        for part in slices(len(orders), limits.BATCH_ELEMENTS / self._features.size):
            moved = self._features.take(orders[part].T, axis=0).reshape(self.n, -1)
            squares = np.square(self._sums @ moved).reshape(
                len(self.shares), -1, self._features.shape[1]
            )
            results.append(np.einsum("lom,lm->o", squares, self._weights))
        return Values(np.concatenate(results), True)

    def profiles(self, of_target: Profile) -> list[Profile]:
        """What the asymptotic null needs to know of the levels, and of the target's
        modes that are kept."""
        heights, pairs = self.rates / self.shares, self.shares**2 - self.shares / self.n
        skew = pairs @ heights**3 / max(pairs @ heights**2, 1e-30) ** 1.5
        # A level's sum is drawn without replacement, so its variance is this much less.
        spectrum = -np.sort(-self.rates * (1 - self.shares))[None]
        own = Profile(spectrum, np.array([skew]), level_step(self.shares[None]))
        return [own, of_target._replace(spectrum=self._target_rates[None])]

    def explained(self) -> float:
        sums = self._sums @ self.target.by_row[:-1] * self.target.explained.scales
        share = np.square(sums).sum(axis=1) @ (1 / self.shares) / self.n**2
        return float(less_chance(share, (len(sums) - 1) / (self.n - 1)))
