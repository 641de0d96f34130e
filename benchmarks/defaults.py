"""Each library with no option but the objective. A classifier gives a probability for each label, in order."""

from collections.abc import Callable
from typing import Any

import catboost
import lightgbm
import polars as pl
import xgboost

import polars_gbm as gbm

from .tables import Table

#: Takes the table, the rows to train on and the rows to predict.
Contender = Callable[[Table, pl.DataFrame, pl.DataFrame], Any]


def labels(table: Table, train: pl.DataFrame) -> list[str]:
    """A classifier's labels, in order."""
    return train[table.target].unique().sort().to_list()


def for_peers(table: Table, train: pl.DataFrame, test: pl.DataFrame, missing: str | None = None) -> tuple[Any, ...]:
    """Pandas frames with plain column names and the training rows' categories, and the target between them."""
    y = train[table.target]
    y = y.cast(pl.Enum(labels(table, train))).to_physical() if table.objective == "log_loss" else y
    frames = [frame.drop(table.target) for frame in (train, test)]
    texts = [name for name, dtype in frames[0].schema.items() if dtype == pl.String]
    if missing is None:
        enums = [pl.col(name).cast(pl.Enum(train[name].drop_nulls().unique().sort()), strict=False) for name in texts]
        frames = [frame.with_columns(enums) for frame in frames]
    else:
        frames = [frame.with_columns(pl.col(texts).fill_null(missing)) for frame in frames]
    names = {name: f"x{index}" for index, name in enumerate(frames[0].columns)}
    x, new = (frame.rename(names).with_columns(pl.col(pl.Boolean).cast(pl.Int8)).to_pandas() for frame in frames)
    return x, y.to_numpy(), new, [names[name] for name in texts]


def ours(table: Table, train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """This library."""
    options: dict[str, Any] = {"objective": "poisson"} if table.objective == "poisson" else {}
    model = gbm.Model(train.select(gbm.train(table.target, pl.all(), **options)).item())
    if table.objective != "log_loss":
        return test.select(gbm.predict(model)).to_series().to_numpy()
    return test.select(gbm.predict(model, label=label).alias(label) for label in labels(table, train)).to_numpy()


def with_lightgbm(table: Table, train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """LightGBM."""
    x, y, new, _ = for_peers(table, train, test)
    if table.objective == "log_loss":
        return lightgbm.LGBMClassifier(verbose=-1).fit(x, y).predict_proba(new)
    objective = "poisson" if table.objective == "poisson" else "regression"
    return lightgbm.LGBMRegressor(objective=objective, verbose=-1).fit(x, y).predict(new)


def with_xgboost(table: Table, train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """XGBoost."""
    x, y, new, _ = for_peers(table, train, test)
    if table.objective == "log_loss":
        return xgboost.XGBClassifier(enable_categorical=True).fit(x, y).predict_proba(new)
    objective = "count:poisson" if table.objective == "poisson" else "reg:squarederror"
    return xgboost.XGBRegressor(objective=objective, enable_categorical=True).fit(x, y).predict(new)


def with_catboost(table: Table, train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """CatBoost, which takes no NULL category."""
    x, y, new, texts = for_peers(table, train, test, missing="(missing)")
    quiet = {"cat_features": texts, "logging_level": "Silent", "allow_writing_files": False}
    if table.objective == "log_loss":
        return catboost.CatBoostClassifier(**quiet).fit(x, y).predict_proba(new)
    loss = "Poisson" if table.objective == "poisson" else "RMSE"
    return catboost.CatBoostRegressor(loss_function=loss, **quiet).fit(x, y).predict(new)


PEERS: dict[str, Contender] = {"LightGBM": with_lightgbm, "XGBoost": with_xgboost, "CatBoost": with_catboost}
