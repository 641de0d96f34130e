"""Altair charts of a model. Names and values are only ever data in a chart, never part of a field or expression."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import altair as alt
import polars as pl

from polars_gbm import _charts, _descriptions, _fork, _plot_data
from polars_gbm._charts import BLUE, GREY, RED
from polars_gbm._frames import Frame, to_lazy

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from polars_gbm._options import (
        DriversOptions,
        ExplainOptions,
        GridOptions,
        LiftChartOptions,
        PredictOptions,
        ThresholdsChartOptions,
    )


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
        chart: alt.Chart = _charts.chart(losses, height=280).mark_line()
        return chart.encode(
            alt.X("round:Q"),
            alt.Y("loss:Q", scale=scale),
            alt.Color("rows:N", scale=alt.Scale(range=[BLUE, RED]), title=None),
            tooltip=["round:Q", "rows:N", "loss:Q"],
        )

    def importance(self, *, top: int = 20) -> alt.Chart:
        """Draw the share of the gain that each of the `top` features has."""
        table = _descriptions.table("importance", self._model)
        shares = table.with_columns(share=(pl.col("gain") / pl.col("gain").sum()).fill_nan(0)).head(top)
        chart: alt.Chart = _charts.chart(shares).mark_bar(color=BLUE)
        return chart.encode(
            alt.X("share:Q", axis=alt.Axis(format="%"), title="share of gain"),
            alt.Y("feature:N", sort=None, title=None),
            tooltip=["feature:N", "gain:Q", "splits:Q", "cover:Q"],
        )

    def partial_dependence(self, frame: Frame, feature: str, **options: Unpack[PredictOptions]) -> alt.Chart:
        """Draw the mean prediction as one feature is set to each of its values in turn.

        The mean is over a sample of the frame, which has the model's features as columns.
        """
        rows = _plot_data.sample(frame, 1000).lazy()
        grid, _, kind = _plot_data.dependence(self._model, rows, feature, {**options, "points": 30})
        return _charts.curve(grid.drop_nulls("value"), feature, kind)

    def dependence(self, frame: Frame, feature: str, **options: Unpack[GridOptions]) -> Any:
        """Draw `gbm.dependence` on all the frame's rows. A point's area shows the rows near it."""
        return _charts.dependence(*_plot_data.dependence(self._model, to_lazy(frame), feature, options))

    def drivers(self, frame: Frame, *, top: int = 20, **options: Unpack[DriversOptions]) -> alt.Chart:
        """Draw `gbm.drivers` for the `top` features."""
        return _charts.drivers(_plot_data.table("drivers", self._model, to_lazy(frame), options).head(top))

    def drift(self, frame: Frame, *, top: int = 20) -> Any:
        """Draw `gbm.drift` for the `top` features."""
        return _charts.drift(_plot_data.table("drift", self._model, to_lazy(frame), {}).head(top))

    def thresholds(self, frame: Frame, target: str | pl.Expr, **options: Unpack[ThresholdsChartOptions]) -> Any:
        """Draw `gbm.thresholds` of the model's predictions: the cost, precision and recall, and the ROC curve."""
        return _charts.thresholds(_plot_data.judged("thresholds", self._model, to_lazy(frame), target, options))

    def lift(self, frame: Frame, target: str | pl.Expr, **options: Unpack[LiftChartOptions]) -> Any:
        """Draw `gbm.lift` of the model's predictions: each bin's lift, the gains curve, and the calibration."""
        return _charts.lift(_plot_data.judged("lift", self._model, to_lazy(frame), target, options))

    def shap_summary(self, frame: Frame, *, top: int = 10, **options: Unpack[ExplainOptions]) -> alt.Chart:
        """Draw the SHAP values of the `top` features, with a point for each row of a sample of the frame.

        Colour shows the rank of the feature's value. Categories and missing values are grey.
        """
        points = _plot_data.swarm(self._model, _plot_data.sample(frame, 500), top, options)
        ends = alt.Legend(values=[0, 1], labelExpr="datum.value ? 'high' : 'low'", gradientLength=120)
        rank = alt.Color(
            "rank:Q", scale=alt.Scale(range=[BLUE, RED], domain=[0, 1]), legend=ends, title="feature value"
        )
        chart: alt.Chart = _charts.chart(points, height=alt.Step(36)).mark_circle(size=14, opacity=0.75)
        return chart.encode(
            alt.X("contribution:Q", title="contribution to the score", axis=alt.Axis(tickCount=6)),
            alt.Y("feature:N", sort=None, title=None),
            alt.YOffset("spread:Q", scale=alt.Scale(domain=[-1, 1])),
            color=alt.condition("datum.rank >= 0", rank, alt.value(GREY)),
            tooltip=["feature:N", "value:N", "contribution:Q"],
        )

    def waterfall(self, frame: Frame, row: int = 0, *, top: int = 10, **options: Unpack[ExplainOptions]) -> Any:
        """Draw how the features of one row of the frame move its score away from the baseline."""
        steps = _plot_data.waterfall(self._model, to_lazy(frame).slice(row, 1).collect(), top, options)
        title = f"baseline {steps['start'][0]:,.5g}, score {steps['end'][-1]:,.5g}"
        base = _charts.chart(steps, height=alt.Step(26)).encode(alt.Y("step:N", sort=None, title=None))
        bars = base.mark_bar().encode(
            alt.X("start:Q", scale=alt.Scale(zero=False, padding=50), title="score"),
            alt.X2("end:Q"),
            color=alt.condition("datum.contribution > 0", alt.value(RED), alt.value(BLUE)),
        )
        amounts = base.mark_text(align="left", dx=4).encode(
            alt.X("right:Q"), alt.Text("contribution:Q", format="+,.4~r")
        )
        return alt.layer(bars, amounts, title=title)
