"""What the experiments share: options, the two tests, tables and figures."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from sketic import ETICTest, HSICTest
from sketic.plot import PowerCurveDisplay

N_PERMUTATIONS = 199
TESTS = {"ETIC": ETICTest, "HSIC": HSICTest}


def parser(doc, trials):
    options = argparse.ArgumentParser(description=doc.splitlines()[0])
    options.add_argument("--trials", type=int, default=trials)
    options.add_argument("--jobs", type=int, default=1)
    figures = Path(__file__).resolve().parents[2] / "doc" / "figures"
    options.add_argument("--figures", type=Path, default=figures)
    return options


def both_tests(bandwidth_x, bandwidth_y):
    options = {"method": "exact", "n_permutations": N_PERMUTATIONS}
    return {
        name: test(bandwidth_x, bandwidth_y, **options) for name, test in TESTS.items()
    }


def save(figure, args, name):
    args.figures.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.figures / f"{name}.png", dpi=80)


def draw_power(args, name, model, param_name, values, label):
    """Power curves at three bandwidths, on the same samples."""
    figure, axes = plt.subplots(
        1, 3, figsize=(10, 3), sharey=True, layout="constrained"
    )
    for ax, r in zip(axes, (0.25, 1, 4), strict=True):
        display = PowerCurveDisplay.from_estimator(
            both_tests(r, r),
            model,
            param_name,
            values,
            n_trials=args.trials,
            n_jobs=args.jobs,
            random_state=0,
            ax=ax,
        )
        ax.set(title=f"r = {r}", xlabel=label)
        ax.label_outer()
        table = pd.DataFrame(display.results).pivot(
            index="test", columns=param_name, values="power"
        )
        table["mean"] = table.mean(axis=1)
        print(f"r = {r}\n{table.round(3).to_string()}\n")
    save(figure, args, name)
