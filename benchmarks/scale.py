"""Time and peak memory on many rows and on wide, sparse tables.

python benchmarks/scale.py [--only WORD]
"""

import argparse
from functools import partial

import numpy as np
from measure import peak_megabytes, seconds
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import sketic


def vectors(rng, n):
    x, noise = rng.normal(size=(2, n))
    return x, x + noise


def tables(rng, n, slope=0.1):
    X = rng.normal(size=(n, 10))
    return X, slope * X[:, :3] + rng.normal(size=(n, 3))


def alike(rng, n, width):
    X = rng.normal(size=(n, width))
    return X, 0.1 * X + rng.normal(size=X.shape)


def wide(rng, n, width, classes=False):
    X = rng.normal(size=(n, width))
    y = X[:, 0] * X[:, 1] + X[:, 2]
    return X, y > 0 if classes else y


def word_counts(rng, n_classes):
    """20,000 documents of 150 words, drawn from 50,000 by Zipf's law."""
    frequency = 1 / np.arange(10, 50_010)
    words = rng.choice(50_000, 20_000 * 150, p=frequency / frequency.sum())
    entries = np.ones(len(words)), (np.arange(len(words)) // 150, words)
    return sparse.csr_array(entries, (20_000, 50_000)), rng.integers(
        n_classes, size=20_000
    )


CASES = {
    "etic, 10^5 x 1": (sketic.etic, partial(vectors, n=10**5)),
    "etic, 10^6 x 1": (sketic.etic, partial(vectors, n=10**6)),
    "ETICTest, 10^4 x (10, 3)": (sketic.ETICTest().fit, partial(tables, n=10**4)),
    "ETICTest, 10^5 x (10, 3)": (sketic.ETICTest().fit, partial(tables, n=10**5)),
    **{
        f"AdaptiveTest, 10^{power} x {width}": (
            sketic.AdaptiveTest().fit,
            partial(alike, n=10**power, width=width),
        )
        for width in (1, 5)
        for power in (4, 5, 6)
    },
    "etic_regression, 10^6 x 100": (
        sketic.etic_regression,
        partial(wide, n=10**6, width=100),
    ),
    "word counts, 2 classes": (sketic.etic_classif, partial(word_counts, n_classes=2)),
    "word counts, 20 classes": (
        sketic.etic_classif,
        partial(word_counts, n_classes=20),
    ),
    "joint, 10^4 x 5000": (
        sketic.ETICSelector(strategy="joint").fit,
        partial(wide, n=10**4, width=5000, classes=True),
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the rows that contain this")
    only, rng = parser.parse_args().only, np.random.default_rng(0)
    with threadpool_limits(1):
        for name, (function, make) in CASES.items():
            if only in name:
                call = partial(function, *make(rng))
                print(f"{name:32}{seconds(call):8.2f} s", end="")
                if "Test" in name:  # the peak does not grow with the permutations
                    test = clone(function.__self__).set_params(n_permutations=19)
                    call = partial(test.fit, *call.args)
                print(f"{peak_megabytes(call):8.0f} MB beyond the input", flush=True)


if __name__ == "__main__":
    main()
