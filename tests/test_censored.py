"""Censored times as a target."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import sketic
from sketic import (
    AdaptiveTest,
    ConditionalTest,
    ETICSelector,
    censored,
    etic_regression,
    independence_test,
)
from sketic._input.survey import Survey
from sketic._residuals.risk_sets import RiskSets
from sketic.datasets import load_heart_failure

N = 500


def target(rng, log_risk=0.0, log_leaving=-1.0, n=N):
    time, limit = rng.exponential(size=(2, n))
    time, limit = time / np.exp(log_risk), limit / np.exp(log_leaving)
    return censored(np.minimum(time, limit), time <= limit)


@pytest.fixture
def table(rng):
    X = pd.DataFrame(rng.normal(size=(N, 4)), columns=["up", "ends", "leaves", "noise"])
    X["ward"] = rng.choice(list("abc"), N)
    log_risk = 0.6 * X["up"] + 0.5 * X["ends"] ** 2 + 1.0 * (X["ward"] == "b")
    return X, target(rng, log_risk, X["leaves"])


def risk_sets(y, strata=None):
    strata = np.zeros(len(y), int) if strata is None else strata
    return RiskSets(y["time"], y["event"], strata, Survey(len(y)))


class TestRiskSets:
    @pytest.mark.parametrize("digits", [8, 1])
    def test_a_balanced_flag_has_the_log_rank_statistic(self, digits, rng):
        flag = np.arange(N) % 2
        y = target(rng, 0.1 * flag)
        y["time"] = y["time"].round(digits)
        sets, x = risk_sets(y), np.float32(flag - 0.5)[None, None]
        sums, variances = sets.products(x, sets.residuals()[:1])
        groups = (y[flag == value] for value in (1, 0))
        data = (
            stats.CensoredData.right_censored(g["time"], ~g["event"]) for g in groups
        )
        expected = stats.logrank(*data).statistic
        assert sums.item() / variances.item() ** 0.5 == pytest.approx(
            expected, rel=0.01
        )

    def test_strata_have_their_own_residuals(self, rng):
        y, strata = target(rng), rng.integers(3, size=N)
        y["event"][strata == 1] = False
        scaled = risk_sets(y, strata).residuals()[0] * y["event"].mean() ** 0.5
        for stratum in range(3):
            own = y[strata == stratum]
            alone = risk_sets(own).residuals()[0] * own["event"].mean() ** 0.5
            np.testing.assert_allclose(scaled[strata == stratum], alone, atol=1e-9)

    def test_coxs_regression_finds_the_slopes(self, rng):
        features = rng.normal(size=(2, 5000)).astype(np.float32)
        y = target(rng, [1, -0.5] @ features, features[0], 5000)
        fitted = risk_sets(y).with_fitted_risks(features, np.ones(2))
        slopes = np.linalg.lstsq(features.T, np.log(fitted.risks))[0]
        np.testing.assert_allclose(slopes, [1, -0.5], atol=0.1)


@pytest.mark.parametrize("design", [None, "given", "blocks", "groups", "sample_weight"])
def test_what_affects_only_the_censoring_is_no_link(design, rng):
    z, noise = rng.normal(size=(2, N))
    options = {
        "given": z,
        "blocks": z > 0,
        "groups": np.arange(N) // 2,
        "sample_weight": rng.uniform(1, 3, N),
    }
    shared = {"given": np.abs(z), "blocks": 1.0 * (z > 0)}.get(design, 0 * z)
    options, pvalues = {design: options[design]} if design else {}, []
    for _ in range(20):
        x = shared + rng.permutation(noise)
        y = target(rng, 1.5 * shared, x)
        pvalues.append(independence_test(x, y, **options).pvalue)
    assert min(pvalues) > 1e-3 and 0.25 < np.mean(pvalues) < 0.8
    y = target(rng, 1.5 * shared + x / 2, x)
    assert independence_test(x, y, **options).pvalue < 1e-3


def test_findings_and_directions(table, rng):
    X, y = table
    findings = {name: independence_test(X[name], y).finding for name in X}
    assert findings["up"] == "higher risk at higher up"
    assert findings["ends"] == "higher risk at both ends of ends"
    assert findings["ward"] == "higher risk where ward is 'b'"
    selector = ETICSelector(fdr=0.01).fit(X, y)
    assert selector.get_feature_names_out().tolist() == ["up", "ends", "ward"]
    expected = ["higher risk", "risk at both ends", "higher risk where b"]
    assert selector.results_["direction"][selector.get_support()].tolist() == expected
    assert selector.target_type_ == "censored"


def test_crossing_hazards_are_early_not_late(rng):
    x = rng.normal(size=N)
    y = censored(rng.weibull(np.exp(-x / 2)), np.ones(N))
    assert "higher risk early, not late, at higher" in independence_test(x, y).finding
    results = ETICSelector(1).fit(np.c_[x, -x], y).results_
    assert results["direction"].tolist() == ["early, not late", "late, not early"]


def test_every_entry_point_gives_one_p_value(table):
    X, y = table
    expected = ConditionalTest().fit(X[["up"]], y).pvalue_
    found = [
        independence_test(X["up"], y).pvalue,
        AdaptiveTest().fit(X[["up"]], y).pvalue_,
        etic_regression(X, y)[1][0],
        SelectKBest(etic_regression, k=1).fit(X.iloc[:, :4], y).pvalues_[0],
        independence_test(X["up"][::-1].to_numpy(), y[::-1]).pvalue,
        independence_test(X["up"], y[["time", "event"]]).pvalue,
    ]
    np.testing.assert_allclose(np.log(found), np.log(expected), rtol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"k": 3, "strategy": "nonredundant"},
        {"k": 3, "strategy": "conditional"},
        {"k": "auto", "strategy": "conditional", "alpha": 0.005},
        {"k": 3, "n_resamples": 4},
    ],
)
def test_strategies(options, table):
    selector = ETICSelector(**options).fit(*table)
    assert selector.get_feature_names_out().tolist() == ["up", "ends", "ward"]


class LinearRisk(BaseEstimator):
    """It takes its target as scikit-survival's models do."""

    def fit(self, X, y):
        self.model_ = Ridge().fit(X, -np.log(y["time"]))
        return self

    def score(self, X, y):
        seen = y["event"]
        return stats.kendalltau(
            self.model_.predict(X)[seen], -y["time"][seen]
        ).statistic


def test_the_selector_works_in_a_pipeline_and_a_search(rng):
    X = rng.normal(size=(N, 6))
    y = target(rng, X[:, 0] + X[:, 1])
    model = make_pipeline(ETICSelector(), LinearRisk())
    search = GridSearchCV(model, {"eticselector__k": [1, 2]}, error_score="raise")
    assert search.fit(X, y).best_params_ == {"eticselector__k": 2}
    assert search.best_estimator_[0].score(X, y) > 5


def test_missing_times_and_durations(table):
    X, y = table
    days = pd.Series(pd.to_timedelta(y["time"], unit="D")).mask(np.arange(N) < 5)
    holed = censored(
        days, pd.Series(y["event"], dtype="boolean").mask(np.arange(N) == 5)
    )
    with pytest.raises(ValueError, match="y contains NaN"):
        independence_test(X["up"], holed)
    result = independence_test(X["up"], holed, nan_policy="omit")
    assert result.n_omitted == 6
    expected = independence_test(X["up"][6:], y[6:])
    assert result.statistic == pytest.approx(expected.statistic, rel=1e-3)


def test_a_fold_without_events_scores_0(table):
    X, y = table
    none = censored(y["time"], np.zeros(N))
    assert ConditionalTest().fit(X, y).score(X, none) == 0
    with pytest.raises(ValueError, match="no events"):
        ETICSelector(1).fit(X, none)


@pytest.mark.parametrize(
    ("time", "event", "message"),
    [
        ([1, -2, 3], [1, 0, 1], "1 negative"),
        ([1, 2, 3], [1, 2, 1], "it holds 2"),
        ([1, 0, 1], [4, 2.5, 3], "time comes first"),
        ([1, 2, 3], ["dead", "alive", "dead"], "event must be one column of numbers"),
        ([1, 2, 3], [1, 0], "inconsistent numbers"),
        ([1, np.inf, 3], [1, 0, 1], "infinity"),
    ],
)
def test_bad_targets(time, event, message):
    with pytest.raises(ValueError, match=message):
        censored(time, event)


@pytest.mark.parametrize(
    "call",
    [
        sketic.etic,
        sketic.etic_test,
        sketic.etic_classif,
        sketic.HSICTest().fit,
        sketic.TimeSeriesTest().fit,
        sketic.ETICProjection().fit,
        AdaptiveTest([sketic.ETICTest()]).fit,
        ConditionalTest(Ridge()).fit,
        ETICSelector(1, strategy="joint").fit,
        ETICSelector(1, rank_by="etic").fit,
        lambda X, y: independence_test(y, X),
        lambda X, y: sketic.pairwise_etic(y),
        lambda X, y: sketic.ksample_test(y, y),
    ],
)
def test_entry_points_that_cannot_take_it_say_so(call, rng):
    with pytest.raises(ValueError, match="censored times"):
        call(rng.normal(size=(N, 2)), target(rng))


@pytest.mark.parametrize("call", [independence_test, ETICSelector(1).fit])
def test_a_frame_of_time_and_event_gets_a_warning(call, table):
    X, y = table
    with pytest.warns(UserWarning, match=r"sketic.censored\(time, event\)"):
        call(X[["up"]], pd.DataFrame(y))


def test_heart_failure():
    X, y = load_heart_failure(return_X_y=True, as_frame=True)
    selector = ETICSelector("auto", strategy="conditional").fit(X, y)
    expected = ["age", "ejection_fraction", "serum_creatinine"]
    assert selector.get_feature_names_out().tolist() == expected
