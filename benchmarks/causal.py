"""The conditional test's speed, and PC with it, beside causal-learn's KCI and RCIT.

python benchmarks/causal.py FOLDER [--parts speed scale graphs sachs all_sachs]

FOLDER holds ``sachs.csv.gz`` and ``sachs_edges.csv``. Everything runs on one thread.
"""

import argparse
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from causallearn.search.ConstraintBased.PC import pc
from conditional import TESTS
from confounding import KINDS, confounded
from measure import peak_megabytes, seconds
from threadpoolctl import threadpool_limits

from sketic.causal import register_causal_learn

LINKS = [lambda v: v, np.tanh, np.square, np.abs, lambda v: np.sin(2 * v)]


def speed(given):
    """The mean over the kinds of confounding, with 3 columns of Z."""
    for n in (400, 2000):
        samples = [
            confounded(kind, "none", n, 3, seed) for seed, kind in enumerate(KINDS)
        ]
        times = {
            name: [
                seconds(lambda test=test, each=each: test(*each), 0.3)
                for each in samples[: 2 if name == "KCI" and n > 400 else None]
            ]
            for name, test in TESTS.items()
        }
        ours, means = (
            times["sketic"],
            {name: np.mean(own) for name, own in times.items()},
        )
        print(
            n, "rows:", *(f"{name} {1e3 * mean:.1f} ms" for name, mean in means.items())
        )
        print(f"  sketic {1e3 * min(ours):.1f} to {1e3 * max(ours):.1f} ms")
        print(f"  KCI takes {means['KCI'] / means['sketic']:.1f} times as long")


def scale(given):
    for n in (10**4, 10**5, 10**6):
        for kind in ("linear", "jumps"):
            sample = confounded(kind, "none", n, 3, 0)
            start, pvalue = time.perf_counter(), TESTS["sketic"](*sample)
            took = time.perf_counter() - start
            peak = peak_megabytes(lambda sample=sample: TESTS["sketic"](*sample))
            print(f"{n} rows, {kind}: {took:.2f} s, {peak:.0f} MB, p = {pvalue:.2g}")


def random_graph(seed, is_additive, n=500, size=10):
    """Each node sums random links of its parents, and noise. Unless the graph is
    additive, a parent may instead scale the noise or the sum so far, and a node may be
    bent at the end."""
    rng = np.random.default_rng(seed)
    edges, data = np.triu(rng.random((size, size)) < 0.3, 1), np.empty((n, size))
    for node in range(size):
        noise, total = rng.normal(size=n) * rng.uniform(0.5, 1), np.zeros(n)
        for parent in np.flatnonzero(edges[:, node]):
            part = LINKS[rng.integers(len(LINKS))](data[:, parent])
            part = (
                rng.choice([-1, 1])
                * rng.uniform(0.4, 1)
                * (part - part.mean())
                / part.std()
            )
            role = 0 if is_additive else rng.integers(3)
            if role == 1:
                noise *= np.exp(np.tanh(part))
            elif role == 2 and total.any():
                total *= 1 + part
            else:
                total += part
        values = total + noise
        if not is_additive:
            values = rng.choice([np.positive, np.tanh, np.exp])(values / values.std())
        data[:, node] = (values - values.mean()) / values.std()
    return data, edges


def discover(data, edges, test, show_progress=False):
    """The skeleton's F1, and the seconds."""
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        found = pc(data, 0.05, test, show_progress=show_progress).G.graph != 0
    truth = edges | edges.T
    return 2 * (found & truth).sum() / (
        found.sum() + truth.sum()
    ), time.perf_counter() - start


def graphs(given):
    for kind, test in product(("additive", "not additive"), given.tests):
        samples = (
            random_graph(seed, kind == "additive") for seed in range(given.graphs)
        )
        f1, took = np.mean([discover(*sample, test) for sample in samples], axis=0)
        print(f"graphs, {kind}, {test}: F1 {f1:.3f}, {took:.2f} s", flush=True)


def sachs(given, n=853, tests=None):
    frame = pd.read_csv(given.folder / "sachs.csv.gz")[:n]
    edges = np.zeros((frame.shape[1],) * 2, bool)
    for _, ends in pd.read_csv(given.folder / "sachs_edges.csv").iterrows():
        edges[tuple(map(frame.columns.get_loc, ends))] = True
    for test in tests or given.tests:
        f1, took = discover(frame.to_numpy(), edges, test, show_progress=n is None)
        print(
            f"Sachs, {len(frame)} rows, {test}: F1 {f1:.3f}, {took:.1f} s", flush=True
        )


def all_sachs(given):
    sachs(given, None, ["sketic"])


def main():
    parts = {part.__name__: part for part in (speed, scale, graphs, sachs, all_sachs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=[*parts])
    parser.add_argument("--tests", nargs="+", default=["sketic", "kci", "rcit"])
    parser.add_argument("--graphs", type=int, default=10)
    given = parser.parse_args()
    register_causal_learn()
    with threadpool_limits(1):
        for part in given.parts:
            parts[part](given)


if __name__ == "__main__":
    main()
