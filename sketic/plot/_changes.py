"""The columns that differ most between samples."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .._utils.checks import check_count
from .._utils.docs import documented
from ._base import Display, Style, as_text, checked_names, styled


@documented
@dataclass(eq=False, repr=False)
class ColumnChangesDisplay(Display):
    """A bar for each column that differs most between samples, with what changed.

    Parameters
    ----------
    effect_sizes : array-like of shape (n_columns,)
        How much each column differs.
    changes : array-like of str of shape (n_columns,)
        In words; empty where there is no evidence of any.
    feature_names : array-like of shape (n_columns,), default=None
        None gives ``x0``, ``x1`` and so on.

    Attributes
    ----------
    shown_ : ndarray of int
        The positions of the columns drawn, from the top.
    bars_ : matplotlib BarContainer
        Their bars.
    {figure}

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import ksample_test
    >>> from sketic.plot import ColumnChangesDisplay
    >>> before, after = np.random.default_rng(0).normal(size=(2, 100, 3))
    >>> result = ksample_test(before, after + [0, 0, 1], random_state=0)
    >>> int(ColumnChangesDisplay.from_result(result).shown_[0])
    2
    """

    effect_sizes: Any
    changes: Any
    _: KW_ONLY
    feature_names: Any = None

    @classmethod
    def from_result(cls, result: Any, **plot_options: Any) -> ColumnChangesDisplay:
        """Draw the columns of a comparison.

        Parameters
        ----------
        result : ETICResult
            From :func:`~sketic.ksample_test`.
        {plot_options, returns_display}
        """
        if (table := getattr(result, "by_column", None)) is None:
            raise TypeError("result must come from ksample_test, which has by_column.")
        display = cls(
            table["effect_size"], table["change"], feature_names=table["name"]
        )
        return display.plot(**plot_options)

    def plot(
        self, ax: Any = None, *, max_features: int = 15, bar_kw: Style = None
    ) -> ColumnChangesDisplay:
        """Draw the display.

        Parameters
        ----------
        {ax}
        max_features : int, default=15
            The most bars. Columns that differ take them first.
        bar_kw : dict, default=None
            Passed to ``Axes.barh``. Columns with no evidence of a change are paler.
        {returns_display}
        """
        check_count("max_features", max_features)
        sizes, changes = np.asarray(self.effect_sizes, float), np.asarray(self.changes)
        names = checked_names(self.feature_names, len(sizes))
        shown = self.shown_ = np.lexsort((-sizes, changes == ""))[:max_features]
        ax = self._axes(ax, (8, 1.2 + 0.28 * len(shown)))
        places = range(len(shown))
        self.bars_ = ax.barh(places, sizes[shown], **styled(bar_kw, color="C0"))
        for bar, change in zip(self.bars_, changes[shown], strict=True):
            bar.set_alpha(None if change else 0.3)
        words = list(map(as_text, changes[shown]))
        ax.bar_label(self.bars_, words, padding=4, fontsize="small")
        ax.set_yticks(places, names[shown])
        ax.set(xlabel="effect size", ylim=(len(shown) - 0.4, -0.6))
        ax.set_xlim(0, 2 * sizes.max() or 1)  # the words take the other half
        if len(shown) < len(sizes):
            ax.set_ylabel(f"{len(shown)} of {len(sizes):,} columns")
        return self
