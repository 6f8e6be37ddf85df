"""The recommended test: views of each variable, and the products between them.

A view is a kernel on one variable that costs time linear in the rows. A view of x and
a view of y give a z-score: the inner product of their U-centred kernels, over its
standard deviation under permutation. The statistic is ``log(sum(weight * exp(z)))``
over pairs of views. Each view, and the choice of pairs, depends on each side's values
as a set. So the observed order is treated as any other, and the permutation p-value is
valid.

==============  ====================================================================
views           The views of one variable
shapes          Functions of single columns, which the residual method shares
ladder          ETIC's balanced kernel at narrow bandwidths
neighbors       The graph of nearest neighbours
weights         Which pairs are compared, and their weights
view_products   The z-scores of many pairs, on any orders
block_products  Trends that differ between blocks
view_pairs      The statistic
subsample       The rows that its null needs, where there are very many
==============  ====================================================================
"""
