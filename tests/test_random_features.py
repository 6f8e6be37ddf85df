import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA

from sketic import PositiveRandomFeatures, etic

RNG = np.random.default_rng


def kernel_error(X, n_components, **options):
    fitted = PositiveRandomFeatures(n_components, random_state=0, **options).fit(X)
    features = fitted.transform(X)
    cost = squareform(pdist(X, "sqeuclidean")) / fitted.scale_ / fitted.bandwidth
    return np.abs(features @ features.T - np.exp(-cost)).mean()


@pytest.mark.parametrize("options", [{}, {"bandwidth": 0.5, "scale": 3.0}])
def test_products_approach_the_kernel(options):
    X = RNG(0).normal(size=(200, 3)) * [1, 2, 0.1] + 100
    errors = [kernel_error(X, count, **options) for count in (16, 128, 1024)]
    assert errors[0] > 2 * errors[1] > 4 * errors[2] and errors[2] < 0.005


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_features_are_positive_even_for_outliers_and_constants(dtype):
    X = RNG(0).standard_cauchy(size=(200, 2)).astype(dtype)
    for training in (X, np.ones_like(X)):
        features = (
            PositiveRandomFeatures(random_state=0).fit(training).transform(1e6 * X)
        )
        assert features.dtype == dtype and features.min() > 0
        assert_allclose(np.linalg.norm(features, axis=1), 1, rtol=1e-5)


def test_the_scale_of_many_rows_is_close_to_the_median():
    X = RNG(0).exponential(size=(3000, 2))
    X[:1000] = 0
    distances = pdist(X, "sqeuclidean")
    scale = PositiveRandomFeatures(random_state=0).fit(X).scale_
    assert scale == pytest.approx(np.median(distances[distances > 0]), rel=0.01)


def test_the_scale_suits_the_principal_components():
    X = RNG(0).normal(size=(100, 300))
    fitted = PositiveRandomFeatures(pca_components=5, random_state=0).fit(X)
    reduced = PCA(5, svd_solver="full").fit_transform(X)
    assert fitted.n_dimensions_ == 5
    assert fitted.scale_ == pytest.approx(np.median(pdist(reduced, "sqeuclidean")))


def test_etic_of_wide_data_is_that_of_its_principal_components():
    X = RNG(0).normal(size=(150, 200))
    X[:, :20] += X[:, :1]
    expected = etic(PCA(20, svd_solver="full").fit_transform(X), X[:, 0])
    value = etic(
        X, X[:, 0], method="random_features", n_components=4096, random_state=0
    )
    assert value == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("law", ["normal", "exponential"])
def test_etics_error_falls_with_more_features(law):
    x = getattr(RNG(0), law)(size=(200, 2))
    y = x + RNG(1).normal(size=x.shape)

    def error(count):
        options = {"method": "random_features", "n_components": count}
        values = [etic(x, y, random_state=seed, **options) for seed in range(5)]
        return np.abs(np.divide(values, etic(x, y)) - 1).mean()

    assert error(16) > error(64) > error(256) < 0.02


@pytest.mark.parametrize(
    "options",
    [{"n_components": 0}, {"bandwidth": 0}, {"scale": "mean"}, {"pca_components": 0.9}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))}"):
        PositiveRandomFeatures(**options).fit(np.eye(3))
