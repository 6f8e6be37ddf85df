"""MutualIndependenceTest."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import assert_level

from sketic import MutualIndependenceTest, independence_test


def fit(X, variables=None, **options):
    options = {"n_permutations": 199, "random_state": 0} | options
    return MutualIndependenceTest(variables, **options).fit(X)


@pytest.mark.parametrize("width", [3, 6])
def test_level_on_mixed_columns(width, rng):
    pvalues = []
    for seed in range(100):
        X = rng.standard_cauchy((40, width))
        X[:, ::2] = X[:, ::2] > 2
        pvalues.append(fit(X, n_permutations=39, random_state=seed).pvalue_)
    assert_level(pvalues)


@pytest.mark.parametrize(
    "third",
    [
        lambda a, b, e: np.abs(e) * np.sign((a - 0.5) * (b - 0.5)),
        lambda a, b, e: (a + b) % 1,
    ],
)
def test_finds_a_triple_whose_pairs_are_independent(third, rng):
    X = pd.DataFrame(rng.random((300, 6)), columns=list("abcdef"))
    X["e"] = third(X["a"], X["c"], rng.normal(size=300))
    assert independence_test(X["a"], X["e"], random_state=0).pvalue > 0.01
    test = fit(X)
    assert test.pvalue_ == test.results_["pvalue"][0] <= 0.005
    assert test.results_["variables"][0] == ["a", "c", "e"]
    assert "a, c and e are not independent" in test.summary()


def test_finds_categories_and_larger_sets(rng):
    a, b = rng.integers(3, size=(2, 150))
    assert fit(np.c_[a, b, (a + b) % 3].astype(str)).pvalue_ <= 0.005
    bits = rng.integers(2, size=(100, 6))
    test = fit(np.c_[bits, bits.sum(axis=1) % 2])
    assert test.pvalue_ < 0.005 and test.results_["variables"][0] == list(range(7))


def test_columns_of_one_variable_may_depend_on_each_other(rng):
    a, b, c = rng.normal(size=(3, 200))
    X = pd.DataFrame({"a": a, "copy": a, "b": b, "c": c, "one": 1, "unused": b})
    assert fit(X, [["a", "copy"], "b", [3, "one"]]).pvalue_ > 0.01
    assert fit(X, ["one", "a"]).pvalue_ == 1
    assert fit(X, [["a", "b"], ["copy", "c"]]).results_["variables"] == [
        [["a", "b"], ["copy", "c"]]
    ]


def test_the_null_depends_on_each_column_as_a_set(rng):
    X = rng.normal(size=(60, 4))
    first, together, apart = (
        fit(X),
        fit(rng.permutation(X)),
        fit(rng.permuted(X, axis=0)),
    )
    assert together.statistic_ == pytest.approx(first.statistic_, abs=1e-4)
    assert_allclose(
        apart.null_distribution_, first.null_distribution_, rtol=2e-3, atol=1e-4
    )
    assert fit(X, n_jobs=2).pvalue_ == together.pvalue_ == first.pvalue_


def test_effect_size(rng):
    X = rng.normal(size=(2000, 4))
    assert fit(X).confidence_interval()[0] < 0.002
    X[:, 0] += X[:, 1]
    test = fit(X)
    low, high = test.confidence_interval()
    assert 0.35 < low < 0.5 < high < 0.6
    assert test.corrected_effect_size_ == pytest.approx(
        np.corrcoef(X.T)[0, 1] ** 2, abs=0.015
    )


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ([[0, 1, 2]], "2 to 200 variables"),
        ([0, []], "each of one column"),
        ([[0, 1], [1, 2]], "column 1 of X twice"),
        ([0, 7], "variables must hold column names"),
        ("ab", "None or a list"),
    ],
)
def test_errors(variables, message, rng):
    with pytest.raises(ValueError, match=message):
        fit(rng.normal(size=(20, 3)), variables)
