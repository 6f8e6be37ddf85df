"""The kinds of data that the benchmarks draw."""

import numpy as np

COLUMNS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape),
    "tied": lambda rng, shape: rng.poisson(2, shape).astype(float),
    "rounded": lambda rng, shape: rng.normal(size=shape).round(1),
    "sparse": lambda rng, shape: rng.lognormal(size=shape) * (rng.random(shape) < 0.1),
    "counts": lambda rng, shape: rng.poisson(0.03, shape).astype(float),
    "flag": lambda rng, shape: (rng.random(shape) < 0.02).astype(float),
    "gaps": lambda rng, shape: np.where(
        rng.random(shape) < 0.9, np.nan, rng.normal(size=shape)
    ),
    "half zero": lambda rng, shape: np.maximum(rng.normal(size=shape), 0),
    "mostly zero": lambda rng, shape: np.maximum(rng.normal(-0.7, size=shape), 0),
    "numbers as text": lambda rng, shape: rng.integers(15, size=shape).astype(str),
    # Three rows to a level.
    "wide category": lambda rng, shape: (rng.random(shape).argsort(0) // 3).astype(str),
    "category": lambda rng, shape: rng.integers(200, size=shape).astype(str),
}


def unbalanced_classes(rng, n):
    """Three classes of 85%, 10% and 5%."""
    return rng.permutation(np.digitize(np.arange(n) / n, [0.85, 0.95]))
