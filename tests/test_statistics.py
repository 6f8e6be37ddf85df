"""The value of etic and hsic, by every path that computes it."""

import tracemalloc

import numpy as np
import ot
import pytest
import reference
from reference import cost, draw
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning

from sketic import etic, hsic, tensor_sinkhorn
from sketic._etic.marginal.scale import median_squared_gap

KINDS = ["normal", "lognormal", "cauchy", "tied", "binary", "sparse"]


def squared(points):
    return squareform(pdist(points.reshape(len(points), -1), "sqeuclidean"))


def dense(statistic, x, y, *bandwidths):
    """By the path that compresses nothing."""
    options = {"metric_x": "precomputed", "metric_y": "precomputed", "tol": 1e-8}
    return statistic(squared(x), squared(y), *bandwidths, **options)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("width", [1, 3, 768])
@pytest.mark.parametrize("bandwidths", [(0.25, 0.25), (1, 1), (4, 0.5)])
def test_matches_the_definition(kind, width, bandwidths):
    rng = np.random.default_rng(width)
    x = draw(kind, (32, width), rng)
    y = draw(kind, (32, width), rng) + x * (bandwidths[0] == 1)
    costs = cost(x, bandwidths[0]), cost(y, bandwidths[1])
    assert etic(x, y, *bandwidths) == pytest.approx(reference.etic(*costs), 1e-4, 1e-9)
    assert hsic(x, y, *bandwidths) == pytest.approx(reference.hsic(*costs), 1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("strength", [0, 1, 30])
@pytest.mark.parametrize("bandwidth", [0.25, 1, 4])
def test_one_column_is_compressed_without_loss(kind, strength, bandwidth):
    rng = np.random.default_rng(strength)
    x = draw(kind, 160, rng)
    y = draw(kind, 160, rng) + strength * x
    for statistic in (etic, hsic):
        expected = dense(statistic, x, y, bandwidth, bandwidth)
        assert statistic(x, y, bandwidth, bandwidth) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("bandwidth", [0.25, 4])
def test_float32_products_keep_the_accuracy(bandwidth):
    x, y = np.random.default_rng(0).normal(size=(2, 400, 8))
    expected = dense(etic, x, y, bandwidth, bandwidth)
    assert etic(x, y, bandwidth, bandwidth) == pytest.approx(expected, 2e-5)


def test_a_column_against_many_columns_or_classes():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 3))
    for y in (x[:, 0] ** 2, np.digitize(x[:, 0], [0, 1]).astype(float)):
        assert etic(x, y) == pytest.approx(dense(etic, x, y), 1e-4)
        assert etic(y, x) == pytest.approx(dense(etic, x, y), 1e-4)


def pot_transport(a, b, costs, regularization=1.0):
    plan = ot.sinkhorn(a, b, costs, regularization, stopThr=1e-13, numItermax=10**5)
    entropy = (plan * np.log(plan / np.outer(a, b))).sum()
    return (plan * costs).sum() + regularization * entropy


@pytest.mark.parametrize("regularization", [0.5, 1, 3])
@pytest.mark.parametrize("scales", [("median", "median"), (2.0, 5.0)])
def test_documented_formula_by_pot_on_the_full_product(regularization, scales):
    x = np.linspace(0, 2, 6)
    first, second = (
        cost(side) if scale == "median" else squared(side) / scale
        for side, scale in zip((x, x**2), scales, strict=True)
    )
    full = (first[:, None, :, None] + second[None, :, None, :]).reshape(36, 36)
    pairs, joint, product = np.arange(6) * 7, np.full(6, 1 / 6), np.full(36, 1 / 36)
    expected = (
        pot_transport(joint, product, full[pairs], regularization)
        - pot_transport(joint, joint, first + second, regularization) / 2
        - pot_transport(product, product, full, regularization) / 2
    )
    options = {"scale_x": scales[0], "scale_y": scales[1]}
    value = etic(x, x**2, regularization=regularization, **options)
    assert value == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine", "mahalanobis"])
def test_metrics(metric):
    x, y = np.random.default_rng(0).normal(size=(2, 20, 3))
    expected = reference.etic(cost(x, metric=metric), cost(y))
    assert etic(x, y, metric_x=metric) == pytest.approx(expected, 1e-4)


def test_callable_and_categorical_metrics():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(24, 2)), rng.integers(4, size=24)
    expected = reference.etic(
        cost(x, metric="cityblock"), cost(labels, metric="hamming")
    )
    options = {"metric_x": lambda u, v: np.abs(u - v).sum()}
    for y, metric in ((labels, "categorical"), (labels.astype(str), "sqeuclidean")):
        value = etic(x, y, metric_y=metric, **options)
        assert value == pytest.approx(expected, 1e-4)


def test_neighbors_metric():
    rng = np.random.default_rng(0)
    x, y = rng.poisson(2, (40, 2)), rng.normal(size=40)
    nearer = rankdata(squared(x), "min", axis=1) - 1
    expected = hsic((nearer + nearer.T) / 2, y, metric_x="precomputed", scale_x=4)
    assert hsic(x / 10, y, metric_x="neighbors", scale_x=4) == pytest.approx(expected)


def test_ranks():
    x, y = np.random.default_rng(0).poisson(20, (2, 40, 2))
    ranked = [(rankdata(side, axis=0) - 0.5) / 40 for side in (x, y)]
    assert etic(x, y, marginals="rank") == pytest.approx(etic(*ranked))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [151, 400, 1502])
def test_median_without_all_pairs(kind, n):
    for values in (draw(kind, n, np.random.default_rng(n)), np.arange(n) * 0.1):
        distances = pdist(values[:, None], "sqeuclidean")
        expected = np.median(distances[distances > 0])
        assert median_squared_gap(np.sort(values)) == pytest.approx(expected, 1e-9)


def test_a_million_rows_take_little_memory():
    x, y = np.random.default_rng(0).normal(size=(2, 10**6))
    tracemalloc.start()
    value = etic(x, x + y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**29
    assert value == pytest.approx(etic(x[:20_000], (x + y)[:20_000]), 0.05)


def test_exact_path_refuses_before_allocating():
    x, y = np.random.default_rng(0).normal(size=(2, 50_000, 3))
    tracemalloc.start()
    with pytest.raises(MemoryError, match=r"GiB.*memory_limit.*landmarks"):
        etic(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25
    with pytest.raises(MemoryError):
        etic(x[:300], y[:300], memory_limit=0.001)


def test_thousands_of_outliers_are_refused_rather_than_solved_for_hours():
    x, y = np.random.default_rng(0).standard_cauchy((2, 40_000))
    with pytest.raises(ValueError, match=r"outliers.*marginals='rank'.*'exact'"):
        etic(x, y)


def test_landmarks_are_close_in_two_dimensions():
    x, noise = np.random.default_rng(0).normal(size=(2, 700, 2))
    value = etic(x, x + noise, method="landmarks", random_state=0)
    assert value == pytest.approx(etic(x, x + noise), 0.06)


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("size", [1e5, 1e12, 1e36])
def test_one_wild_value_is_solved(width, size):
    x, y = np.random.default_rng(0).normal(size=(2, 60, width))
    x[0], y[1] = 10 * size, size
    # The two outliers trade one cell of mass 1/n**2, each way, at the smaller cost.
    expected = 2 * np.median(cost(y)[1]) / 60**2
    assert etic(x, y) == pytest.approx(expected, 1e-3)


def test_values_beyond_the_range_of_squares_are_refused():
    x = np.append(np.arange(40.0), 1e200)
    with pytest.raises(ValueError, match=r"rows of Y.*marginals='rank'"):
        etic(np.arange(41), x)


def test_warns_only_when_every_method_fails():
    x, y = np.random.default_rng(0).standard_cauchy((2, 60))
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert np.isfinite(etic(x, y, max_iter=1))


@pytest.mark.parametrize("sharpness", [1, 300])
def test_tensor_sinkhorn_solves_any_two_measures(sharpness):
    rng = np.random.default_rng(0)
    A, B = rng.random((3, 4)), rng.random((5, 2))
    A[0, 1] = B[2, 0] = 0
    A, B = A / A.sum(), B / B.sum()
    first, second = sharpness * rng.random((3, 5)), sharpness * rng.random((4, 2))
    result = tensor_sinkhorn(A, B, np.exp(-first), np.exp(-second))
    costs = (first[:, None, :, None] + second[None, :, None, :]).reshape(12, 10)
    a, b = A.ravel(), B.ravel()
    expected = reference.transport(a[a > 0], b[b > 0], costs[a > 0][:, b > 0])
    assert result.converged
    assert result.value == pytest.approx(expected, 1e-7)
    logs = result.potential_a.reshape(-1, 1) + result.potential_b.ravel() - costs
    plan = np.outer(a, b) * np.exp(np.minimum(logs, 50))
    np.testing.assert_allclose(plan.sum(0), b, atol=1e-7)
    np.testing.assert_allclose(plan.sum(1), a, atol=1e-7)


def test_tensor_sinkhorn_checks_its_input():
    measure, kernel = np.full((2, 2), 0.25), np.ones((2, 2))
    with pytest.raises(ValueError, match="B must sum to 1"):
        tensor_sinkhorn(measure, kernel, kernel, kernel)
    with pytest.raises(ValueError, match=r"K2 must have shape \(2, 2\)"):
        tensor_sinkhorn(measure, measure, kernel, np.ones((3, 2)))
    with pytest.raises(ValueError, match="no way to move A to B"):
        tensor_sinkhorn(np.eye(2) / 2, measure, np.eye(2), np.eye(2))
    assert tensor_sinkhorn(measure, measure, np.eye(2), kernel).value == pytest.approx(
        np.log(2)
    )
    with pytest.raises(ValueError, match="K1 must be a matrix"):
        tensor_sinkhorn(measure, measure, -kernel, kernel)
