"""Ways to check a linear model's residuals, when it is right and when it is not.

python benchmarks/residuals.py [--samples 200]
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from sketic import independence_test

MODELS = {
    "right": lambda X, mean, noise: mean + noise,
    "bend in the prediction": lambda X, mean, noise: mean + 0.5 * mean**2 + noise,
    "bend in one predictor": lambda X, mean, noise: mean + 0.7 * X[:, 0] ** 2 + noise,
    "spread follows the prediction": lambda X, mean, noise: (
        mean + noise * np.exp(mean / 2)
    ),
}


def pvalue(x, y):
    options = {"n_permutations": 99, "early_stopping": True, "random_state": 0}
    return independence_test(x, y, **options).pvalue


CHECKS = {
    "all predictors": lambda X, fitted, left: pvalue(X, left),
    "the prediction": lambda X, fitted, left: pvalue(fitted, left),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=200)
    count, rng, rows = parser.parse_args().samples, np.random.default_rng(0), {}
    for n in (60, 300):
        for name, model in MODELS.items():
            pvalues = []
            for _ in range(count):
                X = rng.normal(size=(n, 15))
                y = model(X, X.sum(axis=1) / 15**0.5, rng.normal(size=n))
                fitted = LinearRegression().fit(X, y).predict(X)
                pvalues.append(
                    [check(X, fitted, y - fitted) for check in CHECKS.values()]
                )
            rows[n, name] = np.mean(np.array(pvalues) <= 0.05, axis=0)
    print(pd.DataFrame(rows, index=list(CHECKS)).T.to_string())


if __name__ == "__main__":
    main()
