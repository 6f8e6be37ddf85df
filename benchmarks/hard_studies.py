"""Null studies that are known to be hard, each with its rate of false rejections.

python benchmarks/hard_studies.py FOLDER [--samples 100]

FOLDER holds ``screen/california_housing.csv.gz``. "Warned" is the share of samples in
which the test says that its regression may not be enough.
"""

import argparse
import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.ensemble import HistGradientBoostingRegressor

from sketic import independence_test


def shared(surface, n, width, noise):
    def study(rng, folder):
        Z = rng.normal(size=(n, width))
        return *(surface(Z) + noise * rng.normal(size=(2, n))), {"given": Z}

    return study


def poisson_sites(rng, folder):
    site, age = rng.integers(50, size=2000), rng.normal(size=2000)
    means = np.exp(rng.normal(size=50)[site] + age / 2)
    return *rng.poisson(means, (2, 2000)), {"given": age, "blocks": site}


@cache
def boosted_map(folder):
    frame = pd.read_csv(f"{folder}/screen/california_housing.csv.gz")
    Z = frame[["latitude", "longitude"]].to_numpy()
    values = frame[["median_income", "median_house_value"]].to_numpy().T
    model = HistGradientBoostingRegressor(random_state=0)
    fits = np.array([model.fit(Z, each).predict(Z) for each in values])
    return Z, fits, values - fits


def california(n, rng, folder):
    Z, fits, errors = boosted_map(folder)
    rows = rng.permutation(len(Z))[:n]
    x, y = (
        fit[rows] + rng.choice(own, n) for fit, own in zip(fits, errors, strict=True)
    )
    return x, y, {"given": Z[rows]}


def weighted_blocks(rng, folder):
    block = np.arange(2000) // 10
    x, y = rng.normal(size=200)[block] + rng.normal(size=(2, 2000))
    return x, y, {"blocks": block, "sample_weight": rng.lognormal(size=2000)}


def coded_sites(rng, folder):
    site = rng.integers(150, size=500)
    return *(rng.normal(size=150)[site] + rng.normal(size=(2, 500))), {"given": site}


def one_large_cluster(rng, folder):
    cluster = np.maximum(np.arange(600) - 499, 0)
    x, y = rng.normal(size=(2, 101))[:, cluster] + rng.normal(size=(2, 600))
    return x, y, {"groups": cluster}


def skewed_sum(rng, folder):
    Z = rng.lognormal(sigma=1.5, size=(5000, 3))
    return *(Z.sum(axis=1) + rng.normal(size=(2, 5000))), {"given": Z}


STUDIES = {
    "Poisson counts in 50 sites": poisson_sites,
    "California's map, 500 rows": partial(california, 500),
    "California's map, 2,000 rows": partial(california, 2000),
    "weights in blocks of 10": weighted_blocks,
    "sum of log-normal columns": skewed_sum,
    "sin(3z), noise 0.001": shared(lambda Z: np.sin(3 * Z[:, 0]), 500, 1, 0.001),
    "exp(z), noise 0.01": shared(lambda Z: np.exp(Z[:, 0]), 1000, 1, 0.01),
    "maximum of five": shared(lambda Z: 2 * Z.max(axis=1), 1000, 5, 0.5),
    "sign of a product": shared(lambda Z: np.sign(Z.prod(axis=1)), 1000, 2, 0.5),
    "curved edge": shared(
        lambda Z: 2.0 * (Z[:, 1] > np.sin(2 * Z[:, 0])), 1000, 2, 0.5
    ),
    "150 sites as whole numbers": coded_sites,
    "one cluster of 500, 100 of 1": one_large_cluster,
}


def run(name, folder, seed):
    x, y, metadata = STUDIES[name](np.random.default_rng(seed), folder)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pvalue = independence_test(x, y, random_state=0, **metadata).pvalue
    rejected = {level: pvalue <= level for level in (0.05, 0.001, 1e-6)}
    is_silent = rejected[0.05] and not caught
    return {
        "study": name,
        **rejected,
        "warned": bool(caught),
        "0.05, unwarned": is_silent,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    given = parser.parse_args()
    rows = Parallel(given.jobs)(
        delayed(run)(name, given.folder, [given.seed, number])
        for name in STUDIES
        for number in range(given.samples)
    )
    print(pd.DataFrame(rows).groupby("study", sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
