"""The report on a model and some rows: a few sentences, the strongest features, and then a picture of each chart."""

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

from polars_gbm import _charts, _descriptions, _plot_data, _report, _verdict
from polars_gbm._call import declaration

if TYPE_CHECKING:
    from polars_gbm._files import FilePath

_CURVES = 3
_SAMPLED_ROWS = 2000


class Report:
    """A page that a notebook shows. It holds its pictures, and needs no script or network."""

    def __init__(
        self, title: str, model: bytes, rows: pl.DataFrame, target: str | pl.Expr | None, options: Mapping[str, object]
    ) -> None:
        if unknown := options.keys() - _taken_by(options, "predict", "thresholds", "lift").keys():
            raise ValueError(f"unknown option '{min(unknown)}'. A report takes those of predict, thresholds and lift.")
        sample = _plot_data.sample(rows, _SAMPLED_ROWS)
        drivers = _plot_data.table("drivers", model, sample.lazy(), _taken_by(options, "drivers"))
        effects = dict(drivers.select("feature", "effect").rows())
        lead = _verdict.describe(model, rows, target, effects, _taken_by(options, "evaluate"))
        self._html = _report.html(title, _descriptions.summary(model), effects, "share of mean |SHAP|", lead)
        self._html += "".join(_picture(*entry) for entry in _charts_of(model, rows, sample, drivers, target, options))

    def save(self, path: FilePath) -> None:
        """Write it as one HTML file."""
        head = '<!doctype html><meta charset="utf-8"><title>Model report</title><body style="font-family:sans-serif">'
        Path(path).expanduser().write_text(head + self._html, encoding="utf-8")

    def _repr_html_(self) -> str:
        return self._html


def _taken_by(options: Mapping[str, object], *functions: str) -> dict[str, Any]:
    """Keep the options that any of some functions takes."""
    names = {name for function in functions for name in declaration(function)["options"]}
    return {name: value for name, value in options.items() if name in names}


def _charts_of(
    model: bytes,
    rows: pl.DataFrame,
    sample: pl.DataFrame,
    drivers: pl.DataFrame,
    target: str | pl.Expr | None,
    options: Mapping[str, object],
) -> Iterator[tuple[str, Any]]:
    taken_by = partial(_taken_by, options)
    if target is not None:
        if _descriptions.summary(model)["labels"]:
            table = _plot_data.judged("thresholds", model, rows.lazy(), target, taken_by("predict", "thresholds"))
            yield "Thresholds", _charts.thresholds(table)
        yield "Lift", _charts.lift(_plot_data.judged("lift", model, rows.lazy(), target, taken_by("predict", "lift")))
    yield "Drivers", _charts.drivers(drivers.head(10))
    curves, grid = [], taken_by("dependence") | {"points": 12}
    for name in drivers["feature"]:
        try:
            curves.append(_charts.dependence(*_plot_data.dependence(model, sample.lazy(), name, grid), width=200))
        except ValueError as error:
            if "words or tags make no grid" not in str(error):
                raise
        if len(curves) == _CURVES:
            break
    if curves:
        yield "Dependence", alt.hconcat(*curves)
    yield "Drift", _charts.drift(_plot_data.table("drift", model, rows.lazy(), {}).head(10))


def _picture(title: str, chart: Any) -> str:
    """As an image, no text in the chart can be read as markup or as mathematics."""
    encoded = base64.b64encode(vl_convert.vegalite_to_svg(chart.to_dict()).encode()).decode()
    source = f"data:image/svg+xml;base64,{encoded}"
    return f'<h4>{escape(title)}</h4><img alt="{escape(title)}" style="max-width:100%" src="{source}">'
