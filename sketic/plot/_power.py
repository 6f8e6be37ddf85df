"""Power curves."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .._estimators.power import power_curve
from .._utils.docs import documented
from ._base import Display, Style, pyplot, styled

_COLUMNS = ("test", "power", "standard_error")


@documented
@dataclass(eq=False, repr=False)
class PowerCurveDisplay(Display):
    """Each test's rate of rejection against a parameter, with one standard error.

    Parameters
    ----------
    results : dict of arrays or DataFrame
        As :func:`sketic.power_curve` returns.
    param_name : str
        The column to put on the horizontal axis.
    alpha : float, default=None
        The tests' level, drawn as a dotted line if given.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        One curve for each test.
    bands_ : list of matplotlib PolyCollection
        Their standard errors.
    {figure}

    Examples
    --------
    >>> from sketic import HSICTest
    >>> from sketic.datasets import make_linear
    >>> from sketic.plot import PowerCurveDisplay
    >>> display = PowerCurveDisplay.from_estimator(
    ...     HSICTest(n_permutations=99), make_linear, "n_samples", [10, 20, 80],
    ...     n_trials=10, random_state=0,
    ... )
    >>> float(display.results["power"][-1])
    1.0
    """

    results: Any
    param_name: str
    _: KW_ONLY
    alpha: float | None = None

    @classmethod
    def from_results(
        cls, results: Any, *, alpha: float | None = None, **plot_options: Any
    ) -> PowerCurveDisplay:
        """Draw the result of :func:`sketic.power_curve`.

        Parameters
        ----------
        results : dict of arrays or DataFrame
            With the columns ``test``, ``power``, ``standard_error`` and one other.
        alpha : float, default=None
            The tests' level, drawn as a dotted line if given.
        {plot_options, returns_display}
        """
        names = list(getattr(results, "columns", results))
        others = [name for name in names if name not in _COLUMNS]
        if len(others) != 1 or len(names) != len(_COLUMNS) + 1:
            raise ValueError(
                "results must have the columns test, power, standard_error and one "
                f"parameter, as power_curve returns; got {names}."
            )
        return cls(results, others[0], alpha=alpha).plot(**plot_options)

    @classmethod
    def from_estimator(
        cls,
        tests: Any,
        model: Callable[..., tuple[Any, Any]],
        param_name: str,
        param_range: Sequence[Any],
        *,
        alpha: float = 0.05,
        ax: Any = None,
        line_kw: Style = None,
        band_kw: Style = None,
        **options: Any,
    ) -> PowerCurveDisplay:
        """Simulate the power of some tests, and draw it.

        Parameters
        ----------
        tests, model, param_name, param_range, alpha
            As in :func:`sketic.power_curve`.
        ax, line_kw, band_kw
            As in :meth:`plot`.
        **options
            Any other option of :func:`sketic.power_curve`.
        {returns_display}
        """
        pyplot()  # fails before a long simulation rather than after it
        results = power_curve(
            tests, model, param_name, param_range, alpha=alpha, **options
        )
        display = cls(results, param_name, alpha=alpha)
        return display.plot(ax, line_kw=line_kw, band_kw=band_kw)

    def plot(
        self, ax: Any = None, *, line_kw: Style = None, band_kw: Style = None
    ) -> PowerCurveDisplay:
        """Draw the display.

        Parameters
        ----------
        {ax}
        line_kw : dict, default=None
            Passed to ``Axes.plot`` for every curve.
        band_kw : dict, default=None
            Passed to ``Axes.fill_between`` for every band.
        {returns_display}
        """
        ax = self._axes(ax)
        tests, power, error, values = (
            np.asarray(self.results[name]) for name in (*_COLUMNS, self.param_name)
        )
        is_numeric = values.dtype.kind in "fiu"
        if not is_numeric:
            values = np.array([str(value) for value in values])
        self.lines_, self.bands_ = [], []
        for test in dict.fromkeys(tests):
            rows = np.flatnonzero(tests == test)
            if is_numeric:
                rows = rows[np.argsort(values[rows])]
            x, y = values[rows], power[rows]
            (line,) = ax.plot(x, y, **styled(line_kw, marker=".", label=test))
            style = styled(band_kw, color=line.get_color(), alpha=0.2, linewidth=0)
            self.lines_.append(line)
            self.bands_.append(
                ax.fill_between(x, y - error[rows], y + error[rows], **style)
            )
        if self.alpha is not None:
            ax.axhline(self.alpha, color="0.4", linestyle=":", label="level")
        ax.set(xlabel=self.param_name, ylabel="power", ylim=(-0.02, 1.02))
        ax.legend()
        return self
