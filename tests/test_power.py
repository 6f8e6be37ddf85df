"""``power_curve``, and the power of the default mix of ``AdaptiveTest``."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sketic import AdaptiveTest, ETICTest, HSICTest, power_curve
from sketic.datasets import make_circle, make_independent, make_linear


def pearson(X, y):
    return stats.pearsonr(X[:, 0], y)


def test_power_matches_a_closed_form():
    def z_test(X, y):  # given X, the sum is normal with unit variance
        return stats.norm.sf(X[:, 0] @ y / np.linalg.norm(X))

    sizes = [2, 5, 10]
    curve = power_curve(
        z_test,
        make_linear,
        "n_samples",
        sizes,
        n_trials=500,
        alpha=0.01,
        random_state=0,
    )
    exact = [stats.chi(n).expect(lambda r: stats.norm.cdf(r - 2.3263)) for n in sizes]
    assert (abs(curve["power"] - exact) < 3 * curve["standard_error"]).all()
    power = curve["power"]
    assert_allclose(curve["standard_error"] ** 2, power * (1 - power) / 500)


def test_rows_are_labelled_by_test_and_value():
    tests = {"always": lambda X, y: 0.05, "if long": lambda X, y: float(len(y) < 10)}
    curve = power_curve(tests, make_linear, "n_samples", [5, 20], n_trials=13)
    assert list(curve) == ["test", "n_samples", "power", "standard_error"]
    assert_array_equal(curve["test"], ["always", "always", "if long", "if long"])
    assert_array_equal(curve["n_samples"], [5, 20, 5, 20])
    assert_array_equal(curve["power"], [1, 1, 0, 1])


def test_tests_see_the_same_samples_and_get_distinct_names():
    tests = [pearson, pearson, HSICTest(n_permutations=19)]
    curve = power_curve(tests, make_linear, "noise", [5], n_trials=30, random_state=0)
    assert_array_equal(curve["test"], ["pearson 1", "pearson 2", "HSICTest"])
    assert 0 < curve["power"][0] == curve["power"][1] < 1


def test_neither_jobs_nor_a_tests_own_seed_change_the_result():
    def powers(seed, n_jobs):
        test = HSICTest(n_permutations=19, random_state=seed)
        return power_curve(
            test,
            make_linear,
            "n_samples",
            [8, 12, 16],
            n_trials=25,
            n_jobs=n_jobs,
            random_state=0,
        )["power"]

    assert_array_equal(powers(0, 1), powers(1, 2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_trials": 0}, "n_trials must be"),
        ({"alpha": 1}, "alpha must be"),
        ({"tests": []}, "at least one item"),
        ({"param_range": []}, "at least one item"),
        ({"tests": ETICTest(n_permutations=0)}, "gave no p-value"),
    ],
)
def test_bad_arguments(change, message):
    arguments = {"tests": pearson, "param_range": [10], "n_trials": 2} | change
    with pytest.raises(ValueError, match=message):
        power_curve(model=make_linear, param_name="n_samples", **arguments)


def default_power(model, n_samples, n_trials, *others):
    tests = [AdaptiveTest(n_permutations=99), *others]
    return power_curve(
        tests, model, "n_samples", [n_samples], n_trials=n_trials, random_state=0
    )["power"]


def test_default_holds_its_level():
    (rate,) = default_power(make_independent, 15, 200)
    assert rate <= 0.05 + 3 * np.sqrt(0.05 * 0.95 / 200)


def test_default_finds_a_circle_that_etic_alone_misses():
    circle = partial(make_circle, noise=0.05)
    mixed, alone = default_power(circle, 40, 100, ETICTest(n_permutations=99))
    assert mixed >= 0.8
    assert alone <= 0.4


def test_default_finds_age_beside_income():
    def survey(n_samples, random_state):
        X, y = make_linear(n_samples, n_features=2, random_state=random_state)
        return np.c_[45 + 12 * X[:, 0], 50_000 + 15_000 * X[:, 1]], y

    mixed, raw = default_power(survey, 60, 200, ETICTest(n_permutations=99))
    assert mixed >= 0.9
    assert raw <= 0.25
