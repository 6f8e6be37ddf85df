"""Dependence of any shape between variables, inside scikit-learn."""

from . import causal, datasets, plot
from ._criteria.functions import etic, hsic
from ._independence.adaptive import AdaptiveTest
from ._independence.conditional import ConditionalTest
from ._independence.functions import (
    ETICResult,
    etic_test,
    independence_test,
    ksample_test,
)
from ._independence.mutual import MutualIndependenceTest
from ._independence.power import power_curve
from ._independence.single import ETICTest, HSICTest
from ._independence.time_series import TimeSeriesTest
from ._selection.functions import etic_classif, etic_regression
from ._selection.matrix import pairwise_etic
from ._selection.selector import ETICSelector
from ._solver.grid import SinkhornResult, tensor_sinkhorn
from ._transformers.projection import ETICProjection
from ._transformers.random_features import PositiveRandomFeatures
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
