"""What is named ETIC is ETIC: the default method, the bracket, searches and ranking."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import support
from numpy.testing import assert_allclose, assert_array_equal
from reference import draw
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import assert_level, drawn_orders

from sketic import (
    ETICSelector,
    ETICTest,
    HSICTest,
    etic,
    etic_classif,
    etic_regression,
    hsic,
)
from sketic._estimators.single import CriterionTest
from sketic._etic import bracket
from sketic._etic.bracket import Bracket
from sketic._etic.budget import criterion_to_test
from sketic._etic.criteria import Etic, Hsic
from sketic._null.permutation import _Candidate, orders_for
from sketic._utils import limits


def dependent(kind, n, width, slope=0.5, seed=0):
    x, noise = draw(kind, (2, n, width), np.random.default_rng(seed))
    return x, slope * x + noise


def sample_of(X, y, **options):
    return support.sample_of(ETICTest(random_state=0, **options), X, y)


def method_for(X, y, kind=Etic, n_permutations=999):
    return criterion_to_test(sample_of(X, y), kind, n_permutations, None)[1]


@pytest.fixture
def always_bracketed(monkeypatch):
    monkeypatch.setattr(limits, "LEAST_COST_FOR_COARSE_NULL", 0)
    monkeypatch.setattr(limits, "LEAST_COST_FOR_BRACKET", 0)


@pytest.mark.parametrize(
    ("kind", "n", "width"),
    [("normal", 1000, 2), ("normal", 10_000, 1), ("cauchy", 200, 3)],
)
def test_the_promised_range_is_exact(kind, n, width):
    # Nearly all the spread in one column is the slowest that normal data can be.
    X, y = (side / 10 ** np.arange(width) for side in dependent(kind, n, width))
    assert method_for(X, y) == method_for(X, y, Hsic) == "exact"
    assert method_for(X[:200], y[:200], n_permutations=10**6) == "exact"


@pytest.mark.parametrize(("Test", "statistic"), [(ETICTest, etic), (HSICTest, hsic)])
@pytest.mark.parametrize("kind", ["normal", "lognormal", "cauchy", "tied"])
def test_the_default_statistic_is_the_function(Test, statistic, kind):
    X, y = dependent(kind, 130, 2)
    test = Test(n_permutations=3).fit(X, y)
    assert test.statistic_ == pytest.approx(statistic(X, y), rel=1e-4)
    assert f"({Test.__name__[:4]})" in test.summary()


def test_the_quick_form_has_its_own_name():
    X, y = dependent("cauchy", 500, 2)
    test = ETICTest(random_state=0).fit(X, y)
    assert test.method_ == "second_order"
    assert "(second-order term of ETIC)" in test.summary()


@pytest.mark.parametrize("n", [300, 600])
def test_the_method_does_not_depend_on_the_pairing(n, rng):
    X = dependent("lognormal", n, 1)[0]
    assert method_for(X, X) == method_for(rng.permutation(X), rng.permutation(X))


def test_exact_with_blocks_is_etic_on_orders_within_them(always_bracketed):
    site = np.arange(60) % 3
    X, y = dependent("normal", 60, 2, slope=0.2) + site[:, None]
    options = {"n_permutations": 39, "random_state": 0}
    test = ETICTest(method="exact", **options).fit(X, y, blocks=site)
    assert test.method_ == "exact" and "(ETIC)" in test.summary()
    assert test.statistic_ == pytest.approx(etic(X, y), rel=1e-4)
    null = np.array([etic(X, y[order]) for order in drawn_orders(test, X, y, site)])
    assert test.pvalue_ == (1 + (null >= etic(X, y)).sum()) / 40 > 1 / 40
    within = ETICTest(**options).fit(X, y, blocks=site)
    assert "(second-order term of ETIC, within blocks)" in within.summary()


@pytest.mark.parametrize(
    ("kind", "width", "options"),
    [
        ("normal", 1, {}),
        ("normal", 40, {}),
        ("normal", 2, {"bandwidth_x": 0.2, "regularization": 2}),
        ("normal", 3, {"metric_x": "chebyshev"}),
        ("tied", 3, {}),
    ],
)
def test_the_bracket_holds_etic(kind, width, options):
    sample = sample_of(*dependent(kind, 90, width), **options)
    criterion, orders = sample.criterion(Etic, "exact"), orders_for(sample, 60)
    orders = orders.take(0, 60)
    values = criterion.values(orders).values
    bounds = Bracket.from_pilot(criterion, orders[:8], values[:8], values.std())
    lower, upper, _ = bounds(orders, 1e-4 * values.std())
    assert (lower < values).all() and (values < upper).all()
    assert np.median(upper - values) < 4 * np.median(values - lower)


def test_the_bracket_does_not_depend_on_the_pairing(always_bracketed, rng):
    X, y = dependent("normal", 80, 2, slope=2)
    uppers = []
    for sample in (sample_of(X, y), sample_of(rng.permutation(X), rng.permutation(y))):
        orders = orders_for(sample, 39)
        candidate = _Candidate(sample.criterion(Etic, "exact"), orders)
        candidate.use_bracket(orders)
        uppers.append(candidate.bracket(orders.take(0, 39), 1e-9).upper)
    assert_allclose(*uppers, rtol=1e-4)


def test_a_clear_signal_leaves_few_orders_to_the_solver(always_bracketed, monkeypatch):
    counts, solve = [], Etic._batch

    def counting(self, sites, *options):
        counts.append(len(sites))
        return solve(self, sites, *options)

    monkeypatch.setattr(Etic, "_batch", counting)
    test = ETICTest(random_state=0).fit(*dependent("normal", 80, 5))
    assert test.pvalue_ <= 0.001 and sum(counts) < 60


def test_a_wrong_bracket_leaves_the_pvalue_valid(always_bracketed, monkeypatch, rng):
    """With no margin the upper bound is always too low. The test is then that of minus
    the self term, for the observed order as for the others."""
    monkeypatch.setattr(bracket, "_MARGIN", 0)
    monkeypatch.setattr(bracket, "_MARGIN_OVER_PILOT", 0)
    pvalues = []
    for seed, (X, y) in enumerate(rng.uniform(size=(60, 2, 40, 1))):
        test = ETICTest(n_permutations=39, random_state=seed).fit(X, y)
        orders = np.vstack([np.arange(40), drawn_orders(test, X, y)])
        lower = sample_of(X, y).criterion(Etic, "exact").lower_bounds(orders, 1e-10)
        assert test.pvalue_ == pytest.approx(np.mean(lower >= lower[0]), abs=0.03)
        assert test.statistic_ > 1.05 * lower[0]
        pvalues.append(test.pvalue_)
    assert_level(pvalues)


@pytest.mark.parametrize(
    "wrap", [lambda t: t, partial(make_pipeline, StandardScaler())]
)
def test_a_search_runs_only_the_final_test(wrap, monkeypatch):
    sizes, run = [], CriterionTest._test
    monkeypatch.setattr(
        CriterionTest, "_test", lambda self, s, k: sizes.append(s.n) or run(self, s, k)
    )
    estimator = wrap(ETICTest(n_permutations=19))
    name = next(name for name in estimator.get_params() if "bandwidth_x" in name)
    search = GridSearchCV(estimator, {name: [0.5, 2]}, cv=2, error_score="raise")
    search.fit(*dependent("normal", 40, 2))
    assert sizes == [40]


def test_a_test_that_was_put_off_gives_the_results_of_its_fit():
    X, y = dependent("normal", 60, 2, slope=0.3)
    test = ETICTest(n_permutations=39, random_state=0)
    folds = [(np.arange(40), np.arange(40, 60))]
    (late,) = cross_validate(test, X, y, cv=folds, return_estimator=True)["estimator"]
    assert "statistic_" not in vars(late)
    late, refitted = (pickle.loads(pickle.dumps(late)) for _ in range(2))
    late.set_params(bandwidth_x=9)
    assert late.summary() == test.fit(X[:40], y[:40]).summary()
    assert_array_equal(late.null_distribution_, test.null_distribution_)
    assert not hasattr(late, "_put_off") and not hasattr(late, "nothing_")
    assert refitted.fit(X, y).statistic_ == pytest.approx(etic(X, y), rel=1e-4)


@pytest.mark.parametrize("marginals", ["rank", "raw"])
def test_ranking_by_etic(marginals, rng):
    y = rng.normal(size=80)
    X = rng.normal(y[:, None] * [0, 1, 0.5], size=(80, 3))
    options = {"marginals": marginals, "bandwidth_x": 0.5}
    expected = np.array([etic(x, y, **options) for x in X.T])
    selector = ETICSelector(1, rank_by="etic", **options).fit(X, y)
    assert_allclose(selector.scores_, expected, rtol=3e-4)
    assert_array_equal(selector.ranking_, np.argsort(np.argsort(-expected)) + 1)
    scores, pvalues = etic_regression(X, y, rank_by="etic", **options)
    assert_allclose(scores, expected, rtol=3e-4)
    assert_allclose(pvalues, etic_regression(X, y, **options)[1], rtol=1e-3)
    labels = np.where(y > 0, "high", "low")
    best = SelectKBest(partial(etic_classif, rank_by="etic", **options), k=1)
    expected = [etic(x, labels, bandwidth_y=4, **options) for x in X.T]
    assert_allclose(best.fit(X, labels).scores_, expected, rtol=3e-4)


@pytest.mark.parametrize("n_levels", [5, 150, 300])
def test_a_category_is_ranked_by_its_own_etic(n_levels, rng):
    levels = np.arange(600) % n_levels
    X, y = pd.DataFrame({"level": pd.Categorical(levels)}), rng.normal(levels % 2)
    score = ETICSelector(1, rank_by="etic").fit(X, y).scores_[0]
    assert score == pytest.approx(etic(X, y, 0.25, marginals="rank"), rel=3e-4)


@pytest.mark.parametrize("strategy", ["marginal", "nonredundant"])
def test_ranking_by_etic_decides_the_selection(strategy, rng):
    """Both columns are clear. The category explains more, but its kernel is nearly
    diagonal, which keeps its ETIC low."""
    levels, x = rng.integers(30, size=900), rng.normal(size=900)
    X = pd.DataFrame({"level": pd.Categorical(levels), "x": x})
    y = 1.5 * (levels % 3) + x
    for rank_by, column in (("evidence", 0), ("etic", 1)):
        options = {"strategy": strategy, "rank_by": rank_by, "n_resamples": 2}
        selector = ETICSelector(1, bandwidth_x=1, **options).fit(X, y)
        assert selector.get_support()[column] and selector.stability_[column] == 1


@pytest.mark.parametrize("name", ["blocks", "given", "groups", "sample_weight"])
def test_ranking_by_etic_refuses_what_etic_cannot_allow_for(name):
    X, y = dependent("normal", 120, 1)
    with pytest.raises(ValueError, match="rank_by='evidence'"):
        ETICSelector(1, rank_by="etic").fit(X, y, **{name: np.arange(120) % 40 + 1})
    with pytest.raises(ValueError, match="rank_by must be"):
        etic_regression(X, y, rank_by="ETIC")
