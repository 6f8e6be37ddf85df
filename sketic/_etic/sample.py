"""A paired sample: chooses a method that fits, and builds criteria on it."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from .._input.columns import Columns
from .._input.options import Options
from .._utils import limits
from .._utils.arrays import Array
from .._utils.device import HOST, Device
from .._utils.memory import GIB, check_memory
from .._utils.parallel import workers_sharing_memory
from .criteria import USUAL_STEPS, Criterion, Etic, Hsic, Kind, SecondOrder
from .marginal.marginal import Marginal
from .marginal.support import Line, Support
from .marginal.thinning import pick_pairs, thin_pairs
from .marginal.variable import Variable
from .shape import Shape
from .solver.annealing import TOO_MANY_OUTLIERS

_ORDERS_PER_NORM = 30  # a side against itself may cost as much as so many orders
_LONG_SPAN = 16.0  # in kernel widths; a million normal rows span 10
_USUAL_ANNEALING_STEPS = 200  # log-normal and Cauchy samples take 100 to 400
_ALTERNATIVES = (
    "Use method='landmarks' (any size), method='random_features' (thousands of rows), "
    "marginals='rank' (one heavy-tailed column), or fewer rows or jobs"
)


@dataclass(frozen=True, eq=False)
class Sample:
    """Variables whose rows are paired, and the device where the solver runs."""

    variables: tuple[Variable, ...]
    options: Options
    device: Device = HOST
    is_within: bool = False  # whether the blocks' own effect is taken out

    @classmethod
    def of(
        cls,
        tables: tuple[Columns, ...],
        options: Options,
        seed: int = 0,
        blocks: Array | None = None,
        device: Device = HOST,
        is_within: bool = False,
    ) -> Sample:
        parts = zip(tables, options.variables, strict=True)
        variables = tuple(Variable(*part, seed, blocks, device) for part in parts)
        return cls(variables, options, device, is_within and blocks is not None)

    @property
    def seed(self) -> int:
        return self.variables[0].seed

    @property
    def permute(self) -> str:
        """How any blocks are permuted; empty if there are none."""
        return "" if self.blocks is None else "within" if self.is_within else "whole"

    def with_options(self, options: Options) -> Sample:
        parts = zip(self.variables, options.variables, strict=True)
        variables = tuple(replace(variable, options=own) for variable, own in parts)
        return replace(self, variables=variables, options=options)

    @property
    def n(self) -> int:
        return len(self.variables[0].columns)

    @property
    def blocks(self) -> Array | None:
        return self.variables[0].blocks

    def shape(self, method: str, supports: Any = None, n: int = 0) -> Shape:
        supports = supports or [side.support(method) for side in self.variables]
        n, atoms, stored, square = n or self.n, [], 0, True
        for side, support in zip(self.variables, supports, strict=True):
            atoms.append(support.n_atoms(side.options.bandwidth))
            is_factored = side.takes_features(method)
            stored += 2 * n * side.options.n_components * is_factored
            stored += len(support.weights) * atoms[-1] * (not is_factored)
            square &= not (is_factored or isinstance(support, Line))
        return Shape(n, atoms, square, stored)

    def _check_memory(self, n_bytes: float) -> None:
        check_memory(n_bytes, self.options.memory_limit, _ALTERNATIVES)

    def takes_kernel_features(self, kind: Kind, method: str) -> bool:
        """Only features can be centred within blocks, so exact ETIC is not."""
        is_exact_etic = kind is Etic and method == "exact"
        return method == "kernel_features" or (self.is_within and not is_exact_etic)

    def is_expanded(self, kind: Kind, method: str) -> bool:
        """Whether ETIC gives way to its second-order term."""
        return kind is Etic and self.takes_kernel_features(kind, method)

    def method_name(self, kind: Kind, method: str) -> str:
        """What a user is told."""
        return "second_order" if self.is_expanded(kind, method) else method

    def centred_marginals(self, kind: Kind, method: str) -> list[Marginal]:
        if self.takes_kernel_features(kind, method):
            return [
                v.modes(method, kind.is_balanced, self.is_within)
                for v in self.variables
            ]
        return [side.centred(method, kind.is_balanced) for side in self.variables]

    def criterion(self, kind: Kind, method: str, n_workers: int = 1) -> Criterion:
        """The criterion by the given method, or a refusal if it would not fit."""
        if method != "kernel_features":  # those are as many as fit
            self._check_memory(self.shape(method).n_bytes(n_workers))
        if kind is Etic and not self.takes_kernel_features(kind, method):
            marginals = [side.marginal(method) for side in self.variables]
            return Etic(marginals, self.options, self.device)
        build = SecondOrder if kind is Etic else Hsic
        return build(self.centred_marginals(kind, method), self.options, self.device)

    def has_few_atoms(self) -> bool:
        """Whether landmarks would be no fewer than the atoms."""
        counts = (side.options.n_components for side in self.variables)
        return all(map(operator.le, self.shape("exact").atoms, counts, strict=True))

    def method_to_solve_once(self) -> str:
        """The method for a single solve and the kernels' eigenvalues."""
        method = self.options.method
        if method == "auto":
            is_exact = not self.is_within and self.suits_exact(Etic, np.inf)
            return "exact" if is_exact else "kernel_features"
        self._check_memory(self.shape(method).n_bytes())
        return method

    def suits_exact(self, kind: Kind, most_cost: float) -> bool:
        shape = self.shape("exact")
        fits = shape.n_bytes() <= self.options.memory_limit * GIB
        # The effect size solves each side against itself, once but more closely.
        alone = shape._replace(atoms=[max(shape.atoms)] * 2)
        cost = max(kind.cost_of(shape), kind.cost_of(alone) / _ORDERS_PER_NORM)
        return fits and cost <= most_cost

    def jobs_that_fit(self, n_jobs: int | None) -> int | None:
        """Workers give way, not the method, so n_jobs never changes a result."""
        shape, n_workers = self.shape("exact"), workers_sharing_memory(n_jobs)
        most_bytes = self.options.memory_limit * GIB
        while n_workers > 1 and shape.n_bytes(n_workers) > most_bytes:
            n_jobs = n_workers = n_workers - 1
        return n_jobs

    def criterion_to_permute(
        self, kind: Kind, n_jobs: int | None
    ) -> tuple[Criterion, str, int | None]:
        """A quick criterion for many permutations, its method, and the jobs that fit.

        It is exact where an order is cheap, or costs no more than on kernel features.
        That suits one of many candidates or columns. A plain test can wait longer: see
        ``budget.py``.
        """
        if (method := self.options.method) != "auto":
            n_workers = workers_sharing_memory(n_jobs)
            return self.criterion(kind, method, n_workers), method, n_jobs
        most_cost = limits.MOST_COST_FOR_EXACT_HSIC
        if kind is Etic:
            most_cost = limits.MOST_COST_FOR_EXACT_ETIC
        on_features = cache(lambda: self.criterion(kind, "kernel_features"))
        may_be_exact = not self.is_within or (kind is Hsic and self.has_few_atoms())
        if may_be_exact and (
            self.suits_exact(kind, most_cost)
            or self.suits_exact(kind, on_features().cost)
        ):
            criterion = self.criterion(kind, "exact")
            room = max(most_cost / kind.cost_of(self.shape("exact")), 1)
            n_steps = min(USUAL_STEPS * room, limits.MOST_STEPS_FOR_EXACT_TEST)
            if not criterion.stalls(int(n_steps)):
                return criterion, "exact", self.jobs_that_fit(n_jobs)
        return on_features(), "kernel_features", n_jobs

    def statistic(self, kind: Kind, method: str) -> tuple[float, bool]:
        """The criterion's value, and whether its solve converged."""
        supports = [side.support(method) for side in self.variables]
        if any(len(support.weights) == 1 for support in supports):
            return 0.0, True
        if self.takes_kernel_features(kind, method):
            return self.criterion(kind, method).observed()
        sets = [len(s.weights) for s in supports if not isinstance(s, Line)]
        can_thin = len(sets) < 2 and sum(sets) <= limits.MOST_SITES_TO_THIN
        if can_thin and kind is Etic and self._has_long_tails(supports):
            criterion = self._thinned(kind, supports, pick_pairs)
        elif can_thin and self.n >= limits.FEWEST_ROWS_TO_THIN:
            criterion = self._thinned(kind, supports, thin_pairs)
        else:
            criterion = self.criterion(kind, method)
        n_bytes, n_sums = criterion.annealing_size
        self._check_memory(n_bytes)
        if self.options.method == "auto" and n_bytes:
            # In several columns even an easy solve is cubic, and users expect to wait.
            step_cost = n_sums + criterion.pairing.shape.work / 4 * can_thin
            n_steps = limits.MOST_COST_OF_ANNEALING / max(step_cost, 1)
            if n_steps < _USUAL_ANNEALING_STEPS:
                raise ValueError(TOO_MANY_OUTLIERS)
            criterion.stop = replace(criterion.stop, annealing_steps=n_steps)
        return criterion.observed()

    def _has_long_tails(self, supports: list[Support]) -> bool:
        """Whether a solve is likely to be long, on enough rows to be worth thinning."""
        spans = (
            np.ptp(support.points) ** 2 / side.options.bandwidth
            for side, support in zip(self.variables, supports, strict=True)
            if isinstance(support, Line)
        )
        is_long = max(spans) > _LONG_SPAN**2
        return is_long and self.n >= limits.FEWEST_ROWS_TO_THIN_TAILS

    def _thinned(
        self, kind: Kind, supports: list[Support], thin: Callable
    ) -> Criterion:
        """The criterion on far fewer weighted pairs with the same local moments."""
        widths = [side.options.bandwidth**0.5 for side in self.variables]
        places = [
            s.points[s.index] / width if isinstance(s, Line) else s.index * _LONG_SPAN
            for s, width in zip(supports, widths, strict=True)
        ]
        *places, weights = thin(*places)
        supports = [
            Line.of(values * width, weights) if isinstance(support, Line) else support
            for support, values, width in zip(supports, places, widths, strict=True)
        ]
        self._check_memory(self.shape("exact", supports, len(weights)).n_bytes())
        marginals = list(map(Marginal.of, supports, np.square(widths), strict=True))
        for marginal, support, values in zip(marginals, supports, places, strict=True):
            if not isinstance(support, Line):
                marginal.index = (values / _LONG_SPAN).astype(int)
        if kind is Hsic:
            marginals = [marginal.centred() for marginal in marginals]
        return kind(marginals, self.options, self.device, weights)
