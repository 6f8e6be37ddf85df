"""A selector's scores, ranked."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._estimators.score_functions import etic_classif, etic_regression
from .._estimators.selector import ETICSelector
from .._utils.checks import check_choice, check_count
from .._utils.docs import documented
from ._base import Display, Style, checked_names, styled

_OWN_FUNCTIONS = etic_classif, etic_regression
_NAMES = {
    "effect_size": "effect size of the column alone",
    "explained": "share of the target that the column explains alone",
    "score": "ranking score",
}


@documented
@dataclass(eq=False, repr=False)
class FeatureScoresDisplay(Display):
    """A bar for each of the highest feature scores, coloured if it was selected.

    Parameters
    ----------
    scores : array-like of shape (n_features,)
        Higher is better. NaN ranks last, and infinity is drawn to the edge.
    support : array-like of bool of shape (n_features,), default=None
        Which features were selected; None means all.
    feature_names : array-like of shape (n_features,), default=None
        None gives ``x0``, ``x1`` and so on.
    ranking : array-like of shape (n_features,), default=None
        The order of the bars, from the lowest rank. None goes by the scores.
    score_name : str, default="score"
        The label of the axis.

    Attributes
    ----------
    shown_ : ndarray of int
        The positions of the features drawn, from the top.
    bars_ : matplotlib BarContainer
        Their bars.
    {figure}

    Examples
    --------
    >>> from sketic import ETICSelector
    >>> from sketic.datasets import make_parabola
    >>> from sketic.plot import FeatureScoresDisplay
    >>> selector = ETICSelector(k=1).fit(*make_parabola(n_features=5, random_state=0))
    >>> int(FeatureScoresDisplay.from_estimator(selector).shown_[0])
    0
    """

    scores: Any
    _: KW_ONLY
    support: Any = None
    feature_names: Any = None
    ranking: Any = None
    score_name: str = "score"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        measure: str = "effect_size",
        feature_names: Any = None,
        **plot_options: Any,
    ) -> FeatureScoresDisplay:
        """Draw the columns of a fitted selector, in the order in which it chose.

        Parameters
        ----------
        estimator : ETICSelector, SelectKBest or one of its kin
            Fitted, with ``scores_`` and ``get_support``.
        measure : {"effect_size", "explained", "score"}, default="effect_size"
            The column of an ``ETICSelector``'s ``results_`` to draw. Other selectors
            have only their scores.
        feature_names : array-like of shape (n_features,), default=None
            None takes the names that the selector saw in ``fit``.
        {plot_options, returns_display}
        """
        check_is_fitted(estimator)
        if not (hasattr(estimator, "scores_") and hasattr(estimator, "get_support")):
            raise TypeError(
                "estimator must be a selector with scores_, such as ETICSelector or "
                f"SelectKBest; got {type(estimator).__name__}."
            )
        if feature_names is None:
            feature_names = getattr(estimator, "feature_names_in_", None)
        function = getattr(estimator, "score_func", None)
        options = getattr(function, "keywords", vars(estimator))
        function = getattr(function, "func", function)  # of a partial
        check_choice("measure", measure, tuple(_NAMES))
        name = f"score by {getattr(function, '__name__', type(estimator).__name__)}"
        values = estimator.scores_
        if isinstance(estimator, ETICSelector):
            values, name = estimator.results_[measure], _NAMES[measure]
        elif function in _OWN_FUNCTIONS:
            name = _NAMES["score"]
        if name == _NAMES["score"] and options.get("rank_by") == "etic":
            name = "ETIC"
        return cls(
            values,
            support=estimator.get_support(),
            feature_names=feature_names,
            ranking=getattr(estimator, "ranking_", None),
            score_name=name,
        ).plot(**plot_options)

    def plot(
        self, ax: Any = None, *, max_features: int = 20, bar_kw: Style = None
    ) -> FeatureScoresDisplay:
        """Draw the display.

        Parameters
        ----------
        {ax}
        max_features : int, default=20
            The most bars. Selected features take them first, whatever their scores.
        bar_kw : dict, default=None
            Passed to ``Axes.barh``. Features that were not selected are paler.
        {returns_display}
        """
        check_count("max_features", max_features)
        scores = np.asarray(self.scores, float)
        names = checked_names(self.feature_names, len(scores))
        support = np.ones(len(scores), bool)
        if self.support is not None:
            support = np.asarray(self.support, bool)
        places = -scores if self.ranking is None else np.asarray(self.ranking)
        shown = np.lexsort((places, ~support))[:max_features]
        shown = self.shown_ = shown[np.argsort(places[shown], kind="stable")]
        edge = 1.2 * np.abs(scores[np.isfinite(scores)]).max(initial=0) or 1.0
        ax = self._axes(ax, (6.4, 1.2 + 0.22 * len(shown)))
        self.bars_ = ax.barh(
            range(len(shown)),
            np.nan_to_num(scores[shown], posinf=edge, neginf=-edge),
            **styled(bar_kw, color="C0"),
        )
        legend = {}
        for bar, selected in zip(self.bars_, support[shown], strict=True):
            if not selected:
                bar.set_alpha(0.3)
            legend["selected" if selected else "not selected"] = bar
        if len(legend) > 1:
            ax.legend(legend.values(), legend, loc="lower right")
        ax.set_yticks(range(len(shown)), names[shown])
        ax.set(xlabel=self.score_name, ylim=(len(shown) - 0.4, -0.6))
        if len(shown) < len(scores):
            ax.set_ylabel(f"{len(shown)} of {len(scores):,} features")
        return self
