"""TimeSeriesTest's level and power, where every study has a design drawn at random.

python benchmarks/random_series.py [--nulls 2000] [--effects 500] [--held-out]
    [--seed 0]

The two series of a null study share their calendar (trend, seasons, closed times and
missing rows) and nothing else. In the others the shocks of x act on those of y at
one lag. --held-out has other seeds, and adds the options listed in HELD_OUT, which were
not used to develop the test.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special
from scipy.ndimage import gaussian_filter1d
from scipy.signal import fftconvolve, lfilter

from sketic import TimeSeriesTest

LEVELS = 0.05, 0.001, 1e-6
BURN_IN = 200
OPTIONS = {
    "calendar": ["hourly", "daily", "business days", "weekly", "monthly", "no index"],
    "trend": ["none", "linear", "accelerating", "wandering"],
    "season": ["sine", "smooth", "any profile", "peak"],
    "memory": ["white", "ARMA", "random walk", "twice summed", "smooth", "long"],
    "shocks": ["normal", "normal", "GARCH", "skewed"],
    "outcome": [
        "additive",
        "multiplicative",
        "scaled spread",
        "counts",
        "flags",
        "zero-inflated",
    ],
    "missing": ["none", "none", "at random", "in runs", "holidays", "each its own"],
}
HELD_OUT = {
    "calendar": ["summer time", "office hours", "quarterly", "irregular"],
    "trend": ["S-curve", "kink"],
    "season": ["sawtooth", "square", "swelling"],
    "memory": ["seasonal AR", "threshold AR", "walk plus noise"],
    "shocks": ["t3", "stochastic volatility"],
    "outcome": ["ratings", "overdispersed counts", "capped"],
    "missing": ["more and more"],
}
EFFECTS = {
    "linear": lambda shock, noise, size: noise + size * shock,
    "squared": lambda shock, noise, size: noise + size * (shock**2 - 1),
    "spread": lambda shock, noise, size: noise * np.exp(size * shock - size**2),
}


def log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def standardised(values):
    return (values - values.mean()) / (values.std() or 1)


def draw_calendar(kind, rng):
    """The index, the time of each row in steps, and each cycle's phases and length."""
    longest = {"weekly": 1000, "monthly": 600, "quarterly": 300}.get(kind, 4000)
    n = int(log_uniform(rng, 100, longest))
    steps = np.arange(n)
    if kind == "no index":
        periods = rng.choice([4, 7, 12, 24, 52.18, rng.uniform(5, 60)], 2, False)
        return None, steps, [(steps / p % 1, round(p)) for p in periods]
    start = pd.Timestamp("1990") + pd.Timedelta(days=int(rng.integers(10_000)))
    if kind == "office hours":
        index = pd.date_range(start, periods=n, freq="bh")
    elif kind == "irregular":
        steps = rng.exponential(size=n).cumsum()
        index = (start + pd.to_timedelta(steps * 6, "h")).round("us")
    elif kind == "summer time":
        index = pd.date_range(start, periods=n, freq="h", tz="Europe/Paris")
    else:
        names = "hourly", "daily", "business days", "weekly", "monthly", "quarterly"
        step = dict(zip(names, ["h", "D", "B", "W", "MS", "QE"], strict=True))[kind]
        index = pd.date_range(start, periods=n, freq=step)
    hours = index.hour + index.minute / 60
    day, week = hours / 24, (index.day_of_week + hours / 24) / 7
    year = (index.day_of_year - 1) / (365 + index.is_leap_year)
    month = (index.day - 1) / index.days_in_month
    cycles = {
        "daily": [(week, 7), (year, 365), (month, 30)],
        "business days": [(week, 7), (year, 365), (month, 30)],
        "weekly": [(year, 52)],
        "monthly": [((index.month - 1) / 12, 12)],
        "quarterly": [((index.quarter - 1) / 4, 4)],
    }.get(kind, [(day, 24), (week, 7)])
    return index, steps, [(np.asarray(phases), size) for phases, size in cycles]


def draw_season(kind, phases, size, rng):
    if kind == "any profile":  # a year has one value a month
        size = size if size < 60 else 12
        return rng.normal(size=size)[(phases * size + 1e-6).astype(int) % size]
    turned = (phases + rng.random()) % 1
    if kind == "smooth":
        return sum(
            np.sin(2 * np.pi * (h * turned + rng.random())) / h for h in range(1, 5)
        )
    if kind == "peak":
        return np.exp(rng.uniform(3, 30) * (np.cos(2 * np.pi * turned) - 1))
    if kind == "sawtooth":
        return turned
    if kind == "square":
        return 1.0 * (turned < rng.uniform(0.25, 0.5))
    wave = np.sin(2 * np.pi * turned)
    if kind == "swelling":
        return (wave + wave**2) * np.linspace(0.2, 1.5, len(wave)) ** 2
    return wave


def draw_trend(kind, steps, rng):
    t = steps / steps[-1]
    middle = rng.uniform(0.2, 0.8)
    return {
        "none": 0 * t,
        "linear": t,
        "accelerating": np.exp(rng.uniform(1, 4) * t),
        "wandering": sum(
            np.sin(np.pi * (h * t + 2 * rng.random())) / h for h in range(1, 7)
        ),
        "S-curve": special.expit((t - middle) * rng.uniform(8, 30)),
        "kink": np.abs(t - middle),
    }[kind]


def reshaped(kind, shocks, rng):
    """Normal shocks with other tails, or with clusters of volatility."""
    if kind == "skewed":
        return standardised(np.exp(0.6 * shocks))
    if kind == "t3":
        return shocks / np.sqrt(rng.chisquare(3, len(shocks)))
    if kind == "stochastic volatility":
        logs = lfilter([0.15], [1, -0.97], rng.normal(size=len(shocks)))
        return shocks * np.exp(logs)
    values, variance = shocks.copy(), 1.0
    for step in range(len(values) * (kind == "GARCH")):
        values[step] *= np.sqrt(variance)
        variance = 0.05 + 0.15 * values[step] ** 2 + 0.8 * variance
    return values


def with_memory(kind, shocks, period, rng):
    if kind == "ARMA":
        radius, angle = rng.uniform(0.3, 0.95), rng.uniform(0, np.pi / 2)
        cyclic = [1, -2 * radius * np.cos(angle), radius**2]
        ar = cyclic if rng.random() < 0.4 else [1, -rng.uniform(-0.5, 0.98)]
        return lfilter([1, rng.uniform(-0.6, 0.8)], ar, shocks)
    if kind == "random walk":
        return shocks.cumsum()
    if kind == "twice summed":
        return shocks[BURN_IN:].cumsum().cumsum()
    if kind == "smooth":
        smooth = standardised(gaussian_filter1d(shocks, log_uniform(rng, 1, 10)))
        return smooth + log_uniform(rng, 0.003, 0.3) * rng.normal(size=len(shocks))
    if kind == "long":  # fractional integration
        lags = np.arange(1, len(shocks))
        weights = np.r_[1, np.cumprod((lags - 1 + rng.uniform(0.2, 0.49)) / lags)]
        return fftconvolve(shocks, weights)[: len(shocks)]
    if kind == "seasonal AR":
        seasonal = np.r_[1, np.zeros(period - 1), -rng.uniform(0.4, 0.95)]
        return lfilter([1], np.convolve([1, -rng.uniform(0, 0.8)], seasonal), shocks)
    if kind == "walk plus noise":
        return (
            shocks + log_uniform(rng, 0.05, 0.5) * rng.normal(size=len(shocks)).cumsum()
        )
    values = shocks.copy()
    for step in range(1, len(values) * (kind == "threshold AR")):
        values[step] += (0.9 if values[step - 1] > 0 else -0.3) * values[step - 1]
    return values


def observed(kind, pattern, noise, rng):
    """The series that is recorded, from the calendar's pattern and the noise."""
    if kind == "additive":
        return pattern + noise
    spread = (pattern + noise).std()
    pattern, noise = pattern / spread, (noise - noise.mean()) / spread
    index, size = pattern + noise, rng.uniform(0.3, 1.2)
    if kind == "multiplicative":
        return 100 * np.exp(size * index)
    if kind == "scaled spread":
        return np.exp(size * pattern) * (rng.choice([0, 4]) + standardised(noise))
    if kind == "flags":
        return 1.0 * (index > np.quantile(index, rng.uniform(0.5, 0.92)))
    if kind == "ratings":
        return np.digitize(index, np.quantile(index, [0.05, 0.2, 0.45, 0.8]))
    if kind == "capped":
        return np.minimum(index, np.quantile(index, rng.uniform(0.6, 0.95)))
    if kind == "zero-inflated":
        return np.maximum(index - np.quantile(index, rng.uniform(0.2, 0.8)), 0) ** 1.5
    means = log_uniform(rng, 0.5, 500) * np.exp(size * index.clip(max=8))
    if kind == "overdispersed counts":
        means = means * rng.gamma(5, 1 / 5, len(means))
    return rng.poisson(means)


def kept_rows(kind, index, rng):
    n = len(index)
    if kind in ("at random", "each its own"):
        return rng.random(n) > log_uniform(rng, 0.003, 0.25)
    if kind == "more and more":
        return rng.random(n) > np.linspace(0, rng.uniform(0.1, 0.5), n)
    if kind == "holidays":
        return ~np.isin(index.day_of_year, rng.integers(1, 366, 10))
    kept = np.ones(n, bool)
    for start in rng.integers(n, size=rng.integers(1, 6) * (kind == "in runs")):
        kept[start : start + int(log_uniform(rng, 2, n / 12))] = False
    return kept


def draw_study(seed, held_out=False, effect=None):
    """X, y, max_lag, the lag of the effect, and the design as (part, option) pairs."""
    rng = np.random.default_rng([int(held_out), int(effect is not None), seed])

    def pick(part):
        return str(rng.choice(OPTIONS[part] + HELD_OUT[part] * held_out))

    design = {part: pick(part) for part in OPTIONS}
    index, steps, cycles = draw_calendar(design["calendar"], rng)
    n, max_lag = len(steps), int(rng.choice([0, 0, 1, 2, 3, 5, 5, 10]))
    lag = int(rng.integers(-max_lag, max_lag + 1))
    chances = 0.75, 0.5, 0.2
    seasons = [c for c, p in zip(cycles, chances, strict=False) if rng.random() < p]
    shapes = [draw_season(design["season"], *season, rng) for season in seasons]
    shapes.append(draw_trend(design["trend"], steps, rng))
    # The first phases of a short cycle: Sundays, nights or the off-season.
    phases, size = cycles[0]
    is_closed = (phases + 1e-6 < rng.uniform(0.1, 0.5)) & (rng.random() < 0.2)
    # Irregular rows sample a finer series.
    places = np.rint(steps * (4 if design["calendar"] == "irregular" else 1))
    places = places.astype(int) - int(places[-1]) - 1
    shocks = rng.normal(size=(2, BURN_IN - places[0]))
    if effect:
        strength = min(rng.uniform(4, 9) / np.sqrt(n), 0.7)
        shocks[1] = EFFECTS[effect](np.roll(shocks[0], lag), shocks[1], strength)
    parts, series = set(), []
    for own in shocks:
        # Mostly of one kind, which is the hard case.
        kinds = {
            part: design[part] if rng.random() < 0.8 else pick(part)
            for part in ("shocks", "memory", "outcome")
        }
        parts |= set(kinds.items())
        own = reshaped(kinds["shocks"], own, rng)
        noise = with_memory(kinds["memory"], own, min(size, 60), rng)[places]
        # Patterns range from the size of a step to that of the whole wandering.
        unit = log_uniform(rng, *sorted([np.diff(noise).std(), noise.std()]))
        pattern = sum(
            unit * log_uniform(rng, 0.2, 4) * standardised(shape) for shape in shapes
        )
        series.append(observed(kinds["outcome"], pattern, noise, rng) * ~is_closed)
    X, y = series[0][:, None], series[1]
    if index is None:
        design["missing"] = "none"
    else:
        first = second = kept_rows(design["missing"], index, rng)
        if design["missing"] == "each its own":
            second = kept_rows("at random", index, rng)
            second[: rng.integers(n // 10)] = False
        X, y = pd.DataFrame(X, index)[first], pd.Series(y, index)[second]
    design["season"] = design["season"] if seasons else "none"
    design |= {
        "seasons": str(len(seasons)),
        "closed times": "yes" if is_closed.any() else "no",
        "rows": "under 300" if n < 300 else "under 1,000" if n < 1000 else "more",
        "max_lag": "0" if not max_lag else "1 to 3" if max_lag < 5 else "5 or 10",
    }
    shared = {item for item in design.items() if item[0] not in dict(parts)}
    return X, y, max_lag, lag, sorted(parts | shared)


def run(seed, held_out, effect):
    """The p-value (NaN if refused), whether the lag is right, seconds, the design.

    A study that draws a warning counts like any other, and under "warning" too.
    """
    X, y, max_lag, lag, parts = draw_study(seed, held_out, effect)
    start = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            test = TimeSeriesTest(max_lag, verbose=0).fit(X, y)
        except ValueError:
            return np.nan, False, 0.0, parts
    parts += [("warning", str(each.message)[:24]) for each in caught]
    return test.pvalue_, test.best_lag_ == lag, time.perf_counter() - start, parts


def rates(results, levels):
    """Of all the studies that were not refused, and of those with each option."""
    rows = [
        (*part, pvalue)
        for pvalue, _, _, parts in results
        for part in [("all", ""), *parts]
    ]
    frame = pd.DataFrame(rows, columns=["part", "option", "p"]).dropna()
    groups = frame.groupby(["part", "option"]).p
    shares = {a: groups.agg(lambda p, a=a: (p <= a).mean()) for a in levels}
    return pd.DataFrame({"studies": groups.size()} | shares)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nulls", type=int, default=2000)
    parser.add_argument("--effects", type=int, default=500)
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--seed", type=int, default=0, help="that of the first study")
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    effects = [list(EFFECTS)[seed % len(EFFECTS)] for seed in range(given.effects)]
    nulls, others = (
        Parallel(given.jobs)(
            delayed(run)(seed, given.held_out, kind)
            for seed, kind in enumerate(kinds, given.seed)
        )
        for kinds in ([None] * given.nulls, effects)
    )
    table = rates(nulls, LEVELS)
    if others:
        table["power"] = rates(others, [0.05])[0.05]
    print(table.round(4).to_string())
    for effect in EFFECTS if others else ():
        own = [r[:2] for r, kind in zip(others, effects, strict=True) if kind == effect]
        pvalues, placed = np.array(own).T
        print(
            f"{effect}: power {np.mean(pvalues[pvalues >= 0] <= 0.05):.2f}, "
            f"at the right lag {placed[pvalues <= 0.05].mean():.2f}"
        )
    pvalues, _, seconds, _ = zip(*nulls, strict=True)
    print(f"refused {np.isnan(pvalues).sum()}; median {np.median(seconds):.3f} s")


if __name__ == "__main__":
    main()
