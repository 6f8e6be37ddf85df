"""
Do longer bills go with deeper ones?
====================================

Over all the Palmer penguins, a longer bill is a shallower one. But the birds belong to
three species. Does the link hold among birds of one species? The data are from
K. Gorman, T. Williams and W. Fraser (2014).
"""

import matplotlib.pyplot as plt
import numpy as np

from sketic import independence_test
from sketic.datasets import load_penguins

birds = load_penguins(as_frame=True).frame.dropna()
length, depth = birds["bill_length_mm"], birds["bill_depth_mm"]
birds.head()

# %%
# The trend over all the birds falls, and that of each species rises: Simpson's paradox.

figure, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")


def draw_trend(x, y, **style):
    ends = [x.min(), x.max()]
    ax.plot(ends, np.polyval(np.polyfit(x, y, 1), ends), **style)


for species, rows in birds.groupby("species").groups.items():
    ax.scatter(length[rows], depth[rows], s=14, label=species)
    draw_trend(length[rows], depth[rows])
draw_trend(length, depth, color="black", linestyle="--", label="all birds")
ax.set(xlabel="bill length (mm)", ylabel="bill depth (mm)")
ax.legend()
plt.show()

# %%
# ``given`` compares each bird only with those like it. Larger birds have bills that are
# both longer and deeper, so the last test allows for size too.

results = {}
for name, columns in {
    "nothing": [],
    "species": ["species"],
    "species, sex and mass": ["species", "sex", "body_mass_g"],
}.items():
    given = birds[columns] if columns else None
    results[name] = independence_test(length, depth, given=given, random_state=0)
    result = results[name]
    print(
        f"given {name:22} p = {result.pvalue:<8.2g}"
        f"effect size {result.corrected_effect_size:.3f}"
    )

# %%
# The effect size has no sign. The figure shows the direction, and ``result.finding``
# states it. For a paper:

within, sized = results["species"], results["species, sex and mass"]
low, high = within.confidence_interval()
print(
    f"Within species, bill depth rose with bill length (n = {len(birds)}, "
    f"p = {within.pvalue:.0e};\neffect size {within.corrected_effect_size:.2f}, 95% "
    f"interval {low:.2f} to {high:.2f}). Little of the link was\nleft once sex and "
    f"body mass were allowed for too (p = {sized.pvalue:.2f})."
)
