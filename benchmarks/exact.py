"""Is the default ``ETICTest`` exact, and at what price? Processor time, on one thread.

python benchmarks/exact.py PART [--baseline FOLDER] [--seed N]

statistic  ``statistic_`` against ``etic`` and ``hsic``, in the range that is promised
speed      the exact test and a search, beside the version of sketic in FOLDER
bracket    tests with the bracket against tests that solve every order
switch     the time of a default test on both sides of the turn to the quick form
level      false positives with the bracket
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from functools import partial
from unittest.mock import patch

import numpy as np
from measure import verdict
from scipy.stats import norm, rankdata
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from sketic import ETICTest, HSICTest, etic, hsic
from sketic._utils import limits

LAWS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.uniform(size=size),
    "counts": lambda rng, size: rng.poisson(3, size),
    "t5": lambda rng, size: rng.standard_t(5, size),
    "exponential": lambda rng, size: rng.exponential(size=size),
    "half zero": lambda rng, size: rng.normal(size=size).clip(0),
    "log-normal": lambda rng, size: rng.lognormal(size=size),
    "Cauchy": lambda rng, size: rng.standard_cauchy(size),
}
GRID = dict.fromkeys(("bandwidth_x", "bandwidth_y"), (0.25, 0.5, 1, 2, 4))


def sample(rng, law, n, width, slope=0.5, target=None):
    """``target`` is "column" or "classes" for a y of one column."""
    x, noise = LAWS[law](rng, (2, n, width))
    y = (
        x * (rng.random((n, 1)) < slope) + noise
        if law == "counts"
        else slope * x + noise
    )
    if target == "classes":
        return x, np.digitize(y[:, 0], np.quantile(y[:, 0], [0.3, 0.7])).astype(str)
    return x, y[:, :1] if target else y


def timed(call, repeats=1):
    """The least processor time, and the result."""
    times = []
    for _ in range(repeats):
        start, result = time.process_time(), call()
        times.append(time.process_time() - start)
    return min(times), result


def statistic(rng, _):
    cases = [("normal", 1000, width) for width in (2, 5, 50)]
    cases += [("normal", 10_000, 1), ("counts", 1000, 3)]
    cases += [(law, 200, width) for law in list(LAWS)[3:] for width in (1, 2, 5)]
    worst = 0
    for case in cases:
        # Only permuted orders decide the method, and without a signal they stop early.
        for slope in (0, 0.5):
            x, y = sample(rng, *case, slope)
            for Test, function in ((ETICTest, etic), (HSICTest, hsic)):
                is_slow = slope and Test is ETICTest and case[1] == 200
                test = Test(n_permutations=19 if is_slow else 999, random_state=0)
                seconds = timed(partial(test.fit, x, y))[0]
                error = abs(test.statistic_ / function(x, y, tol=1e-7) - 1)
                worst = max(worst, error)
                print(
                    f"{case!s:26}slope {slope:<5}{Test.__name__} {test.method_:14}"
                    f"{error:8.1e}{seconds:7.2f} s",
                    flush=True,
                )
    print(f"Largest relative error: {worst:.1e}  {verdict(worst < 1e-4)}")


def times(rng, _):
    """For ``speed``, which runs this with each version."""
    results = {}
    for n, repeats, target in ((200, 5, 5), (500, 2, 10), (1000, 1, 10)):
        test = ETICTest(method="exact", random_state=0)
        call = partial(test.fit, *sample(rng, "normal", n, 5))
        results[f"exact test, {n} x 5"] = timed(call, repeats)[0], target
    for n in (200, 1000):
        for width in (1, 5):
            search = GridSearchCV(ETICTest(), GRID, error_score="raise")
            call = partial(search.fit, *sample(rng, "normal", n, width))
            results[f"search of 25 pairs, {n} x {width}"] = timed(call)[0], 0.5
    print(json.dumps(results))


def speed(_, arguments):
    if not arguments.baseline:
        sys.exit(
            "speed needs --baseline, a folder that holds another version of sketic."
        )
    command = [sys.executable, __file__, "times", "--seed", str(arguments.seed)]
    ours, theirs = (
        json.loads(subprocess.check_output(command, env=os.environ | path))
        for path in ({}, {"PYTHONPATH": arguments.baseline})
    )
    print(f"{'work':32}{'sketic':>9}{'baseline':>10}{'ratio':>7}{'target':>7}")
    for work, (own, target) in ours.items():
        other = theirs[work][0]
        print(
            f"{work:32}{own:8.2f}s{other:9.2f}s{other / own:7.1f}{target:7}  "
            f"{verdict(other / own >= target)}"
        )


def random_study(rng, slope, most_rows):
    """A sample with its blocks, the options of its test, and its law."""
    law, width = rng.choice(list(LAWS)[:-1]), rng.choice([1, 2, 3, 5, 20])
    n = rng.integers(60, 120 if law == "log-normal" else most_rows)
    target = rng.choice([None, None, "column", "classes"])
    x, y = sample(rng, law, n, width, slope / np.sqrt(n), target)
    blocks = np.arange(n) % 4 if target != "classes" and rng.random() < 0.25 else None
    if blocks is not None:
        x, y = (side + blocks[:, None] * side.std() / 2 for side in (x, y))
    bandwidth = rng.choice([0.5, 1, 1, 2])
    options = {"bandwidth_x": bandwidth, "bandwidth_y": bandwidth, "random_state": rng}
    return (x, y, blocks), options | {"method": "exact"}, law


def bracket(rng, _, count=150):
    errors, n_equal = {}, 0
    for seed in range(count):
        data, options, law = random_study(rng, rng.choice([0, 2, 4, 10]), 250)
        options |= {
            "n_permutations": 199,
            "early_stopping": False,
            "random_state": seed,
        }
        tests = []
        for least_cost in (0, np.inf):
            with patch.object(limits, "LEAST_COST_FOR_BRACKET", least_cost):
                tests.append(ETICTest(**options).fit(*data))
        bracketed, solved = tests
        n_equal += bracketed.pvalue_ == solved.pvalue_
        null = solved.null_distribution_
        error = (
            np.sqrt(np.mean((bracketed.null_distribution_ - null) ** 2)) / null.std()
        )
        shift = abs(bracketed.critical_value_ / solved.critical_value_ - 1)
        if error:  # or else there was no bracket
            tails = "light" if law in list(LAWS)[:3] else "heavy"
            columns = "1 to 3" if data[0].shape[1] <= 3 else "5 or 20"
            errors.setdefault((tails, columns), []).append((error, shift))
    print(f"Equal p-values: {n_equal} of {count}  {verdict(n_equal == count)}")
    print(
        "tails, columns, samples; median and worst error of the null, in its standard"
    )
    print("deviations (root mean square); the same for the critical value, relatively")
    for (tails, columns), own in sorted(errors.items()):
        middle, worst = np.median(own, axis=0), np.max(own, axis=0)
        print(
            f"{tails:7}{columns:9}{len(own):4}{middle[0]:8.3f}{worst[0]:7.3f}"
            f"{middle[1]:8.2%}{worst[1]:8.2%}"
        )


def switch(rng, arguments):
    """The largest size that is exact and the next, with p near 0.05 and far below."""
    from sketic._etic.budget import criterion_to_test

    def is_exact(test, data):
        test._start_permuting()
        sample = test._read(*data, "nothing")[1]
        return criterion_to_test(sample, test._kind, 999, 1)[1] == "exact"

    for Test, law, width, target, n in (
        (ETICTest, "normal", 5, None, 1000),
        (ETICTest, "normal", 2, None, 1000),
        (ETICTest, "normal", 5, "column", 3000),
        (ETICTest, "normal", 5, "classes", 6000),
        (ETICTest, "normal", 1, None, 50_000),
        (ETICTest, "counts", 3, None, 1000),
        (ETICTest, "t5", 3, None, 200),
        (ETICTest, "exponential", 1, None, 500),
        (ETICTest, "log-normal", 1, None, 200),
        (ETICTest, "log-normal", 5, None, 200),
        (HSICTest, "normal", 5, None, 3000),
        (HSICTest, "normal", 1, None, 200_000),
        (ETICTest, "Cauchy", 2, None, 200),
    ):
        label = f"{Test.__name__}, {law}, {width} against {target or width}"
        if arguments.only not in label:
            continue
        test, seed = Test(random_state=0), rng.integers(2**31)

        def draw(n, slope, seed=seed, case=(law, width, target)):
            """The slope only reorders y, so that it cannot change the method."""
            own = np.random.default_rng(seed)
            x, y = sample(own, case[0], n, case[1], 0, case[2])
            signal = slope * norm.ppf(rankdata(x[:, 0]) / (n + 1)) + own.normal(size=n)
            rising = np.argsort(y.reshape(n, -1)[:, 0])
            return x, y[rising[signal.argsort().argsort()]]

        while is_exact(test, draw(beyond := int(1.15 * n), 0)):
            n = beyond
        cells = []
        # The first slope puts p near 0.05 on normal data, which takes longest.
        for size, slope in (
            (n, 2.5 / np.sqrt(n / width)),
            (n, 2),
            (beyond, 2),
        ):
            seconds = timed(partial(test.fit, *draw(size, slope)))[0]
            cells.append(f"{size} {test.method_} p={test.pvalue_:.3f} {seconds:.1f} s")
        print(f"{label:42}" + " | ".join(cells), flush=True)


def level(rng, _, count=1000):
    pvalues = []
    with patch.object(limits, "LEAST_COST_FOR_BRACKET", 0):
        while len(pvalues) < count:
            data, options, _ = random_study(rng, 0, 160)
            test = ETICTest(n_permutations=99, early_stopping=True, **options)
            pvalues.append(test.fit(*data).pvalue_)
    for alpha in (0.05, 0.01):
        rate = np.mean(np.array(pvalues) <= alpha)
        most = alpha + 3 * np.sqrt(alpha * (1 - alpha) / count)
        print(f"At {alpha}: {rate:.3f} of {count}  {verdict(rate <= most)}")


def main():
    parts = {f.__name__: f for f in (statistic, speed, times, bracket, switch, level)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--baseline", help="a folder with another version of sketic")
    parser.add_argument(
        "--only", default="", help="the rows of switch that contain this"
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Whole rows repeat")  # zeros do, by chance
    with threadpool_limits(1):
        parts[arguments.part](np.random.default_rng(arguments.seed), arguments)


if __name__ == "__main__":
    main()
