"""One call for each function and option, as data, so that Polars, the shell and DataFusion for Python all make it."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest

MODELS = Path(__file__).parents[1] / "models/v1"
RESULTS = Path(__file__).with_name("results.json")
FEATURES = ["size", "colour", "shop", "code", "day", "pair"]
ROWS = pl.read_parquet(MODELS / "rows.parquet").with_columns(
    row=pl.int_range(pl.len()),
    dear=pl.col("y") > 2,
    band=pl.col("y").clip(0, 2).floor(),
    guess=pl.col("y") + pl.col("exposure"),
)


@dataclass(frozen=True)
class Column:
    name: str


EXPOSURE, CODE = Column("exposure"), Column("code")

# A function, a stored model or None, the arguments between that and the features, and the options.
SCORING = [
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
    ("evaluate", "binary", [Column("dear")], {"threshold": 0.45, "label": False}),
    ("evaluate", "lambdarank", [Column("band")], {"group": CODE}),
    *[(name, "huber", [], {}) for name in ["summary", "history", "importance", "trees"]],
    *[
        ("metric", None, [name, Column("y"), Column("guess")], {})
        for name in ["mse", "rmse", "mae", "mape", "r2", "poisson_deviance", "gamma_deviance"]
    ],
    *[
        ("metric", None, [name, Column("dear"), EXPOSURE], {})
        for name in ["log_loss", "brier", "auc", "average_precision", "accuracy", "precision", "recall"]
    ],
    ("metric", None, ["f1", Column("dear"), EXPOSURE], {"threshold": 0.3, "label": False, "weight": Column("y")}),
    ("metric", None, ["pinball", Column("y"), Column("guess")], {"quantile": 0.8}),
    ("metric", None, ["tweedie_deviance", Column("y"), Column("guess")], {"tweedie_power": 1.2}),
    ("metric", None, ["ndcg", Column("band"), EXPOSURE], {"group": CODE}),
]
TAKE_FEATURES = {"predict", "classify", "predict_proba", "predict_interval", "explain", "reasons", "evaluate"}
AGGREGATES = {"evaluate", "metric"}


def name_of(call):
    function, model, arguments, options = call
    return " ".join([function, model or arguments[0], *options])


def recorded(call):
    """The values that a call gave on the first rows, its type in Polars, and its type in SQL."""
    return json.loads(RESULTS.read_text())[name_of(call)]


def close(value):
    """The same nested value, with room for rounding in its floats."""
    if isinstance(value, dict):
        return {name: close(item) for name, item in value.items()}
    if isinstance(value, list):
        return [close(item) for item in value]
    return pytest.approx(value, rel=1e-9, abs=1e-12) if isinstance(value, float) else value


def sql(value):
    if isinstance(value, Column):
        return f'"{value.name}"'
    if isinstance(value, dict):
        return "{" + ", ".join(f"'{name}': {sql(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(sql, value)) + "]"
    return f"'{value}'" if isinstance(value, str) else str(value)


def python(value):
    return pl.col(value.name) if isinstance(value, Column) else value


def query(call):
    """A query of the call's result and its type. The rows are the table t, and each model is a table."""
    function, model, arguments, options = call
    features = [{name: Column(name) for name in FEATURES}] if function in TAKE_FEATURES else []
    listed = [sql(item) for item in [*([Column("model")] if model else []), *arguments, *features]]
    result = f"gbm_{function}({', '.join(listed + ([sql(options)] if options else []))})"
    rows = f"t LEFT JOIN m_{model} ON true" if model else "t"
    first = f"SELECT {result} AS r FROM {rows}" + ("" if function in AGGREGATES else " WHERE t.row = 0")
    return f"SELECT r, arrow_typeof(r) AS type FROM ({first})"


def training_rows():
    random = np.random.default_rng(0)
    a, b, w = random.normal(size=(3, 400))
    k = random.integers(4, size=400)
    y = np.exp((a + np.abs(b) + k % 2 + random.normal(size=400) / 4) / 3)
    columns = {"a": a, "b": b, "k": k, "y": y, "w": np.abs(w), "late": w > 0.5, "list": np.arange(400) // 10}
    return pl.DataFrame(columns).with_columns(
        dear=pl.col("y") > 1.5, grade=pl.col("y").floor(), part=pl.col("list") % 2
    )


def chosen(*names):
    return lambda summary, options: all(json.loads(summary["options"])[name] == options[name] for name in names)


def is_validated(summary, options):
    return summary["validation_loss"] > 0


PLAIN_OPTIONS = {
    "learning_rate": 0.2,
    "max_leaves": 5,
    "max_depth": 3,
    "max_bins": 20,
    "min_leaf_rows": 7,
    "min_leaf_hessian": 0.5,
    "min_gain": 0.01,
    "l1": 0.1,
    "l2": 2.0,
    "row_sample": 0.8,
    "feature_sample": 0.7,
    "seed": 3,
    "base_score": 1.0,
    "categorical": ["k"],
    "monotone": {"a": 1},
    "interactions": [["a"], ["b", "k"]],
}

# A target, options beside `n_trees: 4`, and a test of the summary. The features are a, b and k.
TRAINING = [
    *[
        ("y", {"objective": name}, lambda summary, options: summary["objective"] == options["objective"])
        for name in ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"]
    ],
    ("dear", {"objective": "hinge"}, chosen("objective")),
    ("grade", {"objective": "lambdarank", "group": Column("list")}, chosen("objective")),
    ("k", {"objective": "log_loss", "labels": [3, 2, 1, 0, 9]}, lambda s, _: s["labels"] == list("32109")),
    ("dear", {"class_weight": "balanced"}, chosen("class_weight")),
    ("dear", {"class_weight": {"true": 3.0}}, chosen("class_weight")),
    ("y", {"objective": "quantile", "quantile": [0.2, 0.8]}, chosen("quantile")),
    ("y", {"objective": "huber", "huber_delta": 0.5}, chosen("huber_delta")),
    ("y", {"objective": "tweedie", "tweedie_power": 1.3}, chosen("tweedie_power")),
    *[("y", {name: value}, chosen(name)) for name, value in PLAIN_OPTIONS.items()],
    ("y", {"early_stopping": 2, "metric": "mae", "refit": False}, chosen("early_stopping", "metric", "refit")),
    ("y", {"validation_fraction": 0.25}, is_validated),
    ("y", {"validation": Column("late")}, is_validated),
    ("y", {"weight": Column("part")}, lambda summary, _: summary["rows"] == 200),
    ("y", {"offset": Column("w")}, lambda summary, _: summary["train_loss"] > 0.2),
    ("y", {"threads": 1}, lambda summary, _: summary["n_trees"] == 4),
]
FOLDING = [({}, [1, 2, 3, 4, 5]), ({"folds": 3}, [1, 2, 3]), ({"fold": Column("part")}, [0, 1])]


def features_beside(target):
    return [name for name in ["a", "b", "k"] if name != target]
