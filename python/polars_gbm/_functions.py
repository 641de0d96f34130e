"""The expressions. `gbm.x` here is `gbm_x` in SQL, with the same arguments, options and results."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, TypeVar

import polars as pl

from polars_gbm._call import declaration, expression

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from polars_gbm._features import Features
    from polars_gbm._options import (
        CrossValidateOptions,
        DependenceOptions,
        DriversOptions,
        EvaluateOptions,
        ExplainOptions,
        ExportOptions,
        HashOptions,
        IntervalOptions,
        LiftOptions,
        MetricOptions,
        ModelSource,
        PredictOptions,
        ReasonsOptions,
        ScoreOptions,
        SurvivalOptions,
        ThresholdsOptions,
        TrainOptions,
    )

F = TypeVar("F", bound=Callable[..., object])


def lists_options(name: str) -> Callable[[F], F]:
    """Add the core's description of a function's options to a docstring, for `help`."""

    def extend(function: F) -> F:
        if function.__doc__:
            entries = [
                f"{option} : {spec['kind']}\n    {spec['description']} Default: {spec['default']}."
                for option, spec in declaration(name)["options"].items()
            ]
            heading = "\n\nOther Parameters\n----------------\n"
            function.__doc__ = inspect.cleandoc(function.__doc__) + heading + "\n".join(entries)
        return function

    return extend


@lists_options("train")
def train(target: str | pl.Expr, features: Features, **options: Unpack[TrainOptions]) -> pl.Expr:
    """Train a model on the rows of a frame or of each group. An aggregate, named `model`.

    The result is one Binary value, or null where no row is usable. `fit` does the same eagerly, with a progress bar.
    The models' notes are given as `ModelWarning`s when the query ends.

    Parameters
    ----------
    target
        What to predict. Booleans, text or only 0 and 1 give a classifier, and other numbers a regression.
    features
        A name, a selector, an aliased expression, or a list of them. A selector leaves out pandas' row index, the
        columns that the target, `weight`, `offset`, `exposure` or `event` reads, and those given bare as `validation`
        or `group`.

    Examples
    --------
    >>> diamonds.group_by("clarity").agg(gbm.train("price", ["carat", "cut"], n_trees=50))
    """
    return expression("train", options, target=target, features=features)


@lists_options("predict")
def predict(model: ModelSource, features: Features | None = None, **options: Unpack[PredictOptions]) -> pl.Expr:
    """Predict each row's value, or the probability of a class, as Float64.

    A classifier gives P(true), P(1) or P(Yes) where the other label is false, 0 or No. Any other needs `label`.

    Parameters
    ----------
    model
        A `Model`, its bytes, a column name or an expression. It may differ on every row.
    features
        Matched to the model's by name; extra ones are ignored. May be left out with a `Model` or bytes.

    Examples
    --------
    >>> diamonds.with_columns(estimate=gbm.predict(model))
    """
    return expression("predict", options, model=model, features=features)


@lists_options("classify")
def classify(model: ModelSource, features: Features | None = None, **options: Unpack[ScoreOptions]) -> pl.Expr:
    """Give each row's likeliest label, as text. The arguments are those of `predict`."""
    return expression("classify", options, model=model, features=features)


@lists_options("predict_proba")
def predict_proba(model: ModelSource, features: Features | None = None, **options: Unpack[ScoreOptions]) -> pl.Expr:
    """Give each row a list of `{label, probability}`. The arguments are those of `predict`."""
    return expression("predict_proba", options, model=model, features=features)


@lists_options("predict_interval")
def predict_interval(
    model: ModelSource, features: Features | None = None, **options: Unpack[IntervalOptions]
) -> pl.Expr:
    """Give each row a conformal interval `{lower, upper}`. The arguments are those of `predict`.

    The model must have had a holdout. The coverage holds on average over rows that are drawn as the holdout's were.
    """
    return expression("predict_interval", options, model=model, features=features)


@lists_options("predict_survival")
def predict_survival(
    model: ModelSource, features: Features | None = None, **options: Unpack[SurvivalOptions]
) -> pl.Expr:
    """Give a Cox model's probability that each row has had no event by the time `at`, a number or a column.

    The arguments are those of `predict`, which gives the hazard ratio.
    """
    return expression("predict_survival", options, model=model, features=features)


@lists_options("explain")
def explain(model: ModelSource, features: Features | None = None, **options: Unpack[ExplainOptions]) -> pl.Expr:
    """Give each row's SHAP values as `{baseline, contributions: list of {feature, contribution}}`.

    The baseline and the contributions sum to the raw score. The arguments are those of `predict`.
    `Model.explain` gives a column per feature instead.
    """
    return expression("explain", options, model=model, features=features)


@lists_options("reasons")
def reasons(model: ModelSource, features: Features | None = None, **options: Unpack[ReasonsOptions]) -> pl.Expr:
    """Give each row a list of `{feature, value, contribution}`, strongest first.

    The arguments are those of `predict`.
    """
    return expression("reasons", options, model=model, features=features)


@lists_options("metric")
def metric(
    name: str | pl.Expr, target: str | pl.Expr, prediction: str | pl.Expr, **options: Unpack[MetricOptions]
) -> pl.Expr:
    """Score predictions from any source. An aggregate: Float64, or null where the metric is undefined.

    Parameters
    ----------
    name
        One of mse, rmse, mae, mape, r2, pinball, poisson_deviance, gamma_deviance, tweedie_deviance, log_loss,
        brier, auc, average_precision, accuracy, precision, recall, f1, ndcg, concordance.
    target
        The true values.
    prediction
        Values, probabilities of one class, or the result of `predict_proba`.

    Examples
    --------
    >>> diamonds.group_by("cut").agg(rmse=gbm.metric("rmse", "price", gbm.predict(model)))
    """
    return expression("metric", options, name=name, target=target, prediction=prediction)


@lists_options("evaluate")
def evaluate(
    model: ModelSource, target: str | pl.Expr, features: Features | None = None, **options: Unpack[EvaluateOptions]
) -> pl.Expr:
    """Score a model by every metric that suits it. An aggregate: a list of `{metric, value}`.

    `model` and `features` are as in `predict`.
    """
    return expression("evaluate", options, model=model, target=target, features=features)


@lists_options("cross_validate")
def cross_validate(target: str | pl.Expr, features: Features, **options: Unpack[CrossValidateOptions]) -> pl.Expr:
    """Train and score once for each fold. An aggregate: a list of `{fold, metric, value}`.

    The arguments are those of `train`. Folds are stratified for classifiers and keep each `group` whole.
    """
    return expression("cross_validate", options, target=target, features=features)


@lists_options("thresholds")
def thresholds(target: str | pl.Expr, prediction: str | pl.Expr, **options: Unpack[ThresholdsOptions]) -> pl.Expr:
    """Tabulate the decisions at a range of thresholds, the highest first. An aggregate: a list of structs.

    Their fields are `threshold`, `true_positives`, `false_positives`, `false_negatives`, `true_negatives`,
    `precision`, `recall` and `cost`. A row gets the label from the threshold upward. The cheapest is always listed.

    Examples
    --------
    >>> scored.select(gbm.thresholds("churn", "risk", false_negative_cost=5).explode().struct.unnest()).sort("cost")
    """
    return expression("thresholds", options, target=target, prediction=prediction)


@lists_options("lift")
def lift(target: str | pl.Expr, prediction: str | pl.Expr, **options: Unpack[LiftOptions]) -> pl.Expr:
    """Tabulate gains and calibration in bins of equal size, the highest predictions first. An aggregate.

    It gives a list of `{bin, rows, mean_prediction, mean_target, lift, captured}`. `captured` is the share of the
    target's total that lies in this bin and those before it.
    """
    return expression("lift", options, target=target, prediction=prediction)


@lists_options("drivers")
def drivers(model: ModelSource, features: Features | None = None, **options: Unpack[DriversOptions]) -> pl.Expr:
    """Give each feature's mean absolute SHAP value. An aggregate: a list of `{feature, effect, share}`, largest first.

    The arguments are those of `predict`.
    """
    return expression("drivers", options, model=model, features=features)


@lists_options("dependence")
def dependence(model: ModelSource, features: Features | None = None, **options: Unpack[DependenceOptions]) -> pl.Expr:
    """Give the mean prediction as one `feature` is set to each of its values in turn. An aggregate.

    It gives a list of `{value, number, prediction, rows}`. The arguments are those of `predict`.

    Examples
    --------
    >>> diamonds.select(gbm.dependence(model, feature="carat").explode().struct.unnest())
    """
    return expression("dependence", options, model=model, features=features)


def drift(model: ModelSource, features: Features | None = None) -> pl.Expr:
    """Compare the rows with those of training. An aggregate: a list with an entry for each feature, the worst first.

    Its fields are `feature`, `psi` (the population stability index), and four shares of the rows: `missing`,
    `trained_missing`, `unseen` and `out_of_range`. The arguments are those of `predict`.
    """
    return expression("drift", {}, model=model, features=features)


@lists_options("hash")
def hash(key: str | pl.Expr, **options: Unpack[HashOptions]) -> pl.Expr:
    """Give a Float64 from 0 up to 1 that depends on the key's value alone, in every engine and release.

    A null key gives null. For several columns, pass `pl.struct` of them.

    Examples
    --------
    >>> test = customers.filter(gbm.hash("customer") < 0.2)
    """
    return expression("hash", options, key=key)


def summary(model: ModelSource) -> pl.Expr:
    """Describe a model as a struct.

    Its fields are `objective`, `n_trees`, `features`, `labels`, `rows`, `skipped_rows`, `train_loss`,
    `validation_loss`, `options` (JSON text of what training chose) and `notes`.
    """
    return expression("summary", {}, model=model)


def history(model: ModelSource) -> pl.Expr:
    """Give a model's list of `{round, train_loss, validation_loss}`."""
    return expression("history", {}, model=model)


def importance(model: ModelSource) -> pl.Expr:
    """Give a model's list of `{feature, gain, splits, cover}`, largest gain first."""
    return expression("importance", {}, model=model)


def trees(model: ModelSource) -> pl.Expr:
    """Give a model's nodes as a list of structs.

    Their fields are `tree`, `output`, `node`, `left`, `right`, `feature`, `threshold`, `categories`, `missing_left`,
    `value`, `gain` and `cover`.
    """
    return expression("trees", {}, model=model)


@lists_options("export")
def export(
    model: ModelSource, format: Literal["lightgbm", "sql"] | pl.Expr, **options: Unpack[ExportOptions]
) -> pl.Expr:
    """Write a model as LightGBM's text format, or as one portable SQL expression."""
    return expression("export", options, model=model, format=format)
