"""Each speed target beside its peer, on one thread.

python benchmarks/speed.py [--only WORD] [--seed N] [--abalone FILE]
python benchmarks/speed.py --tables FOLDER --baseline CHECKOUT [--only WORD]

The second form times large tables. FOLDER holds ames_housing and adult as ``.csv.gz``,
and CHECKOUT another version of sketic, which is the peer where no library does the job.
"""

import argparse
import os
import subprocess
import sys
import warnings
from contextlib import suppress
from functools import partial
from itertools import product

import dcor
import numpy as np
import pandas as pd
import published
from hyppo.independence import Hsic
from measure import seconds, verdict
from scipy import stats
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression
from sklearn.model_selection import GridSearchCV, KFold
from threadpoolctl import threadpool_limits

import sketic


def sample(rng, n, width, slope):
    x, noise = rng.normal(size=(2, n, width))
    return x, slope * x + noise


def permuting(Test, x, y, **options):
    """All 999 permutations, as the peers take."""
    if Test is not sketic.AdaptiveTest:
        options["null"] = "permutation"
    return partial(Test(early_stopping=False, random_state=0, **options).fit, x, y)


def peer_tests(x, y, count=None):
    """From 2,000 rows they take a tenth of the permutations, and count ten times."""
    share = 10 if count is None and len(x) >= 2000 else 1
    count = count or 999 // share
    calls = {
        "hyppo Hsic": partial(Hsic().test, x, y, reps=count, auto=False),
        "dcor": partial(
            dcor.independence.distance_covariance_test, x, y, num_resamples=count
        ),
    }
    for call in calls.values():
        call.share = share
    return calls


def run_python(code):
    subprocess.run([sys.executable, "-c", code], check=True)


def cases(rng, abalone=None):
    """Yield the work, our call, the peers' calls by name, and the target ratio."""
    for width, target in ((5, 20), (1, 1000)):
        x, y = sample(rng, 1000, width, 0.5)
        peers = {"published": partial(published.etic, x, y)}
        yield f"etic, 1000 x {width}", partial(sketic.etic, x, y), peers, target

    x, y = sample(rng, 200, 5, 0.5)
    peers = {
        "published x 1000": lambda: [
            published.etic(x, rng.permutation(y)) for _ in range(1000)
        ]
    }
    exact = permuting(sketic.ETICTest, x, y, method="exact")
    yield "ETICTest, 200 x 5, exact", exact, peers, 20

    for n, width in product((200, 500, 1000, 2000, 5000), (1, 5)):
        x, y = sample(rng, n, width, 0)
        ours = partial(sketic.ETICTest(random_state=0).fit, x, y)
        peers = {"dcor": peer_tests(x, y)["dcor"]}
        yield f"ETICTest(), {n} x {width}", ours, peers, 0.5 if n < 2000 else 5

    for Test, n, width, marginals, wanted, target in (
        (sketic.ETICTest, 200, 5, "raw", ["hyppo Hsic"], 2),
        (sketic.ETICTest, 64, 768, "raw", ["hyppo Hsic"], 2),
        (sketic.ETICTest, 1000, 1, "raw", ["dcor"], 2),
        (sketic.ETICTest, 1000, 1, "rank", ["dcor"], 10),
        *(
            (sketic.HSICTest, n, width, "raw", ["hyppo Hsic", "dcor"], 2)
            for n in (200, 1000)
            for width in (1, 5)
        ),
    ):
        x, y = sample(rng, n, width, 0.5)
        if len(wanted) > 1:  # time only the faster peer in full
            trials = peer_tests(x, y, 20)
            wanted = [min(wanted, key=lambda peer: seconds(trials[peer], 0.5))]
        work = f"{Test.__name__}, {n} x {width}, {marginals}"
        ours = permuting(Test, x, y, marginals=marginals)
        yield work, ours, {wanted[0]: peer_tests(x, y)[wanted[0]]}, target

    for n, width, target in ((200, 1000, 40), (1000, 200, 100), (10_000, 200, 100)):
        X = rng.normal(size=(n, width))
        y = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=n)
        for ours, peer, labels in (
            (sketic.etic_classif, mutual_info_classif, y > 1),
            (sketic.etic_regression, mutual_info_regression, y),
        ):
            peers = {peer.__name__: partial(peer, X, labels)}
            yield (
                f"{ours.__name__}, {n} x {width}",
                partial(ours, X, labels),
                peers,
                target,
            )

    X = rng.normal(size=(1000, 200)) + rng.normal(size=(1000, 1))
    pairs = np.column_stack(np.triu_indices(200, 1))
    columns = X.T.copy()
    peers = {
        "dcor loop": lambda: [dcor.distance_correlation(*columns[p]) for p in pairs]
    }
    yield "pairwise_etic, 1000 x 200", partial(sketic.pairwise_etic, X), peers, 10

    x, y = sample(rng, 500, 5, 0)
    one, two = (
        permuting(sketic.ETICTest, x, y, method="exact", n_jobs=n_jobs)
        for n_jobs in (1, 2)
    )
    yield "ETICTest, 500 x 5, exact, n_jobs=2", two, {"n_jobs=1": one}, 1.7

    for n, width, target in (
        (200, 1, 2),
        (200, 5, 1),
        (1000, 1, 10),
        (1000, 5, 2),
        (2000, 5, 10),
    ):
        x, y = sample(rng, n, width, 0.5)
        peers = {"dcor": peer_tests(x, y)["dcor"]}
        yield (
            f"AdaptiveTest, {n} x {width}",
            permuting(sketic.AdaptiveTest, x, y),
            peers,
            target,
        )
    if abalone:
        table = pd.get_dummies(pd.read_csv(abalone), dtype=float)
        y, x = table.pop("Rings").to_numpy(float), table.to_numpy(float)
        peers = {"dcor": peer_tests(x, y)["dcor"]}
        yield "AdaptiveTest, abalone", permuting(sketic.AdaptiveTest, x, y), peers, 10

    peer = partial(run_python, "import sklearn.feature_selection")
    peers = {"sklearn.feature_selection": peer}
    yield "import sketic", partial(run_python, "import sketic"), peers, 1 / 1.2


def genotypes(rng, n=3000, width=50_000):
    """The first 20 have weak linear effects, beside five covariates."""
    shares = rng.uniform(0.05, 0.5, width).astype(np.float32)
    alleles = (rng.random((n, width), np.float32) < shares for _ in range(2))
    X, given = sum(each.astype(np.int8) for each in alleles), rng.normal(size=(n, 5))
    effects = 0.08 * (X[:, :20] / X[:, :20].std(axis=0)).sum(axis=1)
    return X, effects + 0.3 * given @ rng.normal(size=5) + rng.normal(size=n), given


def found_by_least_squares(X, y, given):
    """Partial t-tests, at a false discovery rate of 0.05."""
    basis = np.linalg.qr(np.c_[np.ones(len(y)), given])[0].astype(np.float32)
    X, y = (each - basis @ (basis.T @ each) for each in (np.float32(X), np.float32(y)))
    r, n_free = y @ X / np.linalg.norm(X, axis=0) / np.linalg.norm(y), len(y) - 7
    pvalues = 2 * stats.t.sf(np.abs(r) * np.sqrt(n_free / (1 - r * r)), n_free)
    return stats.false_discovery_control(pvalues) <= 0.05


def etic_or_refusal(x, y):
    with suppress(ValueError):
        sketic.etic(x, y)


def large_tables(rng, folder):
    """As ``cases``. A peer of None is the other version of sketic."""
    import phik

    baseline, test = (
        {"baseline": None},
        partial(sketic.independence_test, random_state=0),
    )
    x, y = (side[:, 0] for side in sample(rng, 10**6, 1, 0.3))
    part, flag = (x[: 10**5], y[: 10**5]), rng.random(10**5) < 0.4
    yield "independence_test, 10^5 x 1", partial(test, *part), baseline, 12
    yield "the same, given a flag", partial(test, *part, given=flag), baseline, 12
    peers = {"spearmanr": partial(stats.spearmanr, x, y)}
    yield "independence_test, 10^6 x 1", partial(test, x, y), peers, 0.01

    grid = dict.fromkeys(("bandwidth_x", "bandwidth_y"), (0.25, 0.5, 1, 2, 4))
    folds = KFold(3, shuffle=True)
    search = GridSearchCV(sketic.ETICTest(n_permutations=0), grid, cv=folds)
    for width in (1, 5):
        ours = partial(search.fit, *sample(rng, 200, width, 0.5))
        yield f"GridSearchCV, 25 pairs, 200 x {width}", ours, baseline, 3

    X = pd.DataFrame(rng.normal(size=(300_000, 10))).add_prefix("x")
    y, selector = X["x0"] + rng.normal(size=len(X)), sketic.ETICSelector(5)
    wider = X.assign(
        text=np.char.add("level ", rng.integers(4000, size=len(X)).astype(str))
    )
    peers = {"without that column": partial(selector.fit, X, y)}
    yield "selector, 4,000 levels", partial(selector.fit, wider, y), peers, 1 / 3

    ames = pd.read_csv(f"{folder}/ames_housing.csv.gz")
    numbers = list(ames.select_dtypes("number"))
    peers = {"phik_matrix": partial(phik.phik_matrix, ames, numbers, njobs=1)}
    ours = partial(sketic.pairwise_etic, ames, return_pvalues=True)
    yield "pairwise_etic, Ames", ours, peers, 5

    adult = pd.read_csv(f"{folder}/adult.csv.gz")
    selector = sketic.ETICSelector("auto", strategy="conditional")
    ours = partial(selector.fit, adult.iloc[:, :-1], adult.iloc[:, -1])
    yield "k=auto, Adult", ours, baseline, 3
    rows = adult.sample(4000, random_state=rng)
    yield (
        "given=rest, Adult",
        partial(sketic.pairwise_etic, rows, given="rest"),
        baseline,
        3,
    )

    X, y, given = genotypes(rng)
    selector = sketic.ETICSelector(fdr=0.05)
    peers = {"without given": partial(sketic.ETICSelector(fdr=0.05).fit, X, y)}
    yield "selector, genotypes", partial(selector.fit, X, y, given=given), peers, 1 / 4
    if hasattr(selector, "ranking_"):
        ours, theirs = selector.get_support(), found_by_least_squares(X, y, given)
        print(f"  of 20 it found {ours[:20].sum()}; least squares {theirs[:20].sum()}")

    x, noise = rng.normal(size=(2, 60_000))
    ours = partial(etic_or_refusal, np.exp(1.5 * x), np.exp(0.9 * x + 1.2 * noise))
    yield "etic, log-normal", ours, {"the limit": 30.0}, 1


def peer_seconds(theirs, work, baseline):
    if theirs is None:
        command = [sys.executable, *sys.argv, "--only", work, "--alone"]
        paths = os.pathsep.join([baseline, os.environ.get("PYTHONPATH", "")])
        return float(
            subprocess.check_output(command, env=os.environ | {"PYTHONPATH": paths})
        )
    return (
        seconds(theirs, 2) * getattr(theirs, "share", 1) if callable(theirs) else theirs
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the rows that contain this")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--abalone", help="the CSV file of the UCI Abalone data")
    parser.add_argument("--tables", help="the folder of the large tables")
    parser.add_argument("--baseline", help="a checkout of another version")
    parser.add_argument("--alone", action="store_true", help="print only our time")
    arguments = parser.parse_args()
    if arguments.tables and not arguments.baseline:
        parser.error("--tables needs --baseline")
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(arguments.seed)
    if arguments.tables:
        rows = large_tables(rng, arguments.tables)
    else:
        # The peers compile on first use, which is not counted against them.
        for call in peer_tests(*sample(rng, 30, 1, 0), 5).values():
            call()
        dcor.distance_correlation(*rng.normal(size=(2, 100)))
        rows = cases(rng, arguments.abalone)
    if not arguments.alone:
        print(f"{'work':44}{'sketic':>10}  {'peer':36}{'ratio':>8}{'target':>8}")
    with threadpool_limits(1):
        for work, ours, peers, target in rows:
            if arguments.only not in work:
                continue
            own, ((peer, theirs),) = seconds(ours, 1.5), peers.items()
            if arguments.alone:
                return print(own)
            other = peer_seconds(theirs, work, arguments.baseline)
            print(
                f"{work:44}{own:9.4f}s  {peer:26}{other:9.3f}s{other / own:8.2f}"
                f"{target:8.4g}  {verdict(other / own >= target)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
