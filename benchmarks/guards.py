"""How often the guards on the order of the rows speak up, on studies drawn at random.

They should be silent on ordinary tables, however sorted, and not on dependent rows.
"Wrong in silence" is the share of studies with no message in which x and y, which are
unrelated, have a rank correlation with p <= 0.001.

python benchmarks/guards.py [studies of each kind] [seed]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import norm, rankdata

from sketic._input.study import Study

OUTCOMES = [
    lambda v, rng: v,
    lambda v, rng: np.exp(v),
    lambda v, rng: np.floor(np.exp(1 + v / 2)),
    lambda v, rng: v > np.quantile(v, rng.uniform(0.3, 0.9)),
    lambda v, rng: np.digitize(v, [-1.2, -0.4, 0.4, 1.2]),
]


def between(rng, low, high):
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def mixed(rng, shared, low=0.1, high=0.9):
    """With noise; ``shared`` has between these shares of the variance."""
    share = rng.uniform(low, high)
    shared = (shared - shared.mean()) / (shared.std() or 1)
    return share**0.5 * shared + (1 - share) ** 0.5 * rng.normal(size=len(shared))


def effects(rng, codes, *shares):
    return mixed(rng, rng.normal(size=codes.max() + 1)[codes], *shares)


def runs(rng, n, count):
    return np.sort(rng.choice(count, n, p=rng.dirichlet(np.full(count, 3))))


def independent(rng, n):
    x = rng.normal(size=n)
    return x, mixed(rng, x, 0, 0.9), {}


def dated(rng, n):
    return *independent(rng, n)[:2], {"index": pd.date_range("2000", periods=n)}


def sorted_by_x(rng, n):
    x = np.sort(rng.normal(size=n))
    return x, mixed(rng, np.sin(rng.uniform(0.3, 3) * x + rng.normal()), 0, 1), {}


def sorted_by_another(rng, n):
    z = np.sort(rng.normal(size=n))
    return mixed(rng, z), mixed(rng, z ** rng.integers(1, 3)), {}


def sorted_by_class(rng, n):
    codes = runs(rng, n, rng.integers(2, min(10, n // 12) + 1))
    return effects(rng, codes), effects(rng, codes), {}


def sorted_by_site(rng, n):
    codes = runs(rng, n, max(2, n // between(rng, 40, 200)))
    return effects(rng, codes, 0, 0.6), effects(rng, codes, 0, 0.6), {}


def sites_as_blocks(rng, n):
    codes = runs(rng, n, max(2, n // between(rng, 3, 100)))
    x, y, _ = independent(rng, n)
    x, y = x + effects(rng, codes), y + effects(rng, codes)
    order = np.lexsort((x, codes)) if rng.random() < 0.5 else np.arange(n)
    return x[order], y[order], {"blocks": codes}


def sites_sorted_by_another(rng, n):
    """No guard can tell these from subjects whose variables change with time."""
    codes, z = runs(rng, n, max(2, n // between(rng, 3, 100))), rng.normal(size=n)
    z = z[np.lexsort((z, codes))]
    return mixed(rng, z), mixed(rng, z), {"blocks": codes}


def series(rng, n):
    def one():
        memory = rng.choice([rng.uniform(0.6, 0.98), 1])
        return mixed(rng, lfilter([1], [1, -memory], rng.normal(size=n)), 0.8, 1)

    return one(), one(), {}


def dated_series(rng, n):
    return *series(rng, n)[:2], {"index": pd.date_range("2000", periods=n)}


def clusters(rng, n):
    codes = runs(rng, n, max(n // between(rng, 3, 20), 20))
    return effects(rng, codes, 0.4, 1), effects(rng, codes, 0.4, 0.9), {}


def trait_of_clusters(rng, n):
    codes = runs(rng, n, max(n // between(rng, 3, 60), 20))
    return effects(rng, codes, 1, 1), effects(rng, codes, 0.3, 0.9), {}


def subjects_as_blocks(rng, n):
    size = rng.integers(3, int(min(12, n**0.5)) + 1)
    subject, visit = np.divmod(np.arange(n // size * size), size)
    x, y = (
        mixed(rng, visit * 1.0, 0.05, 0.5) + effects(rng, subject, 1, 1) for _ in "xy"
    )
    order = np.lexsort((subject, visit) if rng.random() < 0.5 else (visit, subject))
    return x[order], y[order], {"blocks": subject[order]}


def indexed_panel(rng, n):
    size = rng.integers(3, 13)
    subject, visit = np.divmod(rng.permutation(n), size)
    index = pd.MultiIndex.from_arrays([subject, pd.to_datetime(visit, unit="D")])
    x, y = (effects(rng, subject, 0.3, 0.9) for _ in "xy")
    return x, y, {"index": index}


ORDINARY = [
    independent,
    dated,
    sorted_by_x,
    sorted_by_another,
    sorted_by_class,
    sorted_by_site,
    sites_as_blocks,
    sites_sorted_by_another,
]
DEPENDENT = [
    series,
    dated_series,
    clusters,
    trait_of_clusters,
    subjects_as_blocks,
    indexed_panel,
]


def draw(kind, rng):
    x, y, extra = kind(rng, between(rng, 50, 5000))
    x, y = (OUTCOMES[rng.integers(len(OUTCOMES))](v, rng) for v in (x, y))
    x, y = (pd.Series(v * 1.0, extra.get("index")) for v in (x, y))
    return x, y, extra.get("blocks")


def speaks(x, y, blocks):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "Whole rows repeat")
        try:
            Study.read({"X": x, "y": y}, blocks=blocks)
        except UserWarning, ValueError:
            return True
    return False


def pvalue(x, y, blocks):
    codes = np.zeros(len(x)) if blocks is None else blocks
    frame = pd.DataFrame(rankdata(np.c_[x, y], axis=0))
    a, b = (frame - frame.groupby(codes).transform("mean")).to_numpy().T
    free = len(x) - len(np.unique(codes))
    return 2 * norm.sf(abs(a @ b) * np.sqrt(free / max((a @ a) * (b @ b), 1e-9)))


def main(count=500, seed=0):
    print(f"{'':23}  message  from 300 rows  wrong in silence")
    for number, kind in enumerate(ORDINARY + DEPENDENT):
        rng = np.random.default_rng([seed, number])
        studies = [draw(kind, rng) for _ in range(count)]
        spoke = np.array([speaks(*study) for study in studies])
        is_long = np.array([len(study[0]) >= 300 for study in studies])
        row = f"{kind.__name__:23}  {spoke.mean():7.3f}  {spoke[is_long].mean():13.3f}"
        if kind in DEPENDENT:
            is_wrong = np.array([pvalue(*study) <= 0.001 for study in studies])
            row += f"  {np.mean(is_wrong & ~spoke):.3f} of {is_wrong.mean():.3f}"
        print(row, flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
