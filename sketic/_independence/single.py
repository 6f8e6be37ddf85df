"""Independence tests of one statistic at one pair of bandwidths."""

from dataclasses import dataclass, field
from typing import Any

from sklearn.utils import Tags

from .._criteria.criteria import Etic, Hsic, Kind
from .._criteria.sample import Sample
from .._input.options import Metric
from .._null.permutation import orders_for, permutation_test, score_sample
from .._null.sample_asymptotic import SampleNull
from .._solver.ladder import warn_unless
from .._utils import limits
from .._utils.arrays import Array
from .._utils.checks import Seed, check_choice
from .._utils.parallel import Workers
from .._utils.threads import blas_threads_for
from .base import NULL_PARAMETERS, BaseTest


class CriterionTest(BaseTest):
    _kind: Kind

    def __init__(
        self,
        bandwidth_x: float = 1.0,
        bandwidth_y: float = 1.0,
        *,
        marginals: str = "raw",
        metric_x: Metric = "sqeuclidean",
        metric_y: Metric = "sqeuclidean",
        scale_x: str | float = "median",
        scale_y: str | float = "median",
        regularization: float = 1.0,
        method: str = "auto",
        n_components: int = 256,
        memory_limit: float = 4.0,
        tol: float = 1e-5,
        max_iter: int = 1000,
        null: str = "auto",
        n_permutations: int = 999,
        early_stopping: bool | str = "auto",
        permute: str = "within",
        alpha: float = 0.05,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.bandwidth_x = bandwidth_x
        self.bandwidth_y = bandwidth_y
        self.marginals = marginals
        self.metric_x = metric_x
        self.metric_y = metric_y
        self.scale_x = scale_x
        self.scale_y = scale_y
        self.regularization = regularization
        self.method = method
        self.n_components = n_components
        self.memory_limit = memory_limit
        self.tol = tol
        self.max_iter = max_iter
        self.null = null
        self.n_permutations = n_permutations
        self.early_stopping = early_stopping
        self.permute = permute
        self.alpha = alpha
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric_x == "precomputed"
        return tags

    def _fit(self, sample: Sample, X: Any, y: Any) -> None:
        check_choice("null", self.null, ("auto", "permutation", "asymptotic"))
        self.pvalue_ = self.critical_value_ = self.null_distribution_ = self.null_ = (
            None
        )
        with blas_threads_for(sample.n):
            if (null := self._asymptotic_null(sample)) is None:
                statistic, chance = self._fit_permutations(sample)
            else:
                may_refuse = self.method == "auto"
                statistic, converged = sample.statistic(
                    self._kind, self.method_, may_refuse
                )
                warn_unless(converged)
                self.pvalue_, self.null_, chance = (
                    null.pvalue(statistic),
                    "asymptotic",
                    null.mean,
                )
                self.critical_value_ = null.critical_value(self.alpha)
            self._store_effect_size(sample, self._kind, self.method_, statistic, chance)
        self.statistic_ = statistic

    def _asymptotic_null(self, sample: Sample) -> SampleNull | None:
        if self.null == "asymptotic":
            if sample.blocks is not None:
                raise ValueError(
                    "null='asymptotic' does not hold with blocks. Use 'permutation'."
                )
            self.method_ = sample.method_to_solve_once()
            return SampleNull(sample, self._kind, self.method_)
        is_open = self.null == "auto" and self.n_permutations and sample.blocks is None
        if not is_open or sample.n <= limits.MOST_ROWS_TO_PREFER_PERMUTING:
            return None
        self.method_ = "exact"
        return SampleNull.if_it_holds(sample, self._kind)

    def _fit_permutations(self, sample: Sample) -> tuple[float, float | None]:
        """The statistic, and its mean under the null."""
        criterion, self.method_, n_jobs = sample.criterion_to_permute(
            self._kind, self.n_jobs if self.n_permutations else 1
        )
        if not self.n_permutations:
            statistic, converged = criterion.observed()
            warn_unless(converged)
            return statistic, None
        orders = orders_for(sample, self.n_permutations, self.permute)
        workers = Workers(n_jobs, self.verbose)
        null = permutation_test(
            [criterion], orders, workers, self.alpha, self.early_stopping
        )
        self._store_null(null, null.largest, null.draws)
        return float(null.largest), null.means[0]

    def _score(self, sample: Sample, X: Any, y: Any) -> float:
        return score_sample(sample, self._kind, self.n_jobs, self.permute)


_REFERENCE = f"""
    Parameters
    ----------
    bandwidth_x, bandwidth_y : float, default=1.0
        Multipliers of each side's scale. Smaller values see finer structure.
    marginals : {{"raw", "rank", "block_rank"}}, default="raw"
        Whether numeric columns are used as they are, ranked, or ranked within blocks.
    metric_x, metric_y : str or callable, default="sqeuclidean"
        As in :func:`etic`. The permutation p-value is valid for every metric.
    scale_x, scale_y : "median" or float, default="median"
        As in :func:`etic`.
    regularization : float, default=1.0
        As in :func:`etic`.
    method : {{"auto", "exact", "random_features", "landmarks"}}, default="auto"
        ``"auto"`` is exact unless permuting would be slow: above about 1,000 rows
        with several columns on both sides, 20,000 rows of one column, or 100 rows
        with outliers that stall the solver. Then it takes landmarks.
    n_components : int, default=256
        The number of random features or landmarks on each side.
    memory_limit : float, default=4.0
        In GiB, for all workers together; on a Dask cluster, for each worker process.
    tol : float, default=1e-5
        The relative error of the statistic.
    max_iter : int, default=1000
        The most iterations of each solving method.
    null : {{"auto", "permutation", "asymptotic"}}, default="auto"
        ``"auto"`` is asymptotic only where that holds its level: no blocks, 200 rows
        or more, and on each side one ranked column or classes that are not rare.
        ``n_permutations=0`` skips the null, which suits a search.
    {NULL_PARAMETERS}

    Attributes
    ----------
    statistic_ : float
        The criterion, by the method in ``method_``.
    pvalue_ : float or None
        Never 0. None if ``n_permutations=0``. It is not valid after a search or a
        selector has seen the same rows: use :class:`AdaptiveTest` there.
    critical_value_ : float or None
        The test rejects at ``alpha`` when the statistic exceeds this.
    effect_size_ : float
        The statistic over the geometric mean of each side's with itself, in [0, 1].
    null_effect_size_ : float or None
        The mean effect size under independence; large for few rows or many columns.
    null_distribution_ : ndarray or None
        The permuted statistics, each to about 1% of their standard deviation. There are
        fewer than ``n_permutations`` after an early stop.
    null_ : {{"permutation", "enumeration", "asymptotic"}} or None
        The null that was used.
    method_ : {{"exact", "random_features", "landmarks"}}
        The method that was used.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` has any.

    See Also
    --------
    AdaptiveTest : Tries several statistics and bandwidths, with one valid p-value.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import NAME
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> NAME(random_state=0).fit(X, np.abs(X[:, 0])).pvalue_
    0.001
    """


class ETICTest(CriterionTest):
    __doc__ = "Test of independence by :func:`etic`.\n" + _REFERENCE.replace(
        "NAME", "ETICTest"
    )
    _kind = Etic


class HSICTest(CriterionTest):
    __doc__ = "Test of independence by :func:`hsic`.\n" + _REFERENCE.replace(
        "NAME", "HSICTest"
    )
    _kind = Hsic


@dataclass(frozen=True)
class ETICResult:
    """The result of :func:`etic_test`; it unpacks as ``statistic, pvalue``.

    Attributes
    ----------
    statistic, pvalue, effect_size, critical_value, method, null_distribution
        As the attributes of :class:`ETICTest` with the same names.
    """

    statistic: float
    pvalue: float | None
    effect_size: float
    critical_value: float | None
    method: str
    null_distribution: Array | None = field(repr=False)

    def __iter__(self) -> Any:
        return iter((self.statistic, self.pvalue))


def etic_test(x: Any, y: Any, *, blocks: Any = None, **options: Any) -> ETICResult:
    """Test the independence of two samples in one call.

    Parameters
    ----------
    x, y : array-like of shape (n_samples,) or (n_samples, n_columns)
        Paired samples.
    blocks : array-like of shape (n_samples,), default=None
        The site, batch or subject of each row.
    **options
        Any parameter of :class:`ETICTest`.

    Returns
    -------
    ETICResult
        With ``statistic``, ``pvalue`` and ``null_distribution``, as in SciPy.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import etic_test
    >>> x = np.linspace(-1, 1, 50)
    >>> etic_test(x, x**2, random_state=0).pvalue
    0.001
    """
    test = ETICTest(**options)
    test._fit(test._start(x, y, blocks), x, y)
    return ETICResult(
        test.statistic_,
        test.pvalue_,
        test.effect_size_,
        test.critical_value_,
        test.method_,
        test.null_distribution_,
    )
