"""
Does chickenpox in Budapest lead that in the county around it?
==============================================================

Cases peak each winter everywhere, so any two counties are correlated. The question is
whether an unusual week in Budapest goes with one in Pest county, then or some weeks
later. The data are from B. Rozemberczki and others (2021).
"""

import matplotlib.pyplot as plt

from sketic import TimeSeriesTest
from sketic.datasets import load_chickenpox
from sketic.plot import LagProfileDisplay

cases = load_chickenpox(as_frame=True).frame
cases[["BUDAPEST", "PEST", "ZALA"]].head()

# %%
# The test takes out the trend, the season and each county's own past. Zala, in the
# far west, is there to compare.

figure, axes = plt.subplot_mosaic(
    [["cases", "cases"], ["PEST", "ZALA"]], figsize=(10, 6.5), layout="constrained"
)
for county in ("BUDAPEST", "PEST", "ZALA"):
    axes["cases"].plot(cases[county], linewidth=0.8, label=county.title())
axes["cases"].set(xlabel="week", ylabel="cases")
axes["cases"].legend(ncols=3)

tests = {}
for county in ("PEST", "ZALA"):
    test = tests[county] = TimeSeriesTest(max_lag=4).fit(
        cases[["BUDAPEST"]], cases[county]
    )
    LagProfileDisplay.from_estimator(test, ax=axes[county])
    correlation = cases["BUDAPEST"].corr(cases[county])
    axes[county].set_title(
        f"{county.title()}: correlation {correlation:.2f}, p = {test.pvalue_:.2g}"
    )
axes["ZALA"].set_ylim(axes["PEST"].get_ylim())
plt.show()

# %%
# Only the neighbour shares more than the season, and it does so in the same week. For a
# paper:

near, far = tests["PEST"], tests["ZALA"]
print(
    f"Beyond trend, season ({near.periods_[0]:.0f} weeks) and each county's own past, "
    f"weekly cases in Pest\ndepended on those in Budapest (p = {near.pvalue_:.0e} over "
    f"lags of up to 4 weeks; clearest at lag {near.best_lag_}).\nThere was no such "
    f"evidence for Zala (p = {far.pvalue_:.2f})."
)
