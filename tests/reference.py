"""ETIC and HSIC from their definitions, sharing no code with the package."""

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import logsumexp


def cost(points, bandwidth=1.0, metric="sqeuclidean"):
    distances = pdist(np.asarray(points, float).reshape(len(points), -1), metric)
    return squareform(distances) / (bandwidth * np.median(distances[distances > 0]))


def transport(a, b, costs):
    """The least <costs, plan> + KL(plan | a x b), by Newton on the semi-dual."""

    def evaluate(f, heat):
        logits = f[:, None] - costs / heat + np.log(a)[:, None]
        norm = logsumexp(logits, axis=0)
        return a @ f - b @ norm, np.exp(logits - norm)

    f = np.zeros(len(a))
    for heat in 2.0 ** np.arange(int(np.log2(1 + costs.max() / 10)), -1, -1):
        f, damping = 2 * f, 1e-3
        value, shares = evaluate(f, heat)
        for _ in range(300):
            gradient = a - shares @ b
            if np.abs(gradient).sum() < (1e-10 if heat == 1 else 1e-6):
                break
            hessian = np.diag(shares @ b + damping * a) - (shares * b) @ shares.T
            step = np.linalg.solve(hessian + np.outer(a, a), gradient)
            trial = evaluate(f + step, heat)
            if trial[0] >= value - 1e-14 * (1 + abs(value)):
                f, (value, shares) = f + step, trial
                damping = max(damping / 5, 1e-13)
            else:
                damping *= 10
    assert np.abs(gradient).sum() < 1e-8
    return value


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
