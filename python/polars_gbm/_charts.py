"""Draws Altair charts of the tables that the aggregates return.

A user's names and values appear only as data or as an axis title, and pass through `safe_text`. They must never be a
field name or a channel's `title`, because Vega-Lite pastes those into an expression without escaping backslashes.
"""

from __future__ import annotations

from typing import Any

import altair as alt
import polars as pl

from polars_gbm._display import safe_text

WIDTH = 480
BLUE, RED, GREY = "#3b75af", "#d1495b", "#9a9a9a"
_AMBER = "#e0a030"
_PANEL_SIZE = 220
_PERCENT_AXIS = alt.Axis(format="%")
_UNIT_SCALE = alt.Scale(domain=[0, 1])


def chart(table: pl.DataFrame, width: int = WIDTH, **size: Any) -> alt.Chart:
    """Return an empty chart of a table. It passes records, because Altair refuses a frame of over 5,000 rows."""
    records = table.with_columns(pl.selectors.temporal().cast(pl.String)).to_dicts()
    for name in table.select(pl.selectors.string(include_categorical=True), pl.selectors.enum()).columns:
        for record in records:
            record[name] = record[name] and safe_text(record[name])
    return alt.Chart({"values": records}, width=width, **size)


def drivers(table: pl.DataFrame) -> alt.Chart:
    """Draw a bar for each feature."""
    bars: alt.Chart = chart(table).mark_bar(color=BLUE)
    return bars.encode(
        alt.X("effect:Q", title="mean absolute contribution to the score", axis=alt.Axis(tickCount=6)),
        alt.Y("feature:N", sort=None, title=None),
        tooltip=["feature:N", "effect:Q", alt.Tooltip("share:Q", format=".1%")],
    )


def curve(table: pl.DataFrame, feature: str, kind: str, width: int = WIDTH) -> alt.Chart:
    """Draw `mean` against `value`, whose Vega-Lite type is `kind`."""
    # For a flat curve, the axis includes zero. An axis of zero length would round its one label to a whole number.
    is_flat = table["mean"].n_unique() == 1
    mean: dict[str, Any] = {"scale": alt.Scale(zero=is_flat), "title": "mean prediction"}
    tooltip = [f"value:{kind}", "mean:Q", "rows:Q"]
    if kind == "N":
        dots: alt.Chart = chart(table, width).mark_point(color=BLUE, filled=True, size=80, opacity=1)
        return dots.encode(
            alt.X("mean:Q", **mean),
            alt.Y("value:N", sort="-x", axis=alt.Axis(title=safe_text(feature))),
            tooltip=tooltip,
        )
    line: alt.Chart = chart(table, width, height=width * 7 // 12).mark_line(
        color=BLUE, point={"color": BLUE, "size": 15}
    )
    scale = alt.Scale(type="utc") if kind == "T" else alt.Scale(zero=False)
    x = alt.X(f"value:{kind}", scale=scale, axis=alt.Axis(title=safe_text(feature), tickCount=5))
    return line.encode(x, alt.Y("mean:Q", **mean), tooltip=tooltip)


def dependence(table: pl.DataFrame, feature: str, kind: str, width: int = WIDTH) -> Any:
    """Draw a partial dependence curve. A point's area shows its rows, and a dashed line shows the missing values."""
    size = alt.Size("rows:Q", scale=alt.Scale(zero=True, range=[10, 120]), legend=None)
    if kind == "N":
        return curve(table.with_columns(pl.col("value").fill_null("(missing)")), feature, kind, width).encode(size)
    line = curve(table.drop_nulls("value"), feature, kind, width)
    layers = [line, line.mark_circle(color=BLUE, opacity=1).encode(size)]
    if len(missing := table.filter(pl.col("value").is_null())):
        level = chart(missing, width).encode(alt.Y("mean:Q"), tooltip=["mean:Q", "rows:Q"])
        label = level.mark_text(text="missing", color=GREY, align="left", x="width", dx=4)
        layers += [level.mark_rule(color=GREY, strokeDash=[4, 3]), label]
    return alt.layer(*layers)


def thresholds(table: pl.DataFrame) -> Any:
    """Draw three panels: the cost, precision and recall, and the ROC curve. Each marks the cheapest threshold."""
    false_positives = pl.col("false_positives")
    table = table.with_columns(
        false_rate=(false_positives / (false_positives + pl.col("true_negatives"))).fill_nan(None)
    )
    best = table.sort("cost", maintain_order=True).head(1)
    threshold, cost = best["threshold"].item(), best["cost"].item()
    # Neither JSON nor an axis can hold an infinite threshold.
    table, best = (rows.filter(pl.col("threshold").is_finite()) for rows in (table, best))
    title = f"cheapest at {threshold:.4g}" if len(best) else "cheapest to flag no row"
    x, tooltip = alt.X("threshold:Q", scale=alt.Scale(zero=False)), [f"{name}:Q" for name in table.columns[:-1]]
    marker = _panel(best).mark_rule(color=GREY, strokeDash=[4, 3]).encode(x)
    costs = _panel(table).mark_line(color=BLUE).encode(x, alt.Y("cost:Q"), tooltip=tooltip)
    rates = table.unpivot(["precision", "recall"], index="threshold", variable_name="rate").drop_nulls()
    colour = alt.Color("rate:N", scale=alt.Scale(range=[RED, BLUE]), title=None, legend=alt.Legend(orient="bottom"))
    rate_lines = (
        _panel(rates).mark_line().encode(x, alt.Y("value:Q", scale=_UNIT_SCALE, axis=_PERCENT_AXIS, title=None), colour)
    )
    roc = [
        alt.X("false_rate:Q", scale=_UNIT_SCALE, axis=_PERCENT_AXIS, title="false positive rate"),
        alt.Y("recall:Q", scale=_UNIT_SCALE, axis=_PERCENT_AXIS, title="recall"),
    ]
    points = pl.concat([pl.DataFrame({"false_rate": 0.0, "recall": 0.0}), table.select("false_rate", "recall")])
    return alt.hconcat(
        alt.layer(costs, marker, title=f"Cost: {cost:,.6g}, {title}"),
        alt.layer(rate_lines, marker, title="Precision and recall"),
        alt.layer(
            _diagonal(0, 1, "false_rate", "recall").encode(*roc),
            _panel(points).mark_line(color=BLUE).encode(*roc, order="recall:Q"),
            _panel(best).mark_circle(color=RED, size=60, opacity=1).encode(*roc, tooltip=tooltip),
            title="ROC curve",
        ),
    )


def lift(table: pl.DataFrame) -> Any:
    """Draw each bin's lift, the gains curve, and the calibration."""
    tooltip = [f"{name}:Q" for name in table.columns]
    x = alt.X("bin:O", title="bin, highest predictions first", axis=alt.Axis(labelAngle=0, labelOverlap=True))
    bars = _panel(table).mark_bar(color=BLUE).encode(x, alt.Y("lift:Q"), tooltip=tooltip)
    no_lift = _panel(pl.DataFrame({"lift": 1})).mark_rule(color=GREY, strokeDash=[4, 3]).encode(alt.Y("lift:Q"))
    # A bin's fraction of the weight is its fraction of the target divided by its lift. That is 0 / 0 for a bin whose
    # targets are all 0, so such bins divide the remaining weight in proportion to their rows.
    target_fraction = pl.col("captured").diff().fill_null(pl.col("captured"))
    weight_fraction = (target_fraction / pl.col("lift")).fill_nan(None)
    remaining = (1 - weight_fraction.sum()) * pl.col("rows") / pl.col("rows").filter(weight_fraction.is_null()).sum()
    gains = table.select("captured", share=weight_fraction.fill_null(remaining).cum_sum())
    gains = pl.concat([pl.DataFrame({"captured": 0.0, "share": 0.0}), gains])
    axes = [
        alt.X("share:Q", scale=_UNIT_SCALE, axis=_PERCENT_AXIS, title="share of the rows"),
        alt.Y("captured:Q", axis=_PERCENT_AXIS, title="share of the target"),
    ]
    means = [
        alt.X("mean_prediction:Q", scale=alt.Scale(zero=False), title="mean prediction"),
        alt.Y("mean_target:Q", scale=alt.Scale(zero=False), title="mean target"),
    ]
    values = [*table["mean_prediction"], *table["mean_target"]]
    return alt.hconcat(
        alt.layer(bars, no_lift, title="Lift"),
        alt.layer(_diagonal(0, 1, "share", "captured").encode(*axes), _dotted(gains).encode(*axes), title="Gains"),
        alt.layer(
            _diagonal(min(values), max(values), "mean_prediction", "mean_target").encode(*means),
            _dotted(table).encode(*means, tooltip=tooltip),
            title="Calibration",
        ),
    )


def drift(table: pl.DataFrame) -> Any:
    """Draw each feature's stability index, beside its fractions of missing, unseen and out-of-range values."""
    names = [safe_text(name) for name in table["feature"]]
    # Vega-Lite would paste a `sort` list into an expression, so the scale's domain sets the order instead.
    y = alt.Y("feature:N", scale=alt.Scale(domain=names), title=None)
    levels = ["below 0.1", "to 0.25", "above 0.25"]
    psi, step = pl.col("psi"), alt.Step(24)
    graded = table.with_columns(level=((psi >= 0.1).cast(pl.Int8) + (psi > 0.25)).replace_strict(range(3), levels))
    # A broken column has an index of 10 or more, which would hide all others on a linear scale.
    axis_end = max([0.3, *table["psi"].drop_nulls()])
    ticks = [tick for tick in (0, 0.1, 0.25, 1, 3, 10, 30) if tick <= axis_end]
    scale = alt.Scale(type="symlog", constant=0.1, domain=[0, axis_end], nice=False)
    legend_below = alt.Legend(orient="bottom", title=None)
    bars = chart(graded.drop_nulls("psi"), 300, height=step).mark_bar()
    bars = bars.encode(
        alt.X("psi:Q", scale=scale, axis=alt.Axis(values=ticks, format="~g"), title="population stability index"),
        y,
        alt.Color("level:N", scale=alt.Scale(domain=levels, range=[BLUE, _AMBER, RED]), legend=legend_below),
        tooltip=["feature:N", *(f"{name}:Q" for name in table.columns[1:])],
    )
    kinds = ["missing", "trained missing", "unseen", "out of range"]
    shares = table.drop("psi").rename(lambda name: name.replace("_", " ")).unpivot(index="feature").drop_nulls()
    points = chart(shares.filter(pl.col("value") > 0), 260, height=step).mark_point(size=70, strokeWidth=2)
    points = points.encode(
        alt.X("value:Q", scale=_UNIT_SCALE, axis=_PERCENT_AXIS, title="share of the rows"),
        y.axis(labels=table["psi"].is_null().all(), grid=True),
        alt.Color("variable:N", scale=alt.Scale(domain=kinds, range=[BLUE, GREY, RED, _AMBER]), legend=legend_below),
        alt.Shape("variable:N", scale=alt.Scale(domain=kinds), legend=legend_below),
        tooltip=["feature:N", "variable:N", alt.Tooltip("value:Q", format=".2%")],
    )
    if table["psi"].is_null().all():
        return points
    return alt.hconcat(bars, points).resolve_scale(color="independent", shape="independent")


def _panel(table: pl.DataFrame) -> alt.Chart:
    return chart(table, _PANEL_SIZE, height=_PANEL_SIZE)


def _dotted(table: pl.DataFrame) -> alt.Chart:
    line: alt.Chart = _panel(table).mark_line(color=BLUE, point={"color": BLUE, "size": 25})
    return line


def _diagonal(low: float, high: float, x: str, y: str) -> alt.Chart:
    line: alt.Chart = _panel(pl.DataFrame({x: [low, high], y: [low, high]})).mark_line(color=GREY, strokeDash=[4, 3])
    return line
