"""The median heuristic: the median of the positive pairwise distances."""

import math

import numpy as np

from ..._input.runs import Runs
from ..._utils.arrays import Array, DeviceArray, namespace, take, to_numpy
from ..._utils.device import Device

_SLOP = 1e-10  # differences this close count as one value


def median_positive(distances: DeviceArray, counts: Array | None = None) -> float:
    """The median of the positive distances, or 1 if there are none."""
    return sum(middle_positive(distances, counts)) / 2 or 1.0


def middle_positive(
    distances: DeviceArray, counts: Array | None = None
) -> tuple[float, float]:
    """The two middle ones, on any device. A square's sites may have ``counts``.

    Some entries at random give bounds, and only what lies between them is sorted.
    """
    xp, size = namespace(distances), math.prod(distances.shape)
    flat, rng = xp.reshape(distances, (-1,)), np.random.default_rng(0)
    n_probes = int(size ** (2 / 3))
    if counts is None:
        total, probes = size, rng.integers(size, size=n_probes)
    else:
        sites, weights = np.arange(len(counts)), Device(flat).put(counts, flat.dtype)
        rows, columns = rng.choice(sites.repeat(counts), (2, n_probes))
        total, probes = int(counts.sum()) ** 2, rows * len(counts) + columns

    def count(mask: DeviceArray) -> int:
        if counts is None:
            return int(xp.count_nonzero(mask))
        square = xp.reshape(xp.astype(mask, flat.dtype), distances.shape)
        return int(weights @ square @ weights)

    if (n_zero := count(flat <= 0)) == total:
        return 0.0, 0.0
    ranks = (total + n_zero - np.array([1, 0])) // 2
    ordered = np.r_[-np.inf, np.sort(to_numpy(take(flat, probes))), np.inf]
    ends = n_probes * ranks / total + np.array([-2, 2]) * n_probes**0.5 + 1
    bounds = ordered.take(ends.astype(np.intp), mode="clip").tolist()
    for low, high in (bounds, (-np.inf, np.inf)):
        is_below = flat < low
        (places,) = xp.nonzero((flat <= high) ^ is_below)
        values, wanted = to_numpy(take(flat, places)), ranks - count(is_below)
        if counts is not None:
            rows, columns = np.divmod(to_numpy(places), len(counts))
            totals = np.cumsum((counts[rows] * counts[columns])[np.argsort(values)])
            wanted = np.where(wanted < 0, -1, np.searchsorted(totals, wanted, "right"))
        if wanted[0] >= 0 and wanted[1] < len(values):
            break
    low, high = np.sort(values)[wanted].tolist()
    return low, high


def median_squared_gap(values: Array) -> float:
    """The median positive squared difference of sorted values, in O(n) memory."""
    n = len(values)
    ends = np.append(np.flatnonzero(values[1:] != values[:-1]) + 1, n)
    first = ends if len(ends) == n else ends.repeat(np.diff(ends, prepend=0))
    n_pairs = int((n - first).sum())
    if not n_pairs:
        return 1.0
    rank = (n_pairs - 1) // 2
    lower = upper = _select_gap(values, first, rank)
    beyond = np.searchsorted(values, values + lower * (1 + _SLOP), "right")
    if n_pairs % 2 == 0 and (beyond - first).sum() <= rank + 1:
        inside = beyond < n
        upper = (values[beyond[inside]] - values[inside]).min()
    return float((lower**2 + upper**2) / 2)


def _select_gap(values: Array, low: Array, rank: int) -> float:
    """The difference of that rank among ``values[low[i]:] - values[i]``."""
    n = len(values)
    high = np.full(n, n)
    n_probes = max(n // 4, 512)
    # Even steps, jittered by the golden ratio so as to share no period with data.
    probes = (
        np.arange(n_probes) + np.arange(n_probes) * (5**0.5 - 1) / 2 % 1
    ) / n_probes
    while True:
        ends = np.cumsum(high - low)
        total = int(ends[-1])
        if total <= max(2 * n, 2**13):
            rows = np.repeat(np.arange(n), high - low)
            gaps = values[np.arange(total) + (high - ends)[rows]] - values[rows]
            return np.partition(gaps, rank)[rank]
        places = (probes * total).astype(np.intp)
        rows = np.searchsorted(ends, places, "right")
        gaps = np.sort(values[places + high[rows] - ends[rows]] - values[rows])
        # Aim just past the target, so that the larger part is the one discarded.
        share = rank / total
        margin = 2 * np.sqrt(share * (1 - share) / n_probes) + 2 / n_probes
        aim = share + margin if share < 0.5 else share - margin
        pivot = gaps[int(aim * n_probes)]
        cut = np.searchsorted(values, values + pivot * (1 - _SLOP), "left")
        cut = np.clip(cut, low, high)
        if rank < (cut - low).sum() < total:
            high = cut
            continue
        cut = np.searchsorted(values, values + pivot * (1 + _SLOP), "right")
        cut = np.clip(cut, low, high)
        n_below = int((cut - low).sum())
        if rank < n_below or n_below == 0:
            return pivot
        low, rank = cut, rank - n_below


def median_squared_untied_gap(n: int) -> Array:
    """The same for n ranks without ties, of which ``n - d`` pairs lie ``d`` apart."""
    within = np.cumsum(np.arange(n - 1, 0, -1))
    middles = np.searchsorted(within, [(within[-1] - 1) // 2, within[-1] // 2], "right")
    return np.mean(((middles + 1) / n) ** 2, keepdims=True)


def median_squared_rank_gaps(runs: Runs) -> Array:
    """Each column's median positive squared difference of ranks, all at once."""
    present, starts = runs.present, runs.starts
    keys = runs.doubled_ranks + 4 * runs.n * runs.owner
    below = np.concatenate([[0], np.cumsum(present)])
    n_pairs = (runs.n_present**2 - np.add.reduceat(present**2, starts)) // 2
    own = np.add.reduceat(present * below[1:], starts)

    n_keys, by_key = 4 * runs.n * len(starts), None
    if n_keys < 32 * len(keys):  # a look-up table pays unless runs are few
        by_key = below.repeat(np.diff(keys, prepend=0, append=n_keys))

    def pairs_within(gap: Array) -> Array:
        ends = gap.repeat(runs.sizes)
        ends += keys
        if by_key is None:
            within = below.take(np.searchsorted(keys, ends, "right"))
        else:
            within = by_key.take(ends)
        within *= present
        return np.add.reduceat(within, starts) - own

    def select(rank: Array, low: Array, high: Array) -> Array:
        while (low < high).any():
            middle = (low + high) // 2
            enough = pairs_within(middle) > rank
            low = np.where(enough, low, np.minimum(middle + 1, high))
            high = np.where(enough, middle, high)
        return high

    # Ties move the tie-free median by less than two of the longest runs.
    centre = ((2 - np.sqrt(2)) * runs.n_present).astype(np.intp)
    margin = 4 * runs.longest
    high = np.minimum(centre + margin, 2 * runs.n)
    lower = select((n_pairs - 1) // 2, np.maximum(centre - margin, 0), high)
    straddles = (pairs_within(lower) <= n_pairs // 2) & (n_pairs > 0)
    # The next gap is nearly always the next whole rank.
    near = np.minimum(lower + 2, high)
    high = np.where(pairs_within(near) > n_pairs // 2, near, high)
    upper = select(n_pairs // 2, lower, np.where(straddles, high, lower))
    squares = (lower**2 + upper**2) / 2 / (2 * np.maximum(runs.n_present, 1)) ** 2
    return np.where(n_pairs > 0, squares, 1.0)
