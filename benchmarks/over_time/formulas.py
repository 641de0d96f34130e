"""Losses written as formulas, against the built-in objectives and against LightGBM with a callback."""

from functools import partial
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import polars as pl

import polars_gbm as gbm

from ..timing import interleaved

EQUAL_WORK: dict[str, Any] = {
    "n_trees": 100,
    "learning_rate": 0.1,
    "max_leaves": 31,
    "row_sample": 1,
    "feature_sample": 1,
}
ASYMMETRIC = "CASE WHEN prediction < target THEN 3 ELSE 1 END * power(prediction - target, 2)"


class Case(NamedTuple):
    """A formula, and the built-in objective that has the same loss."""

    target: str
    formula: str
    link: str
    #: The options that select the built-in objective.
    objective: dict[str, Any]
    #: The metric that judges both.
    metric: str


CASES = {
    "squared": Case("number", "power(prediction - target, 2)", "identity", {}, "mse"),
    "absolute": Case("number", "abs(prediction - target)", "identity", {"objective": "absolute_error"}, "mae"),
    "pinball": Case(
        "number",
        "greatest(0.9 * (target - prediction), 0.1 * (prediction - target))",
        "identity",
        {"objective": "quantile", "quantile": 0.9},
        "pinball",
    ),
    "Poisson": Case(
        "count", "prediction - target * ln(prediction)", "log", {"objective": "poisson"}, "poisson_deviance"
    ),
    "log loss": Case(
        "flag",
        "-target * ln(prediction) - (1 - target) * ln(1 - prediction)",
        "logit",
        {"objective": "log_loss"},
        "log_loss",
    ),
}


def generated(rows: int, seed: int) -> tuple[pl.DataFrame, np.ndarray]:
    """Return twenty features, and a signal in which some of them interact."""
    x = np.random.default_rng(seed).normal(size=(rows, 20)).astype(np.float32)
    signal = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] / 2 + np.abs(x[:, 3]) + x[:, 4:12].sum(axis=1) / 5 - 0.8
    return pl.DataFrame(x), signal.astype(float)


def _table(rows: int, seed: int) -> pl.DataFrame:
    (features, signal), random = generated(rows, seed), np.random.default_rng(seed + 100)
    flag = (signal + random.logistic(size=rows) > 0).astype(float)
    return features.with_columns(
        number=signal + random.normal(size=rows), count=random.poisson(np.exp(signal / 2)), flag=flag
    )


def formulas(repeats: int) -> pl.DataFrame:
    """Return the seconds to train on 500,000 rows, and the loss on 200,000 other rows."""
    train, test, results = _table(500_000, 0), _table(200_000, 1), []
    names = train.columns[:20]
    fit = partial(gbm.fit, train, features=names, **EQUAL_WORK)
    for name, (target, formula, link, objective, metric) in CASES.items():
        formula_options: dict[str, Any] = {"loss": formula, "link": link}
        calls = {"formula": partial(fit, target, **formula_options), "other": partial(fit, target, **objective)}
        level: dict[str, Any] = {"quantile": objective.get("quantile")}
        losses = [
            test.select(gbm.metric(metric, target, gbm.predict(call()), **level)).item() for call in calls.values()
        ]
        results.append((name, "built in", *interleaved(calls, repeats).values(), *losses))

    def derivatives(scores: np.ndarray, rows: lightgbm.Dataset) -> tuple[np.ndarray, np.ndarray]:
        gaps = scores - np.asarray(rows.get_label())
        weights = np.where(gaps < 0, 6.0, 2.0)
        return weights * gaps, weights

    def callback() -> lightgbm.Booster:
        rows = lightgbm.Dataset(train[names].to_numpy(), train["number"].to_numpy())
        return lightgbm.train({"objective": derivatives, "num_leaves": 31, "verbose": -1}, rows, 100)

    ours = partial(fit, "number", loss=ASYMMETRIC)
    predictions = [np.asarray(ours().predict(test)), np.asarray(callback().predict(test[names].to_numpy()))]
    losses = [np.mean(np.where(gaps < 0, 3, 1) * gaps**2) for gaps in np.array(predictions) - test["number"].to_numpy()]
    results.append(
        ("asymmetric", "LightGBM", *interleaved({"formula": ours, "other": callback}, repeats).values(), *losses)
    )
    return pl.DataFrame(
        results, schema=["formula", "against", "seconds", "its seconds", "loss", "its loss"], orient="row"
    )
