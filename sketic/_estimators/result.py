"""The one record of what a test found."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np

from .._etic.effect_size import Effect
from .._utils.arrays import Array

_UNKNOWN = Effect(0.0, None, None)


class Verdict(NamedTuple):
    """What a null says of a statistic. All is None if there was none."""

    pvalue: float | None = None
    critical_value: float | None = None
    null: str | None = None
    null_distribution: Array | None = None
    remark: str = ""  # on the null, such as how many permutations it had


@dataclass(frozen=True, eq=False, repr=False)
class ETICResult:
    """What a test found. It cannot be changed, and unpacks as ``statistic, pvalue``.

    The functions return one, and a fitted test holds one as ``result_``. It prints as
    its :meth:`summary`.

    Attributes
    ----------
    statistic, pvalue, critical_value, null, null_distribution, method
        As the test's attributes with the same names and a trailing underscore.
    effect_size, null_effect_size, corrected_effect_size
        Likewise. The last has chance taken out, and is the one to report.
    alpha : float
        The level of ``critical_value``.
    statistic_name : str
        What the statistic is.
    finding : str or None
        The clearest link, in words. None from a test of one fixed statistic.
    n_samples : int
        The rows that were used.
    n_omitted : int
        The rows that ``nan_policy="omit"`` left out.
    test : estimator or None
        From a function, the fitted estimator.
    """

    statistic: float
    pvalue: float | None
    effect_size: float
    critical_value: float | None
    method: str
    null_distribution: Array | None
    corrected_effect_size: float | None = None
    test: Any = None
    _: KW_ONLY
    null: str | None = None
    null_effect_size: float | None = None
    alpha: float = 0.05
    statistic_name: str = "statistic"
    finding: str | None = None
    n_samples: int = 0
    n_omitted: int = 0
    _title: str = "Test"
    _remark: str = ""
    _details: tuple[tuple[str, str], ...] = ()  # more lines of the summary
    _results: dict[str, Any] | None = None
    _by_column: dict[str, Any] | None = None
    _effect: Effect = _UNKNOWN

    @classmethod
    def _of(
        cls,
        statistic: float,
        statistic_name: str,
        method: str,
        verdict: Verdict,
        effect: Effect,
        *,
        finding: str | None = None,
        details: dict[str, str] | None = None,
        results: dict[str, Any] | None = None,
    ) -> ETICResult:
        """A method's part. The estimator adds what it knows of itself and the rows."""
        if (draws := verdict.null_distribution) is not None:
            draws = np.array(draws)
            draws.flags.writeable = False
        return cls(
            float(statistic) + 0.0,
            verdict.pvalue,
            effect.size,
            verdict.critical_value,
            method,
            draws,
            None if effect.estimate is None else effect.estimate.value,
            null=verdict.null,
            null_effect_size=effect.chance,
            statistic_name=statistic_name,
            finding=finding,
            _remark=verdict.remark,
            _details=tuple((details or {}).items()),
            _results=results,
            _effect=effect,
        )

    def __iter__(self) -> Iterator[Any]:
        return iter((self.statistic, self.pvalue))

    @property
    def results(self) -> dict[str, Any] | None:
        """A copy of the test's ``results_``, if it has that table."""
        return deepcopy(self._results)

    @property
    def by_column(self) -> dict[str, Any] | None:
        """From :func:`ksample_test`, a copy of its table of the columns."""
        return deepcopy(self._by_column)

    def confidence_interval(
        self, confidence_level: float = 0.95
    ) -> tuple[float, float]:
        """An interval for the effect size, as :meth:`ETICTest.confidence_interval`."""
        if self._effect.estimate is None:
            raise ValueError("An interval needs the null. Set n_permutations above 0.")
        return self._effect.estimate.interval(confidence_level)

    def summary(self) -> str:
        """The result as a few lines of text."""
        lines = [f"  {name:<15} {text}" for name, text in self._rows().items()]
        return "\n".join([self._title, *lines])

    __repr__ = summary

    def _repr_html_(self) -> str:
        left = 'style="text-align: left"'
        rows = "".join(
            f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(text)}</td></tr>"
            for name, text in self._rows().items()
        )
        return f"<table><caption>{self._title}</caption>{rows}</table>"

    def _rows(self) -> dict[str, str]:
        rows = {"statistic": f"{self.statistic:.4g} ({self.statistic_name})"}
        rows["effect size"] = f"{self.effect_size:.3f}"
        if self.pvalue is None:
            rows["p-value"] = "not computed (n_permutations=0)"
        else:
            rows["effect size"] += f" ({self.null_effect_size:.3f} by chance)"
            low, high = self.confidence_interval()
            interval = f"95% interval {low:.3f} to {high:.3f}"
            rows["less chance"] = f"{self.corrected_effect_size:.3f} ({interval})"
            rows["p-value"] = f"{self.pvalue:.3g}"
            level = f"at alpha={self.alpha:g}"
            rows["critical value"] = f"{self.critical_value:.4g} {level}"
            if self.critical_value == np.inf:
                rows["critical value"] = f"none: too few permutations to reject {level}"
            rows["null"] = f"{self.null}{self._remark}"
        rows["method"] = self.method
        omitted = f" ({self.n_omitted:,} with missing values left out)"
        rows["rows"] = f"{self.n_samples:,}" + omitted * bool(self.n_omitted)
        rows |= self._details
        return rows if self.finding is None else rows | {"finding": self.finding}
