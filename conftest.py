"""Doctests that import an optional package are collected only where it is installed."""

from importlib.util import find_spec

import numpy as np
import pytest

from sketic._utils import limits

collect_ignore = ["doc/conf.py", "doc/auto_examples", "doc/generated", "doc/_build"]
if find_spec("torch") is None:
    collect_ignore += ["sketic/nn.py", "sketic/_etic/autograd.py", "doc/torch.rst"]


if find_spec("causallearn") is None:
    collect_ignore += ["sketic/_estimators/causal_learn.py"]
if find_spec("causallearn") is None or find_spec("pgmpy") is None:
    collect_ignore += ["doc/causal.rst"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def quick_form(monkeypatch):
    """Plain tests are exact only while that is quick, as one of many candidates is."""
    monkeypatch.setattr(limits, "MOST_COST_OF_EXACT_TEST", 0)
    monkeypatch.setattr(limits, "MOST_ROWS_ALWAYS_EXACT", 0)
