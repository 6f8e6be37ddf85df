"""Random models in which y depends on where a row of X lies, in 2 to 10 columns.

A model is a layout of the rows, a pattern over them, and a response to the pattern: a
label, as in a comparison of two samples, or a number. The shapes in ``UNSEEN_LAYOUTS``
and ``UNSEEN_PATTERNS`` are kept out of every fit.
"""

import numpy as np
from scipy.spatial.distance import cdist


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


# A layout gives the coordinates in which the pattern is drawn, and the table X.


def cloud(n, width, rng):
    points = rng.normal(size=(n, width))
    if rng.random() < 0.5:
        points = rng.uniform(size=(n, width))
    return points[:, : rng.integers(2, min(width, 4) + 1)], points


def clusters(n, width, rng):
    count = rng.integers(3, 16)
    centres = rng.normal(0, log_uniform(rng, 2, 20), (count, width))
    spreads = log_uniform(rng, 0.5, 2, (count, 1))
    member = rng.choice(count, n, p=rng.dirichlet(np.full(count, 4)))
    points = rng.normal(centres[member], spreads[member], (n, width))
    return points, points


def towns(n, width, rng):
    """A map: towns of very different sizes, and countryside between them."""
    count = rng.integers(5, 30)
    sizes = log_uniform(rng, 1, 30, count)
    town = rng.choice(count, n, p=sizes / sizes.sum())
    radii = 0.01 * np.sqrt(sizes[town, None])
    points = rng.normal(rng.uniform(size=(count, 2))[town], radii, (n, 2))
    points = np.where(rng.random((n, 1)) < 0.2, rng.uniform(size=(n, 2)), points)
    return points, points


def mixed_table(n, width, rng):
    """Numbers in their own units, skewed amounts, ratings and flags."""
    factors = rng.normal(size=(n, 2))
    latent = factors @ rng.normal(size=(2, width)) + rng.normal(0, 0.4, (n, width))
    latent /= latent.std(axis=0)
    forms = (
        lambda column: column * log_uniform(rng, 0.1, 100),
        lambda column: np.exp(column) * log_uniform(rng, 0.1, 100),
        lambda column: np.round(1.5 * column).clip(-3, 3),
        lambda column: column > rng.normal(0, 0.5),
    )
    kinds = np.r_[rng.integers(2, size=2), rng.integers(4, size=width - 2)]
    columns = [forms[kind](latent[:, j]) for j, kind in enumerate(kinds)]
    return latent, np.column_stack(columns)


def sheet(n, width, rng):
    """A curved surface of two or three dimensions."""
    place = rng.uniform(-1, 1, (n, min(width, rng.integers(2, 4))))
    phases = place @ rng.normal(0, 1.2, (place.shape[1], width))
    points = np.sin(phases + rng.uniform(0, 7, width))
    points[:, : place.shape[1]] += place
    return place, rng.normal(points, 0.03)


def filaments(n, width, rng):
    ends = rng.normal(size=(2, rng.integers(3, 9), width))
    start, stop = ends[:, rng.integers(ends.shape[1], size=n)]
    points = rng.normal(start + rng.random((n, 1)) * (stop - start), 0.05)
    return points, points


def heavy_cloud(n, width, rng):
    points = rng.standard_t(3, (n, 3)) @ rng.normal(size=(3, width))
    return points, rng.normal(points, 0.1)


# A pattern gives a number for each row. Its grain is the share of the rows that one of
# its features covers.


def _around(points, count, grain, rng):
    """Squared distances from some rows, in units of the radius that holds the grain."""
    squares = cdist(points, rng.choice(points, count), "sqeuclidean")
    return squares / np.quantile(squares, grain, axis=0)


def bumps(points, grain, rng):
    count = rng.integers(1, 6)
    heights = np.exp(-(_around(points, count, grain, rng) ** 2))
    return heights @ rng.choice([-1, 1], count)


def rings(points, grain, rng):
    """A core against its surroundings, as when a cluster tightens or spreads."""
    squares = _around(points, rng.integers(1, 3), min(3 * grain, 0.5), rng)
    inner, outer = np.exp(-((3 * squares) ** 2)), np.exp(-(squares**2))
    return (inner / inner.mean(axis=0) - outer / outer.mean(axis=0)).sum(axis=1)


def field(points, grain, rng):
    """A smooth random function, with one length scale everywhere."""
    squares = cdist(points, rng.choice(points, 30), "sqeuclidean")
    length = np.sqrt(np.median(np.quantile(squares, grain, axis=0)))
    phases = points @ rng.normal(0, 1.5 / length, (points.shape[1], 30))
    return np.cos(phases + rng.uniform(0, 7, 30)).sum(axis=1)


def districts(points, grain, rng):
    """Each row takes the value of the nearest of some seats."""
    seats = rng.choice(points, int(1 / grain))
    return rng.normal(size=len(seats))[cdist(points, seats).argmin(axis=1)]


def local_slopes(points, grain, rng):
    """A trend that holds in one region only."""
    weights = np.exp(-(_around(points, 1, min(3 * grain, 0.5), rng)[:, 0] ** 2))
    along = points @ rng.normal(size=points.shape[1])
    return weights * (along - np.average(along, weights=weights))


# A response has about this correlation with the pattern, which is standardised.


def label(pattern, correlation, rng):
    share = rng.choice([0.5, 0.5, 0.25])
    chances = share + correlation * np.sqrt(share * (1 - share)) * pattern
    return 1.0 * (rng.random(len(pattern)) < chances)


def mean(pattern, correlation, rng):
    return rng.normal(correlation * pattern, np.sqrt(1 - correlation**2))


def spread(pattern, correlation, rng):
    return rng.normal(0, np.exp(correlation * pattern.clip(-3, 3)))


LAYOUTS = [cloud, clusters, towns, mixed_table, sheet]
PATTERNS = [bumps, rings, field]
RESPONSES = [label, label, label, mean, mean, spread]
UNSEEN_LAYOUTS = [filaments, heavy_cloud]
UNSEEN_PATTERNS = [districts, local_slopes]


def draw_local(seed, unseen=False):
    """A sample, and the names of its pattern, layout and response.

    With ``unseen``, its layout or its pattern is one that no fit has met.
    """
    rng = np.random.default_rng([seed, 1])
    layouts, patterns = LAYOUTS, PATTERNS
    if unseen and rng.random() < 0.5:
        layouts = UNSEEN_LAYOUTS
    elif unseen:
        patterns = UNSEEN_PATTERNS
    pattern, layout, response = map(rng.choice, (patterns, layouts, RESPONSES))
    n, width = int(log_uniform(rng, 150, 1500)), rng.integers(2, 11)
    points, X = layout(n, width, rng)
    grain = log_uniform(rng, 8 / n, 0.2)
    values = pattern(points, grain, rng)
    if not values.std() > 0:  # a pattern can degenerate on tied or remote rows
        return draw_local(seed + 10**8, unseen)
    values = (values - values.mean()) / values.std()
    # Finer patterns are harder to find, so they are made stronger.
    correlation = np.sqrt(min(rng.uniform(10, 30) * grain**-0.3 / n, 0.7))
    y = response(values, correlation, rng)
    return X, y[:, None], [each.__name__ for each in (pattern, layout, response)]
