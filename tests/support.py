"""Short ways into the package's inside, for the tests that need them."""

from sketic._null.permutation import orders_for
from sketic._utils.parallel import Workers


def run_tasks(function, tasks, *shared, n_jobs, verbose=0, label=""):
    return Workers(n_jobs, verbose).map(label, function, tasks, *shared)


def drawn_orders(test, X, y, blocks=None):
    """The orders of y behind a fitted test's ``null_distribution_``."""
    sample = test._sample(X, y, blocks)
    if hasattr(test, "best_estimator_"):
        orders = test._orders(
            test._candidates(sample)[0][0], sample, test.n_permutations
        )
    else:
        orders = orders_for(sample, test.n_permutations, test.permute)
    return orders.take(0, orders.count)
