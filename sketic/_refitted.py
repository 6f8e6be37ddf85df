"""The statistic of a pipeline whose first steps see y."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from ._core.arrays import Array
from ._core.criteria import Accuracy, Values
from ._input import read_columns
from ._options import Options
from ._sample import Sample


@dataclass(eq=False)
class Refitted:
    """Its steps are fitted anew on each order of y."""

    pipeline: Pipeline
    X: Any
    y: Any
    seed: int
    blocks: Array
    permute: str
    cost = 1e7
    has_shortcut = False

    def __post_init__(self) -> None:
        if sparse.issparse(self.y):
            self.y = self.y.toarray()
        self.kind = self.pipeline[-1]._kind
        self.options = Options.pick(vars(self.pipeline[-1]))
        # Chosen from the size alone, so that it treats every order alike.
        sample = self.sample(np.arange(len(read_columns(self.y, "y"))))
        self.method = sample.method_by_size(self.kind, self.options)

    def sample(self, order: Array) -> Sample:
        y = self.y
        if hasattr(y, "iloc"):
            y = y.iloc[order].set_axis(y.index)
        else:
            y = y[order] if hasattr(y, "shape") else [y[row] for row in order]
        if self.options.metric_y == "precomputed":
            y = np.asarray(y)[:, order]
        X = read_columns(self._transformed(y), "the transformed X")
        return Sample.of(X, read_columns(y, "y"), self.seed, self.blocks)

    def _transformed(self, y: Any) -> Any:
        X = self.X
        for _, step in self.pipeline.steps[:-1]:
            if step is None or step == "passthrough":
                continue
            step, metadata = clone(step), {}
            if step.get_params().get("random_state", 0) is None:
                step.set_params(random_state=self.seed)
            within = self.blocks is not None and self.permute == "within"
            if within and has_fit_parameter(step, "blocks"):
                metadata["blocks"] = self.blocks
            if not hasattr(step, "get_support"):
                X = step.fit_transform(X, y, **metadata)
            elif step.fit(X, y, **metadata).get_support().any():
                X = step.transform(X)
            else:  # an empty selection carries no dependence
                return np.zeros(len(y))
        return X

    def values(self, orders: Array, accuracy: Accuracy | None = None) -> Values:
        solved = [
            self.sample(order).statistic(self.kind, self.options, self.method)
            for order in orders
        ]
        values, converged = zip(*solved, strict=True)
        return Values(np.array(values), all(converged))
