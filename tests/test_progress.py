"""Who sees a progress bar, and when."""

import io
import sys

import numpy as np
import pytest

import sketic
from sketic._utils import progress

X = np.random.default_rng(0).normal(size=(300, 4))
CALLS = {
    "test": lambda **o: sketic.AdaptiveTest(**o).fit(X, X[:, 0] ** 2),
    "conditional": lambda **o: sketic.ConditionalTest(**o).fit(
        X[:, :1], X[:, 1], X[:, 2]
    ),
    "series": lambda **o: sketic.TimeSeriesTest(**o).fit(X, X[::-1, 0]),
    "mutual": lambda **o: sketic.MutualIndependenceTest(**o).fit(X),
    "etic": lambda **o: sketic.etic(X, X**2, **o),
    "screening": lambda **o: sketic.etic_regression(X, X[:, 0], **o),
    "selector": lambda **o: sketic.ETICSelector(2, **o).fit(X, X[:, 0]),
    "matrix": lambda **o: sketic.pairwise_etic(X, **o),
    "projection": lambda **o: sketic.ETICProjection(**o).fit(X[:50], X[:50, 0]),
}


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture
def shown(monkeypatch):
    """What a call writes, on a clock that gains so many seconds at each look."""

    def run(call, Stream, step):
        clock = iter(np.arange(1, 10**6) * step).__next__
        monkeypatch.setattr("tqdm.std.time", clock)
        monkeypatch.setattr(progress, "monotonic", clock)
        monkeypatch.setattr(sys, "stderr", stream := Stream())
        call()
        return stream.getvalue()

    return run


@pytest.mark.parametrize("call", CALLS.values(), ids=list(CALLS))
def test_only_a_long_call_with_a_viewer_shows_a_bar(call, shown):
    assert "it" in shown(call, Terminal, 2.0)
    assert "it" in shown(call, Notebook, 2.0)
    assert not shown(call, Terminal, 1e-6)
    assert not shown(call, io.StringIO, 2.0)
    assert not shown(lambda: call(verbose=0), Terminal, 2.0)


def test_a_bad_verbose_is_named():
    with pytest.raises(ValueError, match="verbose must be 'auto', 0 or 1"):
        CALLS["test"](verbose="yes")
