"""MutualIndependenceTest beside hyppo's dHsic: level, power and time.

python benchmarks/mutual.py [--rows 100] [--samples 200]

dHsic's power is that of its statistic against the 95th percentile on samples with
shuffled columns, which spares it a thousand permutations of each sample.
"""

import argparse

import numpy as np
import pandas as pd
from hyppo.d_variate import dHsic
from joblib import Parallel, delayed
from measure import seconds

from sketic import MutualIndependenceTest


def _last(change):
    def model(X, rng):
        X[:, -1] = change(X, X[:, -1])
        return X

    return model


MODELS = {
    "independent": lambda X, rng: X,
    "independent, mixed": lambda X, rng: np.c_[np.exp(2 * X[:, ::2]), X[:, 1::2] > 1.3],
    "one linear pair": _last(lambda X, e: e + 0.4 * X[:, 0]),
    "one U shape": _last(lambda X, e: e + 0.4 * X[:, 0] ** 2),
    "one wave": _last(lambda X, e: e + 1.2 * np.sin(3 * X[:, 0])),
    "shared factor": lambda X, rng: X + 0.4 * rng.normal(size=(len(X), 1)),
    "shared spread": lambda X, rng: X * np.exp(0.35 * rng.normal(size=(len(X), 1))),
    "sum of all": _last(
        lambda X, e: e + 0.5 * X[:, :-1].sum(1) / (X.shape[1] - 1) ** 0.5
    ),
    "product of two": _last(lambda X, e: e + 0.6 * X[:, 0] * X[:, 1]),
    "triple, pairwise independent": _last(
        lambda X, e: abs(e) * np.sign(X[:, 0] * X[:, 1])
    ),
    "parity of all": _last(lambda X, e: abs(e) * np.sign(X[:, :-1].prod(axis=1))),
}


def simulate(name, width, n, count):
    rng = np.random.default_rng([list(MODELS).index(name), width])
    samples = [MODELS[name](rng.normal(size=(n, width)), rng) for _ in range(count)]
    test = MutualIndependenceTest(
        n_permutations=199, early_stopping=True, random_state=rng
    )
    peer, shuffled = (
        [dHsic().statistic(*X.T[:, :, None]) for X in each]
        for each in (samples, [rng.permuted(X, axis=0) for X in samples])
    )
    return {
        "model": name,
        "width": width,
        "sketic": np.mean([test.fit(X).pvalue_ <= 0.05 for X in samples]),
        "dHsic": np.mean(peer > np.quantile(shuffled, 0.95)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--samples", type=int, default=200)
    given = parser.parse_args()
    rows = Parallel(-1)(
        delayed(simulate)(
            name, width, given.rows, given.samples * (1 + 4 * name.startswith("ind"))
        )
        for name in MODELS
        for width in (3, 5, 10)
    )
    table = pd.DataFrame(rows).pivot_table(index="model", columns="width", sort=False)
    table.loc["mean power"] = table.iloc[2:].mean()
    print(table.round(3).to_string())
    for n, width in [(100, 3), (100, 10), (500, 3), (500, 10)]:
        X = np.random.default_rng(0).normal(size=(n, width))
        X[:, 0] += X[:, 1]  # so that nothing stops early
        ours = seconds(lambda X=X: MutualIndependenceTest().fit(X))
        peer = seconds(lambda X=X: dHsic().test(*X.T[:, :, None]))
        print(
            f"{n} x {width}: sketic {ours:.3f} s, dHsic {peer:.2f} s, "
            f"{peer / ours:.0f}x"
        )


if __name__ == "__main__":
    main()
