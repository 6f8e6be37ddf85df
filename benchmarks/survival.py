"""Level, power and time on censored targets, beside Cox's regression.

python benchmarks/survival.py [--parts level given power speed] [--studies 4000]
    [--seed 0]

Each study has its own rows, kind of x, baseline hazard, ties and censoring. Seeds from
20000 were not used in development.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from measure import seconds
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg
from threadpoolctl import threadpool_limits

import sketic

KINDS = {
    "normal": lambda u, rng: u,
    "skewed": lambda u, rng: np.exp(u * rng.uniform(0.3, 1)),
    "uniform": lambda u, rng: stats.norm.cdf(u),
    "rating": lambda u, rng: np.clip(np.round(u + rng.normal() / 2), -2, 2),
    "flag": lambda u, rng: 1.0 * (u > np.quantile(u, rng.uniform(0.5, 0.92))),
}
# The log hazard ratio, from x's normal score; "crossing" changes its sign in time.
EFFECTS = {
    "trend": lambda u, rng: u,
    "U shape": lambda u, rng: np.abs(u - rng.uniform(-0.4, 0.4)) ** rng.uniform(1, 2),
    "wave": lambda u, rng: np.sin(rng.uniform(2, 4) * u + rng.uniform(0, 6.3)),
    "threshold": lambda u, rng: 1.0 * (u > rng.uniform(-1.2, 1.2)),
    "crossing": lambda u, rng: u,
}


def unit(values):
    return (values - values.mean()) / (values.std() + 1e-12)


def curve(rng, values):
    """A random function of one column, with a variance of 1."""
    shapes = values, np.abs(values), np.sin(2 * values), values > rng.normal() / 2
    return unit(shapes[rng.choice(4, p=[0.4, 0.2, 0.2, 0.2])] * rng.choice([-1.0, 1.0]))


def draw(seed, effect=None, has_given=False):
    """x, the times, the events and any covariates."""
    rng = np.random.default_rng(seed)
    n, censored_share = int(60 * 35 ** rng.random()), rng.uniform(0.1, 0.8)
    censored_share = min(censored_share, 1 - 15 / n)
    given, u, log_risk = None, rng.normal(size=n), np.zeros(n)
    if has_given:
        given = pd.DataFrame(rng.normal(size=(n, rng.integers(1, 5)))).add_prefix("z")
        shared = unit(sum(curve(rng, column.to_numpy()) for _, column in given.items()))
        if rng.random() < 0.3:
            sites = rng.integers(rng.integers(2, 8), size=n)
            given["site"] = sites.astype(str)
            shared = unit(shared + rng.normal(size=8)[sites])
        u = unit(rng.uniform(0.5, 1.5) * shared + u)
        log_risk += rng.uniform(0.4, 1.2) * shared
    kinds = list(KINDS) if effect in (None, "trend", "crossing") else list(KINDS)[:3]
    x = KINDS[rng.choice(kinds)](u, rng)
    times = rng.exponential(size=n) / np.exp(log_risk)
    if effect:  # Cox's test of a plain trend then has a power of 0.3 to 0.95
        size = rng.uniform(1.5, 3.6) / np.sqrt(n * (1 - censored_share))
        shape = EFFECTS[effect](x if effect in ("trend", "crossing") else u, rng)
        ratios = np.exp(unit(shape) * size * (1 if effect == "trend" else 1.5))
        turn = -np.log((1 + censored_share) / 2) if effect == "crossing" else np.inf
        late = np.maximum(times - turn * ratios, 0)
        times = (times - late) / ratios + late * ratios
    leaving = rng.uniform(0, 1.2) * curve(rng, unit(x)) + rng.normal() / 2 * log_risk
    limits = rng.exponential(size=n) ** rng.uniform(0.3, 1) / np.exp(leaving)
    limits *= np.quantile(times / limits, 1 - censored_share)
    observed = np.minimum(times, limits) ** rng.uniform(0.5, 2)
    if rng.random() < 0.3:  # visits: an event counts if its visit comes before leaving
        visits = np.quantile(times, np.linspace(0, 1, rng.integers(6, 40))[1:])
        times = np.searchsorted(visits, times) + 1.0
        limits = np.searchsorted(visits, limits) + 1.0
        observed = np.minimum(times, limits)
    return x, observed, times <= limits, given


def of_sketic(x, time, event, given):
    return sketic.independence_test(x, sketic.censored(time, event), given=given).pvalue


def cox_score_test(x, time, event, given=None):
    """With the hypergeometric variance for tied times."""
    at_risk = time >= (moments := np.unique(time[event]))[:, None]
    sizes, counts = at_risk.sum(axis=1), (time[event] == moments[:, None]).sum(axis=1)
    means, squares = at_risk @ x / sizes, at_risk @ x**2 / sizes
    variance = (counts * (sizes - counts) / (sizes - 1).clip(1)) @ (squares - means**2)
    return stats.chi2.sf((x[event].sum() - counts @ means) ** 2 / (variance + 1e-12), 1)


def level(seeds, has_given):
    studies = (draw(seed, has_given=has_given) for seed in seeds)
    rows = [(study[2].sum(), of_sketic(*study)) for study in studies]
    events, pvalues = np.array(rows).T
    print(f"nulls{' with a confounder' * has_given}: at 0.05, at 0.001")
    for name, picked in {
        "all": events > 0,
        "under 40 events": events < 40,
        "over 300": events > 300,
    }.items():
        rates = (pvalues[picked, None] <= [0.05, 0.001]).mean(axis=0)
        print(f"  {name:18}{picked.sum():6}{rates[0]:8.3f}{rates[1]:8.4f}", flush=True)


def power(seeds):
    print("power at 0.05: sketic, Cox")
    for effect in EFFECTS:
        studies = (draw(seed, effect) for seed in seeds)
        pvalues = np.array([(of_sketic(*s), cox_score_test(*s)) for s in studies])
        ours, theirs = (pvalues <= 0.05).mean(axis=0)
        print(f"  {effect:12}{ours:6.2f}{theirs:6.2f}", flush=True)


def speed(seed):
    rng = np.random.default_rng(seed)
    X, time = rng.normal(size=(500, 5000)), rng.exponential(size=500)
    event = rng.random(500) < 0.6
    target = sketic.censored(time, event)
    loop = seconds(lambda: [PHReg(time, X[:, [c]], event).fit() for c in range(50)])
    print(f"500 x 5,000: statsmodels {100 * loop:.0f} s, from 50 columns")
    for name, call in {
        "etic_regression": lambda: sketic.etic_regression(X, target),
        "ETICSelector": lambda: sketic.ETICSelector().fit(X, target),
    }.items():
        own = seconds(call, 3)
        print(f"  {name:16}{own:6.2f} s, {100 * loop / own:.0f} times as fast")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts", nargs="+", default=["level", "given", "power", "speed"]
    )
    parser.add_argument("--studies", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.studies)
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in arguments.parts:
            if part == "power":
                power(seeds[: len(seeds) // 4])
            elif part == "speed":
                speed(arguments.seed)
            else:
                level(seeds, part == "given")


if __name__ == "__main__":
    main()
