"""scikit-learn's contract, and what its checks leave out about ``score``."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks
from support import close

import sketic

ESTIMATORS = [
    sketic.ETICTest(n_permutations=9),
    sketic.HSICTest(n_permutations=9),
    sketic.AdaptiveTest(n_permutations=9),
    sketic.ConditionalTest(n_permutations=9),
    sketic.TimeSeriesTest(),
    sketic.MutualIndependenceTest(n_permutations=9),
    sketic.ETICSelector(1),
    sketic.ETICSelector(1, strategy="nonredundant"),
    sketic.ETICSelector(1, strategy="joint"),
    sketic.ETICSelector(1, strategy="conditional"),
    sketic.ETICProjection(),
    sketic.PositiveRandomFeatures(),
]
SCORERS = [estimator for estimator in ESTIMATORS if hasattr(estimator, "score")]
TRANSFORMERS = [
    estimator for estimator in ESTIMATORS if hasattr(estimator, "transform")
]
X = np.random.default_rng(0).normal(size=(80, 3))
y = X[:, 0] ** 2
X[:, 2] = 0.8 * X[:, 1] + 0.4 * X[:, 2]  # for the test that takes no y


def test_every_estimator_is_checked():
    public = [getattr(sketic, name) for name in sketic.__all__]
    classes = {
        c for c in public if isinstance(c, type) and issubclass(c, BaseEstimator)
    }
    assert classes == set(map(type, ESTIMATORS))


def expected_failures(estimator):
    if not isinstance(estimator, sketic.ETICSelector):
        return {}
    checks = (
        f"check_sample_weight_equivalence_on_{kind}_data"
        for kind in ("dense", "sparse")
    )
    return dict.fromkeys(
        checks, "Survey weights are not frequencies: a p-value counts rows."
    )


@estimator_checks.parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=expected_failures
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names(estimator):
    name = type(estimator).__name__
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=repr)
def test_output_names(estimator):
    name = type(estimator).__name__
    estimator_checks.check_transformer_get_feature_names_out(name, estimator)
    estimator_checks.check_set_output_transform_pandas(name, estimator)


@pytest.mark.parametrize("estimator", SCORERS, ids=repr)
class TestScore:
    def test_needs_a_fit_that_succeeded(self, estimator):
        estimator = clone(estimator)
        with pytest.raises(ValueError, match="NaN"):
            estimator.fit(X * np.nan, y * np.nan)
        with pytest.raises(NotFittedError):
            estimator.score(X, y)

    def test_leaves_the_estimator_alone(self, estimator):
        fitted = clone(estimator).fit(X[:40], y[:40])
        before = pickle.dumps(fitted)
        assert fitted.score(X[40:], y[40:]) == close(fitted.score(X[40:], y[40:]))
        assert pickle.dumps(fitted) == before

    def test_survives_refitting_and_pickling(self, estimator):
        estimator = clone(estimator)
        if "random_state" in estimator.get_params():
            estimator.set_params(random_state=0)
        first = estimator.fit(X, y).score(X, y)
        assert estimator.fit(X, y).score(X, y) == close(first)
        assert pickle.loads(pickle.dumps(estimator)).score(X, y) == close(first)
        assert first > 3


def test_import_leaves_optional_packages_alone():
    optional = "{'torch', 'matplotlib', 'dask', 'tqdm', 'array_api_compat'}"
    code = f"import sys, sketic; assert not {optional} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
