"""The conditional test's power beside the partial t-test's, where that test is right.

python benchmarks/linear.py [--samples 400]

x and y are linear in normal covariates. Each effect is the t statistic to be expected,
so the three give the t-test a power of about 0.3, 0.7 and 0.95.
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

from sketic import independence_test

SHAPES = (100, 1), (100, 5), (100, 25), (200, 50), (400, 10), (400, 100), (1000, 250)
EFFECTS = 0, 1.5, 2.5, 3.6


def partial_t_test(x, y, Z):
    design, n_free = np.column_stack([np.ones(len(Z)), Z]), len(Z) - Z.shape[1] - 2
    r = np.corrcoef([v - design @ np.linalg.lstsq(design, v)[0] for v in (x, y)])[0, 1]
    return 2 * stats.t.sf(abs(r) * np.sqrt(n_free / (1 - r**2)), n_free)


def simulate(n, width, effect, count):
    pvalues = []
    for number in range(count):
        rng = np.random.default_rng([n, width, EFFECTS.index(effect), number])
        Z, (u, e) = rng.normal(size=(n, width)), rng.normal(size=(2, n))
        slopes = rng.normal(size=(2, width)) * rng.choice([0.3, 1, 3]) / width**0.5
        x, y = slopes @ Z.T + [u, e + effect * u / (n - width) ** 0.5]
        pvalues.append(
            [independence_test(x, y, given=Z).pvalue, partial_t_test(x, y, Z)]
        )
    ours, theirs = np.mean(np.less_equal(pvalues, 0.05), axis=0)
    return {"rows": n, "columns": width, "effect": effect, "sketic": ours, "t": theirs}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=-1)
    given = parser.parse_args()
    rows = Parallel(given.jobs)(
        delayed(simulate)(*shape, effect, given.samples // (1 + 3 * (shape[0] > 400)))
        for shape in SHAPES
        for effect in EFFECTS
    )
    table = pd.DataFrame(rows).pivot(index=["rows", "columns"], columns="effect")
    print(table.swaplevel(axis=1).sort_index(axis=1).round(3).to_string())


if __name__ == "__main__":
    main()
