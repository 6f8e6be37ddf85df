"""The effect size: a criterion over the geometric mean of each side's with itself."""

from contextlib import suppress
from dataclasses import replace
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
    def value(part: Variable) -> float:
        return Sample((part, part), options, sample.device).statistic(kind, method)[0]

    options = replace(sample.options.roughly(), method="auto")  # so that it may refuse
    most = limits.MOST_SITES_FOR_EXACT_NORM
    if side.support(method).n_atoms(side.options.bandwidth) <= most:
        with suppress(ValueError):  # it needs too much memory, or has too many outliers
            return value(side)
    # On m rows the value is close to a + b / m, so random parts of two sizes give it.
    size = min(most / 2, np.sqrt(options.memory_limit * GIB / _BYTES_PER_PAIR))
    options = replace(options, method=method)
    n_parts = int(np.ceil(sample.n / max(size, 4)))
    rows = side.rng().permutation(np.argsort(side.support().keys))
    parts = np.array_split(rows, n_parts)[:_MOST_PARTS]
    large = np.mean([value(side.take_rows(part)) for part in parts])
    small = np.mean([value(side.take_rows(p[i::2])) for p in parts for i in (0, 1)])
    return float(large - (small - large) * (1 - 1 / n_parts))
