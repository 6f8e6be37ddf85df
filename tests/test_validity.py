"""What makes a p-value valid, checked without simulation.

The observed order must be treated as any other. So shuffling both sides together may
change nothing, and shuffling y alone must give the value that the null held.
"""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from scipy.stats import chisquare
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from support import drawn_orders, take

from sketic import (
    AdaptiveTest,
    ConditionalTest,
    ETICProjection,
    ETICSelector,
    ETICTest,
    HSICTest,
    PositiveRandomFeatures,
    etic,
    etic_classif,
    etic_regression,
    hsic,
    pairwise_etic,
)
from sketic._null.exchange import scheme_of
from sketic._null.sampling import Request
from sketic._screening import screen
from sketic._screening.patterns import Pattern
from sketic._utils import limits

N = 120
KINDS = ["normal", "ties", "wide category", "identifier", "outliers", "mixed", "sparse"]


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    """So that a small sample meets every choice that a large one does."""
    for name, value in {
        "MOST_LEVELS": 12,
        "MOST_SITES_FOR_EXACT_SCALE": 80,
        "MOST_SITES_FOR_EXACT_NORM": 100,
        "MOST_ROWS_FOR_REDUNDANCY": 70,
        "MOST_ROWS_PER_BATCH": 50,
        "MOST_ROWS_PER_ROUND": 100,
        "MOST_ROWS_ALWAYS_EXACT": 0,
        "MOST_COST_OF_EXACT_TEST": 2e7,
    }.items():
        monkeypatch.setattr(limits, name, value)


def variable(kind, rng):
    values = rng.normal(size=(N, 2))
    levels = rng.permutation(np.arange(N) // 3).astype(str)
    return pd.DataFrame(
        {
            "normal": lambda: values,
            "ties": lambda: values.round(),
            "wide category": lambda: levels,
            "identifier": lambda: [f"row {row:03}" for row in range(N)],
            "outliers": lambda: values[:, 0] / values[:, 1],
            "mixed": lambda: {"a": values[:, 0].round(1), "b": levels},
            "sparse": lambda: np.exp(values[:, 0]) * (values[:, 1] > 1.2),
        }[kind]()
    )


def sorted_sample(kind, other="normal"):
    """Independent variables, in a file that is sorted by y."""
    rng = np.random.default_rng(len(kind))
    X, y = variable(kind, rng), variable(other, rng)
    return X, take(y, np.argsort(y.iloc[:, 0].to_numpy()))


def shuffled(*tables):
    rows = np.random.default_rng(1).permutation(N)
    return [take(table, rows) for table in tables]


TESTS = {
    f"{Test.__name__} {name}": Test(n_components=16, **options)
    for Test in (ETICTest, HSICTest)
    for name, options in {
        "auto": {},
        "rank": {"marginals": "rank"},
        "landmarks": {"method": "landmarks"},
        "features": {"method": "random_features"},
        "neighbors": {"method": "landmarks", "metric_x": "neighbors"},
        "hamming": {"method": "landmarks", "metric_x": "hamming"},
    }.items()
} | {
    "adaptive": AdaptiveTest(),
    "grid": AdaptiveTest([HSICTest()], {"bandwidth_x": [0.25, 4]}),
}


def check_validity(test, X, y, blocks=None, reorder=take):
    test = clone(test).set_params(n_permutations=39, random_state=0)
    first = clone(test).fit(X, y, blocks)
    null = first.null_distribution_
    close = partial(assert_allclose, rtol=1e-4, atol=0.02 * null.std() + 1e-12)

    rows = np.random.default_rng(1).permutation(N)
    if test.permute == "whole":  # the order of the rows within a block has a meaning
        rows = np.argsort(np.random.default_rng(1).permutation(N)[blocks], stable=True)
    moved = reorder(X, rows), reorder(y, rows), take(blocks, rows)
    again = clone(test).fit(*moved)
    assert (again.method_, again.pvalue_) == (first.method_, first.pvalue_)
    assert again.statistic_ == pytest.approx(first.statistic_, rel=1e-4, abs=1e-9)
    assert again.effect_size_ == pytest.approx(first.effect_size_, rel=1e-4, abs=1e-9)
    assert again.score(*moved) == pytest.approx(first.score(X, y, blocks), abs=1e-3)
    close(again.null_distribution_, null)

    orders = drawn_orders(first, X, y, blocks)
    for position in (null.argmax(), null.argmin()):
        other = clone(test).fit(X, reorder(y, orders[position]), blocks)
        assert other.method_ == first.method_
        close(other.statistic_, null[position])
        close(other.null_distribution_, null)


@pytest.mark.parametrize("test", TESTS.values(), ids=list(TESTS))
@pytest.mark.parametrize("kind", KINDS)
def test_tests(test, kind):
    check_validity(test, *sorted_sample(kind))


@pytest.mark.parametrize("name", ["ETICTest auto", "HSICTest landmarks", "adaptive"])
@pytest.mark.parametrize("kind", ["ties", "wide category", "outliers", "sparse"])
def test_tests_with_both_sides_awkward(name, kind):
    check_validity(TESTS[name], *sorted_sample(kind, kind))


@pytest.mark.parametrize("name", ["ETICTest auto", "HSICTest landmarks", "adaptive"])
@pytest.mark.parametrize("kind", ["normal", "mixed"])
@pytest.mark.parametrize("permute", ["within", "whole"])
def test_tests_with_blocks(name, kind, permute):
    blocks = np.random.default_rng(0).integers(5 if permute == "within" else 40, size=N)
    test = clone(TESTS[name]).set_params(permute=permute)
    check_validity(test, *sorted_sample(kind), blocks)


@pytest.mark.parametrize("method", ["exact", "landmarks"])
def test_precomputed_distances(method):
    X, y = (squareform(pdist(side)) for side in sorted_sample("normal"))
    metrics = {"metric_x": "precomputed", "metric_y": "precomputed"}
    test = ETICTest(method=method, n_components=16, **metrics)
    check_validity(test, X, y, reorder=lambda matrix, rows: matrix[np.ix_(rows, rows)])


def test_a_refitted_pipeline():
    X, y = sorted_sample("normal", "ties")
    pipelines = [
        make_pipeline(ETICSelector(1), Test()) for Test in (ETICTest, HSICTest)
    ]
    test = AdaptiveTest(pipelines, n_permutations=9, random_state=0)
    first, again = clone(test).fit(X, y[0]), clone(test).fit(*shuffled(X, y[0]))
    assert again.statistic_ == pytest.approx(first.statistic_, abs=1e-4)
    assert_allclose(again.null_distribution_, first.null_distribution_, atol=1e-4)
    other = test.fit(X, take(y[0], drawn_orders(first, X, y[0])[3]))
    assert other.statistic_ == pytest.approx(first.null_distribution_[3], abs=1e-4)


@pytest.mark.parametrize("statistic", [etic, hsic])
@pytest.mark.parametrize("method", ["exact", "landmarks", "random_features"])
@pytest.mark.parametrize("kind", KINDS)
def test_statistics(statistic, method, kind):
    value = partial(statistic, method=method, n_components=16, random_state=0)
    sample = sorted_sample(kind, "mixed")
    assert value(*shuffled(*sample)) == pytest.approx(value(*sample), 1e-6, 1e-12)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.concat([variable(kind, rng) for kind in KINDS], axis=1, ignore_index=True)
    X[X.shape[1]] = X[0].where(rng.random(N) < 0.3) + X[1]
    X[X.shape[1]] = (
        X[4].where(rng.random(N) < 0.7).sample(frac=1, random_state=0).values
    )
    X[X.shape[1]] = rng.random(N) < 0.05
    return X, np.sort(rng.normal(size=N))


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"marginals": "raw"}, {"blocks": True}], ids=str
)
def test_score_functions(table, classes, options):
    X, y = table
    score, y = (etic_classif, y > 1) if classes else (etic_regression, y)
    blocks = np.arange(N) % 4 if "blocks" in options else None
    if "marginals" in options:
        X, score = X[[0, 2, 4, 5, 10]], partial(score, **options)
    *moved, moved_blocks = shuffled(X, y, blocks)
    expected = score(X, y, blocks=blocks)
    assert_allclose(score(*moved, blocks=moved_blocks), expected, rtol=1e-3, atol=1e-9)


@pytest.mark.parametrize("strategy", ["marginal", "nonredundant", "joint"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_strategies(table, strategy, is_sparse):
    X, y = table
    moved = shuffled(X, y)
    if is_sparse:
        X, moved[0] = (
            sparse.csr_array(side.select_dtypes(float).clip(0))
            for side in (X, moved[0])
        )
    selector = ETICSelector(4, strategy=strategy)
    first, again = clone(selector).fit(X, y), selector.fit(*moved)
    assert_array_equal(again.ranking_, first.ranking_)
    assert_allclose(again.statistics_, first.statistics_, rtol=1e-4)
    assert again.score(*moved) == pytest.approx(first.score(X, y), abs=1e-3)


def test_the_dependence_matrix(table):
    X = table[0].assign(y=table[1])
    first, again = (pairwise_etic(t, return_pvalues=True) for t in (X, *shuffled(X)))
    assert_allclose(again, first, rtol=2e-3, atol=1e-9)


def test_transformers():
    X, y = sorted_sample("normal", "mixed")
    for transformer in (ETICProjection(max_samples=70), PositiveRandomFeatures()):
        transformer.set_params(random_state=0)
        expected = transformer.fit(X, y).transform(X)
        assert_allclose(transformer.fit(*shuffled(X, y)).transform(X), expected, 1e-5)


@pytest.mark.parametrize("blocks", [None, np.arange(N) % 4], ids=["free", "blocks"])
@pytest.mark.parametrize("classes", [False, True])
def test_screening_draws_are_scores_of_shuffled_columns(
    table, blocks, classes, monkeypatch
):
    """Each pattern's null holds what its column would score on the rows drawn."""
    X, y = table
    y, seen = (y > 0.8).astype(str) if classes else y, []

    def spy(waiting, statistics, sampler, workers):
        seen.append((waiting, sampler))
        return np.zeros(len(statistics))

    monkeypatch.setattr(screen, "null_log_pvalues", spy)
    within_blocks = np.random.default_rng(0).permutation(np.arange(N).reshape(-1, 4))
    for target in (y, y[within_blocks.ravel()]):
        ETICSelector(1).fit(X, target, blocks)
    (waiting, sampler), (others, other_sampler) = seen[0], seen[len(seen) // 2]
    assert waiting.keys() == others.keys()
    for key, each in waiting.items():
        values, again = (
            own.draw(Request((0, [pattern]), 0, 40))[:, 0]
            for own, pattern in (
                (sampler, each.pattern),
                (other_sampler, others[key].pattern),
            )
        )
        assert_allclose(again, values, 1e-4, 1e-6 * values.mean())
        if isinstance(pattern := each.pattern, Pattern):  # not a wide category
            places = sampler.places(0, 0, 40, pattern.n_drawn)
            expected = scored(pattern, sampler.rows[places], sampler.target)
            assert_allclose(values, expected, 2e-4, 1e-6 * values.mean())


def scored(pattern, rows, target):
    """The columns that put the pattern's drawn values on these rows."""
    longest, runs = pattern.counts.argmax(), pattern.runs
    if runs is None:
        runs = np.arange(len(pattern.counts)).repeat(pattern.counts)
        runs = runs[runs != longest]
    codes = np.full((len(rows), N), longest)
    codes[np.arange(len(rows))[:, None], rows] = runs
    means = pattern.features[codes].mT @ target.by_row[:-1] / N
    return target.values(means, pattern.rates)


@pytest.mark.parametrize("blocks", [None, np.array([0, 1, 0, 1, 0])])
def test_drawn_orders_are_equally_likely(blocks):
    scheme = scheme_of(5, blocks)
    moves = scheme.draw(np.random.PCG64(0), 24_000)
    counts = np.unique(moves, axis=0, return_counts=True)[1]
    assert len(counts) == round(np.exp(scheme.log_count))
    assert chisquare(counts).pvalue > 0.001


def residual_study(kind, design):
    """x and y that follow two numbers and a column of this kind, sorted by y."""
    rng = np.random.default_rng(len(kind))
    Z = variable("normal", rng).round(1)
    if kind != "identifier":
        Z = pd.concat([Z, variable(kind, rng)], axis=1, ignore_index=True)
    x, y = rng.normal(Z[0] * Z[1] + 2 * (Z[0] > 0), size=(2, N))
    metadata = {
        "given": Z,
        "groups": np.arange(N) % 50 if design == "groups" else None,
        "sample_weight": rng.uniform(1, 4, N) if design == "weights" else None,
    }
    rows = np.argsort(y)
    X = np.column_stack([x, rng.normal(x) > 1])
    return X[rows], y[rows], {name: take(each, rows) for name, each in metadata.items()}


@pytest.mark.filterwarnings("ignore:The regression on given left a pattern")
@pytest.mark.parametrize("design", ["plain", "groups", "weights"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_method_of_residuals(kind, design):
    """It has no permutations, but still no choice may depend on the order of the rows,
    or on a side's sign."""
    X, y, metadata = residual_study(kind, design)
    moved_X, moved_y, *others = shuffled(X, y, *metadata.values())
    moved = dict(zip(metadata, others, strict=True))
    close = partial(assert_allclose, rtol=0.02)
    first = ConditionalTest().fit(X[:, :1], y, **metadata).pvalue_
    close(ConditionalTest().fit(moved_X[:, :1], moved_y, **moved).pvalue_, first)
    close(ConditionalTest().fit(-X[:, :1], y, **metadata).pvalue_, first)
    # The near placebo's margin is measured on y's neighbours, so it is not symmetric.
    turned = ConditionalTest().fit(y[:, None], X[:, 0], **metadata).pvalue_
    assert first / 2 < turned < 2 * first
    expected = ETICSelector(1).fit(X, y, **metadata).pvalues_
    close(ETICSelector(1).fit(moved_X, moved_y, **moved).pvalues_, expected)
