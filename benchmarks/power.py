"""Power of ``AdaptiveTest()`` and its peers on hyppo's 19 dependent models.

    python benchmarks/power.py --trials 200 [--quick]

Every test sees the same samples. Each is calibrated on 199 permutations of each
sample, but for MGC, which is too slow for that: its null pools four permutations of
every sample of a model. The summary also gives every test that pooled null.
"""

import argparse
import inspect

import numpy as np
import pandas as pd
from hyppo.independence import MGC, Dcorr, Hsic
from hyppo.tools import SIMULATIONS
from joblib import Parallel, delayed
from scipy.spatial.distance import pdist, squareform

from sketic import AdaptiveTest, ETICTest

ALPHA = 0.05
N_PERMUTATIONS = 199
N_POOLED = 4
MODELS = [name for name in SIMULATIONS if name != "multimodal_independence"]
SETTINGS = [(n, width) for n in (40, 100) for width in (1, 5)]
PEERS = ["dCor", "HSIC", "hyppo HSIC", "MGC"]


def simulate(model, n, width, seed):
    np.random.seed(seed)  # noqa: NPY002 (hyppo draws from the global generator)
    make = SIMULATIONS[model]
    noise = {"noise": True} if "noise" in inspect.signature(make).parameters else {}
    return make(n, width, **noise)


def peer_distances(x, y):
    """The condensed distances on each side that each quick peer correlates."""
    a, b = pdist(x), pdist(y)

    def gaussian(distances, reference):
        return -np.expm1(-0.5 * (distances / (np.median(reference) or 1)) ** 2)

    return {
        "dCor": (a, b),
        "HSIC": (gaussian(a, a), gaussian(b, b)),
        "hyppo HSIC": (gaussian(a, a), gaussian(b, a)),  # x's width serves both sides
    }


def u_centred(condensed):
    matrix = squareform(condensed)
    n, sums = len(matrix), matrix.sum(axis=0)
    matrix += sums.sum() / (n - 1) / (n - 2) - (sums + sums[:, None]) / (n - 2)
    np.fill_diagonal(matrix, 0)
    return matrix / (np.linalg.norm(matrix) or 1)


def correlations(distances, orders):
    """hyppo's unbiased statistic for each order, centring each side only once."""
    a, b = map(u_centred, distances)
    return np.array([np.vdot(a, b[order].take(order, axis=1)) for order in orders])


def check_against_hyppo():
    x, y = simulate("quadratic", 40, 5, 0)
    for name, peer in (("dCor", Dcorr()), ("hyppo HSIC", Hsic())):
        ours = correlations(peer_distances(x, y)[name], [np.arange(len(x))])
        np.testing.assert_allclose(ours, peer.statistic(x, y), rtol=1e-6)


def statistics(x, y, seed, is_quick):
    """Each test's statistic on the observed order, then on permuted ones."""
    rng = np.random.default_rng(seed)
    orders = [np.arange(len(x))]
    orders += [rng.permutation(len(x)) for _ in range(N_PERMUTATIONS)]
    values = {}
    kinds = {"Adaptive": AdaptiveTest} | ({} if is_quick else {"ETIC": ETICTest})
    for name, kind in kinds.items():
        test = kind(n_permutations=N_PERMUTATIONS, random_state=seed).fit(x, y)
        values[name] = np.r_[test.statistic_, test.null_distribution_]
    for name, distances in peer_distances(x, y).items():
        if name == "dCor" or not is_quick:
            values[name] = correlations(distances, orders)
    if not is_quick:
        values["MGC"] = [MGC().statistic(x, y[o]) for o in orders[: N_POOLED + 1]]
    return values


def rejects(observed, null):
    n_reaching = (null >= observed[:, None] - 1e-12).sum(axis=1)
    return (1 + n_reaching) / (1 + null.shape[1]) <= ALPHA


def run_cell(model, n, width, seeds, is_quick):
    """Whether each test rejects each sample, by its own null and by the pooled one."""
    trials = [
        statistics(*simulate(model, n, width, seed), seed, is_quick) for seed in seeds
    ]
    own, pooled = {}, {}
    for name in trials[0]:
        values = np.array([trial[name] for trial in trials])
        pooled[name] = rejects(values[:, 0], values[:, 1 : N_POOLED + 1].reshape(1, -1))
        own[name] = (
            pooled[name] if name == "MGC" else rejects(values[:, 0], values[:, 1:])
        )
    return pd.concat([pd.DataFrame(own), pd.DataFrame(pooled)], keys=["own", "pooled"])


def report(rejected):
    peers = rejected.columns.intersection(PEERS)
    for n, width in SETTINGS:
        table = rejected.loc[n, width, :, "own"].groupby("model", sort=False).mean()
        table.loc["mean"] = table.mean()
        table["margin"] = table["Adaptive"] - table[peers].max(axis=1)
        print(f"\nn = {n}, {width} dimension(s)\n{table.round(3).to_string()}")
    monotone = rejected.loc[:, :, MODELS[:5], "own"].mean()
    print(f"\nThe five monotone models\n{monotone.round(3).to_string()}")
    for null, rows in rejected.groupby("null"):
        power = rows.mean()
        best = power[peers].idxmax()
        gains = rows["Adaptive"].astype(float) - rows[best]
        cells = gains.groupby(["n", "width", "model"])
        error = np.sqrt((cells.sem() ** 2).sum()) / cells.ngroups
        print(f"\nMean power with the {null} null\n{power.round(3).to_string()}")
        print(f"Adaptive less {best}: {gains.mean():.3f} (standard error {error:.3f})")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--quick", action="store_true", help="only Adaptive and dCor")
    parser.add_argument("--csv", help="where to write every decision")
    parser.add_argument("--n-jobs", type=int, default=1)
    args = parser.parse_args()
    check_against_hyppo()
    cells = [(n, width, model) for n, width in SETTINGS for model in MODELS]
    seeds = np.arange(len(cells) * args.trials).reshape(len(cells), -1).tolist()
    tasks = (
        delayed(run_cell)(m, n, w, row, args.quick)
        for (n, w, m), row in zip(cells, seeds, strict=True)
    )
    results = dict(zip(cells, Parallel(args.n_jobs)(tasks), strict=True))
    rejected = pd.concat(results, names=["n", "width", "model", "null", "trial"])
    if args.csv:
        rejected.to_csv(args.csv)
    report(rejected)


if __name__ == "__main__":
    main()
