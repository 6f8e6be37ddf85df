"""Random models of dependence, on which the default test's weights are chosen.

Each sample comes from a model drawn at random: a shape, a layout of the signal over
the columns, marginals, a size and a noise level. No other benchmark reports on these
models, and none of theirs is here.
"""

from functools import partial

import numpy as np

from sketic import datasets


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


def trend(n, noise, rng):
    x = rng.normal(size=n) if rng.random() < 0.5 else rng.uniform(-1.7, 1.7, n)
    return x, rng.normal(x, 4 * noise)


def two_valued(n, noise, rng):
    x = rng.uniform(-1.7, 1.7, n)
    signal = random_waves(x, rng, 1.5)
    return x, rng.normal(rng.choice([-1, 1], n) * signal / signal.std(), noise)


def rotated(n, noise, rng):
    """Independent sources that are not normal, turned by a random angle."""
    shape = rng.choice([0.5, 1, 2])
    sources = rng.beta(shape, shape, (2, n)) - 0.5
    if rng.random() < 0.3:
        sources = rng.laplace(size=(2, n)) / 4
    mixed = (sources[0] + 1j * sources[1]) * np.exp(1j * rng.uniform(0.3, 1.3))
    return rng.normal([mixed.real, mixed.imag], 0.1 * noise)


def product_of_waves(n, noise, rng):
    """A density of 1 + f(x) g(y), in which neither mean nor spread need change."""
    points = rng.uniform(-1.7, 1.7, (2, 20 * n))
    first, second = (random_waves(side, rng, 2.5) for side in points)
    product = (first - first.mean()) * (second - second.mean())
    is_kept = rng.normal(product / product.std(), 0.3 * noise) > 0
    return points[:, is_kept][:, :n]


def shell(n, width, noise, rng):
    """Both sides share the length of one vector, which is nearly fixed or heavy."""
    split = rng.choice([1, width])
    points = rng.normal(size=(n, width + split))
    points /= np.linalg.norm(points, axis=1, keepdims=True) ** rng.choice([1, 1, -1])
    points = rng.normal(points, 0.6 * noise * points.std())
    return points[:, :width], points[:, width:]


def wiggles(n, noise, rng):
    """Few rows to a wave, and little noise."""
    x = rng.uniform(-1.7, 1.7, n)
    signal = random_waves(x, rng, n * rng.uniform(0.1, 0.4))
    return x, rng.normal(signal / signal.std(), 0.7 * noise)


def radial(n, width, noise, rng):
    """y follows the length of X, or both lie near one path that winds through space."""
    if rng.random() < 0.5:
        X = (
            rng.normal(size=(n, width))
            if rng.random() < 0.5
            else rng.uniform(-2, 2, (n, width))
        )
        length = np.linalg.norm(X, axis=1, keepdims=True)
        signal = random_waves(length / length.std(), rng, 0.8)
        return X, rng.normal(signal / signal.std(), 1.5 * noise)[:, None]
    time = rng.uniform(0, 1, n)
    points = np.transpose([random_waves(time, rng, 20) for _ in range(width + 1)])
    points = rng.normal(points, 0.7 * noise)
    return points[:, :width], points[:, width:]


# Each family is drawn equally often.
FAMILIES = {
    "smooth": {
        "trend": trend,
        "saturating": function_of_x(lambda x, rng: np.tanh(x)),
        "hinge": function_of_x(lambda x, rng: np.logaddexp(0, 4 * x)),
        "bump": function_of_x(
            lambda x, rng: np.exp(-3 * (x - rng.normal(0, 0.5)) ** 2)
        ),
        "weak bend": function_of_x(lambda x, rng: random_waves(x, rng, 0.7)),
    },
    "wiggly": {
        "sawtooth": function_of_x(lambda x, rng: x * rng.uniform(0.5, 2) % 1),
        "random waves": function_of_x(random_waves),
        "fine waves": function_of_x(partial(random_waves, frequency=12)),
        "wiggles": wiggles,
    },
    "spread": {"fan": fan, "shared scale": shared_scale},
    "two-valued": {
        "two branches": two_valued,
        "cross": from_datasets(datasets.make_cross, 0.3),
        "subgroup": subgroup,
    },
    "curve": {"random path": random_path, "closed curve": closed_curve},
    "rotated": {
        "sources": rotated,
        "product of waves": product_of_waves,
    },
    "whole vector": {"shell": shell, "radial": radial},
    "discrete": {"counts": counts, "classes": classes, "clusters": clusters},
}
LAYOUTS = ["one column", "one column", "sparse", "copies", "copies", "factor", "sum"]
MARGINALS = ["plain", "plain", "plain", "heavy tails", "mixed scales"]


def as_label(y, rng):
    """Two groups: the high and the low values, or the outer and the inner ones."""
    if rng.random() < 0.3:
        y = np.abs(y - np.median(y))
    return 1.0 * (y > np.quantile(y, rng.uniform(0.3, 0.7)))


def with_marginals(X, marginals, rng):
    if marginals == "heavy tails":
        return np.exp(X / X.std(axis=0))
    if marginals == "mixed scales":
        return X * 10 ** rng.uniform(-1, 1, X.shape[1])
    return X


def draw(seed):
    """A sample, and the names of its shape, layout and marginals."""
    rng = np.random.default_rng(seed)
    shapes = FAMILIES[family := rng.choice(list(FAMILIES))]
    labels = [rng.choice(names) for names in (list(shapes), LAYOUTS, MARGINALS)]
    shape, layout, marginals = labels
    n, width = rng.choice([30, 50, 80, 120]), rng.integers(2, 9)
    if rng.random() < 0.15:
        width = rng.integers(9, 50)
    growth = rng.choice([1, 1, 1, rng.integers(3, 9)])
    noise = rng.uniform(0.3, 1) * (0.6 if layout == "sparse" else 1)
    n *= growth
    if family == "whole vector":
        X, Y = shapes[shape](n, 1 if layout == "one column" else width, noise, rng)
    else:
        n_copies = width if layout in ("copies", "sum") else 1
        noise *= n_copies**0.25
        X, Y = np.stack([shapes[shape](n, noise, rng) for _ in range(n_copies)], axis=2)
    if layout == "sum":
        Y = Y @ rng.exponential(size=(Y.shape[1], 1))
    elif layout == "sparse":
        X = np.hstack([X, rng.normal(0, X.std(), (n, width - 1))])
    elif layout == "factor":
        X = rng.normal(X[:, :1] * rng.normal(size=width), 0.4 * X.std())
    # A larger sample keeps only some of its pairs, so that it is about as hard.
    unpaired = np.flatnonzero(rng.random(n) > growth**-0.5)
    Y[unpaired] = Y[rng.permutation(unpaired)]
    if rng.random() < 0.2 and len(np.unique(Y)) > 2:
        Y = as_label(Y[:, :1], rng)
    X = with_marginals(X, marginals, rng)
    if rng.random() < 0.25:
        X, Y = Y, X
    return X, Y, labels


def draw_groups(seed):
    """Two samples that differ in some of their columns, stacked beside their label."""
    rng = np.random.default_rng([seed, 2])
    n, width = np.exp(rng.uniform(np.log([40, 1]), np.log([600, 80]))).astype(int)
    is_second = np.arange(n) < n * rng.uniform(0.25, 0.5)
    change = rng.choice(["shift", "shift", "shift", "scale", "skew", "shared factor"])
    layout = rng.choice(["few columns", "many columns"])
    count = (
        rng.integers(1, 3) if layout == "few columns" else rng.uniform(0.3, 1) * width
    )
    count = min(int(np.ceil(count)), width)
    X = rng.normal(size=(n, width))
    size = rng.uniform(4, 7) / np.sqrt(n) * width**0.15 / count**0.45
    part = X[is_second, :count]
    if change == "shift":
        part += size * rng.normal(1, 0.3, count) * rng.choice([-1, 1], count)
    elif change == "scale":
        part *= np.exp(0.8 * size * rng.choice([-1, 1]))
    elif change == "skew":
        part = (part + size * (part**2 - 1)) / np.sqrt(1 + 2 * size**2)
    else:
        part += 1.5 * np.sqrt(size) * rng.normal(size=(len(part), 1))
    X[is_second, :count] = part
    marginals = rng.choice(MARGINALS)
    labels = [change, layout, marginals]
    return with_marginals(X, marginals, rng), 1.0 * is_second[:, None], labels
