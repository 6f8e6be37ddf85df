"""What the tests that permute y against X share: their input and effect size."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from .._etic.criteria import Kind
from .._etic.effect_size import estimate, norm, normalised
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

    def _fit(self, sample: Sample, X: Any, y: Any) -> None:
        raise NotImplementedError

    def _score(self, sample: Sample, X: Any, y: Any) -> float:
        raise NotImplementedError

    def _allows_gaps(self) -> bool:
        return False

    def fit(self, X: Any, y: Any, blocks: Any = None, **unsupported: Any) -> Any:
        """Test whether ``X`` and ``y`` are independent.

        Parameters
        ----------
        {variables}
        blocks : array-like of shape (n_samples,), default=None
            The site or batch of each row. For subjects measured in turn, set
            ``permute="whole"``, or use ``groups`` in :class:`ConditionalTest`.
        {unsupported, returns_self}
        """
        refuse_metadata(self, unsupported)
        require_table(X, ", or call independence_test(x, y) or etic_test(x, y)")
        sample = self._start(X, y, blocks)
        validate_data(self, X, y, skip_check_array=True)
        with watched(self.verbose):
            self._fit(sample, X, y)
        return self

    def score(self, X: Any, y: Any, blocks: Any = None, **unsupported: Any) -> float:
        """How many null standard deviations the statistic lies above the null mean.

        Scales and the null come from the data passed here, so scores can be compared
        between bandwidths, which statistics cannot. :class:`AdaptiveTest` scores its
        best candidate.

        Parameters
        ----------
        {variables}
        blocks : array-like of shape (n_samples,), default=None
            Required if ``fit`` was given blocks.
        {unsupported, returns_z_score}
        """
        self._require_columns_of_fit(X)
        refuse_metadata(self, unsupported)
        self._require_as_in_fit(blocks=blocks)
        return self._score(self._sample(X, y, blocks), X, y)

    def _fit_vectors(self, x: Any, y: Any, blocks: Any = None) -> Any:
        """``fit`` for the functions, which take one-dimensional data too."""
        with watched(self.verbose):
            self._fit(self._start(x, y, blocks), x, y)
        return self

    def _start(self, X: Any, y: Any, blocks: Any) -> Sample:
        self._start_permuting()
        check_choice("permute", self.permute, ("within", "whole"))
        self._note_metadata(blocks=blocks)
        return self._sample(X, y, blocks, "independent")

    def _sample(
        self, X: Any, y: Any, blocks: Any, assume: Assumption = "nothing"
    ) -> Sample:
        device, options = device_of(X, y), Options.pick(vars(self))
        study = Study.read(
            {"X": X, "y": y},
            blocks=blocks,
            permute=self.permute,
            assume=assume,
            allow_gaps=self._allows_gaps(),
            is_ranked=options.is_ranked,
        )
        is_within = self.permute == "within"
        return Sample.of(
            study.tables, options, self._seed, study.blocks, device, is_within
        )

    def _store_effect_size(
        self, sample: Sample, kind: Kind, method: str, statistic: float, null: Any
    ) -> None:
        """``null`` has the statistic's mean and deviation by chance, if known."""
        size = norm(sample, kind, method)
        self.effect_size_ = float(normalised(statistic, size))
        self.null_effect_size_ = self.corrected_effect_size_ = self._estimate = None
        if null is not None:
            self.null_effect_size_, spread = normalised(np.array(null), size).tolist()
            sizes = self.effect_size_, self.null_effect_size_, spread
            self._estimate = estimate(sample, kind, method, *sizes)
            self.corrected_effect_size_ = self._estimate.value

    def _null_text(self) -> str:
        has_blocks = "blocks" in self._metadata
        return super()._null_text() + f", {self.permute} blocks" * has_blocks
