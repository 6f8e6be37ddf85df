"""
Which measurements predict survival?
====================================

299 patients with heart failure were followed for up to 285 days, and 96 died. The
others' times are censored.
"""

import matplotlib.pyplot as plt
import pandas as pd
from scipy import stats

from sketic import ETICSelector, independence_test
from sketic.datasets import load_heart_failure
from sketic.plot import FeatureScoresDisplay

X, y = load_heart_failure(return_X_y=True, as_frame=True)

# %%
# Four columns are related to the risk. The curves show the strongest: the share of
# patients still alive, for each third of its values.

selector = ETICSelector(fdr=0.05).fit(X, y)
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
FeatureScoresDisplay.from_estimator(selector, ax=left)

best = X.columns[selector.ranking_.argmin()]
thirds = pd.qcut(X[best], 3, ["low", "middle", "high"])
for third in thirds.cat.categories:
    own = y[thirds == third]
    times = stats.CensoredData.right_censored(own["time"], ~own["event"])
    stats.ecdf(times).sf.plot(right, label=third)
right.set(xlabel="days", ylabel="share alive", xlim=(0, 285))
right.legend(title=best)
plt.show()

# %%
# Does each still matter once the other three are allowed for?

kept = list(selector.get_feature_names_out())
for name in kept:
    result = independence_test(X[name], y, given=X[kept].drop(columns=name))
    print(f"{name:18} p = {result.pvalue:.1g}  {result.finding}")
