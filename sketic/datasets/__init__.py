"""Real tables to try things on, and simulated pairs of variables."""

from ._real import (
    load_auto_mpg,
    load_chickenpox,
    load_heart_failure,
    load_penguins,
    load_sachs,
)
from ._simulated import (
    make_checkerboard,
    make_circle,
    make_cross,
    make_gaussian_sign,
    make_independent,
    make_linear,
    make_multiplicative_noise,
    make_parabola,
    make_sine,
    make_spiral,
    make_subspace,
)

__all__ = [
    "load_auto_mpg",
    "load_chickenpox",
    "load_heart_failure",
    "load_penguins",
    "load_sachs",
    "make_checkerboard",
    "make_circle",
    "make_cross",
    "make_gaussian_sign",
    "make_independent",
    "make_linear",
    "make_multiplicative_noise",
    "make_parabola",
    "make_sine",
    "make_spiral",
    "make_subspace",
]
