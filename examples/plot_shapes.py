"""
Which shapes does the test see?
===============================

Pearson's correlation sees straight lines. :class:`~sketic.AdaptiveTest` needs no guess
about the shape. Each panel has 150 rows.
"""

import matplotlib.pyplot as plt
from scipy.stats import pearsonr

from sketic import AdaptiveTest, datasets

models = {
    "Line": datasets.make_linear,
    "Circle": datasets.make_circle,
    "Sine": datasets.make_sine,
    "Changing spread": datasets.make_multiplicative_noise,
    "Independent": datasets.make_independent,
}
figure, axes = plt.subplots(1, len(models), figsize=(10, 2.5), layout="constrained")
for ax, (name, make) in zip(axes, models.items(), strict=True):
    X, y = make(150, random_state=0)
    ours = AdaptiveTest(random_state=0).fit(X, y).pvalue_
    ax.scatter(X[:, 0], y, s=8, color="C0" if ours < 0.05 else "gray")
    caption = f"sketic p = {ours:.2g}\nPearson p = {pearsonr(X[:, 0], y).pvalue:.2g}"
    ax.set(title=name, xlabel=caption, xticks=[], yticks=[])
plt.show()
