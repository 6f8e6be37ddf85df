"""The dependence matrix of a table."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._effect.features import kernel_modes
from .._input.encoding import n_indicators
from .._input.frames import as_frame, frame_like
from .._input.options import Options
from .._null.multiplicity import CORRECTIONS, corrected
from .._screening.scoring import TOL
from .._utils import limits
from .._utils.arrays import Array, inverse
from .._utils.checks import Seed, check_choice, check_positive, draw_seed, is_word
from .._utils.docs import documented
from .._utils.memory import check_memory
from .._utils.parallel import Workers
from .._utils.progress import Verbose, watched
from .._utils.warning import warn
from .matrix_pairs import adjusted_pairs, canonical_order, plain_pairs
from .reading import read_study


@documented
def pairwise_etic(
    X: Any,
    bandwidth: float = 1.0,
    *,
    given: Any = None,
    blocks: Any = None,
    groups: Any = None,
    correction: str | None = None,
    marginals: str = "rank",
    nan_policy: str = "omit",
    return_pvalues: bool = False,
    return_counts: bool = False,
    memory_limit: float = 4.0,
    tol: float = TOL,
    max_iter: int = 1000,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: Verbose = "auto",
) -> Any:
    """The effect size between each two columns of a table, by ETIC's kernel on ranks.

    It is the :ref:`common effect size <effect-size>` that the tests and the selector
    give, with chance taken out.

    Parameters
    ----------
    {table}
    bandwidth : float, default=1.0
        The multiplier of the median heuristic, for every column. Smaller values see
        finer shapes, and give other numbers than the tests do.
    given : array-like, DataFrame or "rest", default=None
        Variables to allow for. ``"rest"`` allows for all the other columns in each
        pair, which leaves the direct links. Each pair then has a
        :class:`ConditionalTest`, as with ``groups``, which takes no ``bandwidth`` or
        ``marginals``.
    {blocks, groups}
    correction : {None, "fdr", "holm"}, default=None
        How to adjust the p-values for the number of pairs: by Benjamini-Hochberg, for
        the share of false links, or by Holm, for any false link. It needs
        ``return_pvalues``.
    marginals : {"rank", "raw"}, default="rank"
        ``"raw"`` keeps the distances between values, and gives normalised ETIC as
        :class:`ETICTest` does. It is far slower, and takes no ``blocks``. Only it uses
        ``tol`` and ``max_iter``.
    nan_policy : {"omit", "value", "raise"}, default="omit"
        By default each pair takes its complete rows, as in ``DataFrame.corr``. With
        ``"value"``, columns that lack the same rows are linked by that.
    return_pvalues : bool, default=False
        Whether to return each pair's p-value too.
    return_counts : bool, default=False
        Whether to return the number of rows behind each pair too.
    {memory_limit, screening, workers}

    Returns
    -------
    matrix : ndarray or DataFrame of shape (n_features, n_features)
        Symmetric, in [0, 1], with 1 on the diagonal; all 0 for a constant or an
        identifier. A pair with under four rows gets 0. A frame gives a labelled frame
        of the same library.
    pvalues : ndarray or DataFrame of shape (n_features, n_features)
        Only if ``return_pvalues`` is true.
    counts : ndarray or DataFrame of shape (n_features, n_features)
        Only if ``return_counts`` is true.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import pairwise_etic
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> pairwise_etic(np.column_stack([x, x**2, noise])).round(1)[0]
    array([1. , 0.4, 0. ])
    """
    check_positive("bandwidth", bandwidth)
    options = Options.pick(
        locals() | {"bandwidth_x": bandwidth, "bandwidth_y": bandwidth}
    )
    workers = Workers(n_jobs)
    if correction is not None:
        check_choice("correction, unless it is None,", correction, CORRECTIONS)
        if not return_pvalues:
            raise ValueError(
                "correction adjusts p-values. Pass return_pvalues=True too."
            )
    seed, has_rest = draw_seed(random_state), is_word(given, "rest")
    study = read_study(
        {"X": X},
        given=None if has_rest else given,
        blocks=blocks,
        groups=groups,
        assume="independent" if return_pvalues else "nothing",
        nan_policy=nan_policy,
        allow_gaps=nan_policy != "raise",
        is_ranked=options.is_ranked,
    )
    table = study.table
    levels = n_indicators(table).clip(max=limits.MOST_LEVELS)
    n_features = np.maximum(levels, len(kernel_modes(bandwidth))).sum()
    n_bytes = 80 * table.width**2 + 16.0 * len(table) * n_features
    check_memory(n_bytes, memory_limit, "Pass fewer columns or rows")
    is_plain = (
        given is None and groups is None and (options.is_ranked or blocks is None)
    )
    if not is_plain and (bandwidth != 1 or not options.is_ranked):
        warn(
            "Each pair has a ConditionalTest here, which uses ranks and a bandwidth of "
            "1. Leave bandwidth and marginals at their defaults."
        )
    order = canonical_order(table)
    named_table = replace(table, labels=table.names(range(table.width)))
    study = study.with_table(named_table.take(order))
    with watched(verbose):
        if is_plain:
            plan = nan_policy == "omit", seed if return_pvalues else None, workers
            found = plain_pairs(study, options, *plan)
        else:
            named = dict(
                random_state=seed, memory_limit=memory_limit, nan_policy=nan_policy
            )
            found = adjusted_pairs(study, has_rest, named, workers)
    effects, pvalues, counts = found.take(inverse(order))
    if correction is not None:
        pairs = np.triu_indices(table.width, 1)
        pvalues[pairs] = pvalues.T[pairs] = corrected(pvalues[pairs], correction)
    wanted = [effects] + [pvalues] * return_pvalues + [counts] * return_counts
    matrices = tuple(_labelled(each, X) for each in wanted)
    return matrices if len(matrices) > 1 else matrices[0]


def _labelled(matrix: Array, X: Any) -> Any:
    is_frame = hasattr(as_frame(X), "columns")
    return frame_like(X, matrix, index=X.columns) if is_frame else matrix
