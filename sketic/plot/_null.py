"""A permutation null, with the observed and critical values."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .._estimators.base import BaseTest
from .._utils.docs import documented
from ._base import Display, Style, require_fitted, styled

# In widths of the null. Any further, and the histogram would shrink to a spike.
_FURTHEST_LINE = 1.5
_ASYMPTOTIC_REACH = 3.0  # of minus the logarithm of a uniform p-value: 0.1% lies beyond


@documented
@dataclass(eq=False, repr=False)
class NullDistributionDisplay(Display):
    """A histogram of the permuted statistics, with the observed and critical values.

    An observed value far beyond the null is shown as an arrow at the edge.

    Parameters
    ----------
    null_distribution : array-like of shape (n_permutations,) or None
        The permuted statistics. None draws the density of minus the base-10 logarithm
        of a uniform p-value, which is the null of a test on residuals.
    statistic : float
        The observed statistic.
    critical_value, pvalue, alpha : float, default=None
        Shown if given. An infinite critical value appears in the legend only.
    statistic_name : str, default="statistic"
        The label of the horizontal axis.

    Attributes
    ----------
    bars_, density_ : matplotlib BarContainer and Line2D
        The histogram, or the density. The other is None.
    observed_line_, critical_line_ : matplotlib Line2D
        The two values. ``critical_line_`` is None without a finite critical value.
    {figure}

    Examples
    --------
    >>> from sketic import ETICTest
    >>> from sketic.datasets import make_parabola
    >>> from sketic.plot import NullDistributionDisplay
    >>> test = ETICTest(random_state=0).fit(*make_parabola(random_state=0))
    >>> NullDistributionDisplay.from_estimator(test).pvalue < 0.001
    True
    """

    null_distribution: Any
    statistic: float
    _: KW_ONLY
    critical_value: float | None = None
    pvalue: float | None = None
    alpha: float | None = None
    statistic_name: str = "statistic"

    @classmethod
    def from_estimator(
        cls, estimator: Any, **plot_options: Any
    ) -> NullDistributionDisplay:
        """Draw the null of a fitted test.

        Parameters
        ----------
        estimator : a test of sketic
            Fitted.
        {plot_options, returns_display}
        """
        require_fitted(estimator, BaseTest, "test, such as AdaptiveTest")
        result = estimator.result_
        if result.null_distribution is None and result.method != "residuals":
            cause = "its null is asymptotic" if result.null else "n_permutations=0"
            raise ValueError(
                f"estimator has no permutation null to draw, because {cause}. Fit it "
                "with null='permutation' and n_permutations above 0."
            )
        return cls(
            result.null_distribution,
            result.statistic,
            critical_value=result.critical_value,
            pvalue=result.pvalue,
            alpha=result.alpha,
            statistic_name=result.statistic_name,
        ).plot(**plot_options)

    def plot(
        self,
        ax: Any = None,
        *,
        hist_kw: Style = None,
        observed_kw: Style = None,
        critical_kw: Style = None,
    ) -> NullDistributionDisplay:
        """Draw the display.

        Parameters
        ----------
        {ax}
        hist_kw : dict, default=None
            Passed to ``Axes.hist``.
        observed_kw, critical_kw : dict, default=None
            Passed to ``Axes.axvline`` for each line.
        {returns_display}
        """
        ax, self.bars_, self.density_ = self._axes(ax), None, None
        is_sampled = self.null_distribution is not None
        low, high = (
            self._draw_histogram(hist_kw) if is_sampled else self._draw_density()
        )
        self._draw_critical_value(critical_kw)
        self._draw_observed_value(observed_kw, low, high)
        ax.set(xlabel=self.statistic_name, ylabel="count" if is_sampled else "density")
        ax.set_ylim(0, 1.35 * ax.get_ylim()[1])  # room for the legend
        ax.legend(loc="upper right", framealpha=1, fontsize="small")
        return self

    def _draw_histogram(self, style: Style) -> tuple[float, float]:
        """It returns its range, as ``_draw_density`` does."""
        null = np.asarray(self.null_distribution, float)
        low, high = null.min(), null.max()
        if high - low <= 1e-9 * abs(high):  # one value, but for rounding
            half = max(abs(self.statistic - high), abs(high)) / 2 or 0.5
            low, high = low - half, high + half
        bins = min(int(np.sqrt(len(null))) | 1, 61)  # odd, to centre a lone value
        style = styled(style, bins=bins, range=(low, high), color="0.7", label="null")
        self.bars_ = self.ax_.hist(null, **style)[2]
        return low, high

    def _draw_density(self) -> tuple[float, float]:
        """If p is uniform, s = -log10 p has the density log(10) 10^-s."""
        places = np.linspace(0, _ASYMPTOTIC_REACH, 200)
        heights = np.log(10) * 10**-places
        (self.density_,) = self.ax_.plot(places, heights, color="0.5", label="null")
        return 0.0, _ASYMPTOTIC_REACH

    def _draw_critical_value(self, style: Style) -> None:
        self.critical_line_ = None
        if self.critical_value is None:
            return
        level = "" if self.alpha is None else f" at α = {self.alpha:g}"
        if np.isinf(self.critical_value):
            self.ax_.plot([], [], " ", label=f"no rejection possible{level}")
            return
        self.critical_line_ = self.ax_.axvline(
            self.critical_value,
            **styled(style, color="0.2", linestyle="--", label=f"critical{level}"),
        )

    def _draw_observed_value(self, style: Style, low: float, high: float) -> None:
        label = "observed" + ("" if self.pvalue is None else f", p = {self.pvalue:.3g}")
        self.observed_line_ = self.ax_.axvline(
            self.statistic, **styled(style, color="C3", linewidth=2, label=label)
        )
        width = high - low
        if self.statistic > high + _FURTHEST_LINE * width:
            self.ax_.set_xlim(low - 0.05 * width, high + 0.3 * width)
            color = self.observed_line_.get_color()
            self.ax_.annotate(
                f"{self.statistic:.3g}",
                xy=(1, 0.3),
                xycoords="axes fraction",
                xytext=(-25, 0),
                textcoords="offset points",
                ha="right",
                va="center",
                color=color,
                arrowprops={"arrowstyle": "-|>", "color": color, "linewidth": 2},
            )
