"""Times calls against each other."""

import gc
import time
from collections.abc import Callable, Collection, Mapping
from statistics import median

Call = Callable[[], object]


class Seconds(float):
    """A call returns this type if it has timed its own work."""


def time_once(call: Call) -> float:
    """Return the seconds that one call takes."""
    gc.collect()
    # The last call's threads may still be spinning.
    time.sleep(0.03)
    start = time.perf_counter()
    result = call()
    return result if isinstance(result, Seconds) else time.perf_counter() - start


def interleaved(calls: Mapping[str, Call], repeats: int, rivals: Collection[str] = ()) -> dict[str, float]:
    """Return the median seconds of each call. After a warm-up, the calls take turns, so noise affects them equally.

    A call is not repeated if its warm-up took over 5 seconds and over 1.4 times as long as the best of `rivals`.
    """
    first = {name: time_once(call) for name, call in calls.items()}
    cutoff = max(5, 1.4 * min((first[name] for name in first if name in rivals), default=float("inf")))
    repeated = [name for name in calls if first[name] <= cutoff]
    turns = [{name: time_once(calls[name]) for name in repeated} for _ in range(repeats)]
    return first | {name: median(turn[name] for turn in turns) for name in repeated}
