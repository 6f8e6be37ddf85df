"""Ranked columns as marginals on a few nodes, built for many columns at once.

A column with few values, or with categories, has those as its nodes. Any other is
interpolated onto Gauss-Legendre nodes, and each long run of ties is one more. So is a
gap, one median distance off the axis of the ranks.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

from .._etic.marginal.groups import Group, entry_sums
from .._etic.marginal.kernel import Kernels, Modes
from .._etic.marginal.scale import median_squared_rank_gaps, median_squared_untied_gap
from .._input.columns import Columns
from .._input.encoding import GAP_RANK
from .._input.runs import Runs, sort_columns
from .._utils import limits
from .._utils.arrays import Array, slices

_PADDED_SIZES = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256])
_MOST_NODES = 128  # enough for the narrowest bandwidth that tables take
_NODES_PER_WIDTH = 2.812  # of the kernel: measured to keep the statistic within 1e-4
_WIDTHS_OF_RANKS = 2 + 2**0.5  # without ties, at a bandwidth of 1
_FIXED_RULE = 0  # a kind above this is a number of atoms, and one below of own nodes


class _Nodes(NamedTuple):
    places: Array  # (p or 1, nodes) on [0, 1]
    is_gap: Array
    weights: Array  # (p, nodes) not normalised
    basis: Array
    run_codes: Array


class Ranker:
    """Builds groups for one number of rows and one bandwidth."""

    def __init__(
        self, n: int, bandwidth: float, refinement: float = 1, will_solve: bool = True
    ) -> None:
        """Unless the groups will be solved, ``modes`` is all that they are for."""
        self.n, self.bandwidth, self.will_solve = n, bandwidth, will_solve
        self.refinement = refinement
        self.dtype = np.float32 if refinement <= 1 else np.float64
        enough = max(5 + _NODES_PER_WIDTH * _WIDTHS_OF_RANKS / np.sqrt(bandwidth), 10)
        self.n_nodes = min(int(refinement * enough), _MOST_NODES)

    def __getstate__(self) -> dict[str, Any]:
        # A worker rebuilds the large basis sooner than it would receive it.
        return {key: item for key, item in vars(self).items() if key[0] != "_"}

    @cached_property
    def _legendre(self) -> tuple[Array, Array]:
        """Gauss-Legendre nodes, and their Lagrange weights at each doubled rank."""
        basis = np.empty((2 * self.n, self.n_nodes), self.dtype)
        _interpolate(np.arange(2 * self.n) / self.n - 1, basis)
        return (_legendre_rule(self.n_nodes)[0] + 1) / 2, basis

    def groups(self, table: Columns, positions: Array) -> Iterator[Group]:
        """The columns of ``table`` that vary, labelled by ``positions``."""
        for is_text in np.unique(table.categorical):
            picked = np.flatnonzero(table.categorical == is_text)
            for runs in sort_columns(table.take(picked).values):
                runs.columns = positions[picked[runs.columns]]
                if runs.is_untied and not is_text:
                    yield replace(self._untied, columns=runs.columns, rows=runs.rows)
                else:
                    yield from self._split(runs, is_text)

    def modes(self, group: Group) -> Modes:
        """Short runs of ties barely move a kernel, so such columns borrow the modes
        of untied ones, scaled to have their variances."""
        if not group.shares_nodes:
            return group.kernels.modes(self.n)
        plain = self._untied.kernels.modes(self.n)
        if group.kernels is plain.kernels:
            return plain
        ratios = group.kernels.weights @ plain.features[0] ** 2 / plain.rates
        scales = ratios.clip(0.5, 2)[:, None] ** -0.5
        return plain._replace(features=plain.features * scales)

    @cached_property
    def _untied(self) -> Group:
        """What all columns without ties share."""
        n = self.n
        runs = Runs.untied(np.arange(1), np.arange(n)[None])
        kind = _FIXED_RULE if n > self.n_nodes else n
        return self._group(runs, np.arange(1), kind, median_squared_untied_gap(n))

    def _split(self, runs: Runs, is_text: bool) -> Iterator[Group]:
        """Group by number of atoms, or by the rule that interpolates."""
        slot = np.searchsorted(_PADDED_SIZES, runs.sizes)
        kinds = np.append(_PADDED_SIZES, runs.sizes.max())[slot]
        scales = None
        if not is_text:
            is_long = runs.present > limits.LONGEST_RUN_FOR_SHARED_NODES * self.n
            has_holes = np.logical_or.reduceat(is_long, runs.starts) | runs.has_gaps
            is_fixed = (runs.sizes > self.n_nodes) & ~has_holes
            scales = np.full(len(kinds), np.nan)
            if (is_own := ~is_fixed | self.will_solve).any():
                scales[is_own] = median_squared_rank_gaps(runs.of_columns(is_own))
            kinds[is_fixed] = _FIXED_RULE
            if (has_rule := (runs.sizes > self.n_nodes) & has_holes).any():
                kinds[has_rule] = -self._own_sizes(runs, is_long, scales)[has_rule]
        for kind in np.unique(kinds[kinds != 1]):
            yield self._group(runs, np.flatnonzero(kinds == kind), int(kind), scales)

    def _own_sizes(self, runs: Runs, is_long: Array, scales: Array) -> Array:
        """Enough nodes for the ranks of the short runs, and more around a long one."""
        short = np.where(is_long, np.nan, runs.ranks)
        low, high = (f.reduceat(short, runs.starts) for f in (np.fmin, np.fmax))
        is_inside = is_long & (low[runs.owner] < runs.ranks)
        is_inside &= runs.ranks < high[runs.owner]
        widths = (high - low) / np.sqrt(scales * self.bandwidth)
        widths *= 1 + 0.5 * np.logical_or.reduceat(is_inside, runs.starts)
        wanted = self.refinement * np.fmax(5.5 + _NODES_PER_WIDTH * widths, 8)
        return np.minimum(4 * np.ceil(wanted / 4), _MOST_NODES).astype(np.intp)

    def _kernels(self, nodes: _Nodes, runs: Array, scales: Array | None) -> Kernels:
        """Levels have no scales, and columns that borrow their modes have NaN."""
        weights = nodes.weights / nodes.weights.sum(axis=1, keepdims=True)
        if scales is None:
            distances = 1.0 * (runs[:, :, None] != runs[:, None])
        elif np.isnan(scales[0]):
            return replace(self._untied.kernels, weights=weights)
        else:
            places = np.where(nodes.is_gap, GAP_RANK, nodes.places)
            distances = (places[:, :, None] - places[:, None]) ** 2
            distances = distances / scales[:, None, None]
            if nodes.is_gap.any():
                distances += nodes.is_gap[:, :, None] != nodes.is_gap[:, None]
        return Kernels.of(distances, self.bandwidth, weights)

    def _group(self, runs: Runs, picked: Array, kind: int, scales: Any) -> Group:
        sizes = runs.sizes[picked, None]
        steps = np.arange(max(kind, sizes.max()))
        # Padding repeats the last run, with no weight.
        flat = runs.starts[picked, None] + np.minimum(steps, sizes - 1)
        counts = np.where(steps < sizes, runs.counts[flat], 0)
        is_gap = runs.has_gaps[picked, None] & (steps >= sizes - 1)
        places = np.nan_to_num(runs.ranks[flat - is_gap])
        if kind == _FIXED_RULE:
            nodes = self._fixed_rule(runs.doubled_ranks[flat], counts)
        elif kind < 0:
            nodes = self._own_rule(places, is_gap, counts, -kind)
        else:
            identity = np.eye(kind, dtype=self.dtype)
            own = np.tile(steps, (len(flat), 1))
            nodes = _Nodes(places, is_gap, counts, identity, own)
        whole = slice(None) if len(picked) == len(runs.sizes) else picked
        offsets = np.arange(len(picked)) * len(steps)
        codes, zero_code = runs.run_of_entry[whole], None
        if kind <= 0:
            codes = nodes.run_codes.take(codes + offsets[:, None])
        if runs.zero_run is not None:
            zero_code = nodes.run_codes.take(runs.zero_run[whole] + offsets)
        return Group(
            self.n,
            runs.columns[whole],
            runs.rows[whole],
            zero_code,
            nodes.basis,
            kind <= 0,
            kind == _FIXED_RULE,
            scales is None,
            self._kernels(nodes, flat, None if scales is None else scales[picked]),
            np.where(nodes.is_gap, np.nan, nodes.places),
            codes,
            nodes.run_codes,
            counts,
            runs.ranks[flat],
        )

    def _fixed_rule(self, doubled_ranks: Array, counts: Array) -> _Nodes:
        """Nodes that all columns share, so that the basis is a look-up table."""
        places, basis = self._legendre
        entries = np.arange(counts.size).reshape(counts.shape)
        by_entry = counts.reshape(-1, 1).astype(self.dtype)
        weights = entry_sums(basis, doubled_ranks, by_entry, entries)[:, :, 0]
        is_gap = np.zeros((1, len(places)), bool)
        return _Nodes(places[None], is_gap, weights, basis, doubled_ranks)

    def _own_rule(
        self, places: Array, is_gap: Array, counts: Array, size: int
    ) -> _Nodes:
        """Long runs and gaps are nodes, and a rule of this size spans the others."""
        is_long = counts > limits.LONGEST_RUN_FOR_SHARED_NODES * self.n
        is_node = is_long | is_gap & (counts > 0)
        is_spanned = ~is_node & (counts > 0)
        low = places.min(axis=1, where=is_spanned, initial=1, keepdims=True)
        high = places.max(axis=1, where=is_spanned, initial=0, keepdims=True)
        span = np.maximum(high - low, 1e-9)

        cells = owners, _ = np.nonzero(is_node)
        slots = size + is_node.cumsum(axis=1)[cells] - 1
        basis: Array = np.zeros(
            (*counts.shape, slots.max(initial=size - 1) + 1), self.dtype
        )
        _interpolate((2 * (places - low) / span - 1) * is_spanned, basis[:, :, :size])
        basis[cells] = 0
        basis[(*cells, slots)] = 1

        weights = (counts[:, None].astype(self.dtype) @ basis)[:, 0].astype(float)
        nodes, node_is_gap = low + 0 * weights, np.zeros(weights.shape, bool)
        nodes[:, :size] += (_legendre_rule(size)[0] + 1) / 2 * span
        nodes[owners, slots], node_is_gap[owners, slots] = places[cells], is_gap[cells]
        run_codes = np.arange(counts.size).reshape(counts.shape)
        basis = basis.reshape(counts.size, -1)
        return _Nodes(nodes, node_is_gap, weights, basis, run_codes)


def _interpolate(places: Array, out: Array) -> None:
    """The weight of each Gauss-Legendre node at places on [-1, 1], on a last axis."""
    size = out.shape[-1]
    places, out = places.ravel(), out.reshape(-1, size)
    for part in slices(len(places), 4096):
        out[part] = (
            chebyshev.chebvander(places[part], size - 1) @ _legendre_rule(size)[1]
        )


@cache
def _legendre_rule(size: int) -> tuple[Array, Array]:
    """The nodes on [-1, 1], and the map from Chebyshev values to Lagrange weights."""
    nodes = legendre.leggauss(size)[0]
    return nodes, np.linalg.inv(chebyshev.chebvander(nodes, size - 1))
