"""
Is there dependence, and where does it lie?
===========================================

Does the progression of diabetes depend on body mass index?
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

from sketic import ETICTest
from sketic.plot import LocalDependenceDisplay, NullDistributionDisplay

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
bmi, progression = X[["bmi"]], y.rename("progression")
test = ETICTest(random_state=0).fit(bmi, progression)
print(test.summary())

# %%
# On the left, the statistic lies far beyond all that shuffling gives. On the right,
# each patient is coloured by their share of it.

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
NullDistributionDisplay.from_estimator(test, ax=left)
LocalDependenceDisplay.from_estimator(test, bmi, progression, ax=right)
plt.show()
