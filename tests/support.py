"""Short ways into the package's inside, and what several tests share."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, gamma

from sketic._estimators.recommended import view_pairs
from sketic._null.permutation import orders_for
from sketic._utils.parallel import Workers
from sketic._utils.progress import watched


def run_tasks(function, tasks, *shared, n_jobs, verbose=0, label=""):
    with watched(verbose):
        return Workers(n_jobs).map(label, function, tasks, *shared)


def sample_of(test, X, y, blocks=None):
    """What a test reads from its data, with its seed."""
    if not hasattr(test, "_seed"):
        test._start_permuting()
    return test._read(X, y, "nothing", blocks)[1]


def drawn_orders(test, X, y, blocks=None):
    """The orders of y behind a fitted test's ``null_distribution_``."""
    sample = sample_of(test, X, y, blocks)
    if test.method_ == "views":
        orders = view_pairs(sample, test.n_permutations)[1]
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


def assert_level(pvalues):
    """That p-values under a true null are no smaller than uniform ones.

    It counts those up to 0.05, and takes Fisher's combination, which also sees a single
    tiny one. From 100 p-values it fails a true level of 0.15 nine times in ten, and a
    valid test about once in 2,000.
    """
    pvalues = np.asarray(pvalues, float).ravel()
    assert np.sum(pvalues <= 0.05) <= binom.isf(3e-4, len(pvalues), 0.05)
    assert -np.log(pvalues).sum() <= gamma.isf(3e-4, len(pvalues))


def assert_uniform(pvalues):
    """For a thousand or so: neither too small, nor so large that power is wasted."""
    assert_level(pvalues)
    for level in (0.01, 0.05, 0.2, 0.5):
        count = np.sum(np.asarray(pvalues) <= level)
        assert count >= binom.ppf(1e-4, len(pvalues), 0.7 * level)
        assert count <= binom.isf(1e-4, len(pvalues), 1.05 * level)
