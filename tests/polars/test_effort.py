"""The option `effort`: which hyperparameters are searched, and that the result is one ordinary model."""

import lightgbm
import numpy as np
import polars as pl
import pytest

import polars_gbm as gbm
from polars_gbm.sklearn import GBMRegressor
from tests.polars.tables import FEATURES, generated, predictions, rmse

EFFORTS = ["fast", "normal", "best"]
NUMERIC_FEATURES = ["a", "b", "shop"]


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


def stored_options(model):
    return model.summary()["options"]


@pytest.fixture(scope="module", params=EFFORTS)
def searched(request):
    table = generated(800)
    return table, gbm.fit(table, "y", NUMERIC_FEATURES, effort=request.param, monotone={"a": 1})


def test_the_default_effort_is_normal_and_n_trees_alone_disables_the_search(table):
    assert gbm.fit(table, "y") == gbm.fit(table, "y", effort="normal")
    plain = gbm.fit(table, "y", n_trees=20)
    assert "effort" not in stored_options(plain)
    assert plain.summary()["validation_loss"] is None
    assert predictions(gbm.fit(table, "y", n_trees=20, effort="fast"), table) == pytest.approx(
        predictions(plain, table)
    )


@pytest.mark.parametrize("effort", ["normal", "best"])
def test_effort_with_n_trees_searches_the_other_hyperparameters(effort):
    train, test = (sample(rows, rows, ripples, 0.01) for rows in (3_000, 2_000))
    model = gbm.fit(train, "y", n_trees=60, effort=effort)
    assert (model.summary()["n_trees"], stored_options(model)["effort"]) == (60, effort)
    assert rmse(model, test) < 0.7 * rmse(gbm.fit(train, "y", n_trees=60), test)


def test_model_size_depends_on_the_noise_level():
    clean, noisy = (gbm.fit(sample(2_000, 1, *kind), "y") for kind in [(ripples, 0.01), (slopes, 2)])
    assert stored_options(clean)["max_leaves"] >= 32
    assert clean.trees().height > 20 * noisy.trees().height


@pytest.mark.parametrize(("target", "noise", "width", "rows"), [(ripples, 0.02, 4, 2_000), (slopes, 0.5, 12, 400)])
def test_the_defaults_beat_lightgbm_with_early_stopping_on_the_test_set(target, noise, width, rows):
    train, test = (sample(count, count, target, noise, width) for count in (rows, 3_000))
    data = [lightgbm.Dataset(frame.drop("y").to_numpy(), frame["y"].to_numpy()) for frame in (train, test)]
    params, stop = {"verbose": -1, "metric": "rmse", "learning_rate": 0.05}, lightgbm.early_stopping(50, verbose=False)
    booster = lightgbm.train(params, data[0], 2_000, data[1:], callbacks=[stop])
    assert rmse(gbm.fit(train, "y"), test) < 0.9 * booster.best_score["valid_0"]["rmse"]


@pytest.mark.parametrize("effort", EFFORTS)
def test_an_option_that_is_given_is_never_searched(table, effort):
    fixed = {"max_leaves": 5, "min_leaf_rows": 30, "learning_rate": 0.3, "row_sample": 1, "l2": 2}
    model = gbm.fit(table, "y", effort=effort, **fixed)
    assert fixed.items() <= stored_options(model).items()
    leaves = model.trees().filter(pl.col("feature").is_null())
    assert leaves.group_by("tree").len()["len"].max() == 5
    assert leaves["cover"].min() >= 30


def test_a_searched_model_can_be_explained_exported_and_trained_further(searched):
    table, model = searched
    expected = predictions(model, table)
    shap = table.select(gbm.explain(model).struct.unnest())
    contributions = shap["contributions"].list.eval(pl.element().struct[1]).list.sum()
    assert (shap["baseline"] + contributions).to_numpy() == pytest.approx(expected)
    exported = lightgbm.Booster(model_str=pl.select(gbm.export(model, "lightgbm")).item())
    assert exported.predict(table.select(NUMERIC_FEATURES).to_numpy()) == pytest.approx(expected)
    continued = gbm.fit(table, "y", [*FEATURES, "shop"], init_model=model)
    assert predictions(continued, table, n_trees=model.summary()["n_trees"]) == pytest.approx(expected)
    assert rmse(continued, generated(seed=1)) < 0.7 * rmse(model, generated(seed=1))


def test_a_searched_model_keeps_its_monotone_constraints(searched):
    table, model = searched
    grid = table.head(40).drop("a").join(pl.DataFrame({"a": np.linspace(-4, 4, 200)}), how="cross")
    steps = np.diff(predictions(model, grid.sort("b", "a")).reshape(40, 200))
    assert steps.min() >= 0 < steps.max()


def test_features_that_may_not_interact_are_additive(table):
    model = gbm.fit(table, "y", NUMERIC_FEATURES, effort="best", interactions=[["a"], ["b"], ["shop"]])
    low, high = (predictions(model, table.with_columns(shop=shop)) for shop in (0, 2))
    assert np.ptp(high - low) < 1e-9


def test_reported_losses_and_intervals_match_those_measured_on_new_rows(searched):
    (table, model), new = searched, generated(5_000, seed=1)
    assert model.summary()["train_loss"] == pytest.approx(rmse(model, table) ** 2)
    assert model.summary()["validation_loss"] == pytest.approx(rmse(model, new) ** 2, rel=0.3)
    bounds = new.with_columns(gbm.predict_interval(model, coverage=0.8).struct.unnest())
    assert 0.74 < bounds.select(pl.col("y").is_between("lower", "upper").mean()).item() < 0.88


def test_training_error_falls_as_more_rounds_are_used(searched):
    table, model = searched
    stages = np.linspace(0, model.summary()["n_trees"], 5).astype(int)
    errors = [np.std(predictions(model, table, n_trees=int(rounds)) - table["y"].to_numpy()) for rounds in stages]
    assert errors == sorted(errors, reverse=True)
    assert errors[2] < 1.5 * errors[4]


@pytest.mark.parametrize("effort", EFFORTS)
def test_threads_and_row_order_change_nothing(effort):
    table = generated(600).with_columns(pl.format("class {}", pl.col("y").clip(0, 2).cast(int)))
    assert gbm.fit(table, "y", effort=effort) == gbm.fit(table.reverse(), "y", effort=effort, threads=1)


def test_without_a_refit_the_history_matches_the_final_model(table):
    is_validation = pl.col("shop") == 1
    model = gbm.fit(table, "y", FEATURES, validation=is_validation)
    losses, rounds = model.history()["validation_loss"], model.summary()["n_trees"]
    assert losses.arg_min() == rounds - 1
    assert losses.min() == pytest.approx(rmse(model, table.filter(is_validation)) ** 2)


def test_cross_validation_and_the_estimators_accept_effort():
    table = sample(500, 2, slopes, 0.3, width=8)

    def error(effort):
        scores = table.select(gbm.cross_validate("y", pl.all(), folds=3, effort=effort).explode().struct.unnest())
        return scores.filter(metric="rmse")["value"].mean()

    errors = {error("normal"), error("fast")}
    assert len(errors) == 2
    assert 0.28 < min(errors) < max(errors) < 0.32
    estimator = GBMRegressor(effort="fast").fit(table.drop("y"), table["y"])
    assert estimator.model_ == gbm.fit(table, "y", effort="fast")


def clusters(rows, seed, labels):
    """Returns rows of twelve numbers. Each label has two clusters, so no additive model can tell the labels apart."""
    centres, rng = np.random.default_rng(0).normal(size=(labels, 12)), np.random.default_rng(seed)
    label, sign = rng.integers(labels, size=rows), rng.choice([-1, 1], size=(rows, 1))
    x = sign * centres[label] + rng.normal(scale=0.7, size=(rows, 12))
    return pl.DataFrame(x).with_columns(y=pl.Series(label).cast(pl.String).str.zfill(3))


def label_loss(model, rows):
    labels = model.summary()["labels"]
    probabilities = np.column_stack([predictions(model, rows, label=label) for label in labels])
    return -np.log(probabilities[np.arange(rows.height), np.searchsorted(labels, rows["y"])]).mean()


@pytest.mark.parametrize(("labels", "rows"), [(8, 2_400), (100, 6_000)])
def test_vector_leaves_beat_a_tree_for_each_label(labels, rows):
    train, test = clusters(rows, 1, labels), clusters(2_000, 2, labels)
    # Any `l1` calls for a tree for each label.
    shared, separate = (gbm.fit(train, "y", effort="fast", **options) for options in ({}, {"l1": 0}))
    assert label_loss(shared, test) < 0.97 * label_loss(separate, test)


@pytest.mark.parametrize("weight", [None, pl.col("column_0").exp()])
def test_vector_leaves_are_ordinary_trees_with_the_reported_loss(weight):
    train = clusters(2_400, 1, 5).with_columns(w=pl.lit(1.0) if weight is None else weight)
    features = train.columns[:12]
    model = gbm.fit(train, "y", features, weight="w", effort="fast", holdout="random")
    exported = lightgbm.Booster(model_str=pl.select(gbm.export(model, "lightgbm")).item())
    of_target = exported.predict(train[features].to_numpy())[np.arange(2_400), train["y"].cast(int)]
    loss = np.average(-np.log(of_target), weights=train["w"])
    assert model.summary()["train_loss"] == pytest.approx(loss, rel=1e-4)
    covers = model.trees().filter(node=0)["cover"]
    assert covers.to_numpy() == pytest.approx(train["w"].sum())
