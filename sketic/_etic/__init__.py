"""ETIC and HSIC: marginals, the solver, gradients, and the choice of method."""
