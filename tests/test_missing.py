"""``nan_policy``, at every entry point."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import assert_close, assert_level, close

from sketic import (
    AdaptiveTest,
    ConditionalTest,
    ETICSelector,
    ETICTest,
    HSICTest,
    MutualIndependenceTest,
    TimeSeriesTest,
    causal,
    etic_classif,
    etic_regression,
    independence_test,
    ksample_test,
    pairwise_etic,
)

QUICK = {"n_permutations": 99, "random_state": 0}
TESTS = [AdaptiveTest, ETICTest, HSICTest, ConditionalTest]


@pytest.fixture
def frame(rng):
    """Every column lacks its own tenth of the rows."""
    n, a = 300, rng.normal(size=300)
    frame = pd.DataFrame(
        {
            "a": a,
            "b": a + rng.normal(size=n),
            "c": rng.choice(list("pqr"), n),
            "y": a / 2 + rng.normal(size=n),
            "given": rng.normal(size=n),
            "blocks": rng.choice(list("uvw"), n),
            "groups": rng.integers(80, size=n),
            "sample_weight": rng.uniform(1, 3, n),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.1)


def assert_same_result(first, second):
    for name in ("statistic", "pvalue", "corrected_effect_size"):
        assert getattr(first, name) == close(getattr(second, name))
    assert first.n_samples == second.n_samples


@pytest.mark.parametrize("Test", [*TESTS, TimeSeriesTest, MutualIndependenceTest])
def test_tests_refuse_missing_values_by_default(Test, frame):
    with pytest.raises(ValueError, match=r"column 'a' of X contains NaN.*nan_policy"):
        Test().fit(frame[["a", "b"]], frame["y"].fillna(0))
    with pytest.raises(ValueError, match="nan_policy must be one of"):
        Test(nan_policy="drop").fit(frame[["a", "b"]], frame["y"])


@pytest.mark.parametrize("Test", TESTS)
def test_omitting_is_dropping_the_rows(Test, frame):
    complete = frame.dropna(subset=["a", "c", "y", "blocks"])
    omitted, dropped = (
        Test(nan_policy=policy, **QUICK).fit(own[["a", "c"]], own.y, blocks=own.blocks)
        for policy, own in (("omit", frame), ("raise", complete))
    )
    assert_same_result(omitted.result_, dropped.result_)
    assert omitted.result_.n_omitted == len(frame) - len(complete)
    assert (
        f"{len(complete)} ({len(frame) - len(complete)} with missing"
        in omitted.summary()
    )
    assert np.isfinite(omitted.score(frame[["a", "c"]], frame.y, blocks=frame.blocks))


@pytest.mark.parametrize("name", ["given", "groups", "sample_weight"])
def test_a_row_that_lacks_its_design_is_omitted(name, frame):
    complete = frame.dropna(subset=["a", "y", name])
    assert_same_result(
        independence_test(frame.a, frame.y, nan_policy="omit", **{name: frame[name]}),
        independence_test(complete.a, complete.y, **{name: complete[name]}),
    )


@pytest.mark.parametrize("name", ["given", "blocks", "groups", "sample_weight"])
def test_a_missing_confounder_is_never_a_value(name, frame):
    X, y, design = frame[["a"]], frame.y.fillna(0), {name: frame[name]}
    with pytest.raises(ValueError, match=f"{name} contains NaN.*'omit'"):
        ETICSelector(1).fit(X, y, **design)
    with pytest.raises(ValueError, match=f"{name} contains NaN.*'omit'"):
        independence_test(X, y, nan_policy="value", **design)


def test_pipelines_and_distances_follow_the_rows(frame):
    X, complete = frame[["a", "b"]].fillna(0), frame.y.notna().to_numpy()
    test = AdaptiveTest([make_pipeline(StandardScaler(), HSICTest())], **QUICK)
    expected = test.fit(X[complete], frame.y[complete]).result_
    assert_same_result(
        test.set_params(nan_policy="omit").fit(X, frame.y).result_, expected
    )
    distances = np.abs(np.subtract.outer(X.a.to_numpy(), X.a.to_numpy()))
    test = HSICTest(metric_x="precomputed", **QUICK)
    expected = test.fit(distances[complete][:, complete], frame.y[complete]).result_
    test.set_params(nan_policy="omit")
    assert_same_result(test.fit(distances, frame.y).result_, expected)


def test_the_mutual_test_omits_by_its_own_variables(frame):
    test = MutualIndependenceTest(["a", "b", "c"], nan_policy="omit", **QUICK)
    result = test.fit(frame).result_
    assert_same_result(result, test.fit(frame[["a", "b", "c"]].dropna()).result_)


def test_a_series_omits_a_row_but_keeps_its_step(rng):
    x, noise = rng.normal(size=(2, 400))
    X, y = pd.DataFrame({"x": x}), pd.Series(np.roll(x, 2) + noise)
    X, y = X.mask(rng.random((400, 1)) < 0.1), y.mask(rng.random(400) < 0.1)
    test = TimeSeriesTest(3, nan_policy="omit").fit(X, y)
    assert test.best_lag_ == 2
    assert test.result_.n_samples == (X.x.notna() & y.notna()).sum()
    dates = pd.date_range("2020-01-01", periods=400)
    X, y = X.set_axis(dates), y.set_axis(dates)
    dropped = TimeSeriesTest(3).fit(X.dropna(), y.dropna())
    assert test.fit(X, y).statistic_ == pytest.approx(dropped.statistic_, rel=0.1)


def test_too_few_complete_rows_name_the_column(frame):
    X = frame[["a", "b"]].assign(b=np.nan)
    with pytest.raises(ValueError, match=r"Only 0 of the 300 rows.*'b'"):
        independence_test(X, frame.y, nan_policy="omit")


@pytest.mark.parametrize("Test", [*TESTS, TimeSeriesTest])
@pytest.mark.parametrize("is_text", [False, True])
def test_a_missing_value_can_be_the_signal(Test, is_text, rng):
    x, y = rng.normal(size=(2, 200))
    x = pd.Series(np.where(x > 0, "up", "down") if is_text else x).mask(y > 0.5)
    options = {} if Test is TimeSeriesTest else QUICK
    test = Test(nan_policy="value", **options)
    assert test.fit(x.to_frame(), y).pvalue_ <= 0.01
    assert test.result_.finding is None or "is missing" in test.result_.finding
    assert test.fit(y[:, None], x).pvalue_ <= 0.01
    assert test.set_params(nan_policy="omit").fit(x.to_frame(), y).pvalue_ > 0.001


@pytest.mark.parametrize("is_given", [False, True])
def test_the_level_holds_with_missing_values_as_values(is_given, rng):
    def pvalue():
        z = rng.normal(size=150)
        x, y = is_given * z + rng.normal(size=(2, 150))
        x[z + rng.normal(size=150) > 1], y[rng.random(150) < 0.2] = np.nan, np.nan
        design = {"given": z} if is_given else {}
        options = {"nan_policy": "value", "n_permutations": 39, "random_state": rng}
        return independence_test(x, y, **design, **options).pvalue

    assert_level([pvalue() for _ in range(100)])


def test_other_metrics_cannot_take_them(frame):
    test = HSICTest(metric_x="cityblock", nan_policy="value")
    with pytest.raises(ValueError, match="cannot measure a missing value"):
        test.fit(frame[["a", "b"]], frame.y)


def test_samples_that_lack_different_shares_differ(rng):
    first, second = rng.normal(size=(2, 200))
    second[rng.random(200) < 0.2] = np.nan
    result = ksample_test(first, second, **QUICK)
    assert result.pvalue <= 0.01 and "missing" in result.finding
    assert ksample_test(first, second, nan_policy="omit", **QUICK).pvalue > 0.01
    with pytest.raises(ValueError, match="sample 2 contains NaN"):
        ksample_test(first, second, nan_policy="raise")


def test_the_plain_plug_in_omits(frame):
    complete = frame.dropna(subset=["a", "y", "given"])
    expected = causal.pvalue(complete.a, complete.y, complete.given)
    assert causal.pvalue(frame.a, frame.y, frame.given) == close(expected)


class TestTheMatrix:
    @pytest.mark.parametrize("design", [None, "blocks", "given"])
    def test_gives_each_pair_its_complete_rows(self, design, frame):
        def matrices(own, columns):
            options = {design: own[design]} if design else {}
            wanted = {"return_pvalues": True, "return_counts": True}
            return pairwise_etic(own[columns], **options, **wanted)

        whole = matrices(frame, ["a", "b", "c", "y"])
        for pair in (["a", "y"], ["c", "b"]):
            alone = matrices(frame.dropna(subset=pair + [design] * bool(design)), pair)
            first, second = ([m.loc[*pair] for m in each] for each in (whole, alone))
            if design == "blocks":  # its null is sampled, from either of the two sides
                assert first.pop(1) == pytest.approx(second.pop(1), rel=0.5)
            assert first == close(second)

    def test_does_not_link_columns_that_lack_the_same_rows(self, rng):
        X = np.c_[rng.integers(2, size=(400, 2)), rng.normal(size=400)]
        X[300:, :2] = np.nan
        effects, pvalues = pairwise_etic(X, return_pvalues=True)
        assert effects[0, 1] < 0.04 and pvalues[0, 1] > 1e-3
        assert pairwise_etic(X, nan_policy="value")[0, 1] > 0.15
        assert_close(pairwise_etic(sparse.csr_array(X)), effects)
        with pytest.raises(ValueError, match="NaN"):
            pairwise_etic(X, nan_policy="raise")

    @pytest.mark.parametrize("given", [None, np.linspace(0, 1, 60)])
    def test_leaves_a_pair_without_rows_untested(self, given, rng):
        X = rng.normal(size=(60, 3))
        X[:30, 0] = X[30:, 1] = np.nan
        wanted = {"return_pvalues": True, "return_counts": True}
        effects, pvalues, counts = pairwise_etic(X, given=given, **wanted)
        assert (effects[0, 1], pvalues[0, 1], counts[0, 1], counts[0, 2]) == (
            0,
            1,
            0,
            30,
        )


class TestTheSelector:
    @pytest.mark.parametrize("design", [None, "blocks", "given", "groups"])
    def test_omits_for_each_column(self, design, frame):
        def results(own, columns, policy):
            options = {design: own[design]} if design else {}
            selector = ETICSelector(1, nan_policy=policy)
            return selector.fit(own[columns], own.y, **options).results_

        whole = results(frame, ["a", "b", "c"], "omit")
        for place, column in enumerate("abc"):
            complete = frame.dropna(subset=[column, "y"] + [design] * bool(design))
            alone = results(complete, [column], "raise")
            assert whole["n_samples"][place] == len(complete)
            for name in ("pvalue", "effect_size", "explained"):
                assert whole[name][place] == close(alone[name][0])

    @pytest.mark.parametrize(
        "strategy", ["marginal", "nonredundant", "conditional", "joint"]
    )
    def test_omitting_ignores_where_values_are_missing(self, strategy, rng):
        X, noise = rng.normal(size=(400, 3)), rng.normal(size=400)
        y = X[:, 0] / 2 + noise
        X[y > 0.8, 1] = np.nan
        selector = ETICSelector(1, strategy=strategy, nan_policy="omit").fit(X, y)
        assert selector.get_support()[0] and selector.score(X, y) > 3
        assert ETICSelector(1).fit(X, y).get_support()[1]

    def test_needs_a_target_unless_it_omits(self, frame):
        with pytest.raises(ValueError, match=r"y contains NaN.*'omit'"):
            ETICSelector(1).fit(frame[["a", "b"]], frame.y)
        with pytest.raises(ValueError, match="'a' of X contains NaN"):
            etic_classif(frame[["a"]], frame.c.fillna("p"), nan_policy="raise")
        X = frame[["a", "b"]].assign(b=np.nan)
        assert etic_regression(X, frame.y, nan_policy="omit")[1][1] == 1
