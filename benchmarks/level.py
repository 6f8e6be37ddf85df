"""How often each test rejects independence when it holds.

python benchmarks/level.py {tests,thorough,large,screening,fdr,fairness} [--n-jobs N]

A cell fails above alpha plus three standard errors. It is then run once more, on ten
times as many fresh samples, and that run decides. Every sample's rows are sorted by y.
"""

import argparse
import itertools
import zlib
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from kinds import COLUMNS, unbalanced_classes
from measure import verdict

from sketic import AdaptiveTest, ETICSelector, ETICTest, HSICTest

TESTS = {
    "ETICTest": ETICTest,
    "HSICTest": HSICTest,
    "AdaptiveTest": AdaptiveTest,
    "ETICTest rank": partial(ETICTest, marginals="rank"),
    "HSICTest rank": partial(HSICTest, marginals="rank"),
}
# (kind, rows, columns of X). Ranked tests of 200 rows or more may be asymptotic.
PERMUTED = [
    ("normal", 10, 1),
    ("normal", 50, 20),
    ("normal", 500, 1),
    ("cauchy", 10, 5),
    ("cauchy", 200, 1),
    ("tied", 10, 1),
    ("tied", 100, 5),
    ("sparse", 30, 1),
    ("classes", 20, 1),
    ("classes", 200, 5),
    ("blocks", 60, 1),
    ("clusters", 40, 5),
]
RANKED = list(
    itertools.product(["normal", "tied", "sparse", "classes"], [200, 500], [1])
)
# With 999 permutations, so that orders are solved coarsely, and stopped early.
THOROUGH = [
    ("normal", 200, 5),
    ("sparse", 100, 1),
    ("wide category", 600, 1),
    ("blocks", 300, 3),
]
# Past each size at which a test changes its method.
LARGE = [
    ("normal", 1200, 5),
    ("two tables", 1200, 5),
    ("normal", 5000, 5),
    ("wide category", 3000, 1),
    ("cauchy", 25_000, 1),
    ("half zero", 100_000, 1),
]


def null_sample(kind, n, width, rng):
    X, y = rng.normal(size=(n, width)), rng.normal(size=n)
    if kind == "classes":
        return X, unbalanced_classes(rng, n).astype(str), None, "within"
    if kind == "two tables":
        return X, rng.normal(size=X.shape), None, "within"
    if kind == "blocks":
        site = np.arange(n) % 4
        return X + site[:, None], y + site, site, "within"
    if kind == "clusters":
        subject = np.arange(n) // 4
        return X + 2 * X[4 * subject], y[4 * subject], subject, "whole"
    other = "normal" if kind == "wide category" else kind
    return COLUMNS[kind](rng, X.shape), COLUMNS[other](rng, n), None, "within"


def draw_test_pvalues(name, cell, options, rng, count):
    pvalues = []
    for _ in range(count):
        X, y, blocks, permute = null_sample(*cell, rng)
        first = y.reshape(len(y), -1)[:, 0]
        rows = np.argsort(first, stable=True) if permute == "within" else slice(None)
        test = TESTS[name](permute=permute, random_state=rng, **options)
        pvalues.append(
            test.fit(
                X[rows], y[rows], blocks if blocks is None else blocks[rows]
            ).pvalue_
        )
    return np.array(pvalues)


def screening_target(kind, n, rng):
    if kind == "continuous":
        return rng.normal(size=n)
    if kind == "whole":
        return rng.poisson(6, n)
    if kind == "mostly zero":
        return rng.lognormal(size=n) * (rng.random(n) < 0.2)
    return np.arange(n) % 2 if kind == "balanced" else unbalanced_classes(rng, n)


def draw_screening_pvalues(kind, target, n, rng, count):
    y, metadata, pvalues = np.sort(screening_target(target, n, rng)), {}, []
    # Columns of one table share the error of the target's regression.
    width = (
        1000 if kind in ("given", "weighted") else min(count, 10_000, 2 * 10**7 // n)
    )
    for _ in range(count // width):
        if kind == "blocks":
            blocks = (y > np.median(y)) ^ (rng.random(n) < 0.2)
            X, metadata = (
                rng.normal(size=(n, width)) + blocks[:, None],
                {"blocks": blocks},
            )
        elif kind == "pairs":
            blocks = np.arange(n) // 2
            X, metadata = (
                rng.normal(blocks[:, None] / n, size=(n, width)),
                {"blocks": blocks},
            )
        elif kind == "weighted":
            X, metadata = (
                rng.normal(size=(n, width)),
                {"sample_weight": rng.uniform(1, 10, n)},
            )
        elif kind == "given":
            z = y + y.std() * rng.normal(size=n)
            X, metadata = (
                rng.normal(np.sin(z[:, None]) + z[:, None], size=(n, width)),
                {"given": z},
            )
        else:
            X = COLUMNS[kind](rng, (n, width))
        pvalues.append(ETICSelector(random_state=rng).fit(X, y, **metadata).pvalues_)
    return np.concatenate(pvalues)


def check_cell(label, draw, count, alphas):
    rng = np.random.default_rng(zlib.crc32(label.encode()))
    line, alphas = f"{label:50}", np.array(alphas)
    for size in (count, 10 * count):
        rates = (draw(rng, size)[:, None] <= alphas).mean(axis=0)
        held = (rates <= alphas + 3 * np.sqrt(alphas * (1 - alphas) / size)).all()
        line += "".join(f"{rate:9.5f}" for rate in rates)
        if held or size > count:
            break
        line += "  rerun:"
    return f"{line}  {verdict(held)}"


def level_of_tests(study):
    for name in TESTS:
        cells, count, options = {
            "tests": (
                RANKED if "rank" in name else PERMUTED,
                1000,
                {"n_permutations": 99},
            ),
            "thorough": (
                [] if "rank" in name else THOROUGH,
                400,
                {"early_stopping": True},
            ),
            "large": (
                LARGE[-1:] if "rank" in name else LARGE,
                100,
                {"n_permutations": 99, "early_stopping": True},
            ),
        }[study]
        for cell in cells:
            draw = partial(draw_test_pvalues, name, cell, options)
            yield "{}, {}, {} x {}".format(name, *cell), draw, count, [0.05, 0.01]


def level_of_screening():
    kinds = ["normal", "tied", "sparse", "counts", "flag", "gaps", "blocks"]
    cells = itertools.product(kinds, ["balanced", "unbalanced", "continuous"], [200])
    more = itertools.product(["normal", "tied"], ["unbalanced", "continuous"], [20, 60])
    both_ways = [("normal", "whole", 200), ("normal", "mostly zero", 200)]
    regressed = itertools.product(
        ["given", "weighted"], ["continuous", "unbalanced"], [200]
    )
    counts = dict.fromkeys([*cells, *more, *both_ways, *regressed], 10**5) | {
        ("mostly zero", "continuous", 200): 10_000,
        ("numbers as text", "continuous", 200): 10_000,
        ("wide category", "continuous", 200): 10_000,
        ("pairs", "continuous", 200): 2000,
        ("wide category", "continuous", 3000): 1000,
        ("wide category", "balanced", 3000): 1000,
        ("normal", "continuous", 100_000): 1000,
        ("half zero", "continuous", 100_000): 400,
    }
    for cell, count in counts.items():
        draw = partial(draw_screening_pvalues, *cell)
        yield (
            "{} columns, {} y, n = {}".format(*cell),
            draw,
            count,
            [0.05, 0.01, 0.0005],
        )


def false_share(seed):
    """FDR selection of 20 true columns among 2,000 of mixed kinds."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=200)
    latent = rng.normal(size=(200, 2000))
    latent[:, :20] += 0.8 * y[:, None]
    forms = [
        lambda v: v,
        np.round,
        lambda v: v > 1.8,
        lambda v: np.where(v > 0.5, np.nan, v),
        lambda v: np.digitize(v, [-1, 0, 1]).astype(str),
    ]
    X = pd.DataFrame({j: forms[j % 5](column) for j, column in enumerate(latent.T)})
    kept = ETICSelector(fdr=0.1).fit(X, y).get_support()
    return kept[20:].sum() / max(kept.sum(), 1), kept[:20].mean()


def fairness(target):
    rng = np.random.default_rng(0)
    kinds, y = (
        ["category", "flag", "normal", "gaps"],
        screening_target(target, 1000, rng),
    )
    tables = (COLUMNS[kind](rng, (1000, 1000)) for kind in kinds)
    first = np.argmax([ETICSelector().fit(X, y).scores_ for X in tables], axis=0)
    shares = np.bincount(first, minlength=4) / 1000
    cells = "".join(
        f"  {kind} {share:.3f}" for kind, share in zip(kinds, shares, strict=True)
    )
    # A flag against two classes has only a few null values, so it may lead less often.
    few_values = np.array([kind == "flag" and target == "balanced" for kind in kinds])
    fair = ((4 * shares < 1.5) & (few_values | (4 * shares > 1 / 1.5))).all()
    return f"{target + ' y':14}{cells}  {verdict(fair)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "study", choices=["tests", "thorough", "large", "screening", "fdr", "fairness"]
    )
    parser.add_argument("--n-jobs", type=int, default=1)
    parser.add_argument("--only", default="", help="run the cells that contain this")
    arguments = parser.parse_args()
    run = Parallel(arguments.n_jobs, return_as="generator")
    if arguments.study == "fdr":
        shares, found = np.transpose(list(run(map(delayed(false_share), range(200)))))
        error = shares.std() / np.sqrt(len(shares))
        lines = [
            f"false share {shares.mean():.3f} +- {error:.3f}, true columns found "
            f"{found.mean():.3f}  {verdict(shares.mean() <= 0.1 + 3 * error)}"
        ]
    elif arguments.study == "fairness":
        lines = run(map(delayed(fairness), ["balanced", "unbalanced", "continuous"]))
    else:
        cells = level_of_screening()
        if arguments.study != "screening":
            cells = level_of_tests(arguments.study)
        lines = run(delayed(check_cell)(*c) for c in cells if arguments.only in c[0])
    for line in lines:
        print(line, flush=True)


if __name__ == "__main__":
    main()
