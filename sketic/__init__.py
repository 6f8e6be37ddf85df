"""Dependence of any shape between variables, inside scikit-learn."""

from . import causal, datasets, plot
from ._estimators.adaptive import AdaptiveTest
from ._estimators.conditional import ConditionalTest
from ._estimators.functions import (
    etic_test,
    independence_test,
)
from ._estimators.ksample import ksample_test
from ._estimators.matrix import pairwise_etic
from ._estimators.mutual import MutualIndependenceTest
from ._estimators.power import power_curve
from ._estimators.projection import ETICProjection
from ._estimators.random_features import PositiveRandomFeatures
from ._estimators.result import ETICResult
from ._estimators.score_functions import etic_classif, etic_regression
from ._estimators.selector import ETICSelector
from ._estimators.single import ETICTest, HSICTest
from ._estimators.statistics import etic, hsic
from ._estimators.time_series import TimeSeriesTest
from ._etic.solver.grid import SinkhornResult, tensor_sinkhorn
from ._input.censoring import censored
from ._version import __version__

__all__ = [
    "AdaptiveTest",
    "ConditionalTest",
    "ETICProjection",
    "ETICResult",
    "ETICSelector",
    "ETICTest",
    "HSICTest",
    "MutualIndependenceTest",
    "PositiveRandomFeatures",
    "SinkhornResult",
    "TimeSeriesTest",
    "__version__",
    "causal",
    "censored",
    "datasets",
    "etic",
    "etic_classif",
    "etic_regression",
    "etic_test",
    "hsic",
    "independence_test",
    "ksample_test",
    "pairwise_etic",
    "plot",
    "power_curve",
    "tensor_sinkhorn",
]
