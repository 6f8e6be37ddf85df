"""One p-value from many pairs of views of residuals."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from .._utils import limits
from .._utils.arrays import Array
from .._views.shapes import leading
from .._views.view_pairs import Pair
from .adjusted import Adjusted
from .coordinates import Batch
from .placebo import Placebo
from .products import Multiply, Products, combined, log_pvalues

Views = dict[str, Array]  # each (features, rows)

# Each pair's share of the level, with the most needed first. "turning" is a trend times
# each column of Z: it sees an effect that changes with Z. With half the level, the
# trends lose about 0.1 of power to a partial t-test, where that test is right.
WEIGHTS = {
    ("trend", "trend"): 0.52,
    ("spread", "trend"): 0.09,
    ("trend", "spread"): 0.09,
    ("spread", "spread"): 0.02,
    ("trend", "turning"): 0.11,
    ("bends", "trend"): 0.055,
    ("trend", "bends"): 0.055,
    ("shape", "shape"): 0.03,
    ("waves", "trend"): 0.01,
    ("trend", "waves"): 0.01,
    ("fine", "fine"): 0.01,
    # Against censored times, which have only these views; see benchmarks/survival.py.
    ("trend", "risk"): 0.41,
    ("values", "risk"): 0.31,
    ("trend", "timing"): 0.09,
    ("bends", "risk"): 0.09,
    ("spread", "risk"): 0.04,
    ("waves", "risk"): 0.06,
}
_MOST_ELEMENTS = 2**26  # of one pair's products over all the rows: 256 MB


def single_views(batch: Batch, position: int, modifiers: Array | None) -> Views:
    views = {name: view[position] for name, view in batch.views.items()}
    return _with_turning(views, modifiers)


def _with_turning(views: Views, modifiers: Array | None) -> Views:
    if modifiers is None or not len(modifiers) or "trend" not in views:
        return views
    trend, modifiers = (leading(each, 16) for each in (views["trend"], modifiers))
    return views | {"turning": (trend[:, None] * modifiers).reshape(-1, trend.shape[1])}


def whole_views(batches: list[Batch]) -> Views:
    names = dict.fromkeys(name for batch in batches for name in batch.views)
    return {
        name: np.vstack([view for b in batches for view in b.views.get(name, ())])
        for name in names
    }


def _fitted(x: Array, y: Array) -> tuple[Array, Array]:
    """With few enough products between them."""
    most = min(limits.MOST_PRODUCTS_OF_RESIDUALS, max(_MOST_ELEMENTS // y.shape[1], 64))
    y = leading(y, max(most // x.shape[1], int(most**0.5)))
    return leading(x, most // len(y)), y


def compare(
    x: Views, y: Views, multiply: Multiply, pairs: Any = WEIGHTS
) -> tuple[list[Pair], Array]:
    """The pairs that a batch and one column have, and their log p-values."""
    pairs = [pair for pair in pairs if pair[0] in x and pair[1] in y]
    return pairs, log_pvalues([multiply(*_fitted(x[a], y[b])) for a, b in pairs])


def shares(pairs: list[Pair]) -> Array:
    weights = np.array([WEIGHTS[pair] for pair in pairs])
    return weights / weights.sum()


class Finding(NamedTuple):
    pair: Pair
    columns: tuple[int, int] | None  # None for the sides as wholes
    weight: float


@dataclass(frozen=True, eq=False)
class Comparison:
    """Two sides as wholes, and each column of one against each of the other."""

    findings: list[Finding]
    logs: Array  # (findings, lags)

    @classmethod
    def of(
        cls,
        x: list[Batch],
        y: list[Batch],
        multiply: Multiply,
        modifiers: Any = None,
        placebo: Placebo | None = None,
    ) -> Comparison:
        def allowed(columns: Any = None) -> Multiply:
            return multiply if placebo is None else placebo.allowing(multiply, columns)

        counts = [sum(len(batch.columns) for batch in side) for side in (x, y)]
        count, logs = counts[0] * counts[1], []
        findings: list[Finding] = []
        if count > 1:
            whole = {name: view[None] for name, view in whole_views(x).items()}
            views = _with_turning(whole_views(y), modifiers)
            pairs, own = compare(whole, views, allowed())
            findings += map(
                Finding, pairs, [None] * len(pairs), shares(pairs), strict=True
            )
            logs += list(own[:, 0])
        is_censored = "risk" in y[0].views
        wanted = [p for p in WEIGHTS if (p[1] in ("risk", "timing")) == is_censored]
        wanted = wanted[: max(limits.MOST_TESTS_OF_COLUMNS // count, 1)]
        # The wider side goes in batches, and the other one column at a time.
        way = 1 if counts[0] >= counts[1] else -1
        wide, narrow = (x, y)[::way]
        for batch in narrow:
            for position, column in enumerate(batch.columns.tolist()):
                views = single_views(batch, position, modifiers)
                for others in wide:
                    products = allowed((others.columns, column)[::way])
                    pairs, own = compare(others.views, views, products, wanted)
                    findings += [
                        Finding(
                            _turned(pair, way), (other, column)[::way], share / count
                        )
                        for pair, share in zip(pairs, shares(pairs), strict=True)
                        for other in others.columns.tolist()
                    ]
                    logs += list(own.reshape(-1, own.shape[2])[:, ::way])
        return cls(findings, np.array(logs))

    @cached_property
    def weights(self) -> Array:
        weights = np.array([finding.weight for finding in self.findings])
        return weights / weights.sum()

    @cached_property
    def by_lag(self) -> Array:
        return combined(self.logs, self.weights)

    @cached_property
    def log_pvalue(self) -> float:
        return float(combined(self.by_lag, np.ones(len(self.by_lag))))

    @property
    def best_findings(self) -> list[Finding]:
        """One for each lag."""
        rows = (self.logs - np.log(self.weights)[:, None]).argmin(axis=0)
        return [self.findings[row] for row in rows]

    @cached_property
    def adjusted(self) -> Array:
        """Each log p-value, allowing for the others. The best has the whole test's."""
        logs = self.logs - np.log(self.weights / self.logs.shape[1])[:, None]
        return np.where(logs == logs.min(), self.log_pvalue, logs.clip(max=0))


def row_products(adjusted: Adjusted, is_rough: bool = False) -> Multiply:
    survey, leverage = adjusted.survey, adjusted.leverage
    if adjusted.risk_sets is not None and survey.is_plain:
        return adjusted.risk_sets.products
    return partial(
        Products.of_rows, survey=survey, leverage=leverage, is_rough=is_rough
    )


def compared(adjusted: Adjusted) -> Comparison | None:
    """None if nothing is left of a side."""
    x, y = (side.batches for side in adjusted.sides)
    if not (x and y):
        return None
    multiply = row_products(adjusted)
    return Comparison.of(x, y, multiply, adjusted.modifiers, adjusted.placebo)


def _turned(pair: Pair, way: int) -> Any:
    return pair if "turning" in pair else pair[::way]
