"""Times calls against each other."""

import gc
import time
from collections.abc import Callable, Collection, Mapping
from statistics import median

Call = Callable[[], object]


class Seconds(float):
    """What a call returns if it has timed its own work."""


def once(call: Call) -> float:
    """The seconds of one call."""
    gc.collect()
    # The last call's threads may still be spinning.
    time.sleep(0.03)
    start = time.perf_counter()
    result = call()
    return result if isinstance(result, Seconds) else time.perf_counter() - start


def interleaved(calls: Mapping[str, Call], repeats: int, rivals: Collection[str] = ()) -> dict[str, float]:
    """The median seconds of each call. They take turns, after one turn to warm up, so that noise hits all alike.

    A slow call that is far behind the best of `rivals` in that first turn cannot be the best, so it is not repeated.
    """
    first = {name: once(call) for name, call in calls.items()}
    cutoff = max(5, 1.4 * min((first[name] for name in first if name in rivals), default=float("inf")))
    repeated = [name for name in calls if first[name] <= cutoff]
    turns = [{name: once(calls[name]) for name in repeated} for _ in range(repeats)]
    return first | {name: median(turn[name] for turn in turns) for name in repeated}
