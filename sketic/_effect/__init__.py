"""The one effect size, and the words for what a link looks like.

The effect size is the correlation between two variables' centred kernels, which is
Escoufier's RV coefficient of their features. A number's kernel is ETIC's balanced
Gaussian kernel on its ranks. With ``C`` for covariance matrices of the features, and
``m`` for the degrees of freedom, chance is taken out like this::

                       |Cxy|² - tr Cxx tr Cyy / m
    ----------------------------------------------------------
    sqrt((|Cxx|² - (tr Cxx)² / m) (|Cyy|² - (tr Cyy)² / m))

That is near 0 under independence, and 1 for a copy. With blocks, ``given`` or series,
the features are what is left once those are taken out.

=========  ==========================================================================
features   A table's columns as features of that kernel
size       The effect size from their moments; for two variables, with an interval
links      Many columns against one target: their effect sizes and directions
findings   What a test found, in a sentence
=========  ==========================================================================
"""
