"""Computes the tables behind the charts that take a frame of rows."""

from __future__ import annotations

from collections.abc import Mapping

import polars as pl
import polars.selectors as cs

from polars_gbm import _descriptions
from polars_gbm._call import declaration, make_expression, unwrap_plugin_errors
from polars_gbm._frames import Frame, to_lazy

_MAX_VALUE_CHARACTERS = 60


def sample(frame: Frame, rows: int) -> pl.DataFrame:
    """Return a random sample of at most `rows` rows."""
    whole = to_lazy(frame).collect()
    if whole.is_empty():
        raise ValueError("the frame has no rows to draw")
    return whole.sample(min(rows, whole.height), seed=0)


def aggregate_table(function: str, model: bytes, rows: pl.LazyFrame, options: Mapping[str, object]) -> pl.DataFrame:
    """Run an aggregate that takes a model and its features, and return its result as a table."""
    return collect_table(rows, make_expression(function, options, model=model, features=None))


def prediction_table(
    function: str, model: bytes, rows: pl.LazyFrame, target: str | pl.Expr, options: Mapping[str, object]
) -> pl.DataFrame:
    """Predict the rows, run an aggregate on the target and those predictions, and return its result as a table.

    Each option goes to whichever of the two functions takes it. The aggregate gets any unknown option, and refuses it.
    """
    predict_takes, aggregate_takes = declaration("predict")["options"], declaration(function)["options"]
    predict_options = {name: value for name, value in options.items() if name in predict_takes}
    aggregate_options = {
        name: value for name, value in options.items() if name in aggregate_takes or name not in predict_takes
    }
    predicted = make_expression("predict", predict_options, model=model, features=None)
    return collect_table(rows, make_expression(function, aggregate_options, target=target, prediction=predicted))


@unwrap_plugin_errors()
def collect_table(rows: pl.LazyFrame, aggregate: pl.Expr) -> pl.DataFrame:
    """Run an aggregate, and return its list of structs as a table."""
    entries: pl.Series | None = rows.select(aggregate).collect().item()
    if entries is None:
        raise ValueError("the frame has no rows to draw, or none with the label")
    return entries.struct.unnest()


def dependence(
    model: bytes, rows: pl.LazyFrame, feature: str, options: Mapping[str, object]
) -> tuple[pl.DataFrame, str, str]:
    """Return a partial dependence table of `value`, `mean` and `rows`, the feature, and its values' Vega-Lite type."""
    grid = aggregate_table("dependence", model, rows, {**options, "feature": feature}).rename({"prediction": "mean"})
    dtype = rows.select(_descriptions.feature_columns(model, rows, None)[feature]).collect_schema().dtypes()[0]
    if grid["number"].is_null().all() or dtype == pl.Boolean:
        return grid.drop("number"), feature, "N"
    grid = grid.filter(pl.col("number").is_finite().fill_null(True))
    is_dated = dtype in (pl.Date, pl.Datetime)
    # The core gives times in seconds. Vega-Lite needs milliseconds for a date, and a time of day is shown in hours.
    if is_dated:
        factor: float = 1000
    elif dtype == pl.Time:
        factor = 1 / 3600
    else:
        factor = 1
    values = pl.col("number") * factor
    return grid.with_columns(value=values).drop("number"), feature, "T" if is_dated else "Q"


def swarm(model: bytes, rows: pl.DataFrame, top: int, options: Mapping[str, object]) -> pl.DataFrame:
    """Return a point for each row and `top` feature, with its `contribution`, vertical `spread` and value's `rank`.

    A rank is between 0 and 1, or -1 for a category or a missing value.
    """
    if top < 1:
        raise ValueError(f"top must be 1 or more, but it is {top}")
    contributions = _descriptions.shap_table(model, rows.lazy(), None, options)
    columns = _descriptions.feature_columns(model, rows.lazy(), None)
    categories = _categorical_features(model)
    points = []
    for shap_values in sorted(contributions, key=lambda shap_values: shap_values.abs().sum(), reverse=True)[:top]:
        values = rows.select(columns[shap_values.name]).to_series()
        ordered = values.dtype == pl.Boolean or (_is_ordered(values) and shap_values.name not in categories)
        numbers = values.to_physical().cast(pl.Float64).fill_nan(None) if ordered else values.clear(len(values))
        rank = ((numbers.rank() - 0.5) / max(numbers.count(), 1)).fill_null(-1)
        table = {
            "feature": shap_values.name,
            "contribution": shap_values,
            "rank": rank.cast(pl.Float64),
            "value": _as_text(values),
        }
        points.append(pl.DataFrame(table))

    # Points that would overlap fan out to both sides, so the swarm's thickness shows their density.
    contribution = pl.col("contribution")
    cell = (contribution / (contribution.max() - contribution.min()) * 100).round()
    position = pl.int_range(pl.len()).over("feature", "cell")
    # Successive points of a cell go to 0, -1, 1, -2, 2 and so on.
    spread = (position + 1) // 2 * (1 - position % 2 * 2)
    return (
        pl.concat(points)
        .drop_nulls("contribution")
        .with_columns(cell=cell)
        .with_columns(spread=spread)
        .with_columns(spread=0.85 * pl.col("spread") / pl.col("spread").abs().max().over("feature").clip(4))
        .drop("cell")
    )


@unwrap_plugin_errors()
def waterfall(model: bytes, row: pl.DataFrame, top: int, options: Mapping[str, object]) -> pl.DataFrame:
    """Return the steps from the baseline to one row's score, largest first. Those after `top` are summed as one."""
    if row.is_empty():
        raise ValueError("the frame has no such row")
    explained = row.select(make_expression("explain", options, model=model, features=None)).item()
    if explained is None:
        raise ValueError("this row has no score, because its offset is null")
    columns = _descriptions.feature_columns(model, row.lazy(), None)
    parts = sorted(explained["contributions"], key=lambda part: -abs(part["contribution"]))
    steps = []
    for part in parts[:top]:
        value = _as_text(row.select(columns[part["feature"]]).to_series()).item()
        if len(value) > _MAX_VALUE_CHARACTERS:
            value = value[: _MAX_VALUE_CHARACTERS - len("...")] + "..."
        steps.append((f"{part['feature']} = {value}", part["contribution"]))
    if rest := parts[top:]:
        steps.append((f"{len(rest)} more", sum(part["contribution"] for part in rest)))
    end = explained["baseline"] + pl.col("contribution").cum_sum()
    table = pl.DataFrame(steps, schema={"step": pl.String, "contribution": pl.Float64}, orient="row")
    return table.with_columns(start=end - pl.col("contribution"), end=end).with_columns(
        right=pl.max_horizontal(cs.by_name("start", "end"))
    )


def _is_ordered(values: pl.Series) -> bool:
    return values.dtype.is_numeric() or values.dtype.is_temporal()


def _categorical_features(model: bytes) -> set[str]:
    nodes = _descriptions.model_table("trees", model)
    return set(nodes.filter(pl.col("categories").is_not_null())["feature"])


def _as_text(values: pl.Series) -> pl.Series:
    cells = values.to_list()
    text = ["null" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value) for value in cells]
    return pl.Series(text, dtype=pl.String)
