"""Which pairs of views the recommended test compares, and the weight of each.

``benchmarks/choose_default.py`` fits both tables and prints them in this form. A pair
has two weights: for its whole views, and for their single columns.
"""

import numpy as np

from .._utils.arrays import Array
from .block_products import TURNING
from .view_pairs import Pair
from .views import Views

Weights = dict[Pair, tuple[float, float]]

# Unequal pairs count each way round.
GENERAL: Weights = {
    ("trend", "trend"): (9.8, 0.64),
    ("trend", "spread"): (0.53, 0.062),
    ("trend", "fine"): (0.65, 12.0),
    ("trend", "radius"): (0.51, 0),
    ("trend", "transport"): (4.3, 0),
    ("spread", "spread"): (4.5, 0.0026),
    ("spread", "fine"): (0.53, 3.6),
    ("spread", "radius"): (1.1, 0),
    ("spread", "transport"): (0.34, 0),
    ("fine", "fine"): (1.3, 28.0),
    ("fine", "finest"): (0, 12.0),
    ("fine", "radius"): (0.47, 0),
    ("fine", "transport"): (2.5, 0),
    ("radius", "radius"): (0.41, 0),
    ("radius", "transport"): (0.44, 0),
    ("trend", "rung1"): (0.61, 0),
    ("trend", "rung2"): (1.3, 0),
    ("trend", "rung3"): (8.1, 0),
    ("trend", "near"): (0.75, 0),
    ("spread", "rung2"): (0.68, 0),
    ("spread", "rung3"): (5.1, 0),
    ("spread", "near"): (0.45, 0),
    ("radius", "rung1"): (0.24, 0),
}
# A label has one view, its levels, which is the first of each pair here.
AGAINST_A_LABEL: Weights = {
    ("trend", "trend"): (20.0, 3.1),
    ("trend", "spread"): (6.4, 0.42),
    ("trend", "fine"): (11.0, 19.0),
    ("trend", "finest"): (8.0, 4.1),
    ("trend", "radius"): (0.42, 0),
    ("trend", "transport"): (8.2, 0),
    ("trend", "rung1"): (1.3, 0),
    ("trend", "rung2"): (4.3, 0),
    ("trend", "rung3"): (13.0, 0),
    ("trend", "near"): (1.4, 0),
}
_TURNING_SHARE = 0.07  # of the others' weights: about that of one main pair


def each_way(weights: Weights) -> Weights:
    return weights | {(y, x): both for (x, y), both in weights.items()}


def can_compare(sides: list[Views], pair: Pair) -> bool:
    """Whether each side has its view. That depends on its values as a set."""
    return all(
        name == "trend" if side.is_label else side.has(name)
        for side, name in zip(sides, pair, strict=True)
    )


def weights_for(sides: list[Views], blocks: Array | None) -> Weights:
    """The pairs to compare. Within blocks, an effect may also differ between them."""
    table = AGAINST_A_LABEL if any(side.is_label for side in sides) else GENERAL
    weights = {p: both for p, both in each_way(table).items() if can_compare(sides, p)}
    if blocks is not None:
        weights[TURNING] = _TURNING_SHARE * np.sum(list(weights.values())), 0.0
    return weights
