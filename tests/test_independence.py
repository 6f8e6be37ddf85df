"""The independence tests: their nulls, blocks, scores and searches."""

import itertools

import numpy as np
import pandas as pd
import pytest
import sklearn
from reference import draw, level_bound
from scipy.stats import permutation_test
from sklearn.datasets import load_iris
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import drawn_orders

from sketic import AdaptiveTest, ETICSelector, ETICTest, HSICTest, etic, etic_test, hsic
from sketic._null.asymptotic import ChiSquares
from sketic._null.exchange import Orders, scheme_of
from sketic._utils import limits

PLAIN = [(ETICTest, etic), (HSICTest, hsic)]
ALL = [ETICTest, HSICTest, AdaptiveTest]
FOLDS = KFold(3, shuffle=True, random_state=0)


def noisy_line(n, width=1, slope=1.0, seed=0):
    X, noise = np.random.default_rng(seed).normal(size=(2, n, width))
    return X, slope * X + noise


@pytest.mark.parametrize(("Test", "statistic"), PLAIN)
@pytest.mark.parametrize(
    ("kind", "n", "width", "bandwidth"),
    [
        ("normal", 90, 1, 0.25),
        ("normal", 70, 2, 1),
        ("normal", 70, 8, 1),
        ("normal", 30, 768, 1),
        ("tied", 80, 1, 1),
        ("binary", 40, 1, 1),
        ("cauchy", 25, 1, 1),
    ],
)
def test_null_is_the_statistic_on_permuted_rows(
    Test, statistic, kind, n, width, bandwidth, monkeypatch
):
    X, y = draw(kind, (2, n, width), np.random.default_rng(1))
    monkeypatch.setattr(limits, "LEAST_COST_FOR_BRACKET", np.inf)
    test = Test(bandwidth, n_permutations=99, early_stopping=False, random_state=0)
    test.fit(X, y)
    orders = drawn_orders(test, X, y)
    exact = np.array([statistic(X, y[order], bandwidth, tol=1e-8) for order in orders])
    observed = statistic(X, y, bandwidth, tol=1e-8)
    assert test.statistic_ == pytest.approx(observed, 1e-4)
    assert np.abs(test.null_distribution_ - exact).max() < 0.02 * exact.std()
    assert test.pvalue_ == (1 + (exact >= observed * (1 - 1e-6)).sum()) / 100


@pytest.mark.parametrize("Test", ALL)
@pytest.mark.parametrize("alpha", [0.001, 0.05, 0.3])
def test_critical_value_agrees_with_the_pvalue(Test, alpha):
    for seed in range(6):
        test = Test(n_permutations=39, alpha=alpha, random_state=seed)
        test.fit(*noisy_line(30, slope=0.4, seed=seed))
        assert (test.statistic_ > test.critical_value_) == (test.pvalue_ <= alpha)


def test_few_rows_are_enumerated():
    x, y = (side[:, 0] for side in noisy_line(5))
    expected = permutation_test(
        (y,), lambda y: etic(x, y), permutation_type="pairings", alternative="greater"
    )
    result = etic_test(x, y)
    assert result.pvalue == pytest.approx(expected.pvalue)
    assert len(result.null_distribution) == 120
    assert tuple(result) == (result.statistic, result.pvalue)


def planned(blocks, permute, count):
    keys = np.random.default_rng(0).integers(9, size=(2, len(blocks)))
    return Orders.plan(scheme_of(len(blocks), blocks, permute), keys, count, 0)


@pytest.mark.parametrize(("permute", "count"), [("within", 8), ("whole", 6)])
def test_blocks_are_enumerated(permute, count):
    blocks = np.array([0, 1, 2, 2, 1, 0])
    orders = planned(blocks, permute, 999).take(0, count - 1)
    assert len({*map(tuple, orders), tuple(range(6))}) == count
    test = ETICTest(permute=permute).fit(*noisy_line(6), blocks=blocks)
    assert (test.null_, len(test.null_distribution_)) == ("enumeration", count)


def test_drawn_orders_respect_blocks():
    blocks = np.random.default_rng(0).permutation(np.arange(60) % 12)
    within = planned(blocks, "within", 40).take(0, 40)
    assert (blocks[within] == blocks).all()
    whole = planned(blocks, "whole", 40).take(0, 40)
    for order in itertools.chain(within, whole):
        assert sorted(order) == list(range(60))
        assert len(set(zip(blocks, blocks[order], strict=True))) == 12
    assert len({*map(tuple, within), *map(tuple, whole)}) == 80


@pytest.mark.parametrize("Test", ALL)
@pytest.mark.parametrize("kind", ["normal", "tied"])
def test_level(Test, kind):
    rng = np.random.default_rng(0)
    pvalues = [
        Test(n_permutations=19, random_state=seed)
        .fit(*draw(kind, (2, 20, 1), rng))
        .pvalue_
        for seed in range(200)
    ]
    assert 0.1 < np.mean(np.array(pvalues) <= 0.2) < level_bound(0.2, 200)


@pytest.mark.parametrize("Test", [ETICTest, HSICTest])
def test_level_with_coarse_solves(Test, monkeypatch, quick_form):
    monkeypatch.setattr(limits, "LEAST_COST_FOR_COARSE_NULL", 0)
    rng = np.random.default_rng(0)
    test = Test(4, 4, n_permutations=199, random_state=rng)
    samples = draw("sparse", (300, 2, 30, 1), rng)
    pvalues = np.array([test.fit(*sample).pvalue_ for sample in samples])
    assert 0.1 < np.mean(pvalues <= 0.2) < level_bound(0.2, 300)
    assert np.mean(pvalues <= 0.01) < level_bound(0.01, 300)


@pytest.mark.parametrize("Test", ALL)
def test_blocks_remove_a_confounder(Test):
    site = np.arange(120) % 4
    X, y = noisy_line(120, slope=0) + 2.0 * site[:, None]
    test = Test(n_permutations=199, random_state=0)
    assert test.fit(X, y).pvalue_ <= 0.005
    assert test.fit(X, y, blocks=np.array(list("abcd"))[site]).pvalue_ > 0.05
    assert test.fit(X, y + 2 * X, blocks=site).pvalue_ <= 0.005
    with pytest.raises(ValueError, match="fitted with blocks"):
        test.score(X, y)


def test_default_test_finds_an_effect_against_the_confounder():
    site = np.arange(120) % 4
    X, y = noisy_line(120, slope=-1) + 3.0 * site[:, None]
    assert AdaptiveTest(random_state=0).fit(X, y, blocks=site).pvalue_ < 0.01


@pytest.mark.parametrize("Test", ALL)
def test_repeated_measures(Test):
    subject = np.arange(60) // 5
    X, y = (side[subject] for side in noisy_line(12, slope=0, seed=3))
    X = X + 0.01 * noisy_line(60)[0]
    with pytest.raises(ValueError, match=r"y is constant within.*'whole'"):
        Test().fit(X, y, blocks=subject)
    test = Test(permute="whole", n_permutations=199, random_state=0)
    with pytest.warns(UserWarning, match="For repeated measures"):
        assert test.fit(X, y).pvalue_ < 0.02
    assert test.fit(X, y, blocks=subject).pvalue_ > 0.02
    assert test.fit(X[1:], y[1:], blocks=subject[1:]).pvalue_ > 0.02
    with pytest.raises(ValueError, match="blocks of one size"):
        test.fit(X[1:10], X[1:10], blocks=subject[1:10])


@pytest.mark.parametrize(
    "make",
    [lambda: ETICTest(n_permutations=0, random_state=0), lambda: ETICSelector(1)],
)
@pytest.mark.parametrize("route", ["search", "pipeline", "pipeline in search"])
def test_blocks_are_routed(make, route):
    site = np.arange(180) % 3
    X, y = noisy_line(180, slope=0) + 3.0 * site[:, None]
    with sklearn.config_context(enable_metadata_routing=True):
        model = make().set_fit_request(blocks=True).set_score_request(blocks=True)
        name = "bandwidth_x"
        if "pipeline" in route:
            model = make_pipeline(StandardScaler(), model)
            name = f"{model.steps[-1][0]}__{name}"

        def score(**metadata):
            if route == "pipeline":
                return model.fit(X, y, **metadata).score(X, y, **metadata)
            search = GridSearchCV(
                model, {name: [0.5, 2]}, cv=FOLDS, error_score="raise"
            )
            return search.fit(X, y, **metadata).best_score_

        assert score(blocks=site) < 4  # a null z-score, which is skewed
        assert score() > 10


@pytest.mark.parametrize("Test", [ETICTest, HSICTest])
def test_asymptotic_null_agrees_with_permutations(Test):
    X, y = noisy_line(300, slope=0.1, seed=2)
    options = {"marginals": "rank", "regularization": 1.5, "random_state": 0}
    quick = Test(**options).fit(X, y)
    slow = Test(null="permutation", n_permutations=4999, **options).fit(X, y)
    assert (quick.null_, quick.null_distribution_) == ("asymptotic", None)
    assert quick.pvalue_ == pytest.approx(slow.pvalue_, rel=0.25)
    assert quick.critical_value_ == pytest.approx(slow.critical_value_, rel=0.08)
    assert quick.null_effect_size_ == pytest.approx(slow.null_effect_size_, rel=0.05)
    assert 0 < Test(**options).fit(X, X + y).pvalue_ < 1e-20


def test_auto_permutes_where_the_asymptotic_null_is_unsafe():
    X, y = noisy_line(300)
    rare = np.arange(300) < 6
    test = ETICTest(marginals="rank", n_permutations=19)
    assert test.fit(rare[:, None], rare[::-1]).null_ == "permutation"
    assert test.fit(X[:100], y[:100]).null_ == "tail"
    assert test.fit(np.hstack([X, y]), y).null_ == "tail"
    assert test.fit(X, y, blocks=np.arange(300) % 2).null_ == "tail"
    assert test.set_params(marginals="raw").fit(X, y).null_ == "tail"
    with pytest.raises(ValueError, match="does not hold with blocks"):
        ETICTest(null="asymptotic").fit(X, y, blocks=np.arange(300) % 2)


@pytest.mark.parametrize("degrees", [1, 5, 40])
def test_saddlepoint_tail(degrees):
    from scipy.stats import chi2

    values = chi2.isf([0.9, 0.3, 0.05, 1e-6, 1e-100], degrees)
    tails = ChiSquares.of(np.full(degrees, 0.5)).log_tail(values / 2)
    np.testing.assert_allclose(tails, chi2.logsf(values, degrees), atol=0.16)


@pytest.mark.parametrize("Test", ALL)
def test_classes_make_a_k_sample_test(Test):
    X, codes = load_iris(return_X_y=True)
    names = np.array(["setosa", "versicolor", "virginica"])[codes]
    forms = [
        names,
        names.tolist(),
        pd.Series(names),
        pd.Series(codes, dtype="category"),
    ]
    tests = [Test(n_permutations=49, random_state=0).fit(X, y) for y in forms]
    assert max(test.pvalue_ for test in tests) < 0.02
    np.testing.assert_allclose([t.statistic_ for t in tests], tests[0].statistic_, 1e-4)


def test_effect_size():
    X, y = noisy_line(80, 2)
    expected = etic(X, y) / np.sqrt(etic(X, X) * etic(y, y))
    test = ETICTest(n_permutations=0)
    assert test.fit(X, y).effect_size_ == pytest.approx(expected, 1e-3)
    assert test.pvalue_ is None
    assert test.fit(X, 3 * X).effect_size_ == pytest.approx(1, 1e-3)


def test_summary():
    test = ETICTest(random_state=0).fit(*noisy_line(50))
    text = test.summary()
    assert f"{test.statistic_:.4g}" in text and f"{test.effect_size_:.3f}" in text
    assert all(part in text for part in ("tail, beyond 999", "exact"))
    assert f"{test.pvalue_:.3g}" in text
    assert "best of" in AdaptiveTest([ETICTest()]).fit(*noisy_line(50)).summary()


def test_search_picks_the_scale_of_the_dependence():
    rng = np.random.default_rng(0)
    X, noise = rng.uniform(-1, 1, (300, 1)), rng.normal(size=300)
    grid = {"bandwidth_x": [0.05, 4]}
    search = GridSearchCV(ETICTest(n_permutations=0, random_state=0), grid, cv=FOLDS)
    fine = search.fit(X, np.sin(15 * X[:, 0]) + noise / 4).best_params_
    smooth = search.fit(X, X[:, 0] + noise).best_params_
    assert (fine["bandwidth_x"], smooth["bandwidth_x"]) == (0.05, 4)


def test_score_is_a_z_score():
    test = ETICTest(0.25, n_permutations=0, random_state=0).fit(*noisy_line(30))
    scores = [test.score(*noisy_line(30, slope=0, seed=seed)) for seed in range(150)]
    assert abs(np.mean(scores)) < 0.3
    assert 0.7 < np.std(scores) < 1.4


def test_constant_test_folds_score_zero():
    scores = cross_val_score(
        ETICTest(n_permutations=0), *load_iris(return_X_y=True), cv=3
    )
    assert scores.tolist() == [0, 0, 0]


def test_precomputed_input_cannot_be_searched():
    X, y = noisy_line(30)
    test = ETICTest(metric_x="precomputed", n_permutations=0)
    with pytest.raises(ValueError, match="not square"):
        cross_val_score(test, (X - X.T) ** 2, y, cv=FOLDS, error_score="raise")


@pytest.mark.parametrize(
    ("Test", "method"),
    [
        (ETICTest, "second_order"),
        (HSICTest, "kernel_features"),
        (AdaptiveTest, "views"),
    ],
)
def test_many_rows_take_a_method_that_is_linear(Test, method):
    X, noise = noisy_line(7000, 3, slope=0)
    test = Test(n_permutations=39, random_state=0).fit(X, noise + 0.2 * X**2)
    assert test.method_ == method and test.pvalue_ < 0.025


def test_memory_limit_counts_every_worker():
    X, y = noisy_line(200, 3)
    test = ETICTest(method="exact", memory_limit=0.006, n_permutations=9)
    assert test.fit(X, y).pvalue_ <= 0.1
    with pytest.raises(MemoryError, match="fewer rows or jobs"):
        test.set_params(n_jobs=4).fit(X, y)


def test_adaptive_with_one_candidate_is_that_test():
    X, y = noisy_line(40, slope=0.3)
    alone = ETICTest(random_state=0).fit(X, y)
    assert AdaptiveTest([ETICTest()], random_state=0).fit(X, y).pvalue_ == alone.pvalue_


def test_adaptive_results():
    X, y = noisy_line(60, slope=0.5)
    grid = {"bandwidth_x": [0.25, 4], "bandwidth_y": [1, 2]}
    test = AdaptiveTest([ETICTest(), HSICTest()], grid, random_state=0).fit(X, y)
    results = pd.DataFrame(test.results_)
    best = results.loc[results.z_score.idxmax()]
    assert len(results) == 8
    assert (best.params, best.pvalue) == (test.best_params_, test.pvalue_)
    assert results.pvalue.min() == test.pvalue_
    assert not hasattr(test.best_estimator_, "pvalue_")
    assert test.best_estimator_.fit(X, y).statistic_ == pytest.approx(
        best.statistic, 1e-4
    )


def test_adaptive_refits_a_pipeline_on_each_permutation():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(40, 300))), pd.Series(rng.normal(size=40))
    pipeline = make_pipeline(SelectKBest(f_regression, k=3), ETICTest(random_state=0))
    assert pipeline.fit(X, y)[-1].pvalue_ < 0.01  # y was seen twice
    test = AdaptiveTest([pipeline], n_permutations=39, random_state=0)
    assert test.fit(X, y).pvalue_ > 0.1
    assert test.fit(X, X[7] + y / 3).pvalue_ <= 0.025


def test_adaptive_gives_blocks_to_a_selector():
    site = np.arange(120) % 3
    confounded, effect, noise = np.random.default_rng(0).normal(size=(3, 120))
    X, y = np.column_stack([5 * site + confounded, effect + noise]), 5 * site + effect
    pipeline = make_pipeline(ETICSelector(1), ETICTest(marginals="block_rank"))
    test = AdaptiveTest([pipeline], n_permutations=19, random_state=0)
    assert test.fit(X, y, blocks=site).pvalue_ <= 0.05


def test_adaptive_allows_an_empty_selection():
    X, y = noisy_line(80, 3)
    pipeline = make_pipeline(ETICSelector(fdr=0.05), ETICTest())
    test = AdaptiveTest([pipeline], n_permutations=19, random_state=0)
    assert test.fit(X, y[:, 0]).pvalue_ == 0.05  # draws of 0 can have no tail


@pytest.mark.parametrize("n", [100, 600])
def test_adaptive_finds_a_fast_sine(n):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(n, 1))
    y = np.sin(50 * X[:, 0]) + rng.normal(size=n) / 3
    assert AdaptiveTest(n_permutations=199, random_state=0).fit(X, y).pvalue_ < 0.02


def test_adaptive_finds_dependence_in_a_small_column():
    rng = np.random.default_rng(0)
    age, income = rng.uniform(20, 70, 100), rng.lognormal(10, 0.5, 100)
    X, y = np.column_stack([income, age]), age + rng.normal(0, 15, 100)
    assert ETICTest(random_state=0).fit(X, y).pvalue_ > 0.05
    assert AdaptiveTest(random_state=0).fit(X, y).pvalue_ <= 0.001
