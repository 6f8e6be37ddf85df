"""The sizes that decide what a solve costs, known before any kernel is built."""

from typing import NamedTuple

from .._utils import limits


class Shape(NamedTuple):
    n: int
    atoms: list[int]
    are_square: bool = False  # whether each side's atoms are its sites
    stored: int = 0  # elements in one copy of the kernels
    n_gathered: int = 0  # for each pair, if not the smaller side's atoms

    @property
    def is_table(self) -> bool:
        least = limits.FEWEST_ROWS_PER_ATOM_FOR_TABLE * sum(self.atoms)
        return self.are_square and least <= self.n

    @property
    def has_dense_gram(self) -> bool:
        is_wide = min(self.atoms) > limits.MOST_ATOMS_TO_FACTOR
        return self.are_square and is_wide and not self.is_table

    @property
    def _cells(self) -> int:
        return self.atoms[0] * self.atoms[1]

    @property
    def size(self) -> int:
        """Roughly the number of array elements that one order takes."""
        if self.is_table:
            return 4 * self._cells
        if self.has_dense_gram:
            return self._cells + self.n**2
        return self._cells + self.n * ((self.n_gathered or min(self.atoms)) + 4)

    @property
    def work(self) -> float:
        """Roughly the number of multiplications in one step for one order."""
        return float(self._cells) * (sum(self.atoms) if self.is_table else self.n)

    def n_bytes(self, n_workers: int = 1) -> float:
        solve, gathered = 16 * self._cells, 0
        if not self.is_table:
            solve = 3 * self._cells + self.n * (3 * min(self.atoms) + 16)
            solve += 2 * self.n * (self.n - min(self.atoms)) * self.has_dense_gram
            gathered = self.n * sum(self.atoms)
        return 8.0 * (2.5 * self.stored + 1.5 * gathered + n_workers * solve)
