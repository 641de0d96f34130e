"""The Cox objective, survival curves and the concordance index, against scikit-survival."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polars_gbm as gbm

sys.path.append(str(Path(__file__).parents[2] / ".venv/sksurv"))
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator

COX = {"objective": "cox", "event": "event"}


def table(count, seed=0):
    """Returns times in whole days, so that many are tied. The hazard is three times as high where `a` is true."""
    random = np.random.default_rng(seed)
    a, noise = random.random(count) < 0.5, random.normal(size=count)
    event_time, censoring_time = random.exponential(np.where(a, 20, 60)), random.exponential(80, count)
    return pl.DataFrame(
        {
            "a": a,
            "noise": noise,
            "time": np.ceil(np.minimum(event_time, censoring_time)),
            "event": event_time <= censoring_time,
        }
    )


def concordance(rows, prediction, **options):
    return rows.select(gbm.metric("concordance", "time", prediction, event="event", **options)).item()


def test_concordance_with_ties_and_weights():
    rows = table(900).with_columns(risk=(pl.col("a") + pl.col("noise")).round(), copies=pl.int_range(900) % 3)
    assert concordance(rows, "risk") == pytest.approx(
        concordance_index_censored(rows["event"], rows["time"], rows["risk"])[0]
    )
    copied = rows[np.repeat(np.arange(900), rows["copies"])]
    expected = concordance_index_censored(copied["event"], copied["time"], copied["risk"])[0]
    assert concordance(rows, "risk", weight="copies") == pytest.approx(expected)
    assert concordance(rows.with_columns(event=False), "risk") is None


def test_cox_recovers_the_hazard_ratio_and_the_curves_and_stops_early():
    rows = table(20_000)
    model = gbm.fit(rows, "time", **COX, effort="fast")
    assert model.summary()["features"] == ["a", "noise"]
    assert model.summary()["n_trees"] < 300
    model = gbm.fit(rows, "time", "a", **COX, n_trees=100, learning_rate=0.3)
    ratios = model.predict([{"a": False}, {"a": True}])
    assert ratios[1] / ratios[0] == pytest.approx(3, rel=0.05)
    grid = pl.DataFrame({"a": [False, True]}).join(pl.DataFrame({"day": range(0, 100, 5)}), how="cross")
    expected = np.exp(-grid["day"].to_numpy() / np.where(grid["a"], 20, 60))
    assert_allclose(grid.select(gbm.predict_survival(model, at="day")).to_series(), expected, atol=0.015)


def test_with_no_trees_the_curve_matches_kaplan_meier():
    rows = table(3000)
    times, expected = kaplan_meier_estimator(rows["event"].to_numpy(), rows["time"].to_numpy())
    model = gbm.fit(rows, "time", **COX, n_trees=0)
    actual = pl.DataFrame({"a": True, "noise": 0.0, "at": times}).select(gbm.predict_survival(model, at="at"))
    assert_allclose(actual.to_series(), expected, atol=0.004)


def test_a_weight_equals_repeated_rows():
    rows = table(4000).with_columns(copies=pl.when(pl.col("a") & ~pl.col("event")).then(5).otherwise(1))
    copied = rows[np.repeat(np.arange(4000), rows["copies"])]
    options = {**COX, "features": "a", "n_trees": 100, "learning_rate": 0.3}
    models = [
        gbm.fit(rows, "time", weight="copies", **options),
        gbm.fit(copied, "time", **options),
        gbm.fit(rows, "time", **options),
    ]
    weighted, repeated, unweighted = (model.predict_survival({"a": True}, at=30) for model in models)
    assert weighted == pytest.approx(repeated, abs=0.005)
    assert weighted > unweighted + 0.1


def test_on_rotterdam_concordance_is_high_and_the_mean_curve_matches_kaplan_meier(data_folder):
    rows = pl.read_parquet(data_folder / "rotterdam.parquet").rename({"days": "time", "died": "event"})
    times, expected = (
        values[:-60:40] for values in kaplan_meier_estimator(rows["event"].to_numpy(), rows["time"].to_numpy())
    )
    curves, scores = [], []
    for fold in range(3):
        test = rows.gather_every(3, fold)
        model = gbm.fit(rows.filter(pl.int_range(pl.len()) % 3 != fold), "time", **COX)
        curves.append([model.predict_survival(test, at=float(time)) for time in times])
        scores.append(dict(test.select(gbm.evaluate(model, "time", event="event").explode().struct.unnest()).rows()))
        assert scores[-1]["concordance"] == concordance(test, gbm.predict(model))
    assert np.mean([score["concordance"] for score in scores]) > 0.7
    assert (np.diff(np.hstack(curves), axis=0) <= 0).all()
    assert_allclose(np.hstack(curves).mean(axis=1), expected, atol=0.03)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"event": None}, "event"),
        ({}, {"objective": None}, "cox"),
        ({"time": -pl.col("time")}, {}, "must be a time of 0 or more"),
        ({"event": pl.lit("yes")}, {}, "event"),
        ({"event": pl.col("event") + 1}, {}, "event"),
    ],
)
def test_bad_input_is_an_error(change, options, message):
    with pytest.raises(ValueError, match=message):
        gbm.fit(table(50).with_columns(**change), "time", ["a"], **COX | options)
