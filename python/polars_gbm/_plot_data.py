"""The tables behind the charts that need rows."""

from __future__ import annotations

from collections.abc import Mapping

import polars as pl
import polars.selectors as cs

from polars_gbm import _descriptions
from polars_gbm._call import expression, plain_errors

_GRID_POINTS = 30


@plain_errors()
def partial_dependence(
    model: bytes, rows: pl.DataFrame, feature: str, options: Mapping[str, object]
) -> tuple[pl.DataFrame, bool]:
    """Give `value` and `mean` along a grid of a feature, and whether its values are categories."""
    known = _descriptions.summary(model)["features"]
    if feature not in known:
        raise ValueError(f"'{feature}' is not a feature of this model. It has {known}.")
    # A column hides the field of a struct that has its name.
    rows = rows.with_columns(_descriptions.feature_columns(model, rows.lazy(), None)[feature].alias(feature))
    if rows[feature].dtype.is_nested():
        raise ValueError(f"'{feature}' holds lists, which make no grid. Use gbm.reasons to see the tags that count.")
    values = rows[feature].drop_nulls().drop_nans().rename("value")
    categorical = not _is_ordered(values) or feature in _split_as_categories(model)
    if categorical:
        grid = values.sort().value_counts().sort("count", "value", descending=True)["value"].head(_GRID_POINTS)
    else:
        values = values.filter(values.is_finite()) if values.dtype.is_float() else values
        grid = values.unique().sort()
        if len(grid) > _GRID_POINTS:
            places = [len(values) * (2 * step + 1) // (2 * _GRID_POINTS) for step in range(_GRID_POINTS)]
            grid = values.sort().gather(places).unique(maintain_order=True)
    mean = expression("predict", options, model=model, features=None).mean()
    means = [
        rows.with_columns(pl.lit(grid.slice(i, 1)).first().alias(feature)).select(mean).item() for i in range(len(grid))
    ]
    return pl.DataFrame(
        {"value": _for_json(grid, categorical), "mean": pl.Series(means, dtype=pl.Float64)}
    ), categorical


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


def _for_json(grid: pl.Series, categorical: bool) -> pl.Series:
    if categorical:
        return _as_text(grid)
    if grid.dtype == pl.Duration:
        return grid.dt.total_microseconds() / 1e6
    if grid.dtype == pl.Time:
        return grid.to_physical() / 3.6e12
    return grid.cast(pl.Float64) if grid.dtype.is_numeric() else grid


def _as_text(values: pl.Series) -> pl.Series:
    cells = values.to_list()
    text = ["null" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value) for value in cells]
    return pl.Series(text, dtype=pl.String)
