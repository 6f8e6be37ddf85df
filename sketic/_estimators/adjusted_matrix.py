"""The dependence between each two columns, once other variables are allowed for."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._input.encoding import pool_levels, row_codes
from .._input.study import Study
from .._utils.arrays import Array
from .._utils.parallel import Workers
from .table_tests import TableTests


def adjusted_matrix(
    study: Study,
    has_rest: bool,
    options: dict[str, Any],
    workers: Workers,
) -> tuple[Array, Array]:
    """Effect sizes and p-values. ``has_rest`` adds the other columns to ``given``."""
    table, given = study.table, study.blocks_as_given().given
    table, width = pool_levels(replace(table, values=table.dense())), table.width
    labels = [*table.names(range(width)), *[None] * given.width]
    tests = TableTests(
        replace(table.beside(given), labels=labels), study.survey, options
    )
    varies = np.array([row_codes(table.values[:, [c]]).any() for c in range(width)])
    fixed = list(range(width, width + given.width))
    rest = np.flatnonzero(varies & has_rest).tolist()
    pairs = np.argwhere(np.triu(np.outer(varies, varies), 1))
    results = workers.map("pairs", _pair, pairs.tolist(), tests, rest, fixed)
    pvalues = np.where(np.diag(varies), np.finfo(float).tiny, 1.0)
    values = np.diag(varies * 1.0)
    for rows, columns in (pairs.T, pairs.T[::-1]):
        pvalues[rows, columns], values[rows, columns] = np.reshape(results, (-1, 2)).T
    return values, pvalues


def _pair(pair: list[int], tests: TableTests, rest: list[int], fixed: list[int]) -> Any:
    return tests.result(pair[:1], pair[1:], [c for c in rest if c not in pair] + fixed)
