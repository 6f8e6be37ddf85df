"""The large-sample null of the views: their permutation null on fewer rows.

Every z-score is standardised, so its law settles as the rows grow. Permuting a few
thousand rows of each side then gives the null of a million, in a time that does not
depend on them. What has not settled on the fewer rows is the skewness, which falls as
one over their root. It makes the tail heavier, so the error is on the safe side.
"""

from dataclasses import replace

import numpy as np

from .._etic.sample import Sample
from .._utils import limits
from .._utils.arrays import inverse
from .view_pairs import ViewPairs

# Times both sides' kurtosis. Two rare flags then meet in ten rows by chance, and two
# continuous variables need 2,250.
_ROWS_PER_KURTOSIS = 10
_FEWEST_ROWS = 2500
# Times the root of the number of blocks. A block's sums of squares are off by one part
# in its rows, and those errors add up over the blocks.
_ROWS_PER_BLOCK = 100


def subsample_for_null(sample: Sample, statistic: ViewPairs) -> Sample | None:
    """None unless so few rows are enough that it pays.

    Each side gives rows at even steps along its own sorted values, block by block. So
    it keeps its distribution, and the observed pairing plays no part.
    """
    x, y = statistic.heaviness
    count = max(_ROWS_PER_KURTOSIS * (1 + x) * (1 + y), _FEWEST_ROWS)
    if sample.blocks is not None:
        sizes = np.bincount(sample.blocks)
        count = max(count, _ROWS_PER_BLOCK * len(sizes) ** 0.5 * sample.n / sizes.min())
    if sample.permute == "whole" or count > limits.MOST_SHARE_TO_SUBSAMPLE * sample.n:
        return None
    places = ((np.arange(int(count)) + 0.5) * (sample.n / int(count))).astype(np.intp)
    variables = tuple(
        variable.take_rows(inverse(side.places)[places])
        for variable, side in zip(sample.variables, statistic.sides, strict=True)
    )
    return replace(sample, variables=variables)
