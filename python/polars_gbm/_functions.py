"""The Polars expressions. `gbm.x` here is `gbm_x` in SQL, with the same arguments, options and results."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import polars as pl

from polars_gbm._call import make_expression
from polars_gbm._docstrings import document_options

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from polars_gbm._argument_types import ModelSource
    from polars_gbm._features import Features
    from polars_gbm._options import (
        ClassifyOptions,
        CrossValidateOptions,
        DependenceOptions,
        DriversOptions,
        EvaluateOptions,
        ExplainOptions,
        ExportOptions,
        HashOptions,
        LiftOptions,
        MetricOptions,
        PredictIntervalOptions,
        PredictOptions,
        PredictProbaOptions,
        PredictSurvivalOptions,
        ReasonsOptions,
        ThresholdsOptions,
        TrainOptions,
    )


@document_options("train")
def train(target: str | pl.Expr, features: Features, **options: Unpack[TrainOptions]) -> pl.Expr:
    """Return an aggregate that trains a model on the rows of a frame, or of each group.

    The result is a Binary value named `model`, or null if no row is usable. Notes on the models are issued as
    `ModelWarning`s when the query ends. To train a single model eagerly, with a progress bar, use `fit`.

    Parameters
    ----------
    target
        The column to predict. Booleans, text, or only 0 and 1 train a classifier. Other numbers train a regression.
    features
        A column name, a selector, an aliased expression, or a list of them. A selector skips pandas' row index, any
        column that the target, `weight`, `offset`, `exposure` or `event` reads, and a plain column that is passed as
        `validation` or `group`.

    Examples
    --------
    >>> diamonds.group_by("clarity").agg(gbm.train("price", ["carat", "cut"], n_trees=50))
    """
    return make_expression("train", options, target=target, features=features)


@document_options("predict")
def predict(model: ModelSource, features: Features | None = None, **options: Unpack[PredictOptions]) -> pl.Expr:
    """Return each row's predicted value, or its probability of one label, as Float64.

    For the labels true/false, 1/0 or yes/no, the probability is that of true, 1 or yes. With other labels, pass the
    option `label`.

    Parameters
    ----------
    model
        A `Model`, its bytes, a column name or an expression. A column may hold a different model on each row.
    features
        The columns to score, matched to the model's features by name. Extra columns are ignored. If `model` is a
        `Model` or bytes, they default to the model's features.

    Examples
    --------
    >>> diamonds.with_columns(estimate=gbm.predict(model))
    """
    return make_expression("predict", options, model=model, features=features)


@document_options("classify")
def classify(model: ModelSource, features: Features | None = None, **options: Unpack[ClassifyOptions]) -> pl.Expr:
    """Return each row's most likely label, as text.

    `model` and `features` are as in `predict`.

    Examples
    --------
    >>> diamonds.with_columns(likely_cut=gbm.classify(model))
    """
    return make_expression("classify", options, model=model, features=features)


@document_options("predict_proba")
def predict_proba(
    model: ModelSource, features: Features | None = None, **options: Unpack[PredictProbaOptions]
) -> pl.Expr:
    """Return each row's probability of every label, as a list of `{label, probability}`.

    `model` and `features` are as in `predict`.
    """
    return make_expression("predict_proba", options, model=model, features=features)


@document_options("predict_interval")
def predict_interval(
    model: ModelSource, features: Features | None = None, **options: Unpack[PredictIntervalOptions]
) -> pl.Expr:
    """Return each row's conformal prediction interval, as a struct `{lower, upper}`.

    The model must have been trained with a validation set. The coverage holds on average, over rows from the same
    distribution as that set. `model` and `features` are as in `predict`.

    Examples
    --------
    >>> diamonds.with_columns(gbm.predict_interval(model, coverage=0.8).struct.unnest())
    """
    return make_expression("predict_interval", options, model=model, features=features)


@document_options("predict_survival")
def predict_survival(
    model: ModelSource, features: Features | None = None, **options: Unpack[PredictSurvivalOptions]
) -> pl.Expr:
    """Return each row's probability of having had no event by the time `at`, according to a Cox model.

    `at` is a number or a column. `model` and `features` are as in `predict`, which returns the hazard ratio.

    Examples
    --------
    >>> patients.with_columns(five_years=gbm.predict_survival(model, at=5 * 365))
    """
    return make_expression("predict_survival", options, model=model, features=features)


@document_options("explain")
def explain(model: ModelSource, features: Features | None = None, **options: Unpack[ExplainOptions]) -> pl.Expr:
    """Return each row's SHAP values, as a struct `{baseline, contributions: list of {feature, contribution}}`.

    The baseline and the contributions add up to the raw score. `model` and `features` are as in `predict`.
    For a table with one column per feature, use `Model.explain`.
    """
    return make_expression("explain", options, model=model, features=features)


@document_options("reasons")
def reasons(model: ModelSource, features: Features | None = None, **options: Unpack[ReasonsOptions]) -> pl.Expr:
    """Return the features that moved each row's score most, as a list of `{feature, value, contribution}`.

    The strongest comes first. `model` and `features` are as in `predict`.

    Examples
    --------
    >>> customers.with_columns(why=gbm.reasons(model, top=2, direction="up"))
    """
    return make_expression("reasons", options, model=model, features=features)


@document_options("metric")
def metric(
    name: str | pl.Expr, target: str | pl.Expr, prediction: str | pl.Expr, **options: Unpack[MetricOptions]
) -> pl.Expr:
    """Return an aggregate that computes a metric of predictions from any source.

    The result is Float64, or null where the metric is undefined.

    Parameters
    ----------
    name
        One of mse, rmse, mae, mape, r2, pinball, poisson_deviance, gamma_deviance, tweedie_deviance, log_loss,
        brier, auc, average_precision, accuracy, precision, recall, f1, ndcg, concordance.
    target
        The true values.
    prediction
        Predicted values, probabilities of one label, or the result of `predict_proba`.

    Examples
    --------
    >>> diamonds.group_by("cut").agg(rmse=gbm.metric("rmse", "price", gbm.predict(model)))
    """
    return make_expression("metric", options, name=name, target=target, prediction=prediction)


@document_options("evaluate")
def evaluate(
    model: ModelSource, target: str | pl.Expr, features: Features | None = None, **options: Unpack[EvaluateOptions]
) -> pl.Expr:
    """Return an aggregate that computes every metric that suits a model, as a list of `{metric, value}`.

    `target` holds the true values. `model` and `features` are as in `predict`.

    Examples
    --------
    >>> test.select(gbm.evaluate(model, "price").explode().struct.unnest())
    """
    return make_expression("evaluate", options, model=model, target=target, features=features)


@document_options("cross_validate")
def cross_validate(target: str | pl.Expr, features: Features, **options: Unpack[CrossValidateOptions]) -> pl.Expr:
    """Return an aggregate that trains and evaluates a model for each fold, as a list of `{fold, metric, value}`.

    `target` and `features` are as in `train`. A classifier's folds are stratified by label, and the rows of one
    `group` share a fold.

    Examples
    --------
    >>> diamonds.select(gbm.cross_validate("price", ["carat", "cut"], folds=3).explode().struct.unnest())
    """
    return make_expression("cross_validate", options, target=target, features=features)


@document_options("thresholds")
def thresholds(target: str | pl.Expr, prediction: str | pl.Expr, **options: Unpack[ThresholdsOptions]) -> pl.Expr:
    """Return an aggregate that computes the confusion matrix and the cost at a range of decision thresholds.

    The result is a list of `{threshold, true_positives, false_positives, false_negatives, true_negatives, precision,
    recall, cost}`, highest threshold first. It always includes the threshold with the lowest cost.

    Parameters
    ----------
    target
        The true labels.
    prediction
        Probabilities or scores. A row is classified as positive if its prediction is at or above the threshold.

    Examples
    --------
    >>> scored.select(gbm.thresholds("churn", "risk", false_negative_cost=5).explode().struct.unnest()).sort("cost")
    """
    return make_expression("thresholds", options, target=target, prediction=prediction)


@document_options("lift")
def lift(target: str | pl.Expr, prediction: str | pl.Expr, **options: Unpack[LiftOptions]) -> pl.Expr:
    """Return an aggregate that computes lift, gains and calibration in equal-sized bins of the predictions.

    The result is a list of `{bin, rows, mean_prediction, mean_target, lift, captured}`, highest predictions first.
    `captured` is the fraction of the target's total that lies in this bin and the bins before it.

    Examples
    --------
    >>> scored.select(gbm.lift("churn", "risk").explode().struct.unnest())
    """
    return make_expression("lift", options, target=target, prediction=prediction)


@document_options("drivers")
def drivers(model: ModelSource, features: Features | None = None, **options: Unpack[DriversOptions]) -> pl.Expr:
    """Return an aggregate that computes each feature's mean absolute SHAP value.

    The result is a list of `{feature, effect, share}`, largest first. `model` and `features` are as in `predict`.
    """
    return make_expression("drivers", options, model=model, features=features)


@document_options("dependence")
def dependence(model: ModelSource, features: Features | None = None, **options: Unpack[DependenceOptions]) -> pl.Expr:
    """Return an aggregate that computes partial dependence: the mean prediction as `feature` takes each value in turn.

    The result is a list of `{value, number, prediction, rows}`. `model` and `features` are as in `predict`.

    Examples
    --------
    >>> diamonds.select(gbm.dependence(model, feature="carat").explode().struct.unnest())
    """
    return make_expression("dependence", options, model=model, features=features)


def drift(model: ModelSource, features: Features | None = None) -> pl.Expr:
    """Return an aggregate that compares each feature's distribution with its distribution in training.

    The result is a list with a struct for each feature, largest change first. Its fields are `feature`, `psi` (the
    population stability index), and four fractions of rows: `missing`, `trained_missing`, `unseen` and `out_of_range`.
    `model` and `features` are as in `predict`.
    """
    return make_expression("drift", {}, model=model, features=features)


@document_options("hash")
def hash(key: str | pl.Expr, **options: Unpack[HashOptions]) -> pl.Expr:
    """Return a stable hash of each key, as a Float64 that is at least 0 and below 1.

    A key has the same hash in every engine and release, which makes a train/test split repeatable. A null key gives
    null. To hash several columns, pass a `pl.struct` of them.

    Examples
    --------
    >>> test = customers.filter(gbm.hash("customer") < 0.2)
    """
    return make_expression("hash", options, key=key)


def summary(model: ModelSource) -> pl.Expr:
    """Return a struct that describes a model.

    Its fields are `objective`, `n_trees`, `features`, `labels`, `rows`, `skipped_rows`, `train_loss`,
    `validation_loss`, `options` (the options that training used, as JSON text), `notes`, `target` (the target's
    name, if it has one), `holdout` (a sentence on which rows were held out, and why), `baseline_loss` (the loss of
    a constant prediction on those rows), `bytes` (the size of the stored model) and `members` (the `name`, `weight`
    and `stored_rows` of each member of a hybrid model that is not a tree).

    Examples
    --------
    >>> models.with_columns(gbm.summary("model").struct.field("n_trees", "validation_loss"))
    """
    return make_expression("summary", {}, model=model)


def history(model: ModelSource) -> pl.Expr:
    """Return a model's loss after each round, as a list of `{round, train_loss, validation_loss}`."""
    return make_expression("history", {}, model=model)


def importance(model: ModelSource) -> pl.Expr:
    """Return a model's feature importances, as a list of `{feature, gain, splits, cover}`, largest gain first."""
    return make_expression("importance", {}, model=model)


def trees(model: ModelSource) -> pl.Expr:
    """Return every node of a model's trees, as a list of structs.

    Their fields are `tree`, `output`, `node`, `left`, `right`, `feature`, `threshold`, `categories`, `missing_left`,
    `value`, `gain` and `cover`.
    """
    return make_expression("trees", {}, model=model)


@document_options("export")
def export(
    model: ModelSource, format: Literal["lightgbm", "sql"] | pl.Expr, **options: Unpack[ExportOptions]
) -> pl.Expr:
    """Return a model as text: LightGBM's model format for `"lightgbm"`, or one portable SQL expression for `"sql"`."""
    return make_expression("export", options, model=model, format=format)
