"""The dependence between two series at each lag."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .._estimators.time_series import TimeSeriesTest
from .._utils.docs import documented
from ._base import Display, Style, require_fitted, styled


@documented
@dataclass(eq=False, repr=False)
class LagProfileDisplay(Display):
    """A bar for each lag's effect size, coloured where it is significant.

    Parameters
    ----------
    lags, effect_sizes, pvalues : array-like of shape (n_lags,)
        As in ``results_`` of :class:`~sketic.TimeSeriesTest`.
    alpha : float, default=0.05
        The level at which a bar is coloured.

    Attributes
    ----------
    bars_ : matplotlib BarContainer
        One bar for each lag.
    {figure}

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import TimeSeriesTest
    >>> from sketic.plot import LagProfileDisplay
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200))
    >>> test = TimeSeriesTest(max_lag=4).fit(x[:, None], np.roll(x, 2) + noise)
    >>> len(LagProfileDisplay.from_estimator(test).bars_)
    9
    """

    lags: Any
    effect_sizes: Any
    pvalues: Any
    _: KW_ONLY
    alpha: float = 0.05

    @classmethod
    def from_estimator(cls, estimator: Any, **plot_options: Any) -> LagProfileDisplay:
        """Draw the lags of a fitted test.

        Parameters
        ----------
        estimator : TimeSeriesTest
            Fitted.
        {plot_options, returns_display}
        """
        require_fitted(estimator, TimeSeriesTest, "TimeSeriesTest")
        columns = (
            estimator.results_[name] for name in ("lag", "effect_size", "pvalue")
        )
        return cls(*columns, alpha=estimator.alpha).plot(**plot_options)

    def plot(self, ax: Any = None, *, bar_kw: Style = None) -> LagProfileDisplay:
        """Draw the display.

        Parameters
        ----------
        {ax}
        bar_kw : dict, default=None
            Passed to ``Axes.bar``.
        {returns_display}
        """
        ax, is_found = self._axes(ax), np.asarray(self.pvalues) <= self.alpha
        style = styled(bar_kw, color=np.where(is_found, "C3", "0.7").tolist())
        self.bars_ = ax.bar(self.lags, self.effect_sizes, **style)
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.set(xlabel="lag (positive: X leads y)", ylabel="effect size, less chance")
        # With room for the legend.
        ax.set_ylim(0, 1.2 * max(np.max(self.effect_sizes), 0.01))
        if is_found.any():
            label = f"p ≤ {self.alpha:g}, allowing for all lags"
            ax.legend([self.bars_[is_found.argmax()]], [label], fontsize="small")
        return self
