"""Forward plus backward of ETIC, against autograd through Tensor Sinkhorn.

Run ``python benchmarks/gradients.py``. Times are the best of several runs on one
thread. Memory is the peak of torch's allocations.
"""

import itertools
import time

import torch

from sketic import etic


def median_kernel(points):
    cost = torch.cdist(points, points).square()
    rows, columns = torch.triu_indices(
        len(points), len(points), 1, device=points.device
    )
    return torch.exp(-cost / cost[rows, columns].median())


def sinkhorn(a, b, apply):
    """The paper's iteration and stopping rule."""
    u = torch.ones_like(a)
    for iteration in range(1000):
        v = b / apply(u)
        u = a / apply(v)
        with torch.no_grad():
            if iteration % 10 == 0 and (v * apply(u) - b).norm() < tolerance(b):
                break
    held = a > 0
    return (a[held] * (u[held] / a[held]).log()).sum() + (b * (v / b).log()).sum()


def tolerance(b):
    """The paper's, unless rounding would keep float32 from ever meeting it."""
    return max(1e-8, 4 * torch.finfo(b.dtype).eps * b.norm())


def unrolled(x, y):
    first, second = median_kernel(x), median_kernel(y)
    w = torch.full_like(x[:, 0], 1 / len(x))
    cross = sinkhorn(w.diag(), w.outer(w), lambda m: first @ m @ second)
    own = sum(sinkhorn(w, w, k.mv) for k in (first * second, first, second))
    return cross - own / 2


def gradient(function, x, y):
    return torch.cat(torch.autograd.grad(function(x, y), (x, y)))


def seconds(function, x, y):
    start = time.process_time()
    gradient(function, x, y)
    return time.process_time() - start


def peak_megabytes(function, x, y):
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        gradient(function, x, y)
    events = [e for e in profile.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in events)) / 1e6


def main(n=512, width=16):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    first = torch.randn(n, width)
    second = first + torch.randn(n, width)
    print(f"n = {n}, {width} columns a side; sketic / unrolled")
    for dtype in (torch.float32, torch.float64):
        x, y = (side.to(dtype).clone().requires_grad_() for side in (first, second))
        both = etic, unrolled
        runs = [[seconds(function, x, y) for function in both] for _ in range(7)]
        fast, slow = map(min, zip(*runs, strict=True))
        small, large = (peak_megabytes(function, x, y) for function in both)
        print(
            f"{dtype}: {1e3 * fast:.0f} / {1e3 * slow:.0f} ms ({slow / fast:.1f}x), "
            f"{small:.1f} / {large:.1f} MB ({large / small:.1f}x), "
            f"value {etic(x, y).item():.6f} / {unrolled(x, y).item():.6f}"
        )


if __name__ == "__main__":
    main()
