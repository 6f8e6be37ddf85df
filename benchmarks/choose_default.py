"""Fit the weights of the default pairs of views, on the models of ``models.py``.

    python benchmarks/choose_default.py [--samples N] [--n-jobs N]

Every pair of views is scored once on shared permutations. Weights are fitted on half of
the samples, and power is reported on the other half. Monotone models count more in the
fit, since they are commoner in real data than here. The default pools the fitted
weights with those of a second study, which picked whole pairs greedily on 24,000
samples of its own models.
"""

import argparse
from itertools import combinations_with_replacement, product

import numpy as np
from joblib import Parallel, delayed
from models import draw
from power import correlations, peer_distances
from scipy.optimize import minimize
from scipy.special import expit

from sketic import AdaptiveTest
from sketic._views.view_pairs import WEIGHTS

FEATURES = ["trend", "spread", "radius", "coarse", "fine", "finest", "transport"]
POOL = [
    *combinations_with_replacement(FEATURES, 2),
    *product(FEATURES, ["near", "local"]),
]
# Each pair as whole views (0), and by column (1) where both views have columns.
TERMS = [(pair, 0) for pair in POOL]
TERMS += [
    (pair, 1) for pair in POOL if set(pair) <= {"trend", "spread", "fine", "finest"}
]
TREND_COUNT = 4
MONOTONE = ["trend", "saturating", "hinge", "counts"]


def score(seed):
    """exp(z) by order and pair, both ways round; distance correlation; the labels."""
    X, Y, labels = draw(seed)
    test = AdaptiveTest(random_state=seed)
    both = dict.fromkeys([*POOL, *(pair[::-1] for pair in POOL)], (1, 1))
    pairs, orders = test._view_pairs(test._start(X, Y, None), 99, both)
    orders = np.vstack([np.arange(len(X)), orders.take(0, 99)])
    scores = pairs.both_z_scores(orders) * pairs._slopes[:, None]
    terms = np.exp(scores.clip(max=30))
    terms *= np.ptp(terms, axis=2, keepdims=True) > 0  # a view that the data lacks
    sums = [
        sum(terms[kind, pairs.pairs.index(way)] for way in {pair, pair[::-1]})
        for pair, kind in TERMS
    ]
    return (
        np.float32(sums).T,
        correlations(peer_distances(X, Y)["dCor"], orders),
        labels,
    )


def rejects(values):
    return (values >= values[:, :1]).mean(axis=1) <= 0.05


def fitted_weights(terms, counts):
    """Maximise a smooth stand-in for power: the observed value against the critical."""

    def loss(logs):
        totals = terms @ np.exp(logs).astype(np.float32)
        near_critical = 1 + np.argsort(-totals[:, 1:], axis=1)[:, 2:7]
        picked = np.column_stack([np.zeros(len(terms), int), near_critical])
        rows, signs = np.arange(len(terms))[:, None], np.array([1] + [-0.2] * 5) / 0.3
        chance = expit(np.log(totals[rows, picked]) @ signs)
        shares = terms[rows, picked] * np.exp(logs) / totals[rows, picked, None]
        return -counts @ chance, -(counts * chance * (1 - chance)) @ (signs @ shares)

    logs = minimize(loss, np.zeros(len(TERMS)), jac=True, method="L-BFGS-B").x
    return np.exp(logs - logs.max())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=12_000)
    parser.add_argument("--n-jobs", type=int, default=1)
    arguments = parser.parse_args()
    scored = Parallel(arguments.n_jobs)(map(delayed(score), range(arguments.samples)))
    terms, dcor, labels = map(np.array, zip(*scored, strict=True))
    counts = np.where(np.isin(labels[:, 0], MONOTONE), TREND_COUNT, 1)
    fitted, default = (
        fitted_weights(terms[::2], counts[::2]),
        [WEIGHTS.get(pair, (0, 0))[kind] for pair, kind in TERMS],
    )
    print(f"{'pair':30}  fitted default")
    for (pair, kind), *weights in zip(TERMS, fitted, default, strict=True):
        print(
            "{:30}{:8.2f}{:8.2f}".format(
                " and ".join(pair) + ", by column" * kind, *weights
            )
        )
    decisions = np.array(
        [rejects(v[1::2]) for v in (terms @ fitted, terms @ default, dcor)]
    )
    labels = labels[1::2]
    groups = {"all": labels[:, 0] != "", "monotone": np.isin(labels[:, 0], MONOTONE)}
    groups["monotone, plain"] = groups["monotone"] & (labels[:, 2] == "plain")
    groups |= {
        name: column == name for column in labels.T for name in np.unique(column)
    }
    print(f"\n{'power':30}  fitted default    dCor")
    for name, rows in groups.items():
        print(
            "{:30}{:8.3f}{:8.3f}{:8.3f}".format(name, *decisions[:, rows].mean(axis=1))
        )


if __name__ == "__main__":
    main()
