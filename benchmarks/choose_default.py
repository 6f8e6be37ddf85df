"""Fit every weight of the default pairs of views, on models drawn at random.

    python benchmarks/choose_default.py [--scores FILE] [--n-jobs N]

Each pair of views is scored once on shared permutations of each sample, and the weights
are fitted from those scores. It prints the tables of ``sketic/_views/weights.py``. No
sample that it fits on is reported: ``held_out.py`` draws others.
"""

import argparse
from itertools import combinations_with_replacement, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from local_models import draw_local
from models import draw, draw_groups
from scipy.optimize import minimize
from scipy.special import expit

from sketic import AdaptiveTest
from sketic._estimators.recommended import view_pairs
from sketic._views.view_pairs import ViewPairs
from sketic._views.views import COLUMN_VIEWS, SPARSE_VIEWS
from sketic._views.weights import can_compare, each_way

SOURCES = {draw: 10_000, draw_local: 3500, draw_groups: 2000}  # and their samples
N_PERMUTATIONS = 99
POOL = [
    *combinations_with_replacement([*COLUMN_VIEWS, "radius", "transport"], 2),
    # A sparse view's cost follows its partner's features, so it takes those with few.
    *product(["trend", "spread", "radius"], SPARSE_VIEWS),
]
# Each pair as whole views (0), and by column (1) where both views have columns.
TERMS = [(pair, 0) for pair in POOL]
TERMS += [(pair, 1) for pair in POOL if set(pair) <= set(COLUMN_VIEWS)]
MONOTONE = ["trend", "saturating", "hinge", "counts", "shift"]
# Such models are commoner in real data than here, so they count this many times.
MONOTONE_COUNT, MONOTONE_COUNT_WITH_LABEL = 5, 3
LEAST_SHARE = 0.004  # of the null's tail; a term with less is dropped
# Nothing else sees a pattern that is fine, or joint, on both sides. Few samples here
# are large enough to need these, but more rows must find what they alone can see.
ALWAYS_KEPT = [(("finest", "finest"), 1), (("transport", "transport"), 0)]
SHRINKAGE = 0.1  # of the log weights towards each other


class Scores(NamedTuple):
    terms: np.ndarray  # (samples, orders, TERMS) exp(z), with the observed order first
    has_label: np.ndarray  # (samples,)
    names: np.ndarray  # (samples, 3) of the model's shape, layout and so on


def score(X, Y, names, seed):
    """One sample's entries of ``Scores``, and its orders.

    A pair's two ways round share a weight, so they are summed.
    """
    test = AdaptiveTest(random_state=seed)
    test._start_permuting()
    plain = {("trend", "trend"): (1, 1)}
    first, orders = view_pairs(test._read(X, Y, "nothing")[1], N_PERMUTATIONS, plain)
    sides, every = first.sides, each_way(dict.fromkeys(POOL, (1, 1)))
    pairs = ViewPairs(sides, {p: w for p, w in every.items() if can_compare(sides, p)})
    orders = np.vstack([np.arange(len(X)), orders.take(0, N_PERMUTATIONS)])
    scores = pairs.both_z_scores(orders) * pairs.slopes[:, None]
    terms = np.zeros((len(orders), len(TERMS)), np.float32)
    for place, (pair, kind) in enumerate(TERMS):
        for way in {pair, pair[::-1]}.intersection(pairs.pairs):
            terms[:, place] += np.exp(
                scores[kind, pairs.pairs.index(way)].clip(-30, 30)
            )
    return terms, any(side.is_label for side in sides), names, orders


def stored(path, compute):
    """The arrays in this file, which are computed and written if it is not there."""
    if path and path.exists():
        return list(np.load(path).values())
    arrays = [np.array(each) for each in zip(*compute(), strict=True)]
    if path:
        with path.open("wb") as file:
            np.savez(file, *arrays)
    return arrays


def training_scores(path, n_jobs):
    def one(source, seed):
        return score(*source(seed), seed)[:3]

    tasks = (delayed(one)(s, seed) for s in SOURCES for seed in range(SOURCES[s]))
    return Scores(*stored(path, lambda: Parallel(n_jobs)(tasks)))


# Contrasts of the observed statistic and the 20 largest permuted ones. The first is the
# margin over the critical value. The second is the spread of the null's tail, without
# which the fit would gain by flattening the statistic.
_RANKS = np.arange(1, 21)
MARGIN = np.r_[1, -1 * (abs(_RANKS - 5) <= 2) / 5]
TAIL_SPREAD = 0.35 * np.r_[0, (_RANKS <= 5) / 5 - (_RANKS > 10) / 10]


def leading_terms(terms, weights):
    """The weighted terms of the observed order, and of the largest permuted ones."""
    totals = terms @ np.float32(weights)
    largest = 1 + np.argsort(-totals[:, 1:], axis=1)[:, : len(_RANKS)]
    picked = np.column_stack([np.zeros(len(terms), int), largest])
    return terms[np.arange(len(terms))[:, None], picked] * np.float32(weights)


def maximise_power(terms, counts):
    """The weights that maximise a smooth stand-in for power, a logistic margin."""

    def loss(logs):
        leading = leading_terms(terms, np.exp(logs))
        totals = leading.sum(axis=2)
        spreads = np.log(totals) @ TAIL_SPREAD + 1e-3
        margins = np.log(totals) @ MARGIN / spreads
        chances = expit(margins)
        by_total = (MARGIN - margins[:, None] * TAIL_SPREAD) / totals
        by_total *= (counts * chances * (1 - chances) / spreads)[:, None]
        gradient = np.tensordot(np.float32(by_total), leading, 2)
        return (
            SHRINKAGE * logs @ logs - counts @ chances,
            2 * SHRINKAGE * logs - gradient,
        )

    start = np.zeros(terms.shape[2])
    bounds = [(-8, 8)] * len(start)
    return np.exp(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x)


def fit(scores, has_label, without=()):
    """A weight for each of ``TERMS``, with a sum of 100."""
    rows = scores.has_label == has_label
    terms = scores.terms[rows]
    count = MONOTONE_COUNT_WITH_LABEL if has_label else MONOTONE_COUNT
    counts = np.where(np.isin(scores.names[rows, 0], MONOTONE), count, 1)
    is_kept = terms.any(axis=(0, 1)) & [set(without).isdisjoint(p) for p, _ in TERMS]
    first = maximise_power(terms[:, :, is_kept], counts)
    tail = leading_terms(terms[:, :, is_kept], first)[:, 1:6]
    shares = (tail / tail.sum(axis=2, keepdims=True)).mean(axis=(0, 1))
    is_kept[is_kept] = shares >= LEAST_SHARE
    if not has_label:
        is_kept |= [t in ALWAYS_KEPT and set(without).isdisjoint(t[0]) for t in TERMS]
    weights = np.zeros(len(TERMS))
    weights[is_kept] = maximise_power(terms[:, :, is_kept], counts)
    return 100 * weights / weights.sum()


def print_table(name, weights):
    table = {pair: [0, 0] for pair in POOL}
    for (pair, kind), weight in zip(TERMS, weights, strict=True):
        table[pair][kind] = float(f"{weight:.2g}") or 0
    print(f"{name}: Weights = {{")
    for (x, y), both in table.items():
        if any(both):
            print(f'    ("{x}", "{y}"): {tuple(both)},')
    print("}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scores", type=Path, help="a file that keeps them for refits")
    parser.add_argument("--n-jobs", type=int, default=1)
    arguments = parser.parse_args()
    scores = training_scores(arguments.scores, arguments.n_jobs)
    print_table("GENERAL", fit(scores, has_label=False))
    print_table("AGAINST_A_LABEL", fit(scores, has_label=True))


if __name__ == "__main__":
    main()
