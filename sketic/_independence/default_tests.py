"""The candidates of ``AdaptiveTest()``."""

from typing import Any

from .._criteria.sample import Sample
from .._input.targets import looks_like_classes
from .._utils import limits
from .single import CriterionTest, ETICTest, HSICTest


def default_tests(sample: Sample, permute: str) -> list[CriterionTest]:
    """The default mix. It may depend on each side alone, never on their pairing."""
    # Ranks within blocks remove the confounder's own trend, which could hide an effect.
    within = sample.blocks is not None and permute == "within"
    rank = "block_rank" if within else "rank"
    # Chosen with benchmarks/choose_default.py. ETIC sees trends, narrow kernels see
    # local shapes, and ranks see small-scale columns and tame heavy tails.
    tests = [ETICTest(), HSICTest(0.25, 0.25), HSICTest(0.25, 0.25, marginals=rank)]
    by_neighbors = sample.n <= limits.MOST_ROWS_FOR_NEIGHBORS
    if not by_neighbors:
        tests.append(HSICTest(marginals=rank))
    # Fine detail on one side against a broad view of the other, each way round.
    for side, fine, broad in zip(sample.variables, "xy", "yx", strict=True):
        wide: dict[str, Any] = {f"bandwidth_{broad}": 4}
        if by_neighbors:
            near: dict[str, Any] = {f"metric_{fine}": "neighbors", f"scale_{fine}": 4}
            tests.append(HSICTest(**near, **wide))
            near[f"metric_{broad}"] = "neighbors"
            tests.append(HSICTest(marginals=rank, **near))
        elif side.columns.categorical.tolist() == [False]:
            wide[f"bandwidth_{fine}"] = 0.02
            tests.append(HSICTest(marginals=rank, **wide))
    y = sample.variables[1].columns
    if y.width == 1 and not y.categorical[0]:
        values = y.dense()[:, 0]
        if looks_like_classes(values) and len(set(values.tolist())) > 2:
            tests += [
                ETICTest(marginals=rank, metric_y="categorical"),
                HSICTest(metric_y="categorical"),
            ]
    return tests
