"""TimeSeriesTest."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from support import assert_level

from sketic import TimeSeriesTest

STEPS = np.arange(300)
DAYS = pd.date_range("2020-01-01", periods=300)


def clustered(shocks):
    values, variance = shocks.copy(), 1.0
    for step in range(len(values)):
        values[step] *= np.sqrt(variance)
        variance = 0.05 + 0.25 * values[step] ** 2 + 0.7 * variance
    return values


KINDS = {
    "trend": lambda e: e + (STEPS / 100) ** 2,
    "season": lambda e: e + 3 * np.sin(STEPS * np.pi / 6),
    "yearly holiday": lambda e: e + 6 * (STEPS % 52 > 49),
    "seasonal spread": lambda e: e * np.exp(np.sin(STEPS * np.pi / 15)),
    "seasonal counts": lambda e: np.round(
        30 * np.exp(1.5 * np.sin(STEPS * 0.1204) + 0.4 * e)
    ),
    "growth": lambda e: np.exp(STEPS / 100 + e / 5),
    "random walk": np.cumsum,
    "AR(0.9)": lambda e: lfilter([1], [1, -0.9], e),
    "clustered volatility": clustered,
    "flags": lambda e: lfilter([1], [1, -0.9], e) > 0,
}


@pytest.mark.parametrize("kind", KINDS)
def test_level(kind, rng):
    pairs = (map(KINDS[kind], rng.normal(size=(2, 300))) for _ in range(50))
    assert_level([TimeSeriesTest(5).fit(x[:, None], y).pvalue_ for x, y in pairs])


@pytest.mark.parametrize(
    "kind", [k for k in KINDS if k not in ("flags", "seasonal counts")]
)
@pytest.mark.parametrize("lag", [3, -2])
def test_places_a_squared_effect(kind, lag, rng):
    shocks, noise = rng.normal(size=(2, 300))
    x, y = map(
        KINDS[kind], (shocks, 0.7 * noise + 0.5 * (np.roll(shocks, lag) ** 2 - 1))
    )
    test = TimeSeriesTest(5).fit(x[:, None], y)
    assert test.pvalue_ < 1e-3
    assert test.best_lag_ == lag
    assert TimeSeriesTest(5).fit(y[:, None], x).best_lag_ == -lag


def test_rounding_to_counts_costs_little(rng):
    shocks, noise = rng.normal(size=(2, 300))
    second = 0.5 * noise + 0.7 * (np.roll(shocks, 3) ** 2 - 1)
    x, y = map(KINDS["seasonal counts"], (shocks, second))
    test = TimeSeriesTest(5).fit(x[:, None], y)
    assert test.pvalue_ < 1e-3 and test.best_lag_ == 3


def test_results(rng):
    X, noise = rng.normal(size=(300, 3)), rng.normal(size=300)
    y = np.roll(X[:, 1], 2) + noise + 3 * (STEPS % 7 == 0)
    test = TimeSeriesTest(4).fit(X, y)
    results = pd.DataFrame(test.results_).set_index("lag")
    assert results.index.tolist() == list(range(-4, 5))
    assert results.query("pvalue < 0.01").index.tolist() == [2]
    assert results.loc[2, "pvalue"] == test.pvalue_ < 1e-10
    low, high = test.confidence_interval()
    assert 0.1 < low < results.loc[2, "effect_size"] < high
    assert test.periods_ == (7,)
    assert "2 (X leads)" in test.summary()
    assert TimeSeriesTest(4).fit(y[:, None], X).best_lag_ == -2
    assert TimeSeriesTest(1).fit(X, y).pvalue_ > 0.01


def test_a_year_of_weeks_is_not_a_whole_number(rng):
    x, y = (
        rng.normal(size=(2, 1500))
        + 4 * np.cos(np.arange(1500) * 2 * np.pi / 52.18) ** 9
    )
    assert TimeSeriesTest().fit(x[:, None], y).periods_[0] == pytest.approx(
        52.18, abs=0.1
    )


def test_a_time_index_sets_the_order(rng):
    frame = pd.DataFrame(rng.normal(size=(300, 2)).cumsum(axis=0), DAYS)
    first, second = (
        TimeSeriesTest(2).fit(each[[0]], each[1]).pvalue_
        for each in (frame, frame.sample(frac=1, random_state=0))
    )
    assert first == second
    frame.index = DAYS[:150].repeat(2)
    with pytest.raises(ValueError, match="repeated times"):
        TimeSeriesTest().fit(frame[[0]], frame[1])


@pytest.mark.parametrize("x", [STEPS, STEPS % 7, np.sin(STEPS / 3)])
def test_a_series_without_noise(x, rng):
    with pytest.warns(UserWarning, match="its own past determines X"):
        test = TimeSeriesTest(2).fit(x[:, None], x + rng.normal(size=300))
    assert (test.pvalue_, test.best_lag_) == (1, 0)


@pytest.mark.parametrize("max_lag", [-1, 1.5, 76])
def test_max_lag_is_checked(max_lag, rng):
    with pytest.raises(ValueError, match="max_lag"):
        TimeSeriesTest(max_lag).fit(rng.normal(size=(300, 1)), rng.normal(size=300))
