"""Column scores and their p-values."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from reference import level_bound
from scipy import sparse
from scipy.stats import hypergeom, random_table
from support import assert_close

from sketic import (
    AdaptiveTest,
    ETICSelector,
    ETICTest,
    etic,
    etic_classif,
    etic_regression,
    pairwise_etic,
)
from sketic._null.enumeration import all_tables


def assorted_columns(y, rng):
    signals = [strength * y + rng.normal(size=len(y)) for strength in (0, 1, 100)]
    forms = [
        lambda v: v,
        lambda v: np.round(15 * v / v.std()),
        lambda v: np.maximum(v, 0.3 * v.std()),
        lambda v: np.where(np.abs(v) < v.std() / 2, 0, v),
        lambda v: np.round(v / v.std()),
        lambda v: v > v.std(),
    ]
    return np.column_stack([form(signal) for form in forms for signal in signals])


@pytest.mark.parametrize("n", [15, 120, 1500])
@pytest.mark.parametrize("bandwidths", [(0.25, 1), (1, 0.25), (4, 4)])
@pytest.mark.parametrize("classes", [False, True])
def test_statistics_are_ranked_etic(n, bandwidths, classes):
    rng = np.random.default_rng(n)
    y = rng.normal(size=n)
    X = assorted_columns(y, rng)
    y = np.array(list("abc"))[np.digitize(y, [-0.5, 0.8])] if classes else y
    selector = ETICSelector(1, bandwidth_x=bandwidths[0], bandwidth_y=bandwidths[1])
    expected = [etic(column, y, *bandwidths, marginals="rank") for column in X.T]
    np.testing.assert_allclose(selector.fit(X, y).statistics_, expected, 1e-4, 1e-9)


def test_categories_and_gaps_have_their_documented_distances():
    rng = np.random.default_rng(0)
    y, value = rng.normal(size=(2, 200))
    gap = y + rng.normal(size=200) > 1
    labels = rng.choice(list("abcde"), 200)
    X = pd.DataFrame(
        {"a": np.where(gap, np.nan, value), "b": np.where(gap, None, labels)}
    )
    place = np.where(gap, 0.5, (X.a.rank() - 0.5) / (~gap).sum())
    squares = np.subtract.outer(place[~gap], place[~gap]) ** 2
    points = np.column_stack([place / np.sqrt(np.median(squares[squares > 0])), gap])
    ranked = pd.Series(y).rank()
    expected = [
        etic(points, ranked, 0.25, scale_x=1),
        etic(X.b.fillna("?"), ranked, 0.25),
    ]
    np.testing.assert_allclose(ETICSelector(1).fit(X, y).statistics_, expected, 1e-4)


def test_raw_marginals():
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(80, 3))
    y = X[:, 1] + rng.normal(size=80) / 3
    selector = ETICSelector(1, marginals="raw", bandwidth_x=1).fit(X, y)
    np.testing.assert_allclose(selector.statistics_, [etic(x, y) for x in X.T], 1e-4)
    assert selector.pvalues_[1] < 1e-5 and selector.pvalues_[[0, 2]].min() > 0.01


def test_pvalues_agree_with_permutations():
    rng = np.random.default_rng(0)
    y = rng.normal(size=150)
    X = assorted_columns(y / 6, rng)[:, 1::3]
    test = ETICTest(0.25, marginals="rank", n_permutations=1999, random_state=0)
    expected = [test.fit(column[:, None], y).pvalue_ for column in X.T]
    expected[2] /= 0.75  # it is mostly zero, so a second reading shares its level
    np.testing.assert_allclose(etic_regression(X, y)[1], expected, 0.3, 0.005)


def null_columns(kind, shape, rng):
    values = rng.normal(size=shape)
    return {
        "continuous": lambda: values,
        "binary": lambda: values > 0,
        "counts": lambda: rng.poisson(0.05, shape),
        "sparse": lambda: values * (rng.random(shape) < 0.08),
        "gaps": lambda: np.where(rng.random(shape) < 0.8, np.nan, values),
    }[kind]()


@pytest.mark.parametrize("kind", ["continuous", "binary", "counts", "sparse", "gaps"])
@pytest.mark.parametrize("target", ["balanced", "rare", "continuous"])
def test_level(kind, target):
    rng = np.random.default_rng(0)
    X, rows = null_columns(kind, (100, 3000), rng), np.arange(100)
    if target == "continuous":
        pvalues = etic_regression(X, rows)[1]
    else:
        pvalues = etic_classif(X, rows < (50 if target == "balanced" else 6))[1]
    for alpha in (0.3, 0.05, 0.005):
        assert np.mean(pvalues <= alpha) < level_bound(alpha, 2000)
    assert np.mean(pvalues <= 0.3) > 0.05


def test_small_tables_get_exact_pvalues_with_no_floor():
    y = np.arange(200) < 12
    X = np.column_stack([np.arange(200) < size for size in (2, 9)])
    expected = [hypergeom.pmf(size, 200, 12, size) for size in (2, 9)]
    np.testing.assert_allclose(etic_classif(X, y)[1], expected, 1e-6)


@pytest.mark.parametrize(("size", "score"), [(14, 11.4), (18, 15.5), (22, 19.4)])
def test_sparse_columns_with_many_values_have_no_floor(size, score):
    """The far tail errs on the large side, by no more than it was measured to."""
    y = np.arange(400) < 24
    X = np.where(np.arange(400) < size, np.arange(400) + 1.0, 0)[:, None]
    pvalues = etic_classif(X, y)[1]
    scores = -np.log10(pvalues)
    assert pvalues[0] > hypergeom.pmf(size, 400, 24, size)
    assert scores[0] == pytest.approx(score, rel=0.08)


def test_enumerated_tables_have_the_null_probabilities():
    rows, columns = np.array([3, 0, 6, 2]), np.array([4, 5, 2])
    tables, logs = all_tables(rows, columns)
    np.testing.assert_allclose(logs, random_table(rows, columns).logpmf(tables))


def test_scores_do_not_saturate():
    y, noise = np.random.default_rng(0).normal(size=(2, 5000))
    scores, pvalues = etic_regression(y[:, None] + np.outer(noise, [0.1, 0.3, 0.6]), y)
    assert scores[0] > scores[1] > scores[2] > 330
    assert (pvalues > 0).all()


@pytest.mark.parametrize(
    "layout", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array]
)
def test_sparse_input_gives_the_dense_result(layout):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 40)) * (
        rng.random((300, 40)) < np.linspace(0, 1, 40) ** 2
    )
    X[:, ::2] = np.ceil(X[:, ::2])
    X[::7, 20] = np.nan
    y = X[:, 25] + rng.normal(size=300)
    for score, target in ((etic_regression, y), (etic_classif, y > 1)):
        np.testing.assert_allclose(
            score(layout(X), target), score(X, target), 1e-3, 1e-5
        )


def test_sparse_input_is_never_made_dense():
    rng = np.random.default_rng(0)
    places = rng.integers(20_000, size=10**5), rng.integers(5000, size=10**5)
    X = sparse.csr_array((np.ones(10**5), places), (20_000, 5000))
    tracemalloc.start()
    etic_classif(X, np.arange(20_000) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**26


def test_jobs_do_not_change_the_result():
    X = np.random.default_rng(0).poisson(0.1, (60, 5000))
    y = np.arange(60) % 3
    assert_close(etic_classif(X, y), etic_classif(X, y, n_jobs=2))


@pytest.mark.parametrize("discrete", [False, True])
def test_blocks(discrete):
    rng = np.random.default_rng(0)
    site = np.arange(300) % 3
    own = rng.normal(size=300)
    X = rng.normal(size=(300, 300)) + site[:, None]
    X[:, 0] += 2 * own
    X[:, 1] -= 2 * own  # against the sites' trend
    y, score = own + site, etic_regression
    if discrete:
        X, y, score = X > 1, y > 1, etic_classif
    assert np.median(score(X, y)[1]) < 1e-3
    pvalues = score(X, y, blocks=site)[1]
    assert pvalues[:2].max() < 1e-3
    assert np.mean(pvalues[2:] <= 0.05) < level_bound(0.05, 298)


@pytest.mark.parametrize(("jitter", "score"), [(0, 9.3), (1e-3, 12.7)])
def test_matched_pairs_have_no_floor(jitter, score):
    rng = np.random.default_rng(1)
    pair, case = np.divmod(np.arange(120), 2)
    x = rng.normal(0, 3, 60).round()[pair] + case + jitter * rng.normal(size=120)
    # The tail is placed by the draws, so it moves with their seed.
    pvalues = [etic_classif(x, case, blocks=pair, random_state=s)[1] for s in range(9)]
    assert np.min(pvalues) > 2.0**-59  # two of all the ways to swap the 60 pairs
    assert -np.log10(np.median(pvalues)) == pytest.approx(score, rel=0.08)
    y = (x + rng.normal(size=120)).round()
    assert etic_regression(y, y, blocks=pair)[1][0] < 1e-4


@pytest.mark.parametrize("bandwidth", [0.003, 0.02, 0.1])
def test_level_at_narrow_bandwidths(bandwidth):
    width = 150 if bandwidth < 0.01 else 2000
    X = np.random.default_rng(0).normal(size=(50, width))
    pvalues = etic_regression(X, np.arange(50), bandwidth)[1]
    assert np.mean(pvalues <= 0.05) < level_bound(0.05, width)
    assert np.isfinite(etic_classif(X, np.arange(50) % 7, 1, 0.02)[0]).all()


def test_kinds_of_column_come_first_equally_often():
    rng = np.random.default_rng(0)
    shape = (600, 250)
    kinds = [
        rng.normal(size=shape),
        rng.integers(100, size=shape).astype(str),
        rng.random(shape) < 0.02,
        np.where(rng.random(shape) < 0.9, np.nan, rng.normal(size=shape)),
    ]
    scores = [etic_regression(X, np.arange(600))[0] for X in kinds]
    shares = np.bincount(np.argmax(scores, axis=0)) / 250
    assert shares.min() > 0.25 / 1.5 and shares.max() < 0.25 * 1.5


def less_chance(X, y, **options):
    test = ETICTest(random_state=0, **options).fit(X, y)
    return max(test.effect_size_ - test.null_effect_size_, 0) / (
        1 - test.null_effect_size_
    )


def test_pairwise_is_the_effect_size_of_ranks():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 250))
    frame = pd.DataFrame(
        {
            "x": x,
            "square": x**2 + noise,
            "part": np.maximum(x, 0),
            "noise": noise.round(),
        }
    ).assign(sign=np.where(x > 0, "plus", "minus"), flat=1.0)
    matrix, pvalues = pairwise_etic(frame, return_pvalues=True)
    assert list(matrix.index) == list(matrix.columns) == list(frame.columns)
    test = AdaptiveTest(n_permutations=1)
    expected = [
        [test.fit(frame[[a]], frame[b]).corrected_effect_size_ for a in frame]
        for b in frame
    ]
    np.testing.assert_allclose(matrix, expected, 1e-3, 1e-4)
    np.testing.assert_array_equal(pvalues, pvalues.T)
    assert pvalues.x.square < 1e-5 < 0.01 < pvalues.x.noise
    assert (pvalues.flat == 1).all()


def test_pairwise_raw_and_polars():
    import polars as pl

    x, noise = np.random.default_rng(0).exponential(size=(2, 60))
    matrix = pairwise_etic(pl.DataFrame({"x": x, "y": x + noise}), marginals="raw")
    expected = less_chance(x[:, None], x + noise, method="exact")
    assert matrix["y"].to_list() == pytest.approx([expected, 1], abs=0.02)


def test_pairwise_refuses_a_matrix_that_cannot_fit():
    with pytest.raises(MemoryError, match="fewer columns"):
        pairwise_etic(sparse.eye_array(50_000))


@pytest.mark.parametrize("blocks", [None, np.arange(40) % 2])
def test_sampled_pvalues_are_those_of_shuffling_the_target(blocks):
    """Through the public functions alone: the statistic is read with blocks."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=40)
    X = assorted_columns(y / 3, rng)[:, 1::3]
    strata = np.zeros(40, int) if blocks is None else blocks
    orders = np.argsort(strata + rng.random((400, 40)), axis=1)
    orders = orders[:, np.argsort(np.argsort(strata, stable=True))]
    shuffled = np.hstack([X[order] for order in [np.arange(40), *orders]])
    selector = ETICSelector(1).fit(shuffled, y, blocks)
    observed, *null = selector.statistics_.reshape(401, -1)
    expected = np.mean(np.array(null) >= observed * 0.999, axis=0)
    pvalues = etic_regression(X, y, blocks=blocks)[1]
    np.testing.assert_allclose(pvalues, expected, atol=0.08)


def test_the_functions_and_the_selector_agree():
    rng = np.random.default_rng(0)
    y = rng.normal(size=300)
    X = assorted_columns(y / 8, rng)
    selector = ETICSelector(1).fit(X, y)
    expected = selector.scores_, selector.pvalues_
    np.testing.assert_allclose(etic_regression(X, y), expected, 1e-3)
