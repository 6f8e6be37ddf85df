"""Jumps in Z, as rules: the indicators of boxes, taken from a regression tree."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from .._utils.arrays import Array
from .basis import Basis

_MOST_ROWS = 30_000  # that a tree sees; it places a threshold to one row in so many
_LEAF_COUNTS = 6, 40  # between them, 0.4 times the root of the rows
_FEATURES_PER_LEAF = (
    20  # of the memory's room; its three rules are copied several times
)


def tree_rules(basis: Basis, targets: Array) -> Array:
    """The (count, n) indicators of a tree's nodes, and of its splits taken alone.

    The tree is fitted to the (n, count) targets. Thresholds are exact, not binned: a
    few rows on the wrong side of a shared jump would bias a test.
    """
    columns, weights = basis.tree_columns, basis.survey.weights
    if not columns.size:
        return np.empty((0, basis.n), np.float32)
    rows = basis.spaced_rows(_MOST_ROWS)
    n_leaves = np.clip(
        min(0.4 * basis.n**0.5, basis.most_features / _FEATURES_PER_LEAF), *_LEAF_COUNTS
    )
    tree = DecisionTreeRegressor(
        max_leaf_nodes=int(n_leaves), min_samples_leaf=2, random_state=0
    )
    weights = None if weights is None else weights[rows]
    nodes = tree.fit(columns[rows], targets[rows], weights, check_input=False).tree_
    rules, members = [], {0: np.ones(basis.n, bool)}
    for node in np.flatnonzero(nodes.children_left > 0).tolist():
        is_low = columns[:, nodes.feature[node]] <= nodes.threshold[node]
        low = members[nodes.children_left[node]] = members[node] & is_low
        high = members[nodes.children_right[node]] = members[node] & ~is_low
        rules += [is_low, low, high] if node else [is_low]
    return np.array(rules, np.float32).reshape(-1, basis.n)
