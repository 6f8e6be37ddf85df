"""Where in the sample the dependence lies."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._effect.findings import name_of
from .._effect.links import level_name
from .._estimators.adaptive import AdaptiveTest
from .._estimators.conditional import ConditionalTest
from .._estimators.recommended import view_pairs
from .._estimators.single import CriterionTest
from .._etic.sample import Sample
from .._etic.shares import shares
from .._etic.solver.ladder import warn_unless
from .._input.columns import Columns
from .._input.options import Options
from .._input.study import Study
from .._utils.arrays import Array
from .._utils.checks import draw_seed
from .._utils.device import HOST
from .._utils.docs import documented
from .._utils.threads import blas_threads_for
from ._base import Display, Style, as_text, styled


@documented
@dataclass(eq=False, repr=False)
class LocalDependenceDisplay(Display):
    """A scatter plot coloured by each sample's share of the statistic.

    A share is high (red) where samples are more crowded than independence would make
    them, and negative (blue) where they are sparser. The shares sum to the statistic.
    For two views, that is the mean product of their centred kernels. The shares
    describe the sample, and are not tests: independent data has patches too.

    Parameters
    ----------
    x, y : array-like of shape (n_samples,)
        Where to draw each sample. Strings are categories, and are jittered.
    shares : array-like of shape (n_samples,)
        Each sample's share.
    x_name, y_name : str, default="X" and "y"
        The labels of the axes.

    Attributes
    ----------
    scatter_ : matplotlib PathCollection
        The points.
    colorbar_ : matplotlib Colorbar or None
        Their scale.
    {figure}

    Examples
    --------
    >>> from sketic import ETICTest, etic
    >>> from sketic.datasets import make_cross
    >>> from sketic.plot import LocalDependenceDisplay
    >>> X, y = make_cross(random_state=0)
    >>> display = LocalDependenceDisplay.from_estimator(ETICTest(), X, y)
    >>> round(float(display.shares.sum()) / etic(X, y), 3)
    1.0
    """

    x: Any
    y: Any
    shares: Any
    _: KW_ONLY
    x_name: str = "X"
    y_name: str = "y"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        blocks: Any = None,
        x_column: int | str = 0,
        y_column: int | str = 0,
        **plot_options: Any,
    ) -> LocalDependenceDisplay:
        """Split a test's statistic over the samples, and draw the shares.

        Parameters
        ----------
        estimator : ETICTest, HSICTest or AdaptiveTest
            It gives the statistic and its options. An ``AdaptiveTest`` must be
            fitted, and gives those of its best candidate or pair of views.
        X, y : array-like or DataFrame of shape (n_samples,) or (n_samples, n_columns)
            Paired samples. All their columns count towards the shares.
        blocks : array-like of shape (n_samples,), default=None
            The block of each row, to draw the dependence within them.
        x_column, y_column : int or str, default=0
            The position or name of the column of each side to draw.
        {plot_options, returns_display}
        """
        test, method = _test_and_method(estimator)
        options = Options.pick(vars(test))
        if "precomputed" in (own.metric for own in options.variables):
            raise ValueError(
                "Precomputed distances have no coordinates to draw. Pass the columns "
                "themselves, with the metric's name or a callable."
            )
        study = Study.read(
            {"X": X, "y": y},
            blocks=blocks,
            assume="nothing",
            nan_policy=estimator.nan_policy,
        )
        x_values, x_name = _coordinate(study.table, x_column, "x_column")
        y_values, y_name = _coordinate(study.target, y_column, "y_column")
        # A fitted test's own seed gives the landmarks behind its statistic.
        seed = getattr(estimator, "_seed", None) or draw_seed(test.random_state)
        is_within = estimator.permute == "within"
        sample = Sample.of(study.tables, options, seed, study.blocks, HOST, is_within)
        with blas_threads_for(sample.n):
            if isinstance(test, AdaptiveTest):
                pairs = view_pairs(sample, 1, test._best_views)[0]
                values = pairs.shares(pairs.pairs[0], sample.blocks)
            else:
                if method is None or (sample.is_within and test.method == "auto"):
                    method = sample.method_to_solve_once()
                values, converged = shares(sample.criterion(test._kind, method))
                warn_unless(converged)
        display = cls(x_values, y_values, values, x_name=x_name, y_name=y_name)
        return display.plot(**plot_options)

    def plot(
        self, ax: Any = None, *, colorbar: bool = True, scatter_kw: Style = None
    ) -> LocalDependenceDisplay:
        """Draw the display.

        Parameters
        ----------
        {ax, colorbar}
        scatter_kw : dict, default=None
            Passed to ``Axes.scatter``.
        {returns_display}
        """
        ax, values = self._axes(ax), np.asarray(self.shares, float)
        # An outlier's share can be huge, and must not bleach all the others.
        sizes = np.abs(values)
        limit = min(sizes.max(), 2 * np.quantile(sizes, 0.95)) or 1.0
        style = styled(
            scatter_kw,
            cmap="RdBu_r",
            vmin=-limit,
            vmax=limit,
            s=np.clip(8000 / len(values), 4, 36),
            edgecolor="0.5",
            linewidth=0.3 if len(values) <= 2000 else 0,
        )
        x, y = _positions(self.x, ax.xaxis), _positions(self.y, ax.yaxis)
        self.scatter_ = ax.scatter(x, y, c=values, **style)
        ax.set(xlabel=as_text(self.x_name), ylabel=as_text(self.y_name))
        self.colorbar_ = None
        if colorbar:
            self.colorbar_ = self._colorbar(
                self.scatter_,
                label="share of the statistic",
                extend="both" if sizes.max() > limit else "neither",
            )
        return self


def _positions(values: Any, axis: Any) -> Array:
    """Numbers as they are; categories spread a little, so that each point shows."""
    values = np.asarray(values)
    if values.dtype.kind not in "OSU":
        return values
    labels, codes = np.unique(values.astype(str), return_inverse=True)
    axis.set_ticks(range(len(labels)), list(map(as_text, labels)))
    rng = np.random.default_rng(ord(axis.axis_name))
    return codes + rng.uniform(-0.25, 0.25, len(codes))


def _test_and_method(estimator: Any) -> tuple[Any, str | None]:
    """The single test behind an estimator, or the estimator if it compared views; and
    the method that it was fitted by."""
    test, method = estimator, getattr(estimator, "_method", None)
    if isinstance(estimator, AdaptiveTest):
        check_is_fitted(estimator)
        if estimator._best_views:
            return estimator, None
        test = estimator._best_test or ConditionalTest()
    if not isinstance(test, CriterionTest):
        raise TypeError(
            "estimator must be an ETICTest, an HSICTest, or an AdaptiveTest whose best "
            f"candidate is one; got {type(test).__name__}. For a pipeline, pass its "
            "last step and the transformed X."
        )
    return test, method


def _coordinate(table: Columns, column: int | str, option: str) -> tuple[Array, str]:
    """One column's values and name; categories keep their own labels."""
    position = int(table.positions([column], option)[0])
    values = table.take([position]).dense()[:, 0]
    if table.categorical[position]:
        values = np.array([level_name(table, position, value) for value in values])
    return values, name_of(table, [position])
