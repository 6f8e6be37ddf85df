"""Ranked columns as marginals on a few nodes, built for many columns at once.

A column with few values, or with categories, has those as its nodes. Any other is
interpolated onto the nodes of a Gauss rule. A gap is one more node, one median
distance off the axis of the ranks.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

from .._input.columns import Columns
from .._input.encoding import GAP_RANK
from .._input.runs import Runs, sort_columns
from .._utils import limits
from .._utils.arrays import Array, slices
from .groups import Group, entry_sums
from .kernel import Kernels
from .scale import median_squared_rank_gaps

_PADDED_SIZES = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256])
_MOST_NODES = 128  # enough for the narrowest bandwidth that tables take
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
        for part in slices(2 * self.n, 4096):
            places = np.arange(part.start, part.stop) / self.n - 1
            basis[part] = chebyshev.chebvander(places, self.n_nodes - 1) @ to_nodes
        return (nodes + 1) / 2, basis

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
            scales = median_squared_rank_gaps(runs)
            holes = runs.longest > limits.LONGEST_RUN_FOR_SHARED_NODES * self.n
            rules = np.where(holes | runs.has_gaps, _OWN_RULE, _FIXED_RULE)
            kinds = np.where(runs.sizes > self.n_nodes, rules, kinds)
        for kind in np.unique(kinds[kinds != 1]):
            yield self._group(runs, np.flatnonzero(kinds == kind), int(kind), scales)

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
        elif kind == _OWN_RULE:
            nodes = self._own_rule(places, is_gap, counts)
        else:
            identity = np.eye(kind, dtype=self.dtype)
            own = np.tile(steps, (len(flat), 1))
            nodes = _Nodes(places, is_gap, counts, identity, own)
        if scales is None:
            distances = 1.0 * (flat[:, :, None] != flat[:, None])
        else:
            places = np.where(nodes.is_gap, GAP_RANK, nodes.places)
            distances = (places[:, :, None] - places[:, None]) ** 2
            distances = distances / scales[picked, None, None]
            distances += nodes.is_gap[:, :, None] != nodes.is_gap[:, None]
        weights = nodes.weights / nodes.weights.sum(axis=1, keepdims=True)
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
            zero_code,
            nodes.basis,
            kind < 0,
            scales is None,
            Kernels.of(distances, self.bandwidth, weights),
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

    def _own_rule(self, places: Array, is_gap: Array, counts: Array) -> _Nodes:
        """The Gauss rule of each column's own ranks."""
        # Where nodes are many it needs fewer, unless gaps leave only a few rows.
        size = self.n_nodes
        size = size if is_gap.any() or size < 18 else 5 * size // 6
        p, n_runs = counts.shape
        basis = np.zeros((p, n_runs, size + 1), self.dtype)
        basis[:, :, -1] = is_gap
        nodes, weights = np.zeros((2, p, size + 1))
        weights[:, -1] = (counts * is_gap).sum(axis=1)
        for batch in slices(p, 2**13 // n_runs):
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
