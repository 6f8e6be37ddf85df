"""The test between two series: is what is new in one related to that in the other?

The null is that the series are independent given the calendar. Each is regressed on the
calendar and on its own past, and what is left is turned into the views of
``coordinates.py``. For a view a of X, a view b of y and a lag k, the statistic is the
squared norm of

    S(k) = Σ_t a(t) ⊗ b(t + k),

over the steps at which both have a row. Under the null S(k) is near to normal with mean
0. The pairs of views and the lags are combined by the Cauchy rule. With only the trends
this is the cross-correlation test of prewhitened series, on ranks.

=================  =====================================================================
pair.py            The steps below in order, from two series to their views on one grid
closed.py          The rows at which a series is closed, which are left out
search.py          Adding seasons one by one, until the fit leaves none
periodogram.py     The clearest season in what a fit has left
slow_wave.py       A season so slow that the trend would hide it
terms.py           Least squares on a trend, on seasons that may drift, and on gaps
autoregression.py  What a series' own past predicts, also across gaps
past.py            Those two regressions together
views.py           One series' views
lag_products.py    S(k) and its covariance
=================  =====================================================================
"""
