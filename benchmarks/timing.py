"""Times calls against each other."""

import gc
import time
from collections.abc import Callable, Mapping
from statistics import median


def interleaved(calls: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """The median seconds of each call. They take turns, after one turn to warm up, so that noise hits all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(1 + repeats):
        for name, call in calls.items():
            gc.collect()
            # The last call's threads may still be spinning.
            time.sleep(0.03)
            start = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - start)
    return {name: median(times[1:]) for name, times in seconds.items()}
