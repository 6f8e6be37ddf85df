"""TimeSeriesTest, and the selector on a time index."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import binom
from support import close

from sketic import ETICSelector, TimeSeriesTest, etic_regression
from sketic._input.calendar import Calendar, Cycle
from sketic._residuals.series.autoregression import Autoregression
from sketic._residuals.series.lag_products import LagProducts
from sketic._residuals.series.past import Past
from sketic._residuals.series.terms import Season

# One pair of series in a few hundred has seasons that cannot be fitted closely.
pytestmark = pytest.mark.filterwarnings("ignore:The seasons are too sharp")

STEPS = np.arange(300)
DAYS = pd.date_range("2020-01-01", periods=300)
HOURS = pd.date_range("2020-01-01", periods=300, freq="h")
WEEKEND = np.asarray(DAYS.day_of_week > 4)
BUSINESS_DAYS = pd.bdate_range("2020-01-01", periods=300)


def clustered(shocks):
    values, variance = shocks.copy(), 1.0
    for step in range(len(values)):
        values[step] *= np.sqrt(variance)
        variance = 0.05 + 0.25 * values[step] ** 2 + 0.7 * variance
    return values


def sales(shocks):
    means = 200 * np.exp(0.4 * WEEKEND + 0.3 * np.sin(STEPS / 58) + STEPS / 400)
    return np.round(means + np.sqrt(means) * shocks)


# Each turns shocks into a series, and has its index.
KINDS = {
    "trend": (lambda e: e + (STEPS / 100) ** 2, None),
    "season": (lambda e: e + 3 * np.sin(STEPS * np.pi / 6), None),
    "yearly holiday": (lambda e: e + 6 * (STEPS % 52 > 49), None),
    "seasonal spread": (lambda e: e * np.exp(np.sin(STEPS * np.pi / 15)), None),
    "seasonal counts": (
        lambda e: np.round(30 * np.exp(1.5 * np.sin(STEPS * 0.1204) + 0.4 * e)),
        None,
    ),
    "growth": (lambda e: np.exp(STEPS / 50 + e / 5), None),
    "random walk": (np.cumsum, None),
    "twice summed": (lambda e: e.cumsum().cumsum(), None),
    "AR(0.9)": (lambda e: lfilter([1], [1, -0.9], e), None),
    "clustered volatility": (clustered, None),
    "flags": (lambda e: lfilter([1], [1, -0.9], e) > 0, None),
    "sales": (sales, DAYS),
    "closed on Sundays": (lambda e: (20 + e) * (DAYS.day_of_week < 6), DAYS),
    "dark nights": (
        lambda e: np.sin((HOURS.hour - 6) * np.pi / 12).to_numpy().clip(0) * (9 + e),
        HOURS,
    ),
    "missing days": (lambda e: e + 4 * WEEKEND, DAYS),
    "missing days of a walk": (lambda e: e.cumsum() + 4 * WEEKEND, DAYS),
    "missing business days": (
        lambda e: e + 4 * (BUSINESS_DAYS.day_of_week == 4),
        BUSINESS_DAYS,
    ),
}


def made(kind, shocks, rng):
    """X and y from two rows of shocks."""
    make, index = KINDS[kind]
    x, y = map(make, shocks)
    if index is None:
        return x[:, None], y
    frame = pd.DataFrame({"x": x, "y": y}, index)
    if kind.startswith("missing"):
        frame = frame.drop(index[rng.choice(300, rng.choice([1, 4, 20]), False)])
    return frame[["x"]], frame["y"]


def assert_uniform(pvalues, levels=(0.001, 0.01, 0.05, 0.2, 0.4)):
    """Not too many small p-values, at any level; and no fewer than a third as many."""
    pvalues = np.ravel(pvalues)
    for level in levels:
        count = np.sum(pvalues <= level)
        assert count <= binom.isf(1e-4, len(pvalues), level), level
        assert count >= binom.ppf(1e-4, len(pvalues), level / 3), level


def test_null_pvalues_are_uniform(rng):
    pvalues = np.array(
        [
            [
                TimeSeriesTest(max_lag)
                .fit(*made(kind, rng.normal(size=(2, 300)), rng))
                .pvalue_
                for max_lag in [0, 0, 0, 2] * 6
            ]
            for kind in KINDS
        ]
    )
    assert_uniform(pvalues)
    for kind, own in zip(KINDS, pvalues, strict=True):
        assert np.sum(own <= 0.05) <= binom.isf(1e-4, len(own), 0.05), kind
        assert own.min() > 1e-6, kind


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "flags"])
def test_places_a_squared_effect(kind, rng):
    """In most samples: now and then false seasons take half of the rows."""
    found = []
    for shocks, noise in rng.normal(size=(5, 2, 300)):
        effect = np.minimum(np.roll(shocks, 2) ** 2, 4) - 1
        X, y = made(kind, (shocks, 0.3 * noise + 0.8 * effect), rng)
        test = TimeSeriesTest(4).fit(X, y)
        if test.pvalue_ < 0.01 and test.best_lag_ == 2:
            found.append((X, y))
    assert len(found) >= 3
    X, y = found[0]
    turned = (y[:, None], X[:, 0]) if KINDS[kind][1] is None else (y.to_frame(), X["x"])
    assert TimeSeriesTest(4).fit(*turned).best_lag_ == -2


def test_shocks_are_spared_a_season_that_they_lack(rng):
    """Fitting two cycles with a knot for each step takes half of the variance."""
    past = Past.of(Calendar.of_rows(300), [Season(150, None, 150, -1)])
    noise = rng.normal(size=(300, 20))
    assert past.residuals(noise).var() < 0.6
    assert past.shocks(noise, past.residuals(noise)).var() > 0.85
    seasonal = noise + np.tile(9 * rng.normal(size=(150, 20)), (2, 1))
    errors = past.residuals(seasonal)
    np.testing.assert_array_equal(past.shocks(seasonal, errors), errors)


def test_results(rng):
    X, noise = rng.normal(size=(300, 3)), rng.normal(size=300)
    y = np.roll(X[:, 1], 2) + noise + 3 * (STEPS % 7 == 0)
    test = TimeSeriesTest(4).fit(X, y)
    results = pd.DataFrame(test.results_).set_index("lag")
    assert results.index.tolist() == list(range(-4, 5))
    assert results.query("pvalue < 1e-4").index.tolist() == [2]
    assert results.loc[2, "pvalue"] == close(test.pvalue_) and test.pvalue_ < 1e-8
    low, high = test.confidence_interval()
    assert 0.05 < low < results.loc[2, "effect_size"] < high
    assert test.periods_[0] == 7
    assert "2 (X leads)" in test.summary()
    assert TimeSeriesTest(1).fit(X, y).pvalue_ > 1e-3


def test_a_lead_beside_a_strong_link_at_the_same_time(rng):
    """As with the quarterly growth of consumption and of output."""
    found = 0
    for _ in range(40):
        shocks = rng.normal(size=(2, 203))
        x = lfilter([1], [1, -0.3], shocks[0])
        y = 0.8 * shocks[0] + 0.6 * shocks[1] + 0.25 * np.roll(x, 1)
        y += 0.15 * np.roll(shocks[0] * 0.6 - shocks[1] * 0.8, 1)
        results = TimeSeriesTest(5).fit(x[:, None], y).results_
        found += results["pvalue"][results["lag"] == 1][0] < 0.05
    assert found >= 20


def test_a_year_of_weeks_is_not_a_whole_number(rng):
    season = 4 * np.cos(np.arange(1500) * 2 * np.pi / 52.18) ** 9
    x, y = rng.normal(size=(2, 1500)) + season
    period = max(TimeSeriesTest().fit(x[:, None], y).periods_)
    assert period == pytest.approx(52.18, abs=0.1)


def test_seasons_that_cannot_be_fitted_are_reported(rng):
    cells = (np.arange(900) / 52.18 % 1 * 52).astype(int)
    x, y = rng.normal(size=(2, 900)) + 30 * rng.normal(size=52)[cells]
    with pytest.warns(UserWarning, match="seasons are too sharp"):
        TimeSeriesTest().fit(x[:, None], y)


@pytest.mark.parametrize("x", [STEPS, STEPS % 7, np.sin(STEPS / 3)])
def test_a_series_without_noise(x, rng):
    with pytest.warns(UserWarning, match="its own past determines X"):
        test = TimeSeriesTest(2).fit(x[:, None], x + rng.normal(size=300))
    assert (test.pvalue_, test.best_lag_) == (close(1), 0)


@pytest.mark.parametrize("max_lag", [-1, 1.5, 76])
def test_max_lag_is_checked(max_lag, rng):
    with pytest.raises(ValueError, match="max_lag"):
        TimeSeriesTest(max_lag).fit(rng.normal(size=(300, 1)), rng.normal(size=300))


@pytest.mark.parametrize("longest_gap", [1, 10**7])
def test_memory_limit_is_kept(longest_gap, rng):
    n, limit = 8000, 0.2
    gaps = np.where(rng.random(n) < 0.05, longest_gap, 1)
    frame = pd.DataFrame(
        rng.normal(size=(n, 2)) + 3 * np.sin(np.arange(n) * np.pi / 12)[:, None],
        pd.to_timedelta(gaps.cumsum(), "s"),
    )
    with pytest.raises(ValueError, match="memory_limit"):
        TimeSeriesTest(3, memory_limit=limit / 4).fit(frame[[0]], frame[1])
    tracemalloc.start()
    TimeSeriesTest(3, memory_limit=limit).fit(frame[[0]], frame[1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < limit * 2**30


class TestTheIndex:
    @pytest.fixture
    def frame(self, rng):
        """x leads y by two days."""
        x, noise = rng.normal(size=(2, 300))
        return pd.DataFrame({"x": x, "y": np.roll(x, 2) + noise}, DAYS)

    @pytest.mark.parametrize(
        "index",
        [
            DAYS,
            DAYS.date,
            DAYS.strftime("%Y-%m-%d"),
            DAYS.tz_localize("Europe/Paris").map(pd.Timestamp.isoformat),
            DAYS.tz_localize("Europe/Paris"),
            DAYS.to_period("D"),
        ],
        ids=["dates", "objects", "text", "text with offsets", "zone", "periods"],
    )
    def test_sets_the_order(self, index, frame):
        expected = TimeSeriesTest(3).fit(frame[["x"]], frame["y"])
        frame = frame.set_axis(index)
        before = frame.copy()
        test = TimeSeriesTest(3).fit(frame[["x"]][::-1], frame["y"].sample(frac=1))
        assert test.best_lag_ == 2
        assert test.statistic_ == pytest.approx(expected.statistic_, rel=0.3)
        assert (
            TimeSeriesTest(3)
            .fit(frame[["x"]][::-1], frame["y"].to_numpy()[::-1])
            .best_lag_
            == 2
        )
        pd.testing.assert_frame_equal(frame, before)

    def test_the_order_of_the_rows_changes_nothing(self, frame):
        first, second = (
            TimeSeriesTest(2).fit(each[["x"]], each["y"]).pvalue_
            for each in (frame, frame.sample(frac=1, random_state=0))
        )
        assert first == close(second)

    @pytest.mark.parametrize(
        "rows",
        [
            (slice(-3), slice(3, None)),
            (slice(None), slice(100, 250)),
            (STEPS % 11 > 0, STEPS % 13 > 1),
            (slice(None), slice(None, None, 3)),
        ],
        ids=["later start", "shorter", "own gaps", "every third"],
    )
    def test_pairs_by_date(self, rows, frame):
        test = TimeSeriesTest(4).fit(
            frame[["x"]].iloc[rows[0]], frame["y"].iloc[rows[1]]
        )
        assert test.best_lag_ == 2 and test.pvalue_ < 1e-3

    def test_pairs_instants_across_zones(self, frame):
        frame = frame.set_axis(HOURS.tz_localize("UTC"))
        y = frame["y"].tz_convert("Asia/Tokyo")
        assert TimeSeriesTest(3).fit(frame[["x"]], y).best_lag_ == 2

    def test_lags_are_steps_of_time(self, frame, rng):
        frame = frame[rng.random(300) < 0.6]
        results = pd.DataFrame(TimeSeriesTest(3).fit(frame[["x"]], frame["y"]).results_)
        assert results.query("pvalue < 1e-3")["lag"].tolist() == [2]

    @pytest.mark.parametrize(
        "index",
        [
            BUSINESS_DAYS,
            pd.date_range("2020-01-01", periods=300, freq="bh"),
            pd.date_range("2020-03-25", periods=300, freq="h", tz="Europe/Paris"),
            pd.date_range("2000", periods=300, freq="W"),
            pd.date_range("2000", periods=300, freq="MS"),
            pd.date_range("2000", periods=300, freq="BME"),
            pd.period_range("1950", periods=300, freq="Q"),
            pd.date_range("1700", periods=300, freq="YS", unit="s"),
            HOURS + pd.to_timedelta(STEPS**2 % 7, "s"),
            pd.to_timedelta(STEPS, "ms"),
        ],
        ids=range(10),
    )
    def test_counts_missing_steps(self, index):
        kept = np.delete(STEPS, [5, 40, 41, *range(100, 130)])
        np.testing.assert_array_equal(Calendar.of_index(index[kept]).steps, kept)

    def test_times_without_a_grid_are_one_step_each(self, frame, rng):
        seconds = rng.lognormal(8, 2, 300).cumsum()
        frame = frame.set_axis(DAYS[0] + pd.to_timedelta(seconds, "s"))
        assert TimeSeriesTest(3).fit(frame[["x"]], frame["y"]).best_lag_ == 2

    @pytest.mark.parametrize(
        ("index", "message"),
        [
            (DAYS[:150].repeat(2), "repeated times"),
            (DAYS.insert(0, pd.NaT)[:300], "missing or repeated"),
            (DAYS + pd.Timedelta(hours=12), "only 0 times in common"),
            (DAYS.tz_localize("UTC"), "time zone or neither"),
            (DAYS - DAYS[0], "cannot be compared"),
        ],
        ids=range(5),
    )
    def test_errors(self, index, message, frame):
        with pytest.raises(ValueError, match=message):
            TimeSeriesTest().fit(frame[["x"]], frame["y"].set_axis(index))


class TestAgainstPlainFormulas:
    def test_lag_products(self, rng):
        n, leverage, lags = 120, 0.1, range(-3, 4)
        has_x, has_y = rng.random((2, n)) < 0.85
        has_x[-1] = True
        # A shared season and a shared spread, so that every estimate comes into play.
        wave = np.sin(np.arange(n) * np.pi / 2)
        x = (rng.normal(size=(2, 2, n)) + wave) * has_x * (1 + np.arange(n) / 40)
        y = (rng.normal(size=(3, n)) + wave) * has_y * (1 + np.arange(n) / 40)
        steps = np.flatnonzero(has_x)
        cycles = [Cycle.of_period(4, steps)]
        multiply = LagProducts.of(steps, np.flatnonzero(has_y), 3, cycles, leverage)
        sums, covariances = multiply(x, y)
        length = len(multiply.pairs)

        def rows(first, second, shift):
            """Each step's products, with the second later by a circular shift."""
            first, second = (
                np.pad(e, ((0, 0), (0, length - n))) for e in (first, second)
            )
            second = np.roll(second, -shift, axis=1)
            return np.einsum("at,bt->tab", first, second).reshape(length, -1)

        def count(shift):
            return rows(has_x[None] * 1.0, has_y[None] * 1.0, shift).sum()

        for own, own_sums, own_covariances in zip(x, sums, covariances, strict=True):
            shifted = np.array([rows(own, y, shift).sum(0) for shift in range(length)])
            per_pair = shifted.T @ shifted / (has_x.sum() * has_y.sum())
            for lag, total, covariance in zip(
                lags, own_sums, own_covariances, strict=True
            ):
                np.testing.assert_allclose(total, shifted[lag], atol=1e-6)
                products, share = (
                    rows(own, y, lag),
                    count(lag) / has_x.sum() / has_y.sum(),
                )
                of_shifts = np.diag(per_pair) * count(lag) - total**2 * share
                placebos = [lag + sign * j for j in range(8, 56, 4) for sign in (1, -1)]
                of_placebos = np.square(shifted[placebos]).sum(0) * count(lag)
                of_placebos /= sum(map(count, placebos)) * (1 + (2 / 24) ** 0.5)
                even = np.outer(np.square(own).sum(1), np.square(y).sum(1)).ravel()
                kurtoses = [n * (e**4).sum(1) / (e**2).sum(1) ** 2 for e in (own, y)]
                kurtoses = np.maximum.outer(*kurtoses).ravel().clip(1, 6)
                of_rows = np.square(products).sum(0) / (
                    1 + total**2 / even * (kurtoses - 1)
                )
                variances = np.max(
                    [
                        of_shifts / (1 - leverage / 2),
                        np.maximum(of_rows, even * share) / (1 - leverage),
                        of_placebos,
                    ],
                    axis=0,
                )
                if total @ total > variances.sum() + np.sqrt(2 * variances @ variances):
                    for order in (steps, steps[np.argsort(steps % 4, kind="stable")]):
                        size = round(len(steps) ** 0.5)
                        blocks = np.split(
                            products[order], range(size, len(steps), size)
                        )
                        mean = total / count(lag)
                        squares = sum(
                            (block.sum(0) - mean * block.any(1).sum()) ** 2
                            for block in blocks
                        )
                        squares /= 1 + (2 / len(blocks)) ** 0.5
                        variances = np.maximum(variances, squares)
                np.testing.assert_allclose(np.diag(covariance), variances, rtol=1e-5)
                scales = np.sqrt(variances / np.diag(per_pair) / count(lag)).clip(max=1)
                expected = per_pair * count(lag) * np.outer(scales, scales)
                np.fill_diagonal(expected, variances)
                np.testing.assert_allclose(covariance, expected, rtol=1e-5, atol=1e-6)

    def test_errors_across_gaps(self, rng):
        """Those of an AR(1) are (y - r^g y') / √(1 + r² + ... + r^(2g - 2))."""
        rate, times = 0.8, np.flatnonzero(rng.random(20_000) < 0.7)
        values = lfilter([1], [1, -rate], rng.normal(size=20_000))[times]
        errors = Autoregression.of(times * 1.0).errors(values[:, None], 5)[1:, 0]
        rates = rate ** np.diff(times)
        expected = values[1:] - rates * values[:-1]
        expected /= np.sqrt((1 - rates**2) / (1 - rate**2))
        assert np.square(errors - expected).mean() < 0.005


class TestSelector:
    @pytest.fixture
    def walks(self, rng):
        """The steps of the first column go with those of y."""
        steps = rng.normal(size=(300, 101))
        steps[:, 0] += steps[:, 100]
        frame = pd.DataFrame(steps.cumsum(axis=0), DAYS).add_prefix("x")
        return frame.iloc[:, :100], frame.iloc[:, 100]

    def test_null_pvalues_are_uniform(self, rng):
        pvalues = []
        for kind in ("random walk", "AR(0.9)", "sales", "closed on Sundays") * 2:
            values = np.transpose(
                [KINDS[kind][0](e) for e in rng.normal(size=(121, 300))]
            )
            frame = pd.DataFrame(values, DAYS)
            pvalues += [etic_regression(frame.iloc[:, 1:], frame[0])[1]]
        assert_uniform(pvalues)

    def test_keeps_only_the_related_walk(self, walks):
        X, y = walks
        selector = ETICSelector(fdr=0.05).fit(X[::-1], y[::-1])
        assert selector.ranking_[0] == 1 and 1 <= selector.get_support().sum() <= 4
        assert ETICSelector(1).fit(X, y).get_support()[0]

    def test_has_the_pvalues_of_the_test(self, walks):
        # Durations have no cycles, so a false season, which changes a fit, is rare.
        X, y = (each.set_axis(DAYS - DAYS[0]) for each in walks)
        tests = [TimeSeriesTest().fit(X[[name]], y) for name in X.columns[:5]]
        for place, test in enumerate(tests):
            if not test.periods_:
                pvalue = ETICSelector(1).fit(X.iloc[:, [place]], y).pvalues_[0]
                assert pvalue == close(test.pvalue_)

    def test_reads_any_column(self, walks, rng):
        X, y = walks
        X = X[["x0"]].assign(
            gaps=X["x0"].mask(rng.random(300) < 0.06),
            label=np.where(np.diff(y, prepend=0) > rng.normal(size=300), "up", "down"),
            noise=rng.choice(list("abc"), 300),
            constant=1,
        )
        pvalues = (
            ETICSelector(1).fit(X, pd.concat([y, walks[0]["x1"]], axis=1)).pvalues_
        )
        assert pvalues[:3].max() < 1e-3 < pvalues[3:].min()

    def test_calendar_features_fill_k(self, walks):
        X, y = walks[0].iloc[:, :3].assign(weekend=WEEKEND), walks[1] + 100 * WEEKEND
        assert ETICSelector(2).fit(X, y).get_feature_names_out().tolist() == [
            "x0",
            "weekend",
        ]
        with pytest.warns(
            UserWarning, match="nothing is left to test of column 'weekend'"
        ):
            ETICSelector(fdr=0.05).fit(X, y)

    def test_independent_rows_are_screened_as_without_dates(self, rng):
        same = 0
        for X in rng.normal(size=(5, 300, 4)):
            frame = pd.DataFrame(X, DAYS)
            dated = etic_regression(frame.iloc[:, 1:], frame[0])[1]
            same += np.allclose(dated, etic_regression(X[:, 1:], X[:, 0])[1], rtol=1e-3)
        assert same >= 3

    def test_repeated_dates_are_not_a_series(self, rng):
        X = rng.normal(size=(300, 4))
        frame = pd.DataFrame(X, DAYS[:30].repeat(10))
        dated = etic_regression(frame.iloc[:, 1:], frame[0])[1]
        assert dated == close(etic_regression(X[:, 1:], X[:, 0])[1])

    @pytest.mark.parametrize("name", ["given", "blocks", "sample_weight"])
    def test_refuses_series_with_more_to_allow_for(self, name, walks, rng):
        values = STEPS // 150 if name == "blocks" else 1 + rng.random(300)
        with pytest.raises(ValueError, match="without given, blocks or sample_weight"):
            ETICSelector(1).fit(*walks, **{name: values})

    def test_other_strategies(self, walks):
        X, y = walks[0].iloc[:, :5], walks[1]
        expected = ETICSelector(2).fit(X, y).pvalues_
        for strategy in ("nonredundant", "joint", "conditional"):
            selector = ETICSelector(2, strategy=strategy).fit(X, y)
            assert selector.pvalues_ == close(expected)
        assert np.isnan(selector.results_["step_pvalue"]).all()
        with pytest.raises(ValueError, match="Pass a number for k"):
            ETICSelector("auto", strategy="conditional").fit(X, y)
        assert ETICSelector(1, n_resamples=4).fit(X, y).stability_[0] >= 0.5
