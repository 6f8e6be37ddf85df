"""A paired sample: chooses a method that fits, and builds criteria on it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ._core.arrays import HOST, Array, Place
from ._core.criteria import Criterion, Etic, Hsic
from ._core.marginal import Marginal
from ._core.pairing import fits_table
from ._core.quadrature import thin_pairs
from ._core.support import Cloud, Line, Support
from ._input import Columns
from ._memory import GIB, check_memory
from ._options import Options
from ._parallel import workers_sharing_memory
from ._variable import Variable, takes_features

Kind = type[Etic] | type[Hsic]

# Where a test with method="auto" turns to landmarks.
_MOST_MULTIPLICATIONS = 1.2e9  # in one step on one permutation
_MOST_ROWS = 20_000
_MOST_ROWS_IF_STALLED = 100

_MOST_ANNEALING_SUMS = 3e8  # in each of a few hundred steps
_FEWEST_ROWS_TO_THIN = 50_000
_ALTERNATIVES = (
    "Use method='landmarks' (any size), method='random_features' (thousands of rows), "
    "marginals='rank' (one heavy-tailed column), or fewer rows or jobs"
)


class _Shape(NamedTuple):
    """The sizes that decide what a solve costs."""

    n: int
    x_atoms: int
    y_atoms: int
    stored: int  # elements in one copy of both kernels
    is_table: bool

    @property
    def rows(self) -> int:
        return self.x_atoms + self.y_atoms if self.is_table else self.n

    def multiplications(self, kind: Kind) -> float:
        small, large = sorted((self.x_atoms, self.y_atoms))
        # Gathers and thin products are bound by memory rather than by arithmetic.
        return float(self.rows) * large * (max(small, 30) if kind is Etic else 60)

    def n_bytes(self, n_workers: int) -> float:
        cells = self.x_atoms * self.y_atoms
        pairs = self.rows * min(self.x_atoms, self.y_atoms)
        solve = 16 * cells if self.is_table else 3 * cells + 3 * pairs + 16 * self.n
        gathered = 0 if self.is_table else self.n * (self.x_atoms + self.y_atoms)
        return 8.0 * (2.5 * self.stored + 1.5 * gathered + n_workers * solve)


def _shape(supports: list[Support], bandwidths: list[float], method: str) -> _Shape:
    n, atoms, stored, square = len(supports[0].index), [], 0, True
    for support, bandwidth in zip(supports, bandwidths, strict=True):
        if takes_features(support, method):
            atoms.append(n)
            square = False
        else:
            atoms.append(support.n_atoms(bandwidth))
            stored += len(support.weights) * atoms[-1]
            square &= isinstance(support, Cloud)
    return _Shape(n, atoms[0], atoms[1], stored, square and fits_table(n, *atoms))


class Sample:
    """Two variables whose rows are paired, and the place where the solver runs."""

    def __init__(self, x: Variable, y: Variable, place: Place = HOST) -> None:
        self.sides, self.place = (x, y), place
        self.n, self.blocks = len(x.columns), x.blocks

    @classmethod
    def of(
        cls,
        x: Columns,
        y: Columns,
        seed: int,
        blocks: Array = None,
        place: Place = HOST,
    ) -> "Sample":
        return cls(
            Variable(x, "x", seed, blocks), Variable(y, "y", seed, blocks), place
        )

    def supports(self, options: Options, method: str = "exact") -> list[Support]:
        return [side.support(options, method) for side in self.sides]

    def _bandwidths(self, options: Options) -> list[float]:
        return [side.bandwidth(options) for side in self.sides]

    def _shape(self, options: Options, method: str) -> _Shape:
        return _shape(self.supports(options, method), self._bandwidths(options), method)

    def criterion(
        self, kind: Kind, options: Options, method: str, n_workers: int = 1
    ) -> Criterion:
        """The criterion by the given method, or a refusal if it would not fit."""
        n_bytes = self._shape(options, method).n_bytes(n_workers)
        if method == "random_features":
            n_bytes += 64 * self.n * options.n_components
        check_memory(n_bytes, options.memory_limit, _ALTERNATIVES)
        x, y = (side.marginal(options, method) for side in self.sides)
        return kind(x, y, options.stop, options.regularization, place=self.place)

    def method_to_solve_once(self, options: Options) -> str:
        """The method for a single solve and the kernels' eigenvalues."""
        shape = self._shape(options, "exact")
        fits = shape.n_bytes(1) <= options.memory_limit * GIB
        if options.method == "auto":
            return "exact" if fits else "landmarks"
        check_memory(
            self._shape(options, options.method).n_bytes(1),
            options.memory_limit,
            _ALTERNATIVES,
        )
        return options.method

    def method_by_size(self, kind: Kind, options: Options) -> str:
        """A method quick enough for a thousand permutations of data of this size."""
        if options.method != "auto":
            return options.method
        shape = self._shape(options, "exact")
        small = (
            shape.rows <= _MOST_ROWS
            and shape.multiplications(kind) <= _MOST_MULTIPLICATIONS
            and shape.n_bytes(1) <= options.memory_limit * GIB
        )
        return "exact" if small else "landmarks"

    def criterion_to_permute(
        self, kind: Kind, options: Options, n_jobs: int | None, patient: bool = True
    ) -> tuple[Criterion, str, int | None]:
        """A criterion for many permutations, its method, and the jobs that fit."""
        method, n_workers = (
            self.method_by_size(kind, options),
            workers_sharing_memory(n_jobs),
        )
        if options.method != "auto":
            return self.criterion(kind, options, method, n_workers), method, n_jobs
        criterion, shape = (
            self.criterion(kind, options, method),
            self._shape(options, method),
        )
        can_wait = patient and shape.rows <= _MOST_ROWS_IF_STALLED
        if method == "exact" and not can_wait and criterion.stalls():
            method = "landmarks"
            criterion, shape = (
                self.criterion(kind, options, method),
                self._shape(options, method),
            )
        # Workers give way rather than the method, so n_jobs never changes a result.
        while n_workers > 1 and shape.n_bytes(n_workers) > options.memory_limit * GIB:
            n_jobs = n_workers = n_workers - 1
        return criterion, method, n_jobs

    def statistic(
        self, kind: Kind, options: Options, method: str
    ) -> tuple[float, bool]:
        """The criterion's value, and whether its solve converged."""
        supports = self.supports(options, method)
        if any(len(support.weights) == 1 for support in supports):
            return 0.0, True
        if self.n >= _FEWEST_ROWS_TO_THIN and _can_thin(supports):
            criterion = self._thinned(kind, options, supports)
        else:
            criterion = self.criterion(kind, options, method)
        n_bytes, n_sums = criterion.annealing_size
        check_memory(n_bytes, options.memory_limit, _ALTERNATIVES)
        if options.method == "auto" and n_sums > _MOST_ANNEALING_SUMS:
            raise ValueError(
                "Both sides have so many far outliers that the exact value would take "
                "from many minutes to hours. Use marginals='rank' or "
                "method='landmarks', or pass method='exact' to wait for it."
            )
        return criterion.observed()

    def norm(self, kind: Kind, options: Options, method: str) -> float:
        """The geometric mean of each side's criterion with itself."""
        own = [
            Sample(side, side, self.place).statistic(kind, options.roughly(), method)[0]
            for side in self.sides
        ]
        return float(np.sqrt(np.maximum(own, 0)).prod())

    def _thinned(
        self, kind: Kind, options: Options, supports: list[Support]
    ) -> Criterion:
        """The criterion on far fewer weighted pairs with the same local moments."""
        bandwidths = self._bandwidths(options)
        *thinned, weights = thin_pairs(
            *(
                support.points[support.index] / np.sqrt(bandwidth)
                if isinstance(support, Line)
                else support.index.astype(float)
                for support, bandwidth in zip(supports, bandwidths, strict=True)
            )
        )
        supports = [
            Line.of(values * np.sqrt(bandwidth), weights)
            if isinstance(support, Line)
            else replace(support, index=values.astype(int))
            for support, values, bandwidth in zip(
                supports, thinned, bandwidths, strict=True
            )
        ]
        n_bytes = _shape(supports, bandwidths, "exact").n_bytes(1)
        check_memory(n_bytes, options.memory_limit, _ALTERNATIVES)
        x, y = map(Marginal.of, supports, bandwidths)
        return kind(x, y, options.stop, options.regularization, weights, self.place)


def normalised(statistic: Array, norm: Array) -> Array:
    """The effect size: in [0, 1], and 0 where a side is constant."""
    return np.clip(statistic / np.where(norm > 0, norm, np.inf), 0, 1)


def _can_thin(supports: list[Support]) -> bool:
    lines = [isinstance(support, Line) for support in supports]
    few = [len(support.weights) <= 1000 for support in supports]
    return any(lines) and all(map(max, lines, few))
