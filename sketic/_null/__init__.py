"""Null distributions: from a statistic to a z-score and a p-value.

If x and y are independent, every pairing of their rows is as likely as the observed
one. So with B random permutations, of which b reach the observed statistic,

    p = (1 + b) / (1 + B)

is valid for any data. That needs one function to score all the permutations alike, and
every choice within it to depend on each side's values as a set. Where b is 0, the
p-value is estimated from the tail of the draws. Where the rows are many, a weighted sum
of chi-squares can take their place.

====================  ==================================================================
exchange.py           Which permutations are allowed: free, within blocks, or of blocks
sampling.py           Drawing them in rounds, on any workers, until there are enough
permutation.py        The null of one statistic or of the best of several; early stops
tail.py               P-values beyond the largest draw
moments.py            The exact mean and variance of a product of two kernels
score.py              The z-score that a search compares
enumeration.py        Every table of counts with given margins
asymptotic.py         The chi-squares' tail, corrected for ties and rare values
sample_asymptotic.py  That null for ``ETICTest`` and ``HSICTest``
multiplicity.py       Benjamini-Hochberg's and Holm's corrections
====================  ==================================================================
"""
