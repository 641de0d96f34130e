"""Gradient boosting as Polars expressions.

Training is an aggregate, a model is one binary value, and prediction is an expression::

    import polars_gbm as gbm

    model = gbm.fit(diamonds, "price", ["carat", "cut", "color"])
    stock.with_columns(estimate=gbm.predict(model))

    models = diamonds.group_by("clarity").agg(gbm.train("price", ["carat", "cut", "color"]))
"""

from polars_gbm import _native
from polars_gbm._fit import fit
from polars_gbm._forecast import anomalies, backtest, backtest_rows, forecast
from polars_gbm._forecast_plots import plot_anomalies, plot_backtest, plot_forecast
from polars_gbm._functions import (
    classify,
    cross_validate,
    dependence,
    drift,
    drivers,
    evaluate,
    explain,
    export,
    hash,
    history,
    importance,
    lift,
    metric,
    predict,
    predict_interval,
    predict_proba,
    predict_survival,
    reasons,
    summary,
    thresholds,
    train,
    trees,
)
from polars_gbm._model import Model
from polars_gbm._warnings import ModelWarning

__version__: str = _native.VERSION

__all__ = [
    "Model",
    "ModelWarning",
    "anomalies",
    "backtest",
    "backtest_rows",
    "classify",
    "cross_validate",
    "dependence",
    "drift",
    "drivers",
    "evaluate",
    "explain",
    "export",
    "fit",
    "forecast",
    "hash",
    "history",
    "importance",
    "lift",
    "metric",
    "plot_anomalies",
    "plot_backtest",
    "plot_forecast",
    "predict",
    "predict_interval",
    "predict_proba",
    "predict_survival",
    "reasons",
    "summary",
    "thresholds",
    "train",
    "trees",
]
