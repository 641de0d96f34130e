"""Measures the test loss and CPU time of each effort, against the rivals' results that `rivals.csv` records."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn import metrics
from tqdm import tqdm

from .defaults import RIVALS, Contender, labels, ours, with_realmlp
from .tables import MIN_ROWS_FOR_ONE_SPLIT, SETS, Table

RECORD = Path(__file__).with_name("rivals.csv")
EFFORTS = ("fast", "normal", "best")
#: The options of each of our models.
SETTINGS: dict[str, dict[str, Any]] = {**{effort: {"effort": effort} for effort in EFFORTS}, "hybrid": {"hybrid": True}}
#: The rival that is not a booster. It is slow on a CPU, so it is run only on the smaller tables.
NETWORK = "RealMLP"
MAX_ROWS_FOR_NETWORK = 10_000


def loss_on(table: Table, train: pl.DataFrame, test: pl.DataFrame, predictions: Any) -> float:
    """Return the log loss, the Poisson deviance or the RMSE of predictions for the test rows."""
    y, predictions = test[table.target].to_numpy(), np.asarray(predictions, dtype=float)
    if table.objective == "log_loss":
        probabilities = predictions / predictions.sum(axis=1, keepdims=True)
        return float(metrics.log_loss(y, probabilities, labels=labels(table, train)))
    loss = metrics.mean_poisson_deviance if table.objective == "poisson" else metrics.root_mean_squared_error
    return float(loss(y, predictions))


def random_split(frame: pl.DataFrame, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return three quarters of the rows to train on, and the rest to test on."""
    is_test = pl.Series(np.random.default_rng(seed).permutation(frame.height) < frame.height // 4)
    return frame.filter(~is_test), frame.filter(is_test)


def measure_split(contender: Contender, table: Table, frame: pl.DataFrame, split: int) -> tuple[float, float]:
    """Return the loss on a random quarter of the rows, and the CPU seconds that training and prediction took."""
    train, test = random_split(frame, split)
    start = time.process_time()
    predictions = contender(table, train, test)
    seconds = time.process_time() - start
    return loss_on(table, train, test, predictions), seconds


def measure(contender: Contender, table: Table, frame: pl.DataFrame) -> tuple[float, float]:
    """Return the test loss and the CPU seconds. For a small table, each is the mean of three splits."""
    splits = range(3 if frame.height < MIN_ROWS_FOR_ONE_SPLIT else 1)
    loss, seconds = np.mean([measure_split(contender, table, frame, split) for split in splits], axis=0)
    return loss, seconds


def read_record() -> dict[str, dict[str, Any]]:
    """Return each table's row of `rivals.csv`."""
    return {row["table"]: row for row in pl.read_csv(RECORD, infer_schema_length=None).iter_rows(named=True)}


def record_rivals() -> pl.DataFrame:
    """Measure each result that `rivals.csv` lacks, and add it there. To measure a result again, delete it first."""
    recorded, tables = read_record(), [table for tables in SETS.values() for table in tables]
    rows = [recorded.get(table.name, {"table": table.name}) for table in tables]
    for name, rival in {**RIVALS, NETWORK: with_realmlp}.items():
        for table, row in zip(tables, rows, strict=True):
            if row.get(name) is not None:
                continue
            frame = table.load()
            if name == NETWORK and frame.height >= MAX_ROWS_FOR_NETWORK:
                continue
            row[name], seconds = measure(rival, table, frame)
            row |= {"CatBoost s": seconds} if name == "CatBoost" else {}
            record = pl.DataFrame(rows, infer_schema_length=None)
            record.with_columns(pl.col(pl.Float64).round_sig_figs(6)).write_csv(RECORD)
    return pl.read_csv(RECORD, infer_schema_length=None)


def catboost_pace(tables: list[Table], recorded: dict[str, dict[str, Any]]) -> float:
    """Return CatBoost's CPU time on this machine divided by its recorded time, measured on every fifth quick table."""
    quick = [table for table in tables if recorded[table.name]["CatBoost s"] < 20][::5]
    seconds = sum(measure_split(RIVALS["CatBoost"], table, table.load(), 0)[1] for table in quick)
    return seconds / float(sum(recorded[table.name]["CatBoost s"] for table in quick))


def compare(tables: list[Table]) -> pl.DataFrame:
    """Return our losses and RealMLP's, each divided by the best booster's, and our CPU seconds and CatBoost's.

    Summaries of all the tables, and of those that RealMLP was run on, follow the tables. This also prints the notes of
    the models trained with no options. There should be few.
    """
    recorded, rows = read_record(), []
    pace = catboost_pace(tables, recorded)
    print(f"CatBoost takes {pace:.2f} times its recorded time.", flush=True)
    for table in tqdm(tables, leave=False):
        frame, rivals = table.load(), recorded[table.name]
        best = min(RIVALS, key=rivals.__getitem__)
        notes: dict[str, set[str]] = {name: set() for name in SETTINGS}
        results = {name: measure(partial(ours, notes=notes[name], **SETTINGS[name]), table, frame) for name in SETTINGS}
        losses = {name: loss for name, (loss, _) in results.items()} | {NETWORK: rivals[NETWORK]}
        ratios = {name: loss and loss / rivals[best] for name, loss in losses.items()}
        times = {f"{name} s": seconds for name, (_, seconds) in results.items()}
        description = {"table": table.name, "rows": frame.height, "best booster": best}
        rows.append({**description, **ratios, **times, "CatBoost s": pace * rivals["CatBoost s"]})
        for note in sorted(notes["normal"]):
            print(f"{table.name}: {note}", flush=True)
    by_table, ratio, seconds = pl.DataFrame(rows), pl.col(*SETTINGS), pl.col("^.* s$")
    best_of_four = pl.min_horizontal(NETWORK, 1.0)
    summaries = {
        "geometric mean, total seconds": by_table.select(ratio.log().mean().exp(), seconds.sum()),
        "median": by_table.select(ratio.median()),
        "worst": by_table.select(ratio.max()),
        "tables won": by_table.select((ratio < 1).sum().cast(float)),
        "mean of those with RealMLP": by_table.drop_nulls(NETWORK).select(
            pl.col(*SETTINGS, NETWORK).log().mean().exp()
        ),
        "the same, over the best of all four": by_table.drop_nulls(NETWORK).select(
            (ratio / best_of_four).log().mean().exp()
        ),
    }
    named = [summary.with_columns(table=pl.lit(name)) for name, summary in summaries.items()]
    return pl.concat([by_table, *named], how="diagonal")
