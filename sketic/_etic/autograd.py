"""ETIC as an operation of torch's autograd. Imported only once a tensor is seen."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._utils.device import device_of, is_tensor, less_medians
from .._utils.memory import check_memory
from .._utils.threads import blas_threads_for
from .criteria import Etic
from .gradient import Side, cost_gradient, point_gradient
from .marginal.distances import squared_distances
from .marginal.scale import middle_positive
from .marginal.variable import Variable
from .sample import Sample
from .solver.iteration import Stop
from .solver.ladder import warn_unless

_MATRICES = 22  # of n by n in float64, alive at once if outliers stall Sinkhorn
_POWERS = {"euclidean": 2.0, "cityblock": 1.0, "chebyshev": float("inf")}
_QUADRATIC = ("sqeuclidean", "cosine")  # their gradient is taken in the points
_METRICS = ("sqeuclidean", *_POWERS, "cosine", "precomputed")


def _needs_gradient(data: Any) -> bool:
    return is_tensor(data) and data.requires_grad and torch.is_grad_enabled()


def _leaf(data: Tensor) -> Tensor:
    """In float32 at least: half precision would lose a gradient before it is scaled."""
    dtype = torch.promote_types(data.dtype, torch.float32)
    return data.detach().to(dtype).requires_grad_()


def _as_result(value: float, X: Any, Y: Any) -> Tensor:
    """A number on the tensors' device, in their widest dtype or else float32."""
    tensors = [side for side in (X, Y) if is_tensor(side)]
    dtype = reduce(torch.promote_types, [t.dtype for t in tensors], torch.float32)
    return torch.tensor(value, dtype=dtype, device=tensors[0].device)


def tensor_etic(
    X: Any, Y: Any, prepare: Callable, read: Callable[..., Sample], method: str
) -> Tensor:
    """ETIC with any gradient attached. ``read`` makes a sample of two sides."""
    if any(is_tensor(t) and forward_ad.unpack_dual(t)[1] is not None for t in (X, Y)):
        raise NotImplementedError(
            "ETIC has no forward-mode derivative. Use backward()."
        )
    moves = _needs_gradient(X), _needs_gradient(Y)

    def solve(*sides: Any) -> tuple[Tensor | None, ...]:
        x, y = (
            _leaf(side) if does else side.detach() if is_tensor(side) else side
            for side, does in zip(sides, moves, strict=True)
        )
        with torch.enable_grad():
            sample = read(*(prepared := prepare(x, y)))
            with blas_threads_for(sample.n):
                value, converged = _linearised(prepared[0], prepared[1], sample, method)
        warn_unless(converged)
        if value.requires_grad:
            value.backward()
        return value.detach(), *(
            side.grad if is_tensor(side) else None for side in (x, y)
        )

    return _Solved.apply(X, Y, solve)[0]


def _linearised(X: Any, Y: Any, sample: Sample, method: str) -> tuple[Tensor, bool]:
    """A function with ETIC's value and slope here, and whether the solve converged."""
    options, variables = sample.options, sample.variables
    if not (_needs_gradient(X) or _needs_gradient(Y)):
        number, converged = sample.statistic(Etic, method)
        return _as_result(number, X, Y), converged
    for data, variable in zip((X, Y), variables, strict=True):
        if _needs_gradient(data):
            _check_differentiable(variable, method)
    cure = "A gradient holds matrices of n by n: use smaller batches"
    check_memory(8 * _MATRICES * sample.n**2, options.memory_limit, cure)
    zero = _as_result(0.0, X, Y)
    if any((side.columns.values == side.columns.values[0]).all() for side in variables):
        return sum(((0 * t).sum() for t in (X, Y) if _needs_gradient(t)), zero), True
    with torch.autocast(sample.device.like.device.type, enabled=False):
        device = device_of(X, Y)  # again, now that autocast is off
        like = device.like.to(zero.dtype if device.has_float32 else torch.float64)
        (x, first), (y, second) = map(
            partial(_prepare, like), (X, Y), variables, strict=True
        )
        # The value's error is about the square of this, and the gradient's this itself.
        stop = Stop(options.tol / 100, max_iter=options.max_iter)
        result = cost_gradient(first, second, stop)
        value = like.new_tensor(result.value)
        for data, gradient, side in zip((x, y), result.costs, variables, strict=True):
            if gradient is not None:
                if side.options.metric in _QUADRATIC:
                    gradient = point_gradient(gradient, data.detach())
                value = value + ((data - data.detach()) * gradient).sum()
    return options.regularization * value.to(zero), result.converged


class _Solved(torch.autograd.Function):
    """Both gradients come with the value. Under ``torch.func`` too, ``forward`` sees
    plain tensors, which can be read."""

    @staticmethod
    def forward(X: Any, Y: Any, solve: Callable) -> tuple[Tensor | None, ...]:
        return solve(X, Y)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.mark_non_differentiable(*filter(is_tensor, output[1:]))
        sides = (side if is_tensor(side) else None for side in inputs[:2])
        ctx.save_for_backward(*sides, *output[1:])

    @staticmethod
    def backward(ctx: Any, outer: Tensor, *_: Any) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        return *(
            None
            if slope is None
            else outer * _Undifferentiable.apply(slope, *saved[:2])
            for slope in saved[2:]
        ), None


class _Undifferentiable(torch.autograd.Function):
    """A gradient that would otherwise pass for constant in the data."""

    @staticmethod
    def forward(gradient: Tensor, X: Any, Y: Any) -> Tensor:
        return gradient.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """It keeps nothing."""

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> None:
        raise NotImplementedError("ETIC has no second derivative.")


def _check_differentiable(variable: Variable, method: str) -> None:
    name = variable.columns.name
    options = variable.options
    metric = variable.options.metric
    if method != "exact":
        fault = f"method={method!r}"
        cure = "Use method='exact' on smaller batches"
    elif metric not in _METRICS:
        fault = f"metric_{variable.options.suffix}={metric!r}"
        cure = (
            f"Use one of {', '.join(map(repr, _METRICS[:-1]))}, or compute the "
            "distances in torch and use 'precomputed'"
        )
    elif options.marginals != "raw" and metric != "precomputed":
        fault, cure = f"marginals={options.marginals!r}", "Use marginals='raw'"
    else:
        return
    raise ValueError(
        f"{name} requires a gradient, and {fault} has none. {cure}, or pass "
        f"{name}.detach() for the value alone."
    )


def _prepare(like: Tensor, data: Any, variable: Variable) -> tuple[Any, Side]:
    """What autograd differentiates on one side, and the side's kernel."""
    options = variable.options
    bandwidth, metric = options.bandwidth, options.metric
    scale: Any = options.scale
    moves = _needs_gradient(data)
    plain = metric == "sqeuclidean" and options.marginals == "raw"
    if not (moves or (is_tensor(data) and plain and data[0].numel() > 1)):
        return None, Side.of_marginal(variable.marginal(), like)
    if metric == "precomputed":
        variable.support()  # checks that it holds distances
    # Float64 keeps small differences beside large offsets and outliers.
    points = data.to_dense().to(like.device).to(torch.float64).reshape(len(data), -1)
    if metric in _QUADRATIC:
        if metric == "cosine":
            points = _on_sphere(points, variable)
        points = less_medians(points)
        if scale is None:
            points = points / points.detach().abs().max().clamp_min(1e-300)
            rows, columns = _median_pairs(squared_distances(*[points.detach()] * 2))
            scale = _scale((points[rows] - points[columns]).square().sum(dim=1))
        points = points / (scale * bandwidth) ** 0.5
        fixed = points.detach()
        side = Side.of_cost(
            lambda: squared_distances(fixed, fixed).to(like.dtype), moves
        )
        return points.to(like.dtype), side
    if metric == "precomputed":
        distances = (points + points.T) / 2
    else:
        # A matrix product would leave rounding where rows are equal.
        mode = "donot_use_mm_for_euclid_dist"
        distances = torch.cdist(points, points, _POWERS[str(metric)], mode)
    if scale is None:
        scale = _scale(distances[_median_pairs(distances.detach())])
    costs = (distances / (scale * bandwidth)).to(like.dtype)
    return costs, Side.of_cost(costs.detach, moves)


def _on_sphere(points: Tensor, variable: Variable) -> Tensor:
    """Points whose squared distances are the cosine distances."""
    norms = points.norm(dim=1, keepdim=True)
    if not norms.all():
        raise ValueError(
            f"metric_{variable.options.suffix}='cosine' is undefined for the rows of "
            f"zeros in {variable.columns.name}. Drop such rows or change metric."
        )
    return points / (2**0.5 * norms)


def _median_pairs(distances: Tensor) -> tuple[Tensor, Tensor]:
    """The rows and columns of the two middle ones among the positive distances."""
    n, flat = len(distances), distances.ravel()
    matches = (flat == value for value in middle_positive(flat))
    places = torch.stack([match.byte().argmax() for match in matches])
    return places // n, places % n


def _scale(middles: Tensor) -> Tensor:
    return middles.mean().where(middles.any(), 1.0)
