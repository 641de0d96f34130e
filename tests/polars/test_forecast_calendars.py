"""A forecast goes on at the times when its series occurs, or says that those are not plain."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.polars.time_series import backtest_rows, days, forecast, months, noisy, table


def zoned(start, end, step):
    return pl.datetime_range(start, end, step, time_zone="America/New_York", eager=True)


DAYS = days(72)
CALENDARS = {
    "month ends": months(28).dt.month_end(),
    "the 30th": pl.Series([dt.date(2023, 3, 30)] * 14).dt.offset_by(pl.Series([f"{month}mo" for month in range(14)])),
    "quarters": months(60).gather_every(3),
    "years": months(120).gather_every(12),
    "weeks": DAYS.gather_every(7),
    "business days": DAYS.filter(DAYS.dt.weekday() < 6),
    "hours into summer": zoned(dt.datetime(2024, 3, 5), dt.datetime(2024, 3, 10, 4), "1h"),
    "hours into winter": zoned(dt.datetime(2024, 10, 30), dt.datetime(2024, 11, 3, 2), "1h"),
    "days into summer": zoned(dt.datetime(2024, 2, 1), dt.datetime(2024, 3, 12), "1d"),
    "days past winter": zoned(dt.datetime(2024, 10, 1, 9), dt.datetime(2024, 11, 20, 9), "1d"),
    "minutes": pl.datetime_range(dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 2), "15m", time_unit="ns", eager=True),
    "fives": pl.Series(range(-50, 50, 5), dtype=pl.Int16),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_the_steps_continue_the_calendar_across_a_gap(name):
    times = CALENDARS[name]
    result = forecast(table(times)[:-4].filter(pl.int_range(pl.len()) != 2), 4)
    assert result.schema["time"] == times.dtype
    assert result["time"].to_list() == times[-4:].to_list()
    assert result["step"].to_list() == [1, 2, 3, 4]
    assert result["series"].dtype == pl.String
    assert result["series"].is_null().all()
    assert_allclose(result["forecast"], np.arange(len(times))[-4:] + 1, rtol=0.2)


def test_a_given_step_and_season_are_used_and_a_season_is_found_in_integers():
    assert forecast(table([dt.date(2024, 1, 5)]), 2, every="1bd")["time"].dt.day().to_list() == [8, 9]
    assert forecast(table([0, 10, 20]), 2, every=5)["time"].to_list() == [25, 30]
    pattern = np.tile([5.0, 9, 2, 7, 3], 21)
    for season in [5, [5, 10], None]:
        assert_allclose(
            forecast(table(range(100), pattern[:100]), 5, season=season)["forecast"], pattern[100:], rtol=0.02
        )


@pytest.mark.parametrize(
    "times",
    [
        pl.date_range(dt.date(2022, 1, 7), dt.date(2022, 12, 30), "1w", eager=True),
        pl.date_range(dt.date(2022, 1, 7), dt.date(2022, 12, 30), "2w", eager=True),
        months(40).dt.month_end().dt.add_business_days(0, roll="backward"),
        months(40).dt.offset_by("14d"),
    ],
    ids=["weeks", "fortnights", "last weekdays", "the 15th"],
)
def test_a_date_that_a_holiday_moved_keeps_its_step(times):
    for moved in (5, len(times) - 5):
        known = times[:-4].scatter(moved, times[moved] - dt.timedelta(1))
        assert forecast(table(known), 4)["time"].to_list() == times[-4:].to_list()


def where(times, condition):
    return times.to_frame("t").filter(condition)["t"]


def after_weeks(gaps):
    return pl.Series([dt.date(2020, 2, 1) + dt.timedelta(weeks=int(weeks)) for weeks in np.cumsum(gaps)])


T = pl.col("t").dt
HOURS = pl.datetime_range(dt.datetime(2024, 1, 1), dt.datetime(2024, 2, 25, 23), "1h", eager=True)
YEARS = days(4 * 365, dt.date(2020, 1, 1))
# Each has its times, and how many of the last to forecast.
PATTERNS = {
    "opening hours": (where(HOURS, T.hour().is_between(9, 17)), 20),
    "a lunch break": (where(HOURS, T.hour().is_in([9, 10, 11, 14, 15, 16])), 20),
    "a night shift": (where(HOURS, ~T.hour().is_between(6, 21)), 20),
    "short Saturdays": (
        where(HOURS, T.hour().is_between(9, pl.when(T.weekday() < 6).then(17).otherwise(12)) & (T.weekday() < 7)),
        60,
    ),
    "opening hours into summer": (
        where(zoned(dt.datetime(2024, 2, 1), dt.datetime(2024, 3, 12), "30m"), T.hour().is_between(9, 17)),
        60,
    ),
    "closed on Mondays": (where(days(120), T.weekday() > 1), 10),
    "Sunday to Thursday": (where(days(120), ~T.weekday().is_in([5, 6])), 10),
    "market days": (where(days(200), T.weekday().is_in([3, 6])), 6),
    "4-4-5 periods": (after_weeks([4, 4, 5] * 16), 6),
    "5-4-4 periods": (after_weeks([5, 4, 4] * 10), 4),
    "first Mondays": (where(YEARS, (T.weekday() == 1) & (T.day() <= 7)), 6),
    "last Fridays": (where(YEARS, (T.weekday() == 5) & (T.offset_by("1w").dt.day() <= 7)), 6),
    "the 1st and the 15th": (where(YEARS, T.day().is_in([1, 15])), 6),
    "the 15th and the last day": (where(YEARS, (T.day() == 15) | (pl.col("t") == T.month_end())), 6),
    "every 30 days": (YEARS.gather_every(30), 6),
    "every 45 days": (YEARS.gather_every(45), 6),
    "every 90 days": (YEARS.gather_every(90), 4),
    "summer days": (where(YEARS, T.month().is_between(5, 9)), 170),
    "winter months": (where(months(96), ~T.month().is_between(4, 10)), 7),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_the_forecast_has_the_next_times_of_the_pattern(name):
    times, horizon = PATTERNS[name]
    result = forecast(table(times, noisy(np.full(len(times), 100.0)))[:-horizon], horizon)
    assert result["time"].to_list() == times[-horizon:].to_list()
    assert_allclose(result["forecast"], 100, rtol=0.06)


def test_a_season_is_counted_in_the_times_that_occur():
    hours, periods = PATTERNS["opening hours"][0], PATTERNS["4-4-5 periods"][0]
    by_hour = 100 + 40 * np.sin((hours.dt.hour().to_numpy() - 9) * np.pi / 8)
    for times, truth in [(hours, by_hour), (periods, np.array([400.0, 400, 500] * 16))]:
        assert_allclose(forecast(table(times, noisy(truth, 0.01))[:-9], 9)["forecast"], truth[-9:], rtol=0.03)


def test_each_series_has_its_own_times_in_a_forecast_and_in_a_backtest():
    times = {
        "daily": days(140),
        "weekdays": where(days(140), T.weekday() < 6),
        "weekends": where(days(140), T.weekday() > 5),
    }
    rows = pl.concat(
        table(own, noisy(np.full(len(own), 50.0))).with_columns(s=pl.lit(name)) for name, own in times.items()
    )
    for result in [forecast(rows, 7, series="s"), backtest_rows(rows, 7, series="s")]:
        weekdays = dict(result.group_by("series").agg(pl.col("time").dt.weekday().unique().sort()).rows())
        assert weekdays == {"daily": [1, 2, 3, 4, 5, 6, 7], "weekdays": [1, 2, 3, 4, 5], "weekends": [6, 7]}


def test_a_few_stray_rows_and_days_off_do_not_change_the_opening_days():
    times = where(days(280), (T.weekday() < 6) | T.ordinal_day().is_in([6, 160]))
    rows = table(times, noisy(np.full(len(times), 50.0))).filter(~T.ordinal_day().is_in([1, 89, 92, 148]))
    assert forecast(rows, 10)["time"].dt.weekday().to_list() == [1, 2, 3, 4, 5] * 2


@pytest.mark.parametrize(
    "times",
    [
        pl.Series([2024 * 100 + month for month in range(1, 13)]),
        pl.Series([20231, 20232, 20233, 20234, 20241]),
        YEARS.gather(np.cumsum(np.random.default_rng(0).integers(20, 45, 30))),
        after_weeks(np.random.default_rng(0).integers(3, 7, 30)),
    ],
    ids=["202412", "quarters as codes", "meter readings", "uneven weeks"],
)
def test_times_whose_next_are_not_plain_ask_for_the_step(times):
    with pytest.raises(pl.exceptions.ComputeError, match="'every'"):
        forecast(table(times), 3)
