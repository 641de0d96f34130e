"""Times two everyday calls: training with no options, and scoring one row."""

import time
from functools import partial
from statistics import median

import catboost
import numpy as np
import polars as pl

import polars_gbm as gbm

from .timing import Call, time_once
from .workloads import dense, flights


def no_options(repeats: int) -> pl.DataFrame:
    """Return the training time and test loss on the flights, for CatBoost's defaults and for ours."""
    workload = flights()
    train, test, features = workload.train, workload.test, workload.features

    def loss(probabilities: pl.Series) -> float:
        return float(-np.log(np.where(test["y"], probabilities, 1 - probabilities)).mean())

    texts = [name for name in features if train.schema[name] == pl.String]
    peer = catboost.CatBoostClassifier(cat_features=texts, logging_level="Silent", allow_writing_files=False)
    seconds = time_once(lambda: peer.fit(train[features].to_pandas(), train["y"].to_numpy()))
    rows = [("CatBoost", seconds, loss(pl.Series(peer.predict_proba(test[features].to_pandas())[:, 1])))]
    for name, call in {"gbm": gbm.train("y", features), "gbm, fast": gbm.train("y", features, effort="fast")}.items():
        test_loss = loss(test.select(gbm.predict(train.select(call).item())).to_series())
        rows.append((name, median(time_once(partial(train.select, call)) for _ in range(repeats)), test_loss))
    table = pl.DataFrame(rows, schema=["contender", "train s", "loss"], orient="row")
    return table.with_columns(x=seconds / pl.col("train s"))


def one_row(repeats: int) -> pl.DataFrame:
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
