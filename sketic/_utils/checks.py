"""Checks of single options, whose errors name the option."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

Seed = int | np.random.RandomState | np.random.Generator | None


def is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def is_word(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value in words


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not is_word(value, *choices):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")


def check_positive(name: str, value: Any, *, below: float = np.inf) -> None:
    if not (is_number(value) and 0 < value < below):
        limit = "" if below == np.inf else f" and below {below:g}"
        raise ValueError(
            f"{name} must be a finite number above 0{limit}; got {value!r}."
        )


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not (is_integer(value) and value >= least):
        raise ValueError(
            f"{name} must be an integer of at least {least}; got {value!r}."
        )


def checked_scale(name: str, value: Any) -> float | None:
    """A scale as a number, or None for the median."""
    if is_word(value, "median"):
        return None
    check_positive(f"{name}, unless it is 'median',", value)
    return float(value)


def draw_seed(random_state: Seed) -> int:
    """One integer from which every later draw is derived."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    try:
        return int(check_random_state(random_state).randint(2**31 - 1))
    except ValueError as error:
        raise ValueError(
            "random_state must be None, an integer from 0 to 2**32 - 1, a RandomState "
            f"or a Generator; got {random_state!r}."
        ) from error
