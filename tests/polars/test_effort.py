"""The option `effort`: what is searched, and that the result is one ordinary model."""

import json

import lightgbm
import numpy as np
import polars as pl
import pytest

import polars_gbm as gbm
from polars_gbm.sklearn import GBMRegressor
from tests.polars.tables import FEATURES, generated, predictions, rmse

EFFORTS = ["fast", "normal", "best"]
NUMBERS = ["a", "b", "shop"]


def sample(rows, seed, target, noise, width=4):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, size=(rows, width))
    return pl.DataFrame(x, schema=[f"x{i}" for i in range(width)]).with_columns(
        y=target(x) + rng.normal(scale=noise, size=rows)
    )


def ripples(x):
    return np.sin(5 * x[:, 0] * x[:, 1]) * np.cos(3 * x[:, 2])


def slopes(x):
    return x.sum(axis=1)


def options(model):
    return json.loads(model.summary()["options"])


@pytest.fixture(scope="module", params=EFFORTS)
def searched(request):
    table = generated(800)
    return table, gbm.fit(table, "y", NUMBERS, effort=request.param, monotone={"a": 1})


def test_no_options_means_normal_and_n_trees_alone_searches_nothing(table):
    assert gbm.fit(table, "y") == gbm.fit(table, "y", effort="normal")
    plain = gbm.fit(table, "y", n_trees=20)
    assert "effort" not in options(plain)
    assert plain.summary()["validation_loss"] is None
    assert predictions(gbm.fit(table, "y", n_trees=20, effort="fast"), table) == pytest.approx(
        predictions(plain, table)
    )


@pytest.mark.parametrize("effort", ["normal", "best"])
def test_with_n_trees_an_effort_chooses_the_rest(effort):
    train, test = (sample(rows, rows, ripples, 0.01) for rows in (3_000, 2_000))
    model = gbm.fit(train, "y", n_trees=60, effort=effort)
    assert (model.summary()["n_trees"], options(model)["effort"]) == (60, effort)
    assert rmse(model, test) < 0.7 * rmse(gbm.fit(train, "y", n_trees=60), test)


def test_capacity_follows_the_noise_and_not_only_the_rows():
    clean, noisy = (gbm.fit(sample(2_000, 1, *kind), "y") for kind in [(ripples, 0.01), (slopes, 2)])
    assert options(clean)["max_leaves"] >= 32
    assert clean.trees().height > 20 * noisy.trees().height


@pytest.mark.parametrize(("target", "noise", "width", "rows"), [(ripples, 0.02, 4, 2_000), (slopes, 0.5, 12, 400)])
def test_no_options_beats_lightgbm_stopped_on_the_test_rows(target, noise, width, rows):
    train, test = (sample(count, count, target, noise, width) for count in (rows, 3_000))
    data = [lightgbm.Dataset(frame.drop("y").to_numpy(), frame["y"].to_numpy()) for frame in (train, test)]
    params, stop = {"verbose": -1, "metric": "rmse", "learning_rate": 0.05}, lightgbm.early_stopping(50, verbose=False)
    peer = lightgbm.train(params, data[0], 2_000, data[1:], callbacks=[stop])
    assert rmse(gbm.fit(train, "y"), test) < 0.9 * peer.best_score["valid_0"]["rmse"]


@pytest.mark.parametrize("effort", EFFORTS)
def test_an_option_that_is_given_is_never_searched(table, effort):
    given = {"max_leaves": 5, "min_leaf_rows": 30, "learning_rate": 0.3, "row_sample": 1, "l2": 2}
    model = gbm.fit(table, "y", effort=effort, **given)
    assert given.items() <= options(model).items()
    leaves = model.trees().filter(pl.col("feature").is_null())
    assert leaves.group_by("tree").len()["len"].max() == 5
    assert leaves["cover"].min() >= 30


def test_the_result_explains_exports_and_goes_on_like_any_other(searched):
    table, model = searched
    expected = predictions(model, table)
    shap = table.select(gbm.explain(model).struct.unnest())
    parts = shap["contributions"].list.eval(pl.element().struct[1]).list.sum()
    assert (shap["baseline"] + parts).to_numpy() == pytest.approx(expected)
    exported = lightgbm.Booster(model_str=pl.select(gbm.export(model, "lightgbm")).item())
    assert exported.predict(table.select(NUMBERS).to_numpy()) == pytest.approx(expected)
    more = gbm.fit(table, "y", [*FEATURES, "shop"], init_model=model)
    assert predictions(more, table, n_trees=model.summary()["n_trees"]) == pytest.approx(expected)
    assert rmse(more, generated(seed=1)) < 0.7 * rmse(model, generated(seed=1))


def test_the_result_keeps_its_constraints(searched):
    table, model = searched
    grid = table.head(40).drop("a").join(pl.DataFrame({"a": np.linspace(-4, 4, 200)}), how="cross")
    steps = np.diff(predictions(model, grid.sort("b", "a")).reshape(40, 200))
    assert steps.min() >= 0 < steps.max()


def test_features_that_may_not_interact_only_add_up(table):
    model = gbm.fit(table, "y", NUMBERS, effort="best", interactions=[["a"], ["b"], ["shop"]])
    low, high = (predictions(model, table.with_columns(shop=shop)) for shop in (0, 2))
    assert np.ptp(high - low) < 1e-9


def test_losses_and_intervals_are_those_of_the_model_and_of_new_rows(searched):
    (table, model), new = searched, generated(5_000, seed=1)
    assert model.summary()["train_loss"] == pytest.approx(rmse(model, table) ** 2)
    assert model.summary()["validation_loss"] == pytest.approx(rmse(model, new) ** 2, rel=0.3)
    bounds = new.with_columns(gbm.predict_interval(model, coverage=0.8).struct.unnest())
    assert 0.74 < bounds.select(pl.col("y").is_between("lower", "upper").mean()).item() < 0.88


def test_the_first_rounds_are_an_earlier_stage_of_the_whole(searched):
    table, model = searched
    stages = np.linspace(0, model.summary()["n_trees"], 5).astype(int)
    errors = [np.std(predictions(model, table, n_trees=int(rounds)) - table["y"].to_numpy()) for rounds in stages]
    assert errors == sorted(errors, reverse=True)
    assert errors[2] < 1.5 * errors[4]


@pytest.mark.parametrize("effort", EFFORTS)
def test_threads_and_row_order_change_nothing(effort):
    table = generated(600).with_columns(pl.format("class {}", pl.col("y").clip(0, 2).cast(int)))
    assert gbm.fit(table, "y", effort=effort) == gbm.fit(table.reverse(), "y", effort=effort, threads=1)


def test_without_a_refit_the_history_is_that_of_the_model(table):
    marked = pl.col("shop") == 1
    model = gbm.fit(table, "y", FEATURES, validation=marked)
    losses, rounds = model.history()["validation_loss"], model.summary()["n_trees"]
    assert losses.arg_min() == rounds - 1
    assert losses.min() == pytest.approx(rmse(model, table.filter(marked)) ** 2)


def test_cross_validation_and_the_estimators_take_it():
    table = sample(500, 2, slopes, 0.3, width=8)

    def error(effort):
        scores = table.select(gbm.cross_validate("y", pl.all(), folds=3, effort=effort).explode().struct.unnest())
        return scores.filter(metric="rmse")["value"].mean()

    assert 0.28 < error("normal") < 0.9 * error("fast")
    estimator = GBMRegressor(effort="fast").fit(table.drop("y"), table["y"])
    assert estimator.model_ == gbm.fit(table, "y", effort="fast")
