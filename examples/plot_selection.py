"""
Which few measurements are enough?
==================================

The breast cancer data has 30 measurements, many of them near copies: radius, perimeter
and area all measure size.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sketic import ETICSelector
from sketic.plot import FeatureScoresDisplay

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
folds = StratifiedKFold(5, shuffle=True, random_state=0)

# %%
# The bars are each column's own effect size. ``"marginal"`` takes the strongest,
# copies included. ``"nonredundant"`` passes over the copies for something new.

figure, axes = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
for ax, strategy in zip(axes, ["marginal", "nonredundant"], strict=True):
    selector = ETICSelector(k=5, strategy=strategy)
    model = make_pipeline(selector, StandardScaler(), SVC())
    accuracy = cross_val_score(model, X, y, cv=folds).mean()
    FeatureScoresDisplay.from_estimator(selector.fit(X, y), ax=ax)
    ax.set_title(f"{strategy}: accuracy {accuracy:.3f}")
plt.show()
