"""ETIC and HSIC: the statistics themselves, for any order of a sample's pairs.

ETIC (Liu, Pal and Harchaoui, AISTATS 2022) is the Sinkhorn divergence between a paired
sample P and the product Q of its marginals: S(P, Q) - S(P, P)/2 - S(Q, Q)/2. Once each
side's kernel is balanced, so that its rows average 1, the last term is 0, and what is
left is a *cross term* minus a *self term*. HSIC is the mean product of the two centred
kernels.

``marginal/``       one variable as sites, atoms and a kernel, or as kernel features
``pairing.py``      two marginals as the solver's problems; ``shape.py`` has their sizes
``solver/``         Sinkhorn's iterations, and annealing where outliers stall them
``criteria.py``     ETIC, HSIC and ETIC's second-order term, on batches of orders
``bracket.py``      bounds on ETIC that spare most permutations the cross term
``tail_shape.py``   how heavy the tail of a criterion's null can be
``sample.py``       builds a criterion by a given method, or picks a quick one
``budget.py``       whether a plain test can afford the exact statistic
``effect_size.py``  the normalised statistic and its interval, from ``shares.py``
``gradient.py``     ETIC's gradient; ``autograd.py`` and ``batches.py`` put it to use
"""
