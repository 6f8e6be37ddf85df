"""Level and power of conditional tests, and of the selector, on random studies.

python benchmarks/random_studies.py FOLDER [--held-out] [--nulls 2000] [--effects 400]
    [--tests sketic KCI RCIT GCM] [--selections 0] [--rows 100 20000]

FOLDER holds the real tables that ``studies.py`` names. The peers take neither weights
nor clusters, so beside them only the other designs run. Tune nothing on ``--held-out``.
"""

import argparse
import time
import warnings
from itertools import count, islice

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special
from sklearn.ensemble import RandomForestRegressor
from studies import draw

import sketic

LEVELS = 0.05, 0.001, 1e-6


def of_sketic(study):
    options = {"given": study.given, "random_state": 0} | study.metadata
    return sketic.independence_test(study.X, study.y, **options).pvalue


def as_numbers(study):
    """Z with a flag for each level but the first."""
    given = study.given
    if "blocks" in study.metadata:
        given = given.assign(block=study.metadata["blocks"].astype(str))
    Z = pd.get_dummies(given, drop_first=True).to_numpy(float)
    return Z[:, Z.std(axis=0) > 0] if Z.std(axis=0).any() else Z


def of_causal_learn(name):
    def pvalue(study):
        from causallearn.utils.cit import CIT

        data = np.column_stack([study.X, study.y, as_numbers(study)])
        return CIT(data, name)(0, 1, list(range(2, data.shape[1])))

    return pvalue


def of_gcm(study):
    """Shah and Peters' generalised covariance measure, on out-of-bag residuals."""
    Z, products = as_numbers(study), 1
    for side in (study.X[:, 0], study.y):
        forest = RandomForestRegressor(
            50, min_samples_leaf=5, max_features=0.5, oob_score=True, random_state=0
        )
        products = products * (side - forest.fit(Z, side).oob_prediction_)
    return 2 * special.ndtr(-abs(products.mean()) / products.std() * len(Z) ** 0.5)


TESTS = {
    "sketic": of_sketic,
    "KCI": of_causal_learn("kci"),
    "RCIT": of_causal_learn("rcit"),
    "GCM": of_gcm,
}


def run(study, tests):
    row = dict(study.parts)
    for name in tests:
        start = time.perf_counter()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            row[name] = TESTS[name](study)
        row[f"{name} seconds"] = time.perf_counter() - start
        row[f"{name} warned"] = bool(caught)
    return row


def simulate(given, n_linked, size):
    studies = (
        draw(given.folder, seed, given.held_out, n_linked, rows=given.rows)
        for seed in count(given.seed)
    )
    if given.tests != ["sketic"]:
        studies = (each for each in studies if each.metadata.keys() <= {"blocks"})
    tasks = (delayed(run)(study, given.tests) for study in islice(studies, size))
    return pd.DataFrame(Parallel(given.jobs)(tasks))


def by_part(rows, rates):
    """``rates`` of all the rows, and of those with each value of each part."""
    table = {("all", ""): rates(rows)}
    for part in rows.columns[: rows.columns.get_loc("effect") + 1]:
        if rows[part].nunique() > 1:
            table |= {(part, name): rates(own) for name, own in rows.groupby(part)}
    return pd.DataFrame(table).T.round(4).to_string()


def report(name, nulls, effects):
    def level(rows):
        rates = {level: np.mean(rows[name] <= level) for level in LEVELS}
        means = {key: rows[f"{name} {key}"].mean() for key in ("warned", "seconds")}
        return {"studies": len(rows)} | rates | means

    print(f"\n{name}: false rejections\n{by_part(nulls, level)}", flush=True)
    if len(effects):
        # Strictly below, since a peer's p-values may be 0 in over 5% of the nulls.
        threshold = nulls[name].fillna(1).quantile(0.05)

        def power(rows):
            return {
                "studies": len(rows),
                "at 0.05": np.mean(rows[name] <= 0.05),
                "at a true 0.05": np.mean(rows[name] < threshold),
            }

        print(f"\n{name}: power\n{by_part(effects, power)}", flush=True)


def select(given, seed, n_linked=5, width=50):
    rows = given.rows[0], min(given.rows[1], 4000)
    study = draw(given.folder, seed, given.held_out, n_linked, width, rows)
    with warnings.catch_warnings(action="ignore"):
        selector = sketic.ETICSelector(fdr=0.1)
        selector.fit(study.X, study.y, given=study.given, **study.metadata)
    kept = selector.get_support()
    false = kept[n_linked:].sum() / max(kept.sum(), 1)
    return study.parts | {"false share": false, "found": kept[:n_linked].mean()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--tests", nargs="+", choices=TESTS, default=["sketic"])
    parser.add_argument("--rows", nargs=2, type=int, default=[100, 20_000])
    parser.add_argument("--nulls", type=int, default=2000)
    parser.add_argument("--effects", type=int, default=400)
    parser.add_argument("--selections", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    given = parser.parse_args()
    if given.nulls:
        nulls = simulate(given, 0, given.nulls)
        effects = simulate(given, 1, given.effects)
        for name in given.tests:
            report(name, nulls, effects)
    if given.selections:
        seeds = range(given.seed, given.seed + given.selections)
        rows = pd.DataFrame(
            Parallel(given.jobs)(delayed(select)(given, s) for s in seeds)
        )
        table = by_part(rows, lambda own: own[["false share", "found"]].mean())
        print(f"\nETICSelector(fdr=0.1), 5 of 50 columns linked\n{table}")


if __name__ == "__main__":
    main()
