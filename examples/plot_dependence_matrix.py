"""
Which columns of a table go together?
=====================================

:func:`~sketic.pairwise_etic` is a correlation matrix for any shape of dependence and
any kind of column. Here it covers the chemistry of 178 wines, and their cultivar as a
string.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine

from sketic import pairwise_etic
from sketic.plot import DependenceMatrixDisplay

wine = load_wine(as_frame=True)
table = wine.data.assign(cultivar=wine.target_names[wine.target])

# %%
# Columns are ordered by clustering, so a group shows as a block on the diagonal. The
# phenols form one, and the cultivar depends on most columns.

figure, ax = plt.subplots(figsize=(8, 7), layout="constrained")
DependenceMatrixDisplay.from_matrix(pairwise_etic(table), ax=ax)
plt.show()
