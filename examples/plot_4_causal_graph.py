"""
Which signalling molecules are linked directly?
===============================================

Eleven molecules were measured in each of 853 cells. The PC algorithm drops the link
between two of them if some others explain it, and needs a conditional test for that.
The data, and the accepted links, are from K. Sachs and others (2005). This example
needs causal-learn.
"""

import matplotlib.pyplot as plt
import numpy as np
from causallearn.search.ConstraintBased.PC import pc

from sketic.causal import register_causal_learn
from sketic.datasets import load_sachs

sachs = load_sachs(as_frame=True)
sachs.frame.head()

# %%
# The levels are skewed, and go in as they are.

register_causal_learn()
graph = pc(sachs.data.to_numpy(), 0.05, "sketic", show_progress=False).G.graph
names = np.array(sachs.feature_names)
found = {frozenset(names[pair]) for pair in np.argwhere(graph)}
accepted = set(map(frozenset, sachs.edges))

# %%
# The links have no arrows: one condition, with no intervention, tells few directions.

places = dict(zip(names, np.exp(2j * np.pi * np.arange(11) / 11), strict=True))
figure, ax = plt.subplots(figsize=(7.5, 6), layout="constrained")
for label, links, style in (
    ("found and accepted", found & accepted, {"color": "C0", "linewidth": 2.5}),
    ("found only", found - accepted, {"color": "C3", "linewidth": 2.5}),
    ("accepted only", accepted - found, {"color": "0.6", "linestyle": ":"}),
):
    line = np.array([z for a, b in links for z in (places[a], places[b], np.nan)])
    ax.plot(line.real, line.imag, label=f"{label} ({len(links)})", **style)
for name, place in places.items():
    box = {"boxstyle": "round", "facecolor": "white"}
    ax.text(place.real, place.imag, name, ha="center", va="center", bbox=box)
ax.set(aspect="equal")
ax.axis("off")
figure.legend(loc="outside right upper")
plt.show()

# %%
# A link that is missed may be one that only an intervention shows. For a paper:

print(
    f"The PC algorithm with a nonparametric conditional test (alpha = 0.05, n = "
    f"{len(sachs.data)})\nfound {len(found)} links, of which {len(found & accepted)} "
    f"are among the {len(accepted)} accepted ones."
)
