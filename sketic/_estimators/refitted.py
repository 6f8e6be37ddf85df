"""The statistic of a pipeline whose first steps see y."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from .._etic.criteria import Values
from .._etic.sample import Sample
from .._etic.shape import Shape
from .._etic.tail_shape import NO_TAIL, TailShape
from .._input.encoding import row_codes
from .._input.frames import take_rows
from .._input.options import Options
from .._input.readers import read_columns
from .._utils import limits
from .._utils.arrays import Array, to_numpy
from .._utils.device import HOST
from .._utils.estimator import seeded
from .._utils.memory import GIB


class Refitted:
    """Its steps are fitted anew on each order of y."""

    cost = 1e7  # even a quick step takes milliseconds
    is_adjustable, device = False, HOST

    def __init__(
        self, pipeline: Pipeline, X: Any, y: Any, sample: Sample, allows_gaps: bool
    ) -> None:
        self.allows_gaps = allows_gaps  # in what the steps return
        self.X, self.y = X, y.toarray() if sparse.issparse(y) else y
        self.seed, self.blocks = sample.variables[0].seed, sample.blocks
        self.kind, self.options = pipeline[-1]._kind, Options.pick(vars(pipeline[-1]))
        self.tol, self.method = self.options.tol, self.options.method
        self.steps = [
            seeded(step, self.seed)
            for _, step in pipeline.steps[:-1]
            if step is not None and step != "passthrough"
        ]
        self.n, self.is_within = sample.n, sample.is_within
        if self.method == "auto":
            # What the steps return depends on the order, so assume the most they can.
            target = sample.with_options(self.options).variables[1]
            atoms = [sample.n, target.support().n_atoms(target.options.bandwidth)]
            shape = Shape(sample.n, atoms, stored=sample.n * sum(atoms))
            is_quick = self.kind.cost_of(shape) <= limits.MOST_COST_FOR_EXACT_REFIT
            is_quick &= shape.n_bytes() <= self.options.memory_limit * GIB
            self.method = (
                "exact" if is_quick and not sample.is_within else "kernel_features"
            )
        self.options = replace(self.options, method=self.method)  # no order may refuse

    def sample(self, order: Array) -> Sample:
        y = take_rows(self.y, order)
        if self.options.variables[1].metric == "precomputed":
            y = np.asarray(y)[:, order]
        read = partial(read_columns, allow_gaps=self.allows_gaps)
        tables = read(self._transformed(y), "the transformed X"), read(y, "y")
        return Sample.of(
            tables, self.options, self.seed, self.blocks, HOST, self.is_within
        )

    def tail_shape(self) -> TailShape:
        """Of what the steps return on the observed order.

        Steps that seldom select anything leave the draws at 0, which says nothing of
        how large a selection by chance would be. Such a test gets no tail.
        """
        shuffled = self.sample(np.random.default_rng(self.seed).permutation(self.n))
        if not row_codes(shuffled.variables[0].columns.values).any():
            return NO_TAIL
        sample = self.sample(np.arange(self.n))
        return sample.criterion(self.kind, self.method).tail_shape()

    def _transformed(self, y: Any) -> Any:
        X = self.X
        for step in map(clone, self.steps):
            takes_blocks = self.is_within and has_fit_parameter(step, "blocks")
            metadata = {"blocks": self.blocks} if takes_blocks else {}
            if not hasattr(step, "get_support"):
                X = step.fit_transform(X, y, **metadata)
            elif step.fit(X, y, **metadata).get_support().any():
                X = step.transform(X)
            else:  # an empty selection carries no dependence
                return np.zeros(len(y))
        return X

    def values(
        self, orders: Array, error: float = 0, *, single: bool = False
    ) -> Values:
        samples = map(self.sample, to_numpy(orders))
        solved = [sample.statistic(self.kind, self.method) for sample in samples]
        values, converged = zip(*solved, strict=True)
        return Values(np.array(values), all(converged))
