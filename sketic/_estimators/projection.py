"""The linear projection of X on which y depends most."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.spatial.distance import cdist
from scipy.stats import chi2
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from .._etic.batches import row_batches, sorted_rows, target_side
from .._etic.criteria import Etic
from .._etic.gradient import Side, cost_gradient, point_gradient
from .._etic.marginal.distances import within_radius
from .._etic.sample import Sample
from .._etic.solver.iteration import Stop
from .._etic.solver.ladder import warn_unless
from .._input.indexes import check_same_order
from .._input.options import Options
from .._input.readers import read_beside, read_columns
from .._input.targets import read_target, reread_target
from .._null.score import score_sample
from .._utils.arrays import Array
from .._utils.checks import Seed, check_choice, check_count, draw_seed
from .._utils.docs import documented
from .._utils.estimator import SupervisedEstimator, checked_numbers, refuse_metadata
from .._utils.progress import Verbose, watched
from .._utils.threads import one_blas_thread
from .._utils.warning import warn

_BATCH_ROWS = 500  # a step is quadratic in them, and more add little to its accuracy
_ROWS_PER_COLUMN = 10  # with fewer, whitening would amplify noise
_SCOUTING_STEPS = 10  # given to every start before the best one goes on
_NEGLIGIBLE = 1e-9  # keeps the logarithm of an ETIC of 0 finite
_FARTHEST = 3.0  # in typical norms; remote rows would decide ETIC alone


@documented
@dataclass(eq=False, repr=False)
class ETICProjection(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, SupervisedEstimator
):
    """The linear projection of X that has the largest ETIC with y.

    It finds directions on which y depends in any way. PLS and LDA miss those where
    the dependence is symmetric, as in ``y = (w @ x)**2``.

    Parameters
    ----------
    n_components : int, default=1
        The number of directions.
    bandwidth_x, bandwidth_y : float, default=1.0
        Multipliers of the scales of the projection and of y's ranks.
    target : {"auto", "classes", "continuous"}, default="auto"
        ``"auto"`` reads text, and whole numbers with few distinct values, as classes.
    n_init : int, default=4
        The number of starts. The first comes from ETIC's gradient on all of X, and
        the others are random.
    max_samples : int, default=4000
        The most rows that the search uses, in batches of 500. Time is linear in it.
    tol : float, default=1e-5
        The search stops when a step raises ETIC by less than this share.
    max_iter : int, default=200
        The most L-BFGS steps from the best start.
    {random_state, verbose}

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The directions. On the training rows their outputs are uncorrelated, have
        variance 1, and come in falling order of ETIC's derivative in their weight.
    mean_ : ndarray of shape (n_features,)
        What is subtracted before projecting.
    n_iter_ : int
        The number of L-BFGS steps from the best start.
    {features_in}

    See Also
    --------
    ETICSelector : Keeps columns instead of mixing them.

    Notes
    -----
    X is whitened, so units do not matter; with fewer than 10 rows a column its
    covariance is first shrunk by Ledoit and Wolf's rule. The problem is not concave,
    and the result is a local maximum. It overfits unless there are many more rows
    than columns, so judge it by ``score`` on other rows.

    Examples
    --------
    >>> import numpy as np
    >>> from sketic import ETICProjection
    >>> X = np.random.default_rng(0).normal(size=(200, 5))
    >>> projection = ETICProjection(random_state=0).fit(X, (X[:, 0] + X[:, 1]) ** 2)
    >>> np.flatnonzero(np.abs(projection.components_[0]) > 0.5)
    array([0, 1])
    """

    _last_result = "components_"

    n_components: int = 1
    _: KW_ONLY
    bandwidth_x: float = 1.0
    bandwidth_y: float = 1.0
    target: str = "auto"
    n_init: int = 4
    max_samples: int = 4000
    tol: float = 1e-5
    max_iter: int = 200
    random_state: Seed = None
    verbose: Verbose = "auto"

    def fit(self, X: Any, y: Any) -> Self:
        """Find the directions.

        Parameters
        ----------
        {rows}
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Classes or numbers.
        {returns_self}
        """
        Options.pick(vars(self))
        for name, least in (("n_components", 1), ("n_init", 1), ("max_samples", 2)):
            check_count(name, getattr(self, name), least)
        check_choice("target", self.target, ("auto", "classes", "continuous"))
        values = checked_numbers(self, X, dtype=np.float64, ensure_min_samples=2)
        target = read_beside(y, "y", read_columns(values, "X"))
        check_same_order({"X": X, "y": y}, trust_order=True)
        target = read_target(target, self.target, "another target")
        self._is_class, self._seed = target.categorical, draw_seed(self.random_state)
        rng = np.random.default_rng(self._seed)
        rows = sorted_rows(values, target.values)
        batches = row_batches(rows, _BATCH_ROWS, self.max_samples, rng)
        mean, sample = values.mean(axis=0), values[np.concatenate(batches)]
        whitener = _whitener(sample)
        if self.n_components > whitener.shape[1]:
            raise ValueError(
                f"n_components={self.n_components} is more than the rank of X, which "
                f"is {whitener.shape[1]} with {values.shape[1]} feature(s). Lower it."
            )
        radius = _FARTHEST * np.sqrt(whitener.shape[1])
        with watched(self.verbose), one_blas_thread():
            objective = _Objective(
                [
                    within_radius((values[rows] - mean) @ whitener, radius)
                    for rows in batches
                ],
                [
                    target_side(
                        target.take_rows(rows), self.bandwidth_y, mean, self._seed
                    )
                    for rows in batches
                ],
                self.bandwidth_x,
            )
            result = self._search(objective, rng)
            axes = objective.leading(
                np.linalg.qr(result.x.reshape(-1, self.n_components))[0]
            )
        warn_unless(objective.converged)
        if result.status == 1:
            warn(
                f"The projection was still improving after max_iter={self.max_iter} "
                "steps. Raise max_iter or tol.",
                ConvergenceWarning,
            )
        self.mean_, self.n_iter_ = mean, max(int(result.nit), 1)
        self.components_ = _normalised(whitener @ axes, values).T
        self._n_features_out = self.n_components
        return self

    def _search(
        self, objective: _Objective, rng: np.random.Generator
    ) -> OptimizeResult:
        rank = objective.points[0].shape[1]
        first = objective.leading(np.eye(rank))[:, : self.n_components]
        n_random = self.n_init - 1 if self.n_components < rank else 0
        starts = [first, *rng.normal(size=(n_random, *first.shape))]
        scouts = [objective.climb(start, _SCOUTING_STEPS, self.tol) for start in starts]
        best = min(scouts, key=lambda scout: scout.fun)
        return objective.climb(best.x.reshape(first.shape), self.max_iter, self.tol)

    def transform(self, X: Any) -> Array:
        """Project rows.

        Parameters
        ----------
        {rows}

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            ``(X - mean_) @ components_.T``.
        """
        return self._project(X)

    def _project(self, X: Any) -> Array:
        check_is_fitted(self)
        X = checked_numbers(self, X, dtype=np.float64, reset=False)
        return (X - self.mean_) @ self.components_.T

    def score(self, X: Any, y: Any, **unsupported: Any) -> float:
        """The z-score of ETIC between ``transform(X)`` and ``y``, both ranked.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows that ``fit`` has not seen.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their target.
        {unsupported, returns_z_score}
        """
        refuse_metadata(self, unsupported)
        projected = read_columns(self._project(X), "X")
        target = read_beside(y, "y", projected)
        check_same_order({"X": X, "y": y})
        target = reread_target(target, self._is_class)
        options = Options.of(
            bandwidth_x=self.bandwidth_x, bandwidth_y=self.bandwidth_y, marginals="rank"
        )
        return score_sample(Sample.of((projected, target), options, self._seed), Etic)


class _Objective:
    """Mean ETIC over batches, as a function of a subspace of the whitened rows."""

    def __init__(
        self, points: list[Array], targets: list[Side], bandwidth: float
    ) -> None:
        self.points, self.targets, self.bandwidth = points, targets, bandwidth
        self.starts: list[Any] = [(None, None)] * len(points)
        self.converged = True

    def _solve(self, batch: int, projected: Array) -> tuple[float, Array]:
        """ETIC on one batch, and its gradient in the projected rows."""
        # The median distance of normal rows. The sample's own is not smooth.
        width = np.sqrt(self.bandwidth * 2 * chi2.median(projected.shape[1]))
        points = projected / width
        side = Side.of_cost(lambda: cdist(points, points, "sqeuclidean"))
        result = cost_gradient(side, self.targets[batch], Stop(), self.starts[batch])
        self.starts[batch] = result.potentials
        self.converged &= result.converged
        return result.value, point_gradient(result.costs[0], points) / width

    def evaluate(self, axes: Array) -> tuple[float, Array]:
        """ETIC along these axes, and its gradient in them."""
        value, slope = 0.0, np.zeros_like(axes)
        for batch, points in enumerate(self.points):
            part, gradient = self._solve(batch, points @ axes)
            value += part
            slope += points.T @ gradient
        return value / len(self.points), slope / len(self.points)

    def leading(self, axes: Array) -> Array:
        """Orthonormal axes, turned so that stretching the first raises ETIC most."""
        stretch = axes.T @ self.evaluate(axes)[1]
        return axes @ np.linalg.eigh(stretch + stretch.T)[1][:, ::-1]

    def _loss(self, flat: Array) -> tuple[float, Array]:
        axes, triangle = np.linalg.qr(flat.reshape(self.points[0].shape[1], -1))
        value, slope = self.evaluate(axes)
        # Only the subspace matters, so moves within it have no slope.
        slope -= axes @ (axes.T @ slope)
        slope = np.linalg.solve(triangle, slope.T).T
        # In logarithms the tolerances are relative, whatever the size of ETIC.
        value += _NEGLIGIBLE
        return -np.log(value), -slope.ravel() / value

    def climb(self, start: Array, max_iter: int, tol: float) -> OptimizeResult:
        flat = np.linalg.qr(start)[0].ravel()
        options = {"maxiter": max_iter, "ftol": tol, "gtol": 1e-4}
        return minimize(self._loss, flat, jac=True, method="L-BFGS-B", options=options)


def _whitener(sample: Array) -> Array:
    """The map from columns to uncorrelated coordinates of variance 1."""
    spread = np.where(np.ptp(sample, axis=0) > 0, sample.std(axis=0), np.inf)
    standard = (sample - sample.mean(axis=0)) / spread
    _, singular, vectors = np.linalg.svd(standard, full_matrices=False)
    kept = singular > 1e-7 * singular[0]
    variances = singular[kept] ** 2 / len(sample)
    if kept.any() and len(sample) < _ROWS_PER_COLUMN * kept.sum():
        variances += ledoit_wolf_shrinkage(standard) * (variances.mean() - variances)
    return vectors[kept].T / np.sqrt(variances) / spread[:, None]


def _normalised(directions: Array, values: Array) -> Array:
    """Directions whose outputs are white, each with its largest entry positive."""
    covariance = np.atleast_2d(np.cov(values @ directions, rowvar=False, bias=True))
    directions = np.linalg.solve(np.linalg.cholesky(covariance), directions.T).T
    largest = np.abs(directions).argmax(axis=0)
    return directions * np.sign(directions[largest, np.arange(len(largest))])
