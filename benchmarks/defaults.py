"""Trains and predicts with each library, setting only the objective. Probabilities are in label order."""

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

#: A function that takes the table, the training rows and the test rows, and returns predictions for the test rows.
Contender = Callable[[Table, pl.DataFrame, pl.DataFrame], Any]


def labels(table: Table, train: pl.DataFrame) -> list[str]:
    """Return a classifier's labels, sorted."""
    return train[table.target].unique().sort().to_list()


def to_pandas_split(
    table: Table, train: pl.DataFrame, test: pl.DataFrame, missing: str | None = None
) -> tuple[Any, ...]:
    """Return the training features, the target, the test features and the names of the text columns.

    The features are pandas frames with simple column names. Text columns get the training rows' categories, or stay
    text with their nulls replaced if `missing` is given.
    """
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
    x, x_test = (frame.rename(names).with_columns(pl.col(pl.Boolean).cast(pl.Int8)).to_pandas() for frame in frames)
    return x, y.to_numpy(), x_test, [names[name] for name in texts]


def ours(table: Table, train: pl.DataFrame, test: pl.DataFrame, notes: set[str], **options: Any) -> Any:
    """Predict with this library, and add the model's notes to `notes`."""
    model = train_ours(table, train, **options)
    notes.update(model.summary()["notes"])
    return predict_ours(model, table, train, test)


def train_ours(table: Table, train: pl.DataFrame, **options: Any) -> gbm.Model:
    """Train this library's model."""
    options |= {"objective": "poisson"} if table.objective == "poisson" else {}
    return gbm.Model(train.select(gbm.train(table.target, pl.all(), **options)).item())


def predict_ours(model: gbm.Model, table: Table, train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """Return the model's predictions for the test rows."""
    if table.objective != "log_loss":
        return test.select(gbm.predict(model)).to_series().to_numpy()
    return test.select(gbm.predict(model, label=label).alias(label) for label in labels(table, train)).to_numpy()


def with_bagged_lightgbm(table: Table, train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """Predict with the mean of five LightGBM models, each stopped early on a different fold."""
    x, y, x_test, _ = to_pandas_split(table, train, test)
    shared = {"n_estimators": 1000, "subsample": 0.75, "subsample_freq": 1, "colsample_bynode": 0.5, "verbose": -1}
    is_classifier = table.objective == "log_loss"
    model: Any = lightgbm.LGBMClassifier(learning_rate=0.04, num_leaves=50, min_child_samples=40)
    if not is_classifier:
        objective = "poisson" if table.objective == "poisson" else "regression"
        model = lightgbm.LGBMRegressor(objective=objective, learning_rate=0.05, num_leaves=100, min_child_samples=3)
    model.set_params(**shared)
    predictions = []
    for training, validation in (StratifiedKFold if is_classifier else KFold)(5, shuffle=True, random_state=0).split(
        x, y
    ):
        stopping = lightgbm.early_stopping(50, verbose=False)
        model.fit(x.iloc[training], y[training], eval_set=[(x.iloc[validation], y[validation])], callbacks=[stopping])
        predictions.append(model.predict_proba(x_test) if is_classifier else model.predict(x_test))
    return np.mean(predictions, axis=0)


def with_chimeraboost(table: Table, train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """Predict with chimeraboost."""
    x, y, x_test, texts = to_pandas_split(table, train, test, missing="(missing)")
    categorical = [x.columns.get_loc(name) for name in texts] or None
    if table.objective == "log_loss":
        model = chimeraboost.ChimeraBoostClassifier(random_state=0)
        return model.fit(x, y, cat_features=categorical).predict_proba(x_test)
    model = chimeraboost.ChimeraBoostRegressor(
        loss="Poisson" if table.objective == "poisson" else "RMSE", random_state=0
    )
    return model.fit(x, y, cat_features=categorical).predict(x_test)


def with_catboost(table: Table, train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """Predict with CatBoost, which does not accept null categories."""
    x, y, x_test, texts = to_pandas_split(table, train, test, missing="(missing)")
    quiet = {"cat_features": texts, "logging_level": "Silent", "allow_writing_files": False}
    if table.objective == "log_loss":
        return catboost.CatBoostClassifier(**quiet).fit(x, y).predict_proba(x_test)
    loss = "Poisson" if table.objective == "poisson" else "RMSE"
    return catboost.CatBoostRegressor(loss_function=loss, **quiet).fit(x, y).predict(x_test)


def with_realmlp(table: Table, train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """Predict with RealMLP's tuned defaults. It takes no missing numbers, so they get the median and a flag."""
    import pytabkit  # It brings PyTorch, so it is installed only to record the rivals.

    x, y, x_test, texts = to_pandas_split(table, train, test, missing="(missing)")
    for name in x.columns.difference(texts):
        median, has_missing = x[name].median(), x[name].isna().any()
        for frame in (x, x_test):
            if has_missing:
                frame[f"{name} is missing"] = frame[name].isna().astype(float)
            frame[name] = frame[name].fillna(median).astype(float)
    settings = {"device": "cpu", "random_state": 0, "n_threads": 1}
    if table.objective == "log_loss":
        # Its defaults aim at the error rate. Its authors advise these two settings for the log loss.
        classifier = pytabkit.RealMLP_TD_Classifier(val_metric_name="cross_entropy", use_ls=False, **settings)
        return classifier.fit(x, y, cat_col_names=texts).predict_proba(x_test)
    predictions = pytabkit.RealMLP_TD_Regressor(**settings).fit(x, y, cat_col_names=texts).predict(x_test)
    # It has no loss for counts, whose predictions must be above 0.
    return np.maximum(predictions, y.mean() / 10) if table.objective == "poisson" else predictions


RIVALS: dict[str, Contender] = {
    "CatBoost": with_catboost,
    "chimeraboost": with_chimeraboost,
    "bagged LightGBM": with_bagged_lightgbm,
}
