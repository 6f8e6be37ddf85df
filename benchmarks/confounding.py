"""Samples in which Z drives both x and y, with or without an effect of x on y."""

import numpy as np
from scipy.special import expit

LINKS = [np.tanh, lambda v: v**3, np.exp, np.square, lambda v: np.exp(-np.abs(v))]


def _direction(rng, Z):
    """A combination of all the columns, with a variance of 1."""
    index = Z @ rng.normal(size=Z.shape[1])
    return index / index.std()


def _additive(mean):
    def kind(rng, Z, x_noise, y_noise):
        shared = mean(rng, Z)
        x = shared + x_noise
        return x, rng.choice([-1, 1]) * shared + y_noise(x)

    return kind


def _post_nonlinear(rng, Z, x_noise, y_noise):
    shared, (first, second) = _direction(rng, Z), rng.choice(LINKS, 2)
    x = shared + x_noise
    return first(x / 1.5), second((shared + y_noise(x)) / 1.5)


def _spread(rng, Z, x_noise, y_noise):
    scale = np.exp(0.7 * _direction(rng, Z))
    return scale * x_noise, scale * y_noise(scale * x_noise)


def _counts(rng, Z, x_noise, y_noise):
    if Z.shape[1] > 1:
        Z[:, -1] = Z[:, -1] > 0
    shared = _direction(rng, Z)
    x = rng.poisson(np.exp(0.5 + 0.7 * shared + 0.5 * x_noise))
    chance = expit(1.5 * shared + 2 * y_noise(np.log1p(x)))
    return x * 1.0, (rng.random(len(Z)) < chance) * 1.0


def _waves(rng, Z):
    wave = np.sin(rng.uniform(3, 6) * Z[:, 0] + rng.uniform(0, 6))
    return 2 * wave + _direction(rng, Z) / 2


def _jumps(rng, Z):
    return 3.0 * (Z[:, 0] > rng.uniform(-1, 1)) + np.floor(Z[:, -1])


KINDS = {
    "linear": _additive(lambda rng, Z: 2 * _direction(rng, Z)),
    "post-nonlinear": _post_nonlinear,
    "fine waves": _additive(_waves),
    "jumps": _additive(_jumps),
    "products": _additive(lambda rng, Z: 1.5 * Z[:, 0] * Z[:, -1]),
    "shared spread": _spread,
    "counts and flags": _counts,
    "bend in a sum": _additive(lambda rng, Z: 2 * np.abs(_direction(rng, Z))),
}
# What becomes of y's noise e, given x's own noise u, x itself in standard units, and Z.
EFFECTS = {
    "none": lambda e, u, x, Z, size: e,
    "trend": lambda e, u, x, Z, size: e + size * u,
    "U shape": lambda e, u, x, Z, size: e + 0.8 * size * (u**2 - 1),
    "U in x itself": lambda e, u, x, Z, size: e + 1.2 * size * np.minimum(x**2, 6),
    "spread": lambda e, u, x, Z, size: e * np.exp(0.9 * size * u),
    "reverses": lambda e, u, x, Z, size: e + 1.4 * size * u * np.sign(Z[:, 0]),
}


def confounded(kind, effect, n, width, seed):
    """x, y and Z. Effects shrink as the root of n, so that power stays informative."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(n, width))
    if rng.random() < 0.5:
        Z = (Z + 0.7 * rng.normal(size=(n, 1))) / np.sqrt(1.49)
    u, e = rng.normal(size=(2, n))

    def y_noise(x):
        return EFFECTS[effect](e, u, (x - x.mean()) / x.std(), Z, 5 / np.sqrt(n))

    return *KINDS[kind](rng, Z, u, y_noise), Z
