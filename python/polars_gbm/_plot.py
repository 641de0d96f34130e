"""Altair charts of a model. Names and values are only ever data in a chart, never part of a field or expression."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import altair as alt
import polars as pl

from polars_gbm import _descriptions, _fork, _plot_data
from polars_gbm._frames import Frame, to_lazy

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from polars_gbm._options import ExplainOptions, PredictOptions

_WIDTH = 480
_BLUE, _RED, _GREY = "#3b75af", "#d1495b", "#9a9a9a"


class Plots:
    """The charts of `Model.plot`. Each is an Altair chart, to be shown, changed or saved."""

    def __init__(self, model: bytes) -> None:
        _fork.check()
        self._model = model

    def learning_curve(self) -> alt.Chart:
        """Draw the training and validation loss against the round."""
        history = _descriptions.table("history", self._model)
        losses = history.unpivot(index="round", variable_name="rows", value_name="loss").drop_nulls()
        if losses.is_empty():
            raise ValueError("this model has no history to draw: it was imported, or it has no trees")
        losses = losses.with_columns(pl.col("rows").str.strip_suffix("_loss"))
        # A loss that falls tenfold would hide the gap between the curves on a linear scale.
        steep = losses.select(pl.col("loss").min().is_between(0, pl.col("loss").max() / 10, "none")).item()
        scale = alt.Scale(type="log", nice=False) if steep else alt.Scale(zero=False)
        chart: alt.Chart = _chart(losses, height=280).mark_line()
        return chart.encode(
            alt.X("round:Q"),
            alt.Y("loss:Q", scale=scale),
            alt.Color("rows:N", scale=alt.Scale(range=[_BLUE, _RED]), title=None),
            tooltip=["round:Q", "rows:N", "loss:Q"],
        )

    def importance(self, *, top: int = 20) -> alt.Chart:
        """Draw the share of the gain that each of the `top` features has."""
        table = _descriptions.table("importance", self._model)
        shares = table.with_columns(share=(pl.col("gain") / pl.col("gain").sum()).fill_nan(0)).head(top)
        chart: alt.Chart = _chart(shares).mark_bar(color=_BLUE)
        return chart.encode(
            alt.X("share:Q", axis=alt.Axis(format="%"), title="share of gain"),
            alt.Y("feature:N", sort=None, title=None),
            tooltip=["feature:N", "gain:Q", "splits:Q", "cover:Q"],
        )

    def partial_dependence(self, frame: Frame, feature: str, **options: Unpack[PredictOptions]) -> alt.Chart:
        """Draw the mean prediction as one feature is set to each of its values in turn.

        The mean is over a sample of the frame, which has the model's features as columns.
        """
        curve, categorical = _plot_data.partial_dependence(self._model, _sample(frame, 1000), feature, options)
        mean: dict[str, Any] = {"scale": alt.Scale(zero=False), "title": "mean prediction"}
        if categorical:
            dots: alt.Chart = _chart(curve).mark_point(color=_BLUE, filled=True, size=80, opacity=1)
            return dots.encode(alt.X("mean:Q", **mean), alt.Y("value:N", sort="-x", title=feature))
        chart: alt.Chart = _chart(curve, height=280).mark_line(color=_BLUE, point={"color": _BLUE, "size": 15})
        kind = "T" if curve["value"].dtype in (pl.Date, pl.Datetime) else "Q"
        return chart.encode(alt.X(f"value:{kind}", scale=alt.Scale(zero=False), title=feature), alt.Y("mean:Q", **mean))

    def shap_summary(self, frame: Frame, *, top: int = 10, **options: Unpack[ExplainOptions]) -> alt.Chart:
        """Draw the SHAP values of the `top` features, with a point for each row of a sample of the frame.

        Colour shows the rank of the feature's value. Categories and missing values are grey.
        """
        points = _plot_data.swarm(self._model, _sample(frame, 500), top, options)
        ends = alt.Legend(values=[0, 1], labelExpr="datum.value ? 'high' : 'low'", gradientLength=120)
        rank = alt.Color(
            "rank:Q", scale=alt.Scale(range=[_BLUE, _RED], domain=[0, 1]), legend=ends, title="feature value"
        )
        chart: alt.Chart = _chart(points, height=alt.Step(36)).mark_circle(size=14, opacity=0.75)
        return chart.encode(
            alt.X("contribution:Q", title="contribution to the score", axis=alt.Axis(tickCount=6)),
            alt.Y("feature:N", sort=None, title=None),
            alt.YOffset("spread:Q", scale=alt.Scale(domain=[-1, 1])),
            color=alt.condition("datum.rank >= 0", rank, alt.value(_GREY)),
            tooltip=["feature:N", "value:N", "contribution:Q"],
        )

    def waterfall(self, frame: Frame, row: int = 0, *, top: int = 10, **options: Unpack[ExplainOptions]) -> Any:
        """Draw how the features of one row of the frame move its score away from the baseline."""
        steps = _plot_data.waterfall(self._model, to_lazy(frame).slice(row, 1).collect(), top, options)
        title = f"baseline {steps['start'][0]:,.5g}, score {steps['end'][-1]:,.5g}"
        base = _chart(steps, height=alt.Step(26)).encode(alt.Y("step:N", sort=None, title=None))
        bars = base.mark_bar().encode(
            alt.X("start:Q", scale=alt.Scale(zero=False, padding=50), title="score"),
            alt.X2("end:Q"),
            color=alt.condition("datum.contribution > 0", alt.value(_RED), alt.value(_BLUE)),
        )
        amounts = base.mark_text(align="left", dx=4).encode(
            alt.X("right:Q"), alt.Text("contribution:Q", format="+,.4~r")
        )
        return alt.layer(bars, amounts, title=title)


def _chart(table: pl.DataFrame, **size: Any) -> alt.Chart:
    """Give Altair plain records: it refuses a frame of more than 5,000 rows, and a long history has more."""
    records = table.with_columns(pl.selectors.temporal().cast(pl.String)).to_dicts()
    return alt.Chart({"values": records}, width=_WIDTH, **size)


def _sample(frame: Frame, rows: int) -> pl.DataFrame:
    table = to_lazy(frame).collect()
    if table.is_empty():
        raise ValueError("the frame has no rows to draw")
    return table.sample(min(rows, table.height), seed=0)
