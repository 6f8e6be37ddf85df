"""One variable at one bandwidth: built once, and reused by every permutation.

Samples lie at *sites*, the distinct values. The marginal measure lies on *atoms*: the
sites themselves, or a few nodes that integrate as they do. A kernel between the sites
themselves stays on the device of their distances; all else is on the host.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._utils.arrays import Array, DeviceArray, namespace, to_numpy
from ..._utils.device import Device
from ..solver.iteration import balance
from ..solver.problems import FactoredGram
from .kernel import Kernels, plain_kernel
from .quadrature import PANEL_WIDTH, gauss_nodes
from .support import Line, Support

# A site that exchanges less of its mass than this with the bulk is cut off from it.
_LEAST_EXCHANGE = 0.01
_LEAST_MODE = 1e-7  # of the largest but the flat one; far under the accuracy promised


@dataclass(eq=False)
class Marginal:
    index: Array  # (n,) the site of each sample
    site_weights: Array  # (sites,)
    weights: Array  # (atoms,)
    site_kernel: DeviceArray  # (sites, atoms) the balanced kernel, or its factor
    site_scale: Array  # (sites,) the balancing
    atom_scale: Array  # (atoms,)
    distances: DeviceArray = None  # (sites, atoms); None if only the factor is known
    bandwidth: float = 1.0
    node_kernel: Array | None = None  # (atoms, atoms), when the atoms are not the sites

    @classmethod
    def of(cls, support: Support, bandwidth: float) -> Marginal:
        weights = support.weights
        if isinstance(support, Line):
            width = PANEL_WIDTH * np.sqrt(bandwidth)
            nodes, weights = gauss_nodes(support.points, weights, width)
            distances = (nodes[:, None] - nodes) ** 2
        else:
            distances = support.measured[0]
        placed = Device(distances).put(weights[None])
        atoms = Kernels.of(distances[None, ...], bandwidth, placed)
        kernel, scale = atoms.matrices[0, ...], to_numpy(atoms.scales)[0]
        head = support.index, support.weights, weights
        if not isinstance(support, Line):
            return cls(*head, kernel, scale, scale, distances, bandwidth)
        distances = support.points[:, None] - nodes
        distances *= distances
        by_site = plain_kernel(distances, bandwidth)
        by_site *= scale
        site_scale = 1 / (by_site @ weights)
        by_site *= site_scale[:, None]
        return cls(*head, by_site, site_scale, scale, distances, bandwidth, kernel)

    @classmethod
    def of_features(cls, support: Support, features: Array) -> Marginal:
        """The marginal whose kernel is ``features @ features.T``, all positive."""
        weights, one = support.weights, np.ones((1, 1, 1))
        gram = FactoredGram(weights[None], (features, features.T), one, one)
        scale = balance(gram)[0]
        factor = features * scale[:, None]
        return cls(support.index, weights, weights, factor, scale, scale)

    @classmethod
    def of_modes(cls, index: Array, features: Array, variances: Array) -> Marginal:
        """A centred kernel's principal features. Its atoms are their variances."""
        weights, ones = np.bincount(index) / len(index), np.ones(len(features))
        return cls(index, weights, variances, features, ones, ones)

    @property
    def is_factored(self) -> bool:
        return self.distances is None

    @property
    def is_square(self) -> bool:
        """Whether ``site_kernel`` is the kernel between the sites themselves."""
        return self.node_kernel is None and not self.is_factored

    @property
    def n_atoms(self) -> int:
        return len(self.weights)

    @property
    def kernel(self) -> DeviceArray:
        """The balanced kernel between atoms."""
        if self.is_factored:
            return self.site_kernel @ self.site_kernel.T
        return self.site_kernel if self.node_kernel is None else self.node_kernel

    @cached_property
    def factors(self) -> tuple[Array, Array]:
        """``F`` and ``signs`` with ``F * signs @ F.T`` the kernel between sites."""
        if self.is_factored:
            return self.site_kernel, np.ones(self.site_kernel.shape[1])
        root = np.sqrt(self.weights)
        values, vectors = np.linalg.eigh(to_numpy(self.kernel) * root * root[:, None])
        sizes = np.abs(values)
        least = max(_LEAST_MODE * np.sort(sizes)[-2:][0], 1e-15 * sizes.max(), 1e-300)
        keep = (sizes >= least) | (sizes == sizes.max())
        lift = vectors[:, keep] * root[:, None] / np.sqrt(sizes[keep] + 1e-300)
        return to_numpy(self.site_kernel) @ lift, np.sign(values[keep])

    @cached_property
    def outlier_costs(self) -> Array:
        """For sites cut off from the bulk, the cost of moving there; else 0."""
        if self.distances is None:
            return np.zeros(len(self.site_weights))
        kernel, centre = self.kernel, int(self.atom_scale.argmin())
        row = to_numpy(kernel[centre, :])
        bulk = row >= row @ self.weights * (1 - 1e-9)
        while not bulk.all():
            grown = bulk | (_times(kernel, self.weights * bulk) > _LEAST_EXCHANGE)
            if (grown == bulk).all():
                break
            bulk = grown
        cut_off = _times(self.site_kernel, self.weights * bulk) <= _LEAST_EXCHANGE
        return cut_off * to_numpy(self.distances[:, centre]) / self.bandwidth

    @cached_property
    def diameter(self) -> float:
        if self.distances is None:
            return np.inf
        return float(namespace(self.distances).max(self.distances)) / self.bandwidth

    @cached_property
    def log_kernel(self) -> Array:
        """The logarithm of the kernel from sites to atoms, which cannot underflow."""
        if self.distances is None:
            return np.log(np.maximum(self.kernel, 1e-300))
        logs = np.log(self.atom_scale) - to_numpy(self.distances) / self.bandwidth
        logs += np.log(self.site_scale)[:, None]
        return logs

    def centred(self, is_balanced: bool = False) -> Marginal:
        """The same variable with a doubly centred kernel; HSIC's is not balanced."""
        if self.distances is not None and self.is_square:
            if is_balanced:
                return replace(self, site_kernel=self.site_kernel - 1)
            kernel = namespace(self.distances).expm1(self.distances / -self.bandwidth)
            weights = Device(kernel).put(self.weights)
            kernel -= weights @ kernel
            kernel -= (kernel @ weights)[:, None]
            return replace(self, site_kernel=kernel)
        factor = self.factors[0] / (1 if is_balanced else self.site_scale[:, None])
        factor -= self.site_weights @ factor
        modes = np.ones(factor.shape[1])
        return replace(self, weights=modes, site_kernel=factor, distances=None)

    def with_itself(self) -> tuple[Array, Array]:
        """For each sample, a centred kernel's mean square along its row, and its entry
        on the diagonal."""
        kernel, weights = self.site_kernel, self.site_weights
        if self.is_square:
            squares = _times(kernel * kernel, weights)
            diagonal = to_numpy(namespace(kernel).linalg.diagonal(kernel))
        else:
            squares = np.vecdot(kernel @ (kernel.T * weights @ kernel), kernel)
            diagonal = np.vecdot(kernel, kernel)
        return squares[self.index], diagonal[self.index]


def _times(kernel: DeviceArray, values: Array) -> Array:
    return to_numpy(kernel @ Device(kernel).put(values))
