"""Studies drawn at random: each has its own rows, covariates, surface and design.

x and y follow Z through a shared surface, and are otherwise independent unless an
effect is planted. The held-out studies have other seeds, and also surfaces and tables
that the tuning studies lack.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, ndtr
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor

TABLES = ["california", "map", "adult", "abalone", "ames", "simulated"]
HELD_OUT_TABLES = ["wine", "sachs"]
FILES = {
    "california": "screen/california_housing.csv.gz",
    "map": "screen/california_housing.csv.gz",
    "adult": "screen/adult.csv.gz",
    "ames": "screen/ames_housing.csv.gz",
    "abalone": "causal/abalone.csv.gz",
    "sachs": "causal/sachs.csv.gz",
}
DESIGNS = [
    *["plain"] * 3,
    "weights",
    "clusters",
    "cluster covariates",
    "cluster treatment",
    "small blocks",
]
OTHER_ROWS = 600  # on which a forest is fitted


def unit(values):
    values = values - values.mean(axis=0)
    return values / np.maximum(values.std(axis=0), 1e-12)


@cache
def real_table(folder, name):
    """Its numeric columns, and its target."""
    if name == "wine":
        data = np.load(f"{folder}/screen/wine_quality.npz")
        return data["X"].astype(float), data["y"].astype(float)
    frame = pd.read_csv(f"{folder}/{FILES[name]}")
    target = frame.pop(frame.columns[-1])
    numbers = frame.select_dtypes("number")
    numbers = numbers.fillna(numbers.median()).to_numpy(float)
    return numbers[:, :2] if name == "map" else numbers, stats.rankdata(target)


def covariates(rng, folder, name, n):
    """Rows of 1 to 10 columns and of the table's target. A short table's repeat."""
    width = int(1 + 10 * rng.random() ** 1.5)
    if name == "simulated":
        Z = rng.normal(size=(n, width)) + rng.random() * rng.normal(size=(n, 1))
        target = np.sin(Z @ rng.normal(size=width)) + Z[:, 0] + rng.normal(size=n)
        for column in Z.T:
            column[:] = rng.choice([np.positive, ndtr, np.exp])(column)
        return Z, target
    table, target = real_table(folder, name)
    columns = rng.permutation(table.shape[1])[: 2 if name == "map" else width]
    rows = np.resize(rng.permutation(len(table)), n)
    return table[rows][:, columns], target[rows]


def active(rng, Z, most):
    """Some of the columns in standard units, as values or as normal scores."""
    Z = Z[:, rng.permutation(Z.shape[1])[: rng.integers(min(2, most), most + 1)]]
    if rng.random() < 0.5:
        Z = stats.norm.ppf(stats.rankdata(Z, axis=0) / (len(Z) + 1))
    return unit(Z).clip(-4, 4)


def linear(rng, Z, other):
    return unit(Z) @ rng.normal(size=Z.shape[1])


def additive(rng, Z, other):
    curves = [
        lambda v: np.sin(rng.uniform(1, 4) * v + rng.uniform(0, 6)),
        lambda v: np.tanh(rng.uniform(1, 4) * (v - rng.normal() / 2)),
        lambda v: np.abs(v - rng.normal() / 2),
        np.square,
    ]
    return sum(
        rng.normal() * unit(curves[rng.integers(4)](column))
        for column in active(rng, Z, 10).T
    )


def field(rng, Z, other):
    """A draw from a Gaussian process with a Gaussian kernel."""
    Z = active(rng, Z, 5)
    waves = rng.normal(size=(Z.shape[1], 50)) * rng.uniform(0.7, 2.5)
    angles = Z @ waves / Z.shape[1] ** 0.5 + rng.uniform(0, 2 * np.pi, 50)
    return np.cos(angles) @ rng.normal(size=50)


def thresholds(rng, Z, other):
    total = np.zeros(len(Z))
    for _ in range(rng.integers(1, 5)):
        part = active(rng, Z, 3)
        cuts = np.quantile(part, rng.uniform(0.2, 0.8, part.shape[1]), axis=0)
        sides = (part > cuts.diagonal()) == (rng.random(part.shape[1]) < 0.5)
        total += rng.normal() * sides.all(axis=1)
    return total


def forest(rng, Z, other):
    options = {"min_samples_leaf": int(rng.integers(5, 30)), "max_features": 0.6}
    model = RandomForestRegressor(20, random_state=rng.integers(2**31), **options)
    return model.fit(*other).predict(Z)


def booster(rng, Z, other):
    model = GradientBoostingRegressor(n_estimators=30, random_state=rng.integers(2**31))
    return model.fit(*other).predict(Z)


def network(rng, Z, other):
    """One hidden layer of rectified units."""
    Z, size = active(rng, Z, 6), rng.integers(2, 12)
    hidden = unit(Z @ rng.normal(size=(Z.shape[1], size))) + rng.normal(size=size) / 2
    return np.maximum(hidden, 0) @ rng.normal(size=size)


def nearest_centre(rng, Z, other):
    Z = active(rng, Z, 3)
    centres = Z[rng.integers(len(Z), size=rng.integers(1, 6))]
    return np.exp(-np.linalg.norm(Z[:, None] - centres, axis=2).min(axis=1))


SURFACES = [linear, additive, field, thresholds, forest]
HELD_OUT_SURFACES = [booster, network, nearest_centre]


def _noise_size(rng):
    return np.exp(rng.uniform(np.log(0.05), 0))


def _rating(rng, index, noise):
    latent = unit(index + rng.uniform(0.5, 1.5) * noise)
    return np.digitize(latent, np.sort(rng.normal([-1.3, -0.5, 0.3, 1.1], 0.2)))


def _count(rng, index, noise):
    mean = np.exp(rng.uniform(-1, 2.5) + rng.uniform(0.3, 1) * index.clip(-4, 4))
    return stats.poisson.ppf(ndtr(noise).clip(1e-9, 1 - 1e-9), mean)


def _zero_inflated(rng, index, noise):
    latent = index.clip(-4, 4) + rng.uniform(0.5, 1.5) * noise
    return np.expm1(np.maximum(latent - rng.uniform(-0.5, 1), 0) / 2)


# Each turns an index and standard normal noise into an outcome that rises with both.
OUTCOMES = {
    "normal": lambda rng, index, noise: index + _noise_size(rng) * noise,
    "log-normal": lambda rng, index, noise: np.exp(
        rng.uniform(0.3, 1) * (index.clip(-6, 6) + rng.uniform(0.3, 1) * noise)
    ),
    "count": _count,
    "flag": lambda rng, index, noise: (
        ndtr(-noise) < expit(rng.uniform(-2, 1) + rng.uniform(0.7, 2) * index)
    ),
    "rating": _rating,
    "zero-inflated": _zero_inflated,
}
# What becomes of y's noise e, given x's noise u.
EFFECTS = {
    "trend": lambda e, u, size: e + size * u,
    "U shape": lambda e, u, size: e + 0.8 * size * (u**2 - 1),
    "spread": lambda e, u, size: e * np.exp(0.9 * size * u),
}


@dataclass
class RandomStudy:
    X: np.ndarray  # (rows, columns); only the first ``n_linked`` can have an effect
    y: np.ndarray
    given: pd.DataFrame
    metadata: dict  # any of blocks, groups and sample_weight
    parts: dict  # what was drawn, by name


def _band(value, edges):
    place = np.searchsorted(edges, value, side="right")
    return f"{edges[place - 1]} to {edges[place] - 1}"


def draw(folder, seed, is_held_out=False, n_linked=0, width=1, rows=(100, 20_000)):
    """A study with ``width`` columns of x, of which ``n_linked`` have an effect."""
    rng = np.random.default_rng([seed, int(is_held_out), n_linked])

    def pick(options):
        return options[rng.integers(len(options))]

    n = int(np.exp(rng.uniform(*np.log(rows))))
    table = pick(TABLES + HELD_OUT_TABLES * is_held_out)
    surface, design = pick(SURFACES + HELD_OUT_SURFACES * is_held_out), pick(DESIGNS)
    Z, target = covariates(rng, folder, table, n + OTHER_ROWS)
    Z, other, metadata = Z[:n], (Z[n:], target[n:]), {}
    cluster, shared_noise = np.arange(n), 0.0
    if "cluster" in design:
        size = rng.uniform(2, min(30, n / 30))
        sizes = 1 + rng.poisson((size - 1) * rng.gamma(3, 1 / 3, n))
        metadata["groups"] = cluster = cluster.repeat(sizes)[:n]
        shared_noise = rng.uniform(0.05, 0.6)
        Z = Z if design == "clusters" else Z[cluster]
    given = pd.DataFrame(Z).add_prefix("z")
    shared, categories = unit(surface(rng, Z, other)), "none"
    if design == "small blocks":
        metadata["blocks"] = np.arange(n) // rng.integers(2, 11)
        shared += rng.uniform(0.3, 1) * rng.normal(size=n)[metadata["blocks"]]
    elif rng.random() < 0.35:
        categories = pick(["text", "text", "codes"])
        owner = np.arange(n) if design == "clusters" else cluster
        for name in "ab"[: pick([1, 1, 2])]:
            most = max((owner.max() + 1) / 4, 5)
            count = int(np.exp(rng.uniform(np.log(5), np.log(most))))
            codes = rng.integers(count, size=n)[owner]
            shared += rng.uniform(0.3, 1) * rng.normal(size=count)[codes]
            given[name] = codes if categories == "codes" else [f"s{c}" for c in codes]
    if design == "weights":
        logs = unit(rng.normal(size=n) + rng.random() * unit(Z[:, 0]).clip(-3, 3))
        metadata["sample_weight"] = np.exp(rng.uniform(0.3, 1) * logs)

    def index():
        own = rng.uniform(0, 0.7) * pick([0, 0, 1]) * unit(linear(rng, Z, other))
        return pick([-1, 1]) * unit(unit(shared) + own)

    def noise(share=shared_noise):
        of_rows, of_clusters = rng.normal(size=(2, n))
        return (1 - share) ** 0.5 * of_rows + share**0.5 * of_clusters[cluster]

    is_treatment = design == "cluster treatment"
    x_noises = [noise(1 if is_treatment else shared_noise) for _ in range(width)]
    y_noise, effect = noise(), pick(list(EFFECTS)) if n_linked else "none"
    # Effects shrink with the root of the independent units, so power stays informative.
    size = 7 / (cluster.max() + 1 if is_treatment else n * (1 - shared_noise)) ** 0.5
    for each in x_noises[:n_linked]:
        y_noise = EFFECTS[effect](y_noise, each, min(size, 1))
    kinds = [pick(["normal", *OUTCOMES]) for _ in range(width + 1)]
    if rng.random() < 0.4:  # outcomes of one kind share more of their patterns
        kinds = kinds[:1] * len(kinds)
    *columns, y = (
        OUTCOMES[kind](rng, index(), each) * 1.0
        for kind, each in zip(kinds, [*x_noises, y_noise], strict=True)
    )
    parts = {
        "rows": _band(n, [100, 300, 1000, 4000, 20_001]),
        "table": table,
        "columns": _band(Z.shape[1], [1, 3, 6, 11]),
        "categories": categories,
        "surface": surface.__name__,
        "x": kinds[0],
        "y": kinds[-1],
        "design": design,
        "effect": effect,
    }
    return RandomStudy(np.column_stack(columns), y, given, metadata, parts)
