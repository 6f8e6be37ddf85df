"""Whether several variables are independent all together."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri
from sklearn.utils import Tags

from .._effect.findings import NO_EVIDENCE
from .._etic.effect_size import Effect, less_chance
from .._input.blocks import centred_within
from .._input.columns import Columns
from .._input.encoding import row_codes
from .._input.study import Study
from .._input.survey import Survey
from .._mutual.products import LEVELS, MutualProducts
from .._null.exchange import EachAlone, Orders
from .._null.permutation import N_SCORE_ORDERS, PermutationNull
from .._residuals.coordinates import Coordinates
from .._utils.arrays import Array, inverse, slices
from .._utils.checks import check_positive
from .._utils.docs import documented
from .._utils.estimator import refuse_metadata, require_table
from .._utils.memory import check_memory
from .._utils.parallel import Workers
from .._utils.progress import watched
from .._utils.threads import one_blas_thread
from .._views.shapes import leading
from .base import PermutationTest, from_result
from .result import ETICResult

_MOST_FEATURES = 8  # of each kind, for one variable
_MOST_VARIABLES = 200  # their pairs have a million terms
_MOST_SETS = 10  # in ``results_``
_INSTEAD = " pairwise_etic takes groups, and tests each pair."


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
    null, n_permutations, early_stopping, alpha
        As in :class:`AdaptiveTest`.
    {nan_policy, random_state, workers}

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
    {result, features_in}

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
    >>> test.pvalue_ < 0.001, test.results_["variables"][0]
    (True, [0, 1, 2])
    """

    variables: Any = None

    results_ = from_result("results")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = False
        return tags

    @one_blas_thread()
    def fit(
        self,
        X: Any,
        y: Any = None,
        blocks: Any = None,
        given: Any = None,
        **unsupported: Any,
    ) -> Self:
        """Test whether the variables in ``X`` are mutually independent.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_columns)
            Numbers or categories.
        y : None
            Ignored. To include it, make it a column of ``X``.
        {blocks}
        given : array-like or DataFrame, default=None
            Discrete variables to allow for. Each of their combinations is a block.
        {unsupported, returns_self}
        """
        with self._fitting(X):
            refuse_metadata(self, unsupported, _INSTEAD)
            self._start_permuting(least=1)
            study, names = self._read(X, blocks, given)
            self._note_metadata(blocks=blocks, given=given)
            study.check_rows()
            with watched(self.verbose):
                result = self._test(study, names)
            self._store(result, study.survey.n, study.n_omitted)
        return self

    @one_blas_thread()
    def score(
        self,
        X: Any,
        y: Any = None,
        blocks: Any = None,
        given: Any = None,
        **unsupported: Any,
    ) -> float:
        """How many null standard deviations the statistic lies above the null mean.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_columns)
            With the columns that ``fit`` had.
        y : None
            Ignored.
        blocks, given : array-like, default=None
            Each is required if ``fit`` had it.
        {unsupported, returns_z_score}
        """
        self._require_columns_of_fit(X)
        refuse_metadata(self, unsupported, _INSTEAD)
        self._require_as_in_fit(blocks=blocks, given=given)
        study = self._read(X, blocks, given)[0]
        statistic, orders = self._statistic(study, N_SCORE_ORDERS)
        return PermutationNull([statistic], orders).z_score(Workers(self.n_jobs))

    def _test(self, study: Study, names: list[Any]) -> ETICResult:
        statistic, orders = self._statistic(study, self.n_permutations)
        null = self._permute([statistic], orders, Workers(self.n_jobs))
        verdict = self._verdict(null, "" if study.blocks is None else "within")
        squares = statistic.squares(np.arange(orders.n)[None])
        results = _clearest_sets(statistic, squares, null, names)
        others = orders.take(0, min(orders.count, 32))
        largest = [statistic.squares(others[b]).max(0) for b in slices(len(others), 1)]
        sizes = np.array([squares.max(), np.mean(largest)]) / statistic.n
        size, chance = sizes.clip(0, 1).tolist()
        value = float(less_chance(size, chance))
        estimate: Any = _LargestOf(value, size, statistic.n, len(squares))
        finding = NO_EVIDENCE
        if results["pvalue"][0] <= self.alpha:
            *first, last = map(str, results["variables"][0])
            finding = f"{', '.join(first)} and {last} are not independent"
        return ETICResult._of(
            null.observed[0],
            "log evidence",
            "products",
            verdict,
            Effect(size, chance, estimate),
            finding=finding,
            results=results,
        )

    def _read(self, X: Any, blocks: Any, given: Any) -> tuple[Study, list[Any]]:
        """A table for each variable, and their names. The rows are not yet checked."""
        require_table(X)
        study = Study.read(
            {"X": X},
            blocks=blocks,
            given=given,
            permute="within",
            assume="nothing",
            nan_policy=self.nan_policy,
            allow_gaps=self.nan_policy == "omit",  # of columns that no variable has
        )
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
        if self.nan_policy == "omit":
            study = study.complete()
        if study.blocks is not None and study.blocks.max() + 1 == study.survey.n:
            raise ValueError(
                "No block has two complete rows, so nothing can be permuted. Pass "
                "larger blocks, or fewer variables."
            )
        return study, [n[0] if len(n) == 1 else n for n in names]

    def _statistic(self, study: Study, count: int) -> tuple[MutualProducts, Orders]:
        tables, n = study.tables, study.survey.n
        blocks = np.zeros(n, np.intp) if study.blocks is None else study.blocks
        keys = [row_codes(table.values) for table in tables]
        layouts = [np.arange(n * len(tables)), np.concatenate(keys)]
        features = map(partial(_features, blocks), tables, keys, strict=True)
        orders = Orders.plan(EachAlone(blocks, len(keys)), layouts, count, self._seed)
        return MutualProducts(list(features)), orders


def _clearest_sets(
    statistic: MutualProducts, squares: Array, null: PermutationNull, names: list
) -> dict[str, Any]:
    evidence = statistic.evidence(squares)[:, 0]
    best: dict[tuple[int, ...], int] = {}
    for term in np.argsort(-evidence, kind="stable").tolist():
        best.setdefault(tuple(statistic.members(term)), term)
        if len(best) == _MOST_SETS:
            break
    terms = list(best.values())
    return {
        "variables": [[names[member] for member in members] for members in best],
        "z_score": np.sqrt(squares[terms, 0]),
        # The best set answers for the whole test; any other must reach the null alone.
        "pvalue": null.pvalues_of(np.append(null.largest, evidence[terms[1:]])),
    }


def _features(blocks: Array, table: Columns, keys: Array) -> list[Array]:
    """Built on the sorted rows, so that not even rounding depends on their order."""
    order, survey = np.lexsort((keys, blocks)), Survey(len(table))
    side = Coordinates(table.take_rows(order), survey)
    batches = side.batches(side.targets, partial(centred_within, blocks=blocks[order]))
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
