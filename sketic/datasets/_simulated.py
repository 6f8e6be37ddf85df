"""Simulated pairs of variables: the paper's models, and the usual shapes.

Every function returns ``(X, y)`` with a two-dimensional ``X``, and suits
:func:`sketic.power_curve`.
"""

from typing import Any

import numpy as np
from scipy.stats import ortho_group

from .._utils.arrays import Array
from .._utils.checks import Seed, check_count, check_positive, draw_seed, is_number
from .._utils.docs import documented


def _start(
    n_samples: int, n_features: int, random_state: Seed, **amounts: Any
) -> np.random.Generator:
    """Check the arguments that the models share, and seed their generator."""
    check_count("n_samples", n_samples)
    check_count("n_features", n_features)
    for name, value in amounts.items():
        if not (is_number(value) and 0 <= value < np.inf):
            raise ValueError(
                f"{name} must be a finite number of at least 0; got {value!r}."
            )
    return np.random.default_rng(draw_seed(random_state))


def _padded(x: Array, n_features: int, rng: np.random.Generator) -> Array:
    """``x``, then independent standard normal columns."""
    return np.column_stack([x, rng.normal(size=(len(x), n_features - 1))])


def _blurred_curve(
    points: Array, n_features: int, noise: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """A sample from points of the complex plane, with noise on both axes."""
    x, y = rng.normal([points.real, points.imag], noise)
    return _padded(x, n_features, rng), y


@documented
def make_linear(
    n_samples: int = 100,
    *,
    n_features: int = 1,
    noise: float = 1.0,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """A noisy linear trend: the paper's first model.

    ``X`` is standard normal, and ``y`` is its first column plus noise.

    Parameters
    ----------
    {n_samples, padded}
    noise : float, default=1.0
        The standard deviation of the normal noise added to ``y``.
    {random_state, returns_sample}

    Examples
    --------
    >>> from sketic.datasets import make_linear
    >>> X, y = make_linear(50, n_features=4, random_state=0)
    >>> X.shape, y.shape
    ((50, 4), (50,))
    """
    rng = _start(n_samples, n_features, random_state, noise=noise)
    X = rng.normal(size=(n_samples, n_features))
    return X, rng.normal(X[:, 0], noise)


@documented
def make_gaussian_sign(
    n_samples: int = 100, *, n_features: int = 3, random_state: Seed = None
) -> tuple[Array, Array]:
    """An interaction of every column: the paper's Gaussian-sign model.

    ``X`` is standard normal, and ``y`` is ``abs(Z)`` times the product of the signs of
    its columns, for a standard normal ``Z``. So ``y`` is independent of any smaller set
    of columns.

    Parameters
    ----------
    {n_samples}
    n_features : int, default=3
        The number of columns of ``X``.
    {random_state, returns_sample}

    Examples
    --------
    >>> from sketic.datasets import make_gaussian_sign
    >>> X, y = make_gaussian_sign(random_state=0)
    >>> bool((X.prod(axis=1) * y > 0).all())
    True
    """
    rng = _start(n_samples, n_features, random_state)
    X = rng.normal(size=(n_samples, n_features))
    return X, np.abs(rng.normal(size=n_samples)) * np.sign(X).prod(axis=1)


@documented
def make_subspace(
    n_samples: int = 100,
    *,
    angle: float = np.pi / 4,
    n_features: int = 2,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """Uncorrelated mixtures of two sources: the paper's subspace model.

    Two independent sources, each an even mixture of normals with means ±0.98 and
    variance 0.04, are rotated by ``angle``. Each result is padded with standard normal
    columns and multiplied by a random orthogonal matrix.

    Parameters
    ----------
    {n_samples}
    angle : float, default=np.pi / 4
        In radians. 0 gives independence, and pi / 4 the strongest dependence.
    n_features : int, default=2
        The number of columns of ``X``, and of ``y``.
    {random_state}

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        One variable.
    y : ndarray of shape (n_samples, n_features)
        The other variable.

    Examples
    --------
    >>> from sketic.datasets import make_subspace
    >>> X, y = make_subspace(64, random_state=0)
    >>> X.shape, y.shape
    ((64, 2), (64, 2))
    """
    rng = _start(n_samples, n_features, random_state, angle=angle)
    first, second = rng.normal(rng.choice([-0.98, 0.98], size=(2, n_samples)), 0.2)
    mixed = (first + 1j * second) * np.exp(1j * angle)
    X, y = (_padded(side, n_features, rng) for side in (mixed.real, mixed.imag))
    if n_features == 1:  # older versions of SciPy draw no 1 x 1 orthogonal matrix
        return X, y
    left, right = ortho_group.rvs(n_features, size=2, random_state=rng)
    return X @ left, y @ right


@documented
def make_parabola(
    n_samples: int = 100,
    *,
    n_features: int = 1,
    noise: float = 0.25,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """A U shape, which has no correlation.

    ``x`` is uniform on [-1, 1], and ``y`` is ``x**2`` plus noise.

    Parameters
    ----------
    {n_samples, padded}
    noise : float, default=0.25
        The standard deviation of the normal noise added to ``y``.
    {random_state, returns_sample}

    Examples
    --------
    >>> from sketic.datasets import make_parabola
    >>> X, y = make_parabola(noise=0, random_state=0)
    >>> bool((y == X[:, 0] ** 2).all())
    True
    """
    rng = _start(n_samples, n_features, random_state, noise=noise)
    x = rng.uniform(-1, 1, n_samples)
    return _padded(x, n_features, rng), rng.normal(x**2, noise)


@documented
def make_sine(
    n_samples: int = 100,
    *,
    frequency: float = 2.0,
    n_features: int = 1,
    noise: float = 0.25,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """A wave: dependence at a scale that shrinks as its frequency grows.

    ``x`` is uniform on [-1, 1], and ``y`` is ``sin(pi * frequency * x)`` plus noise.

    Parameters
    ----------
    {n_samples}
    frequency : float, default=2.0
        The number of periods over the range of ``x``.
    {padded}
    noise : float, default=0.25
        The standard deviation of the normal noise added to ``y``.
    {random_state, returns_sample}

    Examples
    --------
    >>> from sketic.datasets import make_sine
    >>> X, y = make_sine(frequency=8, noise=0, random_state=0)
    >>> round(float(y.max()), 1)
    1.0
    """
    rng = _start(n_samples, n_features, random_state, noise=noise, frequency=frequency)
    x = rng.uniform(-1, 1, n_samples)
    return _padded(x, n_features, rng), rng.normal(np.sin(np.pi * frequency * x), noise)


@documented
def make_circle(
    n_samples: int = 100,
    *,
    n_features: int = 1,
    noise: float = 0.1,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """A ring, on which neither variable is a function of the other.

    The points are uniform on the unit circle, plus noise.

    Parameters
    ----------
    {n_samples, padded}
    noise : float, default=0.1
        The standard deviation of the normal noise added to both coordinates.
    {random_state, returns_sample}

    Examples
    --------
    >>> from sketic.datasets import make_circle
    >>> X, y = make_circle(noise=0, random_state=0)
    >>> round(float((X[:, 0] ** 2 + y**2).min()), 6)
    1.0
    """
    rng = _start(n_samples, n_features, random_state, noise=noise)
    points = np.exp(2j * np.pi * rng.random(n_samples))
    return _blurred_curve(points, n_features, noise, rng)


@documented
def make_spiral(
    n_samples: int = 100,
    *,
    n_turns: float = 2.0,
    n_features: int = 1,
    noise: float = 0.05,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """A spiral from the origin out to the unit circle.

    The radius is uniform on [0, 1], and the angle is proportional to it.

    Parameters
    ----------
    {n_samples}
    n_turns : float, default=2.0
        How many times the spiral goes round.
    {padded}
    noise : float, default=0.05
        The standard deviation of the normal noise added to both coordinates.
    {random_state, returns_sample}

    Examples
    --------
    >>> from sketic.datasets import make_spiral
    >>> X, y = make_spiral(noise=0, random_state=0)
    >>> bool((X[:, 0] ** 2 + y**2 < 1).all())
    True
    """
    rng = _start(n_samples, n_features, random_state, noise=noise)
    check_positive("n_turns", n_turns)
    radius = rng.random(n_samples)
    points = radius * np.exp(2j * np.pi * n_turns * radius)
    return _blurred_curve(points, n_features, noise, rng)


@documented
def make_cross(
    n_samples: int = 100,
    *,
    n_features: int = 1,
    noise: float = 0.1,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """Two opposite trends that cancel on average.

    ``x`` is uniform on [-1, 1], and ``y`` is ``x`` or ``-x`` at random, plus noise.

    Parameters
    ----------
    {n_samples, padded}
    noise : float, default=0.1
        The standard deviation of the normal noise added to ``y``.
    {random_state, returns_sample}

    Examples
    --------
    >>> from sketic.datasets import make_cross
    >>> X, y = make_cross(noise=0, random_state=0)
    >>> bool((abs(y) == abs(X[:, 0])).all())
    True
    """
    rng = _start(n_samples, n_features, random_state, noise=noise)
    x = rng.uniform(-1, 1, n_samples)
    y = rng.normal(x * rng.choice([-1, 1], n_samples), noise)
    return _padded(x, n_features, rng), y


@documented
def make_checkerboard(
    n_samples: int = 100,
    *,
    n_squares: int = 4,
    n_features: int = 1,
    noise: float = 0.0,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """The dark squares of a board: dependence that is only local.

    The points are uniform on every other square of a board that covers [-1, 1] on both
    axes, plus noise.

    Parameters
    ----------
    {n_samples}
    n_squares : int, default=4
        The number of squares along each side; at least 2.
    {padded}
    noise : float, default=0.0
        The standard deviation of the normal noise added to both coordinates.
    {random_state, returns_sample}

    Examples
    --------
    >>> from sketic.datasets import make_checkerboard
    >>> X, y = make_checkerboard(n_squares=2, random_state=0)
    >>> bool((X[:, 0] * y > 0).all())
    True
    """
    rng = _start(n_samples, n_features, random_state, noise=noise)
    check_count("n_squares", n_squares, 2)
    rows, columns = np.indices((n_squares, n_squares))
    corners = (rows + 1j * columns)[(rows + columns) % 2 == 0]
    inside = rng.random(n_samples) + 1j * rng.random(n_samples)
    points = (rng.choice(corners, n_samples) + inside) * 2 / n_squares - (1 + 1j)
    return _blurred_curve(points, n_features, noise, rng)


@documented
def make_multiplicative_noise(
    n_samples: int = 100,
    *,
    n_features: int = 1,
    noise: float = 0.0,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """A spread that depends on ``X``, with a mean that does not.

    ``X`` is standard normal, and ``y`` is its first column times an independent
    standard normal, plus noise.

    Parameters
    ----------
    {n_samples, padded}
    noise : float, default=0.0
        The standard deviation of the normal noise added to ``y``.
    {random_state, returns_sample}

    Examples
    --------
    >>> from sketic.datasets import make_multiplicative_noise
    >>> X, y = make_multiplicative_noise(1000, random_state=0)
    >>> bool(y[abs(X[:, 0]) > 1].std() > 2 * y[abs(X[:, 0]) < 1].std())
    True
    """
    rng = _start(n_samples, n_features, random_state, noise=noise)
    X = rng.normal(size=(n_samples, n_features))
    return X, rng.normal(X[:, 0] * rng.normal(size=n_samples), noise)


@documented
def make_independent(
    n_samples: int = 100, *, n_features: int = 1, random_state: Seed = None
) -> tuple[Array, Array]:
    """No dependence, for checking a test's level.

    ``X`` and ``y`` are independent and standard normal.

    Parameters
    ----------
    {n_samples}
    n_features : int, default=1
        The number of columns of ``X``.
    {random_state, returns_sample}

    Examples
    --------
    >>> from sketic.datasets import make_independent
    >>> X, y = make_independent(n_features=2, random_state=0)
    >>> X.shape, y.shape
    ((100, 2), (100,))
    """
    rng = _start(n_samples, n_features, random_state)
    return rng.normal(size=(n_samples, n_features)), rng.normal(size=n_samples)
