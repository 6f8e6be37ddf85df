"""P-values below the permutations' floor, early stops, and scores in closed form."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone

from sketic import (
    AdaptiveTest,
    ConditionalTest,
    ETICSelector,
    ETICTest,
    HSICTest,
    MutualIndependenceTest,
    hsic,
    independence_test,
    ksample_test,
)
from sketic._null.exchange import EachAlone, Shuffle, WholeBlocks

TESTS = {
    "views": AdaptiveTest(),
    "grid": AdaptiveTest(HSICTest(), {"bandwidth_x": [0.25, 4]}),
    "ETIC": ETICTest(),
    "HSIC": HSICTest(),
    "conditional": ConditionalTest(),
    "mutual": MutualIndependenceTest(),
}
every_test = pytest.mark.parametrize("name", TESTS)


def fitted(name, x, y, **options):
    test = clone(TESTS[name]).set_params(random_state=0, **options)
    return test.fit(np.c_[x, y]) if name == "mutual" else test.fit(x[:, None], y)


@every_test
def test_the_p_value_falls_below_the_floor_as_the_signal_grows(name, rng):
    x, noise = rng.normal(size=(2, 150))
    tests = [fitted(name, x, slope * x + noise) for slope in (0.8, 1.5, 4)]
    pvalues = [0.001] + [test.pvalue_ for test in tests]
    assert (np.diff(pvalues) < 0).all() and pvalues[-1] < 1e-6
    assert {test.null_ for test in tests} == {"tail"}
    plain = fitted(name, x, 4 * x + noise, null="permutation")
    assert (plain.pvalue_, plain.null_) == (0.001, "permutation")


@every_test
def test_above_the_floor_it_is_the_plain_p_value(name, rng):
    x, y = rng.normal(size=(2, 60))
    test = fitted(name, x, y)
    assert test.pvalue_ == fitted(name, x, y, null="permutation").pvalue_
    assert test.null_ == "permutation"


@every_test
@pytest.mark.parametrize(
    ("n", "ones", "both"), [(2000, 1, 1), (1000, 3, 2), (300, 6, 3), (40, 20, 17)]
)
def test_two_flags_never_get_under_half_of_fishers_p_value(name, n, ones, both):
    x = 1.0 * (np.arange(n) < ones)
    exact = stats.hypergeom.sf(both - 1, n, ones, ones)
    assert fitted(name, x, np.roll(x, ones - both)).pvalue_ >= exact / 2


def test_a_rare_flag_among_other_columns_gives_no_false_certainty(rng):
    X = np.c_[rng.normal(size=(600, 2)), np.arange(600) < 2]
    # Both of the flag's rows meet two of y's three, which has a chance of 2e-5.
    pvalue = independence_test(X, np.arange(600) < 3, random_state=0).pvalue
    assert stats.hypergeom.sf(1, 600, 2, 3) / 2 <= pvalue <= 0.002


def test_the_tail_is_near_the_true_p_value(rng):
    x, label = rng.normal(size=200), np.arange(200) < 100
    x += 0.75 * label - (x[label].mean() - x[~label].mean()) * label
    tail = fitted("HSIC", x, label, null="auto").pvalue_
    many = fitted("HSIC", x, label, null="permutation", n_permutations=199_999).pvalue_
    assert many < 0.001 and many / 2 < tail < 20 * many


def test_holms_correction_over_many_genes_finds_the_shifted_ones(rng):
    pvalues = [
        ksample_test(rng.normal(2, 1, 40), rng.normal(size=40), random_state=0).pvalue
        for _ in range(5)
    ]
    assert max(pvalues) < 0.05 / 200


@pytest.mark.parametrize("slope", [0.35, 0.5, 0.8])
@pytest.mark.parametrize("alpha", [1e-4, 1e-6])
def test_the_critical_value_follows_the_tail(slope, alpha, rng):
    x, noise = rng.normal(size=(2, 200))
    for name in ("views", "grid", "HSIC"):
        test = fitted(name, x, slope * x + noise, alpha=alpha)
        assert np.isfinite(test.critical_value_)
        assert (test.statistic_ > test.critical_value_) == (test.pvalue_ <= alpha)


def test_a_test_stops_once_no_permutation_could_reach_it(rng):
    x, noise = rng.normal(size=(2, 1000))
    test = fitted("views", x, x + noise, early_stopping=True)
    assert len(test.null_distribution_) < 100 and test.pvalue_ < 1e-12
    assert "stopped early" in test.summary()
    plain = fitted("views", x, x + noise, early_stopping=True, null="permutation")
    assert len(plain.null_distribution_) == 999


class TestTheChanceOfATable:
    def test_is_hypergeometric_in_each_block(self):
        x, y = np.arange(20) < 8, np.roll(np.arange(20) < 6, 4)
        blocks = np.repeat([0, 1], 20)
        found = Shuffle(blocks).log_chance_of_table(
            np.tile(x, 2) * 1, np.tile(y, 2) * 1
        )
        assert found == pytest.approx(2 * stats.hypergeom.logpmf(4, 20, 8, 6))

    def test_of_whole_blocks_counts_equal_ones_as_ties(self):
        blocks, keys = np.arange(6).repeat(2), np.array([0, 1] * 3 + [1, 0] * 3)
        found = WholeBlocks(blocks).log_chance_of_table(keys, keys)
        assert found == pytest.approx(np.log(1 / 20))

    def test_of_several_variables(self):
        keys = np.tile([0, 0, 1, 1], 3)
        found = EachAlone(np.zeros(4, int), 3).log_chance_of_table(keys, keys)
        assert found == pytest.approx(np.log(1 / 36))


class TestManyRows:
    def test_take_the_null_of_a_subsample_whatever_their_order(self, rng):
        x, noise = rng.normal(size=(2, 12_000))
        y, order = 0.02 * x + noise, rng.permutation(12_000)
        result = independence_test(x, y, random_state=0)
        assert result.null == "asymptotic" and "of 2,500 rows" in result.summary()
        shuffled = independence_test(x[order], y[order], random_state=0)
        assert shuffled.pvalue == pytest.approx(result.pvalue, rel=0.05)

    @pytest.mark.parametrize("design", ["rare", "small block", "asked"])
    def test_are_all_permuted_where_a_subsample_would_not_do(self, design, rng):
        x, y = rng.normal(size=(2, 12_000))
        options = {
            "small block": {"blocks": np.arange(12_000) < 30},
            "asked": {"null": "permutation"},
        }.get(design, {})
        y = np.arange(12_000) % 600 == 0 if design == "rare" else y
        result = independence_test(x, y, n_permutations=9, random_state=0, **options)
        assert result.null == "permutation"

    def test_a_wide_category_holds_its_level(self, rng):
        shares = 1 / np.arange(20, 620)
        codes = rng.choice(600, (6000, 60), p=shares / shares.sum())
        X = pd.DataFrame(codes).astype("category")
        pvalues = ETICSelector(1).fit(X, rng.normal(size=6000)).pvalues_
        assert 0.35 < pvalues.mean() < 0.65 and pvalues.min() > 1e-4


class TestScores:
    def test_hsics_has_the_moments_of_all_permutations(self, rng):
        x, y = rng.normal(size=(2, 6, 2))
        null = np.array([hsic(x, y[list(order)]) for order in permutations(range(6))])
        score = HSICTest(n_permutations=0).fit(x, y).score(x, y)
        assert score == pytest.approx((hsic(x, y) - null.mean()) / null.std(), rel=1e-3)

    def test_etics_has_a_mean_of_0_and_a_variance_of_1(self, rng):
        x, y = rng.normal(size=(2, 5, 2))
        test = ETICTest(n_permutations=0).fit(x, y)
        scores = [test.score(x, y[list(order)]) for order in permutations(range(5))]
        assert (np.mean(scores), np.std(scores)) == pytest.approx((0, 1), abs=1e-3)

    def test_an_exact_one_is_of_etic_itself(self, rng):
        x, noise = rng.normal(size=(2, 80, 3))
        test = ETICTest(method="exact", random_state=0).fit(x, x + noise)
        null = test.null_distribution_
        expected = (test.statistic_ - null.mean()) / null.std()
        assert test.score(x, x + noise) == pytest.approx(expected, rel=0.3)
