"""Short ways into the package's inside, and what several tests share."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from sketic._null.permutation import orders_for
from sketic._utils.parallel import Workers
from sketic._utils.progress import watched


def run_tasks(function, tasks, *shared, n_jobs, verbose=0, label=""):
    with watched(verbose):
        return Workers(n_jobs).map(label, function, tasks, *shared)


def drawn_orders(test, X, y, blocks=None):
    """The orders of y behind a fitted test's ``null_distribution_``."""
    sample = test._sample(X, y, blocks)
    if test.method_ == "views":
        orders = test._view_pairs(sample, test.n_permutations)[1]
    elif hasattr(test, "best_estimator_"):
        orders = test._orders(test._candidates()[0][0], sample, test.n_permutations)
    else:
        orders = orders_for(sample, test.n_permutations, test.permute)
    return orders.take(0, orders.count)


def close(expected):
    """Equal but for rounding, which differs between CPUs, memory layouts and numbers of
    threads. Much of the work is in single precision. The tolerance is relative, so that
    two tiny p-values must agree too."""
    return pytest.approx(expected, rel=1e-3, abs=0)


def assert_close(actual, expected):
    """The same for arrays of statistics, which may be near 0."""
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-7)


def take(data, rows):
    if isinstance(data, pd.DataFrame | pd.Series):
        return data.iloc[rows].reset_index(drop=True)
    return None if data is None else np.asarray(data)[rows]


def assert_level(pvalues, level=0.07):
    assert np.sum(np.array(pvalues) <= 0.05) <= binom.isf(1e-3, len(pvalues), level)
