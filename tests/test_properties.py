"""Properties that hold for any sample."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import draw
from scipy import sparse
from scipy.stats import ortho_group

from sketic import AdaptiveTest, ETICTest, etic, etic_regression, hsic

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)
KINDS = st.sampled_from(["normal", "lognormal", "cauchy", "tied", "binary", "sparse"])


@st.composite
def samples(choose, most_rows=70):
    rng = np.random.default_rng(choose(st.integers(0, 2**32)))
    n = choose(st.integers(2, most_rows))
    x, y = (draw(choose(KINDS), (n, choose(st.integers(1, 3))), rng) for _ in "xy")
    return x, y + choose(st.sampled_from([0, 1, 16])) * x[:, :1], rng


def close(value):
    return pytest.approx(value, rel=1e-4, abs=1e-9)


@seeded
@given(samples(), st.sampled_from([etic, hsic]))
def test_nonnegative_symmetric_and_free_of_row_order(sample, statistic):
    x, y, rng = sample
    value, order = statistic(x, y), rng.permutation(len(x))
    assert value >= 0
    assert statistic(y, x) == close(value)
    assert statistic(x[order], y[order]) == close(value)


@seeded
@given(samples(), st.floats(-1e3, 1e3), st.floats(1e-3, 1e3))
def test_invariant_to_shifting_scaling_and_rotating(sample, shift, factor):
    x, y, rng = sample
    padded = np.hstack([x, np.zeros((len(x), 1))])
    rotation = ortho_group.rvs(padded.shape[1], random_state=rng)
    rotated = (padded[:, :, None] * rotation).sum(axis=1)  # equal rows stay equal
    assert etic(factor * rotated + shift, y) == close(etic(x, y))


@seeded
@given(samples())
def test_containers_give_one_result(tmp_path_factory, sample):
    x, y, _ = sample
    path = tmp_path_factory.mktemp("mapped") / "x.npy"
    np.save(path, x)
    frozen = x.copy()
    frozen.flags.writeable = False
    value, (scores, _) = etic(x, y), etic_regression(x, y)
    forms = x.tolist(), pd.DataFrame(x), sparse.csr_array(x), frozen, np.load(path, "r")
    for form in forms:
        assert etic(form, y) == close(value)
        np.testing.assert_allclose(etic_regression(form, y)[0], scores, 1e-3, 1e-5)


@seeded
@given(samples(40))
def test_pvalues_are_probabilities_above_zero(sample):
    x, y, _ = sample
    options = {"n_permutations": 19, "random_state": 0}
    tests = ETICTest(**options), ETICTest(null="asymptotic"), AdaptiveTest(**options)
    for pvalue in [test.fit(x, y).pvalue_ for test in tests] + [
        *etic_regression(x, y)[1]
    ]:
        assert 0 < pvalue <= 1
