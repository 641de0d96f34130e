"""Training, prediction and SHAP at equal work, for one workload."""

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

#: SHAP's cost grows with the leaves, so larger trees explain fewer rows.
EXPLAINED_LEAF_ROWS = 250_000
#: A modest batch.
FEW_ROWS = 10_000
#: Peak memory takes a training of its own, so only these are measured.
WEIGHED = (Polars, Sql, LightGBM)


def held_out_loss(contender: Any) -> float:
    """The log loss or the pinball loss of a contender that has trained."""
    objective, y, p = contender.workload.objective, contender.workload.test["y"], contender.predict()
    if isinstance(contender, Sql):
        y, p = pl.DataFrame(pa.Table.from_batches(p))
    if isinstance(p, pl.Series) and objective == "multiclass":
        p = p.explode().struct.field("probability").to_numpy().reshape(len(y), -1)
    y, p = np.asarray(y), np.asarray(p, dtype=float)
    if objective == "quantile":
        return float(np.maximum(QUANTILE * (y - p), (QUANTILE - 1) * (y - p)).mean())
    return float(-np.log(np.where(y, p, 1 - p) if objective == "binary" else p[np.arange(len(y)), y]).mean())


def compare(workload: Workload, repeats: int, explain: bool, memory: bool, shell: Path | None) -> pl.DataFrame:
    """A row for each contender. `x` columns give the best peer's time over the contender's."""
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
            if own := seconds.get(contender.name):
                result |= {f"{task} s": own, f"{task} x": min(seconds.get(name, np.inf) for name in rivals) / own}
        result["loss"] = held_out_loss(contender) if isinstance(contender, Polars | Sql | Peer) else None
        if memory:
            result["peak MB"] = peak_megabytes(type(contender), workload) if type(contender) in WEIGHED else None
    return pl.DataFrame(results)


def engines(workload: Workload, repeats: int, shell: Path) -> pl.DataFrame:
    """Milliseconds in Polars, over FFI and in the shell, with no peer."""
    contenders: list[Any] = [Polars(workload), Sql(workload), Shell(shell, workload)]
    tasks = {"train": interleaved({c.name: c.train for c in contenders}, repeats)}
    for task, rows in [("predict", None), ("10k", FEW_ROWS)]:
        tasks[task] = interleaved({c.name: partial(c.predict, rows) for c in contenders}, 2 * repeats + 3)
    return pl.DataFrame(
        [{"contender": c.name} | {t: 1e3 * own[c.name] for t, own in tasks.items()} for c in contenders]
    )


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
