"""What each fast path of ``sketic/_utils/limits.py`` gains, end to end, on one thread.

python benchmarks/fast_paths.py [--only WORD]

Each line times one call with the path as it is, and again with the path shut off. A
path that gains under 1.5 times on the data that it is for should go.
"""

import argparse
from functools import partial
from unittest.mock import patch

import numpy as np
from kinds import COLUMNS
from measure import seconds, verdict
from scipy import sparse
from threadpoolctl import threadpool_limits

from sketic import (
    ETICSelector,
    ETICTest,
    HSICTest,
    etic,
    etic_classif,
    etic_regression,
)
from sketic._utils import limits

rng = np.random.default_rng(0)


def pair(n, width=1, kind="normal", slope=0.5):
    x, noise = COLUMNS[kind](rng, (2, n, width))
    return x, slope * x + noise


def table(n, width, kind="normal"):
    return COLUMNS[kind](rng, (n, width)), rng.normal(size=n)


def permuting(Test, x, y, **options):
    test = Test(method="exact", null="permutation", early_stopping=False, **options)
    return partial(test.fit, x, y)


def copies(n, width):
    y = rng.normal(size=n)
    return y[:, None] + rng.normal(size=(n, width)) / 30, y


def words():
    X = sparse.random_array(
        (5000, 2000),
        density=0.02,
        rng=rng,
        data_sampler=lambda size: rng.poisson(1, size) + 1,
    )
    return X, np.arange(5000) % 2


# name: (the value that shuts the path off, a call that takes it)
PATHS = {
    "MOST_VALUES_AS_ATOMS": (np.inf, partial(etic, *pair(1000))),
    "FEWEST_ROWS_TO_THIN": (np.inf, partial(etic, *pair(500_000))),
    "FEWEST_ROWS_PER_ATOM_FOR_TABLE": (
        np.inf,
        permuting(ETICTest, *pair(3000, 1, "tied", 1)),
    ),
    "MOST_ATOMS_TO_FACTOR": (
        0,
        permuting(HSICTest, pair(500, 5)[0], rng.integers(3, size=500)),
    ),
    "FEWEST_ROWS_TO_THIN_TAILS": (np.inf, partial(etic, *pair(10_000, 1, "lognormal"))),
    "MOST_SHARE_FOR_SPARSE": (
        0,
        partial(etic_classif, words()[0].toarray(), words()[1]),
    ),
    "FEWEST_PRODUCTS_FOR_FLOAT32": (np.inf, partial(etic, *pair(1500, 5))),
    "FEWEST_CELLS_FOR_FLOAT32": (
        np.inf,
        partial(ETICSelector().fit, *table(200, 1000)),
    ),
    "LEAST_COST_FOR_COARSE_NULL": (np.inf, permuting(ETICTest, *pair(200, 5))),
    "LEAST_COST_FOR_BRACKET": (np.inf, permuting(ETICTest, *pair(200, 5))),
    "FEWEST_ROWS_TO_SHARE_RANKS": (np.inf, partial(etic_regression, *table(200, 1000))),
    "MOST_ROWS_TO_TAG": (
        0,
        partial(etic_classif, table(10_000, 200)[0], np.arange(10_000) % 2),
    ),
    "MOST_STORED_SHARE": (-1, partial(etic_classif, *words())),
    "NARROWEST_BANDWIDTH_FOR_TABLES": (
        np.inf,
        partial(etic_regression, *table(200, 5)),
    ),
    "MOST_ROWS_TO_REFINE": (0, partial(ETICSelector().fit, *copies(300, 200))),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the paths that contain this")
    only = parser.parse_args().only
    with threadpool_limits(1):
        for name, (off, call) in PATHS.items():
            if only in name:
                on = seconds(call)
                with patch.object(limits, name, off):
                    gain = seconds(call) / on
                print(
                    f"{name:34}{on:8.4f}s{gain:8.2f}  {verdict(gain >= 1.5)}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
