"""What each training and prediction option does."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.exceptions import ComputeError
from sklearn import metrics

import polars_gbm as gbm
from tests.polars.tables import EXACT, FEATURES, PLAIN, generated, predictions, rmse, split


@pytest.mark.parametrize(
    "option",
    [
        {"row_sample": 0.5},
        {"feature_sample": 0.3},
        {"learning_rate": 0.3},
        {"max_leaves": 3},
        {"max_depth": 2},
        {"max_bins": 4},
        {"min_leaf_rows": 200},
        {"min_leaf_hessian": 200},
        {"min_gain": 100},
        {"l1": 50},
        {"l2": 50},
        {"base_score": 9},
        {"categorical": ["shop"]},
        {"seed": 7},
        {"validation_fraction": 0.5},
        {"early_stopping": 1},
        {"refit": False},
    ],
    ids=str,
)
def test_an_option_given_alone_takes_effect(table, option):
    model = gbm.fit(table, "y", **option)
    assert not model.trees().equals(gbm.fit(table, "y").trees())
    assert model.summary()["options"].items() >= option.items()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"huber_delta": 1}, "huber_delta"),
        ({"objective": "poisson", "tweedie_power": 1.5}, "tweedie_power"),
        ({"objective": "huber", "quantile": 0.5}, "quantile"),
        ({"class_weight": "balanced"}, "class_weight"),
        ({"objective": "lambdarank"}, "group"),
        ({"validation": pl.col("a") > 1, "validation_fraction": 0.1}, "validation_fraction"),
        ({"monotone": {"c": 1}}, "'c'"),
        ({"monotone": {"kind": 1}}, "kind"),
        ({"categorical": ["c"]}, "'c'"),
        ({"interactions": [["a", "c"]]}, "'c'"),
        ({"metric": "auc"}, "auc"),
        ({"weight": "a"}, "'a'"),
        ({"offset": pl.col("a") / 0}, "offset"),
    ],
    ids=str,
)
def test_the_error_names_an_option_that_cannot_apply(table, options, message):
    with pytest.raises(ValueError, match=message):
        gbm.fit(table, pl.col("y").abs().round(), **options)


def test_a_weight_equals_repeated_rows_and_zero_weight_drops_the_row():
    rows = generated(200)
    repeated = rows.filter(pl.col("shop") > 0).vstack(rows.filter(shop=2))
    options = PLAIN | {"n_trees": 5, "max_leaves": 4}
    weighted = gbm.fit(rows, "y", FEATURES, weight="shop", **options)
    expected = predictions(gbm.fit(repeated, "y", FEATURES, **options), repeated)
    assert predictions(weighted, repeated) == pytest.approx(expected, abs=1e-3)
    assert weighted == gbm.fit(rows.filter(pl.col("shop") > 0), "y", FEATURES, weight="shop", **options)


def test_a_log_offset_acts_as_an_exposure():
    rows = pl.DataFrame({"risky": [0, 0, 1, 1], "years": [1, 3, 2, 6], "claims": [2, 6, 10, 30]})
    exposure = pl.col("years").log()
    model = gbm.fit(rows, "claims", "risky", objective="poisson", offset=exposure, **PLAIN, n_trees=300)
    assert predictions(model, rows, offset=exposure) == pytest.approx([2, 6, 10, 30], rel=1e-3)
    assert predictions(model, rows, offset=0) == pytest.approx([2, 2, 5, 5], rel=1e-3)
    assert predictions(model, rows, offset=0, raw=True) == pytest.approx(np.log([2, 2, 5, 5]), rel=1e-3)
    with pytest.raises(ComputeError, match="offset"):
        predictions(model, rows)


@pytest.mark.parametrize(("class_weight", "expected"), [(None, 0.1), ("balanced", 0.5), ({True: 3}, 0.25)], ids=str)
def test_class_weight_shifts_the_probability_and_adds_a_note(class_weight, expected):
    rows = pl.DataFrame({"x": [0] * 100, "y": [True] * 10 + [False] * 90})
    model = gbm.fit(rows, "y", n_trees=3, class_weight=class_weight)
    assert predictions(model, rows)[0] == pytest.approx(expected, abs=1e-4)
    assert any("class_weight" in note for note in model.summary()["notes"]) == (class_weight is not None)


def test_labels_fix_the_classes_and_label_picks_one(table):
    model = gbm.fit(table, "kind", ["y", "a"], labels=list("pqrst"), n_trees=5)
    probabilities = table[:1].select(gbm.predict_proba(model)).item().struct.unnest()
    assert probabilities["label"].to_list() == list("pqrst")
    assert probabilities["probability"].sum() == pytest.approx(1)
    assert [predictions(model, table[:1], label=label)[0] for label in "pqrst"] == probabilities[
        "probability"
    ].to_list()
    for label in (None, "z"):
        with pytest.raises(ComputeError, match="'p', 'q', 'r', 's', 't'"):
            predictions(model, table, label=label)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "objective",
    [
        "squared_error",
        "absolute_error",
        "huber",
        "quantile",
        "poisson",
        "gamma",
        "tweedie",
        "log_loss",
        "hinge",
        "lambdarank",
    ],
)
def test_monotone_holds_on_a_dense_grid_with_nulls_in_training(table, objective, sign):
    rows = table.with_columns(b=pl.when(pl.int_range(pl.len()) % 9 > 0).then("b"))
    target = pl.col("y") > 1 if objective in ("log_loss", "hinge") else (pl.col("y") + 3).round().clip(1, 9)
    extra_options = {"quantile": {"quantile": 0.8}, "lambdarank": {"group": pl.int_range(pl.len()) // 20}}.get(
        objective, {}
    )
    model = gbm.fit(rows, target, FEATURES, objective=objective, monotone={"b": sign}, n_trees=40, **extra_options)
    grid = (
        rows[:40].drop("b").join(pl.DataFrame({"b": np.linspace(-4, 4, 400)}), how="cross", maintain_order="left_right")
    )
    steps = sign * np.diff(predictions(model, grid, raw=True).reshape(40, 400))
    assert steps.min() >= 0
    assert steps.max() > 0


def test_interactions_keep_features_on_separate_paths(table):
    def cross_effect(**options):
        model = gbm.fit(table, "y", ["a", "shop"], n_trees=30, **options)
        corners = pl.DataFrame({"a": [-1.0, 1.0, -1.0, 1.0], "shop": [0, 0, 2, 2]})
        return predictions(model, corners) @ [1, -1, -1, 1]

    assert cross_effect() > 1
    assert cross_effect(interactions=[["a"], ["shop"]]) == pytest.approx(0, abs=1e-9)


def test_quantiles_never_cross_on_few_rows(table):
    model = gbm.fit(table[:32], "y", objective="quantile", quantile=[0.05, 0.5])
    assert (predictions(model, table, quantile=0.05) <= predictions(model, table, quantile=0.5)).all()


def test_quantile_predictions_have_the_requested_coverage():
    train, test = split(generated(12_000))
    model = gbm.fit(train, "y", objective="quantile", quantile=[0.1, 0.9])
    for quantile in (0.1, 0.9):
        assert (test["y"].to_numpy() <= predictions(model, test, quantile=quantile)).mean() == pytest.approx(
            quantile, abs=0.05
        )


def test_n_trees_at_prediction_equals_a_model_trained_with_fewer_trees(table):
    short, long = (gbm.fit(table, "y", **PLAIN, n_trees=n_trees) for n_trees in (4, 9))
    assert_array_equal(predictions(long, table, n_trees=4), predictions(short, table))


def test_init_model_continues_training(table, model):
    new = generated(seed=1).with_columns(pl.col("y") + 5, old=pl.lit(model.to_bytes()))
    longer = gbm.fit(new, "y", FEATURES, init_model=model, n_trees=30)
    assert longer.summary()["n_trees"] == 50
    assert_array_equal(predictions(longer, table, n_trees=20), predictions(model, table))
    assert rmse(longer, new) < rmse(model, new) / 2
    assert gbm.fit(new.drop("shop"), "y", init_model="old", n_trees=30) == longer


def test_validation_rows_are_trained_on_only_with_refit(table):
    is_validation = pl.col("shop") == 0
    model = gbm.fit(table, "y", FEATURES, validation=is_validation, **PLAIN)
    assert model.summary()["n_trees"] == model.history()["validation_loss"].arg_min() + 1
    assert model.summary()["validation_loss"] == pytest.approx(rmse(model, table.filter(is_validation)) ** 2)
    assert model.trees()["cover"][0] == len(table.filter(~is_validation))
    assert gbm.fit(table, "y", FEATURES, validation=is_validation, refit=True, **PLAIN).trees()["cover"][0] == len(
        table
    )


def test_metric_chooses_the_best_round(table):
    is_validation = pl.col("shop") == 0
    model = gbm.fit(table, pl.col("y") > 1, FEATURES, validation=is_validation, metric="auc")
    assert model.summary()["n_trees"] == model.history()["validation_loss"].arg_max() + 1
    held_out = table.filter(is_validation)
    expected = metrics.roc_auc_score(held_out["y"] > 1, predictions(model, held_out))
    assert model.summary()["validation_loss"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "options", [{"row_sample": 0.5}, {"validation_fraction": 0.5, "early_stopping": 1, "refit": False}], ids=str
)
def test_duplicate_rows_are_sampled_and_held_out_in_proportion(options):
    rows = pl.DataFrame({"x": np.repeat(np.arange(100), 1000)}).with_columns(y=pl.col("x"))
    model = gbm.fit(rows, "y", **EXACT | {"max_leaves": 100} | options)
    covers = model.trees().filter(pl.col("left").is_null())["cover"]
    assert len(covers) == 100
    assert covers.to_numpy() == pytest.approx(np.full(100, covers.mean()), rel=0.15)


def test_a_group_stays_on_one_side_of_a_holdout_or_fold():
    # A storm's target is random, so a model can predict it only from other rows of the same storm.
    levels = np.random.default_rng(0).normal(size=200)
    rows = pl.DataFrame({"storm": np.repeat(np.arange(200), 30), "y": np.repeat(levels, 30)})

    def errors(**options):
        folds = (
            rows.select(gbm.cross_validate("y", "storm", n_trees=100, max_leaves=64, **options)).item().struct.unnest()
        )
        holdout = gbm.fit(rows, "y", "storm", **options).summary()["validation_loss"]
        return folds.filter(metric="rmse")["value"].mean(), holdout**0.5

    assert max(errors(holdout="random")) < 0.3
    assert min(errors(group="storm")) > 0.7


def test_tens_of_thousands_of_categories_are_learned_and_unique_ids_do_no_harm():
    rng = np.random.default_rng(0)
    effects, codes = rng.normal(size=20_000), rng.integers(20_000, size=200_000)
    x = rng.normal(size=len(codes))
    rows = pl.DataFrame({"x": x, "item": codes, "y": x + effects[codes] + rng.normal(scale=0.5, size=len(codes))})
    train, test = split(rows.with_columns(item=pl.format("i{}", "item"), id=pl.format("r{}", pl.int_range(pl.len()))))
    without_ids = rmse(gbm.fit(train, "y", ["x", "item"]), test)
    # Ignoring the items gives 1.12. The mean target of an item's seven or eight rows gives about 0.64.
    assert without_ids < 0.67
    assert rmse(gbm.fit(train, "y"), test) < 1.01 * without_ids


@pytest.mark.parametrize(
    ("options", "folds"), [({}, [1, 2, 3, 4, 5]), ({"folds": 3}, [1, 2, 3]), ({"fold": pl.col("shop")}, [0, 1, 2])]
)
def test_cross_validation_numbers_its_folds_or_takes_them_from_a_column(table, options, folds):
    scores = table.select(gbm.cross_validate(target="y", features=FEATURES, n_trees=5, **options))
    assert scores.schema == {"cross_validate": pl.List(pl.Struct({"fold": int, "metric": str, "value": float}))}
    assert scores.item().struct.unnest().filter(metric="r2")["fold"].to_list() == folds
