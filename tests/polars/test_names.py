"""Matching features by name: natural sort order, NumPy arrays, and names that differ in case."""

from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import polars_gbm as gbm
from polars_gbm.sklearn import GBMClassifier, GBMRegressor
from tests.polars.tables import predictions

X = np.random.default_rng(0).normal(size=(600, 12))
Y = X[:, 2] - 2 * X[:, 10]
NAMES = [f"x{column}" for column in range(12)]


def test_an_estimators_model_and_its_export_score_the_array_that_trained_it():
    classifier = GBMClassifier(n_trees=30).fit(X, Y > 0)
    model, expected = classifier.model_, classifier.predict_proba(X)[:, 1]
    assert model.summary()["features"] == NAMES
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.classify(X), classifier.predict(X))
    assert_allclose(lightgbm.Booster(model_str=model.export("lightgbm")).predict(X), expected, atol=1e-9)
    assert model.explain(X).equals(model.explain(pl.DataFrame(X, NAMES)))


def test_every_list_of_names_is_in_natural_order():
    rows = pl.DataFrame({"v": X, "lag 10": X[:, 0], "lag 9": X[:, 1], "y": 5.0})
    model, expected = gbm.fit(rows, "y", n_trees=1), ["lag 9", "lag 10", *(f"v[{index}]" for index in range(12))]
    assert model.summary()["features"] == expected
    # A constant model gives every feature the same importance, so only their names order them.
    assert model.importance()["feature"].to_list() == ["lag 9", "lag 10", "v"]
    for function in (gbm.drivers, gbm.drift):
        nulls = rows.clear(1)
        assert nulls.select(function(model)).item().struct.field("feature").to_list() == expected


def test_options_and_init_model_find_numbered_names():
    rows = pl.DataFrame(X, NAMES).with_columns(y=Y)
    first = gbm.fit(rows, "y", NAMES[2:], n_trees=10, monotone={"x10": -1, "x2": 1})
    continued = gbm.fit(rows, "y", n_trees=5, init_model=first)
    assert_allclose(predictions(continued, rows, n_trees=10), predictions(first, rows))


def test_a_stored_model_with_features_in_byte_order_still_works():
    folder = Path(__file__).parents[1] / "models/v2-numbered"
    model, rows = gbm.Model.load(folder / "numbered.parquet"), pl.read_parquet(folder / "rows.parquet")
    assert model.summary()["features"] == sorted(NAMES)
    assert_array_equal(model.predict(rows.select(NAMES).to_numpy()), predictions(model, rows))
    continued = gbm.fit(rows, "y", NAMES, n_trees=1, init_model=model)
    assert_allclose(predictions(continued, rows, n_trees=model.summary()["n_trees"]), predictions(model, rows))


@pytest.mark.parametrize("names", [list("lkjihgfedcba"), [f"x{n}" for n in range(1, 13)], [f"f{n}" for n in range(12)]])
def test_an_array_needs_columns_if_the_model_was_trained_on_a_frame(names):
    rows = pl.DataFrame(X, names).with_columns(y=Y)
    model = gbm.fit(rows, "y", n_trees=5)
    for method in (model.predict, model.reasons, model.explain):
        with pytest.raises(ValueError, match=r"columns=\["):
            method(X)
    assert_array_equal(model.predict(rows.to_numpy()[:, ::-1], columns=rows.columns[::-1]), predictions(model, rows))
    with pytest.raises(ValueError, match=f"needs the feature '{names[0]}'"):
        model.predict(X, columns=["other", *names[1:]])
    with pytest.raises(ValueError, match="twice"):
        model.predict(X, columns=[names[1], *names[1:]])
    with pytest.raises(TypeError, match="NumPy array"):
        model.predict(rows, columns=names)


def test_an_array_needs_columns_if_one_column_was_not_a_feature():
    array = np.abs(X)
    regressor = GBMRegressor(objective="poisson", exposure="x3", n_trees=5).fit(array, np.abs(Y))
    with pytest.raises(ValueError, match=r"columns=\["):
        regressor.model_.predict(array, exposure=1)
    assert_array_equal(regressor.model_.predict(array, columns=NAMES, exposure="x3"), regressor.predict(array))


def test_an_imported_booster_trained_on_an_array_accepts_an_array():
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, Y), 5)
    assert_allclose(gbm.Model.from_lightgbm(booster).predict(X), booster.predict(X))
    assert_allclose(gbm.Model.from_lightgbm(booster, features=list("lkjihgfedcba")).predict(X), booster.predict(X))
    regressor = xgboost.XGBRegressor(n_estimators=5).fit(X, Y)
    assert_allclose(gbm.Model.from_xgboost(regressor).predict(X), regressor.predict(X), atol=1e-5)


@pytest.fixture(scope="module")
def nested(table):
    rows = table.select("y", "kind", Größe="a", home=pl.struct(city="shop"), v=pl.concat_arr("a", "b"))
    respelled = rows.select(
        pl.col("kind").alias(" Kind "), GRÖßE="Größe", Home=pl.col("home").struct.rename_fields(["CITY"]), V="v"
    )
    return gbm.fit(rows, "y", n_trees=20), rows[:50], respelled[:50]


def test_names_in_another_case_are_found_in_every_form_of_rows(nested):
    model, rows, respelled = nested
    expected = predictions(model, rows).tolist()
    assert predictions(model, respelled).tolist() == expected
    assert [model.predict(row) for row in respelled.to_dicts()] == expected
    for inputs in (respelled, respelled.lazy(), respelled.to_arrow(), respelled.to_dicts()):
        assert model.predict(inputs).to_list() == expected
    assert (
        model.explain(respelled)
        .select(model.summary()["features"])
        .equals(model.explain(rows).select(model.summary()["features"]))
    )
    assert respelled.select(gbm.drift(model)).equals(rows.select(gbm.drift(model)))


def test_an_exact_name_wins_and_two_inexact_matches_are_refused(table, model):
    rows, expected = table[:5].with_columns(A=9.0).rename({"b": "B"}), predictions(model, table[:5]).tolist()
    assert predictions(model, rows).tolist() == expected
    for inputs in (rows, rows.to_pandas(), rows.to_dicts(), rows.select(rows.columns[::-1]).to_dicts()):
        assert model.predict(inputs).to_list() == expected
    for inputs in (rows.rename({"a": "a "}), rows.rename({"a": "a "}).row(0, named=True)):
        with pytest.raises(ValueError, match="needs the feature 'a'"):
            model.predict(inputs)


def test_thousands_of_features_are_selected_by_name():
    rows = pl.DataFrame(np.random.default_rng(1).normal(size=(20, 3000)), [f"größe (level {n})" for n in range(3000)])
    model = gbm.fit(rows, pl.Series(Y[:20]), n_trees=2, min_leaf_rows=1)
    assert_array_equal(predictions(model, rows.rename(str.title)), model.predict(rows))


def test_a_key_of_group_by_is_still_a_feature(table, model):
    result = table.group_by("kind").agg(gbm.evaluate(model, "y")).filter(kind="p").drop("kind")
    assert result.equals(table.filter(kind="p").select(gbm.evaluate(model, "y")))
