"""Which columns differ between samples, and how: screening against the sample's label.

Screening's smooth kernel is slow to see a change in one exact value, such as a code for
"unknown" or a new category, and is blind to one between columns. So it also screens
columns that are derived for those:

=========  ===========================================================================
missing    For each column, a flag for its missing values
one value  For each column, a flag for the value whose share differs most
links      Products of the pairs of columns whose correlation differs most
=========  ===========================================================================

The last two are picked from many by looking at the labels, so their p-values are
multiplied by the number of candidates (Bonferroni).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr, xlogy

from .._effect.links import level_name
from .._input.columns import Columns
from .._input.encoding import fill_gaps, ranks
from .._input.missing import n_missing
from .._input.samples import Samples
from .._null.asymptotic import pvalue_from_log
from .._null.multiplicity import corrected
from .._utils.arrays import Array
from .._views.shapes import tamed
from .evidence import Evidence

# Of a column's level: for itself, its missing values and its one value; if it is a
# number, and if it is a category, whose rare levels the kernel hardly sees.
_SHARES = np.array([[0.65, 0.4], [0.1, 0.1], [0.25, 0.5]])
_FEWEST_ROWS_OF_A_VALUE = 8  # fewer, all in one of two samples, have a chance of 0.016
_SHARE_OF_THE_ENDS = 0.5  # among a number's values: codes such as -999 lie at its ends
_LEAST_SHARE_OF_A_LEVEL = 0.05  # of the rows, in a link; rarer ones give noise
_MOST_LEVELS_OF_LINKS, _N_LINKS = 4, 3
_MOST_FEATURES_OF_LINKS = 2000  # their matrix of products has four million cells
# Of what a column explains of the label. A flag that explains this much is the change.
_MOST_OF_A_CHANGE = 0.6
_LEAST_SHARE_OF_A_SHIFT = 0.25  # the same for the mean ranks

Screen = Callable[[Columns], Evidence]  # of some columns against the label


class _Derived(NamedTuple):
    """One more column to screen."""

    kind: int  # its row of ``_SHARES``; 0 for a link
    columns: tuple[int, ...]  # that it comes from
    values: Array
    n_candidates: float = 1.0
    words: str = ""  # what it means, or else a template for the sample that has more


@dataclass(frozen=True, eq=False)
class Changes:
    by_column: dict[str, Any]
    log_pvalue: float  # of any column's differing, by Simes' rule
    link: tuple[int, ...]  # the columns whose link differs most clearly, if any
    log_pvalue_of_link: float

    @classmethod
    def of(
        cls, samples: Samples, screen: Screen, alpha: float, min_effect: float, n: float
    ) -> Changes:
        """``n`` is the number of independent rows that the smallest sample is worth."""
        table, own = samples.table, screen(samples.table)
        derived = _derived_columns(samples)
        theirs = Evidence.blank(0)
        if derived:
            values = np.array([each.values for each in derived], np.float32).T
            theirs = screen(Columns.of_numbers(values))
        adjusted = theirs.log_pvalues + np.log([each.n_candidates for each in derived])
        logs = np.full((len(_SHARES), table.width), np.inf)
        logs[0], words = own.log_pvalues, _words_for(samples, own, alpha)
        explained = _MOST_OF_A_CHANGE * own.explained
        link: tuple[int, ...] = ()
        log_of_link = 0.0
        for place, each in enumerate(derived):
            if not each.kind:
                size = _log_pvalue_of_size(theirs.effect_sizes[place], min_effect, n)
                if (value := max(adjusted[place], size)) < log_of_link:
                    link, log_of_link = each.columns, value
                continue
            (column,) = each.columns
            is_clearest = adjusted[place] < logs[:, column].min()
            logs[each.kind, column] = adjusted[place]
            if is_clearest or theirs.explained[place] > explained[column]:
                words[column] = each.words.format(theirs.directions[place])
                explained[column] = theirs.explained[place]
        shares = _SHARES[:, table.categorical.astype(int)]
        shares /= (shares * np.isfinite(logs)).sum(axis=0)
        logs = (logs - np.log(shares)).min(axis=0).clip(max=0)
        logs = np.maximum(logs, _log_pvalue_of_size(own.effect_sizes, min_effect, n))
        qvalues = corrected(pvalues := pvalue_from_log(logs), "fdr")
        by_column = {
            "name": np.fromiter(table.names(range(table.width)), object),
            "effect_size": own.effect_sizes,
            "pvalue": pvalues,
            "qvalue": qvalues,
            "change": np.where(qvalues <= alpha, words, ""),
        }
        return cls(by_column, float(np.log(qvalues.min())), link, float(log_of_link))


def _log_pvalue_of_size(sizes: Any, min_effect: float, n: float) -> Any:
    """Against the hypothesis that an effect size is at most ``min_effect``.

    Its root is like a correlation with the label. That has a standard error of at most
    ``1 / sqrt(2 n)``, where the smallest sample has n rows.
    """
    if not min_effect:
        return np.full(np.shape(sizes), -np.inf)
    return log_ndtr((np.sqrt(min_effect) - np.sqrt(sizes)) * np.sqrt(2 * n))


def _words_for(samples: Samples, evidence: Evidence, alpha: float) -> Array:
    """From screening's directions, which name the sample in which a column is high."""
    words, is_plain = [], all(each is None for each in samples.design.values())
    for column, direction in enumerate(evidence.directions):
        sample, _, level = direction.partition(" where ")
        if level in ("missing", "present"):
            more = "more" if level == "missing" else "fewer"
            words.append(f"{more} missing values in sample {sample}")
        elif level:
            words.append(f"category {level!r} is more common in sample {sample}")
        elif sample.isdigit():
            words.append(f"higher level in sample {sample}")
        elif is_plain and evidence.log_pvalues[column] < np.log(alpha):
            explained = evidence.explained[column]
            words.append(_words_for_ranks(samples, column, direction, explained))
        else:
            words.append("another spread" if direction == "spread" else "another shape")
    return np.array(words, object)


def _words_for_ranks(
    samples: Samples, column: int, direction: str, explained: float
) -> str:
    """For a number in which screening saw a spread or a bend. A shift of a skewed one
    shows most at its sharp end, like a bend, but is still a shift."""
    places = ranks(samples.table.column(column)[:, None])[:, 0] - 0.5
    codes, places = samples.codes[places == places], places[places == places]
    sizes = np.bincount(codes).clip(1)
    means, squares = (np.bincount(codes, each) / sizes for each in (places, places**2))
    if direction == "spread":
        return f"wider spread in sample {(squares - means**2).argmax() + 1}"
    share = sizes @ means**2 / (sizes @ squares + 1e-30) / (len(sizes) - 1 or 1)
    if share > _LEAST_SHARE_OF_A_SHIFT * explained:
        return f"higher level in sample {means.argmax() + 1}"
    return "another shape"


def _by_sample(samples: Samples, values: Array) -> list[Array]:
    return np.split(values, np.bincount(samples.codes).cumsum()[:-1])


def _derived_columns(samples: Samples) -> list[_Derived]:
    table, more = samples.table, "more missing values in sample {}"
    missing = [
        _Derived(1, (column,), np.isnan(table.column(column)), 1, more)
        for column in np.flatnonzero(n_missing(table)).tolist() * samples.counts_missing
    ]
    values = (_oddest_value(samples, column) for column in range(table.width))
    return [*missing, *filter(None, values), *_oddest_links(samples)]


def _oddest_value(samples: Samples, column: int) -> _Derived | None:
    """The value whose counts in the samples are least likely by the G-test, allowing
    for its share of the level. A category's rare levels together are one more."""
    table, values = samples.table, samples.table.column(column)
    is_category, is_missing = table.categorical[column], np.isnan(values)
    distinct, totals = np.unique_counts(values[~is_missing])
    is_common = totals >= _FEWEST_ROWS_OF_A_VALUE
    if len(distinct) <= 2 - is_category or not (is_common.any() or is_category):
        return None
    candidates, counts, sizes = distinct[is_common], [], []
    for own in map(np.sort, _by_sample(samples, values)):
        found = own.searchsorted(candidates, "right") - own.searchsorted(candidates)
        sizes.append(own.searchsorted(np.inf))
        counts.append(
            np.append(found, sizes[-1] - found.sum()) if is_category else found
        )
    cells = np.array(counts)
    expected = np.outer(sizes, cells.sum(axis=0)) / sum(sizes)
    deviances = xlogy(cells, cells / expected.clip(1e-9)).sum(axis=0)
    # The column itself shows a change in a common value, so rare ones get more.
    shares = cells.sum(axis=0).clip(_FEWEST_ROWS_OF_A_VALUE) ** -0.5
    shares /= shares.sum()
    if not is_category and (is_end := np.isin(candidates, distinct[[0, -1]])).any():
        shares += _SHARE_OF_THE_ENDS * (is_end / is_end.sum() - shares)
    best = int((deviances + np.log(shares)).argmax())
    if best == len(candidates):
        flags = np.isin(values, distinct[~is_common])
        words = "more rare or new categories in sample {}"
    else:
        flags = values == candidates[best]
        name = level_name(table, column, candidates[best], "'")
        words = _words_for_value(name, is_category, cells[:, best])
    if is_missing.any() and not samples.counts_missing:
        flags = np.where(is_missing, np.nan, flags)
    return _Derived(2, (column,), flags, 1 / shares[best], words)


def _words_for_value(name: str, is_category: bool, counts: Array) -> str:
    name = name.replace("{", "{{").replace("}", "}}")
    if not is_category:
        return f"another shape: the value {name} is more common in sample {{}}"
    if not counts[0]:
        return f"new category {name} in sample {counts.argmax() + 1}"
    if not counts.all():
        return f"lost category {name} in sample {counts.argmin() + 1}"
    return f"category {name} is more common in sample {{}}"


def _link_features(table: Columns) -> tuple[Array, Array]:
    """Each number's winsorised values, and flags for each category's commonest levels,
    as centred (features, rows); and each one's column."""
    features, owners = [], []
    for column in range(table.width):
        values = table.column(column)
        if table.categorical[column]:
            levels, counts = np.unique_counts(values[~np.isnan(values)])
            most = min(len(levels) - 1, _MOST_LEVELS_OF_LINKS)
            commonest = np.argsort(-counts, kind="stable")[:most]
            is_common = counts[commonest] >= _LEAST_SHARE_OF_A_LEVEL * len(values)
            own = values == levels[commonest[is_common], None]
        else:
            own = tamed(fill_gaps(values[:, None], is_ranked=False)).T
        features += list(np.float32(own - own.mean(axis=1, keepdims=True)))
        owners += [column] * len(own)
        if len(owners) >= _MOST_FEATURES_OF_LINKS:
            break
    return np.reshape(features, (-1, len(table))), np.array(owners)


def _oddest_links(samples: Samples) -> list[_Derived]:
    """The products of features whose correlations differ most between the samples."""
    if samples.table.width < 2:
        return []
    features, owners = _link_features(samples.table)
    if not (n_pairs := int((is_pair := owners[:, None] < owners).sum())):
        return []
    sizes, by_sample = np.bincount(samples.codes), []
    for own in _by_sample(samples, features.T):
        means = own.mean(axis=0)
        covariances = own.T @ own / len(own) - np.outer(means, means)
        spreads = np.sqrt(covariances.diagonal().clip(1e-6))
        by_sample.append(covariances / np.outer(spreads, spreads))
    pooled = np.average(by_sample, axis=0, weights=sizes)
    squares = np.average(np.square(by_sample - pooled), axis=0, weights=sizes)
    # A product of two normal scores has a variance of 1 + their squared correlation.
    merits = np.where(is_pair, squares / (1 + pooled**2), -1).ravel().round(7)
    best = np.argsort(-merits, kind="stable")[: min(_N_LINKS, n_pairs)]
    return [
        _Derived(0, (owners[a], owners[b]), features[a] * features[b], n_pairs)
        for a, b in zip(*np.unravel_index(best, is_pair.shape), strict=True)
    ]
