"""Accuracy and time of the selectors in a cross-validated pipeline.

python benchmarks/selection.py FOLDER [--sets arcene Isolet] [--selectors f_classif]

FOLDER holds one ``NAME.npz`` with arrays ``X`` and ``y`` for each data set. Each
selector keeps 20 columns inside each of 5 shuffled, stratified folds, for a scaled SVC.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from mrmr import mrmr_classif
from sklearn.base import BaseEstimator
from sklearn.feature_selection import (
    SelectKBest,
    SelectorMixin,
    f_classif,
    mutual_info_classif,
)
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from sketic import ETICSelector

# The defaults were chosen on these; the other sets are held out.
TUNING_SETS = {
    "COIL20",
    "Isolet",
    "Prostate_GE",
    "Yale",
    "colon",
    "lung_small",
    "madelon",
}


class MRMR(SelectorMixin, BaseEstimator):
    def __init__(self, k):
        self.k = k

    def fit(self, X, y):
        frame = pd.DataFrame(X, dtype=float)
        chosen = mrmr_classif(
            frame, pd.Series(y), self.k, n_jobs=1, show_progress=False
        )
        self.mask_ = frame.columns.isin(chosen)
        return self

    def _get_support_mask(self):
        return self.mask_


SELECTORS = {
    "f_classif": lambda k: SelectKBest(f_classif, k=k),
    "mutual_info": lambda k: SelectKBest(
        partial(mutual_info_classif, random_state=0), k=k
    ),
    "marginal": ETICSelector,
    "mRMR": MRMR,
    "nonredundant": partial(ETICSelector, strategy="nonredundant"),
    "conditional": partial(ETICSelector, strategy="conditional"),
    "joint": partial(ETICSelector, strategy="joint"),
}


def cross_validate(make, X, y, seed):
    """The mean accuracy, and the mean seconds that the selector takes to fit."""
    results = []
    for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y):
        start = time.perf_counter()
        selector = make(min(20, X.shape[1])).fit(X[train], y[train])
        elapsed = time.perf_counter() - start
        model = make_pipeline(StandardScaler(), SVC())
        model.fit(selector.transform(X[train]), y[train])
        results.append((model.score(selector.transform(X[test]), y[test]), elapsed))
    return np.mean(results, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument(
        "--selectors", nargs="+", choices=SELECTORS, default=[*SELECTORS]
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    names = arguments.sets or sorted(p.stem for p in arguments.folder.glob("*.npz"))

    def show(name, cells):
        print(f"{name:14}", *(f"{a:7.3f} {t:6.2f}s" for a, t in cells), flush=True)

    # The peers warn of constant columns, and the folds of classes with few members.
    warnings.filterwarnings("ignore", module="sklearn|numpy|pandas")
    warnings.filterwarnings("ignore", "Whole rows repeat|.* Nothing is left")
    print(f"{'':14}", *(f"{name:>15}" for name in arguments.selectors))
    rows = {}
    with threadpool_limits(1):
        for name in names:
            data = np.load(arguments.folder / f"{name}.npz")
            rows[name] = [
                cross_validate(
                    SELECTORS[selector], data["X"], data["y"], arguments.seed
                )
                for selector in arguments.selectors
            ]
            show(name, rows[name])
    show("mean", np.mean(list(rows.values()), axis=0))
    if held_out := [row for name, row in rows.items() if name not in TUNING_SETS]:
        show("mean held out", np.mean(held_out, axis=0))


if __name__ == "__main__":
    main()
