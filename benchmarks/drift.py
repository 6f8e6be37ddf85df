"""Which columns differ between two tables, beside a loop over SciPy's tests.

python benchmarks/drift.py FOLDER [--parts null power speed] [--splits 200] [--seed 0]

FOLDER holds the mixed tables named below as ``.csv.gz``. Each study splits random rows
of one in two, and may plant a change in one column of the second part. The loop takes
Kolmogorov and Smirnov's test for numbers and chi-squared for categories, without their
missing values. Both correct by Benjamini-Hochberg. Seeds from 20000 are held out.
"""

import argparse
import warnings
from functools import cache

import numpy as np
import pandas as pd
from measure import seconds
from scipy import stats
from threadpoolctl import threadpool_limits

from sketic import ksample_test

TABLES = "adult", "ames_housing", "california_housing", "titanic", "penguins"
CHANGES = "shift", "spread", "new level", "missing", "-999", "link"


@cache
def table(folder, name):
    return pd.read_csv(f"{folder}/{name}.csv.gz")


def split(rng, folder):
    frame = table(folder, rng.choice(TABLES))
    frame = frame.sample(min(frame.shape[1], 20), axis=1, random_state=rng)
    n = min(int(400 * 10 ** rng.random()), len(frame))
    rows, cut = frame.sample(n, random_state=rng), int(n * rng.uniform(0.35, 0.65))
    return rows[:cut], rows[cut:].copy()


def plant(change, first, second, rng):
    """In the second table, at a size that falls with the rows. Returns the column."""
    numbers = [c for c in second.select_dtypes("number") if second[c].nunique() > 15]
    texts = [
        c
        for c in second.select_dtypes(exclude=["number", bool])
        if second[c].nunique() < 50
    ]
    if not numbers or (change == "new level" and not texts):
        return None
    column, n = rng.choice(texts if change == "new level" else numbers), len(second)
    size = rng.uniform(2.5, 4.5) * np.sqrt(1 / len(first) + 1 / n)
    values = second[column]
    if change in ("shift", "spread"):
        # Through the column's own quantiles, so that no new value gives it away.
        both = pd.concat([first[column], values]).dropna().sort_values().to_numpy()
        low, high = (both.searchsorted(values, side) for side in ("left", "right"))
        scores = stats.norm.ppf((low + (high - low) * rng.random(n)) / len(both))
        scores = scores + size if change == "shift" else scores * (1 + size)
        places = np.nan_to_num(stats.norm.cdf(scores) * len(both)).astype(int)
        second[column] = values.mask(
            values.notna(), both[places.clip(0, len(both) - 1)]
        )
    elif change == "link":
        linked = second.select_dtypes("number").corr("spearman").abs().fillna(0)
        column = (linked - np.eye(len(linked))).max().idxmax()
        second[column] = rng.permutation(second[column].to_numpy())
    else:
        share = 0.03 if change == "-999" else rng.uniform(8, 20) / n
        value = {"new level": "new", "missing": np.nan, "-999": -999}[change]
        second[column] = values.mask(rng.random(n) < share, value)
    return column


def by_scipy(first, second):
    pvalues = []
    for name in first:
        a, b = first[name].dropna(), second[name].dropna()
        if not (len(a) and len(b)):
            pvalues.append(1.0)
        elif pd.api.types.is_numeric_dtype(a):
            pvalues.append(stats.ks_2samp(a, b).pvalue)
        else:
            counts = pd.concat([a.value_counts(), b.value_counts()], axis=1).fillna(0)
            pvalues.append(stats.chi2_contingency(counts).pvalue)
    return pd.Series(stats.false_discovery_control(pvalues), first.columns)


def by_sketic(first, second, seed):
    result = ksample_test(first, second, early_stopping=True, random_state=seed)
    return pd.Series(
        result.by_column["qvalue"], result.by_column["name"]
    ), result.pvalue


def nulls(folder, seeds):
    rows = []
    for seed in seeds:
        pair = split(np.random.default_rng(seed), folder)
        qvalues, pvalue = by_sketic(*pair, seed)
        rows.append((qvalues.min(), pvalue, by_scipy(*pair).min()))
    any_column, overall, theirs = (np.array(rows) <= 0.05).mean(axis=0)
    print(f"no change: any column flagged {any_column:.3f} (SciPy {theirs:.3f})")
    print(f"           overall p-value at most 0.05 {overall:.3f}", flush=True)


def power(folder, seeds):
    print("the changed column is flagged, or for a link the tables: sketic, SciPy")
    rates = []
    for change in CHANGES:
        rows = []
        for seed in seeds:
            pair = split(rng := np.random.default_rng(seed), folder)
            if (column := plant(change, *pair, rng)) is not None:
                (ours, pvalue), theirs = by_sketic(*pair, seed), by_scipy(*pair)
                found = ours[column], theirs[column]
                rows.append((pvalue, theirs.min()) if change == "link" else found)
        rates.append((np.array(rows) <= 0.05).mean(axis=0))
        print(f"  {change:10}{rates[-1][0]:6.2f}{rates[-1][1]:6.2f}", flush=True)
    print("  {:10}{:6.2f}{:6.2f}".format("mean", *np.mean(rates, axis=0)))


def speed(seed):
    rng, n = np.random.default_rng(seed), 200_000
    numbers = pd.DataFrame(rng.normal(size=(n, 50))).add_prefix("x")
    mixed = numbers.copy()
    mixed.iloc[:, 20:35] = rng.poisson(5, (n, 15))
    for name in mixed.columns[35:]:
        mixed[name] = rng.choice(list("abcdefghij"), n)
    for name, frame in {"numbers": numbers, "mixed": mixed}.items():
        pair = frame[: n // 2], frame[n // 2 :]
        ours = seconds(lambda pair=pair: ksample_test(*pair), 5)
        theirs = seconds(lambda pair=pair: by_scipy(*pair), 3)
        print(f"two tables of 100,000 x 50, {name}: {ours:.1f} s; SciPy {theirs:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--parts", nargs="+", default=["null", "power", "speed"])
    parser.add_argument("--splits", type=int, default=200, help="four times for nulls")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + 4 * arguments.splits)
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        if "null" in arguments.parts:
            nulls(arguments.folder, seeds)
        if "power" in arguments.parts:
            power(arguments.folder, seeds[: arguments.splits])
        if "speed" in arguments.parts:
            speed(arguments.seed)


if __name__ == "__main__":
    main()
