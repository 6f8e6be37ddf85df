"""Power of the default test on random models that its weights were not fitted on.

    python benchmarks/held_out.py [--scores FILE] [--training FILE] [--n-jobs N]

Beside it stand the same test without ETIC's views, with its other weights as they are
and refitted; and on local structure, a dense Gaussian kernel at its best of eight
bandwidths. ``--training`` is the file of ``choose_default.py --scores``; without it
there is no refit. All take the same 99 permutations of the same samples.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from choose_default import N_PERMUTATIONS, TERMS, fit, score, stored, training_scores
from dense_kernel import best_of_eight
from joblib import Parallel, delayed
from local_models import draw_local
from measure import verdict
from models import draw, draw_groups

from sketic import AdaptiveTest
from sketic._views.views import RUNGS
from sketic._views.weights import AGAINST_A_LABEL, GENERAL

FIRST_SEED = 10**6  # the fit's seeds start at 0
SOURCES = {
    "local": (draw_local, 800),
    "local, unseen kinds": (partial(draw_local, unseen=True), 800),
    "general": (draw, 1000),
    "two samples": (draw_groups, 600),
}
ETIC_VIEWS = {"transport", *RUNGS}
LEAST_LOSS = 0.05  # of power, without ETIC's views


def scored(source, seed):
    X, Y, names = SOURCES[source][0](seed)
    terms, has_label, _, orders = score(X, Y, names, seed)
    is_local = source.startswith("local")
    dense = best_of_eight(X, Y, orders) if is_local else np.full(len(orders), np.nan)
    return terms, has_label, names, source, dense


def rejects(values):
    return (values >= values[:, :1]).mean(axis=1) <= 0.05


def check_against_the_test(totals):
    """The stored scores must give what the estimator gives, on the first samples."""
    for seed, values in enumerate(totals, FIRST_SEED):
        test = AdaptiveTest(n_permutations=N_PERMUTATIONS, random_state=seed)
        pvalue = test.fit(*draw_local(seed)[:2]).pvalue_
        assert abs(pvalue - np.mean(values >= values[0])) < 0.011


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scores", type=Path, help="a file that keeps them")
    parser.add_argument("--training", type=Path)
    parser.add_argument("--n-jobs", type=int, default=1)
    arguments = parser.parse_args()
    tasks = (
        delayed(scored)(source, FIRST_SEED + 10**4 * number + sample)
        for number, (source, (_, count)) in enumerate(SOURCES.items())
        for sample in range(count)
    )
    terms, has_label, names, sources, dense = stored(
        arguments.scores, lambda: Parallel(arguments.n_jobs)(tasks)
    )

    def totals(tables):
        """``tables`` has a weight for each term, without a label and then with one."""
        return np.einsum("ijk,ik->ij", terms, np.array(tables)[1 * has_label])

    default = [
        [table.get(pair, (0, 0))[kind] for pair, kind in TERMS]
        for table in (GENERAL, AGAINST_A_LABEL)
    ]
    check_against_the_test(totals(default)[:20])
    is_other = np.array([ETIC_VIEWS.isdisjoint(pair) for pair, _ in TERMS])
    tests = {"default": default, "without ETIC": default * is_other}
    if arguments.training:
        training = training_scores(arguments.training, arguments.n_jobs)
        tests["refitted"] = [fit(training, each, ETIC_VIEWS) for each in (False, True)]
    found = pd.DataFrame({k: 1.0 * rejects(totals(each)) for k, each in tests.items()})
    is_local = ~np.isnan(dense[:, 0])
    found["dense kernel"] = np.where(is_local, rejects(dense), np.nan)
    power = found.groupby(sources, sort=False).mean()
    power.loc["all"] = found[list(tests)].mean()
    print(power.round(3).to_string())
    local = found[is_local]
    for column in names[is_local].T:
        print(f"\n{local.groupby(column).mean().round(3).to_string()}")
    print()
    for rows, other, least in (
        (local, "dense kernel", 0),
        *((found, name, LEAST_LOSS) for name in list(tests)[1:]),
    ):
        gains = rows["default"] - rows[other]
        print(
            f"default less {other}: {gains.mean():.3f} (standard error "
            f"{gains.sem():.3f})  {verdict(gains.mean() > least)}"
        )


if __name__ == "__main__":
    main()
