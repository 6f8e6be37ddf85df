"""What the tests on residuals share: their p-value and their findings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri_exp

from .._effect.features import Features
from .._effect.findings import (
    MOST_COLUMNS,
    NO_EVIDENCE,
    sentence,
    slope_sentence,
    vague_sentence,
)
from .._etic.effect_size import Effect
from .._input.columns import Columns
from .._null.asymptotic import pvalue_from_log
from .._residuals.adjusted import Side
from .._residuals.residual_pairs import Comparison, Finding
from .._utils.warning import warn
from .result import ETICResult, Verdict

_CLEAR_LOG_PVALUE = -3  # about 0.05: a column after the best must reach it to be named


def z_score(comparison: Comparison | None) -> float:
    """The normal score of the p-value, which has no floor."""
    return float(-ndtri_exp(min(comparison.log_pvalue, -1e-3))) if comparison else 0.0


def asymptotic_result(
    comparison: Comparison | None, alpha: float, effect: Effect, **words: Any
) -> ETICResult:
    """``words`` has the finding, the details and the table of results."""
    log_pvalue = comparison.log_pvalue if comparison else 0.0
    pvalue, critical = float(pvalue_from_log(log_pvalue)), float(-np.log10(alpha))
    verdict, statistic = (
        Verdict(pvalue, critical, "asymptotic"),
        log_pvalue / -np.log(10),
    )
    return ETICResult._of(statistic, "-log10 p", "residuals", verdict, effect, **words)


def determined_names(sides: list[Side], tables: Any) -> list[str]:
    """The sides of which nothing is left, or else their columns."""
    return [
        name
        for side, table in zip(sides, tables, strict=True)
        if len(side.determined)
        for name in (
            map(table.describe, side.determined)
            if side.batches or table.width == 1
            else [table.name]
        )
    ]


def warn_determined(cause: str, names: list[str], is_void: bool) -> str:
    """The finding, if nothing is left to test."""
    if not names:
        return ""
    text = f"{cause} {', '.join(names[:MOST_COLUMNS])}"
    effect = (
        "Nothing is left to test, so p = 1." if is_void else "The test uses the rest."
    )
    warn(f"{text}. {effect}")
    return text if is_void else ""


def describe(
    finding: Finding,
    sides: list[Side],
    tables: Sequence[Columns],
    rows: Sequence[Any] = (slice(None), slice(None)),
) -> str:
    """What two views of residuals show, on the rows of each side that are paired."""
    columns = [[column] for column in finding.columns] if finding.columns else [[], []]
    if "turning" in finding.pair:
        return slope_sentence(tables, columns, "changes with given")
    seen: list[Features] = []
    for side, view, named, own in zip(sides, finding.pair, columns, rows, strict=True):
        features = side.features(view)
        features = features.take(np.isin(features.columns, named or features.columns))
        seen.append(features.take_rows(own))
    return sentence(tables, *seen) or vague_sentence(tables)


def pair_results(
    comparison: Comparison | None,
    sides: list[Side],
    tables: Sequence[Columns],
    alpha: float,
    ending: str,
) -> dict[str, Any]:
    """One row for each pair of views, the best first. ``ending`` ends each finding."""
    names = "test", "finding", "columns_x", "columns_y", "statistic", "pvalue"
    results: dict[str, Any] = {name: [] for name in names}
    if comparison is None:
        return results
    logs = comparison.adjusted[:, 0]
    places: list[Any] = [finding.columns for finding in comparison.findings]
    by_pair: dict[tuple[str, str], list[int]] = {}
    statistics = (np.log(comparison.weights) - comparison.logs[:, 0]) / np.log(10)
    for row in np.argsort(-statistics).tolist():
        by_pair.setdefault(comparison.findings[row].pair, []).append(row)
    for pair, rows in by_pair.items():
        single = [row for row in rows if places[row]][:MOST_COLUMNS]
        leading = [r for r in single if r == single[0] or logs[r] < _CLEAR_LOG_PVALUE]
        pvalue, finding = pvalue_from_log(logs[rows[0]]), NO_EVIDENCE
        if pvalue <= alpha:
            finding = describe(comparison.findings[rows[0]], sides, tables)
            finding += ending * ("turning" not in pair)
        results["test"].append(" and ".join(pair))
        results["finding"].append(finding)
        results["statistic"].append(statistics[rows[0]])
        results["pvalue"].append(pvalue)
        for side, (name, table) in enumerate(zip("xy", tables, strict=True)):
            columns = dict.fromkeys(places[r][side] for r in leading)
            results[f"columns_{name}"].append(table.names(list(columns)))
    return results | {
        name: np.array(results[name])
        for name in ("test", "finding", "statistic", "pvalue")
    }
