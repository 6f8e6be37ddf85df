"""Three limits: the error as n grows, power as n grows, ETIC as lambda grows."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _common import both_tests, parser, save

from sketic import etic
from sketic.datasets import make_parabola, make_sine
from sketic.plot import PowerCurveDisplay

# The rate is for bounded data and a fixed cost, so no noise and no median heuristic.
bounded = partial(make_parabola, noise=0)
fixed_cost = partial(etic, scale_x=0.5, scale_y=0.5)


def slope(x, y):
    return np.polyfit(np.log(x), np.log(y), 1)[0]


def error_rate(ax, args):
    grid = (np.arange(10**5) + 0.5) / 10**5 * 2 - 1
    population = fixed_cost(grid, grid**2)  # by the midpoint rule
    sizes = 50 * 2 ** np.arange(8)
    rng = np.random.default_rng(0)
    errors = {"dependent": [], "independent": []}
    for n in sizes:
        samples = [bounded(n, random_state=rng) for _ in range(args.trials)]
        errors["dependent"].append(
            np.mean([abs(fixed_cost(X, y) - population) for X, y in samples])
        )
        errors["independent"].append(
            np.mean([fixed_cost(X, rng.permutation(y)) for X, y in samples])
        )
    for name, values in errors.items():
        label = f"{name}: slope {slope(sizes, values):.2f}"
        ax.loglog(sizes, values, ".-", label=label)
        print(f"Error, {label}", np.round(values, 5))
    ax.set(xlabel="rows n", ylabel="mean absolute error", ylim=(1e-5, None))
    ax.legend(loc="lower left")


def consistency(ax, args):
    sizes = 25 * 2 ** np.arange(6)
    display = PowerCurveDisplay.from_estimator(
        both_tests(1, 1),
        partial(make_parabola, noise=0.75),
        "n_samples",
        sizes,
        n_trials=args.trials,
        n_jobs=args.jobs,
        random_state=0,
        ax=ax,
    )
    ax.set(xscale="log", xlabel="rows n")
    ax.set_xticks(sizes, sizes)
    ax.minorticks_off()
    print(pd.DataFrame(display.results).round(3).to_string(index=False))


def regularization(ax):
    X, y = make_sine(500, frequency=1, random_state=0)
    strengths = np.logspace(-1, 4, 11)
    values = np.array([etic(X, y, regularization=value) for value in strengths])
    label = f"slope {slope(strengths[-5:], values[-5:]):.2f} from λ = 100"
    ax.loglog(strengths, values, ".-", label=label)
    ax.set(xlabel="regularization λ", ylabel="ETIC")
    ax.legend()
    print(
        f"ETIC, {label}",
        *(f"{a:g}: {b:.2g}" for a, b in zip(strengths, values, strict=True)),
        sep="\n  ",
    )


if __name__ == "__main__":
    args = parser(__doc__, trials=200).parse_args()
    figure, axes = plt.subplots(1, 3, figsize=(10, 3), layout="constrained")
    error_rate(axes[0], args)
    consistency(axes[1], args)
    regularization(axes[2])
    save(figure, args, "limits")
