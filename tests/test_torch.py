import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

import sketic
from sketic import AdaptiveTest, ETICTest, HSICTest, etic, etic_test, hsic
from sketic._null.permutation import _Candidate as Candidate

torch = pytest.importorskip("torch")
from sketic.nn import ETICLoss  # noqa: E402

DTYPES = [torch.float32, torch.float64]


def pair(n=40, width=3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, width))
    return x, x**2 + rng.normal(size=(n, width))


def leaf(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


OPTIONS = [
    {},
    {"bandwidth_x": 0.25, "bandwidth_y": 4.0},
    {"scale_x": 2.0, "scale_y": 3, "regularization": 0.5},
    {"metric_x": "euclidean", "metric_y": "cityblock"},
    {"metric_x": "cosine", "metric_y": "chebyshev", "scale_y": 2.0},
]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("options", OPTIONS)
def test_value_is_numpys(options, dtype):
    x, y = pair()
    value = etic(leaf(x, dtype), leaf(y, dtype), **options)
    assert value.dtype == dtype and value.shape == () and value.requires_grad
    assert value.item() == pytest.approx(etic(x, y, **options), rel=3e-5)


@pytest.mark.parametrize("options", OPTIONS)
def test_gradcheck(options):
    inputs = [leaf(side) for side in pair(n=8, width=2)]
    assert torch.autograd.gradcheck(
        lambda x, y: etic(x, y, **options), inputs, atol=1e-7, rtol=1e-4
    )


def test_gradcheck_of_the_loss_and_of_one_column():
    x, y = pair(n=10, width=2)
    assert torch.autograd.gradcheck(ETICLoss(), (leaf(x), leaf(y[:, 0])), atol=1e-7)


def test_precomputed_distances_carry_the_gradient():
    x, y = pair()
    direct, through = leaf(x), leaf(x)
    etic(direct, y).backward()
    distances = (through[:, None] - through).square().sum(-1)
    etic(distances, y, metric_x="precomputed").backward()
    assert_allclose(through.grad, direct.grad, atol=1e-9)
    with pytest.raises(ValueError, match="not square"):
        etic(direct, y, metric_x="precomputed")


@pytest.mark.parametrize("swap", [False, True])
@pytest.mark.parametrize("other", ["array", "column", "labels", "tensor", "integers"])
def test_the_other_side_may_be_anything(other, swap):
    x, y = pair(width=2)
    y = {
        "column": y[:, 0],
        "labels": np.array(list("abc"))[y.argmax(axis=1) + (y[:, 0] > 2)],
        "integers": y.round().astype(int),
    }.get(other, y)
    given = torch.tensor(y) if other in ("tensor", "integers") else y

    def statistic(x):
        return etic(given, x) if swap else etic(x, given)

    assert statistic(leaf(x)).item() == pytest.approx(etic(x, y), rel=3e-5)
    assert torch.autograd.gradcheck(statistic, leaf(x), atol=1e-8, fast_mode=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"marginals": "rank"}, "marginals='rank' has none"),
        ({"method": "landmarks"}, "method='landmarks' has none"),
        ({"method": "random_features"}, "method='random_features' has none"),
        ({"metric_x": "categorical"}, "metric_x='categorical' has none"),
        ({"metric_x": lambda a, b: abs(a - b).sum()}, "use 'precomputed'"),
    ],
)
def test_options_without_a_gradient_refuse_one_but_give_the_value(options, message):
    x, y = pair()
    with pytest.raises(ValueError, match=message):
        etic(leaf(x), y, **options)
    with torch.no_grad():
        value = etic(leaf(x), y, random_state=0, **options)
    assert value.item() == pytest.approx(etic(x, y, random_state=0, **options))


def test_bad_tensors_are_named():
    x, y = pair()
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        etic(leaf(x), leaf(y[1:]))
    with pytest.raises(ValueError, match="X must have 1 or 2 dimensions"):
        ETICLoss()(leaf(x[:, :, None]), y)
    with pytest.raises(ValueError, match="different devices"):
        etic(leaf(x), torch.empty(40, device="meta"))
    with pytest.raises(MemoryError, match="smaller batches, or raise memory_limit"):
        etic(leaf(np.arange(20_000.0)), np.arange(20_000))
    with pytest.raises(ValueError, match="bandwidth_y must be"):
        ETICLoss(bandwidth_y=0)
    with pytest.raises(TypeError, match="needs X or Y to be a torch tensor"):
        ETICLoss()(x, y)
    y[3, 1] = np.nan
    with pytest.raises(ValueError, match="column 1 of Y contains NaN"):
        ETICLoss()(leaf(x), leaf(y))


def test_an_unfinished_solve_warns():
    with pytest.warns(ConvergenceWarning):
        etic(*map(leaf, pair()), max_iter=1)


def test_the_gradient_passes_through_the_median():
    x, y = map(leaf, pair())
    etic(x, y).backward()
    assert abs((x.grad * x).sum()) < 1e-10
    x.grad = None
    etic(x, y, scale_x=5.0).backward()
    assert (x.grad * x).sum() > 1e-2


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_loss_ignores_each_columns_units(dtype):
    x, y = pair()
    expected = etic(x / x.std(axis=0), y / y.std(axis=0))
    stretched = leaf((x + 3) * [1e-25, 1, 1e25], dtype)
    for other in (y * [1, 100, 1], torch.tensor(y, dtype=dtype)):
        loss = ETICLoss()(stretched, other)
        assert loss.item() == pytest.approx(expected, rel=3e-5)
    loss.backward()
    assert_allclose((stretched.grad * stretched).sum(0).detach(), 0, atol=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("function", [etic, ETICLoss()])
def test_a_constant_batch_gives_zeros(function, dtype):
    x, y = leaf(np.full((40, 3), 0.1), dtype), leaf(pair()[1], dtype)
    value = function(x, y)
    value.backward()
    assert value == 0 and not x.grad.any() and not y.grad.any()


def test_a_batch_of_one_row_gives_zeros():
    x = leaf([[1.0, 2.0]])
    ETICLoss()(x, ["a"]).backward()
    assert not x.grad.any()


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean"])
@pytest.mark.parametrize("kind", ["repeats", "constant column", "cauchy", "offset"])
def test_awkward_batches_agree_in_both_precisions(kind, metric):
    x, y = pair(n=60, width=2)
    if kind == "repeats":
        x[15:] = x[0]
        y[30:] = y[:30]
    elif kind == "constant column":
        x[:, 0] = 0.1
    elif kind == "cauchy":
        x = np.random.default_rng(0).standard_cauchy(size=x.shape)
        y = x + np.random.default_rng(1).standard_cauchy(size=x.shape)
    else:
        x += 1e4
    x, y = x.astype(np.float32), y.astype(np.float32)
    expected, slopes = etic(x, y, metric_x=metric, tol=1e-8), []
    for dtype in DTYPES:
        first, second = leaf(x, dtype), leaf(y, dtype)
        value = etic(first, second, metric_x=metric)
        assert value.item() == pytest.approx(expected, rel=1e-4)
        slopes.append(torch.autograd.grad(value, first)[0])
        ETICLoss(metric_x=metric)(first, second).backward()
        assert first.grad.isfinite().all() and second.grad.isfinite().all()
    assert_allclose(*slopes, atol=2e-3 * slopes[1].abs().max().item())


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("law", ["lognormal", "standard_cauchy"])
def test_float32_keeps_the_cost_of_outliers(law, fixed):
    x, noise = getattr(np.random.default_rng(0), law)(size=(2, 200)).astype(np.float32)
    y = x + noise
    value = etic(leaf(x, torch.float32), y if fixed else leaf(y, torch.float32))
    assert value.item() == pytest.approx(etic(x, y, tol=1e-8), rel=3e-5)


def test_half_precision_and_autocast_solve_in_float32():
    x, y = (leaf(side, torch.bfloat16) for side in pair())
    with torch.autocast("cpu"):
        value = etic(x, y)
    value.backward()
    assert value.dtype == torch.float32 and x.grad.dtype == torch.bfloat16
    assert value.item() == pytest.approx(etic(x.double(), y.double()).item(), rel=3e-5)


def test_the_graph_holds_nothing_of_size_n_squared():
    sizes = []
    hooks = torch.autograd.graph.saved_tensors_hooks
    with hooks(lambda t: sizes.append(t.numel()) or t, lambda t: t):
        ETICLoss(0.25, 0.25)(*map(leaf, pair(n=50)))
    assert max(sizes) == 50 * 3


def test_descent_removes_dependence():
    x, y = pair(n=60, width=1)
    x, loss = leaf(x), ETICLoss()
    before, optimizer = loss(x, y).item(), torch.optim.Adam([x], lr=0.1)
    for _ in range(30):
        optimizer.zero_grad()
        loss(x, y).backward()
        optimizer.step()
    assert loss(x, y) < before / 5


@pytest.mark.parametrize(
    "test", [ETICTest, HSICTest, partial(AdaptiveTest, [ETICTest(), HSICTest()])]
)
@pytest.mark.parametrize("permute", ["within", "whole"])
def test_tests_permute_tensors_as_they_do_arrays(test, permute, monkeypatch):
    test = partial(test, permute=permute)
    x, y = pair(n=50, seed=3)[0], pair(n=50)[1]
    blocks = np.arange(50) % 10
    expected = test(n_permutations=99, random_state=0).fit(x, y, blocks)
    score, seen, make = expected.score(x, y, blocks), set(), Candidate.values

    def spy(*arguments):
        values = make(*arguments)
        seen.add(type(arguments[0].statistic.pairing.device.like))
        return values

    monkeypatch.setattr(Candidate, "values", spy)
    tensors = leaf(x), leaf(y), torch.tensor(blocks)
    fitted = test(n_permutations=99, random_state=0).fit(*tensors)
    assert seen == {torch.Tensor}
    assert fitted.pvalue_ == expected.pvalue_
    null = expected.null_distribution_
    assert_allclose(fitted.null_distribution_, null, atol=0.02 * null.std())
    assert fitted.score(*tensors) == pytest.approx(score, abs=0.02)


def test_the_default_test_reads_tensors():
    x, y = pair()
    tests = [AdaptiveTest(random_state=0).fit(*data) for data in ((x, y), (leaf(x), y))]
    assert tests[0].pvalue_ == tests[1].pvalue_
    assert tests[0].statistic_ == pytest.approx(tests[1].statistic_, rel=1e-5)


def test_functions_take_one_dimensional_tensors():
    x, y = (side[:, 0] for side in pair())
    assert hsic(leaf(x), y) == pytest.approx(hsic(x, y))
    result = etic_test(leaf(x), leaf(y), n_jobs=2, random_state=0)
    assert result.pvalue == pytest.approx(etic_test(x, y, random_state=0).pvalue, 0.01)


def test_a_precomputed_array_beside_a_tensor():
    x, y = pair()
    loss = ETICLoss(metric_y="precomputed", standardize=False)
    value = loss(leaf(x), cdist(y, y, "sqeuclidean"))
    assert value.item() == pytest.approx(etic(x, y), rel=3e-5)


def test_torch_is_imported_only_by_nn_which_names_the_extra():
    result = run(
        "import sys, sketic\n"
        "sketic.etic([1, 2, 3], [1, 4, 9])\n"
        "assert not {'torch', 'dask'} & set(sys.modules)\n"
        "sys.modules['torch'] = None\n"
        "import sketic.nn"
    )
    assert "ImportError: sketic.nn needs torch" in result.stderr
    assert "pip install torch array-api-compat" in result.stderr


@contextmanager
def rounded_products():
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("rounding", [lambda: torch.autocast("cpu"), rounded_products])
def test_reduced_precision_does_not_reach_the_solver(rounding):
    x, y = (side.astype(np.float32) for side in pair(n=200))
    first, second = leaf(x, torch.float32), torch.tensor(y)
    slope = torch.autograd.grad(etic(first, second), first)[0]
    with rounding():
        value = etic(first, second)
        without_gradient = etic(first.detach(), second)
        tests = [T(n_permutations=99, random_state=0) for T in (ETICTest, HSICTest)]
        nulls = [test.fit(first, second).null_distribution_ for test in tests]
    assert_allclose([value.item(), without_gradient], etic(x, y), rtol=3e-5)
    assert_allclose(
        torch.autograd.grad(value, first)[0], slope, atol=1e-4 * slope.max()
    )
    for test, null in zip(tests, nulls, strict=True):
        assert_allclose(null, test.fit(x, y).null_distribution_, atol=0.02 * null.std())


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("function", [etic, ETICLoss()])
def test_derivatives_that_do_not_exist_are_refused(function):
    x, y = map(torch.tensor, pair(n=8))
    with pytest.raises(NotImplementedError, match="second derivative"):
        torch.autograd.functional.hessian(lambda x: function(x, y), x)
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(x, torch.ones_like(x))
        with pytest.raises(NotImplementedError, match="forward-mode"):
            function(dual, y)
    x.requires_grad_()
    slopes = [
        torch.autograd.grad(function(x, y), x, create_graph=c)[0] for c in (True, False)
    ]
    assert_allclose(slopes[0].detach(), slopes[1])


class OnGpu(torch.Tensor):
    """As a CUDA tensor does, it refuses to be read before ``cpu()``."""

    def numpy(self, *_, **__):
        raise TypeError("can't convert cuda:0 device type tensor to numpy.")

    __array__ = numpy

    def cpu(self):
        return self.as_subclass(torch.Tensor)


def on_gpu(values):
    return torch.tensor(values).as_subclass(OnGpu)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y, z: sketic.etic_regression(X, y, blocks=z),
        lambda X, y, z: sketic.etic_classif(X, z),
        lambda X, y, z: sketic.pairwise_etic(X, given=y, return_pvalues=True),
        lambda X, y, z: sketic.ETICSelector(2).fit(X, y, given=z).score(X, y, given=z),
        lambda X, y, z: sketic.ConditionalTest().fit(X, z, given=y).pvalue_,
        lambda X, y, z: sketic.TimeSeriesTest().fit(X, y).pvalue_,
        lambda X, y, z: sketic.MutualIndependenceTest(random_state=0).fit(X).pvalue_,
        lambda X, y, z: sketic.ksample_test(y[:20], y[20:], random_state=0).pvalue,
        lambda X, y, z: sketic.ETICProjection(random_state=0).fit_transform(X, y),
        lambda X, y, z: sketic.PositiveRandomFeatures(random_state=0).fit_transform(X),
    ],
)
def test_tensors_that_numpy_cannot_read(call):
    X, Y = pair()
    data = X, Y[:, 0], np.arange(40) % 2
    assert_allclose(call(*map(on_gpu, data)), call(*data), rtol=1e-5)


def test_the_selector_leaves_a_tensor_where_it_is():
    X, Y = pair()
    selector = sketic.ETICSelector(1)
    kept = selector.fit_transform(on_gpu(X), on_gpu(Y[:, 1]))
    assert isinstance(kept, OnGpu)
    assert_allclose(kept.cpu().numpy(), X[:, [1]])
    with pytest.raises(ValueError, match="features"):
        selector.transform(on_gpu(X[:, :2]))


@pytest.mark.parametrize("blocks", [None, np.arange(90) % 3])
def test_views_of_tied_tensors_take_sparse_products(blocks):
    x, y = (side.round() for side in pair(90))
    here, there = (
        AdaptiveTest(n_permutations=49, random_state=0).fit(data, y, blocks)
        for data in (x, torch.tensor(x))
    )
    assert_allclose(there.null_distribution_, here.null_distribution_, rtol=1e-3)


@pytest.mark.parametrize("function", [etic, ETICLoss()])
def test_torch_func_grad_gives_the_gradient(function):
    x, y = pair()
    expected = torch.autograd.grad(function(data := leaf(x), y), data)[0]
    assert_allclose(torch.func.grad(function)(torch.tensor(x), y), expected)


def test_the_loss_takes_a_reversed_array():
    x, y = pair()
    backwards, copied = (
        ETICLoss()(leaf(x), each) for each in (y[::-1], y[::-1].copy())
    )
    assert backwards.item() == pytest.approx(copied.item(), rel=1e-5)


def test_the_transformers_under_array_api_dispatch(monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    x, y = pair()
    for Step in (sketic.ETICProjection, sketic.PositiveRandomFeatures):
        expected = Step(random_state=0).fit_transform(x, y)
        with sklearn.config_context(array_api_dispatch=True):
            result = Step(random_state=0).fit_transform(
                torch.tensor(x), torch.tensor(y)
            )
        assert_allclose(result, expected)


def test_a_scaled_loss_keeps_small_gradients_in_half_precision():
    x, y = pair()
    half = leaf(1e4 * x.clip(-3, 3), torch.float16)
    full = half.detach().float().requires_grad_()
    for data in (half, full):
        (2**14 * etic(data, y)).backward()
    assert_allclose(half.grad.float(), full.grad, rtol=2e-3, atol=1e-7)


def test_torchs_default_device_is_not_used(rng):
    x, y = rng.normal(size=(2, 200, 2))
    tensor = torch.tensor(x, requires_grad=True)
    expected = ETICLoss()(tensor, y).item()
    with torch.device("meta"):
        assert ETICLoss()(tensor, y).item() == pytest.approx(expected)
        assert sketic.independence_test(tensor.detach(), x + y).pvalue < 0.01
