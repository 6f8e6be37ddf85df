"""
Is the dependence only a confounder's?
======================================

Among iris flowers, sepal width depends on petal length, but species differ in both.
With the species as ``blocks``, the test asks what is left within each.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris

from sketic import AdaptiveTest

iris = load_iris()
length, width, species = iris.data[:, [2]], iris.data[:, 1], iris.target
# Shuffling within species keeps the confounding and removes everything else.
rng = np.random.default_rng(0)
shuffled = np.concatenate(
    [rng.permutation(width[species == kind]) for kind in range(3)]
)

# %%
# Without blocks both panels look dependent. With them, only the real flowers do.

figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
panels = {"Real flowers": width, "Widths shuffled within species": shuffled}
for ax, (title, y) in zip(axes, panels.items(), strict=True):
    overall = AdaptiveTest(random_state=0).fit(length, y).pvalue_
    within = AdaptiveTest(random_state=0).fit(length, y, blocks=species).pvalue_
    for kind, name in enumerate(iris.target_names):
        ax.scatter(length[species == kind], y[species == kind], s=14, label=name)
    ax.set_title(f"{title}\np = {overall:.2g} overall, {within:.2g} within species")
    ax.set_xlabel("petal length (cm)")
axes[0].set_ylabel("sepal width (cm)")
axes[0].legend()
plt.show()
