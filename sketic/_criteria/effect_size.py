"""The effect size: a criterion over the geometric mean of each side's with itself."""

from contextlib import suppress
from typing import Any

import numpy as np

from .._marginal.variable import Variable
from .._utils import limits
from .._utils.arrays import Array
from .._utils.memory import GIB
from .criteria import Kind
from .sample import Sample

_MOST_PARTS = 8  # 8,000 rows give the norm to about 1%
_BYTES_PER_PAIR = 200  # of rows, when a side is annealed against itself


def normalised(statistic: Any, norm: Any) -> Array:
    """In [0, 1], and 0 where a side is constant."""
    return np.clip(statistic / np.where(norm > 0, norm, np.inf), 0, 1)


def norm(sample: Sample, kind: Kind, method: str) -> float:
    own = [_with_itself(side, sample, kind, method) for side in sample.variables]
    return float(np.sqrt(np.maximum(own, 0)).prod())


def _with_itself(side: Variable, sample: Sample, kind: Kind, method: str) -> float:
    def value(part: Variable, may_refuse: bool = False) -> float:
        twice = Sample((part, part), sample.options.roughly(), sample.device)
        return twice.statistic(kind, method, may_refuse)[0]

    most = limits.MOST_SITES_FOR_EXACT_NORM
    if side.support(method).n_atoms(side.options.bandwidth) <= most:
        with suppress(ValueError):  # it needs too much memory, or has too many outliers
            return value(side, may_refuse=True)
    # On m rows the value is close to a + b / m, so random parts of two sizes give it.
    size = min(most / 2, np.sqrt(sample.options.memory_limit * GIB / _BYTES_PER_PAIR))
    n_parts = int(np.ceil(sample.n / max(size, 4)))
    rows = side.rng().permutation(np.argsort(side.support().keys))
    parts = np.array_split(rows, n_parts)[:_MOST_PARTS]
    halves = [part[start::2] for part in parts for start in (0, 1)]
    large, small = (
        np.mean([value(side.take_rows(part)) for part in sets])
        for sets in (parts, halves)
    )
    return float(large - (small - large) * (1 - 1 / n_parts))
