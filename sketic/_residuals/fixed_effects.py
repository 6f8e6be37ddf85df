"""A free mean for each level of some categories, without a column for each level."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from .._input.blocks import summing_matrix
from .._input.survey import Survey
from .._utils.arrays import Array, slices

_JITTER = 1e-7  # of a level's weight: the levels of two categories are collinear
_ROWS_AT_ONCE = 1024


class FixedEffects:
    """Weighted least squares on the indicators of categories, given as codes from 0.

    The first category is removed by centring within its levels. The others, centred
    likewise, are then solved for together (the Frisch-Waugh-Lovell theorem). With no
    category, it fits one overall mean.
    """

    def __init__(self, categories: list[Array], survey: Survey) -> None:
        self.survey, self.categories = survey, categories
        self.codes = categories[0] if categories else np.zeros(survey.n, np.intp)
        self._weights = survey.weighted(np.ones(survey.n), 1)
        self._shares = (
            self._weights / np.bincount(self.codes, self._weights)[self.codes]
        )
        self.n_levels = 1 + sum(int(codes.max()) for codes in categories)
        if categories:
            self._means = summing_matrix(self.codes, self._shares).tocsr()
        if len(categories) > 1:
            self._others = sparse.hstack(
                [summing_matrix(c).T for c in categories[1:]], "csr"
            )
            self._weighted = (self._others * self._weights[:, None]).T.tocsr()
            self._other_means = self._means @ self._others
            gram = (self._weighted @ self._others).toarray()
            gram[np.diag_indices_from(gram)] *= 1 + _JITTER
            gram -= self._weighted @ summing_matrix(self.codes).T @ self._other_means
            self._factor = cho_factor(gram, overwrite_a=True, check_finite=False)

    def residuals(self, values: Array) -> Array:
        """Of the columns of an (n, count) array, in its dtype."""
        if not self.categories:
            return values - self.survey.mean(values)
        left = self._centred(values)
        if len(self.categories) > 1:
            effects = cho_solve(self._factor, self._weighted @ left, check_finite=False)
            left -= self._centred(self._others @ effects)
        return left

    def _centred(self, values: Array) -> Array:
        return values - (self._means @ values).astype(values.dtype)[self.codes]

    @cached_property
    def leverage(self) -> Array:
        """The diagonal of the hat matrix."""
        return self._shares + self._of_others(sparse.diags_array(self._weights**0.5))

    @cached_property
    def cluster_leverage(self) -> Array:
        """The share that the fit takes of a shift in each cluster's rows.

        A level inside one cluster counts for nothing: the shift then leaves no trace in
        the residuals, so there is no variance to underestimate.
        """
        clusters, weights = self.survey.units, self._weights
        cells = np.unique(clusters * len(weights) + self.codes, return_inverse=True)[1]
        shares = np.bincount(cells, self._shares)[cells]
        taken = np.bincount(clusters, weights * shares * (shares < 1 - 1e-9))
        taken += self._of_others(summing_matrix(clusters, weights))
        return taken / np.bincount(clusters, weights)

    def _of_others(self, sums: sparse.sparray) -> Array:
        """``d' G⁻¹ d`` for each row ``d`` of ``sums @ D``, where ``D`` has the other
        categories' centred indicators and ``G`` is their Gram matrix."""
        result = np.zeros(sums.shape[0])
        if len(self.categories) > 1:
            inverse = cho_solve(self._factor, np.eye(self._others.shape[1]))
            sums, first = sums.tocsr(), summing_matrix(self.codes).T
            for rows in slices(len(result), _ROWS_AT_ONCE):
                part = (
                    sums[rows] @ self._others - sums[rows] @ first @ self._other_means
                )
                result[rows] = (part * (part @ inverse)).sum(axis=1)
        return result
