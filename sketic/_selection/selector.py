"""The feature selector."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import false_discovery_control
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._criteria.criteria import Etic
from .._criteria.sample import Sample
from .._input.encoding import pool_levels
from .._input.frames import as_frame, frame_like, frame_values
from .._input.options import Options
from .._input.readers import as_array
from .._input.targets import read_target, reread_target
from .._null.permutation import score_sample
from .._solver.ladder import warn_unless
from .._utils.arrays import Array, inverse, tied_levels
from .._utils.checks import (
    Seed,
    check_choice,
    check_positive,
    draw_seed,
    is_integer,
    is_number,
    is_word,
)
from .._utils.docs import documented
from .._utils.estimator import SupervisedEstimator, require_table
from .._utils.memory import check_memory
from .._utils.parallel import Workers
from .joint import eliminate
from .nonredundant import pick_nonredundant
from .screen import (
    BANDWIDTH_X,
    CLASS_BANDWIDTH,
    NUMBER_BANDWIDTH,
    TOL,
    read_screening,
    screen,
)


@documented
@dataclass(eq=False, repr=False)
class ETICSelector(SelectorMixin, SupervisedEstimator):
    """Select the columns on which a target depends, in any way.

    It takes tables as they are: numbers, strings, categories, booleans, dates, gaps
    and sparse matrices.

    Parameters
    ----------
    k : int, float or "all", default=10
        How many columns to keep: a count, or a share in (0, 1].
    fdr : float, default=None
        Instead of ``k``, keep the columns that Benjamini-Hochberg accepts at this
        false discovery rate. For ``strategy="marginal"`` only.
    strategy : {"marginal", "nonredundant", "joint"}, default="marginal"
        ``"marginal"`` scores each column alone. ``"nonredundant"`` adds one column at
        a time, weighing its score against its dependence on those already chosen.
        ``"joint"`` drops columns by the gradient of ETIC on all of them together, and
        so finds those that matter only in combination.
    target : {"auto", "classes", "continuous"}, default="auto"
        ``"auto"`` reads as classes anything but numbers, and whole numbers with at
        most ``min(100, 2 * sqrt(n_samples))`` distinct values.
    keep : list of str or int, default=None
        Names or positions of columns that are always kept. They count towards ``k``.
    bandwidth_x, bandwidth_y : float or "auto", default="auto"
        Multipliers of the median heuristic. ``"auto"`` is 0.25 for each column, 4 for
        classes and 1 for other targets; in the elimination of ``"joint"`` it is 1.
    marginals : {"rank", "raw"}, default="rank"
        As in :func:`etic_classif`. Redundancy and ``"joint"`` always use ranks.
    {screening, workers}

    Attributes
    ----------
    scores_ : ndarray of shape (n_features,)
        Minus the base-10 logarithm of each column's own p-value, in every strategy.
    statistics_ : ndarray of shape (n_features,)
        Each column's ETIC with the target.
    pvalues_ : ndarray of shape (n_features,)
        1 for a constant or an identifier.
    ranking_ : ndarray of shape (n_features,)
        Each column's rank in the strategy; 1 is best. Ties go to the larger
        statistic, then to the earlier column.
    step_scores_ : ndarray of shape (k,)
        For ``"nonredundant"``, the score of each column when it was chosen. Where it
        falls off, further columns add little.
    target_type_ : {"classes", "continuous", "mixed"}
        How the target was read.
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

    k: int | float | str = 10
    _: KW_ONLY
    fdr: float | None = None
    strategy: str = "marginal"
    target: str = "auto"
    keep: Any = None
    bandwidth_x: float | str = "auto"
    bandwidth_y: float | str = "auto"
    marginals: str = "rank"
    tol: float = TOL
    max_iter: int = 1000
    n_jobs: int | None = None
    random_state: Seed = 0
    verbose: int = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.sparse = inputs.string = inputs.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any, blocks: Any = None) -> "ETICSelector":
        """Score and rank the columns of ``X``.

        Parameters
        ----------
        {table}
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Classes or numbers, without gaps. With several targets a column gets its
            smallest p-value, times their number.
        blocks : array-like of shape (n_samples,), default=None
            Batches or sites. Only dependence within them counts. Not for ``"joint"``.
        {returns_self}
        """
        self._check_options(blocks)
        workers = Workers(self.n_jobs, self.verbose)
        require_table(X)
        table, labels, codes = read_screening(X, y, blocks)
        other = "classes" if self.target == "continuous" else "continuous"
        labels = read_target(labels, self.target, f"target={other!r}")
        classes = labels.categorical
        options = self._options(
            BANDWIDTH_X, CLASS_BANDWIDTH if classes.all() else NUMBER_BANDWIDTH
        )
        kept = table.positions(self.keep, "keep")
        k = len(kept) if self.fdr else _count(self.k, table.width, len(kept))
        validate_data(self, X, y, skip_check_array=True)
        seed = draw_seed(self.random_state)
        result = screen(table, labels, options, codes, seed, workers)
        self.scores_, self.pvalues_ = result.scores, result.pvalues
        self.statistics_, self.n_iter_ = result.statistics, result.n_iter
        keys = [-tied_levels(key, 1e-6) for key in (self.statistics_, self.scores_)]
        order, converged = _put_first(kept, np.lexsort(keys)), True
        self.__dict__.pop("step_scores_", None)
        if self.fdr is not None:
            accepted = false_discovery_control(self.pvalues_) <= self.fdr
            accepted[kept] = True
            k = int(accepted.sum())
        elif self.strategy == "nonredundant":
            chosen, self.step_scores_, converged = pick_nonredundant(
                table, order, self.scores_, k, len(kept), codes, seed
            )
            order = _put_first(chosen, order)
        elif self.strategy == "joint":
            options = self._options(1.0, 1.0)
            order, converged = eliminate(table, labels, k, kept, options, seed, workers)
        warn_unless(result.converged and converged)
        self._seed, self._k = seed, k
        self._note_metadata(blocks=blocks)
        self._target_is_class = classes
        self.target_type_ = (
            "classes" if classes.all() else "mixed" if classes.any() else "continuous"
        )
        self.ranking_ = inverse(order) + 1
        return self

    def _check_options(self, blocks: Any) -> None:
        check_choice("strategy", self.strategy, ("marginal", "nonredundant", "joint"))
        check_choice("target", self.target, ("auto", "classes", "continuous"))
        if self.fdr is not None:
            check_positive("fdr", self.fdr, below=1)
            if self.strategy != "marginal":
                raise ValueError(
                    f"fdr needs strategy='marginal'; got {self.strategy!r}. Use k."
                )
        if blocks is not None and self.strategy == "joint":
            raise ValueError(
                "strategy='joint' cannot use blocks. Use 'marginal' or 'nonredundant'."
            )

    def _options(self, auto_x: float, auto_y: float) -> Options:
        automatic = {"bandwidth_x": auto_x, "bandwidth_y": auto_y}
        chosen = {n: r for n, r in automatic.items() if is_word(vars(self)[n], "auto")}
        return Options.pick(vars(self) | chosen)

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
            With ``set_output``, a frame keeps its dtypes.
        """
        if not hasattr(frame := as_frame(X), "columns"):
            kept = super().transform(X if sparse.issparse(X) else as_array(X, "X"))
            return X[:, self.get_support()] if np.ma.isMaskedArray(X) else kept
        # scikit-learn would convert every column, and cannot for dates or pd.NA. A row
        # of zeros lets it check the names, and shows which container set_output wants.
        probe = super().transform(frame_like(X, np.zeros((1, frame.shape[1]))))
        kept = frame[:, self.get_support(indices=True).tolist()]
        if hasattr(probe, "columns"):
            return kept.to_native()
        return frame_values(kept, len(frame))

    def score(self, X: Any, y: Any, blocks: Any = None) -> float:
        """The z-score of ETIC between the selected columns, together, and ``y``.

        It uses bandwidths of 1 whatever the selector's, so that a search compares
        only the columns chosen.

        Parameters
        ----------
        {table}
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The target.
        blocks : array-like of shape (n_samples,), default=None
            Required if ``fit`` was given blocks.
        {returns_z_score}
        """
        picked = self.get_support(indices=True)
        self._require_as_in_fit(blocks=blocks)
        require_table(X)
        validate_data(self, X, skip_check_array=True, reset=False)
        table, labels, codes = read_screening(X, y, blocks)
        if not len(picked):
            return 0.0
        marginals = "raw" if self.marginals == "raw" else "rank"
        options = Options.of(marginals=marginals, tol=self.tol, max_iter=self.max_iter)
        check_memory(48 * len(table) * len(picked), options.memory_limit, "Lower k")
        table = pool_levels(table.take(picked))
        labels = reread_target(labels, self._target_is_class)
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
        raise ValueError(f"k must be a count, a share in (0, 1] or 'all'; got {k!r}.")
    if count < n_kept:
        raise ValueError(f"keep names {n_kept} columns, more than k={k}. Raise k.")
    if count > width:
        warnings.warn(
            f"k={k} is greater than n_features={width}. All the features will be "
            "returned.",
            UserWarning,
            stacklevel=3,
        )
    return min(count, width)


def _put_first(first: Array, order: Array) -> Array:
    return np.concatenate([first, order[~np.isin(order, first)]])
