"""Writes small models of each kind, and their results, to a new folder: `python tests/models/make.py v3`.

Run it once for each new format version. To cover a new section of the format, list the kinds of model to write after
the folder's name. Never change a folder that has been released.
"""

import json
import sys
from datetime import date
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
import xgboost

import polars_gbm as gbm

FEATURES = ["size", "colour", "shop", "code", "day", "pair"]
NUMBERED = [f"x{n}" for n in range(12)]
WORDS = ["", "Don’t", "STRAßE", "很好吃", "cafe\u0301", "ดีมาก", "ホテル👍"]  # noqa: RUF001


def table(rows, seed):
    random = np.random.default_rng(seed)
    size, colour, shop = random.normal(size=rows), random.integers(4, size=rows), random.integers(40, size=rows)
    code, day = random.integers(3, size=rows), random.integers(19_000, 19_400, size=rows)
    pair = random.normal(size=(rows, 2))
    effects = size + colour % 2 + shop % 3 + (code == 1) + (day > 19_200) + pair[:, 1]
    return pl.DataFrame(
        {
            "size": pl.Series(np.where(random.random(rows) < 0.1, np.nan, size)).fill_nan(None),
            "colour": [[None, "", "café", "東京"][index] for index in colour],
            "shop": [f"shop {index}" for index in shop],
            "code": code,
            "day": pl.Series(day, dtype=pl.Int32).cast(pl.Date),
            "pair": pair,
            "y": np.exp((effects + random.normal(size=rows)) / 4),
            "exposure": random.random(rows),
            "review": [
                f"{WORDS[a]}, {WORDS[4 + b % 3]} no.{b}" if a else None for a, b in zip(colour, shop, strict=True)
            ],
            "record": [
                {"tags": [a, 100 + b][: 1 + b % 2], "late": c > 19_200}
                for a, b, c in zip(code, shop, day.tolist(), strict=True)
            ],
            **{name: size * (n in (2, 10)) + random.normal(size=rows) for n, name in enumerate(NUMBERED)},
            "basket": [
                [{"key": str(a), "value": 1.0}, {"key": "size", "value": b}] if c else None
                for a, b, c in zip(shop, size.tolist(), colour, strict=True)
            ],
        }
    )


def models(train):
    y, small = pl.col("y"), {"n_trees": 4, "max_leaves": 8, "max_bins": 16, "categorical": ["code"]}
    kinds = {
        "squared_error": (y, {"validation_fraction": 0.2}),
        "absolute_error": (y, {"objective": "absolute_error"}),
        "huber": (y, {"objective": "huber"}),
        "quantile": (y, {"objective": "quantile", "quantile": [0.1, 0.9], "validation_fraction": 0.2}),
        "poisson": (y, {"objective": "poisson", "offset": "exposure"}),
        "gamma": (y, {"objective": "gamma"}),
        "tweedie": (y, {"objective": "tweedie", "tweedie_power": 1.2}),
        "binary": (y > 2, {"class_weight": "balanced"}),
        "multiclass": (y.clip(0, 2).floor(), {"objective": "log_loss"}),
        "hinge": (y > 2, {"objective": "hinge"}),
        "lambdarank": (y.clip(0, 4).floor(), {"objective": "lambdarank", "group": pl.col("code") + 0}),
        "constant": (y * 0, {"objective": "squared_error"}),
        "inferred_classifier": ((y > 2).cast(pl.Int8), {}),
        "text_labels": ((y > 2).cast(pl.String), {}),
        "exposure": (y, {"objective": "gamma", "exposure": "exposure", "validation_fraction": 0.5}),
        "formula": (y, {"loss": "CASE WHEN prediction < target THEN 3 ELSE 1 END * abs(ln(prediction / target))"}),
        "formula_link": (y, {"loss": "prediction - target * ln(prediction)", "link": "log"}),
        "cox": (y, {"objective": "cox", "event": pl.col("exposure") < 0.7}),
    }
    trained = {kind: gbm.fit(train, target, FEATURES, **small, **options) for kind, (target, options) in kinds.items()}
    trained["bags"] = gbm.fit(train, y, ["review", "record", "size"], text=["review"], n_trees=8, max_leaves=8)
    trained["maps"] = gbm.fit(train, y, ["basket", "code"], n_trees=8, max_leaves=8)
    trained["distributions"] = gbm.fit(train, y, [*FEATURES, "review", "record"], text=["review"], **small)
    # The noise depends on two features, so that the model which scales the intervals splits on them.
    noisy = (y - y.mean()) * (pl.col("x2").exp() + pl.col("x11").exp())
    trained["numbered"] = gbm.fit(train, noisy, NUMBERED, n_trees=4, max_leaves=8, validation_fraction=0.8)
    # The noise grows through time, and each shop has an effect, so later rows and new shops get trees of their own.
    drifting = y + (pl.col("day").to_physical() - 19_000) / 100 * (1 + pl.col("x0"))
    shops = train.with_columns(y=drifting + 2 * pl.col("shop").str.slice(5).cast(pl.Int64).mod(3))
    trained["regions"] = gbm.fit(shops, "y", ["size", "day", "shop"], effort="fast")
    # A search ranks the shops, and its trees have whole covers and values of single precision.
    trained["compact"] = gbm.fit(train, y, FEATURES, effort="fast", holdout="random")
    # A smooth boundary with a ratio in it earns each kind of member a share, and the trees a pair of features.
    smooth = (pl.col("x0") * pl.col("x1")).sin() + pl.col("x3") / (1 + pl.col("exposure")) + pl.col("x4") + y / 2
    inputs = ["x0", "x1", "x3", "x4", "exposure", "size", "colour", "y"]
    trained["hybrid"] = gbm.fit(train[:300], smooth > 1, inputs, hybrid=True, effort="fast", holdout="random")
    x, names = train.select("size", "code").to_numpy(), ["size", "code"]
    booster = lightgbm.train(
        {"zero_as_missing": True, "num_leaves": 4, "verbose": -1}, lightgbm.Dataset(x, train["y"].to_numpy()), 3
    )
    trained["lightgbm"] = gbm.Model.from_lightgbm(booster, features=names)
    booster = xgboost.train({"max_depth": 2}, xgboost.DMatrix(x, train["y"].to_numpy()), 3)
    trained["xgboost"] = gbm.Model.from_xgboost(booster, features=names)
    booster = xgboost.train({"max_depth": 2, "num_parallel_tree": 2}, xgboost.DMatrix(x, train["y"].to_numpy()), 3)
    trained["parallel_trees"] = gbm.Model.from_xgboost(booster, features=names)
    forest = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5, "num_leaves": 4, "verbose": -1}
    booster = lightgbm.train(forest, lightgbm.Dataset(x, train["y"].to_numpy()), 3)
    return trained | {"forest": gbm.Model.from_lightgbm(booster, features=names)}


def results(kind, model, rows):
    """Returns the results that every later release must reproduce from this model."""
    output_choice = {"multiclass": {"label": "1"}, "quantile": {"quantile": 0.9}}.get(kind, {})
    offset = {"poisson": {"offset": "exposure"}, "exposure": {"exposure": "exposure"}}.get(kind, {})
    columns = {
        "prediction": gbm.predict(model, **output_choice, **offset),
        "raw": gbm.predict(model, raw=True, **output_choice, **offset),
    }
    if kind in ("squared_error", "quantile", "numbered", "inferred_classifier"):
        columns["upper"] = gbm.predict_interval(model, coverage=0.8).struct.field("upper")
    if kind == "exposure":
        columns["bounds"] = gbm.predict_interval(model, coverage=0.8, **offset)
    if kind == "regions":
        for name, changed in {
            "known": {},
            "later": {"day": date(2024, 1, 1)},
            "unseen": {"shop": pl.lit("new")},
        }.items():
            bounds = rows.with_columns(**changed).select(gbm.predict_interval(model).struct.field("upper"))
            columns[name] = pl.lit(bounds.to_series())
    if kind in ("bags", "hybrid", "maps"):
        columns["explained"] = gbm.explain(model)
    if kind.startswith("formula"):
        columns["metrics"] = gbm.evaluate(model, "y")
    if kind == "cox":
        columns["survival"] = gbm.predict_survival(model, at="y")
    if kind == "distributions":
        columns["drift"] = gbm.drift(model)
    if kind in ("parallel_trees", "forest"):
        columns["two_rounds"] = gbm.predict(model, n_trees=2)
    is_typed = kind in ("inferred_classifier", "text_labels")
    return {
        **({"labels": model.classify(rows).to_list()} if is_typed else {}),
        **rows.select(**columns).to_dict(as_series=False),
        "summary": model.summary(),
        "history": model.history().to_dict(as_series=False),
        "importance": model.importance().to_dict(as_series=False),
    }


if __name__ == "__main__":
    folder = Path(__file__).parent / sys.argv[1]
    folder.mkdir()
    rows = table(16, 1)
    rows.write_parquet(folder / "rows.parquet")
    for kind, model in models(table(600, 0)).items():
        if kind not in (sys.argv[2:] or [kind]):
            continue
        model.save(folder / f"{kind}.parquet")
        (folder / f"{kind}.json").write_text(json.dumps(results(kind, model, rows), ensure_ascii=False) + "\n")
