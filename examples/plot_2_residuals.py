"""
Is a straight line enough for fuel economy?
===========================================

A linear model of miles per gallon on weight and year fits these cars well. If its form
is right, its residuals do not depend on its predictions. Their correlation cannot tell,
since least squares makes it 0. The data are from R. Quinlan (1993).
"""

import matplotlib.pyplot as plt
from sklearn.linear_model import LinearRegression

from sketic import independence_test
from sketic.datasets import load_auto_mpg

# Like cars are listed together, which sketic would take for a series or for clusters.
cars = load_auto_mpg(as_frame=True).frame.sample(frac=1, random_state=0)
X = cars[["weight", "modelyear"]]
cars.head()

# %%
# Fuel used, rather than distance covered, should be what grows in step with weight. So
# the second model predicts gallons per 100 miles.

targets = {"miles per gallon": cars["mpg"], "gallons per 100 miles": 100 / cars["mpg"]}
figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
results = []
for ax, (unit, y) in zip(axes, targets.items(), strict=True):
    model = LinearRegression().fit(X, y)
    prediction = model.predict(X)
    result = independence_test(prediction, y - prediction, random_state=0)
    results.append(result)
    ax.scatter(prediction, y - prediction, s=10)
    ax.axhline(0, color="black", linewidth=1)
    ax.set(xlabel=f"predicted {unit}", ylabel="residual")
    ax.set_title(
        f"R² = {model.score(X, y):.2f}, p = {result.pvalue:.2g}, "
        f"effect size {result.corrected_effect_size:.2f}"
    )
plt.show()

# %%
# The summary names what was found. Here X is the prediction and y the residual, which
# is high where the prediction is far from its middle: a bend.

print(results[0].test.summary())

# %%
# The second model has less of a bend, but its errors grow with the prediction. For a
# paper:

first, second = (result.corrected_effect_size for result in results)
print(
    "The residuals of the linear model of miles per gallon depended on its "
    f"predictions\n(n = {len(cars)}, permutation p = {results[0].pvalue:.2g}, effect "
    f"size {first:.2f}). Modelling fuel per distance\nlowered the effect size to "
    f"{second:.2f}, but did not remove it (p = {results[1].pvalue:.2g})."
)
