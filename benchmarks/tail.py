"""P-values below the permutations' floor, against millions of permutations.

python benchmarks/tail.py [--cases 40] [--first 20000] [--seconds 100] [--parts ...]

Each case has its own rows, kinds of column, blocks and test. The constants of the tail
were fitted on the cases under 20000; those from 20000 are held out. The part
"subsample" compares the large-sample null with permutations of all the rows.
"""

import argparse
import time
import warnings
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from sketic import AdaptiveTest, ETICTest, HSICTest, MutualIndependenceTest
from sketic._null.permutation import PermutationNull
from sketic._null.tail import Tail

MOST_PERMUTATIONS, BATCH = 10**7, 2000
FEWEST_REACHING = 10  # permutations, for a true p-value to be known to 30%
KINDS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "log-normal": lambda rng, n: rng.lognormal(0, rng.uniform(0.7, 1.5), n),
    "heavy": lambda rng, n: rng.standard_t(rng.uniform(1, 3), n),
    "rating": lambda rng, n: rng.binomial(4, rng.uniform(0.2, 0.5), n),
    "flag": lambda rng, n: rng.permutation(n) < n * rng.uniform(0.2, 0.5),
    "rare flag": lambda rng, n: rng.permutation(n) < 2 * (n / 16) ** rng.random(),
    "zeros": lambda rng, n: rng.exponential(size=n) * (rng.permutation(n) < n / 5),
    "category": lambda rng, n: rng.geometric(rng.uniform(0.15, 0.5), n).astype(str),
}
TESTS = {
    "views": AdaptiveTest(),
    "ETIC": ETICTest(null="permutation"),
    "HSIC": HSICTest(null="permutation"),
    "grid": AdaptiveTest(HSICTest(), {"bandwidth_x": [0.1, 1, 10]}),
    "mutual": MutualIndependenceTest(),
}
MOST_ROWS = {"views": 2000, "ETIC": 80, "HSIC": 600, "grid": 300, "mutual": 300}


def draw_side(rng, n, most_columns):
    width = 1 if rng.random() < 0.7 else rng.integers(1, most_columns + 1)
    kinds = rng.choice([*KINDS, "rare flag"], width)
    columns = {f"{kind} {i}": KINDS[kind](rng, n) for i, kind in enumerate(kinds)}
    return pd.DataFrame(columns), "+".join(kinds)


def draw_case(seed):
    """A name, a test, and the arguments of its ``fit``. The sides are independent."""
    rng = np.random.default_rng(seed)
    name = rng.choice(list(TESTS), p=[0.55, 0.15, 0.15, 0.07, 0.08])
    # Few rows are where a tail is hardest to foresee, and quickest to count.
    n = int(30 * (MOST_ROWS[name] / 30) ** rng.random() ** 1.7)
    (X, of_x), (y, of_y) = draw_side(rng, n, 5), draw_side(rng, n, 2)
    data, size = {"X": X, "y": y}, 0
    if name == "mutual":
        data = {"X": X.join(y.add_prefix("y ")).assign(third=rng.normal(size=n))}
    if rng.random() < 0.3:
        size = rng.choice([2, 5, n // 3])
        data["blocks"] = rng.permutation(n) // size
    blocks = f", blocks of {size}" * bool(size)
    return f"{name}, {n} rows{blocks}: {of_x} / {of_y}", TESTS[name], data


def fitted_null(test, data, seed):
    original = PermutationNull.test
    with mock.patch.object(PermutationNull, "test", autospec=True) as spy:
        spy.side_effect = original
        clone(test).set_params(random_state=seed, early_stopping=False).fit(**data)
    return spy.call_args.args[0]


def many_draws(null, orders, seconds):
    parts, end = [], time.perf_counter() + seconds
    for start in range(0, MOST_PERMUTATIONS, BATCH):
        batch = orders.take(start, start + BATCH)
        values = [
            each.statistic.values(batch, each.coarse, single=True).values
            for each in null.candidates
        ]
        parts.append(null._standardised(np.array(values)).max(axis=0))
        if time.perf_counter() > end:
            break
    return np.concatenate(parts)


def ratios(null, orders, values, rng):
    """Rows of the true p-value, and the tail's over it. The orders with the highest
    values stand for the observed one, and each meets ten sets of 999 draws."""
    ordered, shape, rows = np.argsort(-values), null._beyond_draws[0], []
    x, y = orders.keys
    fewest = max(FEWEST_REACHING, 1e-5 * len(values))
    for rank in np.geomspace(fewest, max(len(values) / 1000, fewest), 12).astype(int):
        place = int(ordered[rank - 1])
        least = values[place] - 1e-4 * abs(values[place])  # ties, but for rounding
        true, lower = np.mean(values >= least), values[values < least]
        if true > 1e-3:
            continue
        order = orders.take(place, place + 1)[0]
        log_chance = orders.scheme.log_chance_of_table(x, y[order])
        for _ in range(10):
            tail = Tail.of(rng.choice(lower, 999), shape, log_chance)
            rows.append((true, np.exp(tail.log_pvalues(values[place])) / true))
    return np.reshape(rows, (-1, 2)).T


def tails(seeds, seconds):
    print("permutations  deepest p  ratio there  least ratio")
    deepest, least = [], []
    for seed in seeds:
        name, test, data = draw_case(seed)
        try:
            null = fitted_null(test, data, seed)
        except ValueError:  # a side is constant within the blocks
            continue
        if null.orders.is_exhaustive:
            continue
        orders = replace(null.orders, seed=seed + 10**6)
        values = many_draws(null, orders, seconds)
        true, found = ratios(null, orders, values, np.random.default_rng(seed))
        if len(true):
            there = np.median(found[true == true.min()])
            deepest += [there] * bool(true.min() < 3e-5)
            least.append(found.min())
            figures = f"{len(values):12,}{true.min():11.0e}{there:13.1f}"
            print(f"{figures}{found.min():13.2f}  {name}", flush=True)
    print(f"{len(least)} cases; least ratio {min(least):.2f} (target 0.5)")
    print(f"median ratio near 1e-5: {np.median(deepest):.1f} (target 10)")


def subsamples(seeds):
    print("share of 1,999 full permutations beyond the subsample's 0.05 and 0.01")
    for seed in seeds:
        rng = np.random.default_rng(seed)
        n = rng.integers(10_000, 30_000)
        (X, of_x), (y, of_y) = draw_side(rng, n, 5), draw_side(rng, n, 2)
        blocks = rng.integers(3, size=n) if rng.random() < 0.3 else None
        test = AdaptiveTest(n_permutations=1, early_stopping=False, random_state=0)
        if test.fit(X, y, blocks).null_ != "asymptotic":
            continue
        test.set_params(n_permutations=4999).fit(X, y, blocks)
        limits = np.quantile(test.null_distribution_, [0.95, 0.99])
        statistic = test.statistic_
        test.set_params(null="permutation", n_permutations=1999).fit(X, y, blocks)
        # Within blocks each has its own moments, which shift the statistic.
        values = test.null_distribution_ + (statistic - test.statistic_)
        shares = (values[:, None] > limits).mean(axis=0)
        name = f"{n} rows{', blocks' * (blocks is not None)}: {of_x} / {of_y}"
        print(f"{shares[0]:8.3f}{shares[1]:8.4f}  {name}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=40)
    parser.add_argument("--first", type=int, default=20_000)
    parser.add_argument("--seconds", type=float, default=100, help="for each case")
    parser.add_argument("--parts", nargs="+", default=["tail", "subsample"])
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.cases)
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        if "tail" in arguments.parts:
            tails(seeds, arguments.seconds)
        if "subsample" in arguments.parts:
            subsamples(seeds)


if __name__ == "__main__":
    main()
