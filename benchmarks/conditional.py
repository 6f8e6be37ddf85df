"""False rejections and power of conditional tests, under strong confounding.

python benchmarks/conditional.py [--tests sketic KCI RCIT] [--rows 100 400 2000]
    [--nulls 500] [--effects 25]

``--nulls`` and ``--effects`` are the samples for each kind of confounding and width of
Z. A seed gives every test the same samples. ``confounding.py`` has the models.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from causallearn.utils.cit import CIT
from confounding import EFFECTS, KINDS, confounded
from joblib import Parallel, delayed

import sketic


def of_causal_learn(name):
    def pvalue(x, y, Z):
        test = CIT(np.column_stack([x, y, Z]), name)
        with warnings.catch_warnings(action="ignore"):
            return test(0, 1, list(range(2, 2 + Z.shape[1])))

    return pvalue


TESTS = {
    "sketic": lambda x, y, Z: sketic.independence_test(x, y, given=Z).pvalue,
    "KCI": of_causal_learn("kci"),
    "RCIT": of_causal_learn("rcit"),
}


def simulate(test, kind, effect, n, width, count, seed):
    key = [seed, list(KINDS).index(kind), list(EFFECTS).index(effect), n, width]
    samples = (confounded(kind, effect, n, width, [*key, i]) for i in range(count))
    pvalues = np.array([TESTS[test](*sample) for sample in samples])
    rates = {level: np.mean(pvalues <= level) for level in (0.05, 0.001)}
    return {"kind": kind, "effect": effect, "width": width} | rates


def show(title, rows, by, level):
    table = rows.pivot_table(level, by, "width", sort=False)
    table["up to 5"] = table[[width for width in table if width <= 5]].mean(axis=1)
    table.loc["mean"] = table.mean()
    print(f"\n{title}\n{table.round(4).to_string()}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", nargs="+", choices=TESTS, default=[*TESTS])
    parser.add_argument("--rows", nargs="+", type=int, default=[100, 400, 2000])
    parser.add_argument("--widths", nargs="+", type=int, default=[1, 2, 5, 10])
    parser.add_argument("--nulls", type=int, default=500)
    parser.add_argument("--effects", type=int, default=25)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    given = parser.parse_args()
    counts = dict.fromkeys(EFFECTS, given.effects) | {"none": given.nulls}
    for test in given.tests:
        for n in given.rows:
            rows = Parallel(given.jobs)(
                delayed(simulate)(test, kind, effect, n, width, count, given.seed)
                for kind in KINDS
                for effect, count in counts.items()
                for width in given.widths
                if count
            )
            rows, title = pd.DataFrame(rows), f"{test}, {n} rows:"
            is_null = rows["effect"] == "none"
            for level in (0.05, 0.001) if given.nulls else ():
                show(
                    f"{title} false rejections at {level}", rows[is_null], "kind", level
                )
            for by in ("effect", "kind") if given.effects else ():
                show(f"{title} power at 0.05", rows[~is_null], by, 0.05)


if __name__ == "__main__":
    main()
