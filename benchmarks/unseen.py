"""Measures whether a model's reported loss and intervals hold on later rows, and on entities that it has not seen."""

from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import polars as pl
from tqdm import tqdm

import polars_gbm as gbm

from . import accuracy
from .accuracy import loss_on
from .defaults import labels, ours, predict_ours, to_pandas_split, train_ours, with_catboost
from .tables import SETS, Table
from .unseen_tables import cases

RECORD = Path(__file__).with_name("unseen_rivals.csv")
COVERAGE = 0.9


def with_lightgbm(table: Table, train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """Predict with LightGBM's defaults."""
    x, y, x_test, _ = to_pandas_split(table, train, test)
    if table.objective == "log_loss":
        return lightgbm.LGBMClassifier(verbose=-1).fit(x, y).predict_proba(x_test)
    objective = "poisson" if table.objective == "poisson" else "regression"
    return lightgbm.LGBMRegressor(objective=objective, verbose=-1).fit(x, y).predict(x_test)


def with_a_constant(table: Table, train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """Predict the training rows' mean, or each label's frequency."""
    target = train[table.target]
    if table.objective == "log_loss":
        return np.tile([(target == label).to_numpy().mean() for label in labels(table, train)], (test.height, 1))
    return np.full(test.height, target.mean())


def record_rivals() -> pl.DataFrame:
    """Run the rivals on every table, and write their test losses to `unseen_rivals.csv` for `compare`."""
    contenders = {"LightGBM": with_lightgbm, "CatBoost": with_catboost, "constant": with_a_constant}
    rows = []
    for _, case in tqdm([*cases(set_aside=False), *cases(set_aside=True)], leave=False):
        # The rivals take no dates, so they get the numbers behind them.
        train, test = (frame.with_columns(pl.selectors.temporal().to_physical()) for frame in case.split())
        table = case.table
        losses = {name: loss_on(table, train, test, run(table, train, test)) for name, run in contenders.items()}
        rows.append({"table": table.name, **losses})
    record = pl.DataFrame(rows).with_columns(pl.col(pl.Float64).round_sig_figs(6))
    record.write_csv(RECORD)
    return record


def measure(table: Table, train: pl.DataFrame, test: pl.DataFrame, rivals: dict[str, Any]) -> dict[str, float | None]:
    """Train with no options. Return the test loss divided by each yardstick, and the coverage of the intervals.

    The last figure is a hybrid model's test loss, divided by that with no options.
    """
    model, hybrid = train_ours(table, train), train_ours(table, train, hybrid=True)
    loss, hybrid_loss = (loss_on(table, train, test, predict_ours(one, table, train, test)) for one in (model, hybrid))
    # Regressions are compared by their RMSE, and the model reports its square.
    reported_loss = model.summary()["validation_loss"] ** (0.5 if table.objective == "squared_error" else 1)
    coverage = None
    if table.objective != "log_loss":
        bounds = test.select(gbm.predict_interval(model, coverage=COVERAGE).struct.unnest())
        coverage = float(test[table.target].is_between(bounds["lower"], bounds["upper"]).to_numpy().mean())
    return {
        "over reported": loss / reported_loss,
        "over rival": loss / min(rivals["LightGBM"], rivals["CatBoost"]),
        "over constant": loss / rivals["constant"],
        "coverage": coverage,
        "hybrid": hybrid_loss / loss,
    }


def compare(set_aside: bool) -> pl.DataFrame:
    """Return the results on each table, and for each kind their geometric means and the median coverage."""
    recorded = {row["table"]: row for row in pl.read_csv(RECORD).iter_rows(named=True)}
    rows = []
    for kind, case in tqdm(cases(set_aside), leave=False):
        (train, test), name = case.split(), case.table.name
        results = measure(case.table, train, test, recorded[name])
        rows.append({"kind": kind, "table": name, "rows": train.height, **results})
    by_table = pl.DataFrame(rows)
    summaries = by_table.group_by("kind", maintain_order=True).agg(
        pl.col("^over .*$", "hybrid").log().mean().exp(), pl.col("coverage").median(), table=pl.lit("all")
    )
    return pl.concat([by_table, summaries], how="diagonal")


def cost_on_random_rows() -> pl.DataFrame:
    """Return the default's loss and CPU time on the ordinary tables, each divided by that with `holdout='random'`."""
    rows = []
    for name, table in tqdm([(name, table) for name, tables in SETS.items() for table in tables], leave=False):
        frame = table.load()
        (loss, seconds), (random_loss, random_seconds) = (
            accuracy.measure(partial(ours, notes=set(), holdout=holdout), table, frame)
            for holdout in ("auto", "random")
        )
        rows.append({"set": name, "table": table.name, "loss": loss / random_loss, "time": seconds / random_seconds})
    by_table = pl.DataFrame(rows)
    summaries = by_table.group_by("set", maintain_order=True).agg(
        pl.col("loss", "time").log().mean().exp(), table=pl.lit("all")
    )
    return pl.concat([by_table, summaries], how="diagonal")
