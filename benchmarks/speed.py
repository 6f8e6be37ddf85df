"""Each speed target beside its peer, on one thread.

python benchmarks/speed.py [--only WORD] [--seed N] [--abalone FILE]
"""

import argparse
import subprocess
import sys
import warnings
from functools import partial
from itertools import product

import dcor
import numpy as np
import pandas as pd
import published
from hyppo.independence import Hsic
from measure import seconds, verdict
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

    grid = dict.fromkeys(("bandwidth_x", "bandwidth_y"), (0.25, 0.5, 1, 2, 4))
    search = GridSearchCV(
        sketic.ETICTest(n_permutations=0), grid, cv=KFold(3, shuffle=True)
    )
    for width in (1, 5):
        x, y = sample(rng, 200, width, 0.5)
        peers = {
            "ten tests": lambda x=x, y=y: [
                sketic.ETICTest(early_stopping=False).fit(x, y) for _ in range(10)
            ]
        }
        yield (
            f"GridSearchCV, 25 pairs, 200 x {width}",
            partial(search.fit, x, y),
            peers,
            1,
        )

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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the rows that contain this")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--abalone", help="the CSV file of the UCI Abalone data")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "The number of replications is low")
    rng = np.random.default_rng(arguments.seed)
    # The peers compile on first use, which is not counted against them.
    for call in peer_tests(*sample(rng, 30, 1, 0), 5).values():
        call()
    dcor.distance_correlation(*rng.normal(size=(2, 100)))
    print(f"{'work':44}{'sketic':>10}  {'peer':26}{'':>10}{'ratio':>8}{'target':>8}")
    with threadpool_limits(1):
        for work, ours, peers, target in cases(rng, arguments.abalone):
            if arguments.only not in work:
                continue
            ((peer, theirs),) = peers.items()
            own, other = (
                seconds(ours, 1.5),
                seconds(theirs, 2) * getattr(theirs, "share", 1),
            )
            print(
                f"{work:44}{own:9.4f}s  {peer:26}{other:9.3f}s{other / own:8.2f}"
                f"{target:8.4g}  {verdict(other / own >= target)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
