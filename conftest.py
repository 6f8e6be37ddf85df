"""Doctests that import an optional package are collected only where it is installed."""

from importlib.util import find_spec

import numpy as np
import pytest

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
