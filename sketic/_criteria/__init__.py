"""Two variables together: ETIC, HSIC, their gradients, and the choice of method."""
