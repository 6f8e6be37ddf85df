"""The candidates of ``AdaptiveTest()``."""

from ._independence import CriterionTest, ETICTest, HSICTest
from ._input import looks_like_classes
from ._sample import Sample


def default_tests(sample: Sample, permute: str) -> list[CriterionTest]:
    """The default mix. It may depend on each side alone, never on their pairing."""
    # Ranks within blocks remove the confounder's own trend, which could hide an effect.
    within = sample.blocks is not None and permute == "within"
    rank = "block_rank" if within else "rank"
    # Chosen with benchmarks/choose_default.py. ETIC sees trends, narrow kernels see
    # local shapes, and ranks see small-scale columns and tame heavy tails.
    tests = [
        ETICTest(),
        HSICTest(0.25, 0.25),
        HSICTest(marginals=rank),
        HSICTest(0.25, 0.25, marginals=rank),
    ]
    y = sample.sides[1].columns
    if y.values.shape[1] == 1 and not y.categorical[0]:
        values = y.dense()[:, 0]
        if looks_like_classes(values) and len(set(values.tolist())) > 2:
            tests += [
                ETICTest(marginals=rank, metric_y="categorical"),
                HSICTest(metric_y="categorical"),
            ]
    return tests
