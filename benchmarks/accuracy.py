"""Held-out loss with no options, against the best of the peers at their defaults."""

import time

import numpy as np
import polars as pl
from sklearn import metrics

from .defaults import PEERS, Contender, labels, ours
from .tables import Table


def judge(contender: Contender, table: Table, frame: pl.DataFrame, split: int) -> tuple[float, float]:
    """The loss on a random quarter of the rows, and the seconds that training and prediction took."""
    held = pl.Series(np.random.default_rng(split).permutation(frame.height) < frame.height // 4)
    train, test = frame.filter(~held), frame.filter(held)
    start = time.perf_counter()
    predictions = np.asarray(contender(table, train, test), dtype=float)
    seconds, y = time.perf_counter() - start, test[table.target].to_numpy()
    if table.objective == "log_loss":
        predictions /= predictions.sum(axis=1, keepdims=True)
        return metrics.log_loss(y, predictions, labels=labels(table, train)), seconds
    loss = metrics.mean_poisson_deviance if table.objective == "poisson" else metrics.root_mean_squared_error
    return loss(y, predictions), seconds


def compare(tables: list[Table], splits: int) -> pl.DataFrame:
    """A row for each table, with the mean over the splits, then the geometric mean ratio and the total seconds."""
    rows = []
    for table in tables:
        frame, contenders = table.load(), {"gbm": ours, **PEERS}
        results = [
            [judge(contender, table, frame, split) for contender in contenders.values()] for split in range(splits)
        ]
        losses, seconds = (dict(zip(contenders, means, strict=True)) for means in np.mean(results, axis=0).T)
        ratio = losses["gbm"] / min(losses[peer] for peer in PEERS)
        times = {"gbm s": seconds["gbm"], "CatBoost s": seconds["CatBoost"]}
        rows.append({"table": table.source, "rows": frame.height, **losses, "ratio": ratio, **times})
    each = pl.DataFrame(rows)
    total = each.select(pl.col("ratio").log().mean().exp(), pl.col("gbm s", "CatBoost s").sum(), table=pl.lit("all"))
    return pl.concat([each, total], how="diagonal")
