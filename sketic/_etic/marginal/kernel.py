"""The only balanced kernel, for one variable or a batch of them, on any device.

Balancing scales a kernel so that each row integrates to 1. That leaves ETIC as it is,
and makes its third term 0.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._utils.arrays import Array, DeviceArray, is_remote, kernel_floor, namespace
from ..solver.iteration import balance
from ..solver.problems import DenseGram

# The most that a mode which is left out could add to the first one's chi-square.
_FAINTEST_MODE = 0.1


def plain_kernel(distances: DeviceArray, bandwidth: float) -> DeviceArray:
    xp = namespace(distances)
    logs = distances * (-1 / bandwidth)
    least = math.log(kernel_floor(xp, logs.dtype))
    if is_remote(logs) or xp.min(logs) < least:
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
    ) -> Kernels:
        matrices = plain_kernel(distances, bandwidth)
        scales = balance(DenseGram(weights, matrices))
        matrices *= scales[:, None, :]
        matrices *= scales[:, :, None]
        return cls(weights, matrices, scales)

    def __len__(self) -> int:
        return self.weights.shape[0]

    def take(self, picked: Array | slice) -> Kernels:
        if len(self) == 1:
            return self
        return Kernels(self.weights[picked], self.matrices[picked], self.scales[picked])

    @cached_property
    def _eigenpairs(self) -> tuple[Array, Array]:
        # Interpolated weights can be negative, so the kernel is the one to factorise.
        ridge = 1 + 1e-11 * np.eye(self.weights.shape[1])
        roots = np.linalg.cholesky(self.matrices * ridge)
        values, vectors = np.linalg.eigh((roots.mT * self.weights[:, None]) @ roots)
        return values[:, -2::-1], (roots @ vectors)[..., -2::-1]

    def modes(self, n: int) -> Modes:
        """Those that could show in n rows, without the flat one."""
        rates, features = self._eigenpairs
        kept = rates * n >= _FAINTEST_MODE * rates[:, :1]
        first = slice(max(kept.sum(axis=1).max(), 1))
        features = features[..., first] * kept[:, None, first]
        return Modes(self, (rates.clip(0) * kept)[:, first], features)


class Modes(NamedTuple):
    """Centred kernels as a few uncorrelated features, padded with 0."""

    kernels: Kernels
    rates: Array  # (batch, modes) their variances, the largest first
    features: Array  # (batch, atoms, modes)
