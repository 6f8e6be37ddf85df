"""The selector that chooses k, screening with covariates, and stability.

python benchmarks/stepwise.py FOLDER [--parts recovery noise real given stability]

FOLDER holds ames_housing, adult and california_housing as ``.csv.gz``, with the target
last, and ``Prostate_GE.npz``. Everything runs on one thread.
"""

import argparse
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from boruta import BorutaPy
from measure import seconds
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from sketic import ConditionalTest, ETICSelector


def automatic():
    return ETICSelector("auto", strategy="conditional")


def timed(fit, *data):
    start = time.perf_counter()
    return fit(*data), time.perf_counter() - start


def planted(seed, n=1000):
    """8 true columns, then 2 noisy copies of each, then 176 of noise."""
    rng = np.random.default_rng(seed)
    numbers, level = rng.normal(size=(n, 7)), rng.integers(5, size=n)
    y = numbers[:, :4] @ [1, 0.8, 0.6, 0.5] + numbers[:, 4:] ** 2 @ [0.7, 0.5, 0.4]
    y += np.array([0, 1.5, -1, 0.5, -0.5])[level] + rng.normal(size=n)
    parts, levels = [np.c_[numbers, level]], [7]
    for copy in (1, 2):
        others = np.where(rng.random(n) < 0.2, rng.integers(5, size=n), level)
        parts.append(np.c_[numbers + 0.5 * rng.normal(size=(n, 7)), others])
        levels.append(7 + 8 * copy)
    X = pd.DataFrame(np.hstack([*parts, rng.normal(size=(n, 176))]))
    return X.astype(dict.fromkeys(levels, "category")), y


def recovery(given):
    def boruta(X, y):
        forest = RandomForestRegressor(max_depth=5, max_features="sqrt")
        return (
            BorutaPy(forest, "auto", random_state=0).fit(X.to_numpy(float), y).support_
        )

    selectors = {
        "sketic": (lambda X, y: automatic().fit(X, y).get_support(), 30),
        "Boruta": (boruta, given.peer_runs),
    }
    for name, (select, count) in selectors.items():
        if runs := [timed(select, *planted(seed)) for seed in range(count)]:
            f1 = np.mean([2 * kept[:8].sum() / (kept.sum() + 8) for kept, _ in runs])
            took = np.mean([took for _, took in runs])
            print(f"{name}: F1 {f1:.3f}, {took:.2f} s, {count} runs", flush=True)


def noise(given):
    rng = np.random.default_rng(0)
    for n, width in [(1000, 200), (100, 1000), (50, 20)]:
        runs = (
            automatic().fit(rng.normal(size=(n, width)), rng.normal(size=n))
            for _ in range(200)
        )
        empty = np.mean([not selector.get_support().any() for selector in runs])
        print(
            f"noise, {n} x {width}: keeps nothing in {empty:.3f} of 200 runs",
            flush=True,
        )


def boosted_error(X, y, train, test):
    """The share of wrong classes, or the root mean squared error."""
    is_class = y.dtype.kind not in "if"
    Model = (
        HistGradientBoostingClassifier if is_class else HistGradientBoostingRegressor
    )
    guess = (
        Model(random_state=0).fit(X.iloc[train], y.iloc[train]).predict(X.iloc[test])
    )
    truth = y.iloc[test].to_numpy()
    return (
        np.mean(guess != truth) if is_class else np.sqrt(np.mean((guess - truth) ** 2))
    )


def real(given):
    for name in ("ames_housing", "adult", "california_housing"):
        frame = pd.read_csv(given.folder / f"{name}.csv.gz")
        X, y, rows = frame.iloc[:, :-1], frame.iloc[:, -1], []
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        for fold in KFold(5, shuffle=True, random_state=0).split(X):
            selector, took = timed(automatic().fit, X.iloc[fold[0]], y.iloc[fold[0]])
            kept = X[selector.get_feature_names_out()]
            errors = [boosted_error(each, y, *fold) for each in (kept, X)]
            rows.append([*errors, kept.shape[1], took])
        ours, everything, _, took = np.mean(rows, axis=0)
        print(
            f"{name}: {[row[2] for row in rows]} of {X.shape[1]} columns, error "
            f"{ours:.5g} against {everything:.5g} ({ours / everything - 1:+.1%}), "
            f"{took:.1f} s",
            flush=True,
        )


def confounded(seed, n=500, width=2000):
    """Every column follows Z, as y does. The first 20 also share a factor with y."""
    rng = np.random.default_rng(seed)
    Z, factor = rng.normal(size=(n, 2)), rng.normal(size=n)
    shared = Z[:, 0] + np.sin(2 * Z[:, 1]) + Z[:, 0] ** 2 / 2
    X = np.outer(shared, rng.uniform(0.5, 1.5, width)) + rng.normal(size=(n, width))
    X[:, :15] += 0.35 * factor[:, None]
    X[:, 15:20] += 0.45 * (factor**2)[:, None]
    return X, shared + factor + 0.7 * rng.normal(size=n), Z


def given(_):
    results = []
    for seed in range(60):
        X, y, Z = confounded(seed)
        kept = ETICSelector(fdr=0.1).fit(X, y, given=Z).get_support()
        results.append([kept[20:].sum() / max(kept.sum(), 1), kept[:20].mean()])
    (false, power), errors = (
        np.mean(results, 0),
        np.std(results, 0) / len(results) ** 0.5,
    )
    print(f"given: false share {false:.3f} ({errors[0]:.3f}), power {power:.3f}")
    ours = seconds(lambda: ETICSelector(fdr=0.1).fit(X, y, given=Z), 3)
    loop = seconds(lambda: [ConditionalTest().fit(x[:, None], y, given=Z) for x in X.T])
    print(f"  {ours:.2f} s; a loop takes {loop:.1f} s, {loop / ours:.0f} times as long")


def stability(given):
    data = np.load(given.folder / "Prostate_GE.npz")
    X, y, rng = data["X"], data["y"], np.random.default_rng(0)
    halves = [rng.permutation(len(y))[: len(y) // 2] for _ in range(10)]
    for strategy in ("marginal", "nonredundant"):
        kept = [
            ETICSelector(20, strategy=strategy).fit(X[h], y[h]).get_support()
            for h in halves
        ]
        overlap = np.mean([(a & b).sum() / 20 for a, b in combinations(kept, 2)])
        print(
            f"Prostate_GE, {strategy}: two halves share {overlap:.2f} of their top 20"
        )


def main():
    parts = {part.__name__: part for part in (recovery, noise, real, given, stability)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=[*parts])
    parser.add_argument("--peer-runs", type=int, default=3)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for part in arguments.parts:
            parts[part](arguments)


if __name__ == "__main__":
    main()
