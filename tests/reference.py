"""ETIC and HSIC from their definitions, sharing no code with the package."""

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import pdist, squareform
from scipy.special import logsumexp, softmax


def cost(points, bandwidth=1.0, metric="sqeuclidean"):
    distances = pdist(np.asarray(points, float).reshape(len(points), -1), metric)
    return squareform(distances) / (bandwidth * np.median(distances[distances > 0]))


def transport(a, b, costs):
    """The least <costs, plan> + KL(plan | a x b), by Newton on the semi-dual."""

    def parts(f, heat):
        logits = f[:, None] - costs / heat + np.log(a)[:, None]
        return logsumexp(logits, axis=0), softmax(logits, axis=0)

    def objective(f, heat):
        norm, shares = parts(f, heat)
        return b @ norm - a @ f, shares @ b - a

    def hessian(f, heat):
        shares = parts(f, heat)[1]
        return np.diag(shares @ b) - (shares * b) @ shares.T + np.outer(a, a)

    f = np.zeros(len(a))
    for heat in 3.0 ** np.arange(int(np.log(1 + costs.max() / 10) / np.log(3)), -1, -1):
        result = minimize(
            objective, 3 * f, (heat,), "trust-exact", True, hessian, tol=1e-11
        )
        f = result.x
    assert np.abs(result.jac).sum() < 1e-6
    return -result.fun


def etic(cost_x, cost_y):
    n = len(cost_x)
    w = np.full(n, 1 / n)
    to_product = (cost_x[:, :, None] + cost_y[:, None]).reshape(n, -1)
    cross = transport(w, np.full(n * n, n**-2), to_product)
    own = [transport(w, w, costs) for costs in (cost_x + cost_y, cost_x, cost_y)]
    return cross - sum(own) / 2


def hsic(cost_x, cost_y):
    centring = np.eye(len(cost_x)) - 1 / len(cost_x)
    product = np.exp(-cost_x) @ centring @ np.exp(-cost_y) @ centring
    return np.trace(product) / len(cost_x) ** 2


def draw(kind, shape, rng):
    return {
        "normal": lambda: rng.normal(size=shape),
        "lognormal": lambda: rng.lognormal(size=shape),
        "cauchy": lambda: rng.standard_cauchy(shape),
        "tied": lambda: rng.poisson(3, shape).astype(float),
        "binary": lambda: (rng.random(shape) < 0.4).astype(float),
        "sparse": lambda: rng.lognormal(size=shape) * (rng.random(shape) < 0.3),
    }[kind]()


def level_bound(alpha, n_trials):
    """The rejection rate that a valid test exceeds about once in a thousand seeds."""
    return alpha + 3.2 * np.sqrt(alpha * (1 - alpha) / n_trials)
