"""The methods of `Model.plot`. As in `_charts.py`, a user's text is never part of a field name or an expression."""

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
        DependenceChartOptions,
        DriversOptions,
        ExplainOptions,
        LiftChartOptions,
        PredictOptions,
        ThresholdsChartOptions,
    )

# The number of rows that a chart samples from the frame.
_PARTIAL_DEPENDENCE_ROWS = 1000
_SHAP_SUMMARY_ROWS = 500


class Plots:
    """The charts of `Model.plot`. Each method returns an Altair chart, which you can display, change or save.

    Where a method takes a `frame`, the frame needs a column for each of the model's features.
    """

    def __init__(self, model: bytes) -> None:
        _fork.check()
        self._model = model

    def learning_curve(self) -> alt.Chart:
        """Draw the training and validation loss against the round."""
        history = _descriptions.model_table("history", self._model)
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
        """Draw the fraction of the total gain that each of the `top` features has."""
        table = _descriptions.model_table("importance", self._model)
        fractions = table.with_columns(share=(pl.col("gain") / pl.col("gain").sum()).fill_nan(0)).head(top)
        chart: alt.Chart = _charts.chart(fractions).mark_bar(color=BLUE)
        return chart.encode(
            alt.X("share:Q", axis=alt.Axis(format="%"), title="share of gain"),
            alt.Y("feature:N", sort=None, title=None),
            tooltip=["feature:N", "gain:Q", "splits:Q", "cover:Q"],
        )

    def partial_dependence(self, frame: Frame, feature: str, **options: Unpack[PredictOptions]) -> alt.Chart:
        """Draw the mean prediction as `feature` takes each of its values in turn, on a sample of 1,000 rows."""
        rows = _plot_data.sample(frame, _PARTIAL_DEPENDENCE_ROWS).lazy()
        grid, _, kind = _plot_data.dependence(self._model, rows, feature, {**options, "points": 30})
        return _charts.curve(grid.drop_nulls("value"), feature, kind)

    def dependence(self, frame: Frame, feature: str, **options: Unpack[DependenceChartOptions]) -> Any:
        """Draw the partial dependence on `feature`, using all rows. A point's area shows how many rows are near it."""
        return _charts.dependence(*_plot_data.dependence(self._model, to_lazy(frame), feature, options))

    def drivers(self, frame: Frame, *, top: int = 20, **options: Unpack[DriversOptions]) -> alt.Chart:
        """Draw the mean absolute SHAP value of the `top` features."""
        return _charts.drivers(_plot_data.aggregate_table("drivers", self._model, to_lazy(frame), options).head(top))

    def drift(self, frame: Frame, *, top: int = 20) -> Any:
        """Draw how far the `top` features have drifted from the training data, as `gbm.drift` measures it."""
        return _charts.drift(_plot_data.aggregate_table("drift", self._model, to_lazy(frame), {}).head(top))

    def thresholds(self, frame: Frame, target: str | pl.Expr, **options: Unpack[ThresholdsChartOptions]) -> Any:
        """Draw the cost, the precision and recall, and the ROC curve of the model's predictions of `target`."""
        return _charts.thresholds(
            _plot_data.prediction_table("thresholds", self._model, to_lazy(frame), target, options)
        )

    def lift(self, frame: Frame, target: str | pl.Expr, **options: Unpack[LiftChartOptions]) -> Any:
        """Draw the lift of each bin, the gains curve and the calibration of the model's predictions of `target`."""
        return _charts.lift(_plot_data.prediction_table("lift", self._model, to_lazy(frame), target, options))

    def shap_summary(self, frame: Frame, *, top: int = 10, **options: Unpack[ExplainOptions]) -> alt.Chart:
        """Draw the SHAP values of the `top` features, with a point for each of up to 500 sampled rows.

        Colour shows the rank of the feature's value. Categories and missing values are grey.
        """
        points = _plot_data.swarm(self._model, _plot_data.sample(frame, _SHAP_SUMMARY_ROWS), top, options)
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
        """Draw how the `top` features move one row's raw score from the baseline. `row` is its index in the frame."""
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
