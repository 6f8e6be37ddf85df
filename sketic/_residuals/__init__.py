"""Tests on residuals: what other variables, or a series' own past, leave of two sides.

If x and y are independent given Z, then for any two functions a and b,

    S = Σ_i (a(x_i) - E[a | z_i]) ⊗ (b(y_i) - E[b | z_i])

has a mean of 0 and is near to normal. With estimates of the two conditional means, its
bias is the sum of the products of their errors. So both sides share one flexible
regression, and a placebo measures the errors that remain.

=================  =====================================================================
adjusted.py        The steps below in order, from two sides to the views of residuals
basis.py           Z's columns on several scales, and the regression's linear start
fixed_effects.py   A free mean for each level of wide categories
smoother.py        Ridge regression with a penalty for each group of features
regression.py      The rounds in which terms are added
score_tests.py     Whether the residuals show a term
rules.py           Jumps, from a regression tree
kernel.py          Smooth surfaces
crossfit.py        The user's own regressor
determined.py      Columns of which Z leaves nothing
coordinates.py     The functions a and b: a side's scale, and its views
neighbours.py      Each row's nearest rows
placebo.py         The allowance for what both fits missed
products.py        S, its covariance and its p-value
residual_pairs.py  One p-value from all the pairs of views, and the effect size
risk_sets.py       Martingale residuals, log-rank scores and Cox's regression
censored.py        A censored target as a side
series/            The same for two series, at each lag
=================  =====================================================================
"""
