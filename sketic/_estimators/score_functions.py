"""Score functions for ``SelectKBest``, ``SelectFdr`` and their kin."""

from typing import Any

from .._etic.solver.ladder import warn_unless
from .._input.options import Options
from .._screening.scoring import (
    BANDWIDTH_X,
    CLASS_BANDWIDTH,
    NUMBER_BANDWIDTH,
    TOL,
    Scorer,
)
from .._utils.arrays import Array
from .._utils.checks import Seed, draw_seed
from .._utils.docs import documented
from .._utils.estimator import METADATA
from .._utils.parallel import Workers
from .._utils.progress import Verbose, watched
from .reading import read_for_screening


def _score(
    X: Any, y: Any, target: str, instead: str, named: dict[str, Any]
) -> tuple[Array, Array]:
    options, workers = Options.pick(named), Workers(named["n_jobs"])
    design = {name: named[name] for name in METADATA}
    study = read_for_screening(X, y, design, named["nan_policy"], options.is_ranked)
    seed = draw_seed(named["random_state"])
    scorer = Scorer(named, target, instead, seed, workers).for_scores_only()
    with watched(named["verbose"]):
        evidence = scorer(study)[0]
    warn_unless(evidence.converged)
    return scorer.scores(evidence), evidence.pvalues


@documented
def etic_classif(
    X: Any,
    y: Any,
    bandwidth_x: float = BANDWIDTH_X,
    bandwidth_y: float = CLASS_BANDWIDTH,
    *,
    rank_by: str = "evidence",
    marginals: str = "rank",
    blocks: Any = None,
    given: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    nan_policy: str = "value",
    tol: float = TOL,
    max_iter: int = 1000,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: Verbose = "auto",
) -> tuple[Array, Array]:
    """Score each column's dependence on class labels.

    Parameters
    ----------
    {table}
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        Class labels. With several targets a column gets its smallest p-value, times
        their number.
    bandwidth_x, bandwidth_y : float, default=0.25 and 4.0
        Multipliers of the median heuristic, for the columns and for the target.
    rank_by : {"evidence", "etic"}, default="evidence"
        What ``scores`` holds. ``"etic"`` changes no p-value, and takes no ``blocks``,
        ``given``, ``groups`` or weights.
    marginals : {"rank", "raw"}, default="rank"
        ``"raw"`` keeps the distances between values. It permutes each column on its
        own, which is a few hundred times slower. Only it and ``rank_by="etic"`` use
        ``tol`` and ``max_iter``.
    {blocks, given, groups, sample_weight, nan_policy_of_columns, screening, workers}

    Returns
    -------
    scores : ndarray of shape (n_features,)
        Minus the base-10 logarithm of the p-value, down to a p-value of 1e-4. From 1e-8
        on, they follow the share of the target that it explains. With
        ``rank_by="etic"``, each column's ETIC with the target.
    pvalues : ndarray of shape (n_features,)
        1 for a constant or an identifier. No number of permutations bounds them, so
        they suit ``SelectFdr`` over thousands of columns.

    See Also
    --------
    etic_regression : The same for a continuous target.
    ETICSelector : Takes frames with strings and gaps, which ``SelectKBest`` refuses.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.feature_selection import SelectKBest
    >>> from sketic import etic_classif
    >>> SelectKBest(etic_classif, k=2).fit(*load_iris(return_X_y=True)).get_support()
    array([False, False,  True,  True])
    """
    return _score(X, y, "classes", "etic_regression for a continuous target", locals())


@documented
def etic_regression(
    X: Any,
    y: Any,
    bandwidth_x: float = BANDWIDTH_X,
    bandwidth_y: float = NUMBER_BANDWIDTH,
    *,
    rank_by: str = "evidence",
    marginals: str = "rank",
    blocks: Any = None,
    given: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    nan_policy: str = "value",
    tol: float = TOL,
    max_iter: int = 1000,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: Verbose = "auto",
) -> tuple[Array, Array]:
    """Score each column's dependence on a continuous target.

    Parameters
    ----------
    {table}
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        Numbers, or :func:`censored` times.
    bandwidth_x, bandwidth_y : float, default=0.25 and 1.0
        Multipliers of the median heuristic, for the columns and for the target.
    rank_by, marginals, blocks, given, groups, sample_weight, nan_policy
        As in :func:`etic_classif`.
    tol, max_iter, n_jobs, random_state, verbose
        As in :func:`etic_classif`.

    Returns
    -------
    scores, pvalues : ndarray of shape (n_features,)
        As in :func:`etic_classif`.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import etic_regression
    >>> X = np.random.default_rng(0).normal(size=(200, 5))
    >>> scores, pvalues = etic_regression(X, X[:, 3] ** 2)
    >>> int(scores.argmax())
    3
    """
    return _score(X, y, "continuous", "etic_classif for classes", locals())
