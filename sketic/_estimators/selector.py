"""The feature selector."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._etic.criteria import Etic
from .._etic.sample import Sample
from .._etic.solver.ladder import warn_unless
from .._input.columns import Columns
from .._input.encoding import pool_levels
from .._input.frames import as_frame, frame_like, frame_values, in_library_of
from .._input.missing import n_missing
from .._input.options import Options
from .._input.readers import as_array
from .._input.study import Assumption, Study
from .._input.targets import reread_target
from .._null.asymptotic import pvalue_from_log
from .._null.multiplicity import corrected
from .._null.score import score_sample
from .._residuals.adjusted import adjust
from .._residuals.censored import coordinates_of
from .._residuals.residual_pairs import compared
from .._screening.scoring import TOL, Scorer, basis_of, resolved
from .._screening.strategies import STRATEGIES, Selection, Strategy
from .._utils.arrays import Array, inverse
from .._utils.checks import (
    Seed,
    check_choice,
    check_count,
    check_positive,
    draw_seed,
    is_integer,
    is_number,
    is_word,
)
from .._utils.device import is_tensor
from .._utils.docs import documented
from .._utils.estimator import SupervisedEstimator, require_table
from .._utils.memory import check_memory
from .._utils.parallel import Workers
from .._utils.progress import Verbose, watched
from .._utils.warning import warn
from .reading import read_for_screening
from .residual_results import z_score

_DEFAULT_K = 10


@documented
@dataclass(eq=False, repr=False)
class ETICSelector(SelectorMixin, SupervisedEstimator):
    """Select the columns on which a target depends, in any way.

    It takes tables as they are: numbers, strings, categories, booleans, dates, gaps
    and sparse matrices.

    Parameters
    ----------
    k : int, float, "all" or "auto", default=10
        How many columns to keep: a count, or a share in (0, 1]. ``"auto"`` needs
        ``strategy="conditional"``, and stops when no column adds anything.
    fdr : float, default=None
        Instead of ``k``, keep the columns that Benjamini-Hochberg accepts at this
        false discovery rate. For ``strategy="marginal"`` only.
    strategy : {"marginal", "nonredundant", "conditional", "joint"}, default="marginal"
        ``"marginal"`` scores each column alone. ``"nonredundant"`` adds one column at
        a time, weighing its score against its dependence on those already chosen.
        ``"conditional"`` adds the column that says most given those chosen, and drops
        any that later ones explain. ``"joint"`` drops columns by the gradient of ETIC
        on all of them together, and so finds those that matter only in combination.
    rank_by : {"evidence", "etic"}, default="evidence"
        A column's score: its p-value and ``explained``, which are fair between kinds of
        column, or its ETIC itself. ``"etic"`` takes no ``blocks``, ``given``,
        ``groups`` or weights. It changes no p-value, nor what ``fdr``,
        ``"conditional"`` and ``"joint"`` keep.
    alpha : float, default=0.05
        For ``"conditional"``: roughly the chance that a step takes any useless column.
        For series: the false discovery rate of the columns that are ranked first.
    n_resamples : int, default=0
        How many random halves of the rows to select from again, for ``stability_``.
        With ``groups``, they are halves of the clusters.
    target : {"auto", "classes", "continuous"}, default="auto"
        ``"auto"`` reads text and categories as classes, fractions as numbers, and whole
        numbers and ordered categories both ways, with one valid p-value.
    keep : list of str or int, default=None
        Names or positions of columns that are always kept. They count towards ``k``.
    bandwidth_x, bandwidth_y : float or "auto", default="auto"
        Multipliers of the median heuristic. ``"auto"`` is 0.25 for each column, 4 for
        classes and 1 for other targets; in the elimination of ``"joint"`` it is 1.
    marginals : {"rank", "raw"}, default="rank"
        As in :func:`etic_classif`. Redundancy and ``"joint"`` always use ranks.
    {nan_policy_of_columns, screening, workers}

    Attributes
    ----------
    results_ : dict of arrays
        One row for each column, ready for ``pandas.DataFrame``: ``name``, ``read_as``,
        ``n_missing``, the :ref:`common <effect-size>` ``effect_size``, ``explained``
        (the share of the target), ``direction`` (empty if the p-value is above
        ``alpha``), ``pvalue``, ``qvalue`` (by Benjamini-Hochberg), ``score``, ``rank``
        and ``kept``. All but the last two are of the column alone, in every strategy.
        ``"conditional"`` adds ``step_pvalue``, ``n_resamples`` adds ``stability``, and
        ``nan_policy="omit"`` adds ``n_samples``, the rows used.
    scores_ : ndarray of shape (n_features,)
        Minus the base-10 logarithm of each column's own p-value, down to a p-value of
        1e-4. From 1e-8 on, they follow ``explained`` instead. With
        ``rank_by="etic"``, each column's ETIC with the target.
    statistics_ : ndarray of shape (n_features,)
        Each column's ETIC with the target; with blocks, the second-order term that the
        p-values test. After a regression on ``given``, or with weights or groups, its
        ``explained``.
    pvalues_ : ndarray of shape (n_features,)
        Each column's own, in every strategy. 1 for a constant or an identifier.
    ranking_ : ndarray of shape (n_features,)
        Each column's rank in the strategy; 1 is best. Ties go to the larger
        statistic, then to the earlier column.
    step_scores_ : ndarray of shape (k,)
        For ``"nonredundant"``, the score of each column when it was chosen. For
        ``"conditional"``, minus the base-10 logarithm of its p-value then, which is too
        small since the column was picked for it.
    stability_ : ndarray of shape (n_features,)
        With ``n_resamples``, the share of the halves in which each column is kept.
    target_type_ : {"classes", "continuous", "mixed", "censored"}
        How the target was read. If both ways, the way in which the table says most of
        it, which ``explained``, ``direction`` and the strategies use.
    n_iter_ : int
        The most Sinkhorn iterations that a column took.
    {features_in}

    See Also
    --------
    etic_classif, etic_regression : The marginal scores as plain functions.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sketic import ETICSelector
    >>> X, y = load_iris(return_X_y=True)
    >>> ETICSelector(k=2).fit(X, y).get_support(indices=True)
    array([2, 3])
    """

    _last_result = "ranking_"

    # Under routing, groups that are meant for a splitter must not raise an error here.
    __metadata_request__fit = {"groups": False}
    __metadata_request__score = {"sample_weight": None, "groups": False}

    k: int | float | str = _DEFAULT_K
    _: KW_ONLY
    fdr: float | None = None
    strategy: str = "marginal"
    rank_by: str = "evidence"
    alpha: float = 0.05
    n_resamples: int = 0
    target: str = "auto"
    keep: Any = None
    bandwidth_x: float | str = "auto"
    bandwidth_y: float | str = "auto"
    marginals: str = "rank"
    nan_policy: str = "value"
    tol: float = TOL
    max_iter: int = 1000
    n_jobs: int | None = None
    random_state: Seed = 0
    verbose: Verbose = "auto"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.sparse = inputs.string = True
        inputs.allow_nan = self.nan_policy != "raise"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        blocks: Any = None,
        given: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Score and rank the columns of ``X``.

        Parameters
        ----------
        {table}
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Classes, numbers or :func:`censored` times. With several targets a column
            gets its smallest p-value, times their number.
        {blocks, given, sample_weight, groups, returns_self}

        Notes
        -----
        With a ``given`` that is not wholly discrete, weights, groups or censored
        times, each column has the test of :class:`ConditionalTest`, and the options of
        ETIC are not used. ``"joint"`` takes only the weights.

        With a pandas time index on which ``y`` is autocorrelated, each column has the
        p-value of :class:`TimeSeriesTest`. See :ref:`selecting_series`.

        A search's own ``groups`` go to its splitter alone. To pass them here too,
        enable metadata routing and call ``set_fit_request(groups=True)``.
        """
        metadata = dict(
            blocks=blocks, given=given, sample_weight=sample_weight, groups=groups
        )
        with self._fitting(X):
            self._fit(X, y, metadata)
        return self

    def _fit(self, X: Any, y: Any, metadata: dict[str, Any]) -> None:
        self._check_options(metadata)
        workers = Workers(self.n_jobs)
        require_table(X)
        study = self._read(X, y, metadata, "series if timed")
        if study.is_censored and self.strategy == "joint":
            raise ValueError(
                "strategy='joint' cannot take censored times. Use 'conditional'."
            )
        kept, width = study.table.positions(self.keep, "keep"), study.table.width
        k = (
            None
            if self.fdr or is_word(self.k, "auto")
            else _count(self.k, width, len(kept))
        )
        if self.n_resamples and study.survey.n_units < 4:
            units = "rows" if metadata["groups"] is None else "groups"
            raise ValueError(
                f"n_resamples needs at least 4 {units}, to have halves of 2."
            )
        other = "classes" if self.target == "continuous" else "continuous"
        seed = draw_seed(self.random_state)
        plan = self.get_params(), self.target, f"target={other!r}", seed, workers
        scorer = Scorer(*plan, will_solve=True, will_describe=True)
        strategy = Strategy(self.strategy, k, self.fdr, self.alpha, kept, scorer)
        with watched(self.verbose):
            selection, stability, converged = strategy.select(study), None, True
            if self.n_resamples:
                stability, converged = strategy.stability(study, self.n_resamples)
        warn_unless(selection.evidence.converged and converged)
        self._seed = seed
        self._note_metadata(**metadata)
        self._store(
            study.table, selection, scorer.scores(selection.evidence), stability
        )

    def _read(
        self, X: Any, y: Any, metadata: dict[str, Any], assume: Assumption
    ) -> Study:
        is_ranked = resolved(self.get_params(), 1.0, 1.0).is_ranked
        return read_for_screening(
            X, y, metadata, self.nan_policy, is_ranked, assume, trust_order=True
        )

    def _check_options(self, metadata: dict[str, Any]) -> None:
        check_choice("strategy", self.strategy, STRATEGIES)
        check_choice("target", self.target, ("auto", "classes", "continuous"))
        check_positive("alpha", self.alpha, below=1)
        check_count("n_resamples", self.n_resamples, 0)
        if self.fdr is not None:
            check_positive("fdr", self.fdr, below=1)
            if self.strategy != "marginal":
                raise ValueError(
                    f"fdr needs strategy='marginal'; got {self.strategy!r}. Use k."
                )
            if self.k != _DEFAULT_K:
                warn(
                    f"fdr decides how many columns are kept, so k={self.k!r} is not "
                    "used. Set only one of them."
                )
        elif is_word(self.k, "auto") and self.strategy != "conditional":
            raise ValueError(
                f"k='auto' needs strategy='conditional'; got {self.strategy!r}. To "
                "keep every column that is related to y, use fdr."
            )
        for name in ("blocks", "given", "groups"):
            if metadata[name] is not None and self.strategy == "joint":
                raise ValueError(
                    f"strategy='joint' cannot use {name}. Use another strategy."
                )

    def _store(
        self, table: Columns, selection: Selection, scores: Array, stability: Any
    ) -> None:
        evidence, target, order, self._k, steps = selection
        self.scores_, self.pvalues_ = scores, evidence.pvalues
        self.statistics_, self.n_iter_ = evidence.statistics, evidence.n_iter
        classes = self._target_is_class = target.categorical
        self.target_type_ = (
            "classes" if classes.all() else "mixed" if classes.any() else "continuous"
        )
        if target.is_censored:
            self.target_type_ = "censored"
        ranking, lacking = inverse(order) + 1, n_missing(table)
        names = table.labels or [f"x{column}" for column in range(table.width)]
        is_found = self.pvalues_ <= self.alpha
        self.results_ = {
            "name": np.fromiter(names, object),  # a MultiIndex has tuples
            "read_as": _read_as(table, evidence.varies),
            "n_missing": lacking,
            "effect_size": evidence.effect_sizes,
            "explained": evidence.explained,
            "direction": np.where(is_found, evidence.directions, ""),
            "pvalue": self.pvalues_,
            "qvalue": corrected(self.pvalues_, "fdr"),
            "score": self.scores_,
            "rank": ranking,
            "kept": ranking <= self._k,
        }
        if self.nan_policy == "omit":
            self.results_["n_samples"] = len(table) - lacking
        if self.strategy == "conditional" and steps is not None:
            pvalues = self.results_["step_pvalue"] = np.full(table.width, np.nan)
            if not evidence.as_rows:  # those of series would be far too small
                pvalues[order[: len(steps)]] = pvalue_from_log(-np.log(10) * steps)
        if stability is not None:
            self.stability_ = self.results_["stability"] = stability
        if steps is not None:
            self.step_scores_ = steps
        self.ranking_ = ranking

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.ranking_ <= self._k

    def transform(self, X: Any) -> Any:
        """The selected columns, untouched.

        Parameters
        ----------
        {table}

        Returns
        -------
        array, DataFrame or sparse matrix of shape (n_samples, n_selected)
            With ``set_output``, a frame keeps its dtypes. A tensor stays on its device.
        """
        if is_tensor(X):
            self._require_columns_of_fit(X)
            return X[:, self.get_support(indices=True).tolist()]
        if not hasattr(frame := as_frame(X), "columns"):
            kept = super().transform(X if sparse.issparse(X) else as_array(X, "X"))
            return X[:, self.get_support()] if np.ma.isMaskedArray(X) else kept
        # scikit-learn would convert every column, and cannot for dates or pd.NA. A row
        # of zeros lets it check the names, and shows which container set_output wants.
        probe = super().transform(frame_like(X, np.zeros((1, frame.shape[1]))))
        kept = frame[:, self.get_support(indices=True).tolist()]
        if hasattr(probe, "columns"):
            return in_library_of(probe, kept)
        return frame_values(kept, len(frame))

    def score(
        self,
        X: Any,
        y: Any,
        blocks: Any = None,
        given: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> float:
        """ETIC's z-score between the selected columns, together, and ``y``.

        It uses bandwidths of 1 whatever the selector's, so that a search compares
        only the columns chosen.

        Parameters
        ----------
        {table}
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The target.
        blocks, given, sample_weight, groups : array-like, default=None
            Each is required if ``fit`` had it. After a regression, the score is that of
            :class:`ConditionalTest`.
        {returns_z_score}
        """
        self._require_columns_of_fit(X)
        picked = self.get_support(indices=True)
        metadata = dict(
            blocks=blocks, given=given, sample_weight=sample_weight, groups=groups
        )
        self._require_as_in_fit(**metadata)
        study = self._read(X, y, metadata, "nothing")
        if not len(picked):
            return 0.0
        study = study.with_table(study.table.take(picked))
        study = study.complete() if self.nan_policy == "omit" else study
        table, labels, codes = study.table, study.target, study.blocks
        marginals = "raw" if self.marginals == "raw" else "rank"
        options = Options.of(marginals=marginals, tol=self.tol, max_iter=self.max_iter)
        check_memory(48 * len(table) * len(picked), options.memory_limit, "Lower k")
        table = pool_levels(table)
        if not labels.is_censored:
            labels = reread_target(labels, self._target_is_class)
        if study.needs_regression:
            sides = [coordinates_of(each, study.survey) for each in (table, labels)]
            return z_score(compared(adjust(basis_of(study), sides)))
        sample = Sample.of((table, labels), options, self._seed, codes, is_within=True)
        return score_sample(sample, Etic, self.n_jobs)


def _count(k: Any, width: int, n_kept: int) -> int:
    if is_word(k, "all"):
        return width
    if is_integer(k) and k >= 0:
        count = int(k)
    elif is_number(k) and 0 < k <= 1:
        count = max(1, round(float(k) * width))
    else:
        raise ValueError(
            f"k must be a count, a share in (0, 1], 'all' or 'auto'; got {k!r}."
        )
    if count < n_kept:
        raise ValueError(f"keep names {n_kept} columns, more than k={k}. Raise k.")
    if count > width:
        warn(
            f"k={k} is greater than n_features={width}. All the features will be "
            "returned."
        )
    return min(count, width)


def _read_as(table: Columns, varies: Array) -> Array:
    kinds = (
        np.full(table.width, "number", object)
        if table.kinds is None
        else table.kinds.copy()
    )
    for column in np.flatnonzero(~varies & table.categorical):
        is_identifier = len(np.unique(table.values[:, column])) > 1
        kinds[column] = "identifier" if is_identifier else "constant"
    kinds[~varies & ~table.categorical] = "constant"
    return kinds
