"""The exact null of two discrete variables: every table with their margins."""

import numpy as np
from scipy.special import gammaln

from .._utils.arrays import Array


def most_tables(rows: Array, columns: Array) -> float:
    """A bound on their number: the ways to share out each margin but the largest."""
    sides = [np.sort(counts[counts > 0]) for counts in (rows, columns)]
    logs = [
        gammaln(one[:-1] + len(other)) - gammaln(one[:-1] + 1) - gammaln(len(other))
        for one, other in (sides, sides[::-1])
    ]
    return float(np.exp(min(logs[0].sum(), logs[1].sum(), 50)))


def all_tables(rows: Array, columns: Array) -> tuple[Array, Array]:
    """Every table of counts with these margins, and its log probability."""
    if len(rows[rows > 0]) > len(columns[columns > 0]):
        tables, logs = all_tables(columns, rows)
        return tables.mT, logs
    tables = np.zeros((1, len(rows), len(columns)), np.intp)
    # The largest row holds what is left of each column.
    last = rows.argmax()
    tables[0, last] = columns
    for row in np.flatnonzero((rows > 0) & (np.arange(len(rows)) != last)):
        for column in np.flatnonzero(columns):
            wanted = rows[row] - tables[:, row].sum(axis=1)
            least = np.maximum(wanted - tables[:, last, column + 1 :].sum(axis=1), 0)
            choices = np.minimum(wanted, tables[:, last, column]) - least + 1
            tables = tables.repeat(choices, axis=0)
            offsets = least + choices - choices.cumsum()
            cell = np.arange(len(tables)) + offsets.repeat(choices)
            tables[:, row, column] = cell
            tables[:, last, column] -= cell
    logs = -gammaln(tables + 1).sum(axis=(1, 2))
    return tables, logs - np.logaddexp.reduce(logs)
