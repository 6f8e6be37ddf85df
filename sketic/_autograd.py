"""ETIC as an operation of torch's autograd. Imported only once a tensor is seen."""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from ._core.criteria import Etic
from ._core.gradient import Side, cost_gradient, point_gradient
from ._core.solver import Stop
from ._memory import check_memory
from ._options import Options
from ._sample import Sample
from ._tensors import is_tensor
from ._variable import Variable

_MATRICES = 22  # of n by n in float64, alive at once if outliers stall Sinkhorn
_POWERS = {"euclidean": 2.0, "cityblock": 1.0, "chebyshev": float("inf")}
_METRICS = ("sqeuclidean", *_POWERS, "cosine", "precomputed")


def _needs_gradient(data: Any) -> bool:
    return is_tensor(data) and data.requires_grad and torch.is_grad_enabled()


def _as_result(value: float, X: Any, Y: Any) -> Tensor:
    """A number on the tensors' device, in their widest dtype or else float32."""
    tensors = [side for side in (X, Y) if is_tensor(side)]
    dtype = reduce(torch.promote_types, [t.dtype for t in tensors], torch.float32)
    return torch.tensor(value, dtype=dtype, device=tensors[0].device)


def tensor_etic(
    X: Any, Y: Any, sample: Sample, options: Options, method: str
) -> tuple[Tensor, bool]:
    """ETIC with any gradient attached, and whether the solve converged."""
    if not (_needs_gradient(X) or _needs_gradient(Y)):
        number, converged = sample.statistic(Etic, options, method)
        return _as_result(number, X, Y), converged
    for data, variable in zip((X, Y), sample.sides, strict=True):
        if _needs_gradient(data):
            _check_differentiable(variable, options)
    cure = "A gradient holds matrices of n by n: use smaller batches"
    check_memory(8 * _MATRICES * sample.n**2, options.memory_limit, cure)
    zero = _as_result(0.0, X, Y)
    if any(
        (side.columns.values == side.columns.values[0]).all() for side in sample.sides
    ):
        return sum(((0 * t).sum() for t in (X, Y) if _needs_gradient(t)), zero), True

    like = sample.place.like.to(zero.dtype)
    inputs, sides = [], []
    with torch.autocast(like.device.type, enabled=False):
        for data, variable in zip((X, Y), sample.sides, strict=True):
            tensor, side = _prepare(data, variable, options, like)
            inputs.append(tensor)
            sides.append(side)
        # The value's error is about the square of this, and the gradient's this itself.
        stop = replace(options.stop, relative=options.tol / 100)
        value, converged = _Etic.apply(*inputs, sides, stop, options)
    return options.regularization * value.to(zero.device), bool(converged)


class _Etic(torch.autograd.Function):
    """Takes each side as scaled points or as a cost, and keeps only its gradient."""

    @staticmethod
    def forward(
        ctx: Any, x: Any, y: Any, sides: list[Side], stop: Stop, options: Options
    ) -> tuple[Tensor, bool]:
        result = cost_gradient(sides[0], sides[1], stop)
        like = sides[0].weights
        sides.clear()
        gradients = result.costs
        for position, (data, side) in enumerate(((x, "x"), (y, "y"))):
            if gradients[position] is not None and _is_quadratic(options, side):
                gradients[position] = point_gradient(gradients[position], data)
        ctx.save_for_backward(*gradients)
        return like.new_tensor(result.value), result.converged

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, outer: Tensor, _: Any) -> tuple[Tensor | None, ...]:
        x, y = (None if g is None else outer * g for g in ctx.saved_tensors)
        return x, y, None, None, None


def _is_quadratic(options: Options, side: str) -> bool:
    return options.side(side)[1] in ("sqeuclidean", "cosine")


def _check_differentiable(variable: Variable, options: Options) -> None:
    name, metric = variable.columns.name, options.side(variable.side)[1]
    if options.method not in ("auto", "exact"):
        fault = f"method={options.method!r}"
        cure = "Use method='exact' on smaller batches"
    elif metric not in _METRICS:
        fault = f"metric_{variable.side}={metric!r}"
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


def _prepare(
    data: Any, variable: Variable, options: Options, like: Tensor
) -> tuple[Tensor | None, Side]:
    """What autograd differentiates on one side, and the side's kernel."""
    bandwidth, metric, scale = options.side(variable.side)
    moves = _needs_gradient(data)
    plain = metric == "sqeuclidean" and options.marginals == "raw"
    if not (moves or (is_tensor(data) and plain and data[0].numel() > 1)):
        return None, Side.of_marginal(variable.marginal(options, "exact"), like)
    if metric == "precomputed":
        variable.support(options, "exact")  # checks that it holds distances
    # Float64 keeps small differences beside large offsets and outliers.
    points = data.to_dense().to(like.device).to(torch.float64).reshape(len(data), -1)
    if _is_quadratic(options, variable.side):
        if metric == "cosine":
            points = _on_sphere(points, variable)
        points = points - points.detach().median(dim=0).values
        if scale == "median":
            points = points / points.detach().abs().max().clamp_min(1e-300)
            rows, columns = _median_pairs(_squared_distances(points, like))
            scale = _scale((points[rows] - points[columns]).square().sum(dim=1))
        points = points / (scale * bandwidth) ** 0.5
        cost = partial(_squared_distances, points, like)
        return points.to(like.dtype), Side.of_cost(cost, moves)
    if metric == "precomputed":
        distances = (points + points.T) / 2
    else:
        distances = _distances(points, _POWERS[str(metric)])
    if scale == "median":
        scale = _scale(distances[_median_pairs(distances.detach())])
    costs = (distances / (scale * bandwidth)).to(like.dtype)
    return costs, Side.of_cost(costs.detach, moves)


def _on_sphere(points: Tensor, variable: Variable) -> Tensor:
    """Points whose squared distances are the cosine distances."""
    norms = points.norm(dim=1, keepdim=True)
    if not norms.all():
        raise ValueError(
            f"metric_{variable.side}='cosine' is undefined for the rows of zeros in "
            f"{variable.columns.name}. Drop such rows or change metric."
        )
    return points / (2**0.5 * norms)


def _distances(points: Tensor, power: float) -> Tensor:
    # A matrix product would leave rounding where rows are equal.
    return torch.cdist(points, points, power, "donot_use_mm_for_euclid_dist")


def _squared_distances(points: Tensor, like: Tensor) -> Tensor:
    return _distances(points.detach().to(like.dtype), 2.0).square_()


def _median_pairs(distances: Tensor) -> tuple[Tensor, Tensor]:
    """The rows and columns of the two middle ones among the positive distances."""
    n, flat = len(distances), distances.ravel()
    n_positive = int(flat.count_nonzero())
    rank = n * n - n_positive + n_positive // 2
    lower, position = flat.kthvalue(rank)
    above = flat > lower
    tied = not n_positive or int(above.count_nonzero()) < n * n - rank
    upper = position if tied else flat.where(above, torch.inf).argmin()
    places = torch.stack([position, upper])
    return places // n, places % n


def _scale(middles: Tensor) -> Tensor | float:
    return middles.mean() if middles.any() else 1.0
