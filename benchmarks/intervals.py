"""Coverage and width of the 95% intervals for the effect size.

python benchmarks/intervals.py [--only WORD] [--trials N] [--n-jobs N]

The true value is the mean corrected effect size of large samples. The width is given
over what the estimates' own spread needs, 3.92 standard deviations, where the true
value is at least three of them away from 0.
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
from joblib import Parallel, delayed
from measure import verdict

from sketic import AdaptiveTest, ETICTest, HSICTest


def line(n, rng, slope, width=1):
    X, noise = rng.normal(size=(2, n, width))
    return X, slope * X + noise, None


def bend(n, rng):
    X = rng.uniform(-1, 1, (n, 1))
    return X, rng.normal(X**2, 0.3), None


def classes(n, rng):
    y = rng.integers(3, size=n)
    return rng.normal(0.5 * y[:, None], 1, (n, 2)), y.astype(str), None


def sites(n, rng, slope):
    X, y, _ = line(n, rng, slope)
    site = np.arange(n) % 4
    return X + site[:, None], y + site[:, None], site


MODELS = {
    "independent": partial(line, slope=0),
    "independent, 5 columns": partial(line, slope=0, width=5),
    "weak line": partial(line, slope=0.2),
    "line": partial(line, slope=1),
    "tight line": partial(line, slope=4),
    "line, 5 columns": partial(line, slope=0.5, width=5),
    "bend": bend,
    "classes": classes,
    "independent within sites": partial(sites, slope=0),
    "line within sites": partial(sites, slope=0.7),
    "tight line within sites": partial(sites, slope=2),
}


def fitted(Test, model, n, seed):
    test = Test(n_permutations=9 if Test is AdaptiveTest else 39, random_state=seed)
    test.fit(*MODELS[model](n, np.random.default_rng([seed, n])))
    return test.corrected_effect_size_, *test.confidence_interval()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the lines that contain this")
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--n-jobs", type=int, default=1)
    arguments = parser.parse_args()

    def estimates(Test, model, n, count):
        trials = (delayed(fitted)(Test, model, n, seed) for seed in range(count))
        return np.transpose(Parallel(arguments.n_jobs)(trials))

    print(f"{'':38}   true" + "".join(f"   n = {n:<8}" for n in (100, 400, 2000)))
    for Test, model in product((AdaptiveTest, HSICTest, ETICTest), MODELS):
        if arguments.only not in (label := f"{Test.__name__}, {model}"):
            continue
        # The plain tests are slow on many rows.
        is_plain, true = Test is not AdaptiveTest, 0
        if "independent" not in model:
            large = (800 if "columns" in model else 3000) if is_plain else 20_000
            true = estimates(Test, model, large, 30 if is_plain else 12)[0].mean()
        sizes = (
            (100,)
            if is_plain and model.endswith(("columns", "classes"))
            else (100, 400, 2000)
        )
        cells, held = "", True
        for n in sizes[: 2 if is_plain else 3]:
            values, lows, highs = estimates(Test, model, n, arguments.trials)
            coverage = np.mean((lows <= true) & (true <= highs))
            width = np.mean(highs - lows) / (3.92 * values.std())
            is_away = true > 3 * values.std()
            cells += f"{coverage:9.3f} " + (f"{width:4.2f}x" if is_away else "    -")
            held &= coverage >= 0.92 and (width <= 1.5 or not is_away)
        print(f"{label:38}{true:7.3f}{cells}  {verdict(held)}", flush=True)


if __name__ == "__main__":
    main()
