"""A table and its target, with what is to be allowed for, read and checked."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._input.blocks import is_constant_within, read_blocks
from .._input.columns import Columns
from .._input.given import cells_of, read_given
from .._input.readers import read_pair
from .._input.survey import Survey
from .._utils.arrays import Array


@dataclass(frozen=True, eq=False)
class Problem:
    table: Columns
    target: Columns
    given: Columns  # it has no columns if ``blocks`` says it all
    blocks: Array | None
    survey: Survey

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        blocks: Any = None,
        given: Any = None,
        sample_weight: Any = None,
        **reading: Any,
    ) -> "Problem":
        table, target = read_pair(X, y, allow_gaps=True, **reading)
        beside = {"trust_order": reading.get("trust_order", False)}
        codes = read_blocks(blocks, X, table, **beside)
        covariates = read_given(given, X, table, **beside)
        survey, rows = Survey.read(sample_weight, None, X, table, **beside)
        if isinstance(rows, np.ndarray):
            table, target, covariates = (
                t.take_rows(rows) for t in (table, target, covariates)
            )
            codes = _recoded(codes, rows)
        if covariates.width:
            both = (
                covariates
                if codes is None
                else covariates.beside(Columns.of_codes(codes))
            )
            if (cells := cells_of(both, survey.n)) is not None:
                covariates, codes = covariates.take([]), cells
        if codes is not None and is_constant_within(codes, target):
            name = "block" if given is None else "combination of given"
            raise ValueError(
                f"y is constant within every {name}, so no column can explain it "
                "there. Drop that argument; if they are repeated measures, keep one "
                "row of each."
            )
        return cls(table, target, covariates, codes, survey)

    @property
    def needs_regression(self) -> bool:
        return bool(self.given.width) or not self.survey.is_plain

    def take_rows(self, rows: Array) -> "Problem":
        table, target, given = (
            each.take_rows(rows) for each in (self.table, self.target, self.given)
        )
        weights = self.survey.weights
        weights = None if weights is None else weights[rows] / weights[rows].mean()
        return Problem(
            table,
            target,
            given,
            _recoded(self.blocks, rows),
            Survey(len(rows), weights),
        )

    def with_table(self, table: Columns) -> "Problem":
        return replace(self, table=table)


def _recoded(blocks: Array | None, rows: Array) -> Array | None:
    return None if blocks is None else np.unique(blocks[rows], return_inverse=True)[1]
