"""Tensors on a GPU, beside the same calls on arrays and what plain torch would take.

python benchmarks/gpu.py [--device cuda] [--only WORD] [--most-rows N]

Plain torch is ten fixed steps of Tensor Sinkhorn, and for tests a loop over 999
permuted HSIC sums. The tensors are float32. Each row checks its result against that on
arrays.
"""

import argparse
from functools import partial

import numpy as np
import torch
from gradients import median_kernel
from measure import seconds, verdict

import sketic
from sketic.nn import ETICLoss


def ten_steps(source, target, smooth):
    left = torch.ones_like(source)
    for _ in range(10):
        right = target / smooth(left)
        left = source / smooth(right)
    held = source > 0
    cost = source[held] @ (left[held] / source[held]).log()
    return cost + (target * (right / target).log()).sum()


def plain_etic(x, y):
    first, second = median_kernel(x), median_kernel(y)
    w = torch.full_like(x[:, 0], 1 / len(x))
    cross = ten_steps(w.diag(), w.outer(w), lambda m: first @ m @ second)
    own = sum(ten_steps(w, w, k.mv) for k in (first * second, first, second))
    return cross - own / 2


def plain_test(x, y):
    first, second = median_kernel(x), median_kernel(y)
    first = first - first.mean(0) - first.mean(1, keepdim=True) + first.mean()
    orders = (torch.randperm(len(x), device=x.device) for _ in range(999))
    null = torch.stack([(first * second[o][:, o]).sum() for o in orders])
    return (1 + (null >= (first * second).sum()).sum()) / 1000


def with_backward(loss, x, y):
    x = torch.as_tensor(x).detach().requires_grad_()
    loss(x, torch.as_tensor(y)).backward()
    return x.grad.norm()


def testing(Test, **options):
    test = Test(early_stopping=False, random_state=0, **options)
    return lambda x, y: test.fit(x, y).statistic_


LOSSES = partial(with_backward, ETICLoss()), partial(with_backward, plain_etic)
# name, our call, plain torch, columns, and for each size the least ratio to plain torch
CASES = [
    ("etic", sketic.etic, plain_etic, 5, {1000: 1, 4000: 3}),
    ("ETICLoss", *LOSSES, 16, {512: 2, 4096: 5}),
    ("HSICTest", testing(sketic.HSICTest), plain_test, 5, {1000: 2, 4000: 2}),
    ("AdaptiveTest", testing(sketic.AdaptiveTest), plain_test, 5, {1000: 1}),
    ("ETICTest, exact", testing(sketic.ETICTest, method="exact"), None, 5, {1000: 0}),
    (
        "etic_regression",
        lambda x, y: sketic.etic_regression(x, y[:, 0])[0][0],
        None,
        200,
        {1000: 0},
    ),
]


def timed(call, data, device):
    """The result, and the time until the device has finished."""

    def finished():
        result = float(call(*data))
        torch.get_device_module(device).synchronize()
        return result

    return finished(), seconds(finished, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", type=torch.device)
    parser.add_argument("--only", default="", help="run the rows that contain this")
    parser.add_argument("--most-rows", type=int, default=10**6)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    print(f"{'work':30}{arguments.device!s:>10}{'arrays':>10}{'plain':>10}{'ratio':>8}")
    for name, ours, plain, width, targets in CASES:
        for n, target in targets.items():
            if arguments.only not in name or n > arguments.most_rows:
                continue
            x, noise = rng.normal(size=(2, n, width)).astype(np.float32)
            arrays = x, x / 2 + noise
            tensors = [torch.tensor(side, device=arguments.device) for side in arrays]
            value, own = timed(ours, tensors, arguments.device)
            expected, on_host = timed(ours, arrays, "cpu")
            np.testing.assert_allclose(value, expected, rtol=1e-3)
            line = f"{f'{name}, {n} x {width}':30}{own:9.4f}s{on_host:9.4f}s"
            if plain:
                other = timed(plain, tensors, arguments.device)[1]
                line += (
                    f"{other:9.4f}s{other / own:8.2f}  {verdict(other / own >= target)}"
                )
            print(line, flush=True)


if __name__ == "__main__":
    main()
