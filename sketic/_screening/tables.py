"""ETIC between a group of columns and one target column."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.criteria import ROUNDING, SINKHORN_PATIENCE, Etic
from .._core.joint import Table
from .._core.median import median_squared_gap
from .._core.solver import Newton, Stop, solve_cross, solve_self
from .._input import Columns
from .._options import Options
from .._sample import Sample
from .._variable import centred, ranks
from .groups import Group, symmetrised
from .strata import centred_within, second_order

_BATCH_ELEMENTS = 2**17
_WORTH_SETTING_UP = 2**12  # elements, for float32 and for Newton's steps
_QUICK_STEPS = 12
_SLOW_EIGENVALUE = 0.1


@dataclass(eq=False)
class Target:
    """One column of a group, with its basis laid out by row."""

    group: Group
    position: int = 0
    blocks: Array = None

    @cached_property
    def own(self) -> Group:
        return self.group.take(np.array([self.position]))

    @cached_property
    def by_row(self) -> Array:
        by_row = self.group.basis.take(
            np.append(self.group.codes_by_row(self.position), 0), axis=0
        )
        by_row[-1] = 0
        return by_row if self.blocks is None else centred_within(by_row, self.blocks)

    @cached_property
    def total(self) -> Array:
        return self.by_row.sum(axis=0, dtype=np.float64)


def solve_tables(
    tables: Array,
    x: tuple[Array, Array],
    y: tuple[Array, Array],
    stop: Stop,
    owners: Array = None,
) -> tuple[Array, int]:
    """ETIC of each table (NaN where unsolved), given each side's weights and kernels.

    A side has one marginal, or one for each table, or those that ``owners`` picks.
    """
    values, n_iter = np.empty(len(tables)), 1
    step = max(1, _BATCH_ELEMENTS // tables[0].size)
    shared = len(x[0]) == len(y[0]) == 1
    newton = (
        _newton_at_independence(x, y)
        if shared and tables.size > _WORTH_SETTING_UP
        else None
    )
    for batch in (slice(start, start + step) for start in range(0, len(tables), step)):
        own = batch if owners is None else owners[batch]
        (a, rows), (b, columns) = (
            (weights, kernel[0]) if len(weights) == 1 else (weights[own], kernel[own])
            for weights, kernel in (x, y)
        )
        joint = tables[batch].reshape(-1, tables[0].size)
        atoms = (a[:, :, None] * b[:, None]).reshape(-1, joint.shape[1])
        problem = Table(joint / joint.sum(axis=1, keepdims=True), rows, columns, atoms)
        values[batch], batch_iter = _solve(problem, stop, newton)
        n_iter = max(n_iter, batch_iter)
    values[values < ROUNDING] = 0
    return values, n_iter


def _solve(problem: Table, stop: Stop, newton: Newton | None) -> tuple[Array, int]:
    stop = stop.within(SINKHORN_PATIENCE)
    inner = solve_self(problem, replace(stop, relative=stop.relative / 3))
    values, left, n_iter = np.full(len(inner.value), np.nan), inner.converged.copy(), 1
    attempts: list[tuple[Any, Stop, Newton | None]] = [(np.float64, stop, None)]
    if stop.relative >= 1e-5 and problem.weights.size > _WORTH_SETTING_UP:
        attempts.insert(0, (np.float32, stop.within(_QUICK_STEPS), newton))
    for dtype, limit, rule in attempts:
        if not left.any():
            break
        part = problem if left.all() else problem.take(left)
        arrays = part.weights, part.row_kernel, part.column_kernel, part.atoms
        with np.errstate(over="ignore"):  # then float32 fails, and float64 follows
            part = Table(*(array.astype(dtype, copy=False) for array in arrays))
        offset = inner.value[left]
        cross = solve_cross(part, limit, None, offset.astype(dtype), rule)
        values[left] = np.where(cross.converged, cross.value - offset, np.nan)
        left[left], n_iter = ~cross.converged, max(n_iter, cross.n_iter)
    return values, n_iter


def _newton_at_independence(x: tuple[Array, Array], y: tuple[Array, Array]) -> Newton:
    """Newton's step at independence, where most screened columns are.

    There Sinkhorn shrinks the error in each product of the marginals' eigenfunctions
    by the square of its eigenvalue, so only the few slow ones need a longer step.
    """
    rates, functions = np.ones(1), np.ones((1, 1))
    for weights, kernel in (x, y):
        root, symmetric = symmetrised(weights[0], kernel[0])
        values, vectors = np.linalg.eigh(symmetric)
        slow = values > _SLOW_EIGENVALUE
        rates = np.kron(rates, values[slow])
        functions = np.kron(functions, root @ vectors[:, slow] / np.sqrt(values[slow]))
    slow = (rates > _SLOW_EIGENVALUE) & (rates < 1 - 1e-4)
    rates, functions = rates[slow], functions[:, slow]
    analysis = (functions * np.kron(x[0], y[0]).T).astype(np.float32)
    synthesis = (functions * (rates**2 / (1 - rates**2))).T.astype(np.float32)
    return lambda update: update + update @ analysis @ synthesis


def against(group: Group, target: Target, stop: Stop) -> tuple[Array, int]:
    tables = group.sums(target.by_row, target.total)
    y = target.own
    if target.blocks is not None:
        return second_order(
            tables / group.n, (group.weights, group.kernel), (y.weights, y.kernel)
        ), 1
    return solve_tables(
        tables, (group.weights, group.kernel), (y.weights, y.kernel), stop
    )


def column_sample(x: Columns, y: Columns, options: Options) -> tuple[Sample, Options]:
    """One column against one, for the general solver: slower, but for any input."""
    (x, scale_x), (y, scale_y) = (_embed(side, options.marginals) for side in (x, y))
    options = replace(options, marginals="raw", scale_x=scale_x, scale_y=scale_y)
    return Sample.of(x, y, 0), options


def solve_column(x: Columns, y: Columns, options: Options) -> tuple[float, bool]:
    sample, options = column_sample(x, y, options)
    return sample.statistic(Etic, options, sample.method_to_solve_once(options))


def _embed(column: Columns, marginals: str) -> tuple[Columns, str | float]:
    values = column.dense()
    gaps = np.isnan(values[:, 0])
    if column.categorical[0] or gaps.all():
        return replace(column, values=np.where(gaps[:, None], -1, values)), "median"
    present = (
        centred(values[~gaps])[0] if marginals == "raw" else ranks(values[~gaps]) - 0.5
    )
    if not gaps.any():
        return replace(column, values=present), "median"
    points = np.column_stack([np.zeros(len(gaps)), gaps])
    points[~gaps, :1] = present / np.sqrt(median_squared_gap(np.sort(present[:, 0])))
    return Columns(points, np.zeros(2, bool), column.name), 1.0
