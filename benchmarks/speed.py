"""Training, prediction and SHAP at equal work, for one workload."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

import polars_gbm as gbm

from .memory import peak_megabytes
from .ours import LazyPolars, Polars, Sql
from .peers import LEAF_WISE, PEERS, LightGBM, XGBoost
from .timing import interleaved
from .workloads import Workload

#: SHAP's cost grows with the leaves, so larger trees explain fewer rows.
EXPLAINED_LEAF_ROWS = 250_000
#: Peak memory takes a training of its own, so only these are measured.
WEIGHED = (Polars, Sql, LightGBM)


def log_loss(contender: Any) -> float:
    """The held-out loss of a contender that has trained."""
    y, p = contender.workload.test["y"], contender.predict()
    if isinstance(contender, Sql):
        y, p = pa.Table.from_batches(p).columns
    return float(-np.log(np.where(np.asarray(y), np.asarray(p), 1 - np.asarray(p, dtype=float))).mean())


def compare(workload: Workload, repeats: int, explain: bool, memory: bool) -> pl.DataFrame:
    """A row for each contender. `x` columns give the best peer's time over the contender's."""
    contenders: list[Any] = [Polars(workload), Sql(workload), *(peer(workload) for peer in PEERS)]
    if "group" in workload.train.columns:
        contenders.append(LazyPolars(workload))
    rivals = [peer.name for peer in LEAF_WISE]
    tasks = {
        "train": interleaved({c.name: c.train for c in contenders}, repeats, rivals),
        "predict": interleaved({c.name: c.predict for c in contenders}, 2 * repeats + 1, rivals),
    }
    if explain:
        rows = EXPLAINED_LEAF_ROWS // workload.leaves
        tasks["shap"] = interleaved({c.name: partial(c.explain, rows) for c in contenders}, repeats, rivals)
    columns: dict[str, Any] = {"contender": [c.name for c in contenders]}
    for task, seconds in tasks.items():
        best = min(seconds[name] for name in rivals)
        columns |= {f"{task} s": list(seconds.values()), f"{task} x": [best / own for own in seconds.values()]}
    columns["log loss"] = [log_loss(c) for c in contenders]
    if memory:
        columns["peak MB"] = [peak_megabytes(type(c), workload) if type(c) in WEIGHED else None for c in contenders]
    return pl.DataFrame(columns)


def imported(workload: Workload, repeats: int) -> pl.DataFrame:
    """Each library's model, scored by that library and by ours."""
    rows = []
    for peer, convert in ((LightGBM(workload), gbm.Model.from_lightgbm), (XGBoost(workload), gbm.Model.from_xgboost)):
        peer.train()
        ours = Polars(workload)
        ours.model = convert(peer.model, features=workload.features)
        seconds = interleaved({"own s": peer.predict, "imported s": ours.predict}, 2 * repeats + 1)
        difference = np.abs(ours.predict().to_numpy() - peer.predict()).max()
        ratio = seconds["own s"] / seconds["imported s"]
        rows.append({"model": peer.name, **seconds, "x": ratio, "largest difference": f"{difference:.0e}"})
    return pl.DataFrame(rows)
