"""What sketic's estimators share, and how they treat the user's."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from inspect import isfunction, signature
from typing import Any, ClassVar

import numpy as np
from narwhals.dependencies import is_pandas_like_dataframe
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .arrays import Array
from .device import on_host

METADATA = "blocks", "given", "groups", "sample_weight"  # ConditionalTest takes all


class SupervisedEstimator(BaseEstimator):
    # Under routing a pipeline's score always forwards sample_weight=None.
    __metadata_request__score: ClassVar[dict[str, Any]] = {"sample_weight": None}

    _last_result: str  # the attribute that a fit sets once nothing can fail
    _metadata: list[str]  # what ``fit`` had besides X and y

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._last_result)

    def _forget_fit(self) -> None:
        """So that a fit which fails leaves nothing of an earlier one."""
        for name in vars(self).keys() - self.get_params(deep=False).keys():
            if name == self._last_result or name.endswith("_"):
                delattr(self, name)

    @contextmanager
    def _fitting(self, X: Any) -> Iterator[None]:
        """Around a fit: it notes X's columns once that has worked."""
        self._forget_fit()
        if is_pandas_like_dataframe(X) and not (labels := X.columns).is_unique:
            raise ValueError(
                f"X has several columns named {labels[labels.duplicated()][0]!r}, and "
                "scikit-learn's estimators need distinct names. Rename or drop one."
            )
        yield
        try:
            validate_data(self, X, y="no_validation", skip_check_array=True)
        except TypeError:  # it refuses column names of mixed types
            self._forget_fit()
            raise

    def _note_metadata(self, **metadata: Any) -> None:
        self._metadata = [name for name, value in metadata.items() if value is not None]

    def _require_columns_of_fit(self, X: Any) -> None:
        check_is_fitted(self)
        require_table(X)
        if not get_tags(self).input_tags.pairwise:  # those have a column for each row
            validate_data(self, X, skip_check_array=True, reset=False)

    def _require_as_in_fit(self, **metadata: Any) -> None:
        for name in self._metadata:
            if metadata[name] is None:
                raise ValueError(
                    f"This {type(self).__name__} was fitted with {name}, so score "
                    f"needs {name} too; otherwise it would reward what fit allowed "
                    "for. In a search, enable metadata routing and call "
                    f"set_fit_request({name}=True) and set_score_request({name}=True)."
                )


def refuse_metadata(estimator: Any, metadata: dict[str, Any], cure: str = "") -> None:
    """Under routing, a pipeline passes ``sample_weight=None``."""
    for name, value in metadata.items():
        is_known = name in METADATA
        if value is not None or not is_known:
            cure = (
                cure
                or f" ConditionalTest does: ConditionalTest().fit(X, y, {name}=...)."
            )
            raise TypeError(
                f"{type(estimator).__name__} does not take {name}.{cure * is_known}"
            )


def require_table(X: Any, cure: str = "") -> None:
    """Estimators take 2-D input only, as scikit-learn's do."""
    if len(X.shape if hasattr(X, "shape") else np.asarray(X, dtype=object).shape) == 1:
        way = "X.to_frame()" if hasattr(X, "to_frame") else "np.reshape(X, (-1, 1))"
        raise ValueError(
            "Expected a 2D array for X, got a 1D array or rows of unequal length. "
            f"Reshape your data with {way} if it is one column{cure}."
        )


def checked_numbers(estimator: Any, X: Any, **options: Any) -> Array:
    """scikit-learn's checks, with a NumPy array as their result whatever X is."""
    with config_context(array_api_dispatch=False):
        return validate_data(estimator, on_host(X), **options)


def seeded(step: Any, seed: int) -> Any:
    """A copy with a seed wherever it had none: nested, in splitters, in functions."""
    step = clone(step)
    for name, value in step.get_params().items():
        if name.split("__")[-1] == "random_state" and value is None:
            step.set_params(**{name: seed})
        elif isfunction(value) or isinstance(value, partial):
            parameter = signature(value).parameters.get("random_state")
            if parameter is not None and parameter.default is None:
                step.set_params(**{name: partial(value, random_state=seed)})
        elif hasattr(value, "split") and getattr(value, "random_state", 0) is None:
            value.random_state = seed
    for each in (step, *step.get_params().values()):
        # Only a splitter can seed its folds.
        if isinstance(each, TargetEncoder) and isinstance(each.cv, int):
            params = each.get_params()
            is_unseeded = isinstance(params.get("random_state", ""), str)
            if params.get("shuffle", True) and is_unseeded:
                each.set_params(cv=KFold(each.cv, shuffle=True, random_state=seed))
    return step
