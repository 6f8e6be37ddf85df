import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from scipy.optimize import approx_fprime
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from support import close

from sketic._estimators.projection import ETICProjection, _Objective
from sketic._etic.batches import target_side
from sketic._input.readers import read_columns


def quadratic(seed=0, n=500, width=10):
    rng = np.random.default_rng(seed)
    X, w = rng.normal(size=(n, width)), rng.normal(size=width)
    w /= np.linalg.norm(w)
    return X, (X @ w) ** 2 + 0.5 * rng.normal(size=n), w


def cosine(first, second):
    return abs(first @ second) / np.linalg.norm(first) / np.linalg.norm(second)


def direction(X, y, **options):
    return ETICProjection(random_state=0, **options).fit(X, y).components_[0]


@pytest.mark.parametrize("seed", range(3))
def test_recovers_a_symmetric_direction(seed):
    X, y, w = quadratic(seed)
    assert cosine(direction(X, y), w) >= 0.95


def test_units_offsets_and_constant_columns_do_not_matter():
    X, y, w = quadratic(n=300, width=4)
    units = np.array([1e-6, 1, 1e3, 1e6])
    found = direction(np.column_stack([(X + 50) * units, np.full(300, 0.1)]), y)
    assert cosine(found[:4] * units, w) >= 0.95 and found[4] == 0


def test_classes_and_several_targets():
    X, y, w = quadratic(n=300, width=5)
    assert cosine(direction(X, np.where(y > 1, "far", "near")), w) >= 0.95
    assert cosine(direction(X, np.column_stack([y, np.abs(X @ w)])), w) >= 0.95


def test_heavy_tails():
    X = np.random.default_rng(0).standard_t(2, size=(300, 4))
    assert cosine(direction(X, (X[:, 0] - X[:, 1]) ** 2), [1, -1, 0, 0]) >= 0.95


def test_two_components_span_the_plane_and_are_white():
    X = np.random.default_rng(0).normal(size=(300, 6))
    fitted = ETICProjection(2, random_state=0).fit(X, X[:, 0] * X[:, 1])
    assert subspace_angles(fitted.components_.T, np.eye(6)[:, :2]).max() < 0.25
    assert_allclose(np.cov(fitted.transform(X).T, bias=True), np.eye(2), atol=1e-9)


def test_many_rows_are_subsampled():
    X, y, w = quadratic(n=200_000, width=5)
    assert cosine(direction(X, y, max_samples=600, n_init=1), w) >= 0.95


def test_wide_data_generalises():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    X = rng.normal(size=(200, 300)) + y[:, None] * (np.arange(300) < 30)
    assert ETICProjection(random_state=0).fit(X[:80], y[:80]).score(X[80:], y[80:]) > 10


def test_slope_matches_differences():
    X, y, _ = quadratic(n=60, width=4)
    side = target_side(read_columns(y, "y"), 1.0, X, 0)
    loss = _Objective([X], [side], 1.0)._loss
    flat = np.random.default_rng(1).normal(size=8)
    expected = approx_fprime(flat, lambda flat: loss(flat)[0], 1e-4)
    assert_allclose(loss(flat)[1], expected, atol=2e-3 * np.abs(expected).max())


def test_score_separates_signal_from_noise_and_changes_nothing():
    X, y, _ = quadratic(n=400, width=4)
    projection = ETICProjection(random_state=0)
    with pytest.raises(NotFittedError):
        projection.score(X, y)
    state = pickle.dumps(projection.fit(X[:200], y[:200]))
    score = projection.score(X[200:], y[200:])
    assert score > 10 and abs(projection.score(X[200:], y[:200])) < 4
    assert projection.score(X, np.ones(400)) == 0
    assert pickle.dumps(projection) == state
    assert pickle.loads(state).score(X[200:], y[200:]) == close(score)
    assert projection.fit(X[:200], y[:200]).score(X[200:], y[200:]) == close(score)


def test_can_be_searched_on_its_own():
    X, y, _ = quadratic(n=200, width=3)
    grid = {"bandwidth_x": [0.5, 2.0]}
    search = GridSearchCV(
        ETICProjection(random_state=0), grid, cv=2, error_score="raise"
    )
    assert search.fit(X, y).best_score_ > 5


def test_warns_when_it_runs_out_of_steps():
    X, y, _ = quadratic(n=150, width=12)
    with pytest.warns(ConvergenceWarning, match="max_iter=1 steps"):
        direction(X, y[::-1], max_iter=1, tol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 4}, "n_components=4 is more than the rank of X"),
        ({"n_init": 0}, "n_init must be"),
        ({"bandwidth_x": -1}, "bandwidth_x must be"),
        ({"target": "binary"}, "target must be one of"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        direction(*quadratic(n=20, width=3)[:2], **options)
