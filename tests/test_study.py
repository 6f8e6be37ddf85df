"""The guards that every entry point shares."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.datasets import load_iris, load_wine

from sketic import (
    AdaptiveTest,
    ConditionalTest,
    ETICTest,
    HSICTest,
    MutualIndependenceTest,
    independence_test,
    ksample_test,
    pairwise_etic,
)

STEPS = np.arange(300)
DAYS = pd.date_range("2020-01-01", periods=300)
KINDS = {
    "trend": lambda e: e + (STEPS / 100) ** 2,
    "season": lambda e: e + 3 * np.sin(STEPS * np.pi / 6),
    "seasonal spread": lambda e: e * np.exp(np.sin(STEPS * np.pi / 15)),
    "random walk": np.cumsum,
    "AR(0.9)": lambda e: lfilter([1], [1, -0.9], e),
    "flags": lambda e: lfilter([1], [1, -0.9], e) > 0,
}
PLAIN = {
    "adaptive": lambda f: AdaptiveTest(n_permutations=9).fit(f[["x"]], f["y"]),
    "etic": lambda f: ETICTest(n_permutations=9).fit(f[["x"]], f["y"]),
    "hsic": lambda f: HSICTest(n_permutations=9).fit(f[["x"]], f["y"]),
    "function": lambda f: independence_test(f["x"], f["y"], n_permutations=9),
    "conditional": lambda f: ConditionalTest().fit(
        f[["x"]], f["y"], given=np.sin(STEPS**2.0)
    ),
    "mutual": lambda f: MutualIndependenceTest(n_permutations=9).fit(f),
    "matrix": lambda f: pairwise_etic(f, return_pvalues=True),
}


def pair(kind, rng, index=None):
    return pd.DataFrame(
        {name: KINDS[kind](rng.normal(size=300)) for name in "xy"}, index
    )


@pytest.mark.parametrize("run", PLAIN.values(), ids=PLAIN)
class TestPlainTests:
    @pytest.mark.parametrize("kind", ["random walk", "AR(0.9)", "season"])
    @pytest.mark.parametrize("index", [DAYS, DAYS.to_period("D"), DAYS - DAYS[0]])
    def test_refuse_series_with_a_time_index(self, run, kind, index, rng):
        with pytest.raises(ValueError, match="Use TimeSeriesTest"):
            run(pair(kind, rng, index).sample(frac=1, random_state=0))

    @pytest.mark.parametrize("kind", ["random walk", "AR(0.9)"])
    def test_warn_without_one(self, run, kind, rng):
        with pytest.warns(UserWarning, match="Use TimeSeriesTest"):
            run(pair(kind, rng))

    @pytest.mark.parametrize("index", [None, DAYS])
    def test_accept_one_series_beside_noise(self, run, index, rng):
        assert (
            run(pair("random walk", rng, index).assign(y=rng.normal(size=300)))
            is not None
        )

    def test_accept_sorted_rows(self, run, rng):
        x, e = rng.normal(size=(2, 300))
        for y in (x**2, x + e / 20, x + e):
            assert run(pd.DataFrame({"x": x, "y": y}).sort_values("x")) is not None
        shift = 5 * rng.normal(size=5)[STEPS // 60]
        assert run(pd.DataFrame({"x": x + shift, "y": e + shift})) is not None


def test_series_of_flags_and_of_changing_spread(rng):
    with pytest.warns(UserWarning, match="Use TimeSeriesTest"):
        PLAIN["adaptive"](pair("flags", rng))
    with pytest.raises(ValueError, match="Use TimeSeriesTest"):
        PLAIN["adaptive"](pair("seasonal spread", rng, DAYS))


def test_tables_sorted_by_class_are_not_series():
    for X, y in (load_iris(return_X_y=True), load_wine(return_X_y=True)):
        assert independence_test(X, y, n_permutations=99).pvalue == 0.01
        assert independence_test(X[:, :2], X[:, 2:], n_permutations=99).pvalue == 0.01
    assert (
        ksample_test(np.sort(X[:, 0]), np.sort(X[:, 1]), n_permutations=99).pvalue
        == 0.01
    )


def test_what_allows_for_the_order_is_not_refused(rng):
    frame = pair("trend", rng, DAYS)
    assert ConditionalTest().fit(frame[["x"]], frame["y"], given=DAYS).pvalue_ > 0.01
    subject = STEPS // 6
    x, y = rng.normal(size=(2, 50))[:, subject] + rng.normal(size=(2, 300)) / 3
    with pytest.warns(UserWarning, match="pass groups="):
        independence_test(x, y, n_permutations=9)
    for options in (
        {"groups": subject},
        {"blocks": subject},
        {"blocks": subject, "permute": "whole"},
    ):
        assert (
            independence_test(x, y, n_permutations=99, random_state=0, **options).pvalue
            > 0.01
        )
