"""Times training, prediction and SHAP on one workload, with settings that give every library the same work."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

import polars_gbm as gbm

from .memory import peak_megabytes
from .ours import Polars, Sql
from .peers import LEAF_WISE, PEERS, LightGBM, Lignum, Peer, XGBoost
from .processes import Shell, WithoutAvx512
from .timing import interleaved
from .workloads import QUANTILE, Workload

#: The rows to explain, times the leaves of a tree. SHAP's cost grows with the leaves, so larger trees get fewer rows.
EXPLAINED_LEAF_ROWS = 250_000
#: The rows of the small batch that the "10k" column times.
FEW_ROWS = 10_000
#: Measuring peak memory takes an extra training, so only these contenders are measured.
MEMORY_CONTENDERS = (Polars, Sql, LightGBM)


def held_out_loss(contender: Any) -> float:
    """Return the log loss or the pinball loss of a trained contender on the test rows."""
    objective, y, predictions = contender.workload.objective, contender.workload.test["y"], contender.predict()
    if isinstance(contender, Sql):
        y, predictions = pl.DataFrame(pa.Table.from_batches(predictions))
    if isinstance(predictions, pl.Series) and objective == "multiclass":
        predictions = predictions.explode().struct.field("probability").to_numpy().reshape(len(y), -1)
    y, predictions = np.asarray(y), np.asarray(predictions, dtype=float)
    if objective == "quantile":
        return float(np.maximum(QUANTILE * (y - predictions), (QUANTILE - 1) * (y - predictions)).mean())
    return float(
        -np.log(
            np.where(y, predictions, 1 - predictions) if objective == "binary" else predictions[np.arange(len(y)), y]
        ).mean()
    )


def compare(workload: Workload, repeats: int, explain: bool, memory: bool, shell: Path | None) -> pl.DataFrame:
    """Return a row for each contender. The `x` columns hold the best peer's time divided by the contender's."""
    contenders: list[Any] = [Polars(workload), Sql(workload), *([Shell(shell, workload)] if shell else [])]
    contenders += [WithoutAvx512(engine, workload) for engine in (Polars, Sql)]
    trainers = contenders + [peer(workload) for peer in PEERS if peer is not Lignum]
    contenders, rivals = [*trainers, Lignum(workload)], [peer.name for peer in LEAF_WISE]
    contenders[-1].train()
    tasks = {
        "train": interleaved({c.name: c.train for c in trainers}, repeats, rivals),
        "predict": interleaved({c.name: c.predict for c in contenders}, 2 * repeats + 1, rivals),
    }
    if not workload.is_grouped:
        tasks["10k"] = interleaved({c.name: partial(c.predict, FEW_ROWS) for c in contenders}, 3 * repeats + 1, rivals)
    if explain:
        rows = EXPLAINED_LEAF_ROWS // workload.leaves
        tasks["shap"] = interleaved({c.name: partial(c.explain, rows) for c in trainers}, repeats, rivals)
    results: list[dict[str, Any]] = [{"contender": c.name} for c in contenders]
    for result, contender in zip(results, contenders, strict=True):
        for task, seconds in tasks.items():
            if elapsed := seconds.get(contender.name):
                result |= {
                    f"{task} s": elapsed,
                    f"{task} x": min(seconds.get(name, np.inf) for name in rivals) / elapsed,
                }
        result["loss"] = held_out_loss(contender) if isinstance(contender, Polars | Sql | Peer) else None
        if memory:
            result["peak MB"] = (
                peak_megabytes(type(contender), workload) if type(contender) in MEMORY_CONTENDERS else None
            )
    return pl.DataFrame(results)


def engines(workload: Workload, repeats: int, shell: Path) -> pl.DataFrame:
    """Return the milliseconds in Polars, in DataFusion for Python and in the shell, without the peers."""
    contenders: list[Any] = [Polars(workload), Sql(workload), Shell(shell, workload)]
    tasks = {"train": interleaved({c.name: c.train for c in contenders}, repeats)}
    for task, rows in [("predict", None), ("10k", FEW_ROWS)]:
        tasks[task] = interleaved({c.name: partial(c.predict, rows) for c in contenders}, 2 * repeats + 3)
    return pl.DataFrame(
        [{"contender": c.name} | {task: 1e3 * seconds[c.name] for task, seconds in tasks.items()} for c in contenders]
    )


def imported(workload: Workload, repeats: int) -> pl.DataFrame:
    """Time each library's model as scored by that library, and as imported and scored by ours."""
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
