"""Power of ``ksample_test`` beside hyppo's MMD and energy tests.

python benchmarks/ksample.py [--trials N] [--n-jobs N]

Two samples of 50 rows, and 199 permutations. The peers are hyppo's unbiased statistics,
computed from centred matrices for speed and checked against hyppo itself.
"""

import argparse
from itertools import product

import numpy as np
from hyppo.ksample import MMD, Energy
from joblib import Parallel, delayed
from power import correlations
from scipy.spatial.distance import pdist

from sketic import ksample_test

N = 50
GROUPS = np.repeat([0.0, 1.0], N)[:, None]


def mixture(rng, width, gap):
    """Two bumps in each column, with the first sample's mean and variance."""
    return rng.normal(gap * rng.choice([-1, 1], (N, width)), np.sqrt(1 - gap**2))


def one_column(rng, width, shift=0.0, scale=1.0):
    sample = rng.normal(size=(N, width))
    sample[:, 0] = shift + scale * sample[:, 0]
    return sample


# Strengths are set by the width, so that power is neither nil nor full.
SECOND_SAMPLES = {
    "shift, all columns": lambda rng, d: rng.normal(0.5 / d**0.3, 1, (N, d)),
    "shift, one column": lambda rng, d: one_column(rng, d, shift=0.5 * d**0.17),
    "scale, all columns": lambda rng, d: rng.normal(0, 1 + 0.7 / d**0.45, (N, d)),
    "scale, one column": lambda rng, d: one_column(rng, d, scale=1.7 * d**0.12),
    "mixture, two bumps": lambda rng, d: mixture(rng, d, 0.93 if d == 1 else 0.88),
    "mixture, a fifth moved": lambda rng, d: rng.normal(
        2.5 / d**0.3 * (rng.random((N, 1)) < 0.2), 1, (N, d)
    ),
}


def peer_distances(X):
    distances = pdist(X)
    gaussian = -np.expm1(-0.5 * (distances / np.median(distances)) ** 2)
    return {"MMD": (gaussian, pdist(GROUPS)), "Energy": (distances, pdist(GROUPS))}


def check_against_hyppo():
    """Over orders of one sample, each statistic must rise and fall as hyppo's does."""
    rng = np.random.default_rng(0)
    X, orders = rng.normal(size=(2 * N, 3)), [rng.permutation(2 * N) for _ in range(8)]
    for name, peer in (("MMD", MMD()), ("Energy", Energy())):
        labels = (GROUPS[order, 0] for order in orders)
        theirs = [peer.statistic(X[each == 0], X[each == 1]) for each in labels]
        ours = correlations(peer_distances(X)[name], orders)
        assert np.corrcoef(ours, theirs)[0, 1] > 0.99, name


def decisions(model, width, seed):
    rng = np.random.default_rng([seed, width])
    first, second = rng.normal(size=(N, width)), SECOND_SAMPLES[model](rng, width)
    orders = [np.arange(2 * N), *(rng.permutation(2 * N) for _ in range(199))]
    pvalues = [
        ksample_test(first, second, n_permutations=199, random_state=seed).pvalue
    ]
    for distances in peer_distances(np.vstack([first, second])).values():
        values = correlations(distances, orders)
        pvalues.append(np.mean(values >= values[0]))
    return np.array(pvalues) <= 0.05


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--n-jobs", type=int, default=1)
    arguments, rows = parser.parse_args(), []
    check_against_hyppo()
    print(f"{'':30}  sketic     MMD  Energy")
    for model, width in product(SECOND_SAMPLES, (1, 10, 100)):
        trials = (delayed(decisions)(model, width, s) for s in range(arguments.trials))
        rows.append(np.mean(Parallel(arguments.n_jobs)(trials), axis=0))
        print(
            "{:24}{:6}{:8.3f}{:8.3f}{:8.3f}".format(model, width, *rows[-1]), flush=True
        )
    print("{:30}{:8.3f}{:8.3f}{:8.3f}".format("mean", *np.mean(rows, axis=0)))
    print(
        f"the better peer of each row: {np.array(rows)[:, 1:].max(axis=1).mean():.3f}"
    )


if __name__ == "__main__":
    main()
