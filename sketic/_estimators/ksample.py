"""Whether some samples differ, and in which columns."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._effect.findings import MOST_COLUMNS, NO_EVIDENCE, name_of
from .._input.columns import Columns
from .._input.encoding import row_codes
from .._input.samples import Samples
from .._input.study import Study
from .._null.asymptotic import pvalue_from_log
from .._screening.changes import Changes
from .._screening.evidence import Evidence
from .._screening.scoring import TOL, Scorer
from .._utils import limits
from .._utils.arrays import Array
from .._utils.checks import Seed, draw_seed, is_number
from .._utils.docs import documented
from .._utils.parallel import Workers
from .._utils.progress import Verbose, watched
from .functions import independence_test
from .reading import read_for_screening
from .result import ETICResult

# Of the level: for the test of all the columns together, for the columns one by one,
# and for the links between them. The first overlaps both of the others.
_SHARES = np.array([0.8, 0.1, 0.1])
_FEWEST_ROWS_TOGETHER = 2000  # of each sample, in the test of all the columns together


@documented
def ksample_test(
    *samples: Any,
    given: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    min_effect: float = 0,
    nan_policy: str = "value",
    null: str = "auto",
    n_permutations: int = 999,
    early_stopping: bool | str = "auto",
    alpha: float = 0.05,
    tests: Any = None,
    param_grid: Any = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: Verbose = "auto",
) -> ETICResult:
    """Test whether two or more samples have one distribution, and say what differs.

    It runs :func:`independence_test` on the stacked rows against the number of their
    sample, which counts from 1, and screens each column against that number. See
    :doc:`/comparing`.

    Parameters
    ----------
    *samples : array-like, Series or DataFrame
        One for each group, with any number of rows. Frames' columns are paired by name.
        One that a sample lacks, or that changed type, is left out with a warning.
    given : list of str or int, default=None
        Columns to allow for: only what differs beyond a change in them counts.
    groups, sample_weight : str or int, default=None
        The column of each row's cluster, and of its survey weight, as in
        :class:`ConditionalTest`. Like ``given``, each can instead be a list with an
        array for each sample.
    min_effect : float, default=0
        Above 0, the p-values test whether an effect size exceeds this. On very many
        rows that keeps trivial differences from being flagged.
    nan_policy : {"value", "omit", "raise"}, default="value"
        By default a missing value is a value of its own, so samples that lack different
        shares differ. ``"omit"`` tests the rows that are complete.
    null, n_permutations, early_stopping, tests, param_grid
        As in :class:`AdaptiveTest`. With ``null="permutation"``, ``tests`` or
        ``param_grid``, the overall p-value is that test's alone, on all the rows.
    alpha : float, default=0.05
        The level of the critical value, and the false discovery rate of the columns
        that are said to differ.
    {random_state, workers}

    Returns
    -------
    ETICResult
        With the overall ``statistic`` and ``pvalue``, as in SciPy. Its ``by_column``,
        ready for ``pandas.DataFrame``, has each column's ``name``, ``effect_size``,
        ``pvalue``, ``qvalue``, and ``change`` in words where that is at most ``alpha``.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import ksample_test
    >>> rng = np.random.default_rng(0)
    >>> before, after = rng.normal(size=(80, 2)), rng.normal(0, [1, 3], (50, 2))
    >>> result = ksample_test(before, after, random_state=0)
    >>> result.pvalue < 0.001, result.by_column["change"].tolist()
    (True, ['', 'wider spread in sample 2'])
    """
    options: dict[str, Any] = {
        "nan_policy": nan_policy,
        "null": null,
        "n_permutations": n_permutations,
        "early_stopping": early_stopping,
        "alpha": alpha,
        "tests": tests,
        "param_grid": param_grid,
        "random_state": (seed := draw_seed(random_state)),
        "n_jobs": n_jobs,
        "verbose": verbose,
    }
    if not (is_number(min_effect) and 0 <= min_effect < 1):
        raise ValueError(f"min_effect must be a number in [0, 1); got {min_effect!r}.")
    design = {"given": given, "groups": groups, "sample_weight": sample_weight}
    data = Samples.read(samples, nan_policy, **design)
    is_alone = null == "permutation" or tests is not None or bool(param_grid)
    # The test of all the columns together runs the guards on the rows.
    study = read_for_screening(
        data.table,
        data.label,
        data.design,
        nan_policy,
        is_ranked=True,
        assume="nothing",
    )
    part = data if is_alone else data.take_rows(_rows_to_test_together(data, seed))
    named = dict.fromkeys(("bandwidth_x", "bandwidth_y"), "auto") | {
        "marginals": "rank",
        "rank_by": "evidence",
        "nan_policy": nan_policy,
        "tol": TOL,
    }
    scorer = Scorer(named, "classes", "", seed, Workers(n_jobs), will_describe=True)

    def screen(table: Columns) -> Evidence:
        return scorer(study.with_table(table.take_rows(study.rows)))[0]

    with watched(verbose):
        together: Any = independence_test(
            part.table, part.label, **part.design, **options
        )
        changes = Changes.of(data, screen, alpha, min_effect, _smallest_sample(study))
    result = _with_columns(together, data, changes)
    is_whole = len(part.table) == len(data.table)
    if not min_effect and (is_alone or (is_whole and data.table.width == 1)):
        return _with_finding(result, data, changes)
    logs = np.array(
        [np.log(together.pvalue), changes.log_pvalue, changes.log_pvalue_of_link]
    )
    shares = _SHARES * [not min_effect, 1, data.table.width > 1]
    logs = logs[shares > 0] - np.log(shares[shares > 0] / shares.sum())
    log_pvalue = min(float(logs.min()), 0.0)  # Bonferroni's rule
    remark = f"{together._remark}, and each column's own"
    if not is_whole:
        remark = f", on {together.n_samples:,} rows, and each column's own on all"
    if min_effect:
        remark = f", of effect sizes over {min_effect:g}"
    result = replace(
        result,
        null="asymptotic" if min_effect else together.null,
        statistic=float(log_pvalue / -np.log(10)) + 0.0,
        statistic_name="-log10 p",
        pvalue=float(pvalue_from_log(log_pvalue)),
        critical_value=float(-np.log10(alpha)),
        null_distribution=None,
        n_samples=together.n_samples if is_whole else study.survey.n,
        n_omitted=together.n_omitted if is_whole else study.n_omitted,
        _remark=remark,
    )
    return _with_finding(result, data, changes)


def _smallest_sample(study: Study) -> float:
    """The fewest independent rows that a sample is worth: Kish's effective number of
    its rows, or of its clusters."""
    survey, labels = study.survey, study.target.values[:, 0]
    weights = survey.weighted(np.ones(survey.n), 1)
    totals = (
        np.bincount(survey.units, weights * (labels == c)) for c in np.unique(labels)
    )
    return min(float(each.sum() ** 2 / (each @ each)) for each in totals)


def _rows_to_test_together(data: Samples, seed: int) -> Array | slice:
    """All, or on large tables a random part that their order does not change."""
    table, codes, rng = data.table, data.codes, np.random.default_rng(seed)
    sizes = np.bincount(codes)
    share = limits.MOST_CELLS_TO_COMPARE_TOGETHER / table.width / len(table)
    counts = np.maximum(share * sizes, _FEWEST_ROWS_TOGETHER).astype(int)
    if (counts >= sizes).all():
        return slice(None)
    if (groups := data.design["groups"]) is not None:
        clusters = row_codes(groups.values)
        least = min(_FEWEST_ROWS_TOGETHER, sizes.min()) / (clusters.max() + 1)
        is_drawn = rng.random(clusters.max() + 1) < max((counts / sizes).max(), least)
        return np.flatnonzero(is_drawn[clusters])
    # A random mix of the columns sorts the rows by their values alone.
    keys = (
        np.nan_to_num(table.values, nan=-1)
        if isinstance(table.values, np.ndarray)
        else table.values
    )
    order = np.lexsort((keys @ rng.normal(size=table.width), codes))
    drawn = [
        rng.choice(rows, min(count, len(rows)), replace=False)
        for rows, count in zip(
            np.split(order, sizes.cumsum()[:-1]), counts, strict=True
        )
    ]
    return np.sort(np.concatenate(drawn))


def _with_columns(result: ETICResult, data: Samples, changes: Changes) -> ETICResult:
    """With ``by_column``, and the summary's lines on it."""
    table, lines = changes.by_column, {}
    if data.table.width > 1:
        found = np.flatnonzero(table["change"] != "")
        lines["columns"] = f"{len(found)} of {data.table.width} differ"
        found = found[np.argsort(-table["effect_size"][found], kind="stable")]
        for column in found[:MOST_COLUMNS]:
            lines[f"  {table['name'][column]}"] = table["change"][column]
    if data.unpaired:
        lines["not compared"] = "; ".join(data.unpaired)
    return replace(
        result, _by_column=table, _details=tuple(lines.items()), _title="ksample_test"
    )


def _with_finding(result: ETICResult, data: Samples, changes: Changes) -> ETICResult:
    table, pvalue = changes.by_column, result.pvalue or 1
    found = np.flatnonzero(table["change"] != "")
    if pvalue > result.alpha:
        finding = "no evidence of a difference" + " overall" * bool(len(found))
    elif len(found):
        column = int(found[table["effect_size"][found].argmax()])
        finding = f"{name_of(data.table, [column])}: {table['change'][column]}"
    elif data.table.width == 1:
        is_plain = result.finding not in (None, NO_EVIDENCE)
        finding = str(result.finding) if is_plain else "the samples differ"
    elif changes.log_pvalue_of_link <= np.log(result.alpha):
        names = " and ".join(name_of(data.table, [column]) for column in changes.link)
        finding = f"no single column differs, but the link between {names} does"
    else:
        finding = (
            "no single column differs: the change lies between columns, or is spread "
            "over many"
        )
    return replace(result, finding=finding)
