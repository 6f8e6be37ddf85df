"""Text that holds numbers, and warnings of text that may be misread."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from .._utils.warning import warn

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_QUANTITY = re.compile(r"^\W*\d|\d[.,]\d")  # unlike "row 12"
_DIGIT = re.compile(r"\d")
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
    """Of a category whose labels look like numbers or dates: it loses their order."""
    if counts.total() < _FEWEST_CELLS_TO_WARN:
        return
    # A name and a number in each row is an identifier, and rightly scores 0. In labels
    # that repeat only now and then, any digit hints at a date or a quantity.
    is_mostly_distinct = counts.total() > len(counts) > counts.total() / 2
    pattern = _DIGIT if is_mostly_distinct else _QUANTITY
    texts = [item for item in counts if isinstance(item, str)]
    found = list(filter(pattern.search, texts))
    if len(found) > _MOST_LABELS and 2 * sum(counts[t] for t in found) > counts.total():
        # Quote what kept the column from being read as numbers.
        unread = [text for text in texts if not _NUMBER.fullmatch(text)] or found
        _warn(
            f"{name} holds text with digits, but cells such as "
            f"{max(unread, key=counts.__getitem__)!r} are no plain numbers. It is read "
            "as a category, which can hide a dependence. Parse it into numbers or "
            "dates, give it the dtype 'category', or drop it if it is an identifier."
        )


def warn_if_dropped(unread: Iterable[Any], name: str) -> None:
    """Of cells among numbers that count as missing, although they hold digits."""
    texts = (item for item in unread if isinstance(item, str))
    if found := sorted(filter(_DIGIT.search, texts)):
        _warn(
            f"{name} holds numbers as text, but cells such as {found[0]!r} are no "
            "plain numbers, and count as missing. Parse the column into numbers."
        )


def warn_if_respelt(samples: list[Any], name: str) -> None:
    """Of a label that two samples write in different case, or with other spaces."""
    spellings: dict[str, dict[int, set[str]]] = {}
    for number, cells in enumerate(samples):
        for label in {cell for cell in cells.tolist() if isinstance(cell, str)}:
            by_sample = spellings.setdefault("".join(label.casefold().split()), {})
            by_sample.setdefault(number, set()).add(label)
    for _, by_sample in sorted(spellings.items()):
        if not set.intersection(*by_sample.values()):
            first, *_, last = sorted(set.union(*by_sample.values()))
            _warn(
                f"In {name}, one sample has the label {first!r} where another has "
                f"{last!r}. They count as different. Spell them alike."
            )
            return


def _warn(message: str) -> None:
    warn(message)
