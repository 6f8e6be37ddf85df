"""What the tests on residuals share: their p-value, effect size and findings."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri_exp

from .._input.columns import Columns
from .._null.asymptotic import pvalue_from_log
from .._residuals.adjusted import Side
from .._residuals.residual_pairs import Comparison, Effect, Finding
from .._views.block_products import TURNING
from .base import BaseTest
from .findings import MOST_COLUMNS, phrase

# As findings name them.
_VIEWS = {"shape": "coarse", "bends": "coarse", "waves": "fine"}


def z_score(comparison: Comparison | None) -> float:
    """The normal score of the p-value, which has no floor."""
    return float(-ndtri_exp(min(comparison.log_pvalue, -1e-3))) if comparison else 0.0


def store_asymptotic(test: BaseTest, log_pvalue: float, effect: Effect) -> float:
    """Set a test's results, and return its statistic."""
    test.pvalue_ = float(pvalue_from_log(log_pvalue))
    test.critical_value_ = float(-np.log10(test.alpha))
    test.null_, test.null_distribution_, test.method_ = "asymptotic", None, "residuals"
    test.effect_size_, test.null_effect_size_, test._estimate = effect
    test.corrected_effect_size_ = effect.estimate.value
    return float(-log_pvalue / np.log(10)) + 0.0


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
    warnings.warn(f"{text}. {effect}", UserWarning, stacklevel=5)
    return text if is_void else ""


def describe(finding: Finding, tables: Any) -> str:
    if finding.columns is not None:
        tables = [
            replace(t, categorical=t.categorical[[column]])
            for t, column in zip(tables, finding.columns, strict=True)
        ]
    if "turning" in finding.pair:
        return phrase(TURNING, tables, "given")
    x, y = (_VIEWS.get(view, view) for view in finding.pair)
    return phrase((x, y), tables)


def pair_results(
    comparison: Comparison | None, tables: list[Columns]
) -> dict[str, Any]:
    """One row for each pair of views."""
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
        single = [row for row in rows if places[row]]
        leading = [r for r in single[:MOST_COLUMNS] if r == single[0] or logs[r] < -3]
        results["test"].append(" and ".join(pair))
        results["finding"].append(describe(comparison.findings[rows[0]], tables))
        results["statistic"].append(statistics[rows[0]])
        results["pvalue"].append(pvalue_from_log(logs[rows[0]]))
        for side, (name, table) in enumerate(zip("xy", tables, strict=True)):
            columns = dict.fromkeys(places[r][side] for r in leading)
            results[f"columns_{name}"].append(table.names(list(columns)))
    return results | {
        name: np.array(results[name])
        for name in ("test", "finding", "statistic", "pvalue")
    }
