"""Forecasts, losses as formulas, and times to an event."""

import json
from datetime import date

import altair
import polars as pl
import pytest

import polars_gbm as gbm
from tests.released.programs import Column, python, sql, training_rows

TRAIN = training_rows()
SALES = pl.DataFrame({"day": pl.date_range(date(2024, 1, 1), date(2024, 3, 10), eager=True)}).with_columns(
    shop=pl.lit(7, pl.Int32),
    offer=pl.int_range(70) % 3,
    sold=pl.when(pl.int_range(70) < 68).then(10.0 * pl.col("day").dt.weekday()),
)
OPTIONS = {"horizon": 2, "every": "1d", "season": [7], "coverage": 0.8, "effort": "fast", "seed": 1, "threads": 1}
OPTIONS |= {"series": Column("shop")}


def call(program, function, **more):
    given = {name: python(value) for name, value in OPTIONS.items()} | more
    found = SALES.select(getattr(gbm, function)(value="sold", time="day", features=["offer"], **given))[function].item()
    SALES.write_parquet(program.folder / "sales.parquet")
    options = sql(OPTIONS | more | {"features": {"offer": Column("offer")}})
    (row,) = program.rows(f"SELECT gbm_{function}(sold, day, {options}) AS r FROM 'sales.parquet'")
    expected = [{name: value for name, value in own.items() if value is not None} for own in found]
    assert row["r"] == json.loads(json.dumps(expected, default=str))
    return found.struct.unnest()


def test_forecast(program):
    found = call(program, "forecast")
    assert found.schema == pl.Schema(
        {"series": pl.Int32, "time": pl.Date, "step": int, "forecast": float, "lower": float, "upper": float}
    )
    assert found.select("series", "time", "step").rows() == [(7, date(2024, 3, 9), 1), (7, date(2024, 3, 10), 2)]
    assert found["forecast"].to_list() == pytest.approx([60, 70], rel=0.05)
    chart = gbm.plot_forecast(frame=SALES, value="sold", time="day", top=1, horizon=2)
    assert isinstance(chart, altair.TopLevelMixin)


def test_backtest(program):
    found = call(program, "backtest", folds=2)
    assert found.schema == pl.Schema({"cutoff": pl.Date, "method": str, "metric": str, "value": float})
    assert set(found["cutoff"]) == {date(2024, 3, 4), date(2024, 3, 6)}
    assert set(found["metric"]) >= {"mae", "rmse", "mase", "wape", "coverage"}
    assert set(found["method"]) >= {"gbm", "seasonal_naive"}
    assert found.filter(method="seasonal_naive", metric="mae")["value"].to_list() == [0, 0]


@pytest.mark.parametrize("link", ["identity", "log", "logit"])
def test_a_formula(program, link):
    options = {"loss": "power(prediction - target / 10, 2)", "link": link, "n_trees": 30}
    model = gbm.fit(TRAIN, "y", "a", **options)
    assert model.summary()["objective"] == "formula"
    error = model.predict(TRAIN) - TRAIN["y"] / 10
    assert abs(error.mean()) < 0.01
    metrics = dict(TRAIN.select(gbm.evaluate(model, "y")).item().struct.unnest().rows())
    assert metrics["loss"] == pytest.approx((error**2).mean())
    query = f"SELECT encode(gbm_train(y, a, {sql(options)}), 'hex') AS m FROM train"
    assert program.rows(query) == [{"m": bytes(model).hex()}]


def test_cox(program):
    model = gbm.fit(TRAIN, "y", ["a", "b"], objective="cox", event="late", n_trees=30)
    row = {"a": 0.5, "b": 0.5}
    assert 1 == model.predict_survival(rows=row, at=0) > model.predict_survival(row, at=2) > 0
    found = TRAIN.select(
        gbm.metric("concordance", "y", gbm.predict(model), event="late"),
        gbm.predict_survival(model=model, features=["a", "b"], at="y").min(),
    )
    assert found["metric"].item() > 0.7
    query = """
        SELECT gbm_metric('concordance', y, gbm_predict(m, a, b), {event: late}) AS metric,
               min(gbm_predict_survival(m, a, b, {at: y})) AS predict_survival
        FROM train LEFT JOIN (
            SELECT gbm_train(y, a, b, {objective: 'cox', event: late, n_trees: 30}) AS m FROM train) ON true
    """
    assert program.rows(query) == found.to_dicts()
