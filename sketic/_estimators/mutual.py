"""Whether several variables are independent all together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from .._etic.effect_size import less_chance
from .._input.columns import Columns
from .._input.encoding import row_codes
from .._input.study import Study
from .._input.survey import Survey
from .._mutual.products import LEVELS, MutualProducts
from .._null.exchange import Orders, Shuffle
from .._null.permutation import N_SCORE_ORDERS, PermutationNull
from .._residuals.coordinates import Coordinates
from .._residuals.residual_pairs import leading
from .._utils.arrays import Array, inverse, slices
from .._utils.checks import check_positive
from .._utils.docs import documented
from .._utils.estimator import refuse_metadata, require_table
from .._utils.memory import check_memory
from .._utils.parallel import Workers
from .._utils.progress import watched
from .._utils.threads import one_blas_thread
from .base import PermutationTest
from .findings import NO_EVIDENCE

_MOST_FEATURES = 8  # of each kind, for one variable
_MOST_VARIABLES = 200  # their pairs have a million terms
_MOST_SETS = 10  # in ``results_``


class _LargestOf(NamedTuple):
    """The largest of many squared correlations, with an interval that holds for all."""

    value: float
    largest: float
    n_rows: int
    n_terms: int

    def interval(self, confidence_level: float) -> tuple[float, float]:
        check_positive("confidence_level", confidence_level, below=1)
        tails = (1 - confidence_level) / 2 / np.array([self.n_terms, 1])
        ends = self.largest**0.5 + [1, -1] * ndtri(tails) / self.n_rows**0.5
        low, high = ends.clip(0, 1) ** 2
        return float(min(low, self.value)), float(high)


@documented
@dataclass(eq=False, repr=False)
class MutualIndependenceTest(PermutationTest):
    """Test whether several variables are independent all together.

    It finds dependence in any pair, and in sets whose pairs are independent. Each
    variable is permuted on its own, so the p-value is exact.

    Parameters
    ----------
    variables : list, default=None
        Each item is a column's name or position, or a list of them that together are
        one variable. None takes each column as a variable.
    n_permutations, early_stopping, alpha
        As in :class:`AdaptiveTest`.
    {random_state, workers}

    Attributes
    ----------
    statistic_ : float
        The logarithm of the mean evidence over pairs, triples and larger sets.
    pvalue_, critical_value_, null_distribution_, null_
        As in :class:`AdaptiveTest`.
    effect_size_, null_effect_size_ : float
        The largest squared correlation in any set, between trends, spreads or waves,
        and its mean by chance.
    {corrected}
    results_ : dict of arrays
        The ten sets with the most evidence, ready for ``pandas.DataFrame``:
        ``variables``, ``z_score``, and ``pvalue``, adjusted for all the sets.
    method_ : str
        ``"products"``.
    {features_in}

    Notes
    -----
    It looks at sets of every size among up to 12 variables, at triples among up to 64
    numbers and levels, and at pairs among up to 200 variables.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import MutualIndependenceTest
    >>> a, b = np.random.default_rng(0).integers(2, size=(2, 100))
    >>> test = MutualIndependenceTest(random_state=0).fit(np.c_[a, b, a ^ b])
    >>> test.pvalue_, test.results_["variables"][0]
    (0.001, [0, 1, 2])
    """

    variables: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = False
        return tags

    @one_blas_thread()
    def fit(self, X: Any, y: Any = None, **unsupported: Any) -> MutualIndependenceTest:
        """Test whether the variables in ``X`` are mutually independent.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_columns)
            Numbers or categories, without gaps.
        y : None
            Ignored. To include it, make it a column of ``X``.
        {unsupported, returns_self}
        """
        refuse_metadata(self, unsupported)
        self._start_permuting(least=1)
        study, names = self._read(X)
        validate_data(self, X, skip_check_array=True)
        study.check_rows()
        with watched(self.verbose):
            statistic, orders = self._statistic(study.tables, self.n_permutations)
            null = self._permute([statistic], orders, Workers(self.n_jobs))
        self._store_null(np.append(null.observed, null.draws))
        squares = statistic.squares(np.arange(orders.n)[None])
        self._store_sets(statistic, squares, null, names)
        others = orders.take(0, min(orders.count, 32))
        largest = [statistic.squares(others[b]).max(0) for b in slices(len(others), 1)]
        sizes = np.array([squares.max(), np.mean(largest)]) / statistic.n
        size, chance = sizes.clip(0, 1).tolist()
        self.effect_size_, self.null_effect_size_ = size, chance
        self.corrected_effect_size_ = value = float(less_chance(size, chance))
        self._estimate = _LargestOf(value, size, statistic.n, len(squares))
        self.method_, self.statistic_ = "products", float(null.observed[0])
        return self

    @one_blas_thread()
    def score(self, X: Any, y: Any = None, **unsupported: Any) -> float:
        """How many null standard deviations the statistic lies above the null mean.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_columns)
            With the columns that ``fit`` had.
        y : None
            Ignored.
        {unsupported, returns_z_score}
        """
        self._require_columns_of_fit(X)
        refuse_metadata(self, unsupported)
        statistic, orders = self._statistic(self._read(X)[0].tables, N_SCORE_ORDERS)
        return PermutationNull([statistic], orders).z_score(Workers(self.n_jobs))

    def _read(self, X: Any) -> tuple[Study, list[Any]]:
        """A table for each variable, and their names. The rows are not yet checked."""
        require_table(X)
        study = Study.read({"X": X}, assume="nothing")
        table = study.table
        if isinstance(self.variables, str) or not np.iterable(
            [] if self.variables is None else self.variables
        ):
            raise ValueError(
                f"variables must be None or a list; got {self.variables!r}."
            )
        groups: list[Array] = list(np.arange(table.width)[:, None])
        if self.variables is not None:
            groups = [table.positions(item, "variables") for item in self.variables]
        if not 2 <= len(groups) <= _MOST_VARIABLES or not all(map(len, groups)):
            raise ValueError(
                f"The test takes 2 to {_MOST_VARIABLES} variables, each of one column "
                f"or more; got {len(groups)} from X with {table.width} feature(s). For "
                "many columns, use pairwise_etic."
            )
        if (repeats := np.bincount(np.concatenate(groups)) > 1).any():
            raise ValueError(
                f"variables names {table.describe(int(repeats.argmax()))} twice, and a "
                "column always depends on itself. Put each in one variable."
            )
        tables = tuple(map(table.take, groups))
        cure = "Pass fewer rows or columns"
        check_memory(Coordinates.n_bytes(tables), 4.0, cure, is_fixed=True)
        names = [table.names(group) for group in groups]
        study = replace(study, tables=tables)
        return study, [n[0] if len(n) == 1 else n for n in names]

    def _statistic(
        self, tables: Sequence[Columns], count: int
    ) -> tuple[MutualProducts, Orders]:
        n, keys = len(tables[0]), [row_codes(table.values) for table in tables]
        scheme = Shuffle(np.arange(len(tables)).repeat(n))
        layouts = [np.arange(n * len(tables)), np.concatenate(keys)]
        statistic = MutualProducts(list(map(_features, tables, keys, strict=True)))
        return statistic, Orders.plan(scheme, layouts, count, self._seed)

    def _store_sets(
        self,
        statistic: MutualProducts,
        squares: Array,
        null: PermutationNull,
        names: list,
    ) -> None:
        evidence = statistic.evidence(squares)[:, 0]
        best: dict[tuple[int, ...], int] = {}
        for term in np.argsort(-evidence, kind="stable").tolist():
            best.setdefault(tuple(statistic.members(term)), term)
            if len(best) == _MOST_SETS:
                break
        terms = list(best.values())
        self.results_: dict[str, Any] = {
            "variables": [[names[member] for member in members] for members in best],
            "z_score": np.sqrt(squares[terms, 0]),
            # The best set answers for the whole test; any other must reach the null
            # alone.
            "pvalue": null.pvalues_of(np.append(null.largest, evidence[terms[1:]])),
        }

    def _summary_rows(self) -> dict[str, str]:
        if not self._rejects:
            return {"finding": NO_EVIDENCE}
        return {"clearest set": ", ".join(map(str, self.results_["variables"][0]))}


def _features(table: Columns, keys: Array) -> list[Array]:
    """Built on the sorted rows, so that not even rounding depends on their order."""
    order, survey = np.argsort(keys), Survey(len(table))
    side = Coordinates(table.take_rows(order), survey)
    batches = side.batches(side.targets, lambda values: values - survey.mean(values))
    levels = {
        name: [np.zeros((int(not batches), survey.n), np.float32)] for name in LEVELS
    }
    for views in (batch.views for batch in batches):
        own = {"trend": views["trend"], "rise": views["trend"]}
        if "fine" in views:
            own |= {"spread": views["spread"], "waves": views["fine"][:, 2:6]}
            own |= {"rise": views["bends"][:, :1], "bend": views["bends"][:, 1:2]}
        for name, view in own.items():
            levels[name].append(view.reshape(-1, survey.n))
    features = (leading(np.vstack(level), _MOST_FEATURES) for level in levels.values())
    return [
        (each / np.maximum(each.std(axis=1), 1)[:, None])[:, inverse(order)]
        for each in features
    ]
