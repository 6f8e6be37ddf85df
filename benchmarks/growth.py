"""Power as the rows double, and on one useful column among many.

python benchmarks/growth.py [--only WORD] [--trials N] [--most-rows N] [--n-jobs N]

Tests take 19 permutations, and stop early. Past 5,000 rows, or once power is full, a
cell has 4 trials; past 20,000, 2. The plain tests are held against an exact test on 300
rows.
"""

import argparse
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from measure import verdict

from sketic import AdaptiveTest, ETICTest, HSICTest, datasets

SIZES = [50, 100, 200, 400, 800, 1600, 3200, 6400, 12_500, 25_000, 50_000]


def period(n, rng, height):
    days = rng.uniform(0, 365, (n, 1))
    return days, rng.normal(height * (days[:, 0] % 7 > 5))


def checkerboard(n, rng, n_squares):
    return datasets.make_checkerboard(n, n_squares=n_squares, random_state=rng)


def wide(n, rng, width, slope):
    X, noise = rng.standard_normal((2, n, width), np.float32)
    return X, slope * X + noise


def one_square(n, rng):
    X = rng.normal(size=(n, 50))
    return X, rng.normal(X[:, 0] ** 2)


MODELS = {
    "period, height 3": partial(period, height=3),
    "period, height 1": partial(period, height=1),
    "checkerboard 4": partial(checkerboard, n_squares=4),
    "checkerboard 8": partial(checkerboard, n_squares=8),
    "200 columns, 0.15": partial(wide, width=200, slope=0.15),
    "200 columns, 0.06": partial(wide, width=200, slope=0.06),
    "768 columns, 0.15": partial(wide, width=768, slope=0.15),
    "768 columns, 0.06": partial(wide, width=768, slope=0.06),
}
# An exact test on 300 rows cannot see these, so they hold the plain tests to nothing.
FAINT = {"period, height 1", "200 columns, 0.06", "768 columns, 0.06"}


def rejects(Test, model, n, seed, **options):
    options = {
        "n_permutations": 19,
        "early_stopping": True,
        "random_state": seed,
    } | options
    return (
        Test(**options).fit(*model(n, np.random.default_rng([seed, n]))).pvalue_ <= 0.05
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the lines that contain this")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--most-rows", type=int, default=50_000)
    parser.add_argument("--n-jobs", type=int, default=1)
    arguments = parser.parse_args()
    run, sizes = (
        Parallel(arguments.n_jobs),
        [n for n in SIZES if n <= arguments.most_rows],
    )

    def power(Test, model, n, count, **options):
        trial = delayed(rejects)
        return np.mean(run(trial(Test, model, n, s, **options) for s in range(count)))

    if arguments.only in "one square":
        found = power(AdaptiveTest, one_square, 100, 400, n_permutations=199)
        print(f"y = x1^2 + e among 50 columns, n = 100: {found:.2f}", flush=True)
    print(f"{'':34}" + "".join(f"{n:7}" for n in sizes))
    for Test in (AdaptiveTest, ETICTest, HSICTest):
        for name, model in MODELS.items():
            if arguments.only not in (label := f"{Test.__name__}, {name}"):
                continue
            if Test is not AdaptiveTest and name in FAINT:
                continue
            powers, counts = [], []
            for n in sizes:
                # Once power is full, a few trials show whether it stays so.
                is_full = min(powers[-2:], default=0) == 1
                counts.append(
                    2 if n > 20_000 else 4 if is_full or n > 5000 else arguments.trials
                )
                powers.append(power(Test, model, n, counts[-1]))
            floor = np.maximum.accumulate(powers)
            if Test is not AdaptiveTest:
                exact = power(Test, model, 300, arguments.trials, method="exact")
                floor = exact * (np.array(sizes) > 300)
            error = np.sqrt(np.maximum(floor * (1 - floor), 0.02) / counts)
            held = (powers >= floor - 3 * error).all()
            cells = "".join(f"{each:7.2f}" for each in powers)
            print(f"{label:34}{cells}  {verdict(held)}", flush=True)


if __name__ == "__main__":
    main()
