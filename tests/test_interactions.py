import numpy as np
import pytest
from scipy import sparse

from sketic._input.columns import Columns
from sketic._input.options import Options
from sketic._screening.joint import eliminate


def order_of(X, y, k, *, categorical=(), keep=(), is_class=True):
    target = np.asarray(y, float).reshape(X.shape[0], -1)
    order, converged = eliminate(
        Columns(X, np.isin(np.arange(X.shape[1]), categorical), "X"),
        Columns(target, np.full(target.shape[1], is_class), "y"),
        k,
        np.array(keep, int),
        Options.of(),
        0,
    )
    assert converged
    assert sorted(order) == list(range(X.shape[1]))
    return order.tolist()


def xor(seed=0, n=400, width=20):
    X = np.random.default_rng(seed).normal(size=(n, width))
    return X, (X[:, 3] > 0) ^ (X[:, 11] > 0)


@pytest.mark.parametrize("binary", [False, True])
def test_finds_xor_among_fifty(binary):
    hits = 0
    for seed in range(10):
        X, y = xor(seed, width=50)
        hits += set(order_of(X > 0 if binary else X, y, 2)[:2]) == {3, 11}
    assert hits >= 9


def test_finds_xor_in_row_batches():
    assert set(order_of(*xor(n=1500), 2)[:2]) == {3, 11}


def test_continuous_and_multi_output_targets():
    X, _ = xor()
    product = X[:, 3] * X[:, 11]
    assert set(order_of(X, product, 2, is_class=False)[:2]) == {3, 11}
    both = np.column_stack([product, X[:, 5]])
    assert set(order_of(X, both, 3, is_class=False)[:3]) == {3, 5, 11}


def test_units_and_tails_do_not_matter():
    X, y = xor()
    assert order_of(np.exp(5 * X) * np.arange(1, 21), y, 2) == order_of(X, y, 2)


def test_gaps_and_categories_interact():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 20))
    X[:, :4] = rng.integers(4, size=(600, 4))
    gaps = rng.random(600) < 0.5
    X[gaps, 9] = X[rng.random(600) < 0.5, 10] = np.nan
    y = gaps ^ (X[:, 2] % 2 == 0)
    assert set(order_of(X, y, 2, categorical=range(4))[:2]) == {2, 9}


def test_sparse_input_gives_the_dense_order():
    X, _ = xor()
    X[np.abs(X) < 0.6] = 0
    X[::7, 4] = np.nan
    y = (X[:, 3] > 0) ^ (X[:, 11] < 0)
    assert order_of(sparse.csc_array(X), y, 2) == order_of(X, y, 2)


def test_kept_columns_come_first_and_take_part():
    X, y = xor()
    assert order_of(X, y, 3, keep=[3, 7])[:3] == [3, 7, 11]


def test_constants_and_identifiers_come_last():
    X, y = xor()
    X[:, 0], X[:, 1], X[:, 2] = 5, np.arange(len(X)), np.nan
    assert order_of(X, y, 2, categorical=[1])[-3:] == [0, 1, 2]


def test_ties_go_to_the_lower_position():
    X, _ = xor()
    X[:, 8] = X[:, 19] = X[:, 13]
    for k in (1, 2, 5):
        assert order_of(X, X[:, 8] > 0, k)[:3] == [8, 13, 19]


def test_constant_target_keeps_the_positions():
    X, _ = xor()
    assert order_of(X, np.ones(len(X)), 2) == list(range(20))
