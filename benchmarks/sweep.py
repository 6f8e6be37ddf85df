"""Every entry point over sizes and kinds of data, beside the nearest peer.

python benchmarks/sweep.py [--only WORD] [--rows 20 200 ...]

Each line has the time and peak memory on normal data, the peer's time where it can
run, and how many times slower each other kind of data or bandwidth is.
"""

import argparse
import warnings
from functools import partial

import dcor
import numpy as np
import pandas as pd
from kinds import COLUMNS
from measure import peak_megabytes, seconds
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression
from sklearn.model_selection import GridSearchCV, KFold
from threadpoolctl import threadpool_limits

import sketic

KINDS = ["tied", "rounded", "sparse", "lognormal", "cauchy", "dependent", "mixed"]
N_PERMUTATIONS = 199


def make_data(kind, n, width, y_width, n_classes, rng):
    draw = COLUMNS.get(kind, COLUMNS["normal"])
    X, y = draw(rng, (n, width)), draw(rng, (n, y_width))
    if kind == "dependent":
        X = X / 4 + y[:, np.arange(width) % y_width]
    if kind == "mixed":
        X = pd.DataFrame(X)
        for column in X.columns[::3]:
            X[column] = np.digitize(X[column], [-1, 0, 0.5]).astype(str)
    if n_classes:
        return X, np.argsort(np.argsort(y[:, 0])) * min(n_classes, n // 4) // n
    return X, y[:, 0] if y_width == 1 else y


def testing(Test):
    def fit(X, y, **bandwidths):
        return Test(n_permutations=N_PERMUTATIONS, **bandwidths).fit(X, y)

    return fit


def score(X, y, **bandwidths):
    return sketic.ETICTest(n_permutations=0, **bandwidths).fit(X[:9], y[:9]).score(X, y)


def search(X, y):
    grid, folds = {"bandwidth_x": [0.25, 1, 4]}, KFold(3, shuffle=True, random_state=0)
    return GridSearchCV(sketic.ETICTest(n_permutations=0), grid, cv=folds).fit(X, y)


def selecting(strategy):
    return lambda X, y, **o: sketic.ETICSelector(strategy=strategy, **o).fit(X, y)


def loss(X, y, **bandwidths):
    import torch

    from sketic.nn import ETICLoss

    ETICLoss(**bandwidths)(
        torch.tensor(X, requires_grad=True), torch.tensor(y)
    ).backward()


def dcor_test(X, y):
    return dcor.independence.distance_covariance_test(
        X, y, num_resamples=N_PERMUTATIONS
    )


def dcor_matrix(X, y):
    return [dcor.distance_correlation(a, b) for j, a in enumerate(X.T) for b in X.T[:j]]


# name: (call, columns of X, of y, classes, most rows, peer, the peer's most rows)
ENTRIES = {
    "etic 1": (sketic.etic, 1, 1, 0, 10**5, dcor.distance_correlation, 10**5),
    "etic 10": (sketic.etic, 10, 10, 0, 200, dcor.distance_correlation, 2000),
    "hsic 1": (sketic.hsic, 1, 1, 0, 10**5, dcor.distance_correlation, 10**5),
    "hsic 10": (sketic.hsic, 10, 10, 0, 2000, dcor.distance_correlation, 2000),
    "ETICTest 1": (testing(sketic.ETICTest), 1, 1, 0, 10**5, dcor_test, 2000),
    "ETICTest 10": (testing(sketic.ETICTest), 10, 10, 0, 10**5, dcor_test, 2000),
    "ETICTest 10, classes": (testing(sketic.ETICTest), 10, 1, 3, 2000, None, 0),
    "HSICTest 10": (testing(sketic.HSICTest), 10, 10, 0, 10**5, dcor_test, 2000),
    "AdaptiveTest 3": (testing(sketic.AdaptiveTest), 3, 1, 0, 2000, dcor_test, 2000),
    "score 3": (score, 3, 1, 0, 10**5, None, 0),
    "GridSearchCV 3": (search, 3, 1, 0, 2000, None, 0),
    **{
        f"etic_classif 100, {count} classes": (
            sketic.etic_classif,
            100,
            1,
            count,
            10**5,
            mutual_info_classif,
            2000,
        )
        for count in (2, 100)
    },
    "etic_regression 100": (
        sketic.etic_regression,
        100,
        1,
        0,
        10**5,
        mutual_info_regression,
        2000,
    ),
    "nonredundant 100": (selecting("nonredundant"), 100, 1, 2, 10**5, None, 0),
    "joint 100": (selecting("joint"), 100, 1, 2, 10**5, None, 0),
    "pairwise_etic 30": (
        lambda X, y: sketic.pairwise_etic(X),
        30,
        1,
        0,
        2000,
        dcor_matrix,
        2000,
    ),
    "ETICProjection 10": (
        lambda X, y: sketic.ETICProjection().fit(X, y),
        10,
        1,
        0,
        2000,
        None,
        0,
    ),
    "PositiveRandomFeatures 10": (
        sketic.PositiveRandomFeatures().fit_transform,
        10,
        1,
        0,
        10**5,
        None,
        0,
    ),
    "ETICLoss 10": (loss, 10, 10, 0, 200, None, 0),
}
NUMBERS_ONLY = ("ETICProjection", "PositiveRandomFeatures", "ETICLoss")
FIXED_BANDWIDTH = ("Adaptive", "Grid", "pairwise", "ETICProjection", "Positive")


def sweep(name, n, rng):
    call, *shape, _, peer, peer_rows = ENTRIES[name]
    normal = make_data("normal", n, *shape, rng)
    call(*normal)  # the first call may import
    base = seconds(partial(call, *normal), 0.2)
    line = f"{name:30}{n:7}{base:9.4f}s{peak_megabytes(partial(call, *normal)):6.0f}MB"
    line += (
        f"  peer {seconds(partial(peer, *normal), 0.2):8.4f}s"
        if n <= peer_rows
        else " " * 16
    )
    runs = {
        kind: partial(call, *make_data(kind, n, *shape, rng))
        for kind in KINDS
        if kind != "mixed" or not name.startswith(NUMBERS_ONLY)
    }
    for bandwidth in () if name.startswith(FIXED_BANDWIDTH) else (0.25, 4):
        runs[f"r={bandwidth}"] = partial(
            call, *normal, bandwidth_x=bandwidth, bandwidth_y=bandwidth
        )
    for kind, run in runs.items():
        try:
            line += f"  {kind} {seconds(run, 0.2) / base:.1f}"
        except (MemoryError, ValueError):
            line += f"  {kind} refused"
    return line


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the entries that contain this")
    parser.add_argument("--rows", nargs="+", type=int, default=[20, 200, 2000, 10**5])
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    warnings.filterwarnings("ignore", module="dcor")
    dcor.distance_correlation(*rng.normal(size=(2, 100)))  # compiles it
    with threadpool_limits(1):
        for name, entry in ENTRIES.items():
            for n in arguments.rows:
                if arguments.only in name and n <= entry[4]:
                    print(sweep(name, n, rng), flush=True)


if __name__ == "__main__":
    main()
