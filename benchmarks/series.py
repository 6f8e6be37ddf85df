"""TimeSeriesTest(max_lag=5) beside hyppo's DcorrX: level, power, lag and time.

python benchmarks/series.py [--rows 300] [--samples 1000] [--chickenpox FILE]

DcorrX rejects too often on most of these series. Its power is therefore taken at its
true level: its statistic must pass the 95th percentile of that on independent series.
--peer-samples 0 leaves it out, and needs no hyppo.
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from measure import seconds
from scipy.signal import lfilter

from sketic import TimeSeriesTest

MAX_LAG, LAG = 5, 3


def autoregression(rate):
    return lambda shocks, steps: lfilter([1], [1, -rate], shocks)


def clustered(shocks, steps):
    """GARCH(1, 1)."""
    values, variance = shocks.copy(), 1.0
    for step in range(len(values)):
        values[step] *= np.sqrt(variance)
        variance = 0.05 + 0.15 * values[step] ** 2 + 0.8 * variance
    return values


# Each turns shocks into a series. Both series of a sample share its trend or season.
KINDS = {
    "trend": lambda shocks, steps: shocks + 8 * (steps / len(steps)) ** 1.5,
    "season of 12": lambda shocks, steps: shocks + 2 * np.sin(steps * np.pi / 6),
    "yearly peak": lambda shocks, steps: shocks + 6 * (np.cos(steps * 0.1204) > 0.95),
    "random walk": autoregression(1.0),
    "clustered volatility": clustered,
    "AR(0.9)": autoregression(0.9),
    "white noise": autoregression(0.0),
}
EFFECTS = {
    "none": lambda shock, noise: noise,
    "linear": lambda shock, noise: noise + 0.25 * shock,
    "squared": lambda shock, noise: noise + 0.25 * (shock**2 - 1),
    "spread": lambda shock, noise: noise * np.exp(0.3 * shock - 0.09),
}


def peer_test():
    from hyppo.time_series import DcorrX

    return DcorrX(max_lag=MAX_LAG)


def sample(kind, effect, n, seed):
    shocks, noise = np.random.default_rng(seed).normal(size=(2, n + LAG))
    second = EFFECTS[effect](shocks[:-LAG], noise[LAG:])
    x, y = (KINDS[kind](each, np.arange(n)) for each in (shocks[LAG:], second))
    return x[:, None], y


def simulate(kind, effect, n, count, n_peer):
    seeds = [
        [list(KINDS).index(kind), list(EFFECTS).index(effect), i] for i in range(count)
    ]
    samples = [sample(kind, effect, n, seed) for seed in seeds]
    tests = [TimeSeriesTest(MAX_LAG).fit(*each) for each in samples]
    # DcorrX pairs its first series with the past of its second.
    peer = [peer_test().statistic(y[:, None], x)[0] for x, y in samples[:n_peer]]
    pvalues = np.array([test.pvalue_ for test in tests])
    placed = [test.best_lag_ == LAG for test in tests if test.pvalue_ <= 0.05]
    return pvalues, np.mean(placed or 0), np.array(peer)


def chickenpox(path):
    """Each county against another in other years. Only the calendar links them."""
    cases = pd.read_csv(path).to_numpy()
    for name, gaps in (("the same", (209, 261, 313)), ("other", (222, 248, 300))):
        pvalues = [
            TimeSeriesTest(MAX_LAG)
            .fit(cases[:208, [i]], cases[gap : gap + 208, j])
            .pvalue_
            for gap in gaps
            for i in range(20)
            for j in range(i % 4, 20, 4)
        ]
        print(
            f"chickenpox, {name} weeks of other years: "
            f"{np.mean(np.array(pvalues) <= 0.05):.3f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--peer-samples", type=int, default=200)
    parser.add_argument("--chickenpox", help="a table of weekly cases by county")
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    cells = [(kind, effect) for kind in KINDS for effect in EFFECTS]
    counts = dict.fromkeys(EFFECTS, given.samples // 10) | {"none": given.samples}
    results = Parallel(given.jobs)(
        delayed(simulate)(*cell, given.rows, counts[cell[1]], given.peer_samples)
        for cell in cells
    )
    results, rows = dict(zip(cells, results, strict=True)), {}
    for kind in KINDS:
        nulls, _, peer_null = results[kind, "none"]
        row = rows[kind] = {f"level {a}": np.mean(nulls <= a) for a in (0.05, 0.001)}
        for effect in list(EFFECTS)[1:]:
            pvalues, _, peer = results[kind, effect]
            row[effect] = np.mean(pvalues <= 0.05)
            if len(peer):
                row[f"DcorrX {effect}"] = np.mean(peer > np.quantile(peer_null, 0.95))
        row["squared placed"] = results[kind, "squared"][1]
    print(pd.DataFrame(rows).T.round(3).to_string())
    if given.chickenpox:
        chickenpox(given.chickenpox)
    X, y = sample("AR(0.9)", "none", given.rows, 0)
    ours = seconds(lambda: TimeSeriesTest(MAX_LAG).fit(X, y))
    print(f"sketic {ours:.4f} s")
    if given.peer_samples:
        peer = seconds(lambda: peer_test().test(y[:, None], X))
        print(f"DcorrX {peer:.2f} s: {peer / ours:.0f} times as long")


if __name__ == "__main__":
    main()
