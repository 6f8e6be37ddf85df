"""Text that holds numbers."""

import re
import warnings
from collections import Counter
from typing import Any

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_QUANTITY = re.compile(r"^\W*\d|\d[.,]\d")  # unlike "row 12"
_LEAST_SHARE = 0.9  # of the cells; the rest are then codes for a gap
_MOST_LABELS = 10  # so few are told apart whatever their order
_FEWEST_CELLS_TO_WARN = 20


def parsed(counts: Counter) -> dict[Any, float] | None:
    """The items that are numbers, if nearly all cells hold one."""
    numbers, allowed = {}, (1 - _LEAST_SHARE) * counts.total()
    for item, count in counts.items():
        if _NUMBER.fullmatch(
            text := item.decode("latin1") if isinstance(item, bytes) else str(item)
        ):
            numbers[item] = float(text)
        elif (allowed := allowed - count) < -1e-9:
            return None
    return (
        numbers if len(numbers) == len(counts) or len(numbers) > _MOST_LABELS else None
    )


def may_be_labels(numbers: dict[Any, float], counts: Counter) -> bool:
    """Whole numbers as text, each in several cells, are often codes."""
    if len(numbers) <= _MOST_LABELS:
        return True
    is_text = all(isinstance(item, str | bytes) for item in numbers)
    is_whole = all(value.is_integer() for value in numbers.values())
    return is_text and is_whole and len(numbers) == len(counts) <= counts.total() / 2


def warn_if_unparsed(counts: Counter, name: str) -> None:
    """Mostly distinct text says nothing as a category, but its digits might."""
    if not 2 * len(counts) > counts.total() >= _FEWEST_CELLS_TO_WARN:
        return
    texts = [item for item in counts if isinstance(item, str)]
    # A name and a number in each row is an identifier, and rightly scores 0.
    pattern = _QUANTITY if len(counts) == counts.total() else re.compile(r"\d")
    if 2 * len(found := list(filter(pattern.search, texts))) > len(counts):
        warnings.warn(
            f"{name} holds mostly distinct text with digits, such as {found[0]!r}. As "
            "a category it can show almost nothing. Parse it into numbers or dates, or "
            "drop it if it is an identifier.",
            UserWarning,
            stacklevel=2,
        )
