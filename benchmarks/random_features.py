"""The error of ``method="random_features"`` by dimension and number of features.

Run ``OMP_NUM_THREADS=1 python benchmarks/random_features.py``. Y is X plus standard
normal noise, and the error is the mean of ``|approximate / exact - 1|`` over seeds.
"""

import time

import numpy as np

from sketic import etic

COUNTS = (16, 64, 256, 1024)


def sample(n, width, law="normal"):
    rng = np.random.default_rng(0)
    x = getattr(rng, law)(size=(n, width))
    return x, x + rng.normal(size=(n, width))


def timed(x, y, **options):
    start = time.process_time()
    return etic(x, y, **options), time.process_time() - start


def approximate(x, y, exact, count, n_seeds):
    """The mean relative error, and the median time."""
    options = {"method": "random_features", "n_components": count}
    values, times = np.transpose(
        [timed(x, y, random_state=seed, **options) for seed in range(n_seeds)]
    )
    return np.abs(values / exact - 1).mean(), np.median(times)


def main():
    print("n = 500, 8 seeds\nlaw          columns", *(f"{p:>7}" for p in COUNTS))
    for law, widths in (("normal", (2, 3, 5, 10, 20)), ("exponential", (2, 5))):
        for width in widths:
            x, y = sample(500, width, law)
            exact = etic(x, y)
            errors = (approximate(x, y, exact, count, 8)[0] for count in COUNTS)
            print(f"{law:12} {width:7}", *(f"{error:7.2%}" for error in errors))

    x, y = sample(4000, 2)
    exact, slow = timed(x, y, method="exact")
    print(f"\nn = 4,000, 2 columns, 3 seeds; exact takes {slow:.1f} s")
    for count in (64, 256):
        error, fast = approximate(x, y, exact, count, 3)
        print(f"{count:4} features: {error:.2%} in {fast:.1f} s ({slow / fast:.1f}x)")


if __name__ == "__main__":
    main()
