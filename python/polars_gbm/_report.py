"""The result of `Model.report`: a few sentences, the strongest features, and an image of each chart."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping
from functools import partial
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import altair as alt
import polars as pl
import vl_convert

from polars_gbm import _charts, _descriptions, _model_html, _plot_data, _report_lead
from polars_gbm._call import declaration

if TYPE_CHECKING:
    from polars_gbm._files import FilePath

_MAX_DEPENDENCE_CURVES = 3
_SAMPLED_ROWS = 2000
_MAX_CHARTED_FEATURES = 10
_DEPENDENCE_POINTS = 12


class Report:
    """An HTML page that a notebook displays. Its images are embedded, so it needs no script or network."""

    def __init__(self, html: str) -> None:
        self._html = html

    def save(self, path: FilePath) -> None:
        """Write the report to one HTML file."""
        head = '<!doctype html><meta charset="utf-8"><title>Model report</title><body style="font-family:sans-serif">'
        Path(path).expanduser().write_text(head + self._html, encoding="utf-8")

    def _repr_html_(self) -> str:
        return self._html


def build_report(
    description: str, model: bytes, rows: pl.DataFrame, target: str | pl.Expr | None, options: Mapping[str, object]
) -> Report:
    """Score and explain the rows, and return the report."""
    if unknown := options.keys() - _taken_by(options, "predict", "thresholds", "lift").keys():
        raise ValueError(f"unknown option '{min(unknown)}'. A report takes those of predict, thresholds and lift.")
    sample = _plot_data.sample(rows, _SAMPLED_ROWS)
    drivers = _plot_data.aggregate_table("drivers", model, sample.lazy(), _taken_by(options, "drivers"))
    effects = dict(drivers.select("feature", "effect").rows())
    lead = _report_lead.describe(model, rows, target, effects, _taken_by(options, "evaluate"))
    overview = _model_html.html(description, _descriptions.summary(model), effects, "share of mean |SHAP|", lead)
    charts = _draw_charts(model, rows, sample, drivers, target, options)
    return Report(overview + "".join(_image_html(heading, chart) for heading, chart in charts))


def _taken_by(options: Mapping[str, object], *functions: str) -> dict[str, Any]:
    """Return the options that at least one of the functions takes."""
    names = {name for function in functions for name in declaration(function)["options"]}
    return {name: value for name, value in options.items() if name in names}


def _draw_charts(
    model: bytes,
    rows: pl.DataFrame,
    sample: pl.DataFrame,
    drivers: pl.DataFrame,
    target: str | pl.Expr | None,
    options: Mapping[str, object],
) -> Iterator[tuple[str, Any]]:
    """Yield each chart with its heading."""
    taken_by = partial(_taken_by, options)
    if target is not None:
        if _descriptions.summary(model)["labels"]:
            table = _plot_data.prediction_table(
                "thresholds", model, rows.lazy(), target, taken_by("predict", "thresholds")
            )
            yield "Thresholds", _charts.thresholds(table)
        table = _plot_data.prediction_table("lift", model, rows.lazy(), target, taken_by("predict", "lift"))
        yield "Lift", _charts.lift(table)
    yield "Drivers", _charts.drivers(drivers.head(_MAX_CHARTED_FEATURES))
    curves, grid_options = [], taken_by("dependence") | {"points": _DEPENDENCE_POINTS}
    for name in drivers["feature"]:
        try:
            curves.append(
                _charts.dependence(*_plot_data.dependence(model, sample.lazy(), name, grid_options), width=200)
            )
        except ValueError as error:
            if "make no grid" not in str(error):
                raise
        if len(curves) == _MAX_DEPENDENCE_CURVES:
            break
    if curves:
        yield "Dependence", alt.hconcat(*curves)
    yield (
        "Drift",
        _charts.drift(_plot_data.aggregate_table("drift", model, rows.lazy(), {}).head(_MAX_CHARTED_FEATURES)),
    )


def _image_html(title: str, chart: Any) -> str:
    """Return a chart as an embedded image, so that none of its text can be read as markup or as mathematics."""
    encoded = base64.b64encode(vl_convert.vegalite_to_svg(chart.to_dict()).encode()).decode()
    source = f"data:image/svg+xml;base64,{encoded}"
    return f'<h4>{escape(title)}</h4><img alt="{escape(title)}" style="max-width:100%" src="{source}">'
