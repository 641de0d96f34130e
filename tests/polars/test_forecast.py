"""`forecast` and `backtest`, on generated series whose future is known and on real series."""

import datetime as dt
from decimal import Decimal

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import polars_gbm as gbm
from tests.polars.time_series import backtest, backtest_rows, days, forecast, months, panel, table


def test_a_forecast_follows_trend_and_season_and_its_interval_covers_and_widens():
    rows = panel(60, 84)
    result = forecast(rows.filter(pl.col("t").dt.year() < 2016), 12, series="s")
    result = result.join(rows, left_on=["series", "time"], right_on=["s", "t"])
    assert len(result) == 720
    assert (result["forecast"] / result["y"] - 1).abs().mean() < 0.04
    assert 0.85 < result.select(pl.col("y").is_between("lower", "upper").mean()).item() < 0.98
    widths = result.group_by("step").agg(width=((pl.col("upper") - pl.col("lower")) / pl.col("y")).mean()).sort("step")
    assert widths["width"][-1] > widths["width"][0]


def test_a_forecast_beats_seasonal_naive_on_texas_housing(data_folder):
    rows = pl.read_parquet(data_folder / "housing.parquet").rename({"sales": "y", "month": "t"})
    result = backtest(rows, 12, series="city").filter(metric="mase").pivot("method", index="cutoff", values="value")
    assert result["cutoff"].to_list() == [dt.date(year, 7, 1) for year in (2012, 2013, 2014)]
    assert (result["gbm"] < result["seasonal_naive"]).all()


def test_backtest_metrics_match_those_of_a_forecast_from_the_cutoff():
    rows, cutoff = panel(12), dt.date(2015, 6, 1)
    result = backtest(rows, 6, series="s", folds=1)
    assert result["cutoff"].unique().to_list() == [cutoff]
    scale = pl.col("y").diff(12).abs().filter(pl.col("t") <= cutoff).mean().over("s")
    known = rows.with_columns(scale=scale, naive=pl.col("y").shift(12).over("s"))
    ahead = forecast(rows.filter(pl.col("t") <= cutoff), 6, series="s")
    ahead = ahead.join(known, left_on=["series", "time"], right_on=["s", "t"])
    for method, column in [("gbm", "forecast"), ("seasonal_naive", "naive")]:
        error, values = (ahead[column] - ahead["y"]).abs(), dict(result.filter(method=method)["metric", "value"].rows())
        expected = [
            error.mean(),
            (error**2).mean() ** 0.5,
            (error / ahead["scale"]).mean(),
            error.sum() / ahead["y"].sum(),
        ]
        assert_allclose([values[name] for name in ("mae", "rmse", "mase", "wape")], expected, rtol=1e-12)
    covered = ahead.select(pl.col("y").is_between("lower", "upper").mean()).item()
    assert result.filter(method="gbm", metric="coverage")["value"].item() == pytest.approx(covered)


def test_backtest_rows_are_the_forecasts_from_each_cutoff_and_give_its_metrics():
    rows = panel(5)
    found, metrics = backtest_rows(rows, 6, series="s", folds=2), backtest(rows, 6, series="s", folds=2)
    assert found.columns == ["series", "cutoff", "time", "step", "value", "forecast", "lower", "upper"]
    assert found["cutoff"].unique().sort().to_list() == [dt.date(2014, 12, 1), dt.date(2015, 6, 1)]
    for (cutoff,), own in found.group_by("cutoff"):
        expected = forecast(rows.filter(pl.col("t") <= cutoff), 6, series="s")
        assert_frame_equal(own.drop("cutoff", "value"), expected, check_exact=True)
        assert own["value"].equals(
            own.join(rows, left_on=["series", "time"], right_on=["s", "t"], maintain_order="left")["y"]
        )
        mae = metrics.filter(cutoff=cutoff, method="gbm", metric="mae")["value"].item()
        assert (own["value"] - own["forecast"]).abs().mean() == pytest.approx(mae)


@pytest.mark.parametrize("features", [None, ["x"]])
def test_nothing_leaks_from_after_a_cutoff(features):
    rows = panel(12).with_columns(x=np.random.default_rng(0).random(12 * 72))
    changed = rows.with_columns(
        pl.when(pl.col("t") > dt.date(2015, 6, 1)).then(-100 * pl.col("y", "x")).otherwise(pl.col("y", "x")).name.keep()
    )
    before, after = (backtest(frame, 6, series="s", features=features) for frame in (rows, changed))
    assert_frame_equal(before[:20], after[:20], check_exact=True)
    assert after["value"][20] > 10 * before["value"][20]


def test_the_result_is_the_same_for_any_order_threads_and_chunks():
    rows = panel().with_columns(pl.col("s").cast(pl.String))
    shuffled = rows.sample(fraction=1, shuffle=True, seed=1)
    other = forecast(pl.concat([shuffled[:99], shuffled[99:]], rechunk=False), 5, series="s", threads=1)
    assert_frame_equal(forecast(rows, 5, series="s"), other, check_exact=True)


def test_known_features_move_the_forecast():
    random, days = np.random.default_rng(0), pl.date_range(dt.date(2023, 1, 1), dt.date(2024, 2, 4), eager=True)
    offer, price = random.choice(["none", "flyer"], 400, p=[0.8, 0.2]), random.uniform(1, 2, 400)
    truth = 100 * np.where(offer == "flyer", 2, 1) / price
    rows = table(days, truth * random.normal(1, 0.02, 400), offer=offer, price=price)
    rows = rows.with_columns(pl.when(pl.int_range(400) < 380).then("y"))
    result = forecast(rows, 20, features=["offer", "price"], effort="fast")
    assert_allclose(result["forecast"], truth[380:], rtol=0.12)
    assert_frame_equal(result, forecast(rows, 20, features=cs.all(), effort="fast"))
    with pytest.raises(pl.exceptions.ComputeError, match="no row has the time 2024-02-05, which is step 21"):
        forecast(rows, 21, features="price")


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series(["b", None, "a"]),
        pl.Series(["b", None, "a"], dtype=pl.Categorical),
        pl.Series(["b", None, "a"], dtype=pl.Enum(["z", "b", "a"])),
        pl.Series([2**62 + 1, None, 2**62], dtype=pl.UInt64),
        pl.Series([2**100 + 1, None, 2**100], dtype=pl.Int128),
        pl.Series([Decimal("1.5"), None, Decimal("0.5")]),
        pl.Series(
            [{"a": "x", "b": 2}, {"a": None, "b": 1}, {"a": "x", "b": 1}],
            dtype=pl.Struct({"a": pl.Categorical, "b": pl.Int8}),
        ),
    ],
    ids=lambda keys: str(keys.dtype),
)
def test_series_keep_their_type_and_each_ends_at_its_own_time(keys):
    rows = table([1, 2, 3, 1, 1, 2], [5.0, 5, 5, 6, 7, 7], s=keys.gather([0, 0, 0, 1, 2, 2]))
    query = rows.lazy().select(gbm.forecast("y", "t", horizon=1, series="s").explode().struct.unnest())
    assert query.collect_schema()["series"] == keys.dtype
    result = query.collect().sort("forecast")
    assert result["series"].dtype == keys.dtype
    assert result["series", "time", "forecast"].rows() == list(zip(keys, [4, 2, 3], [5, 6, 7], strict=True))


def test_a_series_key_may_have_several_columns_and_groups_are_forecast_separately():
    rows = panel(6).with_columns(shop=pl.col("s") % 2, item=pl.col("s") // 2)
    assert forecast(rows, 1, series=["shop", "item"])["series"][1] == {"shop": 0, "item": 1}
    groups = rows.group_by("shop").agg(gbm.forecast("y", "t", horizon=3, series="item")).filter(shop=1)
    assert_frame_equal(groups["forecast"].explode().struct.unnest(), forecast(rows.filter(shop=1), 3, series="item"))


def test_zeros_negatives_and_short_series():
    random = np.random.default_rng(0)
    values = {
        "rare": random.poisson(0.2, 120),
        "none": np.zeros(50),
        "falling": np.linspace(60, 1, 60),
        "negative": np.linspace(-1, -60, 60),
        "one": [4],
        "two": [4, 6],
        "empty": [np.nan],
    }
    rows = pl.concat(
        table(range(len(series)), np.array(series, float), s=pl.Series([name] * len(series)))
        for name, series in values.items()
    )
    result = forecast(rows, 8, series="s")
    assert (
        result.select((pl.col("lower") <= pl.col("forecast")) & (pl.col("forecast") <= pl.col("upper")))
        .to_series()
        .all(ignore_nulls=False)
    )
    assert result.filter(pl.col("series") != "negative")["lower"].min() == 0
    last = dict(result.filter(step=8)["series", "forecast"].rows())
    assert last == pytest.approx(
        {"rare": 0.2, "none": 0, "falling": 0, "negative": -68, "one": 4, "two": 5.5}, rel=0.15, abs=0.25
    )


@pytest.mark.parametrize("index", [0, 20, 47])
def test_one_outlier_does_not_distort_the_forecast(index):
    values = 100 + np.random.default_rng(0).normal(0, 2, 48)
    values[index] = 1e5
    result = forecast(table(months(48), values), 12)
    assert_allclose(result["forecast"], 100, atol=8)
    assert (result["upper"] - result["lower"]).max() < 70


def test_exponential_growth_is_extrapolated():
    truth = 100 * 1.05 ** np.arange(60)
    result = forecast(table(months(48), truth[:48] * np.random.default_rng(0).lognormal(0, 0.01, 48)), 12)
    assert_allclose(result["forecast"], truth[48:], rtol=0.12)
    assert pl.Series(truth[48:]).is_between(result["lower"], result["upper"]).mean() > 0.8


def test_input_without_usable_rows_gives_null():
    for rows in [
        table([1, 2]).clear(),
        table([1, 2], [None, None]),
        table([None, None]),
        table(pl.Series([None], dtype=pl.Date)),
    ]:
        assert rows.select(a=gbm.forecast("y", "t", horizon=2), b=gbm.backtest("y", "t", horizon=2)).row(0) == (
            None,
            None,
        )


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (
            table(months(2).gather([0, 1, 1]), s="Waco"),
            {"series": "s"},
            'rows of series "Waco" have the time 2010-02-01, with the values 2 and 3',
        ),
        (table([1, 2]), {"horizon": None}, "'horizon' must give the steps"),
        (table(["2024-01-01"]), {}, "time 't' has the type String. Cast it"),
        (table([1, 2], ["a", "b"]), {}, "value 'y' must hold numbers"),
        (table([1, 2], [1.0, np.inf]), {}, "infinite"),
        (table([202311, 202312, 202401]), {}, "202312 and 202401 look like dates"),
        (table([20240130, 20240131, 20240201]), {}, "look like dates"),
        (table([0, 1, 10**15]), {}, "nearly all of which are gaps"),
        (table(pl.Series([126, 127], dtype=pl.Int8)), {}, "128 is past the range of Int8"),
        (table(days(72)), {"every": "1mo"}, "2024-01-02 is not a whole number of steps"),
        (table(days(72)), {"every": "fortnight"}, "a count and a unit"),
        (table(days(72)), {"every": "1h"}, "finer than the times"),
        (table(days(72)), {"until": "March"}, "'until' must be a date or a timestamp"),
        (table(range(9)), {"until": "2024-01-01"}, "'until' must be an integer"),
        (table(days(72)), {"holidays": "Atlantis"}, "no holidays are known for 'Atlantis'"),
        (table(days(72)), {"holidays": ["2024-13-01"]}, "'2024-13-01', which is not a date"),
        (table(days(72, dt.date(2100, 1, 1))), {"holidays": "US"}, "known from 1980 to 2060"),
        (table(range(9)), {"holidays": "US"}, "needs times that are dates"),
        (table(range(9)), {"totals": True}, "needs the option 'series'"),
        (table([1, 1], s=["a", None]), {"series": "s", "totals": True}, "NULL in its key"),
        (table(range(6000), s=range(6000)), {"series": "s", "horizon": 20_000}, "past the limit of 100000000"),
    ],
)
def test_bad_input_names_its_cause(rows, options, message):
    with pytest.raises(pl.exceptions.ComputeError, match=message):
        forecast(rows, **{"horizon": 2} | options)


def test_any_series_gets_a_finite_forecast_within_its_interval():
    random = np.random.default_rng(0)
    for _ in range(150):
        count, size = random.integers(1, 120), 10.0 ** random.choice([-200, -9, 0, 9, 90])
        values = [random.normal(size=count), random.poisson(0.1, count), np.ones(count), random.lognormal(0, 6, count)][
            random.integers(4)
        ] * size
        values[:-1][random.random(count - 1) < random.choice([0, 0.5, 0.9])] = np.nan
        result = forecast(table(months(count), values), int(random.integers(1, 30)), effort="fast")
        bounds = result["lower", "forecast", "upper"].to_numpy()
        assert np.isfinite(bounds).all(), values
        assert (np.diff(bounds) >= 0).all(), values
