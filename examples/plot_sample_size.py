"""
How many rows does a study need?
================================

Simulate the dependence that you expect, and read off where the power reaches 0.8. Here
it is a noisy circle, on which ETIC alone is weak.
"""

from functools import partial

import matplotlib.pyplot as plt

from sketic import AdaptiveTest, ETICTest, HSICTest, power_curve
from sketic.datasets import make_circle
from sketic.plot import PowerCurveDisplay

tests = [Test(n_permutations=99) for Test in (AdaptiveTest, HSICTest, ETICTest)]
model = partial(make_circle, noise=0.15)
results = power_curve(
    tests, model, "n_samples", [20, 40, 60, 90, 130], n_trials=50, random_state=0
)
PowerCurveDisplay.from_results(results, alpha=0.05)
plt.show()
