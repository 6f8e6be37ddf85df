"""Both sides of every size in ``limits`` give the plain computation's result."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose
from reference import cost, draw
from scipy import sparse
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import drawn_orders

from sketic import (
    AdaptiveTest,
    ConditionalTest,
    ETICSelector,
    ETICTest,
    HSICTest,
    MutualIndependenceTest,
    etic,
    etic_classif,
    etic_regression,
    hsic,
    ksample_test,
)
from sketic._etic import sample as sample_module
from sketic._etic.solver import iteration
from sketic._utils import limits

SIDES = (0, 10**15)
PLAIN = {etic: reference.etic, hsic: reference.hsic}
CHECKS = {}


def covers(*names):
    def register(check):
        CHECKS.update(dict.fromkeys(names, check))
        return pytest.mark.parametrize("name", names)(check)

    return register


@pytest.fixture
def on_both_sides(name, monkeypatch):
    def run(call, sides=SIDES):
        results = []
        for value in sides:
            monkeypatch.setattr(limits, name, value)
            results.append(call())
        return results

    return run


def test_every_limit_is_covered():
    assert set(CHECKS) == {name for name in vars(limits) if name.isupper()}


def dependent(kind, shape, slope=0.5, seed=0):
    x, noise = draw(kind, (2, *shape), np.random.default_rng(seed))
    return x, slope * x + noise


@covers(
    "MOST_VALUES_AS_ATOMS",
    "FEWEST_ROWS_PER_ATOM_FOR_TABLE",
    "MOST_ATOMS_TO_FACTOR",
    "FEWEST_PRODUCTS_FOR_FLOAT32",
    "FEWEST_ROWS_FOR_THREADS",
    "MOST_DRIFT_FOR_SINKHORN",
)
@pytest.mark.parametrize("statistic", [etic, hsic])
@pytest.mark.parametrize("kind", ["normal", "tied", "sparse"])
@pytest.mark.parametrize("width", [1, 3])
def test_statistics(on_both_sides, statistic, kind, width):
    x, y = dependent(kind, (40, width))
    expected = PLAIN[statistic](cost(x), cost(y))
    assert_allclose(on_both_sides(partial(statistic, x, y)), expected, rtol=1e-4)


@covers("FEWEST_ROWS_TO_THIN", "MOST_SITES_TO_THIN")
@pytest.mark.parametrize("statistic", [etic, hsic])
@pytest.mark.parametrize("kind", ["independent", "linear", "half zero", "classes"])
@pytest.mark.parametrize("marginals", ["raw", "rank"])
def test_thinning(on_both_sides, statistic, kind, marginals, monkeypatch):
    monkeypatch.setattr(limits, "FEWEST_ROWS_TO_THIN", 0)
    x, y = np.random.default_rng(0).normal(size=(2, 20_000))
    x, y = {
        "independent": (x, y),
        "linear": (x, x + y),
        "half zero": (np.maximum(x, 0), np.maximum(y, 0)),
        "classes": (x, np.digitize(x / 4 + y, [0, 1.5]).astype(str)),
    }[kind]
    results = on_both_sides(partial(statistic, x, y, marginals=marginals))
    assert results[0] == pytest.approx(results[1], rel=1e-4, abs=1e-9)


@covers("LEAST_COST_FOR_COARSE_NULL", "BATCH_ELEMENTS", "LEAST_COST_TO_STOP_EARLY")
@pytest.mark.parametrize(("Test", "statistic"), [(ETICTest, etic), (HSICTest, hsic)])
@pytest.mark.parametrize("width", [1, 4])
def test_permutations(on_both_sides, Test, statistic, width):
    x, y = dependent("normal", (60, width), slope=0.6)

    def errors():
        test = Test(n_permutations=99, alpha=0.3, null="permutation", random_state=0)
        test.fit(x, y)
        exact = np.array([statistic(x, y[o]) for o in drawn_orders(test, x, y)])
        assert test.pvalue_ == (1 + (exact >= statistic(x, y)).sum()) / 100 < 0.3
        return np.abs(test.null_distribution_ - exact).max() / exact.std()

    assert max(on_both_sides(errors)) < 0.02


def columns_and_target(n=90):
    rng = np.random.default_rng(0)
    y = rng.normal(size=n)
    X = y[:, None] * [0, 1, 50, 60, 70] + rng.normal(size=(n, 5))
    return np.hstack([X, X.round(1), np.maximum(X, 0), X * (np.abs(X) > 1.5)]), y


@covers(
    "FEWEST_CELLS_FOR_FLOAT32",
    "FEWEST_ROWS_TO_SHARE_RANKS",
    "MOST_ROWS_TO_TAG",
    "MOST_STORED_SHARE",
    "MOST_SHARE_FOR_SPARSE",
    "NARROWEST_BANDWIDTH_FOR_TABLES",
    "LONGEST_RUN_FOR_SHARED_NODES",
    "MOST_ROWS_TO_REFINE",
)
def test_screening(on_both_sides, name):
    X, y = columns_and_target()
    expected = [etic(rankdata(x), rankdata(y), 0.25, tol=1e-8) for x in X.T]
    X = sparse.csc_array(X) if "STORED" in name else X
    # Shared nodes cannot interpolate across longer runs.
    sides = (0, 0.1) if "RUN" in name else SIDES
    chance = (
        ETICTest(0.25, marginals="rank").fit(y[:, None], y).null_distribution_.mean()
    )
    for selector in on_both_sides(lambda: ETICSelector(1).fit(X, y), sides):
        assert_allclose(selector.statistics_, expected, 1e-4, 1e-4 * chance)


@covers("FEWEST_ROWS_FOR_ASYMPTOTICS", "NARROWEST_BANDWIDTH_FOR_ASYMPTOTICS")
def test_screening_nulls(on_both_sides):
    rng = np.random.default_rng(0)
    y = rng.normal(size=60)
    first, second = on_both_sides(
        partial(etic_regression, rng.normal(size=(60, 800)), y)
    )
    assert not np.array_equal(first[1], second[1])
    assert_allclose(first[1], second[1], rtol=0.15, atol=0.003)


@covers("MOST_TABLES_ALWAYS_ENUMERATED")
def test_enumeration(on_both_sides):
    rng = np.random.default_rng(0)
    score = partial(etic_classif, rng.integers(3, size=(40, 3)), np.arange(40) % 3)
    sampled, exact = on_both_sides(score)
    assert not np.array_equal(sampled[1], exact[1])
    assert_allclose(sampled[1], exact[1], atol=0.05)


@covers("MOST_ROWS_TO_PREFER_PERMUTING")
@pytest.mark.parametrize("Test", [ETICTest, HSICTest])
def test_test_nulls(on_both_sides, Test):
    sample = dependent("normal", (150, 1), slope=0.15)
    options = {"marginals": "rank", "n_permutations": 1999, "random_state": 0}
    quick, exact = on_both_sides(lambda: Test(**options).fit(*sample))
    assert (quick.null_, exact.null_) == ("asymptotic", "permutation")
    assert quick.pvalue_ == pytest.approx(exact.pvalue_, rel=0.25)


@covers("MOST_COST_FOR_EXACT_ETIC", "MOST_COST_FOR_EXACT_HSIC")
def test_methods(on_both_sides, name, quick_form):
    Test = ETICTest if "ETIC" in name else HSICTest
    sample = dependent("normal", (300, 2), slope=0.1)
    options = {"n_permutations": 199, "random_state": 0}
    quick, exact = on_both_sides(lambda: Test(**options).fit(*sample))
    assert quick.method_ != exact.method_ == "exact"
    assert quick.statistic_ == pytest.approx(exact.statistic_, rel=0.15)
    assert quick.pvalue_ == pytest.approx(exact.pvalue_, abs=0.05)
    sample = dependent("normal", (300, 2))  # an effect well above its own noise
    sizes = on_both_sides(lambda: Test(**options).fit(*sample).corrected_effect_size_)
    assert sizes[0] == pytest.approx(sizes[1], rel=0.3)


@covers("MOST_COST_OF_EXACT_TEST", "MOST_ROWS_ALWAYS_EXACT")
@pytest.mark.parametrize(("Test", "statistic"), [(ETICTest, etic), (HSICTest, hsic)])
def test_patience(on_both_sides, Test, statistic, quick_form):
    sample = dependent("normal", (300, 3), slope=0.25)
    options = {"n_permutations": 99, "random_state": 0}
    quick, exact = on_both_sides(lambda: Test(**options).fit(*sample))
    assert quick.method_ != exact.method_ == "exact"
    assert exact.statistic_ == pytest.approx(statistic(*sample), rel=1e-4)
    assert max(quick.pvalue_, exact.pvalue_) <= 0.01


@covers("LEAST_COST_FOR_BRACKET")
@pytest.mark.parametrize(
    ("kind", "width", "closeness"),
    [("normal", 5, 0.03), ("normal", 1, 0.3), ("tied", 3, 0.3)],
)
@pytest.mark.parametrize("slope", [0, 0.15, 1])
def test_bracket(on_both_sides, kind, width, closeness, slope):
    sample = dependent(kind, (100, width), slope)
    options = {"n_permutations": 199, "early_stopping": False, "random_state": 0}
    bracketed, solved = on_both_sides(lambda: ETICTest(**options).fit(*sample))
    # The tail is fitted to the draws, which the bracket only estimates.
    error = 0.05 * (solved.null_ == "tail")
    assert np.log(bracketed.pvalue_) == pytest.approx(np.log(solved.pvalue_), error)
    assert bracketed.statistic_ == solved.statistic_
    errors = bracketed.null_distribution_ - solved.null_distribution_
    assert 0 < np.sqrt(np.mean(errors**2)) < closeness * solved.null_distribution_.std()
    assert bracketed.critical_value_ == pytest.approx(solved.critical_value_, rel=0.1)


def with_outliers(n):
    x, y = dependent("normal", (n, 1), slope=3)
    x[:2, 0], y[:2, 0] = (40, -50), (120, -150)
    return x, y


@covers("MOST_COST_FOR_EXACT_REFIT")
def test_pipelines(on_both_sides):
    X, y = dependent("normal", (150, 2), slope=0.4)
    pipeline = make_pipeline(StandardScaler(), ETICTest())
    test = AdaptiveTest([pipeline], n_permutations=39, random_state=0)
    quick, exact = on_both_sides(lambda: clone(test).fit(X, y))
    assert quick.method_ != exact.method_ == "exact"
    assert quick.pvalue_ == pytest.approx(exact.pvalue_, abs=0.06)


@covers("FEWEST_ROWS_TO_THIN_TAILS")
@pytest.mark.parametrize(
    "kind", ["independent", "dependent", "one outlier", "classes", "zeros"]
)
def test_thinning_long_tails(on_both_sides, kind):
    x, y = np.random.default_rng(0).normal(size=(2, 1500))
    x, y = {
        "independent": (np.exp(x), np.exp(y)),
        "dependent": (np.exp(x), np.exp(0.8 * x + 0.6 * y)),
        "zeros": (np.exp(x) * (x > 0), np.exp(2 * y).round()),
        "one outlier": (np.append(x[1:], 30), y),
        "classes": (np.exp(x), np.digitize(x / 4 + y, [0, 1.5]).astype(str)),
    }[kind]
    thinned, whole = on_both_sides(partial(etic, x, y))
    assert thinned != whole == pytest.approx(thinned, rel=5e-5)


@covers("FEWEST_PRODUCTS_TO_WAIT")
def test_waiting(on_both_sides, monkeypatch):
    sample = dependent("normal", (60, 3))
    test = ETICTest(n_permutations=99, random_state=0)
    expected = test.fit(*sample).null_distribution_
    monkeypatch.setattr(iteration, "is_remote", lambda _: True)
    for null in on_both_sides(lambda: test.fit(*sample).null_distribution_):
        assert_allclose(null, expected, rtol=1e-4)


@covers("MOST_STEPS_FOR_EXACT_TEST")
def test_stalls(on_both_sides, quick_form):
    sample = dependent("normal", (60, 1), slope=3)
    options = {"n_permutations": 19, "random_state": 0}
    quick, exact = on_both_sides(lambda: ETICTest(**options).fit(*sample))
    assert quick.method_ != exact.method_ == "exact"
    assert max(quick.pvalue_, exact.pvalue_) <= 0.05


@covers("MOST_COST_OF_ANNEALING")
def test_refusal(on_both_sides):
    x, y = with_outliers(40)
    with pytest.raises(ValueError, match="far outliers"):
        on_both_sides(partial(etic, x, y))
    values = on_both_sides(partial(etic, x, y, method="exact"))
    assert_allclose(values, reference.etic(cost(x), cost(y)), rtol=1e-4)


@covers("MOST_COST_OF_ANNEALING")
def test_a_solve_that_outlasts_its_budget_is_refused(on_both_sides, monkeypatch):
    monkeypatch.setattr(sample_module, "_USUAL_ANNEALING_STEPS", 0)
    with pytest.raises(ValueError, match="far outliers"):
        on_both_sides(partial(etic, *with_outliers(40)), [10])


@covers("MOST_SHARE_TO_SUBSAMPLE")
@pytest.mark.parametrize("n_blocks", [0, 2])
def test_large_sample_null(on_both_sides, n_blocks, rng):
    x, y = rng.normal(size=(5000, 1)), rng.random(5000) < 0.3
    blocks = rng.integers(n_blocks, size=5000) if n_blocks else None
    test = AdaptiveTest(n_permutations=499, early_stopping=False, random_state=0)
    whole, part = on_both_sides(lambda: test.fit(x, y, blocks).result_, [0, 1])
    assert (whole.null, part.null) == ("permutation", "asymptotic")
    assert part.statistic == pytest.approx(
        whole.statistic, abs=0.7 if n_blocks else 1e-5
    )
    assert part.critical_value == pytest.approx(whole.critical_value, abs=0.7)
    assert part.pvalue == pytest.approx(whole.pvalue, abs=0.15)


@covers("MOST_CELLS_TO_COMPARE_TOGETHER")
def test_samples_compared_on_part_of_their_rows(on_both_sides, rng):
    first, second = rng.normal(size=(2, 2300, 2))
    second[:, 1] += 0.2
    compare = partial(ksample_test, first, second, n_permutations=19, random_state=0)
    part, whole = on_both_sides(compare)
    assert (part.test.result_.n_samples, whole.test.result_.n_samples) == (4000, 4600)
    assert part.n_samples == 4600 and "on 4,000 rows" in part.summary()
    assert max(part.pvalue, whole.pvalue) < 1e-4
    assert_allclose(part.by_column["pvalue"], whole.by_column["pvalue"])


@covers("FEWEST_ROWS_FOR_A_STEP")
def test_steps_on_part_of_the_rows(on_both_sides, rng):
    X = rng.normal(size=(2400, 6))
    X[:, 3] = X[:, 0] + X[:, 1] + rng.normal(size=2400) / 2  # it leads, but is needless
    y = X[:, 0] + X[:, 1] + 0.15 * X[:, 2] + rng.normal(size=2400)
    selector = ETICSelector("auto", strategy="conditional", alpha=0.01)
    chosen = on_both_sides(lambda: selector.fit(X, y).get_support(True), [100, 10**6])
    assert [each.tolist() for each in chosen] == [[0, 1, 2]] * 2


@covers("MOST_SITES_FOR_EXACT_NEIGHBORS")
def test_neighbors_on_a_line_are_exact_on_any_number_of_rows(on_both_sides, rng):
    x = rng.uniform(size=(600, 1))
    y = np.sin(400 * x[:, 0]) + rng.normal(size=600)

    def z_score():
        results = AdaptiveTest(n_permutations=9, random_state=0).fit(x, y).results_
        return results["z_score"][results["test"] == "near and trend"][0]

    by_window, by_all = on_both_sides(z_score, [100, 1000])
    assert by_window == pytest.approx(by_all, rel=1e-3)


@covers("MOST_SITES_FOR_EXACT_NEIGHBORS")
def test_neighbors(on_both_sides):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(600, 2))
    y = np.sin(40 * X.sum(axis=1)) + rng.normal(size=600) / 2

    def z_score():
        results = AdaptiveTest(n_permutations=9, random_state=0).fit(X, y).results_
        return results["z_score"][results["test"] == "near and trend"][0]

    split, exact = on_both_sides(z_score, (150, 600))
    assert 4 < exact != split == pytest.approx(exact, rel=0.15)


@covers("FEWEST_FEATURES_OF_A_VIEW", "MOST_PRODUCTS_PER_ROW")
def test_wide_views(on_both_sides, name, monkeypatch):
    monkeypatch.setattr(limits, "MOST_PRODUCTS_PER_ROW", 0)
    sample = dependent("normal", (300, 40), slope=0.2)
    test = AdaptiveTest(n_permutations=99, random_state=0)
    fewer, every = on_both_sides(lambda: test.fit(*sample).results_, (8, 10**6))
    assert max(fewer["pvalue"].min(), every["pvalue"].min()) <= 0.01
    assert fewer["z_score"][0] == pytest.approx(every["z_score"][0], rel=1e-3)
    assert fewer["z_score"][1] != every["z_score"][1]


@covers("MOST_PRODUCTS_FOR_EFFECT")
def test_effect_size_from_some_rows(on_both_sides):
    sample = dependent("lognormal", (2500, 5))
    test = AdaptiveTest(n_permutations=9, random_state=0)
    sizes = on_both_sides(lambda: test.fit(*sample).corrected_effect_size_)
    assert sizes[0] != sizes[1]
    assert_allclose(*sizes, atol=0.04)


@covers("FEWEST_EFFECT_ROWS")
def test_effect_size_from_few_rows(on_both_sides, monkeypatch):
    monkeypatch.setattr(limits, "MOST_PRODUCTS_FOR_EFFECT", 400_000)
    sample = dependent("normal", (2500, 5))
    test = AdaptiveTest(n_permutations=9, random_state=0)
    intervals = on_both_sides(lambda: test.fit(*sample).confidence_interval())
    assert max(low for low, _ in intervals) < min(high for _, high in intervals)


@covers("MOST_COLUMNS_WITH_INTERACTIONS")
def test_effect_size_without_interactions(on_both_sides):
    sample = dependent("normal", (700, 5))
    test = AdaptiveTest(n_permutations=9, random_state=0)
    sizes = on_both_sides(lambda: test.fit(*sample).corrected_effect_size_)
    assert sizes[0] != sizes[1]
    assert_allclose(*sizes, rtol=0.1)


@covers("MOST_SITES_FOR_EXACT_SCALE")
@pytest.mark.parametrize("statistic", [etic, hsic])
@pytest.mark.parametrize("method", ["landmarks", "random_features"])
def test_estimated_scale(on_both_sides, statistic, method):
    sample = dependent("normal", (600, 2))
    value = partial(statistic, *sample, method=method, random_state=0)
    estimated, exact = on_both_sides(value, (300, 600))
    assert estimated != exact == pytest.approx(estimated, rel=0.04)


@covers("MOST_SITES_FOR_EXACT_NORM")
@pytest.mark.parametrize("Test", [ETICTest, HSICTest])
@pytest.mark.parametrize("width", [3, 100])
def test_estimated_norm(on_both_sides, Test, width):
    sample = dependent("normal", (1100, width))
    test = Test(method="exact", n_permutations=0, random_state=0)
    estimated, exact = on_both_sides(
        lambda: test.fit(*sample).effect_size_, (1000, 1100)
    )
    assert estimated != exact == pytest.approx(estimated, rel=0.02)


@covers("MOST_ROWS_FOR_REDUNDANCY", "MOST_CANDIDATES_FOR_REDUNDANCY")
def test_redundancy(on_both_sides, name):
    rng = np.random.default_rng(0)
    signals = rng.normal(size=(600, 3))
    X = np.hstack([signals.repeat(3, axis=1), np.zeros((600, 20))])
    X, y = X + rng.normal(size=X.shape) / 10, signals @ [3, 2, 1.5]
    selector = ETICSelector(3, strategy="nonredundant")
    sides = (200, 600) if "ROWS" in name else SIDES
    for chosen in on_both_sides(lambda: selector.fit(X, y).get_support(True), sides):
        assert (chosen // 3).tolist() == [0, 1, 2]


@covers("MOST_ROWS_PER_BATCH", "MOST_ROWS_PER_ROUND")
def test_joint_batches(on_both_sides):
    X = np.random.default_rng(0).normal(size=(500, 10))
    fit = partial(ETICSelector(2, strategy="joint").fit, X, X[:, 3] * X[:, 7] > 0)
    assert (
        on_both_sides(lambda: fit().get_support(True).tolist(), (250, 500))
        == [[3, 7]] * 2
    )


@covers("MOST_LEVELS")
def test_pooled_levels(on_both_sides):
    rng = np.random.default_rng(0)
    level, noise = rng.integers(40, size=(2, 600))
    X, y = np.column_stack([level, noise]).astype(str), rng.normal(level % 2)
    for _, pvalues in on_both_sides(partial(etic_regression, X, y), (20, 40)):
        assert pvalues[0] < 1e-3 and pvalues[1] > 0.01


@covers(
    "MOST_LEVELS_AS_FEATURES",
    "MOST_PRODUCTS_OF_RESIDUALS",
    "MOST_TESTS_OF_COLUMNS",
    "FEWEST_ROWS_PER_CELL",
)
def test_conditional_tests(name, on_both_sides):
    rng = np.random.default_rng(0)
    site, age = rng.integers(20, size=400), rng.normal(size=400)
    given = pd.DataFrame({"site": site.astype(str), "age": age})
    shift = rng.normal(size=20)[site] + age
    if name == "FEWEST_ROWS_PER_CELL":
        given, shift = site, site / 3
    X, y = rng.normal(shift[:, None], size=(400, 3)), rng.normal(shift)
    test, sides = ConditionalTest(random_state=0), (4, 10**6)
    for target, is_found in ((y, False), (y + X[:, 0] / 2, True)):
        tests = on_both_sides(
            lambda y=target: clone(test).fit(X, y, given=given), sides
        )
        assert all(t.pvalue_ < 1e-4 if is_found else t.pvalue_ > 0.01 for t in tests)


@covers("MOST_PRODUCTS_FOR_EVERY_SPECTRUM")
def test_spectra(on_both_sides):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 60)), rng.integers(25, size=400).astype(str)
    fit = partial(ETICSelector(1).fit, X, y, given=rng.normal(size=400))
    quick, exact = on_both_sides(lambda: fit().pvalues_)
    assert not np.array_equal(quick, exact)
    assert_allclose(quick, exact, rtol=0.03)


@covers("MOST_VARIABLES_FOR_ALL_SETS", "MOST_FEATURES_FOR_TRIPLES")
def test_mutual_tests(on_both_sides):
    X = np.random.default_rng(0).normal(size=(100, 5))
    test = MutualIndependenceTest(n_permutations=99, random_state=0)
    assert min(on_both_sides(lambda: test.fit(X).pvalue_)) > 0.05
    X[:, 0] += X[:, 1] ** 2
    assert max(on_both_sides(lambda: test.fit(X).pvalue_)) <= 0.01


@covers("MOST_LEVELS_AS_POINTS")
@pytest.mark.parametrize("method", ["exact", "landmarks", "random_features"])
def test_levels_beside_a_number(on_both_sides, method):
    rng = np.random.default_rng(0)
    level, other, y = rng.integers(8, size=(3, 80))
    X = pd.DataFrame(
        {"x": rng.normal(y), "a": pd.Categorical(level), "b": pd.Categorical(other)}
    )
    for table in (X, X[["a", "b"]]):
        first, second = on_both_sides(
            partial(etic, table, y, method=method, random_state=0)
        )
        assert first == pytest.approx(second, rel=1e-4 if method == "exact" else 0.1)


@covers("FEWEST_ROWS_PER_LEVEL", "MOST_ROWS_IN_SMALL_BLOCKS")
def test_screening_within_blocks(on_both_sides):
    rng = np.random.default_rng(0)
    blocks, level, other = np.arange(480) // 16, *rng.integers(60, size=(2, 480))
    x, noise = rng.normal(blocks / 10, size=(2, 480))
    X = pd.DataFrame(
        {"x": x, "a": pd.Categorical(level), "noise": noise, "b": pd.Categorical(other)}
    )
    for _, pvalues in on_both_sides(
        partial(etic_regression, X, x + 2 * (level % 2), blocks=blocks)
    ):
        assert pvalues[:2].max() < 1e-3 and pvalues[2:].min() > 0.01
