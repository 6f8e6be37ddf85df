"""Inputs that once gave a wrong p-value or a wrong number, each with the right one."""

import datetime
import os
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import reference
from reference import cost, level_bound
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_selection import (
    RFECV,
    SelectFromModel,
    SelectKBest,
    f_regression,
    mutual_info_regression,
)
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline
from support import assert_close, close, drawn_orders

from sketic import (
    AdaptiveTest,
    ETICSelector,
    ETICTest,
    HSICTest,
    etic,
    etic_regression,
    hsic,
    pairwise_etic,
)
from sketic._utils import limits

TESTS = [ETICTest, HSICTest, AdaptiveTest]


def test_wide_categories_in_a_sorted_file(rng):
    y = np.sort(rng.normal(size=3000))
    X = np.column_stack([rng.permutation(3000) // 3 for _ in range(20)]).astype(str)
    assert etic_regression(X, y)[1].min() > 1e-3
    frame = pd.DataFrame({"code": X[:, 0], "y": y})
    assert pairwise_etic(frame, return_pvalues=True)[1].code.y > 1e-3


@pytest.mark.parametrize("Test", TESTS)
@pytest.mark.parametrize("n", [100, 3000])
def test_identifiers_in_a_sorted_file(Test, n):
    names = np.array([[f"row {row:04}"] for row in range(n)])
    assert Test(n_permutations=19).fit(names, np.arange(n)).pvalue_ == 1


@pytest.mark.parametrize("Test", [ETICTest, HSICTest])
def test_one_more_row_does_not_change_the_answer(Test, rng):
    X, y = np.maximum(rng.normal(size=(2, limits.FEWEST_ROWS_TO_THIN, 1)), 0)
    below, above = (Test(marginals="rank").fit(X[k:], y[k:]) for k in (1, 0))
    assert above.statistic_ == pytest.approx(below.statistic_, rel=0.05)
    assert above.pvalue_ == pytest.approx(below.pvalue_, abs=0.03)


@pytest.mark.parametrize("seed", range(8))
def test_extreme_orders_are_solved_like_the_observed_one(seed):
    rng = np.random.default_rng(seed)
    X, y = np.zeros((2, 100, 1))
    X[:5, 0], y[[0, 5, 6, 7, 8], 0] = -np.sort(-np.abs(rng.normal(size=(2, 5))))
    test = ETICTest(4, 4, n_permutations=299, random_state=seed).fit(X, y)
    exact = np.array([etic(X, y[o], 4, 4, tol=1e-8) for o in drawn_orders(test, X, y)])
    n_reaching = (exact >= etic(X, y, 4, 4, tol=1e-8) * (1 - 1e-6)).sum()
    assert test.pvalue_ == (1 + n_reaching) / 300
    assert np.abs(test.null_distribution_ - exact).max() < 0.02 * exact.std()


def test_a_pipelines_method_does_not_depend_on_the_pairing(rng, monkeypatch):
    monkeypatch.setattr(limits, "MOST_COST_FOR_EXACT_REFIT", 1e5)
    X = rng.normal(size=(300, 4))
    y = X.sum(axis=1)
    pipeline = make_pipeline(ETICSelector(fdr=0.05), ETICTest())
    test = AdaptiveTest([pipeline], n_permutations=3)
    assert test.fit(X, y).method_ == test.fit(X, y[::-1]).method_ != "exact"


@pytest.mark.parametrize("Test", [ETICTest, HSICTest])
def test_the_effect_size_fits_wherever_the_test_does(Test, rng):
    X = rng.normal(size=(600, 5))
    fit = partial(Test.fit, X=X, y=X[:, 0] > 0)
    tight = fit(Test(method="exact", memory_limit=0.014, n_permutations=9))
    assert tight.effect_size_ == pytest.approx(
        fit(Test(method="exact", n_permutations=9)).effect_size_, rel=0.03
    )


def test_a_grid_clones_the_estimators_in_it(rng):
    X, step = rng.normal(size=(60, 6)), SelectKBest(f_regression, k=3)
    pipeline = Pipeline([("pick", "passthrough"), ("test", HSICTest())])
    grid = {"pick": [step], "pick__k": [1, 2, 4]}
    test = AdaptiveTest([pipeline], grid, n_permutations=9).fit(X, X[:, 0])
    assert step.k == 3
    kept = (step.set_params(k=k).fit_transform(X, X[:, 0]) for k in (1, 2, 4))
    expected = [hsic(columns, X[:, 0]) for columns in kept]
    np.testing.assert_allclose(test.results_["statistic"], expected)


@pytest.mark.parametrize(
    "step",
    [
        SelectFromModel(ExtraTreesRegressor(2)),
        RFECV(LinearRegression(), step=3, cv=KFold(2, shuffle=True)),
        SelectKBest(mutual_info_regression, k=1),
    ],
    ids=["nested", "splitter", "function"],
)
def test_one_seed_gives_one_result(step, rng):
    X, y = rng.integers(4, size=(2, 30, 6)).astype(float)
    test = AdaptiveTest(
        [make_pipeline(step, HSICTest())], n_permutations=9, random_state=0
    )
    before = repr(test)
    first, second = (test.fit(X, y[:, 0]).null_distribution_ for _ in range(2))
    assert_close(first, second)
    assert repr(test) == before


def test_dates_and_durations_have_one_unit(rng):
    days, y = rng.integers(1000, size=(60, 2)), rng.normal(size=60)
    expected = etic(days, y)
    first, second = (pd.Series(pd.to_datetime(side, unit="D")) for side in days.T)
    first = first.astype("datetime64[ns]")
    forms = [
        second.astype("datetime64[s]"),
        second.astype("datetime64[ms]"),
        second.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        second.dt.date,
        second.dt.to_period("D"),
        (second - datetime.datetime(1970, 1, 1)).astype("timedelta64[s]"),
    ]
    for form in forms:
        frame = pd.DataFrame({"a": first, "b": form})
        tables = [frame, frame.to_numpy(object)]
        if form.dtype != "period[D]":
            tables += [pl.from_pandas(frame), pa.Table.from_pandas(frame)]
        assert [etic(table, y) for table in tables] == pytest.approx(
            [expected] * len(tables)
        )


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_scaled_metrics_are_estimated_on_all_rows(metric, rng):
    X = np.column_stack([rng.normal(size=(1500, 2)), np.arange(1500) < 4])
    y = X[:, 0] + rng.normal(size=1500)
    root = (
        np.diag(X.std(axis=0))
        if metric == "seuclidean"
        else np.linalg.cholesky(np.cov(X.T))
    )
    options = {"method": "landmarks", "random_state": 0}
    expected = hsic(np.linalg.solve(root, X.T).T, y, metric_x="euclidean", **options)
    assert hsic(X, y, metric_x=metric, **options) == pytest.approx(expected, rel=0.05)
    X, y = X[[0, *range(30)]], y[:31]  # a repeated row counts twice
    exact = reference.etic(cost(X, metric=metric), cost(y))
    assert etic(X, y, metric_x=metric) == pytest.approx(exact, rel=1e-4)
    with pytest.raises(ValueError, match="column 2 of X is constant"):
        etic(X[5:], y[5:], metric_x=metric)


def test_fits_in_threads_leave_blas_as_it_was():
    code = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits
from sketic import ETICTest

def threads():
    return {i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"}

def fit(count):
    ETICTest(n_permutations=count).fit(*np.random.normal(size=(2, 80, 2)))

def limited():
    with threadpool_limits(1):
        return threads()

before = threads()
with ThreadPoolExecutor(2) as pool:
    list(pool.map(fit, [300, 900, 300, 900]))
    assert threads() == before
    fit(9)
    assert pool.submit(limited).result() == {1}
assert threads() == before
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", code], check=True, env=environment)


@pytest.mark.parametrize("Test", TESTS)
class TestEarlyStopping:
    def test_it_stops_at_the_draw_that_settles_the_answer(self, Test, rng):
        for slope in (0, 0.1, 0.25, 0.4):
            X, noise = rng.normal(size=(2, 50, 1))
            full, short = (
                Test(n_permutations=399, early_stopping=stops, random_state=0).fit(
                    X, slope * X + noise
                )
                for stops in (False, True)
            )
            reaching = np.flatnonzero(full.null_distribution_ >= full.statistic_)
            count = reaching[19] + 1 if len(reaching) >= 20 else 399
            assert len(short.null_distribution_) == count
            assert short.pvalue_ == (
                full.pvalue_ if full.pvalue_ <= 0.05 else 20 / count
            )
            assert short.statistic_ == close(full.statistic_)
            assert (short.statistic_ > short.critical_value_) == (full.pvalue_ <= 0.05)
            assert ("stopped early" in short.summary()) == (count < 399)

    def test_workers_do_not_change_where(self, Test, rng):
        X, y = rng.normal(size=(2, 150, 3))
        test = Test(early_stopping=True, random_state=0)
        one, two = (
            test.set_params(n_jobs=k).fit(X, y).null_distribution_ for k in (1, 2)
        )
        assert_close(one, two)
        assert len(one) < 999

    def test_a_bad_value_is_named(self, Test, rng):
        with pytest.raises(ValueError, match="early_stopping must be True, False or"):
            Test(early_stopping="yes").fit(*rng.normal(size=(2, 20, 1)))


def test_stopped_pvalues_are_uniform(rng):
    test = HSICTest(n_permutations=99, early_stopping=True, random_state=rng)
    pvalues = np.array(
        [test.fit(*rng.normal(size=(2, 15, 1))).pvalue_ for _ in range(600)]
    )
    for alpha in (0.05, 0.25, 0.5):
        assert alpha / 2 < np.mean(pvalues <= alpha) < level_bound(alpha, 600)
