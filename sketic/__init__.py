"""Dependence of any shape between variables, inside scikit-learn."""

from ._adaptive import AdaptiveTest
from ._independence import ETICResult, ETICTest, HSICTest, etic_test
from ._power import power_curve
from ._screening.functions import etic_classif, etic_regression
from ._statistics import etic, hsic
from ._version import __version__

__all__ = [
    "AdaptiveTest",
    "ETICResult",
    "ETICTest",
    "HSICTest",
    "__version__",
    "etic",
    "etic_classif",
    "etic_regression",
    "etic_test",
    "hsic",
    "power_curve",
]
