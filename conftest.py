"""Doctests that import torch are collected only where it is installed."""

from importlib.util import find_spec

import numpy as np
import pytest

collect_ignore = ["doc/conf.py", "doc/auto_examples", "doc/generated", "doc/_build"]
if find_spec("torch") is None:
    collect_ignore += ["sketic/nn.py", "sketic/_criteria/autograd.py", "doc/torch.rst"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)
