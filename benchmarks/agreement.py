"""How far the entry points' effect sizes are from that of ``independence_test``.

    python benchmarks/agreement.py [--pairs N] [--seed N]

Each pair has a shape, a strength and two kinds of column that are drawn at random. The
blocks, groups and covariate are unrelated to it.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

from sketic import ETICSelector, TimeSeriesTest, independence_test, pairwise_etic

ROWS = 100, 400, 2000


def recorded(values, rng):
    """As a number, an amount, a rating, a flag, a category, or mostly zero."""
    cuts = np.quantile(values, np.sort(rng.uniform(0.1, 0.9, rng.integers(2, 8))))
    codes = np.digitize(values, cuts)
    forms = values, values, np.exp(values), values.round(1), codes, codes > 0
    labels = rng.permutation(list("abcdefgh"))[codes]
    forms += labels, (values - cuts[0]).clip(0)
    return forms[rng.integers(len(forms))]


def random_pair(n, rng):
    x, noise = rng.normal(size=(2, n))
    signal = np.cos(rng.exponential(0.8) * x + rng.uniform(0, 7))
    signal = (signal - signal.mean()) / signal.std()
    y = signal + rng.uniform(0.1, 2) * noise * np.exp(rng.uniform(0, 0.5) * x)
    return pd.DataFrame({"x": recorded(x, rng), "y": recorded(y / y.std(), rng)})


def effect_sizes(pair, rng):
    X, y, n, sizes = pair[["x"]], pair["y"], len(pair), {}
    for name, design in {
        "plain": {},
        "blocks": {"blocks": rng.integers(rng.integers(2, 10), size=n)},
        "given": {"given": rng.normal(size=(n, rng.integers(1, 4)))},
        "groups": {"groups": rng.integers(n // 2, size=n)},
    }.items():
        test = independence_test(X, y, n_permutations=9, **design)
        sizes["test", name] = test.corrected_effect_size
        selector = ETICSelector(1).fit(X, y, **design)
        sizes["selector", name] = selector.results_["effect_size"][0]
        sizes["matrix", name] = pairwise_etic(pair, **design).iloc[0, 1]
    sizes["series test", "plain"] = TimeSeriesTest().fit(X, y).corrected_effect_size_
    return sizes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pairs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    warnings.simplefilter("ignore")
    for n in ROWS:
        pairs = (random_pair(n, rng) for _ in range(arguments.pairs))
        sizes = pd.DataFrame([effect_sizes(pair, rng) for pair in pairs])
        gaps = sizes.sub(sizes.iloc[:, 0], axis=0).abs()
        table = {"median": gaps.median(), "largest": gaps.max()}
        table["within 0.03"] = (gaps <= 0.03).mean()
        print(f"\n{n} rows\n{pd.DataFrame(table).round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
