"""The scoring functions give the recorded values and types from the stored models, in Polars and in SQL."""

import json
from dataclasses import dataclass
from pathlib import Path

import datafusion
import polars as pl
import pytest

import datafusion_gbm
import polars_gbm as gbm
from tests.shell.test_analysis_functions import without_nulls

MODELS = Path(__file__).parents[1] / "models/v1"
# For each call: its values on the first three rows, its type in Polars, and its type in SQL.
RECORDED = json.loads((MODELS.parent / "scoring_results.json").read_text())
FEATURES = ["size", "colour", "shop", "code", "day", "pair"]
ROWS = pl.read_parquet(MODELS / "rows.parquet").with_columns(
    row=pl.int_range(pl.len()),
    is_high=pl.col("y") > 2,
    band=pl.col("y").clip(0, 2).floor(),
    guess=pl.col("y") + pl.col("exposure"),
)


@dataclass(frozen=True)
class Column:
    name: str


EXPOSURE, CODE = Column("exposure"), Column("code")

# Each call is a function, a stored model or None, the arguments that precede the features, and the options.
CALLS = [
    ("predict", "squared_error", [], {}),
    ("predict", "squared_error", [], {"n_trees": 2}),
    ("predict", "binary", [], {"raw": True}),
    ("predict", "binary", [], {"label": False}),
    ("predict", "multiclass", [], {"label": "2"}),
    ("predict", "quantile", [], {"quantile": 0.1}),
    ("predict", "poisson", [], {"offset": EXPOSURE}),
    ("predict", "xgboost", [], {"offset": 1.5}),
    ("predict", "lightgbm", [], {"n_trees": 1}),
    ("classify", "multiclass", [], {"n_trees": 3}),
    ("classify", "binary", [], {"offset": EXPOSURE}),
    ("predict_proba", "multiclass", [], {"n_trees": 3}),
    ("predict_proba", "binary", [], {"offset": EXPOSURE}),
    ("predict_interval", "squared_error", [], {}),
    ("predict_interval", "quantile", [], {"coverage": 0.5, "offset": EXPOSURE}),
    ("explain", "poisson", [], {"offset": EXPOSURE, "n_trees": 2}),
    ("explain", "multiclass", [], {"label": "1"}),
    ("explain", "quantile", [], {"quantile": 0.9}),
    ("reasons", "squared_error", [], {}),
    ("reasons", "multiclass", [], {"label": "1", "top": 1, "direction": "up", "n_trees": 2}),
    ("reasons", "quantile", [], {"quantile": 0.9, "direction": "down"}),
    ("evaluate", "squared_error", [Column("y")], {"weight": EXPOSURE, "n_trees": 2}),
    ("evaluate", "poisson", [Column("y")], {"offset": EXPOSURE}),
    ("evaluate", "binary", [Column("is_high")], {"threshold": 0.45, "label": False}),
    ("evaluate", "lambdarank", [Column("band")], {"group": CODE}),
    *[(name, "huber", [], {}) for name in ["summary", "history", "importance", "trees"]],
    *[
        ("metric", None, [name, Column("y"), Column("guess")], {})
        for name in ["mse", "rmse", "mae", "mape", "r2", "poisson_deviance", "gamma_deviance"]
    ],
    *[
        ("metric", None, [name, Column("is_high"), EXPOSURE], {})
        for name in ["log_loss", "brier", "auc", "average_precision", "accuracy", "precision", "recall"]
    ],
    ("metric", None, ["f1", Column("is_high"), EXPOSURE], {"threshold": 0.3, "label": False, "weight": Column("y")}),
    ("metric", None, ["pinball", Column("y"), Column("guess")], {"quantile": 0.8}),
    ("metric", None, ["tweedie_deviance", Column("y"), Column("guess")], {"tweedie_power": 1.2}),
    ("metric", None, ["ndcg", Column("band"), EXPOSURE], {"group": CODE}),
]
TAKE_FEATURES = {"predict", "classify", "predict_proba", "predict_interval", "explain", "reasons", "evaluate"}
AGGREGATES = {"evaluate", "metric"}


def call_id(call):
    function, model, arguments, options = call
    return " ".join([function, model or arguments[0], *options])


def approx(value):
    """Wraps every float of a nested value in `pytest.approx`."""
    if isinstance(value, dict):
        return {name: approx(item) for name, item in value.items()}
    if isinstance(value, list):
        return [approx(item) for item in value]
    return pytest.approx(value, rel=1e-9, abs=1e-12) if isinstance(value, float) else value


def to_sql(value):
    if isinstance(value, Column):
        return f'"{value.name}"'
    if isinstance(value, dict):
        return "{" + ", ".join(f"'{name}': {to_sql(item)}" for name, item in value.items()) + "}"
    return f"'{value}'" if isinstance(value, str) else str(value)


def to_polars(value):
    return pl.col(value.name) if isinstance(value, Column) else value


@pytest.mark.parametrize("call", CALLS, ids=call_id)
def test_polars_gives_the_recorded_result(call):
    function, model, arguments, options = call
    models = [gbm.Model.load(MODELS / f"{model}.parquet")] if model else []
    features = [FEATURES] if function in TAKE_FEATURES else []
    options = {name: to_polars(value) for name, value in options.items()}
    result = ROWS.select(getattr(gbm, function)(*models, *map(to_polars, arguments), *features, **options)).to_series()

    expected = RECORDED[call_id(call)]
    assert (result.name, str(result.dtype)) == (function, expected["polars"])
    assert result.to_list()[:3] == approx(expected["values"])


@pytest.fixture(params=["shell", "ffi"])
def run(request, shell):
    if request.param == "shell":
        return shell.rows
    ctx = datafusion.SessionContext().enable_url_table()
    datafusion_gbm.register(ctx)
    return lambda sql: without_nulls(ctx.sql(sql).to_pylist())


@pytest.mark.parametrize("call", CALLS, ids=call_id)
def test_sql_gives_the_recorded_result(run, tmp_path, call):
    function, model, arguments, options = call
    ROWS.write_parquet(tmp_path / "t.parquet")
    models = [Column("model")] if model else []
    features = [{name: Column(name) for name in FEATURES}] if function in TAKE_FEATURES else []
    argument_list = ", ".join(map(to_sql, [*models, *arguments, *features, *([options] if options else [])]))
    join = f"LEFT JOIN '{MODELS / model}.parquet' m ON true" if model else ""
    where = "" if function in AGGREGATES else "WHERE t.row = 0"
    query = f"SELECT gbm_{function}({argument_list}) AS r FROM '{tmp_path}/t.parquet' t {join} {where}"

    expected = RECORDED[call_id(call)]
    expected_row = without_nulls({"r": expected["values"][0], "type": expected["sql"]})
    assert run(f"SELECT r, arrow_typeof(r) AS type FROM ({query})") == [approx(expected_row)]
