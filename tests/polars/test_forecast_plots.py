"""The charts of forecasts, backtests and anomalies."""

import datetime as dt

import polars as pl
import pytest
import vl_convert

import polars_gbm as gbm
from tests.polars.time_series import months, panel, table


def marks(subplot):
    return [layer["mark"]["type"] for layer in subplot["layer"]]


def test_the_chart_of_a_forecast_draws_the_largest_series():
    chart = gbm.plot_forecast(panel(9), "y", "t", horizon=12, series="s", top=2).to_dict()
    assert [subplot["title"] for subplot in chart["concat"]] == ["8", "7"]
    assert marks(chart["concat"][0]) == ["line", "area", "line"]


def test_the_chart_of_a_backtest_has_a_forecast_for_each_cutoff():
    chart = gbm.plot_backtest(panel(3), "y", "t", horizon=6, series="s", folds=2, top=1).to_dict()
    assert [marks(subplot) for subplot in chart["concat"]] == [["line", "area", "line", "area", "line"]]


def test_the_chart_of_anomalies_starts_with_the_strongest():
    is_spike = (pl.col("s") == 1) & (pl.col("t") == dt.date(2013, 5, 1))
    rows = panel(3).with_columns(pl.col("y") * (1 + 3 * is_spike))
    first = gbm.plot_anomalies(rows, "y", "t", series="s").to_dict()["concat"][0]
    assert (first["title"], marks(first)) == ("1", ["line", "rule", "point"])


def test_a_subtotal_is_named_and_drawn_over_the_sum_of_its_series():
    rows = panel(4).with_columns(region=pl.col("s") // 2)
    chart = gbm.plot_forecast(rows, "y", "t", horizon=3, series=["region", "s"], totals=True, top=2)
    assert [subplot["title"] for subplot in chart.to_dict()["concat"]] == ["all, all", "1, all"]
    last_total = rows.filter(pl.col("t") == pl.max("t"))["y"].sum()
    assert f"{last_total:.4f}"[:-1] in chart.to_json()


@pytest.mark.parametrize(("plot", "options"), [(gbm.plot_backtest, {"horizon": 2}), (gbm.plot_anomalies, {})])
def test_one_series_without_anomalies_is_drawn(plot, options):
    chart = plot(table(months(30), [5.0] * 30), "y", "t", **options).to_dict()
    assert len(chart["concat"]) == 1
    assert vl_convert.vegalite_to_png(chart).startswith(b"\x89PNG")
