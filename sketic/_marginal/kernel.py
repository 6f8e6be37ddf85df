"""The only balanced kernel, for one variable or a batch of them, on any device.

Balancing scales a kernel so that each row integrates to 1. That leaves ETIC as it is,
and makes its third term 0.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._solver.iteration import balance
from .._solver.problems import DenseGram
from .._utils.arrays import Array, DeviceArray, kernel_floor, namespace


def plain_kernel(distances: DeviceArray, bandwidth: float) -> DeviceArray:
    xp = namespace(distances)
    logs = distances * (-1 / bandwidth)
    if xp.min(logs) < (least := math.log(kernel_floor(xp, logs.dtype))):
        logs = xp.clip(logs, least, None)
    return np.exp(logs, out=logs) if xp is np else xp.exp(logs)


@dataclass(eq=False)
class Kernels:
    """Balanced kernels between weighted atoms. A batch of 1 is shared by any other."""

    weights: DeviceArray  # (batch, atoms)
    matrices: DeviceArray  # (batch, atoms, atoms)
    scales: DeviceArray  # (batch, atoms) the balancing

    @classmethod
    def of(
        cls, distances: DeviceArray, bandwidth: float, weights: DeviceArray
    ) -> "Kernels":
        matrices = plain_kernel(distances, bandwidth)
        scales = balance(DenseGram(weights, matrices))
        matrices *= scales[:, None, :]
        matrices *= scales[:, :, None]
        return cls(weights, matrices, scales)

    @classmethod
    def stack(cls, parts: list["Kernels"]) -> "Kernels":
        fields = ((part.weights, part.matrices, part.scales) for part in parts)
        return cls(*map(np.concatenate, zip(*fields, strict=True)))

    def __len__(self) -> int:
        return self.weights.shape[0]

    def take(self, picked: Array | slice) -> "Kernels":
        if len(self) == 1:
            return self
        return Kernels(self.weights[picked], self.matrices[picked], self.scales[picked])

    @cached_property
    def symmetrised(self) -> tuple[Array, Array]:
        """Roots of the kernels, and symmetric matrices with their eigenvalues."""
        # Interpolated weights can be negative, so the kernel is the one to factorise.
        ridge = 1 + 1e-11 * np.eye(self.weights.shape[1])
        roots = np.linalg.cholesky(self.matrices * ridge)
        return roots, (roots.mT * self.weights[:, None]) @ roots

    @cached_property
    def modes(self) -> tuple[Array, Array]:
        """Rising eigenvalues, and eigenfunctions times their roots. The last is 1."""
        roots, symmetric = self.symmetrised
        values, vectors = np.linalg.eigh(symmetric)
        return values, roots @ vectors
