"""Pictures of tests and selectors. Drawing needs the ``plot`` extra.

As in scikit-learn, a display holds numbers. Its class methods compute and draw them,
and ``plot`` draws them again without computing anything.
"""

from ._bandwidth import BandwidthDisplay
from ._changes import ColumnChangesDisplay
from ._features import FeatureScoresDisplay
from ._lags import LagProfileDisplay
from ._local import LocalDependenceDisplay
from ._matrix import DependenceMatrixDisplay
from ._null import NullDistributionDisplay
from ._power import PowerCurveDisplay

__all__ = [
    "BandwidthDisplay",
    "ColumnChangesDisplay",
    "DependenceMatrixDisplay",
    "FeatureScoresDisplay",
    "LagProfileDisplay",
    "LocalDependenceDisplay",
    "NullDistributionDisplay",
    "PowerCurveDisplay",
]
