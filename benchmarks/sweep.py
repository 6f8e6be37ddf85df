"""A map of cliffs in time: every entry point, over sizes and kinds of data.

python benchmarks/sweep.py [--only WORD ...] [--kinds KIND ...] [--rows LEAST MOST]
python benchmarks/sweep.py --tables FOLDER

Rows double from 20 to 100,000, and lie on both sides of each limit on rows. The sides
are just dependent enough for a test to draw all its permutations. FOLDER is searched
for tables: NAME.npz with arrays X and y, or NAME.csv.gz with the target last.
"""

import argparse
import signal
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from measure import seconds
from scipy import stats
from sklearn.model_selection import GridSearchCV, KFold
from threadpoolctl import threadpool_limits

import sketic
from sketic._utils import limits

# Each is a rising function of normal data, so all kinds are about equally dependent.
SHAPES = {
    "counts": lambda z: stats.nbinom.ppf(stats.norm.cdf(z.round(3)), 3, 3 / 22),
    "zero-inflated": lambda z: np.exp(z) * (z > 1),
    "log-normal": np.exp,
    "t5": lambda z: stats.t.ppf(stats.norm.cdf(z), 5),
}
KINDS = ["normal", *SHAPES, "one-hot", "many-class", "mixed"]
MOST_CLASSES = 100


def classes(values, count):
    codes = (stats.rankdata(values, "ordinal") - 1) * count // len(values)
    return np.char.add("c", codes.astype(str))


def make_data(kind, n, entry, seed):
    rng, width = np.random.default_rng([seed, n]), entry.width
    X, Y = rng.normal(size=(n, width)), rng.normal(size=(n, entry.y_width))
    Y[:, 0] += min(1.5, 12 / n**0.5) * X[:, 0]
    Y /= Y.std(axis=0)
    y = classes(Y[:, 0], 2) if entry.has_classes else SHAPES.get(kind, np.array)(Y)
    if kind in SHAPES:
        X = SHAPES[kind](X)
    elif kind == "one-hot":
        # Categories of up to ten levels, and one flag for each level but the last.
        column = np.arange(width)
        levels = (stats.norm.cdf(X[:, column // 9]) * min(width + 1, 10)).astype(int)
        X = (levels == column % 9).astype(float)
    elif kind == "many-class":
        y = classes(Y[:, 0], min(MOST_CLASSES, n // 4))
    elif kind == "mixed":
        cycle = [partial(classes, count=4), np.array, *SHAPES.values()]
        X = pd.DataFrame({f"x{j}": cycle[j % 6](x) for j, x in enumerate(X.T)})
    return X, y[:, 0] if y.shape[1:] == (1,) else y


def fitting(Estimator, **options):
    def fit(X, y):
        estimator = Estimator(**options)
        shared = {k: v for k, v in SHARED.items() if k in estimator.get_params()}
        return estimator.set_params(**shared).fit(X, y)

    return fit


def conditional(X, y):
    X = pd.DataFrame(X)
    return sketic.ConditionalTest(**SHARED).fit(X.iloc[:, :1], y, given=X.iloc[:, 1:])


def mutual(X, y):
    table = pd.DataFrame(X).rename(columns=str).assign(y=y)
    return fitting(sketic.MutualIndependenceTest)(table, None)


def search(X, y):
    grid, folds = {"bandwidth_x": [0.25, 1, 4]}, KFold(3, shuffle=True, random_state=0)
    test = sketic.ETICTest(n_permutations=0, random_state=0)
    return GridSearchCV(test, grid, cv=folds, error_score="raise").fit(X, y)


def matrix(X, y, **options):
    return sketic.pairwise_etic(pd.DataFrame(X).iloc[:, :20], **options)


def screening(X, y):
    is_classes = np.asarray(y).dtype.kind in "UO"
    return (sketic.etic_classif if is_classes else sketic.etic_regression)(X, y)


def loss(X, y):
    import torch

    from sketic.nn import ETICLoss

    ETICLoss()(torch.tensor(X, requires_grad=True), y).backward()


class Entry(NamedTuple):
    call: Callable
    width: int
    y_width: int = 1
    has_classes: bool = False
    most_rows: int = 10**5
    takes_text: bool = True


SHARED = {"random_state": 0}
TESTS = sketic.ETICTest, sketic.HSICTest, sketic.AdaptiveTest
ENTRIES = {
    **{
        f"{function.__name__} {x}+{y}": Entry(function, x, y, most_rows=most)
        for function in (sketic.etic, sketic.hsic)
        for x, y, most in ((1, 1, 10**5), (5, 1, 3000), (5, 5, 1500))
    },
    **{
        f"{Test.__name__} {x}+{y}": Entry(fitting(Test), x, y)
        for Test in TESTS
        for x, y in ((1, 1), (5, 1), (5, 5))
    },
    "GridSearchCV 3+1": Entry(search, 3),
    "ConditionalTest 1+1 given 3": Entry(conditional, 4),
    "TimeSeriesTest 1+1": Entry(fitting(sketic.TimeSeriesTest, max_lag=5), 1),
    "MutualIndependenceTest 5": Entry(mutual, 4),
    "etic_classif 100": Entry(screening, 100, has_classes=True),
    "etic_regression 100": Entry(screening, 100),
    **{
        f"ETICSelector {strategy} 100": Entry(
            fitting(sketic.ETICSelector, strategy=strategy), 100
        )
        for strategy in ("marginal", "nonredundant", "conditional", "joint")
    },
    "pairwise_etic 20": Entry(matrix, 20),
    "pairwise_etic p-values 20": Entry(partial(matrix, return_pvalues=True), 20),
    "ETICProjection 10": Entry(fitting(sketic.ETICProjection), 10, takes_text=False),
    "PositiveRandomFeatures 10": Entry(
        sketic.PositiveRandomFeatures().fit_transform, 10, takes_text=False
    ),
    "ETICLoss 5+5": Entry(loss, 5, 5, most_rows=1500, takes_text=False),
}
FOR_TABLES = "ETICTest 5+1", "HSICTest 5+1", "Adaptive", "ETICSelector", "pairwise"


def sizes(least, most):
    edges = [
        value + step
        for name, value in vars(limits).items()
        if name.startswith(("MOST_ROWS", "FEWEST_ROWS", "MOST_SITES")) and value > 20
        for step in ((-1, 0) if "FEWEST" in name else (0, 1))
    ]
    every = {*np.geomspace(20, 10**5, 13).round().astype(int).tolist(), *edges}
    return sorted(n for n in every if least <= n <= most)


def timed(call, data, timeout):
    """A call that runs out of time counts as that long, and a refusal as NaN."""
    signal.setitimer(signal.ITIMER_REAL, timeout)
    try:
        return seconds(partial(call, *data), 0.1, 3)
    except TimeoutError:
        return timeout
    except ValueError as error:
        print(f"refused: {error}"[:88], file=sys.stderr)
        return np.nan
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def over_sizes(name, entry, arguments):
    """Yield each ratio, with the time and what was compared."""
    kinds = [k for k in arguments.kinds if entry.takes_text or k != "mixed"]
    kinds, times = list(dict.fromkeys(["normal", *kinds])), defaultdict(dict)
    entry.call(*make_data("normal", 30, entry, 0))  # the first call may import
    print(f"\n{name:28}", *(f"{kind[:9]:>9}" for kind in kinds))
    for n in sizes(arguments.rows[0], min(arguments.rows[1], entry.most_rows)):
        for kind in kinds:
            data = make_data(kind, n, entry, arguments.seed)
            times[kind][n] = timed(entry.call, data, arguments.timeout)
        normal, *others = (times[kind][n] for kind in kinds)
        ratios = (f"{time / normal:8.1f}x" for time in others)
        print(f"{n:28} {normal:8.4f}s", *ratios, flush=True)
    for kind, by_size in times.items():
        for n, time in by_size.items():
            work = f"{name}, {n} rows, {kind}"
            yield time / times["normal"][n], time, work, "normal data"
            if later := [(t, m) for m, t in by_size.items() if m > n and t > 0]:
                yield time / min(later)[0], time, work, f"{min(later)[1]} rows"


def tables(folder):
    for path in sorted(Path(folder).rglob("*.*z")):
        if path.suffix == ".gz":
            X = pd.read_csv(path)
            y = X.pop(X.columns[-1]).to_numpy()
            yield path.name.split(".")[0], X, y
        elif "X" in (arrays := np.load(path)):
            yield path.stem, arrays["X"], np.char.add("c", arrays["y"].astype(str))


def over_tables(entries, arguments):
    calls = {"screening": screening} | {
        name.rsplit(" ", 1)[0]: entry.call for name, entry in entries.items()
    }
    rng = np.random.default_rng(arguments.seed)
    for table, X, y in tables(arguments.tables):
        # As in the real table, the target depends on some columns.
        normal = rng.normal(size=X.shape)
        target = normal[:, :10].sum(axis=1) + rng.normal(size=len(y))
        target = classes(target, 2) if y.dtype.kind in "UO" else target
        for name, call in calls.items():
            real = X.dropna(axis=1) if "Test" in name and hasattr(X, "dropna") else X
            time, base = (
                timed(call, data, arguments.timeout)
                for data in ((real, y), (normal[:, : real.shape[1]], target))
            )
            print(f"{table:20}{name:28}{time:8.3f}s{time / base:7.1f}x", flush=True)
            yield time / base, time, f"{name}, {table}", "normal data"


def time_is_up(*_):
    raise TimeoutError


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="words of entries")
    parser.add_argument("--kinds", nargs="+", default=KINDS, choices=KINDS)
    parser.add_argument("--rows", nargs=2, type=int, default=[20, 10**5])
    parser.add_argument("--tables", help="time the tables in this folder instead")
    parser.add_argument("--permutations", type=int, help="instead of the default")
    parser.add_argument("--timeout", type=float, default=120, help="for each call")
    parser.add_argument("--worst", type=int, default=40, help="how many to list")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.permutations:
        SHARED["n_permutations"] = arguments.permutations
    signal.signal(signal.SIGALRM, time_is_up)
    warnings.simplefilter("ignore", UserWarning)
    entries = {
        name: entry
        for name, entry in ENTRIES.items()
        if any(word in name for word in arguments.only)
        and (not arguments.tables or name.startswith(FOR_TABLES))
    }
    with threadpool_limits(1), redirect_stdout(sys.stderr):
        if arguments.tables:
            found = list(over_tables(entries, arguments))
        else:
            found = [
                r for item in entries.items() for r in over_sizes(*item, arguments)
            ]
    found = sorted((row for row in found if row[0] > 0), reverse=True)
    for ratio, time, work, against in found[: arguments.worst]:
        print(f"{ratio:7.1f}x {time:8.3f}s  {work}, against {against}")
    for is_normal, most in ((True, 3), (False, 2)):
        if ratios := [r[0] for r in found if (r[3] == "normal data") == is_normal]:
            against = "normal data" if is_normal else "more rows"
            count = sum(ratio > most for ratio in ratios)
            print(f"Over {most}x against {against}: {count} of {len(ratios)}")


if __name__ == "__main__":
    main()
