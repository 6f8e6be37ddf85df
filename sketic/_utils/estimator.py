"""What scikit-learn needs to know of every estimator that takes a target."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags


class SupervisedEstimator(BaseEstimator):
    # Under routing a pipeline's score always forwards sample_weight=None.
    __metadata_request__score = {"sample_weight": None}

    _last_result: str  # the attribute that a fit sets once nothing can fail
    _has_blocks: bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._last_result)

    def _require_blocks_as_in_fit(self, blocks: Any) -> None:
        if self._has_blocks and blocks is None:
            raise ValueError(
                f"This {type(self).__name__} was fitted with blocks, so score needs "
                "blocks too; without them it would reward the confounder. In a search, "
                "enable metadata routing and call set_fit_request(blocks=True) and "
                "set_score_request(blocks=True)."
            )


def require_table(X: Any, cure: str = "") -> None:
    """Estimators take 2-D input only, as scikit-learn's do."""
    if len(X.shape if hasattr(X, "shape") else np.asarray(X, dtype=object).shape) == 1:
        raise ValueError(
            "Expected a 2D array for X, got a 1D array or rows of unequal length. "
            f"Reshape your data with np.reshape(X, (-1, 1)) if it is one column{cure}."
        )
