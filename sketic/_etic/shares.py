"""Each pair's share of a criterion.

ETIC's two terms have one potential per pair. Their difference is, to first order, a
smoothed ratio of the joint density to the product of the marginals, less one: it is
high where pairs are more crowded than independence would make them. Potentials are
free up to a constant, and the one that makes the terms their means splits ETIC.
"""

from dataclasses import replace

import numpy as np

from .._utils.arrays import inverse, to_numpy
from .criteria import Criterion, Hsic, SecondOrder, Values
from .solver.ladder import Ladder


def shares(criterion: Criterion) -> Values:
    """One number for each sample, in their order; they sum to the criterion."""
    pairing = criterion.pairing
    sites = pairing.right_sites(np.arange(pairing.n)[None])
    gram = pairing.gram(sites, np.float64)
    # A table's self term has a value in every cell, its cross term in occupied ones.
    cells = occupied = np.arange(pairing.n)
    if pairing.is_table:
        cells = pairing.left_sites * pairing.right.n_atoms + to_numpy(sites)[0]
        occupied = np.unique(cells, return_inverse=True)[1]
    if isinstance(criterion, Hsic):
        witness, converged = to_numpy(gram.apply(gram.weights))[0, cells], True
    else:
        # The log domain keeps the potentials of outliers, which Sinkhorn would lose.
        ladder = Ladder(1, replace(criterion.stop, on_marginals=True))
        own = ladder.self_term(lambda *_: gram)
        cross = ladder.cross_term(None, lambda _: pairing.log_problem(sites[0, :]))
        witness = cross.potential[0, occupied] - to_numpy(own.potential)[0, cells]
        witness += cross.value - own.value - pairing.weights @ witness
        converged = bool(own.converged[0] and cross.converged[0])
    by_pair = criterion.factor * pairing.weights * witness
    if isinstance(criterion, SecondOrder):
        by_pair += criterion.factor * to_numpy(criterion.damping(sites))[0].sum(axis=1)
    return Values(by_pair[inverse(pairing.rows)], converged)
