"""The paper's feature map as a transformer."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._etic.marginal.random_features import FeatureMap
from .._etic.marginal.support import PointSet
from .._utils.arrays import Array
from .._utils.checks import Seed, check_count, check_positive, checked_scale, draw_seed
from .._utils.docs import documented
from .._utils.estimator import checked_numbers


@documented
@dataclass(eq=False, repr=False)
class PositiveRandomFeatures(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """Positive features whose inner products approximate a Gaussian kernel.

    The kernel is ``exp(-|x - y|**2 / (bandwidth * scale_))``. Unlike Fourier features
    these are never negative, so Sinkhorn's algorithm can use them.

    Parameters
    ----------
    n_components : int, default=256
        The number of features. Powers of two sample most evenly.
    bandwidth : float, default=1.0
        A multiplier of the scale. Smaller values need more features.
    scale : "median" or float, default="median"
        What squared distances are divided by: the median of the positive ones, after
        any PCA, or a number.
    pca_components : int, default=None
        Keep only this many principal components first. The error grows with the
        dimension, so 10 or 20 suits wide data such as embeddings. None keeps all.
    {random_state}

    Attributes
    ----------
    scale_ : float
        The scale that was used. Above 1,000 rows the median is over random pairs.
    n_dimensions_ : int
        The number of principal components that were kept.
    {features_in}

    See Also
    --------
    etic : Uses these features with ``method="random_features"``.
    sklearn.kernel_approximation.RBFSampler : Fourier features of the same kernel.

    Notes
    -----
    A feature is a Gaussian bump around a random anchor, and each row is scaled to
    norm 1. Anchors follow the data given to ``fit``, so the approximation is poor far
    from it.

    References
    ----------
    M. Scetbon and M. Cuturi, "Linear Time Sinkhorn Divergences using Positive
    Features", NeurIPS 2020.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import PositiveRandomFeatures
    >>> X = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 2.0]])
    >>> features = PositiveRandomFeatures(scale=1.0, random_state=0).fit_transform(X)
    >>> round(float(features[0] @ features[1]), 1)  # exp(-1)
    0.4
    """

    n_components: int = 256
    _: KW_ONLY
    bandwidth: float = 1.0
    scale: str | float = "median"
    pca_components: int | None = None
    random_state: Seed = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fix the principal axes, the scale and the anchors.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data on which the kernel should be accurate.
        y : None
            Ignored.
        {returns_self}
        """
        check_count("n_components", self.n_components)
        check_positive("bandwidth", self.bandwidth)
        scale = checked_scale("scale", self.scale)
        if self.pca_components is not None:
            check_count("pca_components, unless it is None,", self.pca_components)
        rng = np.random.default_rng(draw_seed(self.random_state))
        X = checked_numbers(self, X, dtype=np.float64)
        sizes = self.bandwidth, self.n_components, self.pca_components
        self._map = FeatureMap.fit(PointSet.of(X, "sqeuclidean", scale), *sizes, rng)
        self._n_features_out, self.n_dimensions_ = self._map.anchors.shape
        self.scale_ = self._map.scale
        return self

    def transform(self, X: Any) -> Array:
        """Map rows to their features.

        Parameters
        ----------
        {rows}

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Positive, with rows of norm 1; float32 if ``X`` is.
        """
        check_is_fitted(self, "scale_")
        X = checked_numbers(self, X, dtype=[np.float64, np.float32], reset=False)
        return self._map(X).astype(X.dtype, copy=False)
