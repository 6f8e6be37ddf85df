"""What runs on a device uses nothing beyond the array API, and seldom leaves it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone

from sketic import AdaptiveTest, ETICTest, HSICTest, etic
from sketic._etic.criteria import Etic, Hsic
from sketic._etic.gradient import Side, cost_gradient, point_gradient
from sketic._etic.marginal.scale import middle_positive
from sketic._etic.sample import Sample
from sketic._etic.solver.iteration import Stop, solve_cross
from sketic._input.options import Options
from sketic._input.study import Study
from sketic._null.exchange import Orders, scheme_of
from sketic._utils import limits
from sketic._utils.device import Device

xp = pytest.importorskip("array_api_strict")
pytest.importorskip("array_api_compat")

# Arrays on this device refuse to mix with others, or to turn into NumPy's.
DEVICE = xp.Device("device1")
ELSEWHERE = Device(xp.empty(0, device=DEVICE))


def on_host(array):
    return np.asarray(array.to_device(xp.Device("CPU_DEVICE")))


def read_pair(X, y):
    return Study.read({"X": X, "y": y}, assume="nothing").tables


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


@pytest.fixture
def transfers(monkeypatch):
    """The size of each array that the host reads, or waits for the shape of."""
    sizes, Array = [], type(ELSEWHERE.like)

    def counted(method):
        def read(array, *arguments, **options):
            if array.device == DEVICE:
                sizes.append(array.size)
            return method(array, *arguments, **options)

        return read

    for name in ("__bool__", "__int__", "__float__", "__index__", "__dlpack__"):
        monkeypatch.setattr(Array, name, counted(getattr(Array, name)))
    nonzero = xp.nonzero
    monkeypatch.setattr(xp, "nonzero", lambda mask: sizes.append(1) or nonzero(mask))
    return sizes


@pytest.fixture
def elsewhere(monkeypatch):
    """Makes the tests run on the second device, as they would for its arrays."""

    def move(device=ELSEWHERE):
        monkeypatch.setattr("sketic._estimators.paired.device_of", lambda *_: device)

    return move


def test_no_kernel_comes_to_the_host(transfers):
    n = 400
    x, y = sample_of("clouds", n)
    sample = Sample.of(read_pair(x, y), Options.of(), device=ELSEWHERE)
    assert sample.statistic(Etic, "exact")[0] == pytest.approx(etic(x, y), rel=2e-5)
    assert len(transfers) < 60
    assert max(transfers) < n**2 / 10  # the distances near the median


def test_the_solver_waits_once_in_several_steps(transfers):
    options = Options.of(bandwidth_x=0.2, bandwidth_y=0.2, marginals="rank")
    sample = Sample.of(read_pair(*sample_of("clouds")), options, device=ELSEWHERE)
    pairing = sample.criterion(Etic, "exact").pairing
    problem = pairing.transport(pairing.right_sites(np.arange(60)[None]), np.float64)
    transfers.clear()
    n_steps = solve_cross(problem, Stop(1e-12)).n_iter
    assert n_steps >= 12 and len(transfers) == n_steps // 4


TESTS = {
    "etic": ETICTest(method="exact"),
    "hsic": HSICTest(method="exact"),
    "second order": ETICTest(),
    "views": AdaptiveTest(),
    "candidates": AdaptiveTest([ETICTest(method="exact"), HSICTest(marginals="rank")]),
}


@pytest.fixture
def every_path(quick_form, monkeypatch):
    monkeypatch.setattr(limits, "LEAST_COST_FOR_BRACKET", 0)


@pytest.mark.parametrize("name", TESTS)
@pytest.mark.parametrize("design", ["free", "within", "whole", "tied"])
def test_tests_give_numpys_results(name, design, elsewhere, every_path):
    x, y = sample_of("clouds", 130)
    x = x.round(1) if design == "tied" else x
    blocks = np.arange(130) // 5 if design in ("within", "whole") else None
    permute = "whole" if design == "whole" else "within"
    test = clone(TESTS[name]).set_params(n_permutations=39, random_state=0)
    here = clone(test).set_params(permute=permute).fit(x, y, blocks)
    elsewhere()
    there = clone(here).fit(x, y, blocks)
    assert there.method_ == here.method_
    assert there.pvalue_ == pytest.approx(here.pvalue_, rel=0.02)  # the tail's rounding
    null = here.null_distribution_
    assert_allclose(there.null_distribution_, null, atol=0.02 * null.std())
    assert_allclose(there.confidence_interval(), here.confidence_interval(), 1e-3, 1e-5)


@pytest.mark.parametrize("name", ["etic", "hsic", "second order", "views"])
def test_a_large_device_takes_all_the_orders_at_once(
    name, elsewhere, transfers, every_path
):
    elsewhere(Device(ELSEWHERE.like, free_bytes=2**36))
    counts = []
    for n_permutations in (99, 499):
        transfers.clear()
        options = {"n_permutations": n_permutations, "early_stopping": False}
        clone(TESTS[name]).set_params(**options, random_state=0).fit(
            *sample_of("clouds", 130)
        )
        counts.append(len(transfers))
    assert max(transfers) < 130 * 499  # no orders come back
    assert counts[1] <= counts[0] + 10 < 200


@pytest.mark.parametrize("permute", [None, "within", "whole"])
def test_orders_are_the_same_on_any_device_and_in_any_parts(permute, rng):
    blocks = permute and np.arange(24) // np.repeat([2, 4], 12) + np.repeat([0, 3], 12)
    keys = list(rng.permuted(np.tile(np.arange(24), (2, 1)), axis=1))
    orders = Orders.plan(scheme_of(24, blocks, permute), keys, 50, seed=0)
    whole = orders.take(0, 50)
    assert (np.sort(whole) == np.arange(24)).all()
    assert (on_host(orders.take(7, 50, ELSEWHERE)) == whole[7:]).all()


@pytest.mark.parametrize("kind", ["distinct", "lattice", "zero"])
@pytest.mark.parametrize("has_counts", [False, True])
@pytest.mark.parametrize("n", [2, 3, 150])
def test_medians(kind, has_counts, n, rng):
    points = rng.normal(size=(n, 2))
    points = {"distinct": points, "lattice": points.round(), "zero": 0 * points}[kind]
    counts = rng.geometric(0.2, n) if has_counts else None
    every = pdist(points if counts is None else points.repeat(counts, axis=0))
    expected = np.median(every[every > 0]) if every.any() else 0
    for distances in (square := cdist(points, points), ELSEWHERE.put(square)):
        assert np.mean(middle_positive(distances, counts)) == pytest.approx(expected)
