import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sketic import AdaptiveTest, datasets, pairwise_etic

MODELS = [getattr(datasets, name) for name in datasets.__all__ if "make_" in name]
LARGE = 20_000
SLOP = 4 / np.sqrt(LARGE)  # four standard errors of a correlation or a unit mean


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


def test_every_model_is_exported():
    assert sorted(datasets.__all__) == [
        n for n in dir(datasets) if n[:5] in ("make_", "load_")
    ]


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("n_features", [1, 3])
@pytest.mark.parametrize("n_samples", [1, 7])
def test_shapes(make, n_samples, n_features):
    X, y = make(n_samples, n_features=n_features, random_state=0)
    assert X.shape == (n_samples, n_features)
    assert y.shape == (X.shape if make is datasets.make_subspace else (n_samples,))
    assert X.dtype == y.dtype == np.float64


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("seeded", [int, np.random.RandomState, np.random.default_rng])
def test_seeds(make, seeded):
    first, again, other = (
        np.column_stack(make(random_state=seeded(seed))) for seed in (0, 0, 1)
    )
    assert_array_equal(first, again)
    assert (first != other).all()


@pytest.mark.parametrize("seeded", [np.random.RandomState, np.random.default_rng])
def test_a_generator_moves_on(seeded):
    rng = seeded(0)
    first, second = (datasets.make_linear(random_state=rng)[1] for _ in range(2))
    assert (first != second).all()


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "3"])
def test_a_bad_argument_is_named(make, value):
    for name in inspect.signature(make).parameters:
        with pytest.raises(ValueError, match=f"^{name} must be"):
            make(**{name: value})


@pytest.mark.parametrize("make", MODELS)
def test_dependence_is_there(make):
    options = {"n_features": 2} if make is datasets.make_gaussian_sign else {}
    test = AdaptiveTest(n_permutations=99, random_state=0)
    pvalue = test.fit(*make(300, random_state=0, **options)).pvalue_
    assert (pvalue > 0.01) == (make is datasets.make_independent)


def test_linear_is_the_first_column_plus_unit_noise():
    X, y = datasets.make_linear(LARGE, n_features=3, random_state=0)
    assert_allclose(np.cov(np.c_[X, y - X[:, 0]].T), np.eye(4), atol=1.5 * SLOP)


def test_gaussian_sign_hides_from_smaller_sets_of_columns():
    X, y = datasets.make_gaussian_sign(LARGE, random_state=0)
    assert_array_equal(np.sign(y), np.sign(X).prod(axis=1))
    assert stats.kstest(y, "norm").pvalue > 0.001
    assert abs(correlation(X[:, 0] * X[:, 1], y)) < SLOP


@pytest.mark.parametrize("angle", [0, np.pi / 8, np.pi / 4])
def test_subspace_is_white_and_dependent_by_its_angle(angle):
    X, y = datasets.make_subspace(LARGE, angle=angle, random_state=0)
    assert_allclose(np.cov(np.c_[X, y].T), np.eye(4), atol=1.5 * SLOP)
    # Lengths survive the orthogonal matrices. Their covariance is the sources' excess
    # kurtosis, -2 * 0.98**4, times sin(2 * angle)**2 / 2.
    covariance = np.cov((X**2).sum(axis=1), (y**2).sum(axis=1))[0, 1]
    assert covariance == pytest.approx(
        -(0.98**4) * np.sin(2 * angle) ** 2, abs=3 * SLOP
    )


def test_sine_has_its_number_of_periods():
    X, y = datasets.make_sine(5000, frequency=5, noise=0, random_state=0)
    signs = np.sign(y[X[:, 0].argsort()])
    assert np.count_nonzero(np.diff(signs)) == 2 * 5 - 1


def test_spiral_has_its_number_of_turns():
    X, y = datasets.make_spiral(2000, n_turns=3, noise=0, random_state=0)
    points = X[:, 0] + 1j * y
    angles = np.unwrap(np.angle(points[np.abs(points).argsort()]))
    assert np.ptp(angles) / (2 * np.pi) == pytest.approx(3, abs=0.05)


def test_checkerboard_fills_the_dark_squares():
    X, y = datasets.make_checkerboard(1000, n_squares=3, random_state=0)
    counts = np.histogram2d(X[:, 0], y, 3, [[-1, 1], [-1, 1]])[0]
    assert_array_equal(counts > 0, [[1, 0, 1], [0, 1, 0], [1, 0, 1]])


def test_noise_is_a_standard_deviation():
    X, y = datasets.make_parabola(LARGE, noise=0.3, random_state=0)
    assert (y - X[:, 0] ** 2).std() == pytest.approx(0.3, rel=SLOP)
    X, y = datasets.make_circle(LARGE, noise=0.03, random_state=0)
    assert np.hypot(X[:, 0], y).std() == pytest.approx(0.03, rel=SLOP)


@pytest.mark.parametrize(
    ("name", "shape", "credit"),
    [
        ("penguins", (344, 6), "Gorman"),
        ("auto_mpg", (392, 7), "Quinlan"),
        ("chickenpox", (522, 20), "Rozemberczki"),
        ("sachs", (853, 11), "Sachs"),
    ],
)
def test_real_tables(name, shape, credit):
    load = getattr(datasets, f"load_{name}")
    plain, framed = load(), load(as_frame=True)
    assert plain.data.shape == framed.data.shape == shape
    assert credit in plain.DESCR and "{" not in plain.DESCR
    assert list(framed.data.columns) == plain.feature_names
    matrix = pairwise_etic(plain.data)
    np.testing.assert_allclose(pairwise_etic(framed.data), matrix, atol=1e-6)


def test_gaps_and_targets_of_the_penguins():
    X, y = datasets.load_penguins(return_X_y=True, as_frame=True)
    assert X.isna().sum().tolist() == [0, 2, 2, 2, 2, 11]
    assert y.value_counts().tolist() == [152, 124, 68]
