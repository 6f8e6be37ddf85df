"""
What changed between two tables?
================================

The cars of 1970 to 1975 are compared with those of 1977 to 1982, after the oil crisis.
"""

import matplotlib.pyplot as plt

from sketic import ksample_test
from sketic.datasets import load_auto_mpg
from sketic.plot import ColumnChangesDisplay

cars = load_auto_mpg(as_frame=True).frame.sample(frac=1, random_state=0)
year = cars.pop(next(name for name in cars if "year" in name))
cars["origin"] = cars["origin"].map({1: "America", 2: "Europe", 3: "Japan"})
early, late = cars[year <= 75], cars[year >= 77]

# %%
# Nearly every column differs, but the later cars are also lighter, and much follows
# from that. ``given`` asks what differs between cars of the same weight.

figure, axes = plt.subplots(2, figsize=(8, 6), layout="constrained")
for ax, given in zip(axes, [None, ["weight"]], strict=True):
    result = ksample_test(early, late, given=given, random_state=0)
    ColumnChangesDisplay.from_result(result, ax=ax)
    ax.set_title("At the same weight" if given else "All the cars")
plt.show()
print(result)
