"""Models that the real XGBoost trained score and explain as they do there."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose

import polars_gbm as gbm
from tests.interop.tables import CITIES, contributions, features, predictions, targets, to_pandas

TRAIN, TEST = features(), features(400, seed=1)
TARGETS = targets(TRAIN)
# XGBoost adds in Float32.
CLOSE = {"rtol": 1e-5, "atol": 1e-5}


def matrix(table, target=None, **options):
    return xgb.DMatrix(to_pandas(table), target, enable_categorical=True, nthread=1, **options)


def train(target="real", **parameters):
    group = [30] * 50 if "rank" in parameters.get("objective", "") else None
    return xgb.train({"nthread": 1, "max_depth": 4} | parameters, matrix(TRAIN, TARGETS[target], group=group), 10)


@pytest.mark.parametrize(
    ("target", "parameters"),
    [
        *[("real", {"objective": f"reg:{name}error"}) for name in ["squared", "absolute", "pseudohuber"]],
        *[("positive", {"objective": f"reg:{name}"}) for name in ["gamma", "tweedie", "squaredlogerror"]],
        *[("binary", {"objective": f"binary:{name}"}) for name in ["logistic", "logitraw", "hinge"]],
        *[("binary", {"objective": name}) for name in ["reg:logistic", "rank:ndcg", "rank:map", "rank:pairwise"]],
        ("real", {"objective": "reg:quantileerror", "quantile_alpha": 0.3}),
        ("real", {"objective": "reg:expectileerror", "expectile_alpha": 0.3}),
        ("count", {"objective": "count:poisson"}),
        ("real", {"rate_drop": 0.5}),
        ("real", {"num_parallel_tree": 3, "subsample": 0.5}),
        ("real", {"max_cat_to_onehot": 100}),
        ("real", {"max_depth": 0, "max_leaves": 255, "grow_policy": "lossguide"}),
        ("real", {"gamma": 1e9}),
    ],
    ids=str,
)
def test_predictions_and_contributions_match(target, parameters):
    booster = train(target, **parameters)
    model = gbm.Model.from_xgboost(booster)
    assert_allclose(predictions(model, TEST), booster.predict(matrix(TEST)), **CLOSE)
    assert_allclose(contributions(model, TEST), booster.predict(matrix(TEST), pred_contribs=True), **CLOSE)


def test_json_and_ubjson_give_one_model(tmp_path):
    booster = train()
    for name in ["model.json", "model.ubj"]:
        booster.save_model(tmp_path / name)
        assert gbm.Model.from_xgboost(tmp_path / name) == gbm.Model.from_xgboost(booster)


@pytest.mark.parametrize("forest", [1, 2])
def test_multiclass(forest):
    booster = train("classes", objective="multi:softprob", num_class=3, num_parallel_tree=forest, subsample=0.8)
    model = gbm.Model.from_xgboost(booster, labels=["low", "mid", "high"])
    assert_allclose(predictions(model, TEST), booster.predict(matrix(TEST)), **CLOSE)
    theirs = booster.predict(matrix(TEST), pred_contribs=True)
    assert_allclose(contributions(model, TEST, label="high"), theirs[:, 2], **CLOSE)


def test_several_quantiles_match_once_sorted():
    booster = train(objective="reg:quantileerror", quantile_alpha=[0.1, 0.5, 0.9])
    model = gbm.Model.from_xgboost(booster)
    ours = np.column_stack([predictions(model, TEST, quantile=level) for level in [0.1, 0.5, 0.9]])
    assert_allclose(ours, np.sort(booster.predict(matrix(TEST))), **CLOSE)


def test_values_on_and_beside_every_threshold():
    booster = train()
    model = gbm.Model.from_xgboost(booster)
    for name in ["x", "gaps", "whole"]:
        edges = booster.trees_to_dataframe().query("Feature == @name")["Split"].to_numpy(np.float32)
        below = np.nextafter(edges, np.float32(-np.inf))
        halfway = (edges.astype(float) + below) / 2
        values = [edges, below, halfway, np.nextafter(halfway, np.inf), np.nextafter(halfway, -np.inf), [np.nan]]
        rows = TEST.head(10).drop(name).join(pl.DataFrame({name: np.concatenate(values)}), how="cross")
        assert_allclose(predictions(model, rows), booster.predict(matrix(rows.select(TEST.columns))), **CLOSE)


def test_pruned_trees_match():
    def numeric(table, target=None):
        return matrix(table.drop("city", "shop"), target)

    booster = xgb.train({"nthread": 1, "tree_method": "exact", "gamma": 15}, numeric(TRAIN, TARGETS["real"]), 5)
    assert_allclose(predictions(gbm.Model.from_xgboost(booster), TEST), booster.predict(numeric(TEST)), **CLOSE)


def test_codes_in_an_array_match_with_and_without_their_values():
    def coded(table, target=None):
        array = table.select("x", pl.col("city").cast(pl.Enum(CITIES)).to_physical(), "shop").to_numpy()
        return xgb.DMatrix(array, target, feature_types=["q", "c", "c"], enable_categorical=True)

    booster = xgb.train({"nthread": 1}, coded(TRAIN, TARGETS["real"]), 10)
    names, theirs = ["x", "city", "shop"], booster.predict(coded(TEST))
    named = gbm.Model.from_xgboost(booster, features=names, categories={"city": CITIES})
    assert_allclose(predictions(named, TEST), theirs, **CLOSE)
    codes = TEST.with_columns(pl.col("city").cast(pl.Enum(CITIES)).to_physical())
    assert_allclose(predictions(gbm.Model.from_xgboost(booster, features=names), codes), theirs, **CLOSE)


def test_an_early_stopped_model_predicts_as_its_source_does(tmp_path):
    wrapper = xgb.XGBRegressor(learning_rate=0.9, early_stopping_rounds=5, enable_categorical=True, n_jobs=1)
    watched = [(to_pandas(TEST), targets(TEST)["real"])]
    wrapper.fit(to_pandas(TRAIN), TARGETS["real"], eval_set=watched, verbose=False)
    wrapper.save_model(tmp_path / "model.json")
    for source in [wrapper, tmp_path / "model.json"]:
        assert_allclose(predictions(gbm.Model.from_xgboost(source), TEST), wrapper.predict(to_pandas(TEST)), **CLOSE)
    model, best = gbm.Model.from_xgboost(wrapper.get_booster()), wrapper.best_iteration + 1
    assert_allclose(predictions(model, TEST), wrapper.get_booster().predict(matrix(TEST)), **CLOSE)
    assert f"n_trees {best}" in " ".join(model.summary()["notes"])
    assert_allclose(predictions(model, TEST, n_trees=best), wrapper.predict(to_pandas(TEST)), **CLOSE)


@pytest.mark.parametrize(
    ("parameters", "columns", "name"),
    [
        ({"booster": "gblinear"}, 1, "gblinear"),
        ({"objective": "survival:cox"}, 1, "survival:cox"),
        ({}, 2, "several targets"),
        ({"objective": "multi:softprob", "num_class": 3, "multi_strategy": "multi_output_tree"}, 1, "vector leaves"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*gblinear")
def test_what_cannot_be_carried_over_is_refused_by_name(parameters, columns, name):
    data = xgb.DMatrix(TRAIN.select("x").to_numpy(), np.tile(TARGETS["classes"], (columns, 1)).T)
    with pytest.raises(ValueError, match=name):
        gbm.Model.from_xgboost(xgb.train({"nthread": 1} | parameters, data, 2))


def test_a_base_margin_takes_the_place_of_the_starting_score():
    margins = [np.log(table["shop"].to_numpy() / 50 + 0.1) for table in (TRAIN, TEST)]
    booster = xgb.train({"objective": "count:poisson"}, matrix(TRAIN, TARGETS["count"], base_margin=margins[0]), 5)
    model = gbm.Model.from_xgboost(booster, offset=True)
    theirs = booster.predict(matrix(TEST, base_margin=margins[1]))
    assert_allclose(predictions(model, TEST, offset=margins[1]), theirs, **CLOSE)
    with pytest.raises(pl.exceptions.ComputeError, match="needs the option 'offset'"):
        predictions(model, TEST)


def test_parallel_trees_are_one_round():
    booster = train(num_parallel_tree=4, subsample=0.5)
    model, first = gbm.Model.from_xgboost(booster), {"iteration_range": (0, 2)}
    assert_allclose(predictions(model, TEST, n_trees=2), booster.predict(matrix(TEST), **first), **CLOSE)
    assert_allclose(
        contributions(model, TEST, n_trees=2), booster.predict(matrix(TEST), pred_contribs=True, **first), **CLOSE
    )
    more = gbm.fit(TRAIN.with_columns(y=TARGETS["real"]), "y", init_model=model, n_trees=3)
    assert (more.summary()["n_trees"], more.history().height) == (13, 13)
    assert_allclose(predictions(more, TEST, n_trees=10), predictions(model, TEST))


def test_a_classifier_of_raw_scores_gives_them():
    wrapper = xgb.XGBClassifier(objective="binary:logitraw", n_estimators=3, enable_categorical=True)
    wrapper.fit(to_pandas(TRAIN), TARGETS["binary"])
    theirs = wrapper.predict(to_pandas(TEST), output_margin=True)
    assert_allclose(predictions(gbm.Model.from_xgboost(wrapper), TEST), theirs, **CLOSE)


@pytest.mark.parametrize("kind", ["uint8", "uint16", "uint32", "int16"])
def test_categories_keep_their_sign(kind):
    values = np.array([10, np.iinfo(kind).min, np.iinfo(kind).max], dtype=kind)
    data = xgb.DMatrix(
        pd.DataFrame({"k": pd.Categorical.from_codes([0, 1, 2] * 9, values)}), [1, 5, 9] * 9, enable_categorical=True
    )
    booster = xgb.train({}, data, 3)
    assert_allclose(
        predictions(gbm.Model.from_xgboost(booster), pl.DataFrame({"k": values})), booster.predict(data)[:3], **CLOSE
    )


def from_older_xgboost(version, categories, folder):
    """The file that an earlier XGBoost writes, and its predictions for the three categories."""
    code = f"""
import pandas, xgboost
assert xgboost.__version__.startswith("{version}")
frame = pandas.DataFrame({{"k": pandas.Categorical.from_codes([0, 1, 2] * 9, {categories!r})}})
data = xgboost.DMatrix(frame, [1, 5, 9] * 9, enable_categorical=True)
booster = xgboost.train({{}}, data, 3)
booster.save_model("model.json")
print(*booster.predict(data)[:3])"""
    library = Path(__file__).parents[2] / f".venv/xgboost-{version}"
    environment = os.environ | {"PYTHONPATH": str(library)}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=environment, text=True)
    return folder / "model.json", list(map(float, printed.split()))


@pytest.mark.parametrize("categories", [["Zürich", "Bern", "Genf"], ["café", "thé", "eau"]])
def test_categories_that_xgboost_garbled_are_asked_for(tmp_path, categories):
    file, theirs = from_older_xgboost("3.2", categories, tmp_path)
    with pytest.raises(ValueError, match=r"garbled.*option 'categories'"):
        gbm.Model.from_xgboost(file)
    model = gbm.Model.from_xgboost(file, categories={"k": categories})
    assert_allclose(predictions(model, pl.DataFrame({"k": categories})), theirs, **CLOSE)


def test_categories_that_xgboost_did_not_keep_are_asked_for(tmp_path):
    file, theirs = from_older_xgboost("3.0", [1, 2, 3], tmp_path)
    with pytest.warns(gbm.ModelWarning) as caught:
        gbm.Model.from_xgboost(file)
    assert "option 'categories'" in str(caught[0].message)
    model = gbm.Model.from_xgboost(file, categories={"k": [1, 2, 3]})
    assert_allclose(predictions(model, pl.DataFrame({"k": [1, 2, 3]})), theirs, **CLOSE)
    assert model.summary()["notes"] == ["Imported from XGBoost."]
