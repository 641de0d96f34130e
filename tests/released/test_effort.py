"""The option `effort`."""

import json

import polars as pl
import pytest

import polars_gbm as gbm
from polars_gbm.sklearn import GBMClassifier, GBMRegressor
from tests.released import programs

TRAIN, FEATURES = programs.training_rows(), ["a", "b", "k"]


@pytest.mark.parametrize("effort", ["fast", "normal", "best"])
def test_effort(effort):
    model = gbm.fit(TRAIN, "y", FEATURES, effort=effort)
    assert json.loads(model.summary()["options"])["effort"] == effort
    assert TRAIN.select(gbm.train("y", FEATURES, effort=effort)).item() == model.to_bytes()
    scores = TRAIN.select(gbm.cross_validate("y", FEATURES, effort=effort, folds=2)).item().struct.unnest()
    assert scores.filter(pl.col("metric") == "r2")["value"].min() > 0.6
    for estimator, y in [(GBMRegressor, TRAIN["y"]), (GBMClassifier, TRAIN["y"] > TRAIN["y"].median())]:
        fitted = estimator(effort=effort).fit(TRAIN.select(FEATURES), y)
        assert json.loads(fitted.model_.summary()["options"])["effort"] == effort
