"""`anomalies`, on generated series whose noise is known."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polars_gbm as gbm
from tests.polars.time_series import anomalies, days, months, noisy, table, tables

N_DAYS = 500
TRUTH = 200 + np.arange(N_DAYS) / 5 + 40 * (days(N_DAYS).dt.weekday() > 5).to_numpy()


def ordinary(n_series):
    return TRUTH + np.random.default_rng(0).normal(0, 5, (n_series, N_DAYS))


def test_spikes_and_dips_of_four_standard_errors_are_found():
    random = np.random.default_rng(1)
    shifts = 20 * random.choice([-1, 0, 1], (30, N_DAYS), p=[0.005, 0.99, 0.005])
    rows = tables(days(N_DAYS), ordinary(30) + shifts).with_columns(is_planted=shifts.ravel() != 0)
    found = anomalies(rows, series="s").join(
        rows, left_on=["series", "time"], right_on=["s", "t"], maintain_order="left"
    )
    assert found["is_planted"].sum() > 0.85 * rows["is_planted"].sum()
    assert found["value"].equals(found["y"])
    assert found["score"].is_sorted(descending=True)
    assert found["score"].min() > 1
    assert not found.select(pl.col("value").is_between("lower", "upper").any()).item()


@pytest.mark.parametrize("coverage", [None, 0.9])
def test_ordinary_values_are_flagged_at_the_stated_rate(coverage):
    found = anomalies(tables(days(N_DAYS), ordinary(30)), series="s", coverage=coverage)
    assert len(found) / (30 * N_DAYS) == pytest.approx(1 - (coverage or 0.99), rel=0.35)


@pytest.mark.parametrize("index", [0, 250, N_DAYS - 1])
def test_no_value_helps_to_predict_itself_or_makes_its_neighbours_anomalies(index):
    expected = []
    for size in (100, 100_000):
        values = ordinary(1)[0] + size * (np.arange(N_DAYS) == index)
        found = anomalies(table(days(N_DAYS), values), coverage=0.9999)
        assert found["time"].to_list() == [days(N_DAYS)[index]]
        expected.append(found["expected"][0])
    assert expected[0] == expected[1] == pytest.approx(TRUTH[index], abs=8)


def test_a_holiday_or_an_offer_explains_its_day():
    times, offer = days(3 * 365, dt.date(2021, 1, 1)), np.random.default_rng(0).random(3 * 365) < 0.03
    good_fridays = [dt.date(2021, 4, 2), dt.date(2022, 4, 15), dt.date(2023, 4, 7)]
    rows = table(times, noisy(100.0 + 80 * offer - 50 * times.is_in(good_fridays).to_numpy()), offer=offer)
    assert set(anomalies(rows, features="offer").filter(pl.col("score") > 3)["time"]) >= set(good_fridays)
    assert anomalies(rows, features="offer", holidays="GB")["score"].max() < 3


def test_an_absent_day_is_an_anomaly_if_it_means_zero():
    rows = table(days(N_DAYS), ordinary(1)[0]).filter(pl.col("t") != dt.date(2024, 6, 5))
    assert anomalies(rows, missing="zero")["time", "value"].row(0) == (dt.date(2024, 6, 5), 0)
    assert anomalies(rows)["score"].max() < 2


def test_an_ordinary_sale_of_a_slow_part_is_no_anomaly_but_a_bulk_order_is():
    values = np.random.default_rng(0).poisson(0.2, (20, N_DAYS))
    values[7, 300] = 12
    found = anomalies(tables(days(N_DAYS), values), series="s")
    assert found["series", "value"].row(0) == (7, 12)
    assert len(found) < 0.025 * values.size


def test_a_missing_seasonal_peak_is_an_anomaly():
    values = noisy(np.tile([100.0] * 11 + [200], 8))
    values[59] = 100
    found = anomalies(table(months(96), values))
    assert found["time"][0] == dt.date(2014, 12, 1)
    assert_allclose(found["expected"][0], 200, rtol=0.1)


@pytest.mark.parametrize("values", [[], [1.0, 900, 1], [5.0] * 50, [0.0] * 50, 0.1 * np.arange(50) - 2], ids=len)
def test_a_series_without_anomalies_gives_null(values):
    rows = table(pl.int_range(len(values), eager=True), pl.Series(values, dtype=pl.Float64))
    assert rows.select(gbm.anomalies("y", "t")).item() is None
