"""Row batches of a fixed target, for methods that follow ETIC's gradient."""

import numpy as np

from ._core.arrays import Array
from ._core.gradient import Side
from ._input import Columns
from ._options import Options
from ._variable import Variable

_TARGET_LANDMARKS = 128


def row_batches(n: int, size: int, most: int, rng: np.random.Generator) -> list[Array]:
    """At most ``most`` random rows, in equal batches of at most ``size``."""
    rows = rng.choice(n, min(n, most), replace=False)
    return np.array_split(rows, -(-len(rows) // size))


def target_side(
    target: Columns, rows: Array, bandwidth: float, like: Array, seed: int
) -> Side:
    """These rows of a target, ranked. Several columns are moved to landmarks."""
    batch = Columns(target.values[rows], target.categorical, target.name)
    options = Options(
        bandwidth_y=bandwidth, marginals="rank", n_components=_TARGET_LANDMARKS
    )
    method = "exact" if len(target.categorical) == 1 else "landmarks"
    marginal = Variable(batch, "y", seed, None).marginal(options, method)
    return Side.of_marginal(marginal, like)
