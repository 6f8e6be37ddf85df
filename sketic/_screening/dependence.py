"""Normalised ETIC between the columns of one table."""

from functools import cached_property
from typing import Any

import numpy as np

from .._etic.criteria import SLOWEST_MODE, Etic
from .._etic.effect_size import normalised
from .._etic.sample import Sample
from .._input.columns import Columns, as_slice
from .._input.encoding import pool_levels
from .._input.options import Options
from .._null.sample_asymptotic import profiles
from .._utils import limits
from .._utils.arrays import Array, slices
from .ranker import Ranker
from .tables import Target, solve_alone, solve_tables, suits_tables


class DependenceMatrix:
    """Sorts every column once, and gives any row on demand."""

    def __init__(self, table: Columns, options: Options, refinement: float = 1) -> None:
        self.table, self.options = pool_levels(table), options
        ranker = Ranker(len(table), options.variables[0].bandwidth, refinement)
        chunks = table.chunks(n_batches=4)  # few, since each row visits them all
        self.groups = [
            group
            for chunk in chunks
            for group in ranker.groups(self.table.take(chunk), chunk)
        ]
        self.places = {
            column: (group, slice(position, position + 1))
            for group in self.groups
            for position, column in enumerate(group.columns.tolist())
        }
        own, self.converged = np.zeros(table.width), True
        for group in self.groups:
            own[group.columns] = np.nan
            if suits_tables(options):
                tables, kernels = group.own_sums(), group.kernels
                own[group.columns] = solve_tables(tables, kernels, kernels, options)[0]
        for column in np.flatnonzero(np.isnan(own)):
            alone = self.table.take([column])
            own[column], converged = solve_alone(alone, alone, options)
            self.converged &= converged
        self.norms = np.sqrt(own)

    def row(self, column: int, wanted: Array) -> tuple[Array, bool]:
        """One column against those in a mask, 0 elsewhere; and if all converged."""
        values = np.zeros(len(wanted))
        if column not in self.places:
            return values, True
        own, position = self.places[column]
        target = Target(self.table.take([column]), own.take(position), self.options)
        for group in self.groups:
            if len(picked := np.flatnonzero(wanted[group.columns])):
                part = group.take(as_slice(picked))
                values[part.columns] = target.statistics(part, self.table)
        return normalised(values, self.norms * self.norms[column]), target.converged

    def chance(self, column: int, wanted: Array) -> Array:
        """The mean of ``row`` under independence, from ETIC's second-order term."""
        means, rates = np.zeros(len(wanted)), self._spectra
        for part in slices(
            len(others := np.flatnonzero(wanted)),
            limits.BATCH_ELEMENTS / rates.shape[1] ** 2,
        ):
            weights = Etic.null_weights(
                rates[others[part]],
                rates[None, column, : max(np.count_nonzero(rates[column]), 1)],
            )
            means[others[part]] = weights.sum(axis=1) / (len(self.table) - 1)
        return normalised(means, self.norms * self.norms[column])

    @cached_property
    def _spectra(self) -> Array:
        """Each column's eigenvalues, padded with 0."""
        parts: list[Any] = [
            (group.columns, group.kernels.modes(group.n).rates) for group in self.groups
        ]
        if not suits_tables(self.options):
            samples = (
                Sample.of((self.table.take([c]),) * 2, self.options)
                for c in self.places
            )
            own = (
                profiles(s, Etic, s.method_to_solve_once())[0].spectrum for s in samples
            )
            parts = list(zip(self.places, own, strict=True))
        spectra = np.zeros(
            (self.table.width, max([own.shape[-1] for _, own in parts], default=1))
        )
        for columns, rates in parts:
            spectra[columns, : rates.shape[-1]] = rates
        return spectra.clip(max=SLOWEST_MODE)
