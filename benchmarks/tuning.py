"""Does a search over bandwidths work? Two checks of ``ETICTest.score``.

python benchmarks/tuning.py
"""

from collections import Counter
from functools import partial

import numpy as np
from sklearn.model_selection import GridSearchCV, ParameterGrid
from threadpoolctl import threadpool_limits

from sketic import ETICTest
from sketic.datasets import make_independent, make_linear, make_sine

N_SAMPLES = 200
BANDWIDTHS = [0.25, 0.5, 1, 2, 4]
GRID = {"bandwidth_x": BANDWIDTHS, "bandwidth_y": BANDWIDTHS}


def search(X, y, seed):
    test = ETICTest(n_permutations=0, random_state=seed)
    return GridSearchCV(test, GRID, cv=3, error_score="raise").fit(X, y)


def verdict(passed):
    print("  met" if passed else "  MISSED")


def choices(n_trials=20):
    print(f"The bandwidth_x chosen on {n_trials} samples")
    models = {"fast sine": partial(make_sine, frequency=3), "linear trend": make_linear}
    picked = {}
    for name, model in models.items():
        picked[name] = [
            search(*model(N_SAMPLES, random_state=s), s).best_params_["bandwidth_x"]
            for s in range(n_trials)
        ]
        print(f"  {name}: {dict(sorted(Counter(picked[name]).items()))}")
    verdict(np.median(picked["fast sine"]) < np.median(picked["linear trend"]))


def scores_without_dependence(n_trials=100):
    scores = np.array(
        [
            search(*make_independent(N_SAMPLES, random_state=s), s).cv_results_[
                "mean_test_score"
            ]
            for s in range(n_trials)
        ]
    )
    means, errors = scores.mean(axis=0), scores.std(axis=0, ddof=1) / np.sqrt(n_trials)
    print(f"Mean scores on {n_trials} independent samples")
    for point, mean, error in zip(ParameterGrid(GRID), means, errors, strict=True):
        print(f"  {point}: {mean:+.3f} ({mean / error:+.1f} standard errors)")
    verdict((np.abs(means) < 3 * errors).all())


if __name__ == "__main__":
    with threadpool_limits(1):
        choices()
        scores_without_dependence()
