"""`drift`, on real tables with the errors that data pipelines typically introduce."""

from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
import pytest

import polars_gbm as gbm
from tests.polars.tables import FEATURES, real, split


def drift(model, rows):
    return rows.select(gbm.drift(model)).item().struct.unnest()


def feature_drift(model, rows, feature):
    return drift(model, rows).row(by_predicate=pl.col("feature") == feature, named=True)


@pytest.fixture(scope="module")
def trained_on_flights(flights):
    rows = flights.gather_every(9).with_columns(
        when=pl.col("time_hour").str.to_datetime(time_zone="UTC"),
        id=pl.format("k{}", pl.int_range(pl.len())),
        route=pl.concat_list("origin", "dest"),
        is_late=pl.col("dep_delay") > 0,
    )
    train, test = split(rows.drop("time_hour"))
    return gbm.fit(train, "arr_delay", n_trees=10, categorical=["flight"]), train, test


def test_rows_like_those_of_training_have_no_drift(trained_on_flights):
    model, train, test = trained_on_flights
    assert drift(model, train)["psi"].max() < 0.01
    for rows in [test, test[:1000], test[:150]]:
        result = drift(model, rows)
        assert sorted(result["feature"]) == model.summary()["features"]
        assert result["psi"].is_sorted(descending=True)
        assert 0 <= result["psi"].min() <= result["psi"].max() < 0.1


@pytest.mark.parametrize(
    ("name", "target"),
    [("wa_churn", "churn"), ("Sacramento", "price"), ("ames", "Sale_Price"), ("credit_data", "Status")],
)
def test_held_out_rows_of_small_tables_have_low_drift(name, target):
    for seed in range(3):
        train, test = split(real("modeldata", name), seed)
        assert drift(gbm.fit(train, target, n_trees=20), test)["psi"].max() < 0.1


@pytest.mark.parametrize(
    ("change", "field"),
    [
        (pl.col("distance") * 1.609, None),
        (pl.col("air_time") / 60, "out_of_range"),
        (pl.col("is_late").cast(pl.Int8) * 100, None),
        (pl.col("year") - 2000, "out_of_range"),
        (pl.col("when") + pl.duration(days=400), "out_of_range"),
        (pl.col("carrier").str.to_lowercase(), "unseen"),
        (pl.col("tailnum").str.to_lowercase(), "unseen"),
        (pl.col("flight") + 10_000, "unseen"),
        (pl.col("route").list.eval(pl.element().str.to_lowercase()), None),
        (pl.col("route").list.head(0), None),
        (pl.lit(None).alias("dep_delay"), "missing"),
        (pl.lit(None, pl.Float64).alias("origin"), "missing"),
        (pl.lit(None).alias("route"), "missing"),
    ],
    ids=str,
)
def test_a_corrupted_column_is_ranked_first(trained_on_flights, change, field):
    model, _, test = trained_on_flights
    first, second = drift(model, test.with_columns(change)).rows(named=True)[:2]
    assert first["feature"] == change.meta.output_name()
    assert first["psi"] > 0.25 > 0.1 > second["psi"]
    assert field is None or first[field] > 0.95


def test_psi_and_fractions_match_a_calculation_by_hand():
    def rows(kinds, numbers):
        kind = [value for value, count in kinds.items() for _ in range(count)]
        return pl.DataFrame({"kind": kind, "x": numbers, "y": np.arange(len(kind))}, nan_to_null=True)

    def psi(old, new):
        return float(np.sum((np.array(new) - old) * np.log(np.array(new) / old)))

    model = gbm.fit(rows({"a": 5000, "b": 3000, None: 2000}, np.arange(10_000.0)), "y", n_trees=1)
    numbers = np.r_[np.linspace(0, 9999, 1000), np.linspace(0, 4999, 1000)]
    new = rows({"a": 400, "b": 1400, None: 200}, numbers)
    assert feature_drift(model, new, "kind") == {
        "feature": "kind",
        "psi": pytest.approx(psi([0.5, 0.3, 0.2], [0.2, 0.7, 0.1])),
        "missing": 0.1,
        "trained_missing": 0.2,
        "unseen": 0,
        "out_of_range": 0,
    }
    assert feature_drift(model, new, "x")["psi"] == pytest.approx(psi([0.1] * 10, [0.15] * 5 + [0.05] * 5), rel=0.02)
    new = rows({"a": 4, "A": 3, "": 1}, np.array([-1, 0, 9999, 10_000, np.inf, np.nan, 5, 5]))
    assert feature_drift(model, new, "kind")["unseen"] == 0.5
    assert [feature_drift(model, new, "x")[field] for field in ("missing", "unseen", "out_of_range")] == [
        1 / 8,
        0,
        3 / 8,
    ]


def test_text_with_unknown_words_drifts_and_a_change_of_case_does_not(data_folder):
    train, test = split(pl.read_parquet(data_folder / "reviews.parquet"))
    model = gbm.fit(train, "score", n_trees=5)
    assert feature_drift(model, test.with_columns(pl.col("review").str.to_uppercase()), "review")["psi"] < 0.02
    assert feature_drift(model, test.with_columns(pl.col("review").str.reverse()), "review")["psi"] > 0.25


def test_order_chunks_and_types_change_nothing(trained_on_flights):
    model, train, _ = trained_on_flights
    shuffled = pl.concat([train, train]).sample(fraction=1, shuffle=True, seed=1)
    other = pl.concat(shuffled.iter_slices(7001), rechunk=False).cast({"dest": pl.Categorical, "hour": pl.Int8})
    assert drift(model, other).equals(drift(model, pl.concat([train, train])))


def test_a_model_without_stored_distributions_gives_partial_results(table):
    folder = Path(__file__).parents[1] / "models/v1"
    result = drift(gbm.Model.load(folder / "huber.parquet"), pl.read_parquet(folder / "rows.parquet"))
    assert result.drop("feature", "missing").null_count().row(0) == (7,) * 4
    colour_null_fraction = pl.read_parquet(folder / "rows.parquet")["colour"].is_null().mean()
    assert result.select("feature", "missing").row(0) == ("colour", colour_null_fraction)

    frame = table.select(FEATURES).to_pandas().astype({"kind": "category"})
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(frame, table["y"].to_numpy()), 20)
    result = drift(gbm.Model.from_lightgbm(booster), table.with_columns(pl.col("kind").str.to_uppercase()))
    assert result.row(0) == ("kind", None, 0, None, 1, None)


def test_drift_per_group_uses_the_model_of_each_group(table, model):
    models = table.group_by("shop").agg(gbm.train("y", FEATURES, n_trees=2)).filter(pl.col("shop") > 0)
    rows = table.join(models, on="shop", how="left")
    result = dict(rows.group_by("shop").agg(gbm.drift("model", FEATURES)).rows())
    assert result[0] is None
    shop_model = gbm.Model(models.filter(shop=1)["model"].item())
    assert result[1] == drift(shop_model, table.filter(shop=1)).to_dicts()
    assert rows.filter(pl.col("shop") < 2).select(gbm.drift("model", FEATURES)).item().to_list() == result[1]
    with pytest.raises(pl.exceptions.ComputeError, match="same on every row of a group"):
        rows.select(gbm.drift("model", FEATURES))
    assert table[:0].select(gbm.drift(model)).item() is None
