"""Independence tests of one statistic at one pair of bandwidths."""

from copy import copy
from dataclasses import KW_ONLY, dataclass
from inspect import currentframe
from typing import Any, ClassVar, NamedTuple

from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._etic.budget import criterion_to_test
from .._etic.criteria import Etic, Hsic, Kind
from .._etic.effect_size import effect_of
from .._etic.sample import Sample
from .._etic.solver.ladder import warn_unless
from .._input.options import Metric
from .._input.study import Study
from .._null.permutation import orders_for
from .._null.sample_asymptotic import SampleNull
from .._null.score import score_sample
from .._utils import limits
from .._utils.docs import documented
from .._utils.parallel import Workers
from .._utils.progress import watched
from .._utils.searches import is_cross_validation
from .._utils.threads import blas_threads_for
from .paired import PairedTest
from .result import ETICResult, Verdict


@dataclass(eq=False, repr=False)
class CriterionTest(PairedTest):
    _kind: ClassVar[Kind]
    _nulls = ("auto", "permutation", "asymptotic")

    bandwidth_x: float = 1.0
    bandwidth_y: float = 1.0
    _: KW_ONLY
    marginals: str = "raw"
    metric_x: Metric = "sqeuclidean"
    metric_y: Metric = "sqeuclidean"
    scale_x: str | float = "median"
    scale_y: str | float = "median"
    regularization: float = 1.0
    method: str = "auto"
    n_components: int = 256
    memory_limit: float = 4.0
    tol: float = 1e-5
    max_iter: int = 1000

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric_x == "precomputed"
        return tags

    def _fit(self, study: Study, sample: Sample, X: Any, y: Any) -> None:
        if is_cross_validation(currentframe()):
            # A search only calls ``score``, which takes nothing from the training rows.
            # The copy keeps the parameters as they are now.
            self._result = _PutOff(copy(self), sample, study.n_omitted)
        else:
            self._test(sample, study.n_omitted)

    @property
    def result_(self) -> ETICResult:
        check_is_fitted(self)
        if isinstance(self._result, _PutOff):
            test, sample, n_omitted = self._result
            with watched(test.verbose):
                test._test(sample, n_omitted)
            self._result = test._result
            self._method: str = test._method
        return self._result

    def _test(self, sample: Sample, n_omitted: int) -> None:
        kind = self._kind
        with blas_threads_for(sample.n):
            if (null := self._asymptotic_null(sample)) is None:
                statistic, verdict, moments = self._permuted(sample)
            else:
                statistic, converged = sample.statistic(kind, self._method)
                warn_unless(converged)
                critical = null.critical_value(self.alpha)
                verdict = Verdict(null.pvalue(statistic), critical, "asymptotic")
                moments = null.mean, 0.0  # the deviation is needed only with blocks
            effect = effect_of(sample, kind, self._method, statistic, moments)
        method = sample.method_name(kind, self._method)
        name = _name_of(kind, sample, self._method)
        result = ETICResult._of(statistic, name, method, verdict, effect)
        self._store(result, sample.n, n_omitted)

    def _asymptotic_null(self, sample: Sample) -> SampleNull | None:
        if self.null == "asymptotic":
            if sample.blocks is not None:
                raise ValueError(
                    "null='asymptotic' does not hold with blocks. Use 'permutation'."
                )
            self._method = sample.method_to_solve_once()
            return SampleNull(sample, self._kind, self._method)
        is_open = self.null == "auto" and self.n_permutations and sample.blocks is None
        if not is_open or sample.n <= limits.MOST_ROWS_TO_PREFER_PERMUTING:
            return None
        self._method = "exact"
        return SampleNull.if_it_holds(sample, self._kind)

    def _permuted(self, sample: Sample) -> tuple[float, Verdict, Any]:
        """The statistic, the null's verdict, and the null's mean and deviation."""
        criterion, self._method, n_jobs = criterion_to_test(
            sample,
            self._kind,
            self.n_permutations,
            self.n_jobs if self.n_permutations else 1,
        )
        if not self.n_permutations:
            statistic, converged = criterion.observed()
            warn_unless(converged)
            return statistic, Verdict(), None
        orders = orders_for(sample, self.n_permutations, sample.permute)
        null = self._permute([criterion], orders, Workers(n_jobs))
        verdict = self._verdict(null, sample.permute)
        moments = null.distributions.mean(), null.distributions.std()
        return float(null.observed[0]), verdict, moments

    def _score(self, study: Study, sample: Sample, X: Any, y: Any) -> float:
        return score_sample(sample, self._kind, self.n_jobs)


class _PutOff(NamedTuple):
    """A test that runs when its result is first read."""

    test: CriterionTest
    sample: Sample
    n_omitted: int


def _name_of(kind: Kind, sample: Sample, method: str) -> str:
    """What the statistic is called. Only ETIC itself is plain "ETIC"."""
    name = "ETIC" if kind is Etic else "HSIC"
    if sample.is_expanded(kind, method):
        name = "second-order term of ETIC"
    elif method != "exact":
        name += " on " + method.replace("_", " ")
    is_centred = sample.is_within and sample.takes_kernel_features(kind, method)
    return name + ", within blocks" * is_centred


_REFERENCE = """Test of independence by :func:`FUNCTION`.

    Parameters
    ----------
    {bandwidths}
    marginals : {"raw", "rank", "block_rank"}, default="raw"
        Whether numeric columns are used as they are, ranked, or ranked within blocks.
    metric_x, metric_y, scale_x, scale_y, regularization
        As in :func:`etic`. No metric makes a permutation p-value too small.
    method : {"auto", "exact", "random_features", "landmarks"}, default="auto"
        ``"auto"`` is exact unless the test could take over about half a minute: for
        ETIC, up to 1,000 normal rows of several columns, 10,000 of one, or 200 rows
        with any tails. Beyond, and within blocks, it takes kernel features, and ETIC
        its second-order term. With blocks, ``"exact"`` gives the ETIC of all the rows.
    n_components, tol, max_iter
        As in :func:`etic`.
    {memory_limit}
    null : {"auto", "permutation", "asymptotic"}, default="auto"
        ``"auto"`` is asymptotic only where that holds its level: no blocks, 200 rows
        or more, and on each side one ranked column or classes that are not rare.
        Otherwise it permutes, and takes a p-value that no permutation reaches from
        :ref:`the tail <tail>`, which ``"permutation"`` never does.
        ``n_permutations=0`` skips the null.
    {nan_policy, permutations, random_state, workers}

    Attributes
    ----------
    statistic_ : float
        What :func:`FUNCTION` gives, if ``method_`` is ``"exact"``; but HSIC's kernels
        are centred within any blocks. ``summary()`` names it.
    pvalue_ : float or None
        Never 0. None if ``n_permutations=0``. It is not valid after a search or a
        selector has seen the same rows: use :class:`AdaptiveTest` there.
    critical_value_ : float or None
        The test rejects at ``alpha`` when the statistic exceeds this. It is a quantile
        of ``null_distribution_``.
    effect_size_ : float
        The statistic over the geometric mean of each side's with itself, in [0, 1].
        Where the statistic is that within blocks, so is this.
    null_effect_size_ : float or None
        The mean effect size under independence; large for few rows or many columns.
    {corrected}
    null_distribution_ : ndarray or None
        The permuted statistics; fewer than ``n_permutations`` after an early stop. Each
        is right to about 1% of their standard deviation. But where exact ETIC is slow,
        those that are clearly above or below the statistic are estimates, mostly
        within a tenth of it: see :ref:`bracket`. Only the tail rests on them.
    null_ : {"permutation", "tail", "enumeration", "asymptotic"} or None
        The null that was used.
    method_ : str
        The method that was used. Besides those that ``method`` takes, it may be
        ``"kernel_features"`` for HSIC, or ``"second_order"`` for ETIC.
    {result, features_in}

    See Also
    --------
    AdaptiveTest : Tries several statistics and bandwidths, with one valid p-value.

    Notes
    -----
    On the folds of a search or of ``cross_validate``, which need only ``score``,
    ``fit`` puts the test off until one of its results is read.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import NAME
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> NAME(random_state=0).fit(X, np.abs(X[:, 0])).pvalue_ < 0.001
    True
    """


@documented
class ETICTest(CriterionTest):
    __doc__ = _REFERENCE.replace("NAME", "ETICTest").replace("FUNCTION", "etic")
    _kind = Etic


@documented
class HSICTest(CriterionTest):
    __doc__ = _REFERENCE.replace("NAME", "HSICTest").replace("FUNCTION", "hsic")
    _kind = Hsic
