"""Dependence of any shape between variables, inside scikit-learn."""

from . import datasets, plot
from ._adaptive import AdaptiveTest
from ._independence import ETICResult, ETICTest, HSICTest, etic_test
from ._pairwise import pairwise_etic
from ._power import power_curve
from ._projection import ETICProjection
from ._random_features import PositiveRandomFeatures
from ._screening.functions import etic_classif, etic_regression
from ._selector import ETICSelector
from ._statistics import etic, hsic
from ._tensor_sinkhorn import SinkhornResult, tensor_sinkhorn
from ._version import __version__

__all__ = [
    "AdaptiveTest",
    "ETICProjection",
    "ETICResult",
    "ETICSelector",
    "ETICTest",
    "HSICTest",
    "PositiveRandomFeatures",
    "SinkhornResult",
    "__version__",
    "datasets",
    "etic",
    "etic_classif",
    "etic_regression",
    "etic_test",
    "hsic",
    "pairwise_etic",
    "plot",
    "power_curve",
    "tensor_sinkhorn",
]
