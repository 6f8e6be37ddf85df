"""The one form in which data leaves the readers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._utils import limits
from .._utils.arrays import Array, Matrix, to_dense
from .._utils.checks import is_integer

# The first counts as a number and the second as a category, where only one reading can.
ORDERED, DIGITS = "ordered category", "category or number"
CENSORED = "censored time"  # two columns, a time and an event, that are one variable
_MOST_COLUMNS_PER_CHUNK = 2048  # each has a kernel and a table, however short it is


@dataclass(frozen=True)
class Columns:
    """A table of numbers, with NaN for gaps.

    Levels are coded 0, 1, ... in their own order or their labels', never the rows'.
    """

    values: Matrix  # (n, width), dense or CSC; may be the caller's own memory
    categorical: Array  # (width,) booleans
    name: str
    labels: list[Any] | None = None
    kinds: Any = None  # (width,) what each column held, where a reader had to tell
    levels: list[Any] | None = None  # for each column, the labels of its codes, or None

    @classmethod
    def of_numbers(cls, values: Array, name: str = "X") -> Columns:
        return cls(values, np.zeros(values.shape[1], bool), name)

    @classmethod
    def of_codes(cls, codes: Any, name: str = "blocks", levels: Any = None) -> Columns:
        values = codes[:, None].astype(float)
        return cls(values, np.ones(1, bool), name, levels=levels and [levels])

    def __len__(self) -> int:
        return self.values.shape[0]

    @property
    def width(self) -> int:
        return len(self.categorical)

    @property
    def dual(self) -> Array:
        """Which columns are codes in an order, so that they can be read either way."""
        if self.kinds is None:
            return np.zeros(self.width, bool)
        return (self.kinds == ORDERED) | (self.kinds == DIGITS)

    @property
    def is_censored(self) -> bool:
        return self.kinds is not None and CENSORED in self.kinds[:1]

    def variables(self) -> list[Columns]:
        """Each column alone, but a censored time with its event."""
        return (
            [self] if self.is_censored else [self.take([c]) for c in range(self.width)]
        )

    def describe(self, column: int) -> str:
        if self.labels is not None and self.labels != [self.name]:
            return f"column {self.labels[column]!r} of {self.name}"
        return self.name if self.width == 1 else f"column {column} of {self.name}"

    def names(self, columns: Any) -> list[Any]:
        """Their labels, or else their positions."""
        return [self.labels[c] if self.labels else int(c) for c in columns]

    def positions(self, items: Any, option: str) -> Array:
        """Of one column or a list. Integers are positions, unless they are labels."""
        labels, positions = self.labels or [], []
        has_positions = not any(map(is_integer, labels))
        for item in [] if items is None else [items] if np.ndim(items) == 0 else items:
            if item in labels and not isinstance(item, bool):
                positions.append(labels.index(item))
            elif (
                has_positions and is_integer(item) and -self.width <= item < self.width
            ):
                positions.append(int(item) % self.width)
            else:
                places = f" or positions below {self.width}" * has_positions
                raise ValueError(
                    f"{option} must hold column names of {self.name}{places}; got "
                    f"{item!r}."
                )
        return np.array(list(dict.fromkeys(positions)), np.intp)

    def beside(self, other: Columns) -> Columns:
        """Both tables' columns, dense and without labels."""
        values = np.hstack([self.dense(), other.dense()])
        return Columns(
            values, np.append(self.categorical, other.categorical), self.name
        )

    def take(self, columns: Any) -> Columns:
        """The columns at some positions; neighbours as a view."""
        labels = self.labels and [self.labels[position] for position in columns]
        picked = as_slice(np.asarray(columns, np.intp))
        values = self.values[:, picked]
        kinds = None if self.kinds is None else self.kinds[picked]
        levels = self.levels and [self.levels[position] for position in columns]
        categorical = self.categorical[picked]
        return Columns(values, categorical, self.name, labels, kinds, levels)

    def spaced(self, most: int) -> Matrix:
        """The values of at most so many columns, evenly spread over the table."""
        return self.values[:, :: -(-self.width // most)]

    def thinned(self, most: int) -> Columns:
        """The same columns as a table, which still names them as this one does."""
        if self.width == 1:
            return self
        picked = slice(None, None, -(-self.width // most))
        labels = self.names(range(self.width)[picked])
        return Columns(self.spaced(most), self.categorical[picked], self.name, labels)

    def take_rows(self, rows: Array | slice) -> Columns:
        return replace(self, values=self.values[rows])

    def dense(self) -> Array:
        return to_dense(self.values)

    def column(self, position: int) -> Array:
        """One column's values, dense."""
        return to_dense(self.values[:, position : position + 1])[:, 0]

    def compact(self) -> Columns:
        """Sparse, if it holds numbers that are nearly all zero."""
        values = self.values
        if sparse.issparse(values) or self.categorical.any() or self.dual.any():
            return self
        some = values[:: len(values) // 64 + 1]
        if np.count_nonzero(some) >= limits.MOST_SHARE_FOR_SPARSE * some.size:
            return self
        rows, columns = np.divmod(np.flatnonzero(values != 0), self.width)
        entries = values[rows, columns].astype(float), (rows, columns)
        return replace(self, values=sparse.csc_array(entries, values.shape))

    def chunks(self, as_dense: bool = False, n_batches: int = 1) -> list[Array]:
        """Positions in sets of bounded size; sparse columns of like length together."""
        n, size = len(self), n_batches * limits.BATCH_ELEMENTS
        entries = np.full(self.width, n)
        if sparse.issparse(self.values) and not as_dense:
            entries = np.minimum(2 * np.diff(self.values.indptr), n)
        order = np.argsort(entries, kind="stable")
        load = np.cumsum(np.maximum(entries[order], size / _MOST_COLUMNS_PER_CHUNK))
        return np.split(order, np.flatnonzero(np.diff((load - 1) // size)) + 1)


def as_slice(positions: Array) -> slice | Array:
    """Neighbouring positions as a slice, which takes a view instead of a copy."""
    if len(positions) and positions[0] >= 0 and (np.diff(positions) == 1).all():
        return slice(positions[0], positions[-1] + 1)
    return positions
