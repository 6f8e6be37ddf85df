"""Inputs that are known to break dependence libraries, through each entry point."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
import reference
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from scipy.stats import false_discovery_control
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectFdr, SelectKBest
from sklearn.pipeline import make_pipeline
from support import assert_close, close

from sketic import (
    AdaptiveTest,
    ETICProjection,
    ETICSelector,
    ETICTest,
    HSICTest,
    etic,
    etic_classif,
    etic_regression,
    etic_test,
    hsic,
    pairwise_etic,
)

TESTS = [ETICTest, HSICTest, AdaptiveTest]
STRATEGIES = ["marginal", "nonredundant", "joint"]


def fitted(Test, X, y, **options):
    return Test(**{"n_permutations": 99, "random_state": 0} | options).fit(X, y)


def selected(X, y, **options):
    return ETICSelector(1, **options).fit(X, y)


# Each takes a table and a target, and gives a number that grows with dependence.
STRICT = {
    "etic": etic,
    "hsic": hsic,
    "etic_test": lambda X, y, **o: etic_test(X, y, random_state=0, **o).statistic,
    "ETICTest": lambda X, y, **o: fitted(ETICTest, X, y, **o).statistic_,
    "HSICTest": lambda X, y, **o: fitted(HSICTest, X, y, **o).statistic_,
    "AdaptiveTest": lambda X, y, **o: fitted(AdaptiveTest, X, y, **o).effect_size_,
    "score": lambda X, y, **o: fitted(ETICTest, X, y, **o).score(X, y),
}
SCREENS = {
    "etic_regression": lambda X, y, **o: etic_regression(X, y, **o)[0][0],
    "ETICSelector": lambda X, y, **o: selected(X, y, **o).statistics_[0],
}
PAIRWISE = {
    "pairwise_etic": lambda X, y, **o: pairwise_etic(np.column_stack([X, y]), **o)[0, 1]
}
PROJECTION = {"ETICProjection": lambda X, y: ETICProjection().fit(X, y)}


def through(*tables):
    entries = {name: entry for table in tables for name, entry in table.items()}
    return pytest.mark.parametrize("entry", entries.values(), ids=list(entries))


everywhere = through(STRICT, SCREENS, PAIRWISE)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def pair(rng):
    X = rng.normal(size=(50, 1))
    return X, X[:, 0] ** 2 + rng.normal(size=50) / 2


@pytest.mark.parametrize("mostly_zero", [False, True])
def test_ties_do_not_make_the_scale_zero(rng, mostly_zero):
    y = (np.arange(250) >= 50) * 1.0
    if mostly_zero:
        y = rng.lognormal(size=250) * (np.arange(250) < 25)
    X = rng.normal(size=(250, 1)) + 2 * (y > 0)[:, None]
    assert 0 < etic(X, y) < np.inf
    assert max(fitted(Test, X, y).pvalue_ for Test in TESTS) <= 0.01
    assert etic_regression(y[:, None], X[:, 0])[1][0] < 1e-4
    assert pairwise_etic(np.column_stack([X, y]), return_pvalues=True)[1][0, 1] < 1e-4


@everywhere
@pytest.mark.parametrize("x", [np.ones(10), np.full(10, 0.1), np.arange(10.0)])
def test_constants_score_zero(entry, x):
    assert entry(x[:, None], np.ones(10)) == 0


@pytest.mark.parametrize("y", [np.ones(8), ["a"] * 8])
def test_constants_have_pvalue_one(y):
    X = np.arange(8.0)[:, None]
    assert [fitted(Test, X, y).pvalue_ for Test in TESTS] == [1] * 3
    assert fitted(ETICTest, X, y, null="asymptotic").pvalue_ == 1
    assert etic_classif(X, y)[1][0] == selected(X, y).pvalues_[0] == 1


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_useful_column_beats_a_constant(pair, strategy):
    X = np.hstack([np.full((50, 1), 0.1), pair[0]])
    assert selected(X, pair[1], strategy=strategy).ranking_.tolist() == [2, 1]


@through(STRICT, SCREENS, PAIRWISE, PROJECTION)
@pytest.mark.parametrize("n", [0, 1])
def test_too_few_rows(entry, n):
    with pytest.raises(ValueError, match=f"{n} sample"):
        entry(np.ones((n, 1)), np.ones(n))


@everywhere
def test_dtypes_give_one_result_and_are_not_changed(entry):
    X, y = np.tile([[0], [100], [250]], (200, 1)), np.tile([7, 200, 3], 200)
    expected = entry(X.astype(float), y.astype(float))
    for dtype in (np.uint8, np.int32, np.int64, np.float16, np.float32, object):
        arrays = X.astype(dtype), y.astype(dtype)
        assert entry(*arrays) == pytest.approx(expected, 1e-9)
        assert (arrays[0] == X).all() and (arrays[1] == y).all()


@everywhere
@pytest.mark.parametrize(("shift", "factor"), [(1e9, 1), (0, 1e-300), (0, 1e300)])
@pytest.mark.parametrize("width", [1, 30])
def test_units_give_one_result(entry, shift, factor, width, rng):
    X = rng.normal(size=(50, width))
    y = X[:, 0] + rng.normal(size=50)
    moved = entry(X * factor + shift, y * factor - shift)
    assert moved == pytest.approx(entry(X, y), 2e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("bandwidth", [1, 0.05])
def test_a_full_grid_is_not_negative(rng, dtype, bandwidth):
    grid = np.indices((8, 8)).reshape(2, 64) + 1e-4 * rng.normal(size=(2, 64))
    x, y = rng.permutation(grid, axis=1).astype(dtype)
    for statistic in (etic, hsic):
        assert 0 <= statistic(x, y, bandwidth, bandwidth) < 1e-6
    assert 0 <= fitted(ETICTest, x[:, None], y, bandwidth_x=bandwidth).statistic_ < 1e-6


@pytest.mark.parametrize("kind", ["cauchy", "lognormal", "tied"])
@pytest.mark.parametrize("n", [5, 50])
def test_every_exact_path_gives_the_definition(kind, n):
    x, noise = reference.draw(kind, (2, n), np.random.default_rng(2))
    y, X = x + noise, x[:, None]
    values = [
        etic(x, y),
        etic(np.column_stack([x, -x]), np.column_stack([y, y])),
        etic(np.subtract.outer(x, x) ** 2, y, metric_x="precomputed"),
        etic(np.tile(x, 9), np.tile(y, 9), scale_x=median(x), scale_y=median(y)),
        etic_test(x, y, method="exact", n_permutations=9).statistic,
        fitted(ETICTest, X, y, null="asymptotic").statistic_,
        fitted(AdaptiveTest, X, y, tests=[ETICTest(method="exact")]).results_[
            "statistic"
        ][0],
        selected(X, y, marginals="raw", bandwidth_x=1, target="continuous").statistics_[
            0
        ],
    ]
    expected = reference.etic(reference.cost(x), reference.cost(y))
    np.testing.assert_allclose(values, expected, 1e-4)


def median(values):
    distances = pdist(values[:, None], "sqeuclidean")
    return np.median(distances[distances > 0])


def test_an_unused_category_changes_nothing(pair):
    X, labels = pair[0], np.where(pair[1] > 1, "high", "low")
    y = pd.Series(pd.Categorical(labels, ["high", "unused", "low"]))
    assert etic(X, y) == pytest.approx(etic(X, labels))
    np.testing.assert_allclose(etic_classif(X, y), etic_classif(X, labels))


SOLVING = {key: STRICT[key] for key in ("etic", "etic_test", "ETICTest")}
SOLVING["score"] = partial(STRICT["score"], method="exact")

SOLVING["ETICSelector"] = SCREENS["ETICSelector"]


@through(SOLVING, {k: partial(f, marginals="raw") for k, f in PAIRWISE.items()})
def test_solver_options_are_obeyed(entry, pair):
    tight = entry(*pair, tol=1e-9)
    assert abs(entry(*pair, tol=50.0) - tight) > 10 * abs(entry(*pair) - tight)
    with pytest.warns(ConvergenceWarning):
        entry(*pair, max_iter=1)


def test_score_functions_solve_raw_columns_only(pair):
    etic_regression(*pair, max_iter=1)
    with pytest.warns(ConvergenceWarning):
        etic_regression(*pair, 1, marginals="raw", max_iter=1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"marginals": "rank"},
        {"bandwidth_x": 0.25},
        {"scale_x": 2.0},
        {"method": "landmarks"},
        {"method": "random_features"},
        {"metric_x": "cityblock"},
        {"metric_x": "categorical"},
        {"metric_y": lambda u, v: abs(u[0] - v[0])},
    ],
    ids=lambda options: "-".join(options),
)
@pytest.mark.parametrize("statistic", [etic, hsic])
def test_no_option_is_silently_quadratic(statistic, options, rng):
    x, y = rng.normal(size=(2, 25_000)).astype(np.float32)
    tracemalloc.start()
    try:
        if "metric_x" in options or "metric_y" in options:
            with pytest.raises(MemoryError, match=r"GiB.*landmarks"):
                statistic(x, y, **options)
        else:
            assert 0 < statistic(x, y, **options) < 1e-3
        assert tracemalloc.get_traced_memory()[1] < 2**28
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("Test", TESTS)
class TestPValues:
    def test_the_observed_order_counts(self, Test):
        x = np.arange(30.0)
        assert fitted(Test, x[:, None], x, n_permutations=100).pvalue_ <= 1 / 101

    def test_rounding_does_not_split_ties(self, Test):
        X, y = np.repeat([[0.1], [0.7]], 4, axis=0), np.tile([0.3, 0.9], 4)
        test = fitted(Test, X, y)
        assert (test.effect_size_, test.pvalue_) == (0, 1)

    @pytest.mark.parametrize("blocks", [None, np.arange(200) % 4])
    def test_the_seed_decides_the_draws(self, Test, blocks, rng):
        X, y = rng.normal(size=(2, 200, 3))
        state = np.random.get_state()[1:3]  # noqa: NPY002
        nulls = [
            Test(n_permutations=99, n_jobs=n_jobs, random_state=seed)
            .fit(X, y, blocks=blocks)
            .null_distribution_
            for n_jobs, seed in ((1, 0), (2, 0), (1, 1))
        ]
        assert_close(nulls[0], nulls[1])
        assert (nulls[0] != nulls[2]).all()
        np.testing.assert_equal(np.random.get_state()[1:3], state)  # noqa: NPY002

    def test_only_one_side_is_shuffled(self, Test, rng):
        X = rng.normal(size=(50, 1))
        test = fitted(Test, X, X + rng.normal(size=(50, 1)) / 10)
        assert len(set(test.null_distribution_)) == 99
        assert test.pvalue_ <= 0.01


@pytest.mark.parametrize("Test", [ETICTest, HSICTest])
def test_distances_are_shuffled_on_both_axes(Test, rng):
    X, y = rng.normal(size=(2, 30, 2))
    raw = fitted(Test, X, y)
    distances = [squareform(pdist(side, "sqeuclidean")) for side in (X, y)]
    given = fitted(Test, *distances, metric_x="precomputed", metric_y="precomputed")
    assert (given.statistic_, given.pvalue_) == pytest.approx(
        (raw.statistic_, raw.pvalue_)
    )
    np.testing.assert_allclose(given.null_distribution_, raw.null_distribution_, 1e-4)


@through(STRICT, SCREENS, PROJECTION)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.parametrize("side", [0, 1])
def test_nan_and_inf_name_the_argument(entry, value, word, side, pair):
    pair[side][3] = value
    if entry in SCREENS.values() and (word, side) != ("NaN", 1):
        assert entry(*pair) > 0
        return
    with pytest.raises(ValueError, match=f"(?i){'xy'[side]} contains {word}"):
        entry(*pair)


@pytest.mark.parametrize("n", [30, 200])
@pytest.mark.parametrize("score", [etic_classif, etic_regression])
def test_one_true_feature_survives_fdr(score, n, rng):
    X = rng.normal(size=(n, 100))
    y = X[:, 42] > 0 if score is etic_classif else X[:, 42] + rng.normal(size=n) / 5
    assert SelectFdr(score, alpha=0.05).fit(X, y).get_support()[42]
    assert ETICSelector(fdr=0.05).fit(X, y).get_support()[42]


@pytest.mark.parametrize("factor", [1, 1000])
def test_a_continuous_target_is_not_classes(rng, factor):
    X = rng.normal(size=(60, 3))
    X = X if factor == 1 else np.round(X * factor)
    with pytest.raises(ValueError, match="etic_regression"):
        SelectKBest(etic_classif, k=1).fit(X, X.sum(axis=1))
    with pytest.raises(ValueError, match="etic_classif"):
        etic_regression(X, ["a", "b"] * 30)


def test_fdr_threshold(rng):
    X = rng.normal(size=(100, 30))
    y = X[:, :10] @ np.linspace(0, 1, 10)
    adjusted = false_discovery_control(etic_regression(X, y)[1])
    for level in np.unique(adjusted[adjusted < 1])[:6]:
        support = ETICSelector(fdr=level).fit(X, y).get_support()
        np.testing.assert_array_equal(support, adjusted <= level)


@pytest.mark.parametrize(
    "selector",
    [
        SelectKBest(etic_classif, k=2),
        *(ETICSelector(2, strategy=s) for s in STRATEGIES),
    ],
    ids=["SelectKBest", *STRATEGIES],
)
class TestSelection:
    def test_several_targets(self, selector, rng):
        X = rng.normal(size=(120, 8))
        kept = make_pipeline(selector).fit_transform(X, np.sign(X[:, :2]))
        np.testing.assert_array_equal(kept, X[:, :2])

    @pytest.mark.parametrize("dtype", [float, object, "Float64"])
    def test_containers(self, selector, dtype, rng):
        X = rng.normal(size=(120, 8))
        y = X[:, 2] + X[:, 5] > 0
        selector.fit(pd.DataFrame(X).astype(dtype), y)
        assert selector.get_support(indices=True).tolist() == [2, 5]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("width", [1, 3])
def test_running_out_of_columns(strategy, width, rng):
    X, y = rng.normal(size=(40, width)), rng.normal(size=40)
    assert ETICSelector(width, strategy=strategy).fit(X, y).get_support().all()
    with pytest.warns(UserWarning, match="k=5 is greater than n_features"):
        assert ETICSelector(5, strategy=strategy).fit(X, y).get_support().all()


@through(STRICT, SCREENS, PROJECTION)
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X, y[1:]), r"(?i)x has 50 rows and y has 49"),
        (lambda X, y: (X[:, :, None], y), r"(?i)x must have 1 or 2 dim.*reshape|dim 3"),
        (lambda X, y: (X[:, :0], y), "0 feature"),
        (lambda X, y: (X, y + 1j), r"(?i)complex data not supported in y.*columns"),
        (
            lambda X, y: (pd.DataFrame(X), pd.Series(y)[::-1]),
            r"different orders.*\.loc",
        ),
        (lambda X, y: (X, None), r"(?i)requires y to be passed"),
    ],
)
def test_malformed_input(entry, spoil, message, pair):
    is_step = entry in (SCREENS["ETICSelector"], *PROJECTION.values())
    expect = pytest.warns if is_step and "orders" in message else pytest.raises
    with expect(UserWarning if expect is pytest.warns else ValueError, match=message):
        entry(*spoil(*pair))


def test_estimators_send_vectors_to_the_function(pair):
    with pytest.raises(ValueError, match="etic_test"):
        ETICTest().fit(pair[1], pair[1])


@pytest.mark.parametrize(
    ("call", "options"),
    [
        *(
            (etic, {name: value})
            for name in ("bandwidth_x", "scale_y", "regularization", "tol", "max_iter")
            for value in (0, -1, np.nan, np.inf, True, "wide", None)
        ),
        *((etic, {name: "no"}) for name in ("marginals", "method", "metric_x")),
        (etic, {"metric_y": 3}),
        (etic, {"random_state": "seed"}),
        *(
            (partial(fitted, ETICTest), options)
            for options in (
                {"null": "exact"},
                {"permute": "rows"},
                {"alpha": 1},
                {"n_permutations": 9.5},
                {"n_jobs": 0},
            )
        ),
        (partial(fitted, AdaptiveTest), {"tests": [ETICSelector()]}),
        (partial(fitted, AdaptiveTest), {"n_permutations": 0}),
        *(
            (lambda X, y, **o: ETICSelector(**o).fit(X, y), options)
            for options in (
                {"k": -1},
                {"k": 2.5},
                {"k": True},
                {"fdr": 2},
                {"fdr": 0.1, "strategy": "joint"},
                {"strategy": "best"},
                {"target": "number"},
                {"bandwidth_x": "wide"},
            )
        ),
        (lambda X, y, **o: pairwise_etic(X, **o), {"bandwidth": 0}),
    ],
)
def test_a_bad_option_is_named(call, options, pair):
    with pytest.raises(ValueError, match=rf"\b{next(iter(options))}\b"):
        call(*pair, **options)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: d[:, 1:], "not square"),
        (lambda d: -d, "negative"),
        (np.triu, "not symmetric"),
        (lambda d: np.exp(-d), "diagonal"),
    ],
)
def test_a_bad_distance_matrix(spoil, message, pair):
    with pytest.raises(ValueError, match=f"metric_x='precomputed', X.*{message}"):
        etic(spoil(squareform(pdist(pair[0]))), pair[1], metric_x="precomputed")


@pytest.mark.parametrize("wrap", [np.asarray, list, lambda v: pd.DataFrame({"id": v})])
@pytest.mark.parametrize("offset", [2**60, -(2**62)])
def test_huge_identifiers_stay_distinct(wrap, offset, rng):
    site = np.arange(120) % 3
    x, y = rng.normal(site, 0.5, (2, 120))
    huge = wrap(site + offset)
    assert etic(x, huge, metric_y="categorical") == close(
        etic(x, site, metric_y="categorical")
    )
    assert_close(etic_classif(x, huge), etic_classif(x, site))
    results = [etic_test(x, y, blocks=ids, random_state=0) for ids in (huge, site)]
    assert results[0].pvalue == results[1].pvalue


def test_a_sparse_gap_is_located():
    X = sparse.csr_array(np.array([[0, 1], [0, np.nan], [2, 0]]))
    with pytest.raises(ValueError, match="column 1 of X contains NaN"):
        etic(X, [1, 2, 3])


def test_a_mixed_frame_is_tested_on_all_its_columns(rng):
    group = rng.choice(list("abc"), 90)
    X = pd.DataFrame({"income": rng.lognormal(10, 0.3, 90), "group": group})
    for y in (
        (group == "a") + rng.normal(size=90) / 2,
        X.income + rng.normal(0, 5000, 90),
    ):
        assert fitted(ETICTest, X, y, n_permutations=999).pvalue_ < 0.005
    with pytest.raises(ValueError, match="column 'group' of X is categorical"):
        etic(X, group, metric_x="cosine")


def test_a_series_is_told_how_to_become_a_table(pair):
    with pytest.raises(ValueError, match=r"X\.to_frame\(\)"):
        AdaptiveTest().fit(pd.Series(pair[1]), pair[1])


@pytest.mark.parametrize("Estimator", [ETICTest, AdaptiveTest, ETICProjection])
def test_weights_in_score_name_the_test_that_takes_them(Estimator, pair):
    with pytest.raises(TypeError, match="ConditionalTest"):
        Estimator().fit(*pair).score(*pair, sample_weight=np.ones(50))
