"""Forecasts of sales as a company has them: with absent rows, zeros, spikes, holidays and totals."""

import datetime as dt

import holidays
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import polars_gbm as gbm
from tests.polars.time_series import backtest, backtest_rows, days, forecast, months, noisy, table, tables


def demand(chance, n_series=40, n_days=400, seed=0):
    """Returns daily sales that occur with some chance, and then average 10."""
    random = np.random.default_rng(seed)
    sold = (random.random((n_series, n_days)) < chance) * random.integers(5, 16, (n_series, n_days))
    return tables(days(n_days), sold)


@pytest.mark.parametrize("chance", [0.02, 0.05, 0.2, 0.5, 0.8, 0.95])
def test_forecasts_of_intermittent_demand_add_up_to_it(chance):
    assert forecast(demand(chance), 28, series="s")["forecast"].mean() == pytest.approx(10 * chance, rel=0.1)


@pytest.mark.parametrize("chance", [0.2, 0.5, 0.8])
def test_the_bands_of_intermittent_demand_cover_it(chance):
    found = backtest_rows(demand(chance), 28, series="s")
    assert 0.86 < found.select(pl.col("value").is_between("lower", "upper").mean()).item() < 0.94


@pytest.mark.parametrize("function", [forecast, backtest])
def test_absent_rows_need_a_meaning_and_then_give_the_result_of_zeros(function):
    rows = demand(0.2)
    sales = rows.filter(pl.col("y") > 0)
    with pytest.raises(pl.exceptions.ComputeError, match="Give the option 'missing' as 'zero'"):
        function(sales, 14, series="s")
    assert_frame_equal(function(sales, 14, series="s", missing="zero"), function(rows, 14, series="s"))


def test_absent_rows_that_are_gaps_leave_the_level_as_it_is():
    result = forecast(demand(0.2).filter(pl.col("y") > 0), 14, series="s", missing="gap")
    assert result["forecast"].mean() == pytest.approx(10, rel=0.05)


def test_one_outage_needs_no_option():
    rows = table(days(200), noisy(np.full(200, 80.0))).filter(~pl.int_range(200).is_between(60, 120))
    assert_allclose(forecast(rows, 7)["forecast"], 80, rtol=0.03)


def test_a_product_that_has_stopped_selling_is_forecast_near_zero_from_the_common_end():
    rows = demand(0.5, 5).filter(pl.col("y") > 0, (pl.col("s") > 0) | (pl.col("t") < dt.date(2024, 9, 1)))
    result = forecast(rows, 7, series="s", missing="zero")
    assert result["time"].n_unique() == 7
    assert result.filter(series=0)["forecast"].max() < 0.5


def test_the_weekdays_of_sparse_series_are_learned_together():
    rates = np.where(days(364).dt.weekday() > 5, 0.4, 0.1)
    result = forecast(tables(days(364), np.random.default_rng(0).poisson(rates, (100, 364))), 7, series="s")
    assert_allclose(result.group_by("time").agg(pl.mean("forecast")).sort("time")["forecast"], rates[:7], rtol=0.15)


def test_bulk_orders_that_recur_count_towards_the_mean():
    random = np.random.default_rng(0)
    values = random.normal(20, 2, (30, 400)) + 200 * (random.random((30, 400)) < 0.05)
    assert forecast(tables(days(400), values), 28, series="s")["forecast"].mean() == pytest.approx(30, rel=0.1)


@pytest.mark.parametrize(
    "is_peak",
    [pl.col("t").dt.day() == 1, pl.col("t") == pl.col("t").dt.month_end(), pl.col("t").cast(int) % 14 == 1],
    ids=["the 1st", "the last day", "every other Friday"],
)
@pytest.mark.parametrize("n_days", [200, 540])
def test_a_peak_that_recurs_is_forecast(is_peak, n_days):
    truth = table(days(n_days + 62)).select(100.0 + 200 * is_peak).to_series().to_numpy()
    result = forecast(table(days(n_days), noisy(truth[:n_days], 0.03)), 62)
    assert_allclose(result["forecast"], truth[n_days:], rtol=0.12)


def test_zeros_before_a_launch_are_not_history():
    rows = table(days(372), noisy((100 + 30 * (days(372).dt.weekday() > 5).to_numpy()) * (np.arange(372) >= 288)))
    assert_frame_equal(forecast(rows, 28), forecast(rows[288:], 28))


def test_an_unfinished_last_month_is_left_out_unless_it_is_declared_complete():
    rows = table(months(40), noisy(np.r_[np.full(39, 1000.0), 320]))
    with pytest.warns(gbm.ModelWarning, match="2013-04-01 .* unfinished"):
        result = forecast(rows, 2)
    assert result["time"].to_list() == [dt.date(2013, 5, 1), dt.date(2013, 6, 1)]
    assert_allclose(result["forecast"], 1000, rtol=0.03)
    assert forecast(rows, 2, until="2013-04-01")["forecast"][0] < result["forecast"][0]


@pytest.mark.parametrize("until", ["2024-03-01", dt.date(2024, 3, 1), dt.datetime(2024, 3, 1, 12)])
def test_until_ignores_later_rows_and_starts_every_series_there(until):
    rows = tables(days(90), noisy(np.full((2, 90), 30.0)))
    rows = rows.filter((pl.col("s") == 0) | (pl.col("t") < dt.date(2024, 2, 27)))
    result = forecast(rows, 2, series="s", until=until)
    assert result["time"].to_list() == [dt.date(2024, 3, 2), dt.date(2024, 3, 3)] * 2
    assert_frame_equal(result, forecast(rows.filter(pl.col("t") <= dt.date(2024, 3, 1)), 2, series="s", until=until))


def holiday_dates(country, name, years=range(2019, 2025)):
    return sorted(holidays.country_holidays(country, years=years, language="en_US").get_named(name, "exact"))


@pytest.mark.parametrize(
    ("country", "name"), [("US", "Thanksgiving Day"), ("de", "Easter Monday"), ("SG", "Vesak Day")]
)
@pytest.mark.parametrize("as_dates", [False, True])
def test_a_moving_holiday_and_its_eve_are_forecast(country, name, as_dates):
    dates = holiday_dates(country.upper(), name)
    times = pl.date_range(dt.date(2019, 1, 1), dates[-1] + dt.timedelta(7), eager=True)
    is_holiday, is_eve = (times.dt.offset_by(offset).is_in(dates).to_numpy() for offset in ("0d", "1d"))
    truth = 100.0 - 70 * is_holiday + 50 * is_eve
    result = forecast(table(times, noisy(truth))[:-21], 21, holidays=dates if as_dates else country)
    assert_allclose(result["forecast"], truth[-21:], rtol=0.12)


def test_thanksgiving_is_learned_without_being_named():
    times = pl.date_range(dt.date(2019, 1, 1), dt.date(2024, 12, 5), eager=True)
    truth = 100.0 - 60 * times.is_in(holiday_dates("US", "Thanksgiving Day")).to_numpy()
    assert_allclose(forecast(table(times, noisy(truth))[:-21], 21)["forecast"], truth[-21:], rtol=0.1)


@pytest.mark.parametrize("options", [{}, {"holidays": "US"}])
@pytest.mark.parametrize("last_year", [2022, 2023, 2024])
def test_a_weekly_peak_stays_in_the_week_of_christmas(last_year, options):
    times = pl.date_range(dt.date(2016, 1, 4), dt.date(last_year + 1, 1, 20), "1w", eager=True)
    truth = 100.0 + 150 * ((times.dt.month() == 12) & times.dt.day().is_between(18, 24)).to_numpy()
    assert_allclose(forecast(table(times, noisy(truth))[:-12], 12, **options)["forecast"], truth[-12:], rtol=0.15)


@pytest.fixture(scope="module")
def shops():
    rates = np.outer([0.1, 2, 40, 5, 300, 9], np.where(days(200).dt.weekday() > 5, 1.5, 1))
    rows = tables(days(200), np.random.default_rng(0).poisson(rates))
    return rows.with_columns(region=pl.format("r{}", pl.col("s") // 3), shop=pl.col("s") % 3)


def test_totals_add_up_exactly_with_the_keys_of_rollup(shops):
    result = forecast(shops, 7, series=["region", "shop"], totals=True).unnest("series")
    assert set(result["region", "shop"].rows()) == {(r, s) for r in ("r0", "r1") for s in (0, 1, 2, None)} | {
        (None, None)
    }
    parts = result.drop_nulls("shop")
    for keys, level in [
        (["region"], result.filter(pl.col("shop").is_null()).drop_nulls("region")),
        ([], result.filter(pl.col("region").is_null())),
    ]:
        sums = parts.group_by(*keys, "time").agg(pl.sum("forecast")).sort(*keys, "time")
        assert_frame_equal(level.select(sums.columns), sums, check_exact=True)
    assert result.select(pl.col("forecast").is_between("lower", "upper").all() & (pl.min("lower") >= 0)).item()
    assert result.filter(pl.col("region").is_null())["forecast"].mean() == pytest.approx(356.1 * 8 / 7, rel=0.03)


def test_the_total_of_one_column_has_a_null_key_and_a_band_of_its_own(shops):
    result = backtest_rows(shops, 7, series="s", totals=True)
    total, parts = (result.filter(pl.col("series").is_null() == wanted) for wanted in (True, False))
    assert total["value"].sum() == parts["value"].sum()
    assert (total["upper"] - total["lower"]).sum() < 0.8 * (parts["upper"] - parts["lower"]).sum()


def test_totals_ask_what_became_of_a_series_whose_rows_stop(shops):
    rows = shops.filter((pl.col("s") != 4) | (pl.col("t") < dt.date(2024, 4, 1)))
    with pytest.raises(pl.exceptions.ComputeError, match="rows of series 4 stop at 2024-03-31"):
        forecast(rows, 7, series="s", totals=True)
    total = forecast(rows, 7, series="s", totals=True, missing="zero").filter(pl.col("series").is_null())
    assert total["forecast"].mean() == pytest.approx(56.1 * 8 / 7, rel=0.1)


def test_features_are_refused_where_the_days_without_a_sale_lack_them():
    rows = demand(0.3, 1).filter(pl.col("y") > 0).with_columns(offer=pl.col("t").dt.day() < 5)
    with pytest.raises(pl.exceptions.ComputeError, match="their features are unknown"):
        backtest(rows, 7, features="offer", missing="zero")


def test_a_shop_with_no_rows_on_holidays_is_not_forecast_for_them():
    times = pl.date_range(dt.date(2022, 1, 1), dt.date(2025, 1, 4), eager=True)
    times = times.filter(~times.is_in(list(holidays.country_holidays("DE", years=range(2022, 2026)))))
    result = forecast(table(times, noisy(np.full(len(times), 100.0)))[:-12], 12, holidays="DE")
    assert result["time"].to_list() == times[-12:].to_list()


@pytest.mark.parametrize(("until", "is_complete"), [("2013-04-01", True), ("2013-04-27", False), ("2013-04-30", True)])
def test_until_within_a_month_leaves_that_month_out(until, is_complete):
    rows = table(months(40), np.r_[np.full(39, 1000.0), 900])
    assert backtest_rows(rows, 1, folds=1, until=until)["value"].item() == (900 if is_complete else 1000)


@pytest.mark.parametrize("n_days_since", [7, 14, 56])
@pytest.mark.parametrize("seed", range(3))
def test_a_step_in_the_level_is_not_taken_for_a_trend(n_days_since, seed):
    values = np.random.default_rng(seed).poisson(np.where(np.arange(450) < 450 - n_days_since, 100, 50))
    assert forecast(table(days(450), values), 28, until=days(450)[-1])["forecast"].mean() == pytest.approx(50, rel=0.35)


@pytest.mark.parametrize("n_days_since", [1, 3])
def test_a_stock_out_that_has_ended_leaves_the_level_as_it_was(n_days_since):
    values = np.random.default_rng(0).poisson(50, 450)
    values[-5 - n_days_since : -n_days_since] = 0
    assert_allclose(forecast(table(days(450), values), 28)["forecast"], 50, rtol=0.1)


@pytest.mark.parametrize("n_weeks_since", [3, 20])
def test_a_shop_that_stops_opening_on_saturdays(n_weeks_since):
    truth = np.where((days(462).dt.weekday() == 6).to_numpy() & (np.arange(462) >= 448 - 7 * n_weeks_since), 0, 50)
    result = forecast(table(days(448), np.random.default_rng(0).poisson(truth[:448])), 14)
    assert_allclose(result["forecast"], truth[448:], rtol=0.2)
