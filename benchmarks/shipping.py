"""Times the calls that follow training: scoring without a query, thresholds, lift and partial dependence."""

import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import lightgbm
import lignum
import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.inspection import partial_dependence
from sklearn.metrics import precision_recall_curve

import polars_gbm as gbm

from .timing import Call, interleaved
from .workloads import dense


def latency(repeats: int) -> pl.DataFrame:
    """Time the scoring of a LightGBM model of 100 trees, 31 leaves and 28 features, on new rows each call."""
    workload = dense(100_000)
    names, test = workload.features, workload.test.select(workload.features).cast(pl.Float64)
    train = lightgbm.Dataset(workload.train[names].to_numpy(), workload.train["y"].to_numpy(), feature_name=names)
    booster = lightgbm.train({"objective": "binary", "num_leaves": 31, "verbose": -1}, train, 100)
    model, records, matrix = gbm.Model.from_lightgbm(booster), test.to_dicts(), test.to_numpy(order="c")
    with tempfile.TemporaryDirectory() as folder:
        booster.save_model(path := Path(folder, "model.txt"))
        compiled = lignum.load(str(path))
        compiled.compile(work_dir=folder, autotune=matrix[:20_000])

    def array_of(rows: Mapping[str, float] | list[dict[str, float]]) -> np.ndarray:
        return np.array([[row[name] for name in names] for row in (rows if isinstance(rows, list) else [rows])])

    results = []
    for rows, turns in [(1, 5000), (100, 300), (10_000, 10)]:
        starts = [turn * rows % (len(test) - rows) for turn in range(turns)]
        dicts = [records[start] if rows == 1 else records[start : start + rows] for start in starts]
        arrays, threads = [matrix[start : start + rows] for start in starts], 1 if rows < 10_000 else 2
        contenders: dict[str, Callable[..., object]] = {
            "gbm": model.predict,
            "LightGBM": partial(booster.predict, num_threads=threads),
            "pylignum": partial(compiled.predict, n_jobs=threads),
        }
        calls: dict[tuple[str, str], list[Call]] = {}
        for name, predict in contenders.items():
            calls[name, "array"] = [partial(predict, array) for array in arrays]
            calls[name, "dicts"] = [
                partial(predict, batch)
                if name == "gbm"
                else partial(lambda score, batch: score(array_of(batch)), predict, batch)
                for batch in dicts
            ]
        calls["gbm", "frame"] = [partial(model.predict, test[start : start + rows]) for start in starts]
        times: dict[tuple[str, str], list[float]] = {key: [] for key in calls}
        for turn in range(repeats + 1):
            for key, call_list in calls.items():
                microseconds = [_microseconds(call) for call in call_list]
                times[key] += microseconds if turn else []
        results += [
            (rows, *key, *np.percentile(microseconds, [50, 99]).tolist()) for key, microseconds in sorted(times.items())
        ]
    return pl.DataFrame(results, schema=["rows", "contender", "input", "median us", "p99 us"], orient="row")


def _microseconds(call: Call) -> float:
    start = time.perf_counter_ns()
    call()
    return (time.perf_counter_ns() - start) / 1000


def judging(repeats: int) -> pl.DataFrame:
    """Time thresholds and lift on 10M rows, and 20 points of partial dependence on 100,000 rows."""
    random = np.random.default_rng(0)
    chance, weight = random.beta(1, 3, 10_000_000), random.exponential(size=10_000_000)
    happened = random.random(len(chance)) < chance
    rows, results = pl.DataFrame({"y": happened, "p": chance, "w": weight}), []
    for name, (column, values) in {"": (None, None), ", weighted": ("w", weight)}.items():
        calls: dict[str, Call] = {
            "peer": partial(precision_recall_curve, happened, chance, sample_weight=values),
            "thresholds": partial(rows.select, gbm.thresholds("y", "p", weight=column)),
            "lift": partial(rows.select, gbm.lift("y", "p", weight=column)),
        }
        seconds = interleaved(calls, repeats)
        results += [(call + name, seconds[call], seconds["peer"]) for call in ("thresholds", "lift")]

    workload = dense(100_000)
    table, first = workload.train, workload.features[0]
    x = table[workload.features].to_numpy()
    peer = HistGradientBoostingClassifier(max_iter=100, early_stopping=False).fit(x, table["y"])
    model = gbm.fit(table, "y", workload.features, n_trees=100, max_leaves=31)
    calls = {
        "peer": partial(partial_dependence, peer, x, [0], method="brute", grid_resolution=20),
        "ours": partial(table.select, gbm.dependence(model, feature=first, points=20)),
    }
    seconds = interleaved(calls, repeats)
    results.append(("dependence", seconds["ours"], seconds["peer"]))
    result = pl.DataFrame(results, schema=["call", "gbm s", "scikit-learn s"], orient="row")
    return result.with_columns(x=pl.col("scikit-learn s") / pl.col("gbm s"))
