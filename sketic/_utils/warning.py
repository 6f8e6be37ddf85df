"""Warnings that point at the user's own line."""

import warnings
from os import sep
from pathlib import Path

_PACKAGE = f"{Path(__file__).parents[1]}{sep}"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE,))
