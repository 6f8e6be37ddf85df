"""Timing and memory, as every benchmark takes them."""

import time
import tracemalloc


def seconds(call, budget=1.0, most=20):
    """The best of up to ``most`` runs, repeating while ``budget`` seconds last."""
    times = []
    while len(times) < most and sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_megabytes(call):
    """The most memory that NumPy and Python hold at once during the call."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def verdict(met):
    return "ok" if met else "MISSED"
