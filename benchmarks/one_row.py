"""Times a query that scores one row."""

import time
from statistics import median

import polars as pl

import polars_gbm as gbm

from .timing import Call
from .workloads import dense


def compare(repeats: int) -> pl.DataFrame:
    """Time a query on one row of 28 features, building the expression each time. One tree shows Polars' overhead."""
    workload = dense(20_000)
    row = workload.test[:1]

    def predict_call(trees: int) -> Call:
        model = gbm.fit(workload.train, "y", workload.features, n_trees=trees, max_leaves=31)
        return lambda: row.select(gbm.predict(model))

    def timed(call: Call) -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    calls: dict[str, Call] = {"1,000 trees": predict_call(1000), "1 tree": predict_call(1)}
    calls["no model, a struct of the features"] = lambda: row.select(pl.struct(workload.features))
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(20 * repeats):
        for name, call in calls.items():
            times[name] += [timed(call) for _ in range(50)]
    return pl.DataFrame({"call": list(calls), "ms": [1e3 * median(seconds) for seconds in times.values()]})
