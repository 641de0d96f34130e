"""Models imported from LightGBM give the same predictions and SHAP values as in LightGBM."""

import re

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polars_gbm as gbm
from tests.interop.tables import CITIES, contributions, features, predictions, targets, to_pandas

TRAIN, TEST = features(), features(400, seed=1)
TARGETS = targets(TRAIN)
QUIET = {"verbose": -1, "num_threads": 1, "min_data_per_group": 5, "num_leaves": 12}


def train(target="real", data=None, rounds=12, **parameters):
    group = [30] * 50 if "rank" in str(parameters.get("objective")) else None
    data = to_pandas(TRAIN) if data is None else data
    return lgb.train(QUIET | parameters, lgb.Dataset(data, TARGETS[target], group=group), rounds)


@pytest.mark.parametrize(
    ("target", "parameters"),
    [
        *[("real", {"objective": name}) for name in ["regression", "l1", "huber", "fair", "quantile", "mape"]],
        *[("positive", {"objective": name}) for name in ["gamma", "tweedie"]],
        ("count", {"objective": "poisson"}),
        ("binary", {"objective": "binary"}),
        ("binary", {"objective": "cross_entropy"}),
        ("classes", {"objective": "lambdarank"}),
        ("classes", {"objective": "rank_xendcg"}),
        ("real", {"boosting": "dart", "drop_rate": 0.5}),
        ("real", {"zero_as_missing": True}),
        ("real", {"use_missing": False}),
        ("real", {"num_leaves": 255, "min_data_in_leaf": 1}),
        ("real", {"min_gain_to_split": 1e9}),
    ],
    ids=str,
)
def test_predictions_and_contributions_match(target, parameters):
    booster = train(target, **parameters)
    model = gbm.Model.from_lightgbm(booster)
    assert_allclose(predictions(model, TEST), booster.predict(to_pandas(TEST)), rtol=1e-10, atol=1e-12)
    assert_allclose(contributions(model, TEST), booster.predict(to_pandas(TEST), pred_contrib=True), atol=1e-9)


@pytest.mark.parametrize(
    "parameters",
    [{"sigmoid": 0.3}, {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5}],
    ids=["sigmoid", "forest"],
)
def test_models_that_scale_their_scores_match(parameters):
    booster = train("binary", objective="binary", **parameters)
    assert_allclose(predictions(gbm.Model.from_lightgbm(booster), TEST), booster.predict(to_pandas(TEST)), rtol=1e-10)


def test_a_multiclass_wrapper_keeps_its_labels():
    labels = np.array(["high", "low", "mid"])[TARGETS["classes"]]
    wrapper = lgb.LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1).fit(to_pandas(TRAIN), labels)
    model = gbm.Model.from_lightgbm(wrapper)
    assert TEST.select(gbm.classify(model)).to_series().to_list() == list(wrapper.predict(to_pandas(TEST)))
    assert_allclose(predictions(model, TEST), wrapper.predict_proba(to_pandas(TEST)), rtol=1e-10)
    expected = wrapper.predict(to_pandas(TEST), pred_contrib=True).reshape(len(TEST), 3, -1)
    assert_allclose(contributions(model, TEST, label="low"), expected[:, 1], atol=1e-9)


@pytest.mark.parametrize("parameters", [{}, {"zero_as_missing": True}], ids=str)
def test_values_on_and_beside_every_threshold(parameters):
    booster = train(**parameters)
    model = gbm.Model.from_lightgbm(booster)
    for name in ["x", "gaps", "whole"]:
        splits = booster.trees_to_dataframe().query("split_feature == @name")
        edges = np.append(splits["threshold"].to_numpy(float), [0, 1e-36, -1e-36, np.inf, -np.inf, np.nan])
        values = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
        rows = TEST.head(10).drop(name).join(pl.DataFrame({name: values}), how="cross").select(TEST.columns)
        assert_allclose(predictions(model, rows), booster.predict(to_pandas(rows)), rtol=1e-10, atol=1e-12)


def test_unseen_categories_match():
    booster, rows = train(), TEST.with_columns(city=pl.lit("Atlantis"), shop=3)
    assert_allclose(predictions(gbm.Model.from_lightgbm(booster), rows), booster.predict(to_pandas(rows)))


def test_an_early_stopped_model_keeps_its_best_round(tmp_path):
    validation_set = lgb.Dataset(to_pandas(TEST), targets(TEST)["real"])
    booster = lgb.train(
        QUIET | {"learning_rate": 0.8, "early_stopping_round": 5},
        lgb.Dataset(to_pandas(TRAIN), TARGETS["real"]),
        200,
        valid_sets=[validation_set],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.current_iteration()
    booster.save_model(tmp_path / "model.txt")
    model = gbm.Model.from_lightgbm(tmp_path / "model.txt")
    assert_allclose(predictions(model, TEST), booster.predict(to_pandas(TEST)))


def test_options_supply_the_names_and_categories_that_an_array_lacks():
    def coded(table):
        return table.select("x", pl.col("city").cast(pl.Enum(CITIES)).to_physical(), "shop").to_numpy()

    data = lgb.Dataset(coded(TRAIN), TARGETS["binary"], categorical_feature=[1, 2])
    booster = lgb.train(QUIET | {"objective": "binary"}, data, 10)
    options = {"features": ["x", "city", "shop"], "labels": ["no", "yes"], "categories": {"city": CITIES}}
    model = gbm.Model.from_lightgbm(booster, **options)
    assert_allclose(predictions(model, TEST, label="yes"), booster.predict(coded(TEST)))
    for bad_options, message in [
        ({"features": ["x"]}, "1 names, but the model has 3"),
        ({"features": ["x", "x", "city"]}, "'x' is used twice"),
        ({"labels": [1, 2, 3]}, "3 labels, but the model has 2"),
        ({"categories": {"cty": CITIES}}, "Did you mean 'city'"),
        ({"categories": {"city": CITIES[:2]}}, "'city' has 2 categories"),
    ]:
        with pytest.raises(ValueError, match=message):
            gbm.Model.from_lightgbm(booster, **options | bad_options)


def test_an_ordered_category_needs_its_values_and_then_matches():
    def ordered(table):
        return to_pandas(table.drop("shop")).assign(city=lambda frame: frame["city"].cat.as_ordered())

    booster = train(data=ordered(TRAIN))
    with pytest.raises(ValueError, match="option 'categories'"):
        gbm.Model.from_lightgbm(booster)
    model = gbm.Model.from_lightgbm(booster, categories={"city": CITIES})
    assert_allclose(predictions(model, TEST), booster.predict(ordered(TEST)))


def test_importance_and_trees_match():
    booster = train()
    model = gbm.Model.from_lightgbm(booster)
    ours = pl.DataFrame({"feature": booster.feature_name()}).join(model.importance(), "feature", maintain_order="left")
    assert ours["splits"].to_list() == list(booster.feature_importance("split"))
    assert_allclose(ours["gain"], booster.feature_importance("gain"), rtol=1e-5)
    assert model.importance()["gain"].is_sorted(descending=True)
    expected = booster.trees_to_dataframe()
    assert sorted(model.trees()["cover"]) == sorted(expected["count"])


@pytest.mark.parametrize(
    ("target", "parameters", "name"),
    [
        ("real", {"linear_tree": True}, "linear trees"),
        ("real", {"reg_sqrt": True}, "reg_sqrt"),
        ("classes", {"objective": "multiclassova", "num_class": 3}, "multiclassova"),
        ("binary", {"objective": "cross_entropy_lambda"}, "cross_entropy_lambda"),
    ],
)
def test_an_unsupported_feature_is_refused_by_name(target, parameters, name):
    with pytest.raises(ValueError, match=name):
        gbm.Model.from_lightgbm(train(target, rounds=2, **parameters))


def test_the_first_rounds_of_a_random_forest_are_averaged():
    booster = train(rounds=20, boosting="rf", bagging_freq=1, bagging_fraction=0.5)
    model = gbm.Model.from_lightgbm(booster)
    for rounds in [1, 5, 20]:
        expected = booster.predict(to_pandas(TEST), num_iteration=rounds)
        assert_allclose(predictions(model, TEST, n_trees=rounds), expected, rtol=1e-10)
        assert_allclose(contributions(model, TEST, n_trees=rounds).sum(axis=1), expected, atol=1e-10)


def test_a_classifier_with_a_custom_objective_gives_raw_scores():
    def logistic(y, score):
        probability = 1 / (1 + np.exp(-score))
        return probability - y, probability * (1 - probability)

    wrapper = lgb.LGBMClassifier(objective=logistic, n_estimators=3, verbose=-1).fit(
        to_pandas(TRAIN), TARGETS["binary"]
    )
    assert_allclose(
        predictions(gbm.Model.from_lightgbm(wrapper), TEST), wrapper.predict(to_pandas(TEST), raw_score=True)
    )


def test_a_version_two_file_needs_no_end_of_trees_line():
    booster = train(data=TRAIN.select("x", "whole").to_pandas())
    trees = booster.model_to_string().partition("end of trees")[0].replace("version=v4", "version=v2")
    trees = re.sub(r"(?m)^(leaf_weight|internal_weight|is_linear)=.*\n", "", trees)
    assert gbm.Model.from_lightgbm(f"{trees}feature importances:\nx=9\n".encode()) == gbm.Model.from_lightgbm(booster)
    with pytest.raises(ValueError, match="cut short"):
        gbm.Model.from_lightgbm(trees.encode())


def shop_model(sizes, stores, **dataset):
    """Returns a booster trained on `store` and the ordered category `size`, and its rows in pandas and Polars."""
    size, store = np.random.default_rng(0).integers(3, size=(2, 900))
    frame = pd.DataFrame({"size": pd.Categorical.from_codes(size, sizes, ordered=True)})
    frame["store"] = pd.Categorical.from_codes(store, stores) if stores else store
    booster = lgb.train(QUIET, lgb.Dataset(frame, size + 3.0 * (store == 1), **dataset), 10)
    return booster, frame, pl.DataFrame({name: column.tolist() for name, column in frame.items()})


def test_an_ambiguous_category_list_is_refused_until_the_option_assigns_it():
    booster, frame, rows = shop_model([10, 20, 30], None, categorical_feature=["store"])
    with pytest.raises(ValueError, match=r"\[10, 20, 30\] may be those of 'store' or of 'size'"):
        gbm.Model.from_lightgbm(booster)
    model = gbm.Model.from_lightgbm(booster, categories={"size": [10, 20, 30]})
    assert_allclose(predictions(model, rows), booster.predict(frame))


def test_remaining_category_lists_are_assigned_or_refused():
    booster, frame, rows = shop_model(["S", "M", "L"], [10, 20, 30])
    model = gbm.Model.from_lightgbm(booster, categories={"size": ["S", "M", "L"]})
    assert_allclose(predictions(model, rows), booster.predict(frame))
    with pytest.raises(ValueError, match=r"\[S, M, L\]"):
        gbm.Model.from_lightgbm(booster, categories={"store": [10, 20, 30]})


def test_a_file_that_is_not_utf8_is_refused():
    x = np.random.default_rng(0).normal(size=(100, 1))
    text = lgb.train({"verbose": -1}, lgb.Dataset(x, x[:, 0], feature_name=["größe"]), 2).model_to_string()
    assert gbm.Model.from_lightgbm(text.encode()).summary()["features"] == ["größe"]
    with pytest.raises(ValueError, match=f"not UTF-8 from byte {text.index('ö')} on"):
        gbm.Model.from_lightgbm(text.encode("latin-1"))
