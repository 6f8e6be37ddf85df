"""Many columns at once: screening, the strategies of selection, and the matrix.

Each column is ranked, and ETIC's balanced kernel on its ranks is split into
eigenfunctions, or *modes*; so is the target's. With c for the sample correlation
between a mode of each, and r for the product of their eigenvalues, the column's
statistic is ETIC's second-order term

    T = Σ c² r² / (2 - 2 r²).

Under independence (n - 1) T is near to a weighted sum of chi-squares. Where that does
not hold, its null is enumerated or sampled. With covariates, weights, clusters or a
censored target, each column has the test on residuals instead.

==================  ====================================================================
scoring.py          One result for each column, over all the ``readings.py`` of the data
screen.py           The steps below in order, for plain rows or blocks
ranker.py           Ranked columns as kernels on a few nodes
expansion.py        T; ``levels.py`` has it for categories of very many levels
tables.py           ETIC itself, for ``statistics_``
column_null.py      P-values by enumeration or sampling, for each of ``patterns.py``
explained.py        The share of the target that a column explains
evidence.py         What is known of each column, and the score that ranks them
residual_screen.py  The same after a regression; ``series_screen.py`` for series
strategies.py       From scores to a selection: ``nonredundant.py``, ``stepwise.py``
                    and ``joint.py``
dependence.py       Normalised ETIC between the columns of one table
changes.py          Which columns differ between samples, and how
==================  ====================================================================
"""
