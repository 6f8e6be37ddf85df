"""One variable at one bandwidth: atoms, weights and a balanced kernel.

A marginal is built once, and every permutation reuses it. Balancing the kernel,
so that each row integrates to 1, leaves ETIC as it is and makes its third term 0.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .arrays import Array
from .joint import DenseGram, FactoredGram
from .quadrature import PANEL_WIDTH, gauss_nodes
from .solver import balance
from .support import Line, Support

# A site that exchanges less of its mass than this with the bulk is cut off from it.
_LEAST_EXCHANGE = 0.01
_LARGEST_COST = 340.0  # beyond it a kernel entry is under any floor


@dataclass(eq=False)
class Marginal:
    index: Array  # (n,) the site of each sample
    weights: Array  # (atoms,)
    reach: Array  # (sites, atoms) the balanced kernel, or its left factor
    site_scale: Array  # (sites,) the balancing
    atom_scale: Array  # (atoms,)
    distances: Array = None  # (sites, atoms)
    bandwidth: float = 1.0
    atom_kernel: Array = None  # (atoms, atoms), when the atoms are not the sites
    features: Array = None  # (sites, rank), when the kernel is given by factors

    @classmethod
    def of(cls, support: Support, bandwidth: float) -> "Marginal":
        if isinstance(support, Line):
            return cls._of_line(support, bandwidth)
        distances = support.measured[0]
        kernel, scale = _balanced(distances, bandwidth, support.weights)
        return cls(
            support.index, support.weights, kernel, scale, scale, distances, bandwidth
        )

    @classmethod
    def _of_line(cls, line: Line, bandwidth: float) -> "Marginal":
        width = PANEL_WIDTH * np.sqrt(bandwidth)
        nodes, weights = gauss_nodes(line.points, line.weights, width)
        kernel, scale = _balanced((nodes[:, None] - nodes) ** 2, bandwidth, weights)
        distances = line.points[:, None] - nodes
        distances *= distances
        reach = _kernel(distances, bandwidth)
        reach *= scale
        site_scale = 1 / (reach @ weights)
        reach *= site_scale[:, None]
        return cls(
            line.index, weights, reach, site_scale, scale, distances, bandwidth, kernel
        )

    @classmethod
    def of_features(cls, features: Array) -> "Marginal":
        """The marginal whose kernel is ``features @ features.T``, all positive."""
        n = len(features)
        weights = np.full(n, 1 / n)
        one = np.ones((1, 1, 1))
        scale = balance(FactoredGram(weights[None], (features, features.T), one, one))[
            0
        ]
        features = features * scale[:, None]
        return cls(np.arange(n), weights, features, scale, scale, features=features)

    @property
    def is_square(self) -> bool:
        """Whether ``reach`` is the kernel between the sites themselves."""
        return self.atom_kernel is None and self.features is None

    @property
    def n_atoms(self) -> int:
        return len(self.weights)

    @property
    def kernel(self) -> Array:
        """The balanced kernel between atoms."""
        if self.features is not None:
            return self.features @ self.features.T
        return self.reach if self.atom_kernel is None else self.atom_kernel

    @cached_property
    def factors(self) -> tuple[Array, Array]:
        """``F`` and ``signs`` with ``F * signs @ F.T`` the kernel between sites."""
        if self.features is not None:
            return self.features, np.ones(self.features.shape[1])
        root = np.sqrt(self.weights)
        values, vectors = np.linalg.eigh(self.kernel * root * root[:, None])
        sizes = np.abs(values)
        second = np.sort(sizes)[-2:][0]
        keep = sizes >= max(1e-7 * second, 1e-15 * sizes.max(), 1e-300)
        keep[sizes.argmax()] = True
        lift = vectors[:, keep] * root[:, None]
        return self.reach @ (lift / np.sqrt(sizes[keep] + 1e-300)), np.sign(
            values[keep]
        )

    @cached_property
    def slack(self) -> Array:
        """For sites cut off from the bulk, their cost to reach it; else 0."""
        if self.features is not None:
            return np.zeros(len(self.reach))
        kernel, centre = self.kernel, self.atom_scale.argmin()
        bulk = kernel[centre] >= kernel[centre] @ self.weights * (1 - 1e-9)
        while not bulk.all():
            grown = bulk | (kernel @ (self.weights * bulk) > _LEAST_EXCHANGE)
            if (grown == bulk).all():
                break
            bulk = grown
        cut_off = self.reach @ (self.weights * bulk) <= _LEAST_EXCHANGE
        return np.where(cut_off, self.distances[:, centre] / self.bandwidth, 0)

    @cached_property
    def diameter(self) -> float:
        if self.features is not None:
            return np.inf
        return float(self.distances.max() / self.bandwidth)

    @cached_property
    def log_reach(self) -> Array:
        """The logarithm of the balanced kernel, which cannot underflow."""
        if self.features is not None:
            return np.log(np.maximum(self.kernel, 1e-300))
        logs = np.log(self.atom_scale) - self.distances / self.bandwidth
        logs += np.log(self.site_scale)[:, None]
        return logs

    def centred(self) -> "Marginal":
        """The same variable with HSIC's kernel: unbalanced, and doubly centred."""
        if not self.is_square:
            features = self.factors[0] / self.site_scale[:, None]
            features -= np.bincount(self.index) @ features / len(self.index)
            return replace(self, features=features)
        kernel = np.expm1(self.distances / -self.bandwidth)
        return replace(self, reach=doubly_centred(kernel, self.weights))


def doubly_centred(kernel: Array, weights: Array) -> Array:
    """Centre a kernel's rows and columns, in place."""
    kernel -= weights @ kernel
    kernel -= (kernel @ weights)[:, None]
    return kernel


def _kernel(distances: Array, bandwidth: float) -> Array:
    logs = distances * (-1 / bandwidth)
    if logs.min() < -_LARGEST_COST:
        np.maximum(logs, -_LARGEST_COST, out=logs)
    return np.exp(logs, out=logs)


def _balanced(
    distances: Array, bandwidth: float, weights: Array
) -> tuple[Array, Array]:
    kernel = _kernel(distances, bandwidth)
    scale = balance(DenseGram(weights[None], kernel[None]))[0]
    kernel *= scale
    kernel *= scale[:, None]
    return kernel, scale
