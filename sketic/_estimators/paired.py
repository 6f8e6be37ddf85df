"""What the tests that permute y against X share: their input."""

from dataclasses import dataclass
from typing import Any, Self

from .._etic.sample import Sample
from .._input.options import Options
from .._input.study import Assumption, Study
from .._utils.checks import check_choice
from .._utils.device import device_of
from .._utils.docs import documented
from .._utils.estimator import refuse_metadata, require_table
from .._utils.progress import watched
from .base import PermutationTest


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class PairedTest(PermutationTest):
    permute: str = "within"

    # Under routing, groups that are meant for a splitter must not raise an error here.
    __metadata_request__fit = {"sample_weight": None, "groups": False}
    __metadata_request__score = {"sample_weight": None, "groups": False}

    def _fit(self, study: Study, sample: Sample, X: Any, y: Any) -> None:
        raise NotImplementedError

    def _score(self, study: Study, sample: Sample, X: Any, y: Any) -> float:
        raise NotImplementedError

    def _allows_gaps(self) -> bool:
        return False

    def fit(
        self,
        X: Any,
        y: Any,
        blocks: Any = None,
        given: Any = None,
        groups: Any = None,
        **unsupported: Any,
    ) -> Self:
        """Test whether ``X`` and ``y`` are independent.

        Parameters
        ----------
        {variables, blocks, given, groups, no_weights, returns_self}

        Notes
        -----
        With ``given`` or ``groups``, a default :class:`AdaptiveTest` is a
        :class:`ConditionalTest`. A fixed statistic can only be permuted: within the
        cells of a ``given`` that is discrete, or by exchanging ``groups`` of one size.
        """
        with self._fitting(X):
            refuse_metadata(self, unsupported)
            require_table(X, ", or call independence_test(x, y) or etic_test(x, y)")
            self._fit_vectors(X, y, blocks=blocks, given=given, groups=groups)
        return self

    def score(
        self,
        X: Any,
        y: Any,
        blocks: Any = None,
        given: Any = None,
        groups: Any = None,
        **unsupported: Any,
    ) -> float:
        """How many null standard deviations the statistic lies above the null mean.

        Scales and the null come from the data passed here, so scores can be compared
        between bandwidths, which statistics cannot. With ``method="auto"``,
        :class:`ETICTest` scores ETIC's leading term, whose moments are known exactly;
        ``method="exact"`` scores ETIC itself on 64 permutations. :class:`AdaptiveTest`
        scores its best candidate.

        Parameters
        ----------
        {variables}
        blocks, given, groups : array-like, default=None
            Each is required if ``fit`` had it.
        {no_weights, returns_z_score}
        """
        self._require_columns_of_fit(X)
        refuse_metadata(self, unsupported)
        design = {"blocks": blocks, "given": given, "groups": groups}
        self._require_as_in_fit(**design)
        return self._score_vectors(X, y, **design)

    def _fit_vectors(self, x: Any, y: Any, **design: Any) -> Self:
        """``fit`` for the functions, which take one-dimensional data too."""
        self._start_permuting()
        study, sample = self._read(x, y, "independent", **design)
        self._note_metadata(**design)
        with watched(self.verbose):
            self._fit(study, sample, x, y)
        return self

    def _score_vectors(self, x: Any, y: Any, **design: Any) -> float:
        return self._score(*self._read(x, y, "nothing", **design), x, y)

    def _read(
        self,
        X: Any,
        y: Any,
        assume: Assumption,
        blocks: Any = None,
        given: Any = None,
        groups: Any = None,
    ) -> tuple[Study, Sample]:
        check_choice("permute", permute := self.permute, ("within", "whole"))
        if groups is not None and blocks is None and given is None:
            blocks, permute = groups, "whole"
        elif groups is not None or (given is not None and permute == "whole"):
            raise ValueError(
                f"{type(self).__name__} either exchanges whole groups, or permutes "
                "within blocks and given. ConditionalTest takes them all together."
            )
        device, options = device_of(X, y), Options.pick(vars(self))
        study = Study.read(
            {"X": X, "y": y},
            blocks=blocks,
            given=given,
            permute=permute,
            assume=assume,
            nan_policy=self.nan_policy,
            allow_gaps=self._allows_gaps(),
            is_ranked=options.is_ranked,
        )
        tables = [
            table.take(study.rows)  # distances have a column for each row
            if own.metric == "precomputed" and study.n_omitted
            else table
            for table, own in zip(study.tables, options.variables, strict=True)
        ]
        is_within = permute == "within"
        return study, Sample.of(
            tuple(tables), options, self._seed, study.blocks, device, is_within
        )
