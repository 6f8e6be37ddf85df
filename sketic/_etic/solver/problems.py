"""Paired measures as the solver sees them: n pairs, or a small table.

Every class holds a batch of problems, of which ``take`` keeps some by position, and
uses the array API only. ``weights`` is the paired measure, and ``atoms`` the product
one.

A ``Gram`` can ``apply`` the kernel between the paired measure's points. A ``Transport``
can ``push`` values from those points to the atoms and ``pull`` them back, and gives the
integral and the least of a density on the atoms. ``work`` is about the number of
multiplications in one such product.
"""

import math
from dataclasses import dataclass, replace

from ..._utils.arrays import DeviceArray, namespace, take


def _times(stack: DeviceArray, matrix: DeviceArray) -> DeviceArray:
    """``stack @ matrix``, as one large product when the matrix is shared."""
    if matrix.ndim == 3:
        return stack @ matrix
    xp = namespace(stack)
    flat = xp.reshape(stack, (-1, stack.shape[-1])) @ matrix
    return xp.reshape(flat, (*stack.shape[:-1], -1))


def _contract(
    stack: DeviceArray, matrix: DeviceArray, right: DeviceArray
) -> DeviceArray:
    product = _times(stack, matrix)
    product *= right
    return namespace(product).sum(product, axis=0)


@dataclass(frozen=True)
class Pairs:
    """Transport from n pairs to the product of two sets of atoms.

    Problems share the left side and reorder the right one. The batch is the middle
    axis of ``right``, so that a whole batch takes a single matrix product.
    """

    weights: DeviceArray  # (batch, n)
    left: DeviceArray  # (n, left atoms)
    right: DeviceArray  # (right atoms, batch, n)
    left_weights: DeviceArray
    right_weights: DeviceArray
    atoms: DeviceArray  # (right atoms, 1, left atoms)
    drift: DeviceArray = None  # how far a potential may move with next to no residual
    balanced: bool = True  # whether each row of the kernel integrates to 1

    @property
    def work(self) -> int:
        return math.prod(self.right.shape) * self.left.shape[1]

    def take(self, keep: DeviceArray) -> Pairs:
        return replace(
            self,
            weights=take(self.weights, keep),
            right=take(self.right, keep, 1),
            drift=None if self.drift is None else take(self.drift, keep),
        )

    def push(self, scaling: DeviceArray) -> DeviceArray:
        return _times(self.right * scaling, self.left)

    def pull(self, density: DeviceArray) -> DeviceArray:
        return _contract(density, self.left.T, self.right)

    def integrate(self, density: DeviceArray) -> DeviceArray:
        return self.right_weights @ _times(density, self.left_weights[:, None])[..., 0]

    def least(self, density: DeviceArray) -> DeviceArray:
        xp = namespace(density)
        return xp.min(xp.min(density, axis=0), axis=1)


@dataclass(frozen=True)
class FeaturePairs(Pairs):
    """Pairs whose kernels are ``left @ left_lift`` and ``right @ right_lift``."""

    left_lift: DeviceArray = None  # (left features, left atoms); None if exact
    right_lift: DeviceArray = None

    def push(self, scaling: DeviceArray) -> DeviceArray:
        return self._lift(super().push(scaling), transpose=False)

    def pull(self, density: DeviceArray) -> DeviceArray:
        return super().pull(self._lift(density, transpose=True))

    def _lift(self, stack: DeviceArray, transpose: bool) -> DeviceArray:
        xp = namespace(stack)
        if self.left_lift is not None:
            stack = _times(stack, self.left_lift.T if transpose else self.left_lift)
        if self.right_lift is None:
            return stack
        lift = self.right_lift if transpose else self.right_lift.T
        flat = lift @ xp.reshape(stack, (stack.shape[0], -1))
        return xp.reshape(flat, (-1, *stack.shape[1:]))


@dataclass(frozen=True)
class DenseGram:
    """A kernel between the points, held whole."""

    weights: DeviceArray  # (batch, n)
    matrix: DeviceArray  # (batch, n, n)

    @property
    def work(self) -> int:
        return math.prod(self.matrix.shape)

    def take(self, keep: DeviceArray) -> DenseGram:
        return DenseGram(take(self.weights, keep), take(self.matrix, keep))

    def apply(self, scaling: DeviceArray) -> DeviceArray:
        return (scaling[:, None, :] @ self.matrix)[:, 0, :]


@dataclass(frozen=True)
class FactoredGram:
    """The kernel between n pairs, when the right side's has a low rank."""

    weights: DeviceArray  # (batch, n)
    left: tuple[DeviceArray, ...]  # matrices whose product is the left kernel
    right: DeviceArray  # (rank, batch, n)
    signs: DeviceArray  # (rank, 1, 1 or left rank); negative if indefinite

    @property
    def work(self) -> int:
        return math.prod(self.right.shape) * self.left[0].shape[1]

    def take(self, keep: DeviceArray) -> FactoredGram:
        right = take(self.right, keep, 1)
        return FactoredGram(take(self.weights, keep), self.left, right, self.signs)

    def apply(self, scaling: DeviceArray) -> DeviceArray:
        stack = self.right * scaling
        for factor in self.left[:-1]:
            stack = _times(stack, factor)
        stack *= self.signs
        return _contract(stack, self.left[-1], self.right)

    def mean(self) -> DeviceArray:
        """The kernel's mean, if the left one is a factor times its transpose."""
        stack = _times(self.right * self.weights, self.left[0])
        return namespace(stack).sum(stack * stack * self.signs, axis=(0, 2))


@dataclass(frozen=True)
class Table:
    """A paired measure on a grid, flattened; it serves both terms of ETIC.

    Kernels and atoms are shared by the batch, or have a leading axis of their own.
    """

    weights: DeviceArray  # (batch, rows * columns)
    row_kernel: DeviceArray
    column_kernel: DeviceArray
    atoms: DeviceArray  # (1 or batch, rows * columns)
    drift: DeviceArray | None = None  # (rows * columns,)
    balanced: bool = True

    @property
    def work(self) -> int:
        return math.prod(self.weights.shape) * self.row_kernel.shape[-1]

    def take(self, keep: DeviceArray) -> Table:
        rows, columns = self.row_kernel, self.column_kernel
        return replace(
            self,
            weights=take(self.weights, keep),
            row_kernel=rows if rows.ndim == 2 else take(rows, keep),
            column_kernel=columns if columns.ndim == 2 else take(columns, keep),
            atoms=self.atoms if self.atoms.shape[0] == 1 else take(self.atoms, keep),
        )

    def push(self, scaling: DeviceArray) -> DeviceArray:
        return self._sandwich(self.row_kernel.mT, scaling, self.column_kernel)

    def pull(self, density: DeviceArray) -> DeviceArray:
        return self._sandwich(self.row_kernel, density, self.column_kernel.mT)

    apply = push

    def integrate(self, density: DeviceArray) -> DeviceArray:
        return namespace(density).vecdot(density, self.atoms)

    def least(self, density: DeviceArray) -> DeviceArray:
        return namespace(density).min(density, axis=1)

    @staticmethod
    def _sandwich(
        rows: DeviceArray, flat: DeviceArray, columns: DeviceArray
    ) -> DeviceArray:
        xp = namespace(flat)
        grid = xp.reshape(flat, (flat.shape[0], rows.shape[-1], -1))
        return xp.reshape(rows @ _times(grid, columns), (flat.shape[0], -1))


Gram = DenseGram | FactoredGram | Table
Transport = Pairs | Table
