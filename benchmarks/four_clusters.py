"""Power of ``ksample_test`` where one of four distant clusters changes its spread.

    python benchmarks/four_clusters.py [--trials N] [--n-jobs N]

The clusters are standard normal, at (±20, ±20). The problem is from Biggs, Schrab and
Gretton (MMD-FUSE, 2023). No weight was fitted on it.
"""

import argparse

import numpy as np
from joblib import Parallel, delayed
from measure import verdict

from sketic import ksample_test

CENTRES = 20 * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
SETTINGS = (0.6, 500), (1.6, 500), (1.3, 2000)  # the other spread, and the rows a side
LEAST_MEAN_POWER = 0.85


def clusters(n, spread, rng):
    member = rng.integers(4, size=n)
    return rng.normal(CENTRES[member], np.where(member == 0, spread, 1)[:, None])


def rejects(spread, n, seed):
    rng = np.random.default_rng([seed, n, round(10 * spread)])
    samples = clusters(n, 1, rng), clusters(n, spread, rng)
    return ksample_test(*samples, n_permutations=199, random_state=seed).pvalue <= 0.05


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--n-jobs", type=int, default=1)
    arguments, powers = parser.parse_args(), []
    for spread, n in SETTINGS:
        trials = (delayed(rejects)(spread, n, s) for s in range(arguments.trials))
        powers.append(np.mean(Parallel(arguments.n_jobs)(trials)))
        print(f"spread {spread}, {n} rows a side: {powers[-1]:.3f}", flush=True)
    print(
        f"mean: {np.mean(powers):.3f}  {verdict(np.mean(powers) >= LEAST_MEAN_POWER)}"
    )


if __name__ == "__main__":
    main()
