"""The tests as plain functions, with results in SciPy's style."""

from dataclasses import dataclass, field, fields
from typing import Any

from .._input.readers import stacked
from .._utils.arrays import Array
from .._utils.docs import documented
from .._utils.estimator import METADATA, refuse_metadata
from .adaptive import AdaptiveTest
from .conditional import ConditionalTest
from .single import ETICTest


@dataclass(frozen=True)
class ETICResult:
    """The result of a test function; it unpacks as ``statistic, pvalue``.

    Attributes
    ----------
    statistic, pvalue, effect_size, critical_value, method, null_distribution
        As the attributes of :class:`ETICTest` with the same names.
    corrected_effect_size
        Likewise: the effect size with chance taken out.
    test
        The fitted estimator, for its ``summary()`` and ``results_``.
    """

    statistic: float
    pvalue: float | None
    effect_size: float
    critical_value: float | None
    method: str
    null_distribution: Array | None = field(repr=False)
    corrected_effect_size: float | None = None
    test: Any = field(default=None, repr=False, compare=False)

    def __iter__(self) -> Any:
        return iter((self.statistic, self.pvalue))

    def confidence_interval(
        self, confidence_level: float = 0.95
    ) -> tuple[float, float]:
        """An interval for the effect size, as :meth:`ETICTest.confidence_interval`."""
        return self.test.confidence_interval(confidence_level)


def checked_test(Test: Any, options: dict[str, Any]) -> Any:
    if unknown := sorted(options.keys() - {each.name for each in fields(Test)}):
        known = Test().get_params()
        if unknown[0] in METADATA and Test is not ConditionalTest:
            refuse_metadata(Test(), {unknown[0]: options[unknown[0]]})
        raise TypeError(
            f"Unknown option {unknown[0]!r}. Use those of {Test.__name__}: "
            f"{', '.join(known)}."
        )
    return Test(**options)


def _run(Test: Any, options: dict[str, Any], *data: Any, **metadata: Any) -> ETICResult:
    test = checked_test(Test, options)._fit_vectors(*data, **metadata)
    return ETICResult(*(getattr(test, f"{f.name}_", test) for f in fields(ETICResult)))


@documented
def independence_test(
    x: Any, y: Any, *, given: Any = None, blocks: Any = None, **options: Any
) -> ETICResult:
    """The recommended test of whether two variables are related, in one call.

    Parameters
    ----------
    x, y : array-like, Series or DataFrame
        Paired samples of one or more columns: row ``i`` of each describes the same
        subject. To compare two groups of subjects, use :func:`ksample_test`.
    {given}
    blocks : array-like of shape (n_samples,), default=None
        The site or batch of each row. Beside ``given`` it is one more category to
        allow for. Subjects who are measured in turn need ``groups``.
    **options
        Any parameter of :class:`AdaptiveTest`. With ``given``, ``groups`` or
        ``sample_weight``, any of :class:`ConditionalTest`, which then runs.

    Returns
    -------
    ETICResult
        With ``statistic`` and ``pvalue``, as in SciPy.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import independence_test
    >>> x = np.linspace(-1, 1, 50)
    >>> independence_test(x, x**2, random_state=0).pvalue
    0.001
    """
    survey = {name: options.pop(name, None) for name in ("groups", "sample_weight")}
    if all(value is None for value in (given, *survey.values())):
        return _run(AdaptiveTest, options, x, y, blocks=blocks)
    return _run(ConditionalTest, options, x, y, given=given, blocks=blocks, **survey)


def ksample_test(*samples: Any, **options: Any) -> ETICResult:
    """Test whether two or more samples come from one distribution.

    Parameters
    ----------
    *samples : array-like, Series or DataFrame
        One for each group, with the same columns and any number of rows.
    **options
        Any parameter of :class:`AdaptiveTest`, which tests the stacked rows (``X``)
        against their group (``y``).

    Returns
    -------
    ETICResult
        With ``statistic`` and ``pvalue``, as in SciPy.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import ksample_test
    >>> rng = np.random.default_rng(0)
    >>> narrow, wide = rng.normal(0, 1, 80), rng.normal(0, 3, 50)
    >>> ksample_test(narrow, wide, random_state=0).pvalue
    0.001
    """
    return _run(AdaptiveTest, options, *stacked(samples))


def etic_test(x: Any, y: Any, *, blocks: Any = None, **options: Any) -> ETICResult:
    """:class:`ETICTest` in one call.

    Parameters
    ----------
    x, y : array-like of shape (n_samples,) or (n_samples, n_columns)
        Paired samples. To compare two groups, use :func:`ksample_test`.
    blocks : array-like of shape (n_samples,), default=None
        The site or batch of each row.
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
    return _run(ETICTest, options, x, y, blocks=blocks)
