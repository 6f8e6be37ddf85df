"""The user's own regression on Z, with no row predicted by a fit that saw it."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from .._input.columns import Columns
from .._input.encoding import dense_indicators, row_codes
from .._input.frames import as_frame
from .._input.survey import Survey
from .._utils.arrays import Array
from .._utils.estimator import seeded
from .._utils.parallel import Workers

_N_FOLDS = 5


def inputs_for(regressor: Any, given: Any, table: Columns, rows: Array | slice) -> Any:
    """A pipeline gets a frame as it came, to pick columns by name. Anything else gets
    the numbers, and then a flag for each level."""
    if isinstance(regressor, Pipeline) and hasattr(frame := as_frame(given), "columns"):
        return frame[rows].to_native()
    numbers = table.dense()[:, ~table.categorical]
    return np.hstack([numbers, dense_indicators(table)[0]])


def cross_fitted(
    regressor: Any,
    inputs: Any,
    given: Columns,
    targets: Array,
    survey: Survey,
    seed: int,
    workers: Workers,
) -> Array:
    """Predictions of each column of ``targets``. Clusters stay in one fold."""
    units = row_codes(given.values) if survey.clusters is None else survey.clusters
    count = min(_N_FOLDS, units.max() + 1)
    if survey.clusters is None:  # rows with one Z must be able to predict each other
        units, count = np.lexsort((row_codes(targets), units)).argsort(), _N_FOLDS
    folds = np.random.default_rng(seed).permutation(units.max() + 1)[units] % count
    tasks = [(c, f) for c in range(targets.shape[1]) for f in np.unique(folds)]
    shared = seeded(regressor, seed), inputs, targets, folds, survey.weights
    predictions = np.empty_like(targets)
    results = workers.map("regressions", _predict, tasks, *shared)
    for (column, fold), result in zip(tasks, results, strict=True):
        predictions[folds == fold, column] = result
    if not np.isfinite(predictions).all():
        raise ValueError("regressor predicted NaN or infinity. Use another regressor.")
    return predictions


def _predict(
    task: tuple[int, int],
    regressor: Any,
    inputs: Any,
    targets: Array,
    folds: Array,
    weights: Array | None,
) -> Array:
    (column, fold), frame = task, as_frame(inputs)
    train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
    first, second = (
        inputs[r] if frame is None else frame[r].to_native() for r in (train, test)
    )
    # Without weights it fits the sample, and the weighted regression after it mends
    # that.
    metadata = {}
    if weights is not None and has_fit_parameter(regressor, "sample_weight"):
        metadata["sample_weight"] = weights[train]
    fitted = clone(regressor).fit(first, targets[train, column], **metadata)
    return np.ravel(fitted.predict(second))
