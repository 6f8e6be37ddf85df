"""The solver, the problems and the gradient use nothing beyond the array API."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from sketic import etic
from sketic._criteria.criteria import Etic, Hsic
from sketic._criteria.gradient import Side, cost_gradient, point_gradient
from sketic._criteria.sample import Sample
from sketic._input.options import Options
from sketic._input.readers import read_pair
from sketic._solver.iteration import Stop
from sketic._utils.arrays import Device

xp = pytest.importorskip("array_api_strict")
pytest.importorskip("array_api_compat")

# Arrays on this device refuse to mix with others, or to turn into NumPy's.
DEVICE = xp.Device("device1")
ELSEWHERE = Device(xp.empty(0, device=DEVICE))


def on_host(array):
    return np.asarray(array.to_device(xp.Device("CPU_DEVICE")))


def sample_of(kind, n=60):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 2))
    y = x**2 + rng.normal(size=(n, 2))
    return {
        "clouds": (x, y),
        "lines": (x[:, 0], y[:, 0]),
        "classes": (x, y[:, 0] > 1),
        "table": (x[:, 0].round(), y[:, 0] > 1),
        "outliers": (x / y, y / x),
    }[kind]


@pytest.mark.parametrize("criterion", [Etic, Hsic])
@pytest.mark.parametrize(
    ("kind", "method"),
    [(kind, "exact") for kind in ("clouds", "lines", "classes", "table", "outliers")]
    + [("clouds", "random_features"), ("clouds", "landmarks")],
)
def test_batched_orders_agree_with_numpy(criterion, kind, method):
    columns, options = read_pair(*sample_of(kind)), Options.of(n_components=16)
    here = Sample.of(columns, options).criterion(criterion, method)
    there = Sample.of(columns, options, device=ELSEWHERE).criterion(criterion, method)
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(60), (6, 1)), axis=1)
    orders[0] = np.arange(60)
    exact = here.values(orders).values
    assert_allclose(there.values(orders).values, exact, rtol=2e-5)
    for single in (False, True):
        result = there.values(orders, 1e-5, single=single)
        assert result.converged
        assert_allclose(result.values, exact, atol=1e-5, rtol=2e-5)
    # float32 really ran.
    assert (result.values != there.values(orders, 1e-5).values).any()


@pytest.mark.parametrize("kind", ["clouds", "outliers"])
def test_gradient_agrees_with_numpy_and_with_differences(kind):
    x, y = sample_of(kind, n=25)
    costs = [cdist(side, side, "sqeuclidean") for side in (x, y)]
    stop = Stop(relative=1e-9)
    here = cost_gradient(*(Side.of_cost(cost.copy) for cost in costs), stop)
    there = cost_gradient(
        *(Side.of_cost(lambda cost=cost: ELSEWHERE.put(cost)) for cost in costs), stop
    )
    assert here.converged and there.converged

    def value(x, y):
        return etic(x, y, scale_x=1, scale_y=1, tol=1e-11)

    assert there.value == pytest.approx(value(x, y), rel=1e-7)
    move = 1e-4 * np.random.default_rng(1).normal(size=x.shape)
    changes = (
        value(x + move, y) - value(x - move, y),
        value(x, y + move) - value(x, y - move),
    )
    for side, points in enumerate((x, y)):
        assert_allclose(on_host(there.costs[side]), here.costs[side], atol=1e-8)
        slope = on_host(point_gradient(there.costs[side], ELSEWHERE.put(points)))
        assert 2 * np.vdot(slope, move) == pytest.approx(changes[side], rel=1e-3)


def test_a_warm_start_needs_one_step():
    sides = [
        Side.of_cost(cdist(side, side, "sqeuclidean").copy)
        for side in sample_of("clouds")
    ]
    solved = cost_gradient(*sides, Stop(relative=1e-8))
    assert not cost_gradient(*sides, Stop(max_iter=1)).converged
    assert cost_gradient(*sides, Stop(max_iter=1), solved.potentials).converged
