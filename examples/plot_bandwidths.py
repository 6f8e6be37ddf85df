"""
At what scale does y depend on x?
=================================

A search over bandwidths tells a slow trend from fine detail. Here it runs on a real
trend, diabetes against body mass index, and on a simulated fast sine.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV, KFold

from sketic import AdaptiveTest, ETICTest
from sketic.datasets import make_sine
from sketic.plot import BandwidthDisplay

X, y = load_diabetes(return_X_y=True)
samples = {
    "Diabetes and body mass": (X[:, [2]], y),
    "A fast sine": make_sine(400, frequency=4, random_state=0),
}
grid = {"bandwidth_x": [0.0625, 0.25, 1, 4], "bandwidth_y": [0.25, 1, 4]}
folds = KFold(3, shuffle=True, random_state=0)
search = GridSearchCV(ETICTest(n_permutations=0, random_state=0), grid, cv=folds)

# %%
# Each cell is a held-out z-score. The trend is clearest through wide kernels, and the
# sine through a narrow one on x.

figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for ax, (title, sample) in zip(axes, samples.items(), strict=True):
    BandwidthDisplay.from_estimator(search.fit(*sample), ax=ax)
    ax.set_title(title)
plt.show()

# %%
# A search gives no valid p-value, since it has already seen the rows. For one, give
# the same grid to :class:`~sketic.AdaptiveTest`.

test = AdaptiveTest(param_grid=grid, n_permutations=199, random_state=0)
print(test.fit(*samples["A fast sine"]).summary())
