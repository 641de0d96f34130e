"""Draws the tables that the aggregates give.

Names and values are only ever data or an axis' title, and pass through `displayed`. They are never a field or a
channel's `title`, which Vega-Lite pastes into an expression without escaping its backslashes.
"""

from __future__ import annotations

from typing import Any

import altair as alt
import polars as pl

from polars_gbm._display import displayed

WIDTH = 480
BLUE, RED, GREY = "#3b75af", "#d1495b", "#9a9a9a"
_AMBER = "#e0a030"
_PANEL = 220
_PERCENT = alt.Axis(format="%")
_UNIT = alt.Scale(domain=[0, 1])


def chart(table: pl.DataFrame, width: int = WIDTH, **size: Any) -> alt.Chart:
    """Give Altair plain records: it refuses a frame of more than 5,000 rows, and a long history has more."""
    records = table.with_columns(pl.selectors.temporal().cast(pl.String)).to_dicts()
    for name in table.select(pl.selectors.string(include_categorical=True), pl.selectors.enum()).columns:
        for record in records:
            record[name] = record[name] and displayed(record[name])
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
    # An axis with no length would round its one label to a whole number.
    is_flat = table["mean"].n_unique() == 1
    mean: dict[str, Any] = {"scale": alt.Scale(zero=is_flat), "title": "mean prediction"}
    tooltip = [f"value:{kind}", "mean:Q", "rows:Q"]
    if kind == "N":
        dots: alt.Chart = chart(table, width).mark_point(color=BLUE, filled=True, size=80, opacity=1)
        return dots.encode(
            alt.X("mean:Q", **mean),
            alt.Y("value:N", sort="-x", axis=alt.Axis(title=displayed(feature))),
            tooltip=tooltip,
        )
    line: alt.Chart = chart(table, width, height=width * 7 // 12).mark_line(
        color=BLUE, point={"color": BLUE, "size": 15}
    )
    scale = alt.Scale(type="utc") if kind == "T" else alt.Scale(zero=False)
    x = alt.X(f"value:{kind}", scale=scale, axis=alt.Axis(title=displayed(feature), tickCount=5))
    return line.encode(x, alt.Y("mean:Q", **mean), tooltip=tooltip)


def dependence(table: pl.DataFrame, feature: str, kind: str, width: int = WIDTH) -> Any:
    """Draw the curve with each point's area by its rows, and a dashed line for the rows that have no value."""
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
    """Draw the cost, then precision and recall, and the ROC curve. Each marks the cheapest threshold."""
    wrong = pl.col("false_positives")
    table = table.with_columns(false_rate=(wrong / (wrong + pl.col("true_negatives"))).fill_nan(None))
    best = table.sort("cost", maintain_order=True).head(1)
    threshold, cost = best["threshold"].item(), best["cost"].item()
    # JSON has no infinity, and an axis no place for it.
    table, best = (own.filter(pl.col("threshold").is_finite()) for own in (table, best))
    title = f"cheapest at {threshold:.4g}" if len(best) else "cheapest to flag no row"
    x, tooltip = alt.X("threshold:Q", scale=alt.Scale(zero=False)), [f"{name}:Q" for name in table.columns[:-1]]
    marker = _panel(best).mark_rule(color=GREY, strokeDash=[4, 3]).encode(x)
    costs = _panel(table).mark_line(color=BLUE).encode(x, alt.Y("cost:Q"), tooltip=tooltip)
    rates = table.unpivot(["precision", "recall"], index="threshold", variable_name="rate").drop_nulls()
    colour = alt.Color("rate:N", scale=alt.Scale(range=[RED, BLUE]), title=None, legend=alt.Legend(orient="bottom"))
    both = _panel(rates).mark_line().encode(x, alt.Y("value:Q", scale=_UNIT, axis=_PERCENT, title=None), colour)
    roc = [
        alt.X("false_rate:Q", scale=_UNIT, axis=_PERCENT, title="false positive rate"),
        alt.Y("recall:Q", scale=_UNIT, axis=_PERCENT, title="recall"),
    ]
    points = pl.concat([pl.DataFrame({"false_rate": 0.0, "recall": 0.0}), table.select("false_rate", "recall")])
    return alt.hconcat(
        alt.layer(costs, marker, title=f"Cost: {cost:,.6g}, {title}"),
        alt.layer(both, marker, title="Precision and recall"),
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
    even = _panel(pl.DataFrame({"lift": 1})).mark_rule(color=GREY, strokeDash=[4, 3]).encode(alt.Y("lift:Q"))
    # A bin's share of the total, over its lift, is its share of the weight. With no target in it, its rows must do.
    share = (pl.col("captured").diff().fill_null(pl.col("captured")) / pl.col("lift")).fill_nan(None)
    rest = (1 - share.sum()) * pl.col("rows") / pl.col("rows").filter(share.is_null()).sum()
    gains = table.select("captured", share=share.fill_null(rest).cum_sum())
    gains = pl.concat([pl.DataFrame({"captured": 0.0, "share": 0.0}), gains])
    axes = [
        alt.X("share:Q", scale=_UNIT, axis=_PERCENT, title="share of the rows"),
        alt.Y("captured:Q", axis=_PERCENT, title="share of the target"),
    ]
    means = [
        alt.X("mean_prediction:Q", scale=alt.Scale(zero=False), title="mean prediction"),
        alt.Y("mean_target:Q", scale=alt.Scale(zero=False), title="mean target"),
    ]
    values = [*table["mean_prediction"], *table["mean_target"]]
    return alt.hconcat(
        alt.layer(bars, even, title="Lift"),
        alt.layer(_diagonal(0, 1, "share", "captured").encode(*axes), _dotted(gains).encode(*axes), title="Gains"),
        alt.layer(
            _diagonal(min(values), max(values), "mean_prediction", "mean_target").encode(*means),
            _dotted(table).encode(*means, tooltip=tooltip),
            title="Calibration",
        ),
    )


def drift(table: pl.DataFrame) -> Any:
    """Draw each feature's index, beside the shares of the rows that the model has no experience of."""
    names = [displayed(name) for name in table["feature"]]
    # A list under `sort` would become an expression too, so the scale's domain gives the order.
    y, levels = alt.Y("feature:N", scale=alt.Scale(domain=names), title=None), ["below 0.1", "to 0.25", "above 0.25"]
    psi, step = pl.col("psi"), alt.Step(24)
    graded = table.with_columns(level=((psi >= 0.1).cast(pl.Int8) + (psi > 0.25)).replace_strict(range(3), levels))
    # A broken column has an index of 10 or more, which would hide all others on a linear scale.
    ticks = [tick for tick in (0, 0.1, 0.25, 1, 3, 10, 30) if tick <= max([0.3, *table["psi"].drop_nulls()])]
    scale = alt.Scale(type="symlog", constant=0.1, domain=[0, max([0.3, *table["psi"].drop_nulls()])], nice=False)
    below = alt.Legend(orient="bottom", title=None)
    index = chart(graded.drop_nulls("psi"), 300, height=step).mark_bar()
    index = index.encode(
        alt.X("psi:Q", scale=scale, axis=alt.Axis(values=ticks, format="~g"), title="population stability index"),
        y,
        alt.Color("level:N", scale=alt.Scale(domain=levels, range=[BLUE, _AMBER, RED]), legend=below),
        tooltip=["feature:N", *(f"{name}:Q" for name in table.columns[1:])],
    )
    kinds = ["missing", "trained missing", "unseen", "out of range"]
    shares = table.drop("psi").rename(lambda name: name.replace("_", " ")).unpivot(index="feature").drop_nulls()
    marks = chart(shares.filter(pl.col("value") > 0), 260, height=step).mark_point(size=70, strokeWidth=2)
    marks = marks.encode(
        alt.X("value:Q", scale=_UNIT, axis=_PERCENT, title="share of the rows"),
        y.axis(labels=table["psi"].is_null().all(), grid=True),
        alt.Color("variable:N", scale=alt.Scale(domain=kinds, range=[BLUE, GREY, RED, _AMBER]), legend=below),
        alt.Shape("variable:N", scale=alt.Scale(domain=kinds), legend=below),
        tooltip=["feature:N", "variable:N", alt.Tooltip("value:Q", format=".2%")],
    )
    if table["psi"].is_null().all():
        return marks
    return alt.hconcat(index, marks).resolve_scale(color="independent", shape="independent")


def _panel(table: pl.DataFrame) -> alt.Chart:
    return chart(table, _PANEL, height=_PANEL)


def _dotted(table: pl.DataFrame) -> alt.Chart:
    line: alt.Chart = _panel(table).mark_line(color=BLUE, point={"color": BLUE, "size": 25})
    return line


def _diagonal(low: float, high: float, x: str, y: str) -> alt.Chart:
    line: alt.Chart = _panel(pl.DataFrame({x: [low, high], y: [low, high]})).mark_line(color=GREY, strokeDash=[4, 3])
    return line


def forecasts(past: pl.DataFrame, future: pl.DataFrame, keys: pl.Series, value: str, time: str) -> Any:
    """Draw a panel for each series among `keys`, with at most five horizons of its history."""
    is_temporal, panels = future["time"].dtype.is_temporal(), []
    scale = alt.Scale(type="utc") if is_temporal else alt.Scale(zero=False, nice=False)
    x = alt.X("time:T" if is_temporal else "time:Q", scale=scale, axis=alt.Axis(title=displayed(time), tickCount=6))
    # A browser reads text that has no zone as its own local time, and would shift it.
    shown = pl.col("time").cast(future["time"].dtype)
    if is_temporal:
        shown = shown.dt.to_string("%FT%T%.3fZ" if future["time"].dtype == pl.Datetime else "%F")
    for index, key in enumerate(keys):
        before, after = (own.filter(own["series"].eq_missing(keys[index : index + 1])) for own in (past, future))
        before = before.filter(pl.col("time") < after["time"][:1]).sort("time").tail(max(5 * len(after), 60))
        history = chart(before.select(shown, pl.col("value").fill_nan(None)), height=160)
        ahead = chart(after.select(shown, "forecast", "lower", "upper"), height=160)
        y: dict[str, Any] = {"axis": alt.Axis(title=displayed(value)), "scale": alt.Scale(zero=False)}
        band = ahead.mark_area(color=BLUE, opacity=0.2) if len(after) > 1 else ahead.mark_rule(color=BLUE)
        layers = [
            history.mark_line(color="#555", strokeWidth=1.2).encode(x, alt.Y("value:Q", **y)),
            band.encode(x, alt.Y("lower:Q", **y), alt.Y2("upper:Q")),
            ahead.mark_line(color=BLUE, point={"color": BLUE, "size": 12 if len(after) < 40 else 0}).encode(
                x, alt.Y("forecast:Q", **y), tooltip=["time:N", "forecast:Q", "lower:Q", "upper:Q"]
            ),
        ]
        title = ", ".join(map(str, key.values())) if isinstance(key, dict) else "" if key is None else str(key)
        panels.append(alt.layer(*layers, title=displayed(title)))
    return alt.concat(*panels, columns=2)
