"""Five small public tables, which come with the package."""

import csv
import inspect
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._input.censoring import censored
from .._utils.arrays import Array
from .._utils.docs import documented


def _read(name: str) -> dict[str, Array]:
    text = (files(__package__) / "data" / f"{name}.csv").read_text("utf-8")
    columns = zip(*csv.reader(text.splitlines()), strict=True)
    return {label: _parsed(cells) for label, *cells in columns}


def _parsed(cells: list[str]) -> Array:
    if any(cell[:1].isalpha() for cell in cells):
        return np.array([cell or None for cell in cells], object)
    return np.array([cell or "nan" for cell in cells], float)


def _load(
    loader: Callable, target: str | None, as_frame: bool, others: tuple = ()
) -> Bunch:
    """``others`` names any more columns that are not features."""
    columns = _read(loader.__name__.removeprefix("load_"))
    names = [name for name in columns if name not in (target, *others)]
    bunch = Bunch(feature_names=names, frame=None, DESCR=inspect.getdoc(loader))
    table: Any = columns
    if as_frame:
        import pandas as pd

        table = bunch.frame = pd.DataFrame(columns)
    bunch.data = table[names] if as_frame else np.column_stack([*map(table.get, names)])
    if target:
        bunch.target = table[target]
    return bunch


@documented
def load_penguins(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """The island, sex and four measurements of 344 penguins; the target is the species.

    Two birds lack their measurements, and eleven their sex.

    Parameters
    ----------
    {return_X_y, as_frame, returns_bunch}

    References
    ----------
    K. Gorman, T. Williams and W. Fraser (2014), Palmer Station LTER. Published by
    A. Horst, A. Hill and K. Gorman (2020) as palmerpenguins, under CC0.

    Examples
    --------
    >>> from sketic.datasets import load_penguins
    >>> load_penguins().feature_names[:3]
    ['island', 'bill_length_mm', 'bill_depth_mm']
    """
    bunch = _load(load_penguins, "species", as_frame)
    return (bunch.data, bunch.target) if return_X_y else bunch


@documented
def load_auto_mpg(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Seven facts about 392 cars of 1970 to 1982; the target is miles per gallon.

    The rows are in the order of the model year. ``acceleration`` is in seconds, and
    ``origin`` is a code from 1 to 3.

    Parameters
    ----------
    {return_X_y, as_frame, returns_bunch}

    References
    ----------
    R. Quinlan (1993), `Auto MPG <https://archive.ics.uci.edu/dataset/9/auto+mpg>`_, UCI
    Machine Learning Repository, from StatLib; under `CC BY 4.0
    <https://creativecommons.org/licenses/by/4.0/>`_. This copy is from the collection
    cmu-phil/example-causal-datasets. It lacks the cars' names and the six cars of
    unknown horsepower, and has commas for tabs.

    Examples
    --------
    >>> from sketic.datasets import load_auto_mpg
    >>> X, y = load_auto_mpg(return_X_y=True)
    >>> X.shape
    (392, 7)
    """
    bunch = _load(load_auto_mpg, "mpg", as_frame)
    return (bunch.data, bunch.target) if return_X_y else bunch


@documented
def load_heart_failure(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Eleven facts about 299 patients with heart failure; the target is their survival.

    The target is :func:`~sketic.censored`, and has the days of follow-up. 96 patients
    died. The rows are in the order of those days, so shuffle them in any search.

    Parameters
    ----------
    {return_X_y, as_frame, returns_bunch}

    References
    ----------
    T. Ahmad, A. Munir, S. Bhatti, M. Aftab and M. Raza (2017). Published by D. Chicco
    and G. Jurman (2020) as Heart Failure Clinical Records, UCI Machine Learning
    Repository; under `CC BY 4.0 <https://creativecommons.org/licenses/by/4.0/>`_. This
    copy is from KadirOrcunAltunel/HeartFailureAnalysis, with the names in lower case.

    Examples
    --------
    >>> from sketic.datasets import load_heart_failure
    >>> X, y = load_heart_failure(return_X_y=True)
    >>> X.shape, int(y["event"].sum())
    ((299, 11), 96)
    """
    outcomes = "time", "death_event"
    bunch = _load(load_heart_failure, None, as_frame, outcomes)
    bunch.target = censored(*map(_read("heart_failure").get, outcomes))
    return (bunch.data, bunch.target) if return_X_y else bunch


@documented
def load_chickenpox(*, as_frame: bool = False) -> Bunch:
    """Cases of chickenpox in 522 weeks running, for Hungary's 19 counties and Budapest.

    Parameters
    ----------
    {as_frame, returns_bunch}

    References
    ----------
    B. Rozemberczki, P. Scherer, O. Kiss, R. Sarkar and T. Ferenci (2021), `Hungarian
    Chickenpox Cases
    <https://archive.ics.uci.edu/dataset/580/hungarian+chickenpox+cases>`_, UCI Machine
    Learning Repository; under `CC BY 4.0
    <https://creativecommons.org/licenses/by/4.0/>`_. This copy is from the collection
    cmu-phil/example-causal-datasets. It lacks the dates, and has commas for tabs.

    Examples
    --------
    >>> from sketic.datasets import load_chickenpox
    >>> load_chickenpox().data.shape
    (522, 20)
    """
    return _load(load_chickenpox, None, as_frame)


@documented
def load_sachs(*, as_frame: bool = False) -> Bunch:
    """The levels of 11 signalling molecules in 853 single cells, in one condition.

    The result also has ``edges``: the 20 accepted links, as pairs of cause and effect.

    Parameters
    ----------
    {as_frame, returns_bunch}

    References
    ----------
    K. Sachs, O. Perez, D. Pe'er, D. Lauffenburger and G. Nolan (2005). These are the
    first rows of the copy in the CC0 collection cmu-phil/example-causal-datasets.

    Examples
    --------
    >>> from sketic.datasets import load_sachs
    >>> load_sachs().edges[0]
    ('erk', 'akt')
    """
    bunch = _load(load_sachs, None, as_frame)
    bunch.edges = list(zip(*_read("sachs_edges").values(), strict=True))
    return bunch
