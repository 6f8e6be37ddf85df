"""Ranked columns as marginals on a few nodes, built for many columns at once.

A column with few values, or with categories, has those as its nodes. Any other is
interpolated onto the nodes of a Gauss rule. A gap is one more node, at the middle of
the ranks and one unit of distance off their axis.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

from .._core.arrays import Array
from .._core.joint import DenseGram
from .._core.solver import balance
from .._input import Columns
from .._null.asymptotic import category_grain, number_grain
from .groups import Group, entry_sums
from .runs import Runs, sort_columns

MOST_LEVELS = 256
_PADDED_SIZES = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256])
_MOST_NODES = 128
# A longer run, as a share of the rows, leaves a hole in the ranks that fixed nodes
# interpolate badly.
_LONGEST_LIGHT_RUN = 0.1
_FIXED_RULE, _OWN_RULE = -1, -2


class _Nodes(NamedTuple):
    places: Array  # (p or 1, nodes) on [0, 1]
    is_gap: Array
    weights: Array  # (p, nodes) not normalised
    basis: Array
    run_codes: Array


class Ranker:
    """Builds groups for one number of rows and one bandwidth."""

    def __init__(self, n: int, bandwidth: float, refinement: float = 1) -> None:
        self.n, self.bandwidth = n, bandwidth
        self.dtype = np.float32 if refinement <= 1 else np.float64
        # Measured to keep the statistic within 1e-4 of its exact value.
        enough = max(5 + 9.6 / np.sqrt(bandwidth), 10)
        self.n_nodes = min(int(refinement * enough), _MOST_NODES)

    def __getstate__(self) -> dict[str, Any]:
        # A worker rebuilds the large basis sooner than it would receive it.
        return {key: item for key, item in vars(self).items() if key[0] != "_"}

    @cached_property
    def _legendre(self) -> tuple[Array, Array]:
        """Gauss-Legendre nodes, and their Lagrange weights at each doubled rank."""
        nodes, to_nodes = _legendre_rule(self.n_nodes)
        basis = np.empty((2 * self.n, self.n_nodes), self.dtype)
        for start in range(0, 2 * self.n, 4096):
            places = np.arange(start, min(start + 4096, 2 * self.n)) / self.n - 1
            basis[start : start + 4096] = (
                chebyshev.chebvander(places, self.n_nodes - 1) @ to_nodes
            )
        return (nodes + 1) / 2, basis

    def groups(self, table: Columns, positions: Array) -> Iterator[Group]:
        """The columns of ``table`` that vary, labelled by ``positions``."""
        for is_text in np.unique(table.categorical):
            picked = np.flatnonzero(table.categorical == is_text)
            everything = len(picked) == len(positions)
            values = table.values if everything else table.values[:, picked]
            for runs in sort_columns(values):
                runs.columns = positions[picked[runs.columns]]
                if runs.is_untied and not is_text:
                    yield replace(self._untied, columns=runs.columns, rows=runs.rows)
                else:
                    yield from self._split(runs, is_text)

    @cached_property
    def _untied(self) -> Group:
        """What all columns without ties share."""
        rows = np.arange(self.n)[None]
        return next(self._split(Runs.untied(np.arange(1), rows), is_text=False))

    def _split(self, runs: Runs, is_text: bool) -> Iterator[Group]:
        """Group by number of atoms, or by the rule that interpolates."""
        slot = np.searchsorted(_PADDED_SIZES, runs.sizes)
        kinds, scales = np.append(_PADDED_SIZES, runs.sizes.max())[slot], None
        if not is_text:
            scales = runs.median_squared_gap()
            holes = runs.has_gaps | (runs.longest > _LONGEST_LIGHT_RUN * self.n)
            rules = np.where(holes, _OWN_RULE, _FIXED_RULE)
            kinds = np.where(runs.sizes > self.n_nodes, rules, kinds)
        for kind in np.unique(kinds[kinds != 1]):
            yield self._group(runs, np.flatnonzero(kinds == kind), int(kind), scales)

    def _group(self, runs: Runs, picked: Array, kind: int, scales: Array) -> Group:
        sizes = runs.sizes[picked, None]
        steps = np.arange(max(kind, sizes.max()))
        # Padding repeats the last run, with no weight.
        flat = runs.starts[picked, None] + np.minimum(steps, sizes - 1)
        counts = np.where(steps < sizes, runs.counts[flat], 0)
        is_gap = runs.has_gaps[picked, None] & (steps >= sizes - 1)
        n_present = np.maximum(runs.n_present[picked], 1)
        doubled = runs.doubled_ranks[flat - is_gap]
        places = doubled / (2 * n_present[:, None])
        if kind == _FIXED_RULE:
            nodes = self._fixed_rule(doubled, counts)
        elif kind == _OWN_RULE:
            nodes = self._own_rule(places, is_gap, counts)
        else:
            identity = np.eye(kind, dtype=self.dtype)
            nodes = _Nodes(
                places, is_gap, counts, identity, np.tile(steps, (len(flat), 1))
            )
        if scales is None:
            grain = category_grain(counts / self.n)
            distances = 1.0 * (flat[:, :, None] != flat[:, None])
        else:
            grain = _grain(places, np.where(is_gap, 0, counts), n_present, self.n)
            places = np.where(nodes.is_gap, 0.5, nodes.places)
            distances = (places[:, :, None] - places[:, None]) ** 2
            distances = distances / scales[picked, None, None]
            distances += nodes.is_gap[:, :, None] != nodes.is_gap[:, None]
        weights = nodes.weights / nodes.weights.sum(axis=1, keepdims=True)
        kernel = np.exp(np.maximum(distances / -self.bandwidth, -300))
        scale = balance(DenseGram(weights, kernel))
        kernel *= scale[:, :, None] * scale[:, None]
        whole = slice(None) if len(picked) == len(runs.sizes) else picked
        offsets = np.arange(len(picked)) * len(steps)
        codes, zero_code = runs.run_of_entry[whole], None
        if kind < 0:
            codes = nodes.run_codes.take(codes + offsets[:, None])
        if runs.zero_run is not None:
            zero_code = nodes.run_codes.take(runs.zero_run[whole] + offsets)
        return Group(
            self.n,
            runs.columns[whole],
            runs.rows[whole],
            codes,
            zero_code,
            nodes.basis,
            kind < 0,
            nodes.run_codes,
            counts,
            np.where(scales is None, 2, runs.has_gaps[picked]),
            grain,
            weights,
            kernel,
        )

    def _fixed_rule(self, doubled_ranks: Array, counts: Array) -> _Nodes:
        """Nodes that all columns share, so that the basis is a look-up table."""
        places, basis = self._legendre
        entries = np.arange(counts.size).reshape(counts.shape)
        by_entry = counts.reshape(-1, 1).astype(self.dtype)
        weights = entry_sums(basis, doubled_ranks, by_entry, entries)[:, :, 0]
        is_gap = np.zeros((1, len(places)), bool)
        return _Nodes(places[None], is_gap, weights, basis, doubled_ranks)

    def _own_rule(self, places: Array, is_gap: Array, counts: Array) -> _Nodes:
        """The Gauss rule of each column's own ranks."""
        # It needs fewer nodes, unless gaps leave only a few rows to interpolate.
        size = self.n_nodes if is_gap.any() else 5 * self.n_nodes // 6
        p, n_runs = counts.shape
        basis = np.zeros((p, n_runs, size + 1), self.dtype)
        basis[:, :, -1] = is_gap
        nodes, weights = np.zeros((2, p, size + 1))
        weights[:, -1] = (counts * is_gap).sum(axis=1)
        step = max(1, 2**13 // n_runs)
        for batch in (slice(start, start + step) for start in range(0, p, step)):
            x, root = places[batch], np.sqrt(counts[batch] * ~is_gap[batch])[:, :, None]
            unit = (x - x[:, :1]) / (x[:, -1:] - x[:, :1])
            polynomials = np.linalg.qr(
                chebyshev.chebvander(2 * unit - 1, size - 1) * root
            ).Q
            jacobi = polynomials.mT @ (polynomials * x[:, :, None])
            nodes[batch, :-1], vectors = np.linalg.eigh(jacobi)
            peaks = polynomials @ vectors
            heights = root.mT @ peaks
            weights[batch, :-1] = heights[:, 0] ** 2
            basis[batch, :, :-1] = peaks * heights / np.where(root > 0, root, np.inf)
        node_is_gap = np.arange(size + 1)[None] == size
        run_codes = np.arange(counts.size).reshape(counts.shape)
        return _Nodes(
            nodes, node_is_gap, weights, basis.reshape(-1, size + 1), run_codes
        )


@cache
def _legendre_rule(size: int) -> tuple[Array, Array]:
    """The nodes on [-1, 1], and the map from Chebyshev values to Lagrange weights."""
    nodes = legendre.leggauss(size)[0]
    return nodes, np.linalg.inv(chebyshev.chebvander(nodes, size - 1))


def _grain(places: Array, counts: Array, n_present: Array, n: int) -> Array:
    share = n_present / n
    grain = number_grain(places, counts / n_present[:, None]) / np.sqrt(share)
    of_gaps = category_grain(np.column_stack([share, 1 - share]))
    return np.where(share < 1, np.maximum(grain, of_gaps), grain)


def cap_levels(table: Columns) -> Columns:
    """Blank identifiers, and merge the rarest levels of very wide categories."""
    if not table.categorical.any():
        return table
    values = table.values.copy(order="F")
    for position in np.flatnonzero(table.categorical):
        column = values[:, position]
        present = ~np.isnan(column)
        codes = column[present].astype(np.intp)
        counts = np.bincount(codes, minlength=1)
        if counts.max() <= 1:  # only the gaps can say anything
            column[present] = 0
        elif len(counts) >= MOST_LEVELS:
            rank = np.argsort(np.argsort(-counts, kind="stable"))
            column[present] = np.where(counts > 1, rank, len(rank)).clip(
                max=MOST_LEVELS - 2
            )[codes]
    return replace(table, values=values)
