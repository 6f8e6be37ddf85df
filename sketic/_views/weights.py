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
    ("trend", "trend"): (9.5, 0.59),
    ("trend", "spread"): (0.31, 0.037),
    ("trend", "fine"): (0.4, 12.0),
    ("trend", "radius"): (0.62, 0),
    ("trend", "transport"): (3.5, 0),
    ("spread", "spread"): (4.0, 0.0025),
    ("spread", "fine"): (0.72, 3.7),
    ("spread", "radius"): (1.1, 0),
    ("spread", "transport"): (0.4, 0),
    ("fine", "fine"): (1.2, 26.0),
    ("fine", "finest"): (0, 6.5),
    ("fine", "radius"): (0.43, 0),
    ("fine", "transport"): (2.2, 0),
    ("finest", "finest"): (0, 9.1),
    ("radius", "radius"): (0.48, 0),
    ("radius", "transport"): (0.28, 0),
    ("transport", "transport"): (0.59, 0),
    ("trend", "rung1"): (0.73, 0),
    ("trend", "rung2"): (1.3, 0),
    ("trend", "rung3"): (7.7, 0),
    ("trend", "near"): (0.65, 0),
    ("spread", "rung1"): (0.11, 0),
    ("spread", "rung2"): (0.44, 0),
    ("spread", "rung3"): (3.4, 0),
    ("spread", "near"): (0.39, 0),
    ("radius", "rung1"): (0.23, 0),
    ("radius", "rung3"): (1.7, 0),
}
# A label has one view, its levels, which is the first of each pair here.
AGAINST_A_LABEL: Weights = {
    ("trend", "trend"): (20.0, 2.6),
    ("trend", "spread"): (6.7, 0.32),
    ("trend", "fine"): (11.0, 16.0),
    ("trend", "finest"): (12.0, 3.7),
    ("trend", "radius"): (0.38, 0),
    ("trend", "transport"): (7.3, 0),
    ("trend", "rung1"): (2.2, 0),
    ("trend", "rung2"): (2.4, 0),
    ("trend", "rung3"): (14.0, 0),
    ("trend", "near"): (1.3, 0),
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
