"""The tables behind the charts that need rows."""

from __future__ import annotations

from collections.abc import Mapping

import polars as pl
import polars.selectors as cs

from polars_gbm import _descriptions
from polars_gbm._call import declaration, expression, plain_errors
from polars_gbm._frames import Frame, to_lazy


def sample(frame: Frame, rows: int) -> pl.DataFrame:
    """Draw at most so many rows."""
    whole = to_lazy(frame).collect()
    if whole.is_empty():
        raise ValueError("the frame has no rows to draw")
    return whole.sample(min(rows, whole.height), seed=0)


def table(function: str, model: bytes, rows: pl.LazyFrame, options: Mapping[str, object]) -> pl.DataFrame:
    """Give the list of an aggregate that takes a model and its features."""
    return listed(rows, expression(function, options, model=model, features=None))


def judged(
    function: str, model: bytes, rows: pl.LazyFrame, target: str | pl.Expr, options: Mapping[str, object]
) -> pl.DataFrame:
    """Give the list of an aggregate that takes a target and the model's predictions. Each takes its own options."""
    of_predict, own = declaration("predict")["options"], declaration(function)["options"]
    predicted = expression("predict", {k: v for k, v in options.items() if k in of_predict}, model=model, features=None)
    options = {name: value for name, value in options.items() if name in own or name not in of_predict}
    return listed(rows, expression(function, options, target=target, prediction=predicted))


@plain_errors()
def listed(rows: pl.LazyFrame, aggregate: pl.Expr) -> pl.DataFrame:
    """Give an aggregate's list of structs as a table."""
    entries: pl.Series | None = rows.select(aggregate).collect().item()
    if entries is None:
        raise ValueError("the frame has no rows to draw, or none with the label")
    return entries.struct.unnest()


def dependence(
    model: bytes, rows: pl.LazyFrame, feature: str, options: Mapping[str, object]
) -> tuple[pl.DataFrame, str, str]:
    """Give `value`, `mean` and `rows` along a feature's grid, the feature, and the Vega-Lite type of its values."""
    grid = table("dependence", model, rows, {**options, "feature": feature}).rename({"prediction": "mean"})
    dtype = rows.select(_descriptions.feature_columns(model, rows, None)[feature]).collect_schema().dtypes()[0]
    if grid["number"].is_null().all() or dtype == pl.Boolean:
        return grid.drop("number"), feature, "N"
    grid = grid.filter(pl.col("number").is_finite().fill_null(True))
    is_dated = dtype in (pl.Date, pl.Datetime)
    # Vega-Lite counts a moment in milliseconds.
    values = pl.col("number") * (1000 if is_dated else 1 / 3600 if dtype == pl.Time else 1)
    return grid.with_columns(value=values).drop("number"), feature, "T" if is_dated else "Q"


def swarm(model: bytes, rows: pl.DataFrame, top: int, options: Mapping[str, object]) -> pl.DataFrame:
    """Give a point for each row and strong feature: `contribution`, a vertical `spread`, and the value's `rank`.

    A rank is between 0 and 1, or -1 for a category or a missing value.
    """
    if top < 1:
        raise ValueError(f"top must be 1 or more, but it is {top}")
    contributions = _descriptions.contributions(model, rows.lazy(), None, options)
    columns = _descriptions.feature_columns(model, rows.lazy(), None)
    categories = _split_as_categories(model)
    points = []
    for shap in sorted(contributions, key=lambda shap: shap.abs().sum(), reverse=True)[:top]:
        values = rows.select(columns[shap.name]).to_series()
        ordered = values.dtype == pl.Boolean or (_is_ordered(values) and shap.name not in categories)
        known = values.to_physical().cast(pl.Float64).fill_nan(None) if ordered else values.clear(len(values))
        rank = ((known.rank() - 0.5) / max(known.count(), 1)).fill_null(-1)
        table = {"feature": shap.name, "contribution": shap, "rank": rank.cast(pl.Float64), "value": _as_text(values)}
        points.append(pl.DataFrame(table))

    # Points that would overlap fan out to both sides, so the swarm's thickness shows their density.
    contribution = pl.col("contribution")
    cell = (contribution / (contribution.max() - contribution.min()) * 100).round()
    place = pl.int_range(pl.len()).over("feature", "cell")
    spread = (place + 1) // 2 * (1 - place % 2 * 2)
    return (
        pl.concat(points)
        .drop_nulls("contribution")
        .with_columns(cell=cell)
        .with_columns(spread=spread)
        .with_columns(spread=0.85 * pl.col("spread") / pl.col("spread").abs().max().over("feature").clip(4))
        .drop("cell")
    )


@plain_errors()
def waterfall(model: bytes, row: pl.DataFrame, top: int, options: Mapping[str, object]) -> pl.DataFrame:
    """Give the steps from the baseline to one row's score, largest first, with the smallest summed as one."""
    if row.is_empty():
        raise ValueError("the frame has no such row")
    explained = row.select(expression("explain", options, model=model, features=None)).item()
    if explained is None:
        raise ValueError("this row has no score, because its offset is null")
    columns = _descriptions.feature_columns(model, row.lazy(), None)
    parts = sorted(explained["contributions"], key=lambda part: -abs(part["contribution"]))
    steps = []
    for part in parts[:top]:
        value = _as_text(row.select(columns[part["feature"]]).to_series()).item()
        steps.append((f"{part['feature']} = {value if len(value) <= 60 else value[:57] + '...'}", part["contribution"]))
    if rest := parts[top:]:
        steps.append((f"{len(rest)} more", sum(part["contribution"] for part in rest)))
    end = explained["baseline"] + pl.col("contribution").cum_sum()
    table = pl.DataFrame(steps, schema={"step": pl.String, "contribution": pl.Float64}, orient="row")
    return table.with_columns(start=end - pl.col("contribution"), end=end).with_columns(
        right=pl.max_horizontal(cs.by_name("start", "end"))
    )


def _is_ordered(values: pl.Series) -> bool:
    return values.dtype.is_numeric() or values.dtype.is_temporal()


def _split_as_categories(model: bytes) -> set[str]:
    nodes = _descriptions.table("trees", model)
    return set(nodes.filter(pl.col("categories").is_not_null())["feature"])


def _as_text(values: pl.Series) -> pl.Series:
    cells = values.to_list()
    text = ["null" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value) for value in cells]
    return pl.Series(text, dtype=pl.String)
