"""Models imported from XGBoost give the same predictions and SHAP values as in XGBoost."""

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
# XGBoost sums in Float32.
TOLERANCE = {"rtol": 1e-5, "atol": 1e-5}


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
    assert_allclose(predictions(model, TEST), booster.predict(matrix(TEST)), **TOLERANCE)
    assert_allclose(contributions(model, TEST), booster.predict(matrix(TEST), pred_contribs=True), **TOLERANCE)


def test_json_and_ubjson_give_one_model(tmp_path):
    booster = train()
    for name in ["model.json", "model.ubj"]:
        booster.save_model(tmp_path / name)
        assert gbm.Model.from_xgboost(tmp_path / name) == gbm.Model.from_xgboost(booster)


@pytest.mark.parametrize("parallel_trees", [1, 2])
def test_multiclass(parallel_trees):
    booster = train("classes", objective="multi:softprob", num_class=3, num_parallel_tree=parallel_trees, subsample=0.8)
    model = gbm.Model.from_xgboost(booster, labels=["low", "mid", "high"])
    assert_allclose(predictions(model, TEST), booster.predict(matrix(TEST)), **TOLERANCE)
    expected = booster.predict(matrix(TEST), pred_contribs=True)
    assert_allclose(contributions(model, TEST, label="high"), expected[:, 2], **TOLERANCE)


def test_several_quantiles_match_once_sorted():
    booster = train(objective="reg:quantileerror", quantile_alpha=[0.1, 0.5, 0.9])
    model = gbm.Model.from_xgboost(booster)
    ours = np.column_stack([predictions(model, TEST, quantile=level) for level in [0.1, 0.5, 0.9]])
    assert_allclose(ours, np.sort(booster.predict(matrix(TEST))), **TOLERANCE)


def test_values_on_and_beside_every_threshold():
    booster = train()
    model = gbm.Model.from_xgboost(booster)
    for name in ["x", "gaps", "whole"]:
        edges = booster.trees_to_dataframe().query("Feature == @name")["Split"].to_numpy(np.float32)
        below = np.nextafter(edges, np.float32(-np.inf))
        halfway = (edges.astype(float) + below) / 2
        values = [edges, below, halfway, np.nextafter(halfway, np.inf), np.nextafter(halfway, -np.inf), [np.nan]]
        rows = TEST.head(10).drop(name).join(pl.DataFrame({name: np.concatenate(values)}), how="cross")
        assert_allclose(predictions(model, rows), booster.predict(matrix(rows.select(TEST.columns))), **TOLERANCE)


def test_pruned_trees_match():
    def numeric(table, target=None):
        return matrix(table.drop("city", "shop"), target)

    booster = xgb.train({"nthread": 1, "tree_method": "exact", "gamma": 15}, numeric(TRAIN, TARGETS["real"]), 5)
    assert_allclose(predictions(gbm.Model.from_xgboost(booster), TEST), booster.predict(numeric(TEST)), **TOLERANCE)


def test_codes_in_an_array_match_with_and_without_their_values():
    def coded(table, target=None):
        array = table.select("x", pl.col("city").cast(pl.Enum(CITIES)).to_physical(), "shop").to_numpy()
        return xgb.DMatrix(array, target, feature_types=["q", "c", "c"], enable_categorical=True)

    booster = xgb.train({"nthread": 1}, coded(TRAIN, TARGETS["real"]), 10)
    names, expected = ["x", "city", "shop"], booster.predict(coded(TEST))
    named = gbm.Model.from_xgboost(booster, features=names, categories={"city": CITIES})
    assert_allclose(predictions(named, TEST), expected, **TOLERANCE)
    codes = TEST.with_columns(pl.col("city").cast(pl.Enum(CITIES)).to_physical())
    assert_allclose(predictions(gbm.Model.from_xgboost(booster, features=names), codes), expected, **TOLERANCE)


def test_an_early_stopped_model_predicts_as_its_source_does(tmp_path):
    wrapper = xgb.XGBRegressor(learning_rate=0.9, early_stopping_rounds=5, enable_categorical=True, n_jobs=1)
    eval_set = [(to_pandas(TEST), targets(TEST)["real"])]
    wrapper.fit(to_pandas(TRAIN), TARGETS["real"], eval_set=eval_set, verbose=False)
    wrapper.save_model(tmp_path / "model.json")
    for source in [wrapper, tmp_path / "model.json"]:
        assert_allclose(
            predictions(gbm.Model.from_xgboost(source), TEST), wrapper.predict(to_pandas(TEST)), **TOLERANCE
        )
    model, best = gbm.Model.from_xgboost(wrapper.get_booster()), wrapper.best_iteration + 1
    assert_allclose(predictions(model, TEST), wrapper.get_booster().predict(matrix(TEST)), **TOLERANCE)
    assert f"n_trees {best}" in " ".join(model.summary()["notes"])
    assert_allclose(predictions(model, TEST, n_trees=best), wrapper.predict(to_pandas(TEST)), **TOLERANCE)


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
def test_an_unsupported_feature_is_refused_by_name(parameters, columns, name):
    data = xgb.DMatrix(TRAIN.select("x").to_numpy(), np.tile(TARGETS["classes"], (columns, 1)).T)
    with pytest.raises(ValueError, match=name):
        gbm.Model.from_xgboost(xgb.train({"nthread": 1} | parameters, data, 2))


def test_a_base_margin_replaces_the_base_score():
    margins = [np.log(table["shop"].to_numpy() / 50 + 0.1) for table in (TRAIN, TEST)]
    booster = xgb.train({"objective": "count:poisson"}, matrix(TRAIN, TARGETS["count"], base_margin=margins[0]), 5)
    model = gbm.Model.from_xgboost(booster, offset=True)
    expected = booster.predict(matrix(TEST, base_margin=margins[1]))
    assert_allclose(predictions(model, TEST, offset=margins[1]), expected, **TOLERANCE)
    with pytest.raises(pl.exceptions.ComputeError, match="needs the option 'offset'"):
        predictions(model, TEST)


def test_parallel_trees_are_one_round():
    booster = train(num_parallel_tree=4, subsample=0.5)
    model, first = gbm.Model.from_xgboost(booster), {"iteration_range": (0, 2)}
    assert_allclose(predictions(model, TEST, n_trees=2), booster.predict(matrix(TEST), **first), **TOLERANCE)
    assert_allclose(
        contributions(model, TEST, n_trees=2), booster.predict(matrix(TEST), pred_contribs=True, **first), **TOLERANCE
    )
    continued = gbm.fit(TRAIN.with_columns(y=TARGETS["real"]), "y", init_model=model, n_trees=3)
    assert (continued.summary()["n_trees"], continued.history().height) == (13, 13)
    assert_allclose(predictions(continued, TEST, n_trees=10), predictions(model, TEST))


def test_a_logitraw_classifier_gives_raw_scores():
    wrapper = xgb.XGBClassifier(objective="binary:logitraw", n_estimators=3, enable_categorical=True)
    wrapper.fit(to_pandas(TRAIN), TARGETS["binary"])
    expected = wrapper.predict(to_pandas(TEST), output_margin=True)
    assert_allclose(predictions(gbm.Model.from_xgboost(wrapper), TEST), expected, **TOLERANCE)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "int16"])
def test_categories_keep_their_sign(dtype):
    values = np.array([10, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype=dtype)
    data = xgb.DMatrix(
        pd.DataFrame({"k": pd.Categorical.from_codes([0, 1, 2] * 9, values)}), [1, 5, 9] * 9, enable_categorical=True
    )
    booster = xgb.train({}, data, 3)
    assert_allclose(
        predictions(gbm.Model.from_xgboost(booster), pl.DataFrame({"k": values})),
        booster.predict(data)[:3],
        **TOLERANCE,
    )


def from_older_xgboost(version, categories, folder):
    """Returns the file that an older XGBoost writes, and that version's predictions for the three categories."""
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
def test_categories_that_xgboost_garbled_must_be_given(tmp_path, categories):
    file, expected = from_older_xgboost("3.2", categories, tmp_path)
    with pytest.raises(ValueError, match=r"garbled.*option 'categories'"):
        gbm.Model.from_xgboost(file)
    model = gbm.Model.from_xgboost(file, categories={"k": categories})
    assert_allclose(predictions(model, pl.DataFrame({"k": categories})), expected, **TOLERANCE)


def test_categories_that_xgboost_did_not_store_give_a_warning_until_given(tmp_path):
    file, expected = from_older_xgboost("3.0", [1, 2, 3], tmp_path)
    with pytest.warns(gbm.ModelWarning) as caught:
        gbm.Model.from_xgboost(file)
    assert "option 'categories'" in str(caught[0].message)
    model = gbm.Model.from_xgboost(file, categories={"k": [1, 2, 3]})
    assert_allclose(predictions(model, pl.DataFrame({"k": [1, 2, 3]})), expected, **TOLERANCE)
    assert model.summary()["notes"] == ["Imported from XGBoost."]
