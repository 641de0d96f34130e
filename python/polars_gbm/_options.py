"""The types of each function's keyword options, for editors and type checkers.

The core declares the options and checks their values; a test holds these classes to that declaration.
`None` means the default. Any option may be an expression, which lets it differ between groups.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, SupportsBytes, TypeAlias, TypedDict

import polars as pl

Label: TypeAlias = str | bool | int | float
ModelSource: TypeAlias = str | pl.Expr | bytes | SupportsBytes
Effort: TypeAlias = Literal["fast", "normal", "best"]
Link: TypeAlias = Literal["identity", "log", "logit"]
Objective: TypeAlias = Literal[
    "squared_error",
    "absolute_error",
    "huber",
    "quantile",
    "poisson",
    "gamma",
    "tweedie",
    "log_loss",
    "hinge",
    "lambdarank",
    "cox",
]

_Given: TypeAlias = pl.Expr | None
# A string names a column.
_PerRow: TypeAlias = str | pl.Series | pl.Expr | None


class TrainOptions(TypedDict, total=False):
    """Options of `train` and `fit`."""

    objective: Objective | _Given
    loss: str | _Given
    link: Link | _Given
    quantile: float | Sequence[float] | _Given
    huber_delta: float | _Given
    tweedie_power: float | _Given
    labels: Sequence[Label] | _Given
    class_weight: Literal["balanced"] | Mapping[Any, float] | _Given
    base_score: float | _Given
    effort: Effort | _Given
    n_trees: int | _Given
    learning_rate: float | _Given
    max_leaves: int | _Given
    max_depth: int | _Given
    max_bins: int | _Given
    min_leaf_rows: int | _Given
    min_leaf_hessian: float | _Given
    min_gain: float | _Given
    l1: float | _Given
    l2: float | _Given
    row_sample: float | _Given
    feature_sample: float | _Given
    seed: int | _Given
    early_stopping: int | _Given
    validation_fraction: float | _Given
    metric: str | _Given
    refit: bool | _Given
    exclude: Sequence[str] | _Given
    categorical: Sequence[str] | _Given
    text: Sequence[str] | _Given
    monotone: Mapping[str, int] | _Given
    interactions: Sequence[Sequence[str]] | _Given
    init_model: ModelSource | None
    weight: float | _PerRow
    validation: _PerRow
    offset: float | _PerRow
    exposure: float | _PerRow
    event: bool | _PerRow
    group: _PerRow
    threads: int | _Given


class CrossValidateOptions(TrainOptions, total=False):
    """Options of `cross_validate`."""

    folds: int | _Given
    fold: _PerRow


class ScoreOptions(TypedDict, total=False):
    """Options of `classify` and `predict_proba`, which every function that scores rows shares."""

    n_trees: int | _Given
    offset: float | _PerRow
    exposure: float | _PerRow
    unseen: Literal["missing", "error"] | _Given


class ExplainOptions(ScoreOptions, total=False):
    """Options of `explain`."""

    label: Label | _Given
    quantile: float | _Given


class PredictOptions(ExplainOptions, total=False):
    """Options of `predict`."""

    raw: bool | _Given


class ReasonsOptions(TypedDict, total=False):
    """Options of `reasons`."""

    n_trees: int | _Given
    label: Label | _Given
    quantile: float | _Given
    unseen: Literal["missing", "error"] | _Given
    top: int | _Given
    direction: Literal["up", "down", "both"] | _Given


class IntervalOptions(TypedDict, total=False):
    """Options of `predict_interval`."""

    coverage: float | _Given
    unseen: Literal["missing", "error"] | _Given
    offset: float | _PerRow
    exposure: float | _PerRow


class SurvivalOptions(TypedDict, total=False):
    """Options of `predict_survival`."""

    at: float | _PerRow
    offset: float | _PerRow
    unseen: Literal["missing", "error"] | _Given


class MetricOptions(TypedDict, total=False):
    """Options of `metric`."""

    event: bool | _PerRow
    weight: float | _PerRow
    group: _PerRow
    threshold: float | _Given
    label: Label | _Given
    quantile: float | _Given
    tweedie_power: float | _Given


class EvaluateOptions(ScoreOptions, total=False):
    """Options of `evaluate`."""

    event: bool | _PerRow
    weight: float | _PerRow
    group: _PerRow
    threshold: float | _Given
    label: Label | _Given


class ExportOptions(TypedDict, total=False):
    """Options of `export`."""

    label: Label | _Given
    raw: bool | _Given


class ThresholdsOptions(TypedDict, total=False):
    """Options of `thresholds`."""

    weight: float | _PerRow
    label: Label | _Given
    points: int | _Given
    false_positive_cost: float | _Given
    false_negative_cost: float | _Given


class LiftOptions(TypedDict, total=False):
    """Options of `lift`."""

    weight: float | _PerRow
    label: Label | _Given
    bins: int | _Given


class DriversOptions(TypedDict, total=False):
    """Options of `drivers`."""

    weight: float | _PerRow
    label: Label | _Given
    quantile: float | _Given


class GridOptions(PredictOptions, total=False):
    """Options of `dependence`, but for the feature."""

    points: int | _Given
    weight: float | _PerRow


class DependenceOptions(GridOptions, total=False):
    """Options of `dependence`."""

    feature: str | _Given


class HashOptions(TypedDict, total=False):
    """Options of `hash`."""

    seed: int | _Given


class ForecastOptions(TypedDict, total=False):
    """Options of `forecast`."""

    horizon: int | _Given
    series: _PerRow | Sequence[str | pl.Expr]
    every: str | int | _Given
    season: int | Sequence[int] | _Given
    features: _PerRow | Sequence[str | pl.Expr]
    effort: Effort | _Given
    seed: int | _Given
    coverage: float | _Given
    threads: int | _Given


class BacktestOptions(ForecastOptions, total=False):
    """Options of `backtest`."""

    folds: int | _Given


class ThresholdsChartOptions(ThresholdsOptions, PredictOptions, total=False):
    """Options of the chart of thresholds, which predicts first."""


class LiftChartOptions(LiftOptions, PredictOptions, total=False):
    """Options of the chart of lift."""


class ReportOptions(ThresholdsChartOptions, LiftChartOptions, total=False):
    """Options of `Model.report`."""
