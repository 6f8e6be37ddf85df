"""The default test: its z-scores, its power, and what it says that it found."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import rankdata
from support import close, sample_of

from sketic import (
    AdaptiveTest,
    ETICTest,
    HSICTest,
    etic_test,
    independence_test,
    ksample_test,
)
from sketic._estimators import recommended
from sketic._etic.marginal.support import PointSet
from sketic._etic.sample import Sample
from sketic._utils import limits
from sketic._views.ladder import rung_features
from sketic._views.views import N_NEIGHBORS, NEAR_DECAY, RUNGS
from sketic.datasets import make_checkerboard

TESTS = [ETICTest, HSICTest, AdaptiveTest]


def fitted(Test, X, y, blocks=None, **options):
    return Test(**{"n_permutations": 99, "random_state": 0} | options).fit(X, y, blocks)


def view_pairs(X, y):
    test = AdaptiveTest(random_state=0)
    return recommended.view_pairs(sample_of(test, X, y), 9)[0]


def u_centred(kernel):
    kernel, n = kernel - np.diag(kernel.diagonal()), len(kernel)
    sums = kernel.sum(axis=0)
    kernel = kernel + sums.sum() / (n - 1) / (n - 2) - (sums + sums[:, None]) / (n - 2)
    np.fill_diagonal(kernel, 0)
    return kernel / np.linalg.norm(kernel)


def dense_kernel(views, name, values):
    if name in RUNGS:
        sites = views._scaled_sites
        features = rung_features(sites, RUNGS[name], views.variable.rng()).toarray()
        features = features[sites.index[views.places]]
        return features @ features.T
    if name != "near":
        features = np.hstack(
            [p.reshape(views.n, -1) for p in views.features(name, 999)]
        )
        return features.astype(float) @ features.T
    decay, count = NEAR_DECAY, N_NEIGHBORS
    distances = np.square(values[:, None] - values).sum(axis=2)
    np.fill_diagonal(distances, np.inf)
    low, high = (
        rankdata(distances, "min", axis=1) - 1,
        rankdata(distances, "max", axis=1),
    )
    shares = (
        (np.exp(-low / decay) - np.exp(-high / decay)) / (high - low) * (low < count)
    )
    return shares + shares.T


def test_z_scores_are_products_of_u_centred_kernels(rng):
    n = 160  # enough for every view
    X, repeated = rng.normal(size=(n, 3)), rng.integers(100, size=n)
    y = (X[:, :2] ** 2 + rng.normal(size=(n, 2)))[repeated]
    statistic, order = view_pairs(X, y), rng.permutation(n)
    scores = statistic.both_z_scores(order[None])[0, :, 0]
    assert {*RUNGS, "near", "finest"} <= {x for x, _ in statistic.pairs}
    for pair, score in zip(statistic.pairs, scores, strict=True):
        first, second = map(
            u_centred, map(dense_kernel, statistic.sides, pair, (X, y), strict=True)
        )
        expected = (
            np.vdot(first, second[np.ix_(order, order)]) * (n * (n - 3) / 2) ** 0.5
        )
        assert score == pytest.approx(expected, abs=1e-3), pair


def test_z_scores_have_exact_moments(rng):
    statistic = view_pairs(*rng.normal(size=(2, 7, 1)))
    whole, by_column = statistic.both_z_scores(
        np.array([*itertools.permutations(range(7))])
    )
    for scores in (whole, by_column):
        assert_allclose(scores.mean(axis=1), 0, atol=1e-4)
        assert_allclose(scores.std(axis=1), 1, rtol=1e-3)


def test_a_rung_is_a_balanced_kernel_that_narrows_with_its_centres(rng):
    points = rng.lognormal(size=(400, 2))[rng.integers(400, size=600)]
    sites, reaches = PointSet.of(points, "sqeuclidean"), []
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    for n_centres in RUNGS.values():
        features = rung_features(sites, n_centres, rng).toarray()[sites.index]
        kernel = features @ features.T
        assert kernel.min() >= 0
        assert_allclose(kernel.sum(axis=1), 1)
        reaches.append(np.median((kernel * distances).sum(axis=1)))
    assert reaches[0] > 1.4 * reaches[1] > 1.4**2 * reaches[2] > 0


def rung_scores(X, y):
    results = fitted(AdaptiveTest, X, y, n_permutations=9).results_
    return results["z_score"][np.char.find(results["test"], "rung") >= 0]


def test_the_ladder_depends_on_each_sides_values_as_a_set(rng):
    X = pd.DataFrame(rng.normal(size=(400, 2)).round(1), columns=["a", "b"])
    X["kind"], y = rng.choice(list("pqr"), 400), rng.normal(size=400)
    order, scores = rng.permutation(400), rung_scores(X, y)
    assert len(scores) > 6
    assert_allclose(rung_scores(X.iloc[order], y[order]), scores, atol=1e-3)
    # Pairing the rows anew gives what the first pairing's views give on that order.
    statistic = view_pairs(X, y)
    assert_allclose(
        view_pairs(X, y[order]).z_scores(np.arange(400)[None]),
        statistic.z_scores(order[None]),
        atol=1e-3,
    )


def test_the_ladder_ignores_units_and_a_wild_cell(rng):
    X = rng.uniform(size=(600, 2))
    y = rng.normal(np.sin(15 * X).prod(axis=1), 0.7) > 0
    scores, other = rung_scores(X, y), X * [1e4, 1e-3] + 5
    assert scores.max() > 8
    assert_allclose(rung_scores(other, y), scores, atol=1e-2)
    other[0, 1] = -9999
    assert rung_scores(other, y).max() > 0.7 * scores.max()


@pytest.mark.parametrize("width", [2, 6])
def test_a_change_inside_one_of_many_clusters_is_found(width, rng):
    centres = rng.normal(0, 30, (6, width))
    first, second = (rng.normal(centres.repeat(100, axis=0)) for _ in "ab")
    second[:100] = rng.normal(centres[0], 0.4, (100, width))
    result = ksample_test(first, second, n_permutations=199, random_state=0)
    results = result.test.results_
    assert result.pvalue <= 0.005
    assert results["pvalue"][np.char.startswith(results["test"], "rung")].min() < 0.02


def test_a_label_has_one_view(rng):
    X, groups = rng.normal(size=(300, 2)), rng.integers(3, size=300)
    for label in (groups > 0, 5.0 * (groups > 0), np.array(list("abc"))[groups]):
        assert {y for _, y in view_pairs(X, label).pairs} == {"trend"}
        assert {x for x, _ in view_pairs(label[:, None], X).pairs} == {"trend"}
        test = fitted(AdaptiveTest, label[:, None], label)
        assert test.results_["test"].tolist() == ["trend and trend"]
        assert test.pvalue_ <= 0.01


def test_a_rung_scores_fewer_rows_than_it_has_centres(rng):
    X = rng.uniform(size=(1000, 2))
    y = np.sin(35 * X.sum(axis=1)) > 0
    test = fitted(AdaptiveTest, X, y, n_permutations=19)
    test._best_views = {("rung3", "trend"): (1, 0)}
    assert np.isfinite([test.score(X[:n], y[:n]) for n in (6, 40)]).all()


def test_it_says_what_it_found_and_where(rng):
    X = pd.DataFrame(rng.normal(size=(300, 6)), columns=list("abcdef"))
    X["site"], noise = rng.choice(list("pqr"), 300), rng.normal(size=300)
    for y, words, columns in (
        (X.b + X.e + noise, "y rises as", {"b", "e"}),
        (noise * np.exp(X.c / 2), "y spreads out as c rises", {"c"}),
        ((X.site == "q") + noise, "y is higher where site is 'q'", {"site"}),
    ):
        test = fitted(AdaptiveTest, X, y)
        best = pd.DataFrame(test.results_).iloc[test.best_index_]
        assert words in best.finding and best.finding in test.summary()
        assert set(best.columns_x) == columns and best.pvalue == test.pvalue_ <= 0.01
        assert ", ".join(best.columns_x) in test.summary()
        assert test.score(X, y) > 5
    assert "no evidence" in fitted(AdaptiveTest, X, noise).summary()


def test_one_useful_column_among_fifty(rng):
    samples = rng.normal(size=(10, 100, 51))
    found = [fitted(AdaptiveTest, s[:, 1:], s[:, 1] ** 2 + s[:, 0]) for s in samples]
    assert sum(test.pvalue_ <= 0.05 for test in found) >= 7


@pytest.mark.parametrize("n", [500, 501, 3000])
def test_fine_patterns_are_found_at_any_size(n, rng):
    days = rng.uniform(0, 365, (n, 1))
    weekly = rng.normal(3 * (days % 7 > 5))
    assert fitted(AdaptiveTest, days, weekly, n_permutations=999).pvalue_ <= 0.005
    board = make_checkerboard(n, n_squares=8, random_state=0)
    assert fitted(AdaptiveTest, *board, n_permutations=999).pvalue_ <= 0.005


@pytest.mark.parametrize("Test", TESTS)
@pytest.mark.parametrize("n", [1100, 4600])
def test_wide_data_keeps_its_power(Test, n, rng, quick_form):
    X, noise = rng.normal(size=(2, n, 200))
    test = fitted(Test, X, 0.15 * X + noise, n_permutations=19)
    assert (
        test.statistic_
        > test.null_distribution_.mean() + 6 * test.null_distribution_.std()
    )


@pytest.mark.parametrize("Test", TESTS)
@pytest.mark.parametrize("form", [str, float])
def test_an_effect_within_blocks_is_found_against_their_trend(Test, form, rng):
    site = rng.integers(2, size=4000)
    x = rng.random(4000) < 0.2 + 0.6 * site
    y = rng.random(4000) < 0.3 + 0.5 * site - 0.15 * x
    test = fitted(Test, x.astype(form)[:, None], y.astype(form), site)
    within = [
        side - np.array([side[site == s].mean() for s in (0, 1)])[site]
        for side in (x, y)
    ]
    assert test.pvalue_ <= 0.01
    assert test.effect_size_ == pytest.approx(np.corrcoef(within)[0, 1] ** 2, rel=0.15)


@pytest.mark.parametrize("Test", TESTS)
def test_the_effect_size_leaves_out_the_blocks(Test, rng):
    site = np.arange(400) % 4
    X, y = rng.normal(2 * site[:, None], 1, (2, 400, 1))
    assert fitted(Test, X, y).effect_size_ > 0.5
    test = fitted(Test, X, y, site)
    assert test.effect_size_ < 0.08 and test.confidence_interval()[0] == 0


@pytest.mark.parametrize("Test", TESTS)
def test_a_bend_within_pairs(Test, rng):
    pair, X = np.arange(200) // 2, rng.normal(size=(200, 1))
    y = X[:, 0] ** 2 + 0.3 * rng.normal(size=200) + rng.normal(size=100)[pair]
    assert fitted(Test, X, y, pair).pvalue_ <= 0.01


def test_hsic_within_blocks_is_that_of_kernels_centred_there(rng):
    site, (X, y) = np.arange(60) % 3, rng.normal(size=(2, 60, 2))
    centring = np.eye(60) - (site[:, None] == site) / 20
    first, second = (
        centring @ np.exp(-np.square(side[:, None] - side).sum(axis=2) / 3) @ centring
        for side in (X, y)
    )
    test = fitted(HSICTest, X, y, site, scale_x=3, scale_y=3)
    assert test.statistic_ == pytest.approx(np.mean(first * second), rel=1e-4)


def test_the_second_order_is_etic_near_independence(rng):
    X, y = rng.uniform(size=(2, 3000, 1))
    expanded = fitted(ETICTest, X, y, np.zeros(3000), n_permutations=0)
    exact = fitted(ETICTest, X, y, method="exact", n_permutations=0)
    assert (expanded.method_, exact.method_) == ("second_order", "exact")
    assert expanded.statistic_ == pytest.approx(exact.statistic_, rel=0.05)


@pytest.mark.parametrize("Test", TESTS)
def test_one_wild_cell_changes_little(Test, rng, quick_form):
    X = pd.DataFrame({"x": rng.normal(size=500), "group": rng.choice(list("abc"), 500)})
    for table, y in ((X[["x"]], X.x), (X, X.group == "a")):
        y, wild = y + rng.normal(size=500), table.copy()
        wild.loc[0, "x"] = -9999
        clean, spoilt = (fitted(Test, each, y) for each in (table, wild))
        assert spoilt.pvalue_ <= 0.01
        assert spoilt.effect_size_ == pytest.approx(clean.effect_size_, rel=0.3)


@pytest.mark.parametrize("Test", TESTS)
def test_chance_is_taken_out_of_the_effect_size(Test, rng):
    test = fitted(Test, *rng.normal(size=(2, 60, 30)))
    assert test.effect_size_ > 0.3 and test.corrected_effect_size_ < 0.05
    X = rng.normal(size=(60, 30))
    assert fitted(Test, X, X).corrected_effect_size_ == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("Test", TESTS)
@pytest.mark.parametrize("slope", [0, 1])
def test_intervals_cover(Test, slope, rng):
    def test(n):
        X, noise = rng.normal(size=(2, n, 1))
        return fitted(Test, X, slope * X + noise, n_permutations=39)

    true = test(15_000).corrected_effect_size_ if slope else 0
    tests = [test(150) for _ in range(60)]
    lows, highs = np.transpose([each.confidence_interval() for each in tests])
    assert np.mean((lows <= true) & (true <= highs)) > 0.87
    spread = np.std([each.corrected_effect_size_ for each in tests])
    assert np.mean(highs - lows) < (1.5 * 3.92 * spread if slope else 0.15)
    low, high = tests[0].confidence_interval(0.5)
    assert lows[0] <= low <= tests[0].corrected_effect_size_ <= high < highs[0]


@pytest.mark.parametrize("Test", TESTS)
def test_the_interval_covers_the_effect_within_blocks(Test, rng):
    # One method at both sizes, since kernel features pull the farthest rows in.
    Test = Test if Test is AdaptiveTest else partial(Test, method="exact")

    def test(n):
        (X, noise), site = rng.normal(size=(2, n, 1)), np.arange(n)[:, None] % 4
        return fitted(
            Test,
            X + site,
            2 * X + noise + site,
            site,
            n_permutations=19,
            random_state=rng,
        )

    true = test(15_000).corrected_effect_size_
    lows, highs = np.transpose([test(300).confidence_interval() for _ in range(150)])
    assert np.mean((lows <= true) & (true <= highs)) > 0.87


def test_an_interval_needs_a_level_and_a_null(rng):
    sample = rng.normal(size=(2, 30, 1))
    with pytest.raises(ValueError, match="confidence_level must be"):
        fitted(HSICTest, *sample).confidence_interval(95)
    with pytest.raises(ValueError, match="n_permutations above 0"):
        fitted(HSICTest, *sample, n_permutations=0).confidence_interval()


@pytest.mark.parametrize("Test", TESTS)
def test_subjects_of_unequal_size_are_exchanged(Test, rng):
    subject = np.arange(27).repeat(rng.integers(2, 5, 27))
    X, y = (
        rng.normal(size=(2, 27, 1))[:, subject]
        + rng.normal(size=(2, len(subject), 1)) / 9
    )
    assert fitted(Test, X, y, subject, permute="whole").pvalue_ > 0.05
    assert fitted(Test, X, X + y / 3, subject, permute="whole").pvalue_ <= 0.01


@pytest.mark.parametrize("permute", ["within", "whole"])
def test_blocks_that_are_no_blocks_are_named(permute, rng):
    X, y, age = rng.normal(size=(3, 40, 1))
    with pytest.raises(ValueError, match="blocks looks continuous: 40 of"):
        fitted(AdaptiveTest, X, y, age, permute=permute)
    with pytest.raises(ValueError, match=r"not the name 'site'.*frame\['site'\]"):
        fitted(AdaptiveTest, X, y, "site", permute=permute)


def test_independence_test_is_the_default_test(rng):
    x, noise = rng.normal(size=(2, 80))
    result = independence_test(pd.Series(x), (x / 3 + noise).tolist(), random_state=0)
    test = AdaptiveTest(random_state=0).fit(x[:, None], x / 3 + noise)
    assert tuple(result) == close((test.statistic_, test.pvalue_))
    assert result.corrected_effect_size == close(test.corrected_effect_size_)
    assert result.confidence_interval() == test.confidence_interval()
    for function in (independence_test, etic_test):
        with pytest.raises(TypeError, match="argument 'reps'"):
            function(x, noise, reps=9)


def test_ksample_test_compares_groups_and_does_not_pair_them(rng):
    first, second = rng.normal(size=(2, 100))
    assert independence_test(first, second + 1, random_state=0).pvalue > 0.05
    assert ksample_test(first, second + 1, random_state=0).pvalue <= 0.001
    assert ksample_test(first, second[:40], second[40:], random_state=0).pvalue > 0.05


def test_ksample_test_reads_levels_and_containers_alike(rng):
    values = rng.normal(size=(90, 2))
    expected = ksample_test(values[:50], values[50:], random_state=0).statistic
    for wrap in (pd.DataFrame, sparse.csr_array, np.ndarray.tolist):
        result = ksample_test(wrap(values[:50]), wrap(values[50:]), random_state=0)
        assert result.statistic == pytest.approx(expected)
    # Alone, each sample would code its two levels as 0 and 1.
    assert ksample_test(["a", "b"] * 15, pd.Series(["b", "c"] * 15)).pvalue <= 0.001
    frames = [pd.DataFrame({"size": values[:, 0], "kind": kind}) for kind in "ab"]
    assert ksample_test(*frames).finding.startswith("kind: ")
    named = (
        pd.Series(values[:, 0], name="before"),
        pd.Series(values[:, 1], name="after"),
    )
    assert ksample_test(*named).n_samples == 180


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([[1, 2, 3]], "at least 2 samples; got 1"),
        (
            [np.ones((3, 2)), np.ones((3, 1))],
            "sample 2 must have the columns of sample 1",
        ),
        (
            [pd.DataFrame({name: [1, 2]}) for name in "ab"],
            "'a' is only in sample 1; 'b' is only",
        ),
        ([[1, 2], ["a", "b"]], "numbers in sample 1, but categories in sample 2"),
    ],
)
def test_ksample_test_names_what_does_not_match(samples, message):
    with pytest.raises(ValueError, match=message):
        ksample_test(*samples)


@pytest.mark.parametrize("Test", [ETICTest, HSICTest])
def test_landmarks_do_not_drown_a_signal_in_many_columns(
    rng, Test, monkeypatch, quick_form
):
    monkeypatch.setattr(Sample, "suits_exact", lambda *_: False)
    X, noise = rng.normal(size=(2, 1100, 768))
    test = fitted(Test, X, 0.15 * X + noise, n_permutations=19)
    null = test.null_distribution_
    assert test.method_ != "exact"
    assert test.statistic_ > null.mean() + 5 * null.std()


@pytest.mark.parametrize("width", [2, 5])
def test_remote_rows_do_not_stretch_the_second_orders_null(
    width, rng, quick_form, monkeypatch
):
    monkeypatch.setattr(limits, "LEAST_COST_FOR_BRACKET", np.inf)
    X, y = rng.normal(size=(2, 150, width))
    expanded, exact = (
        fitted(ETICTest, X, y, method=method, n_permutations=299)
        for method in ("auto", "exact")
    )
    assert expanded.method_ == "second_order"
    nulls = expanded.null_distribution_, exact.null_distribution_
    assert np.corrcoef(nulls)[0, 1] > 0.9
    assert nulls[0].std() < 1.25 * nulls[1].std()


def test_a_flag_is_described_by_its_level(rng):
    X = rng.normal(size=(200, 1))
    test = fitted(AdaptiveTest, X, (X[:, 0] > 0) * 1)
    assert test.result_.finding == "X is higher where y is 1"
