"""A heat map over the two bandwidths."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._estimators.adaptive import AdaptiveTest
from .._utils.checks import is_number
from .._utils.docs import documented
from ._base import Display, Style, annotate, styled


@documented
@dataclass(eq=False, repr=False)
class BandwidthDisplay(Display):
    """A heat map of scores over the two bandwidths, with the best one outlined.

    Parameters
    ----------
    bandwidths_x, bandwidths_y : sequence
        The values tried on each side. ``[None]`` is a side that was not searched.
    scores : array-like of shape (len(bandwidths_y), len(bandwidths_x))
        NaN where a pair was not tried.
    score_name : str, default="score"
        The label of the colour bar.
    noise : float, default=0.0
        The standard error of a score. The colours span at least six of them, and the
        best score is outlined only if it lies over one above the worst.

    Attributes
    ----------
    image_ : matplotlib AxesImage
        The heat map.
    best_ : matplotlib Line2D or None
        The outline of the highest score; None if several share it, or if all
        lie within the noise.
    colorbar_ : matplotlib Colorbar or None
        Its scale.
    {figure}

    Examples
    --------
    >>> from sketic import AdaptiveTest
    >>> from sketic.datasets import make_sine
    >>> from sketic.plot import BandwidthDisplay
    >>> grid = {"bandwidth_x": [0.25, 1, 4], "bandwidth_y": [1, 4]}
    >>> test = AdaptiveTest(param_grid=grid, n_permutations=99, random_state=0)
    >>> test = test.fit(*make_sine(random_state=0))
    >>> BandwidthDisplay.from_estimator(test).scores.shape
    (2, 3)
    """

    bandwidths_x: Any
    bandwidths_y: Any
    scores: Any
    _: KW_ONLY
    score_name: str = "score"
    noise: float = 0.0

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, step: str | None = None, **plot_options: Any
    ) -> BandwidthDisplay:
        """Draw the scores of a fitted search.

        Where other parameters vary too, a cell shows the best of their scores.

        Parameters
        ----------
        estimator : GridSearchCV or AdaptiveTest
            Fitted over ``bandwidth_x``, ``bandwidth_y`` or both, which may belong to
            a step of a pipeline. With several metrics, the ``refit`` one is drawn.
        step : str, default=None
            The step to draw, if the bandwidths of more than one were searched.
        {plot_options, returns_display}
        """
        points, scores, score_name, noise = _searched(estimator)
        xs, ys = ([_bandwidth(point, side, step) for point in points] for side in "xy")
        if set(xs + ys) == {None}:
            names = sorted(set().union(*points))
            raise ValueError(
                "estimator must have searched bandwidth_x or bandwidth_y"
                f"{f' of step={step!r}' if step else ''}; it searched {names}."
            )
        columns, rows = (sorted(set(side), key=_place) for side in (xs, ys))
        table = np.full((len(rows), len(columns)), np.nan)
        cells = [rows.index(y) for y in ys], [columns.index(x) for x in xs]
        np.fmax.at(table, cells, scores)
        display = cls(columns, rows, table, score_name=score_name, noise=noise)
        return display.plot(**plot_options)

    def plot(
        self, ax: Any = None, *, colorbar: bool = True, image_kw: Style = None
    ) -> BandwidthDisplay:
        """Draw the display.

        Parameters
        ----------
        {ax, colorbar}
        image_kw : dict, default=None
            Passed to ``Axes.imshow``.
        {returns_display}
        """
        ax, scores = self._axes(ax), np.asarray(self.scores, float)
        high = np.nanmax(scores, initial=-np.inf)
        low = np.nanmin(scores, initial=np.inf)
        style: dict[str, Any] = {"origin": "lower", "aspect": "auto"}
        if 0 <= high - low < 6 * self.noise:
            style |= {"vmin": low, "vmax": low + 6 * self.noise}
        self.image_ = ax.imshow(scores, **styled(image_kw, **style))
        annotate(self.image_, scores)
        self.best_ = self.colorbar_ = None
        best = np.argwhere(scores == high)
        if len(best) == 1 and high - low >= self.noise:
            corners = (
                best + np.array([[-1, -1], [-1, 1], [1, 1], [1, -1], [-1, -1]]) / 2
            )
            (self.best_,) = ax.plot(
                *corners.T[::-1], color="C3", linewidth=2, clip_on=False, zorder=3
            )
        for axis, values in (
            (ax.xaxis, self.bandwidths_x),
            (ax.yaxis, self.bandwidths_y),
        ):
            labels = [f"{v:.3g}" if is_number(v) else str(v or "fixed") for v in values]
            axis.set_ticks(range(len(labels)), labels)
        ax.set(xlabel="bandwidth_x", ylabel="bandwidth_y")
        if colorbar:
            self.colorbar_ = self._colorbar(self.image_, label=self.score_name)
        return self


def _place(bandwidth: Any) -> float:
    """Words, such as "auto", go after the numbers."""
    return bandwidth if is_number(bandwidth) else np.inf


def _searched(estimator: Any) -> tuple[list[dict[str, Any]], Any, str, float]:
    """Each candidate's parameters and score, what the score is, and its noise."""
    check_is_fitted(estimator)
    if isinstance(estimator, AdaptiveTest):
        results = estimator.results_
        return list(results["params"]), results["z_score"], "z-score", 1.0
    if not hasattr(estimator, "cv_results_"):
        raise TypeError(
            "estimator must be a fitted GridSearchCV or AdaptiveTest; got "
            f"{type(estimator).__name__}."
        )
    results = estimator.cv_results_
    metric = "score" if "mean_test_score" in results else estimator.refit
    if f"mean_test_{metric}" not in results:
        raise ValueError(
            "estimator was scored by several metrics, so its refit must name the one "
            f"to draw; got refit={metric!r}."
        )
    spread = np.median(np.nan_to_num(results[f"std_test_{metric}"]))
    noise = spread / np.sqrt(max(estimator.n_splits_ - 1, 1))
    name = f"mean test {metric}"
    return results["params"], results[f"mean_test_{metric}"], name, float(noise)


def _bandwidth(point: dict[str, Any], side: str, step: str | None) -> Any:
    ending = f"__{step}__bandwidth_{side}" if step else f"__bandwidth_{side}"
    names = [name for name in point if f"__{name}".endswith(ending)]
    if len(names) > 1:
        raise ValueError(
            f"estimator searched {names}. Choose one step of the pipeline with step=."
        )
    return point[names[0]] if names else None
