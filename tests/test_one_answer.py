"""One pair of columns gets one answer, whichever way it comes in."""

import dataclasses
import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import f_oneway, rankdata
from sklearn.exceptions import NotFittedError
from support import close

import sketic
from sketic import (
    AdaptiveTest,
    ConditionalTest,
    ETICSelector,
    ETICTest,
    HSICTest,
    MutualIndependenceTest,
    TimeSeriesTest,
    etic_regression,
    etic_test,
    independence_test,
    ksample_test,
    pairwise_etic,
)
from sketic._utils import limits

N = 500
QUICK = {"n_permutations": 99, "random_state": 0}
KINDS = {
    "number": lambda v: v,
    "skewed": np.exp,
    "rounded": lambda v: v.round(1),
    "rating": lambda v: v.round().clip(-2, 2),
    "flag": lambda v: 1.0 * (v > 0.5),
    "mostly zero": lambda v: (v - 0.3).clip(0),
    "category": lambda v: np.array(list("cadbe"))[np.digitize(v, [-1, -0.3, 0, 1])],
}
SHAPES = {
    "none": lambda x, noise: noise,
    "weak": lambda x, noise: 0.35 * x + noise,
    "strong": lambda x, noise: x + 0.5 * noise,
    "bend": lambda x, noise: x**2 - 1 + 0.6 * noise,
    "spread": lambda x, noise: noise * np.exp(0.6 * x),
}
CONTAINERS = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "objects": lambda columns: pd.DataFrame(columns).to_numpy(object),
}


def every_answer(x, y, container, rng):
    """Each entry point's effect size and p-value."""
    wrap, other = CONTAINERS[container], rng.normal(size=len(x))
    X, blocks = wrap({"x": x}), rng.integers(5, size=len(x))
    answers = {}
    for name, design in (
        ("", {}),
        (", blocks", {"blocks": blocks}),
        (", given", {"given": rng.normal(size=len(x))}),
        (", groups", {"groups": rng.integers(len(x) // 3, size=len(x))}),
    ):
        result = independence_test(X, y, **design, **QUICK)
        answers[f"test{name}"] = result.corrected_effect_size, result.pvalue
        table = wrap({"other": other, "x": x})
        results = ETICSelector(1).fit(table, y, **design).results_
        answers[f"selector{name}"] = results["effect_size"][1], results["pvalue"][1]
        matrices = pairwise_etic(wrap({"x": x, "y": y}), return_pvalues=True, **design)
        answers[f"matrix{name}"] = [np.asarray(each)[0, 1] for each in matrices]
    result = independence_test(y, X, **QUICK)
    answers["test, turned"] = result.corrected_effect_size, result.pvalue
    test = TimeSeriesTest().fit(X, y)
    answers["series"] = test.corrected_effect_size_, test.pvalue_
    return answers


@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    *map(st.sampled_from, map(list, (KINDS, KINDS, SHAPES, CONTAINERS))),
    st.integers(0, 99),
)
@pytest.mark.filterwarnings("ignore:Whole rows repeat")
def test_every_entry_point_agrees(x_kind, y_kind, shape, container, seed):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, N))
    x, y = KINDS[x_kind](x), KINDS[y_kind](SHAPES[shape](x, noise))
    answers = every_answer(x, y, container, rng)
    sizes, pvalues = np.transpose(list(answers.values()))
    assert np.abs(sizes - sizes[0]).max() < 0.03, answers
    plain = [answers[name][0] for name in ("selector", "matrix", "test, turned")]
    assert_allclose(plain, sizes[0], atol=2e-3)
    if sizes[0] > 0.06:
        assert pvalues.max() <= 0.01, answers
    elif shape == "none":
        assert pvalues.min() > 1e-4, answers
    # The container and the order of the columns change nothing at all.
    turned = pairwise_etic(pd.DataFrame({"y": y, "x": x}), return_pvalues=True)
    assert [each.iloc[0, 1] for each in turned] == close(answers["matrix"])
    result = independence_test(pd.Series(x), list(y), **QUICK)
    assert (result.corrected_effect_size, result.pvalue) == close(answers["test"])


def test_the_effect_size_is_the_correlation_of_two_balanced_kernels(rng):
    def kernel(values):
        places = rankdata(values) / len(values)
        distances = np.subtract.outer(places, places) ** 2
        matrix = np.exp(-distances / np.median(distances))
        for _ in range(100):  # Sinkhorn's balancing
            scales = matrix.mean(axis=0) ** -0.5
            matrix *= np.outer(scales, scales)
        return (matrix - 1)[~np.eye(len(values), dtype=bool)]

    x, noise = rng.normal(size=(2, 1000))
    for y in (x + noise, x**2 + noise / 3, noise, -x):
        expected = max(np.corrcoef(kernel(x), kernel(y))[0, 1], 0)
        size = independence_test(x, y, **QUICK).corrected_effect_size
        assert size == pytest.approx(expected, abs=0.004)


def test_an_interaction_has_an_effect_size(rng):
    X = rng.integers(2, size=(600, 2))
    y, z = X[:, 0] ^ X[:, 1], rng.normal(size=600)
    size = independence_test(X, y, **QUICK).corrected_effect_size
    assert size > 0.2
    adjusted = independence_test(X, y, given=z).corrected_effect_size
    assert adjusted == pytest.approx(size, abs=0.03)


def test_wide_data_gives_its_effect_size_from_some_rows(rng, monkeypatch):
    X = rng.normal(size=(3000, 1)) + rng.normal(size=(3000, 12))
    y, order = X[:, 0] + rng.normal(size=3000), rng.permutation(3000)
    whole = independence_test(X, y, n_permutations=9)
    monkeypatch.setattr(limits, "MOST_PRODUCTS_FOR_EFFECT", 0)
    part = independence_test(X, y, n_permutations=9)
    assert np.ptp(part.confidence_interval()) > 1.4 * np.ptp(
        whole.confidence_interval()
    )
    assert part.corrected_effect_size == pytest.approx(
        whole.corrected_effect_size, abs=0.06
    )
    shuffled = independence_test(X[order], y[order], n_permutations=9)
    assert shuffled.corrected_effect_size == close(part.corrected_effect_size)


def test_the_matrix_keeps_its_bandwidth_within_blocks(rng):
    x, noise = rng.uniform(-1, 1, (2, 800))
    X, blocks = np.c_[x, np.sin(12 * x) + noise / 4], rng.integers(4, size=800)
    narrow = pairwise_etic(X, 0.05)[0, 1]
    assert narrow > 3 * pairwise_etic(X)[0, 1]
    assert pairwise_etic(X, 0.05, blocks=blocks)[0, 1] == pytest.approx(
        narrow, abs=0.02
    )
    with pytest.warns(UserWarning, match="Leave bandwidth"):
        pairwise_etic(X, 0.05, given=noise)


def test_a_wide_category_is_about_as_clear_as_in_anova(rng):
    level = rng.integers(100, size=400)
    y = rng.normal(size=100)[level] * 0.7 + rng.normal(size=400)
    frame = pd.DataFrame({"level": level.astype(str), "y": y}).astype(
        {"level": "category"}
    )
    first, second = (
        pairwise_etic(each, return_pvalues=True)[1].iloc[0, 1]
        for each in (frame, frame.iloc[:, ::-1])
    )
    best = f_oneway(*(own for _, own in frame.groupby("level")["y"])).pvalue
    assert first == close(second) and np.log(first) < 0.55 * np.log(best)


TESTS = [AdaptiveTest, ETICTest, HSICTest, ConditionalTest, TimeSeriesTest]


@pytest.fixture
def pair(rng):
    x, noise = rng.normal(size=(2, 120))
    return pd.DataFrame({"dose": x}), pd.Series(x + noise, name="response")


@pytest.mark.parametrize("Test", [*TESTS, MutualIndependenceTest])
class TestTheRecord:
    def test_is_what_every_attribute_reads(self, Test, pair):
        test = Test().fit(pair[0].assign(other=pair[1] ** 3), pair[1])
        result = test.result_
        for name in ("statistic", "pvalue", "null", "method", "corrected_effect_size"):
            assert getattr(test, f"{name}_") == getattr(result, name)
        assert repr(result) == str(result) == test.summary()
        assert result.n_samples == 120 and "<table>" in result._repr_html_()
        assert pickle.loads(pickle.dumps(test)).summary() == test.summary()
        assert (result.statistic > result.critical_value) == (result.pvalue <= 0.05)
        with pytest.raises(dataclasses.FrozenInstanceError):
            result.pvalue = 1
        if result.null_distribution is not None:
            floor = 1 / (len(result.null_distribution) + 1)
            assert (result.pvalue < floor) == (result.null == "tail")
            assert not result.null_distribution.flags.writeable
        if result.results:
            test.results_["pvalue"][:] = 7
            assert test.results_["pvalue"].min() == result.pvalue

    def test_is_gone_after_a_fit_that_fails(self, Test, pair):
        X, y = pair[0].assign(other=pair[1]), pair[1]
        test = Test().fit(X, y)
        with pytest.raises(ValueError, match="NaN"):
            test.fit(X.shift(), y)
        with pytest.raises(NotFittedError):
            test.summary()
        assert not hasattr(test, "pvalue_") and not hasattr(test, "n_features_in_")


def test_a_selector_that_fails_has_no_results(pair):
    selector = ETICSelector(1).fit(*pair)
    with pytest.raises(ValueError, match="NaN"):
        selector.fit(pair[0], pair[1].shift())
    assert not hasattr(selector, "results_") and not hasattr(selector, "scores_")


def test_the_views_report_no_search(pair):
    test = AdaptiveTest(**QUICK).fit(*pair)
    assert (
        " and ".join(test.best_params_.values())
        == test.results_["test"][test.best_index_]
    )
    with pytest.raises(AttributeError, match="compared views"):
        _ = test.best_estimator_


FINDINGS = {
    "response rises as dose rises": lambda x, e: x + e / 2,
    "response falls as dose rises": lambda x, e: e / 2 - x,
    "response is higher at both ends of dose": lambda x, e: x**2 + e,
    "response is higher in the middle of dose": lambda x, e: e - x**2,
    "response spreads out as dose rises": lambda x, e: e * np.exp(x / 2),
    "response narrows as dose rises": lambda x, e: e * np.exp(-x / 2),
    "response rises and falls along dose": lambda x, e: np.sin(5 * x) + e / 2,
    "dose is higher where response is 'yes'": lambda x, e: np.where(
        x + e > 0, "yes", "no"
    ),
}


@pytest.mark.parametrize("finding", FINDINGS)
def test_a_finding_says_what_a_plot_would_show(finding, rng):
    x, noise, age = rng.normal(size=(3, 800))
    X, y = (
        pd.DataFrame({"dose": x}),
        pd.Series(FINDINGS[finding](x, noise), name="response"),
    )
    assert independence_test(X, y, **QUICK).finding == finding
    adjusted = independence_test(X, y, given=pd.Series(age, name="age"))
    assert adjusted.finding == f"{finding}, allowing for age"
    assert TimeSeriesTest().fit(X, y).result_.finding == finding
    results = adjusted.results
    is_plain = results["finding"] == "no evidence of dependence"
    assert (is_plain == (results["pvalue"] > 0.05)).all()


@pytest.mark.parametrize("design", ["none", "blocks", "given", "groups"])
def test_the_selector_gives_each_direction(design, rng):
    y, noise = rng.normal(size=900), rng.normal(size=(6, 900))
    options = {
        "blocks": np.arange(900) % 3,
        "given": noise[5],
        "groups": np.arange(900) // 2,
    }
    options = {design: options[design]} if design in options else {}
    X = pd.DataFrame(
        {
            "rises": y + noise[0],
            "falls": 1.0 * (y + noise[1] < 0),
            "bends": rng.choice([-1, 1], 900) * np.exp(y / 2 + noise[2] / 4),
            "spread": np.abs(y) + noise[3] / 2,
            "high where b": np.where(
                y + noise[4] > 0.5, "b", rng.choice(["a", "c"], 900)
            ),
            "high where missing": np.where(y + noise[0] > 1, np.nan, noise[1]),
            "": np.zeros(900),
        }
    )
    results = ETICSelector(1).fit(X, y, **options).results_
    assert results["direction"].tolist() == list(X)
    assert results["n_missing"].tolist() == X.isna().sum().tolist()
    ward = np.where(np.abs(y) + noise[0] / 2 > 1, "a", "b")[:, None]
    assert ETICSelector(1).fit(ward, y, **options).results_["direction"] == "spread"
    classes = np.array(["low", "middle", "top"])[np.digitize(y, [-0.5, 0.5])]
    X = np.c_[y + noise[0], noise[1] - y, noise[2] - y**2, noise[3] * np.exp(y)]
    results = ETICSelector(1).fit(X, classes, **options).results_
    assert results["direction"].tolist() == ["top", "low", "middle", "spread"]


def test_k_beside_fdr_gets_a_message(pair):
    with pytest.warns(UserWarning, match="k=2 is not used") as caught:
        ETICSelector(k=2, fdr=0.05).fit(*pair)
    assert caught[0].filename == __file__


def test_many_classes_as_whole_numbers_get_a_message(rng):
    y = rng.permutation(np.arange(616) % 154)
    X = np.c_[rng.normal(size=(616, 5)), rng.normal(size=154)[y] + rng.normal(size=616)]
    with pytest.warns(UserWarning, match="154 consecutive.*target='classes'"):
        ETICSelector(1).fit(X, y)
    assert ETICSelector(1, target="classes").fit(X, y).get_support()[5]
    ETICSelector(1).fit(X, rng.geometric(0.02, 616))  # counts get none


def test_a_new_level_in_one_sample_is_found(rng):
    def sample(n):
        return pd.DataFrame(
            {
                "number": rng.normal(size=n),
                "count": rng.poisson(3, n),
                "flag": rng.random(n) < 0.3,
                "kind": rng.choice(list("abcd"), n).astype(object),
            }
        )

    for _ in range(5):
        first, second = sample(300), sample(200)
        second.loc[rng.choice(200, 20, replace=False), "kind"] = "new"
        result = ksample_test(first, second, **QUICK)
        assert result.pvalue <= 0.02 and "'new'" in result.finding


@pytest.mark.parametrize(
    ("function", "Tests"),
    [
        (independence_test, [AdaptiveTest, ConditionalTest]),
        (etic_test, [ETICTest]),
    ],
)
def test_a_function_shows_its_tests_parameters(function, Tests):
    parameters = inspect.signature(function).parameters
    assert all(each.kind != each.VAR_KEYWORD for each in parameters.values())
    for Test in Tests:
        for name, default in Test().get_params().items():
            assert parameters[name].default == default


@pytest.mark.parametrize("design", ["blocks", "given", "groups", "sample_weight"])
def test_the_score_functions_take_what_the_selector_takes(design, rng):
    X, values = rng.normal(size=(200, 4)), rng.integers(1, 41, 200)
    y, options = (
        X[:, 0] + rng.normal(size=200),
        {design: values / (design == "given" or 1)},
    )
    scores, pvalues = etic_regression(X, y, **options)
    selector = ETICSelector(1).fit(X, y, **options)
    assert scores == close(selector.scores_) and pvalues == close(selector.pvalues_)


class TestEachTestTakesItsDesign:
    @pytest.fixture
    def sites(self, rng):
        """Unrelated within 40 sites, but not between them."""
        site = rng.permutation(np.arange(240) % 40)
        x, y = 2 * rng.normal(size=40)[site] + rng.normal(size=(2, 240))
        return x[:, None], y, site

    @pytest.mark.parametrize("Test", TESTS[:4])
    @pytest.mark.parametrize("name", ["blocks", "given"])
    def test_sites(self, Test, name, sites):
        X, y, site = sites
        test = Test(**QUICK).fit(X, y, **{name: site.astype(str)})
        assert test.pvalue_ > 0.01 >= Test(**QUICK).fit(X, y).pvalue_
        assert test.score(X, y, **{name: site.astype(str)}) < 4
        with pytest.raises(ValueError, match=f"needs {name}"):
            test.score(X, y)

    @pytest.mark.parametrize("Test", [ETICTest, HSICTest])
    def test_groups_are_exchanged_whole(self, Test, sites):
        X, y, site = sites
        whole = Test(permute="whole", **QUICK).fit(X, y, blocks=site)
        assert Test(**QUICK).fit(X, y, groups=site).summary() == whole.summary()
        with pytest.raises(ValueError, match="ConditionalTest takes any given"):
            Test().fit(X, y, given=y + X[:, 0])

    @pytest.mark.parametrize("name", ["given", "groups"])
    def test_the_recommended_test_is_the_function(self, name, sites, rng):
        X, y, site = sites
        design = {name: site if name == "groups" else rng.normal(size=240)}
        expected = independence_test(X, y, **design)
        assert AdaptiveTest().fit(X, y, **design).pvalue_ == close(expected.pvalue)

    def test_many_variables(self, sites, rng):
        X, y, site = sites
        test, table = MutualIndependenceTest(**QUICK), np.c_[X, y, rng.normal(size=240)]
        assert test.fit(table, blocks=site).pvalue_ > 0.01 >= test.fit(table).pvalue_
        table[:, 2] += table[:, 0]
        assert test.fit(table, given=site.astype(str)).results_["variables"][0] == [
            0,
            2,
        ]


@pytest.mark.parametrize("Test", [*TESTS[:4], MutualIndependenceTest, ETICSelector])
def test_the_design_can_be_routed(Test):
    with sklearn.config_context(enable_metadata_routing=True):
        test = (
            Test()
            .set_fit_request(blocks=True, given=True)
            .set_score_request(given=True)
        )
        assert test.get_metadata_routing().fit.requests["given"] is True


def test_no_public_function_hides_its_options():
    for function in (ksample_test, sketic.causal.pvalue, sketic.causal.pgmpy_test):
        parameters = inspect.signature(function).parameters.values()
        assert all(each.kind != each.VAR_KEYWORD for each in parameters)
