"""Dependence of any shape between variables, inside scikit-learn."""

from ._adaptive import AdaptiveTest
from ._independence import ETICResult, ETICTest, HSICTest, etic_test
from ._power import power_curve
from ._statistics import etic, hsic
from ._version import __version__

__all__ = [
    "AdaptiveTest",
    "ETICResult",
    "ETICTest",
    "HSICTest",
    "__version__",
    "etic",
    "etic_test",
    "hsic",
    "power_curve",
]
