"""The matrix of dependence between columns, clustered."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from .._estimators.matrix import pairwise_etic
from .._utils.arrays import Array
from .._utils.docs import documented
from ._base import Display, Style, annotate, checked_names, pyplot, styled

_LEAST_TOP = 0.05  # of the colour scale, so that noise does not look strong
_MOST_NAMES = 150  # past it, only every so many columns are named
_MOST_LEAVES_TO_ORDER = 500  # the best order of the leaves takes cubic time


@documented
@dataclass(eq=False, repr=False)
class DependenceMatrixDisplay(Display):
    """A heat map of dependence between columns, with dependent ones side by side.

    Parameters
    ----------
    matrix : array-like of shape (n_features, n_features)
        Symmetric, with values in [0, 1].
    feature_names : array-like of shape (n_features,), default=None
        None gives ``x0``, ``x1`` and so on. Of over 150, some are drawn.

    Attributes
    ----------
    order_ : ndarray of int
        The positions of the columns, as drawn.
    image_ : matplotlib AxesImage
        The heat map.
    colorbar_ : matplotlib Colorbar or None
        Its scale.
    {figure}

    Examples
    --------
    >>> import numpy as np
    >>> from sketic.plot import DependenceMatrixDisplay
    >>> a, b = np.random.default_rng(0).normal(size=(2, 100))
    >>> display = DependenceMatrixDisplay.from_data(np.c_[a, b, a**2, b**2])
    >>> sorted(display.order_[:2].tolist()) in ([0, 2], [1, 3])
    True
    """

    matrix: Any
    _: KW_ONLY
    feature_names: Any = None

    @classmethod
    def from_matrix(
        cls, matrix: Any, *, feature_names: Any = None, **plot_options: Any
    ) -> DependenceMatrixDisplay:
        """Draw a matrix from :func:`sketic.pairwise_etic`.

        Parameters
        ----------
        matrix : array-like or DataFrame of shape (n_features, n_features)
            Symmetric, with values in [0, 1].
        feature_names : array-like of shape (n_features,), default=None
            None takes a DataFrame's column names.
        {plot_options, returns_display}
        """
        if feature_names is None:
            feature_names = getattr(matrix, "columns", None)
        values = np.asarray(matrix, float)
        if values.ndim != 2 or values.shape[0] != values.shape[1] or not values.size:
            raise ValueError(
                f"matrix must be square; got shape {values.shape}. Pass the result of "
                "pairwise_etic(X), or call from_data(X)."
            )
        return cls(values, feature_names=feature_names).plot(**plot_options)

    @classmethod
    def from_data(
        cls, X: Any, *, etic_kw: dict[str, Any] | None = None, **plot_options: Any
    ) -> DependenceMatrixDisplay:
        """Measure and draw the dependence between the columns of a table.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The table.
        etic_kw : dict, default=None
            Passed to :func:`sketic.pairwise_etic`.
        **plot_options
            Passed to :meth:`from_matrix`, and from there to :meth:`plot`.
        {returns_display}
        """
        return cls.from_matrix(pairwise_etic(X, **etic_kw or {}), **plot_options)

    def plot(
        self,
        ax: Any = None,
        *,
        cluster: bool = True,
        colorbar: bool = True,
        image_kw: Style = None,
    ) -> DependenceMatrixDisplay:
        """Draw the display.

        Parameters
        ----------
        {ax}
        cluster : bool, default=True
            Whether to order the columns by average linkage on ``1 - matrix``.
        {colorbar}
        image_kw : dict, default=None
            Passed to ``Axes.imshow``. The colours run from 0 to the strongest link,
            unless it sets ``vmax``.
        {returns_display}
        """
        matrix = np.asarray(self.matrix, float)
        size = len(matrix)
        names = checked_names(self.feature_names, size)
        order = self.order_ = _clustered(matrix) if cluster else np.arange(size)
        side = float(np.clip(2 + 0.17 * size, 5.5, 16))
        ax, matrix = self._axes(ax, (side + 1, side)), matrix[np.ix_(order, order)]
        # The diagonal is always 1, and would make weak links invisible.
        top = np.nanmax(np.triu(matrix, 1), initial=_LEAST_TOP)
        style = styled(image_kw, cmap="Blues", vmin=0, vmax=top)
        self.image_ = ax.imshow(matrix, **style)
        annotate(self.image_, matrix)
        ticks = np.arange(0, size, -(-size // _MOST_NAMES))
        # In points: as large as fits a row of these axes, whoever made them.
        height = 72 * ax.bbox.height / ax.figure.dpi
        font = min(pyplot().rcParams["font.size"], 0.9 * height / len(ticks))
        ax.set_xticks(ticks, names[order[ticks]], rotation=90, fontsize=font)
        ax.set_yticks(ticks, names[order[ticks]], fontsize=font)
        self.colorbar_ = None
        if colorbar:
            label = "dependence (0 is none, 1 is full)"
            self.colorbar_ = self._colorbar(self.image_, label=label)
        return self


def _clustered(matrix: Array) -> Array:
    if len(matrix) < 3:
        return np.arange(len(matrix))
    distances = squareform(1 - np.nan_to_num(matrix).clip(0, 1), checks=False)
    small = len(matrix) <= _MOST_LEAVES_TO_ORDER
    return leaves_list(linkage(distances, "average", optimal_ordering=small))
