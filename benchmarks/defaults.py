"""Each library with no option but the objective. A classifier gives a probability for each label, in order."""

from collections.abc import Callable
from typing import Any

import catboost
import chimeraboost
import lightgbm
import numpy as np
import polars as pl
from sklearn.model_selection import KFold, StratifiedKFold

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


def ours(table: Table, train: pl.DataFrame, test: pl.DataFrame, notes: set[str], **options: Any) -> Any:
    """This library. It adds the model's notes to `notes`."""
    options |= {"objective": "poisson"} if table.objective == "poisson" else {}
    model = gbm.Model(train.select(gbm.train(table.target, pl.all(), **options)).item())
    notes.update(model.summary()["notes"])
    if table.objective != "log_loss":
        return test.select(gbm.predict(model)).to_series().to_numpy()
    return test.select(gbm.predict(model, label=label).alias(label) for label in labels(table, train)).to_numpy()


def with_bagged_lightgbm(table: Table, train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """The mean of five LightGBM models, each stopped early on its own fold."""
    x, y, new, _ = for_peers(table, train, test)
    shared = {"n_estimators": 1000, "subsample": 0.75, "subsample_freq": 1, "colsample_bynode": 0.5, "verbose": -1}
    is_classifier = table.objective == "log_loss"
    model: Any = lightgbm.LGBMClassifier(learning_rate=0.04, num_leaves=50, min_child_samples=40)
    if not is_classifier:
        objective = "poisson" if table.objective == "poisson" else "regression"
        model = lightgbm.LGBMRegressor(objective=objective, learning_rate=0.05, num_leaves=100, min_child_samples=3)
    model.set_params(**shared)
    predictions = []
    for fit, held in (StratifiedKFold if is_classifier else KFold)(5, shuffle=True, random_state=0).split(x, y):
        stopping = lightgbm.early_stopping(50, verbose=False)
        model.fit(x.iloc[fit], y[fit], eval_set=[(x.iloc[held], y[held])], callbacks=[stopping])
        predictions.append(model.predict_proba(new) if is_classifier else model.predict(new))
    return np.mean(predictions, axis=0)


def with_chimeraboost(table: Table, train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """Chimeraboost."""
    x, y, new, texts = for_peers(table, train, test, missing="(missing)")
    categorical = [x.columns.get_loc(name) for name in texts] or None
    if table.objective == "log_loss":
        model = chimeraboost.ChimeraBoostClassifier(random_state=0)
        return model.fit(x, y, cat_features=categorical).predict_proba(new)
    model = chimeraboost.ChimeraBoostRegressor(
        loss="Poisson" if table.objective == "poisson" else "RMSE", random_state=0
    )
    return model.fit(x, y, cat_features=categorical).predict(new)


def with_catboost(table: Table, train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """CatBoost, which takes no NULL category."""
    x, y, new, texts = for_peers(table, train, test, missing="(missing)")
    quiet = {"cat_features": texts, "logging_level": "Silent", "allow_writing_files": False}
    if table.objective == "log_loss":
        return catboost.CatBoostClassifier(**quiet).fit(x, y).predict_proba(new)
    loss = "Poisson" if table.objective == "poisson" else "RMSE"
    return catboost.CatBoostRegressor(loss_function=loss, **quiet).fit(x, y).predict(new)


RIVALS: dict[str, Contender] = {
    "CatBoost": with_catboost,
    "chimeraboost": with_chimeraboost,
    "bagged LightGBM": with_bagged_lightgbm,
}
