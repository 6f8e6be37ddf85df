"""ConditionalTest with survey weights and clusters, and the coverage of its interval.

python benchmarks/surveys.py [--samples 1000]
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from sketic import ConditionalTest


def population(rng, n, slope, has_z):
    z, x, e = rng.normal(size=(3, n))
    shift = has_z * (z + np.abs(z))
    return x, e + slope * x, z, shift


def weighted(chance):
    """Rows are drawn with chances that differ tenfold."""

    def design(rng, n, slope, has_z):
        x, y, z, shift = population(rng, 20 * n, slope, has_z)
        chances = chance(x * y)
        rows = np.flatnonzero(rng.random(len(x)) < chances)[:n]
        return (
            (x + shift)[rows],
            (y + shift)[rows],
            z[rows],
            {"sample_weight": 1 / chances[rows]},
        )

    return design


def clustered(z_is_shared):
    """Clusters of 1 to 20 rows, which share half of the variance."""

    def design(rng, n, slope, has_z):
        groups = np.arange(n).repeat(rng.integers(1, 21, n))[:n]
        (x, y, z, shift), shared = (population(rng, n, slope, has_z) for _ in range(2))
        x, y = x + shared[0][groups], y + shared[1][groups]
        if z_is_shared:
            z, shift = z[groups], shift[groups]
        return x + shift, y + shift, z, {"groups": groups}

    return design


def plain(rng, n, slope, has_z):
    x, y, z, shift = population(rng, n, slope, has_z)
    return x + shift, y + shift, z, {}


DESIGNS = {
    "neither": plain,
    "weights, high where x·y < 0": weighted(lambda v: np.where(v > 0, 1, 0.1)),
    "weights, high where x·y is large": weighted(
        lambda v: 1 / (1 + 9 * v.clip(0, 2) / 2)
    ),
    "clusters": clustered(z_is_shared=False),
    "clusters that share Z": clustered(z_is_shared=True),
}
SLOPE = 0.4


def fit(name, n, slope, has_z, seed, is_ignored=False):
    x, y, z, metadata = DESIGNS[name](np.random.default_rng(seed), n, slope, has_z)
    rows = np.random.default_rng(seed).permutation(len(x))
    metadata = (
        {} if is_ignored else {key: value[rows] for key, value in metadata.items()}
    )
    test = ConditionalTest(n_permutations=99, random_state=0)
    return test.fit(
        x[rows, None], y[rows], given=z[rows] if has_z else None, **metadata
    )


def simulate(name, n, has_z, count):
    truth = fit("neither", 100_000, SLOPE, True, 0).corrected_effect_size_
    nulls = np.array([fit(name, n, 0, has_z, [1, i]).pvalue_ for i in range(count)])
    ignored = [fit(name, n, 0, has_z, [1, i], True).pvalue_ for i in range(count // 20)]
    tests = [fit(name, n, SLOPE, has_z, [2, i]) for i in range(count // 4)]
    low, high = np.transpose([test.confidence_interval() for test in tests])
    return {
        "design": name,
        "rows": n,
        "given": has_z,
        "level 0.05": np.mean(nulls <= 0.05),
        "level 0.001": np.mean(nulls <= 0.001),
        "if ignored": np.mean(np.array(ignored) <= 0.05),
        "power": np.mean([test.pvalue_ <= 0.05 for test in tests]),
        "coverage": np.mean((low <= truth) & (truth <= high)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    count = parser.parse_args().samples
    rows = Parallel(-1)(
        delayed(simulate)(name, n, has_z, count)
        for name in DESIGNS
        for n in (400, 2000)
        for has_z in (False, True)
        if has_z or name != "neither"
    )
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
