"""Compare mixes of candidates for ``AdaptiveTest()``, on models of its own.

Each sample comes from a model drawn at random: a shape, a layout of the signal over
the columns, marginals, a size and a noise level. None is a model of ``power.py``.
Every candidate of the pool is standardised once over shared permutations, so a mix's
power is then a maximum over stored rows.

    python benchmarks/choose_default.py --cache pool.npz
"""

import argparse
import time
from functools import partial
from itertools import chain, combinations
from pathlib import Path

import numpy as np
from sketic._default_tests import default_tests
from sketic._null.orders import Orders
from sketic._options import Options
from sketic._parallel import one_blas_thread
from sketic._sample import Sample

from sketic import ETICTest, HSICTest, datasets
from sketic._input import read_pair
from sketic._null.permutation import PermutationNull

N_PERMUTATIONS = 199
ALPHA = 0.05


def both_ways(name, first, second, marginals):
    """An unequal pair of kernels, once each way round, to keep the mix symmetric."""
    tests = {}
    for turned, (x, y) in enumerate(((first, second), (second, first))):
        options = {f"{key}_x": value for key, value in x.items()}
        options |= {f"{key}_y": value for key, value in y.items()}
        tests[name + " turned" * turned] = HSICTest(marginals=marginals, **options)
    return tests


def make_pool():
    pool = {"ETIC raw 1": ETICTest(), "ETIC rank 1": ETICTest(marginals="rank")}
    near = {"metric": "neighbors"}
    for kind in ("raw", "rank"):
        for r in (0.25, 1):
            pool[f"HSIC {kind} {r}"] = HSICTest(r, r, marginals=kind)
        pool[f"HSIC {kind} neighbours 0.25"] = HSICTest(
            0.25, 0.25, marginals=kind, metric_x="neighbors", metric_y="neighbors"
        )
        for name, first, second in (
            ("0.02/4", {"bandwidth": 0.02}, {"bandwidth": 4}),
            ("4 neighbours/4", near | {"scale": 4}, {"bandwidth": 4}),
            ("4 neighbours/neighbours", near | {"scale": 4}, near),
        ):
            pool |= both_ways(f"HSIC {kind} {name}", first, second, kind)
    return pool


POOL = make_pool()


def function_of_x(function):
    def shape(n, noise, rng):
        x = rng.normal(size=n) if rng.random() < 0.5 else rng.uniform(-1.7, 1.7, n)
        signal = function(x, rng)
        return x, rng.normal(signal / signal.std(), 2 * noise)

    return shape


def random_waves(x, rng, frequency=4):
    phases = np.outer(x, rng.normal(0, frequency, 4)) + rng.uniform(0, 7, 4)
    return np.cos(phases).sum(axis=1)


def random_path(n, noise, rng):
    time = rng.uniform(0, 1, n)
    return rng.normal([random_waves(time, rng, 12) for _ in "xy"], 0.25 * noise)


def from_datasets(make, most_noise):
    def shape(n, noise, rng):
        X, y = make(n, noise=most_noise * noise, random_state=rng)
        return X[:, 0], y

    return shape


def closed_curve(n, noise, rng):
    angle = rng.uniform(0, 2 * np.pi, n)
    curve = np.cos(angle), np.cos(rng.integers(2, 4) * angle + rng.uniform(0, 7))
    return rng.normal(curve, 0.15 * noise)


def clusters(n, noise, rng):
    centres = rng.normal(size=(2, rng.integers(3, 12)))
    return rng.normal(rng.choice(centres, n, axis=1), 0.6 * noise)


def fan(n, noise, rng):
    x = rng.normal(size=n)
    return x, rng.normal(0, np.exp(0.4 * x / noise))


def shared_scale(n, noise, rng):
    return rng.normal(0, np.exp(rng.normal(0, 0.5 / noise, n)), (2, n))


def subgroup(n, noise, rng):
    x, other = rng.normal(size=(2, n))
    return x, np.where(rng.random(n) < 0.7 - 0.45 * noise, x, other)


def counts(n, noise, rng):
    x = rng.normal(size=n)
    return x, rng.poisson(np.exp(0.3 * x / noise))


def classes(n, noise, rng):
    y = rng.integers(2, size=n)
    shift, spread = rng.dirichlet([1, 1]) * 0.7 / noise
    return rng.normal(shift * y, np.exp(spread * y)), y


SHAPES = {
    "saturating": function_of_x(lambda x, rng: np.tanh(x)),
    "hinge": function_of_x(lambda x, rng: np.logaddexp(0, 4 * x)),
    "bump": function_of_x(lambda x, rng: np.exp(-3 * (x - rng.normal(0, 0.5)) ** 2)),
    "sawtooth": function_of_x(lambda x, rng: x * rng.uniform(0.5, 2) % 1),
    "random waves": function_of_x(random_waves),
    "fine waves": function_of_x(partial(random_waves, frequency=12)),
    "random path": random_path,
    "cross": from_datasets(datasets.make_cross, 0.3),
    "checkerboard": from_datasets(datasets.make_checkerboard, 0.1),
    "closed curve": closed_curve,
    "clusters": clusters,
    "fan": fan,
    "shared scale": shared_scale,
    "subgroup": subgroup,
    "counts": counts,
    "classes": classes,
}
LAYOUTS = ["one column", "one column", "sparse", "copies", "factor"]
MARGINALS = ["plain", "plain", "plain", "heavy tails", "mixed scales"]


def draw(seed):
    """A sample, and the names of its shape, layout and marginals."""
    rng = np.random.default_rng(seed)
    labels = [rng.choice(names) for names in (list(SHAPES), LAYOUTS, MARGINALS)]
    shape, layout, marginals = labels
    n, width = rng.choice([30, 50, 80, 120]), rng.integers(2, 9)
    noise = rng.uniform(0.3, 1) * (0.6 if layout == "sparse" else 1)
    n_copies = width if layout == "copies" else 1
    X, Y = np.stack([SHAPES[shape](n, noise, rng) for _ in range(n_copies)], axis=2)
    if layout == "sparse":
        X = np.hstack([X, rng.normal(0, X.std(), (n, width - 1))])
    elif layout == "factor":
        X = rng.normal(X * rng.normal(size=width), 0.4 * X.std())
    if marginals == "heavy tails":
        X = np.exp(X / X.std(axis=0))
    elif marginals == "mixed scales":
        X = X * 10 ** rng.uniform(-1, 1, X.shape[1])
    if rng.random() < 0.25:
        X, Y = Y, X
    return Sample.of(*read_pair(X, Y, ("X", "y")), seed), labels


def score_pool(n_samples):
    """Z-scores by sample, candidate and order, the observed order first."""
    scores = np.empty((n_samples, len(POOL), N_PERMUTATIONS + 1), np.float32)
    seconds, labels = np.zeros(len(POOL)), []
    for seed in range(n_samples):
        sample, names = draw(seed)
        labels.append(names)
        orders = Orders.plan(sample.n, N_PERMUTATIONS, seed)
        for row, test in enumerate(POOL.values()):
            start = time.process_time()
            criterion = sample.criterion_to_permute(
                test._kind, Options.pick(vars(test)), None, patient=False
            )[0]
            scores[seed, row] = PermutationNull([criterion], orders).standardised()[0]
            seconds[row] += time.process_time() - start
    return {"scores": scores, "ms": 1e3 * seconds / n_samples, "labels": labels}


def rejections(scores, mix):
    largest = scores[:, [list(POOL).index(name) for name in mix]].max(axis=1)
    return (largest >= largest[:, :1]).mean(axis=1) <= ALPHA


def default_mix():
    """The names in the pool of the default's candidates, for a continuous y."""
    X, y = datasets.make_linear(50, random_state=0)
    tests = default_tests(Sample.of(*read_pair(X, y, ("X", "y")), 0), "within")
    chosen = [(type(test), vars(test)) for test in tests]
    return [name for name, test in POOL.items() if (type(test), vars(test)) in chosen]


def report(scores, ms, labels):
    print(f"{len(scores)} samples\n\n{'candidate':<44}power     ms")
    for name, cost in zip(POOL, ms, strict=True):
        print(f"{name:<44}{rejections(scores, [name]).mean():.3f} {cost:6.1f}")
    units = [
        [name, f"{name} turned"] if f"{name} turned" in POOL else [name]
        for name in POOL
        if name.startswith("HSIC") and not name.endswith("turned")
    ]
    for size in (2, 3, 4):
        mixes = [
            (first, *chain(*others))
            for first in ("ETIC raw 1", "ETIC rank 1")
            for others in combinations(units, size)
        ]
        power = {mix: rejections(scores, mix).mean() for mix in mixes}
        print(f"\nThe best mixes of one ETIC and {size} kinds of HSIC")
        for mix in sorted(power, key=power.get, reverse=True)[:4]:
            print(f"  {power[mix]:.3f} {', '.join(mix)}")
    rejected = rejections(scores, default_mix())
    print(f"\nThe default: {', '.join(default_mix())}\n  power {rejected.mean():.3f}")
    for column in np.transpose(labels):
        for label in np.unique(column):
            print(f"  {label:<16}{rejected[column == label].mean():.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=3000)
    parser.add_argument(
        "--cache", type=Path, help="an .npz of scores to write or reuse"
    )
    args = parser.parse_args()
    if args.cache and args.cache.exists():
        pool = dict(np.load(args.cache))
    else:
        with one_blas_thread():
            pool = score_pool(args.samples)
        if args.cache:
            np.savez(args.cache, **pool)
    report(**pool)


if __name__ == "__main__":
    main()
