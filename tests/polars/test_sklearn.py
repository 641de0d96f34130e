"""The scikit-learn estimators."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import BaggingRegressor
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.class_weight import compute_sample_weight

import polars_gbm as gbm
from polars_gbm.sklearn import GBMClassifier, GBMRegressor
from tests.polars.tables import FEATURES, predictions

# scikit-learn exempts its own boosters from this check too. test_controls.py compares weights with repeated rows when
# sampling is off.
EXEMPT = {
    f"check_sample_weight_equivalence_on_{kind}_data": "samples and leaf sizes count rows, not weights"
    for kind in ("dense", "sparse")
}


@estimator_checks.parametrize_with_checks([GBMRegressor(), GBMClassifier()], expected_failed_checks=lambda _: EXEMPT)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [GBMRegressor(), GBMClassifier()], ids=repr)
def test_column_names_are_checked(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_pandas], ids=["polars", "pandas"])
def test_a_frame_keeps_its_names_and_types(table, model, convert):
    x = convert(table.select("kind", "b", "a"))
    regressor = GBMRegressor(n_trees=20).fit(x, table["y"])
    assert regressor.model_ == model
    assert_array_equal(regressor.predict(x), predictions(model, table))
    assert regressor.feature_importances_.argmax() == 2


def test_classes_keep_their_order_and_type(table):
    y = np.array([2, 10, 1])[table["shop"]]
    classifier = GBMClassifier(class_weight={10: 2}).fit(table.select("shop"), y)
    assert_array_equal(classifier.predict(table.select("shop")), y)
    probabilities = classifier.predict_proba(table.select("shop"))
    assert_array_equal(probabilities[:, 2], predictions(classifier.model_, table, label=10))


def test_a_boolean_classifiers_model_predicts_in_polars(table):
    classifier = GBMClassifier(n_trees=5).fit(table.select(FEATURES), table["y"] > 1)
    probabilities = table.select(gbm.predict(classifier.model_)).to_series()
    assert_array_equal(classifier.predict_proba(table.select(FEATURES))[:, 1], probabilities)


def test_a_hinge_classifier_has_scores_and_no_probabilities(table):
    x, y = table.select(v=pl.concat_arr("a", "b")), table["a"] > 0
    classifier = GBMClassifier(objective="hinge").fit(x, y)
    assert not hasattr(classifier, "predict_proba")
    assert_array_equal(classifier.decision_function(x) > 0, classifier.predict(x))
    assert classifier.feature_importances_.tolist() == [1]


def test_a_pipeline_in_a_grid_search(table):
    pipeline = make_pipeline(StandardScaler(), GBMRegressor(learning_rate=0.1))
    search = GridSearchCV(pipeline, {"gbmregressor__n_trees": np.array([1, 100])}, cv=3)
    search.fit(table.select("a", "b", "shop").to_numpy(), table["y"].to_numpy())
    assert search.best_params_ == {"gbmregressor__n_trees": 100}
    assert search.best_score_ > 0.7


def test_random_state_and_n_jobs_are_accepted(table):
    x, y, sampled = table.select("a", "b").to_numpy(), table["y"].to_numpy(), {"n_trees": 3, "row_sample": 0.5}
    assert (
        GBMRegressor(random_state=4, n_jobs=-1, **sampled).fit(x, y).model_
        == GBMRegressor(seed=4, **sampled).fit(x, y).model_
    )
    bagging = BaggingRegressor(
        GBMRegressor(seed=1, n_jobs=1, **sampled), n_estimators=3, bootstrap=False, random_state=0
    )
    assert len({member.model_ for member in bagging.fit(x, y).estimators_}) == 3


@pytest.mark.parametrize(
    ("classes", "weights"),
    [([0, 1, 2], {0: 0, 1: 2, 2: 1}), ([0, 1, 1], {0: 1, 1: 3, 2: 9}), ([False, True, True], {0: 1, 1: 5})],
)
def test_class_weights_are_those_of_scikit_learn(table, classes, weights):
    x, y = table.select("a", "b"), np.array(classes)[table["shop"]]
    expected = GBMClassifier(n_trees=3).fit(x, y, sample_weight=compute_sample_weight(weights, y)).predict_proba(x)
    assert_array_equal(GBMClassifier(n_trees=3, class_weight=weights).fit(x, y).predict_proba(x), expected)
    with pytest.raises(ValueError, match="class_weight names"):
        GBMClassifier(class_weight={7: 2}).fit(x, y)


def test_pandas_sparse_columns_intervals_and_periods(table):
    bands = pd.cut(table["a"].to_numpy(), [-1, 0, 1, 9])
    months = pd.period_range("2024-01", periods=3, freq="M")[table["shop"].to_numpy()]
    dummies = pd.get_dummies(table["kind"].to_pandas(), dtype=float, sparse=True)
    frame = dummies.assign(band=bands, month=months)
    plain = dummies.sparse.to_dense().assign(band=bands.rename_categories(str), month=months.start_time)
    expected = GBMRegressor(n_trees=9).fit(plain, table["y"])
    assert_array_equal(GBMRegressor(n_trees=9).fit(frame, table["y"]).predict(frame), expected.predict(plain))
    assert gbm.fit(frame.assign(y=table["y"].to_numpy()), "y", n_trees=9) == expected.model_


def test_an_estimator_passes_its_options_and_sample_weights_to_fit(table):
    options = {"objective": "huber", "huber_delta": 0.5, "metric": "mae", "n_trees": 4, "early_stopping": 9, "seed": 3}
    options |= {"max_leaves": 5, "monotone": {"a": 1}, "interactions": [["a"], ["b", "kind"]], "refit": True}
    weights = table["b"].abs().to_numpy()
    regressor = GBMRegressor(**options).fit(table.select(FEATURES), table["y"], sample_weight=weights)
    assert regressor.model_ == gbm.fit(table, "y", FEATURES, weight=weights, **options)
    assert regressor.n_iter_ == regressor.model_.summary()["n_trees"]
    assert regressor.feature_importances_.sum() == pytest.approx(1)


FAST = {"effort": "fast"}
IS_HELD_OUT = pl.int_range(pl.len()) >= 900
FRAMES = pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_pandas], ids=["polars", "pandas"])


@pytest.fixture(scope="module")
def panel(table):
    """100 customers on each of 12 days."""
    row = pl.int_range(pl.len())
    return table.with_columns(customer=row % 100, day=pl.lit(date(2024, 1, 1)) + pl.duration(days=row // 100))


@FRAMES
@pytest.mark.parametrize("estimator", [GBMRegressor, GBMClassifier])
def test_time_and_group_name_columns_that_are_not_features(panel, estimator, convert):
    x, y = convert(panel.select("day", "customer", *FEATURES)), panel["y"] > 1
    fitted = clone(estimator(time="day", group="customer", gap="2d", **FAST)).fit(x, y)
    summary = fitted.model_.summary()
    assert summary["features"] == FEATURES
    assert all(words in summary["holdout"] for words in ("latest rows", "group", "'2d'"))
    assert fitted.feature_importances_[:2].tolist() == [0, 0]
    assert fitted.score(x, y) > 0.5


def test_the_time_may_be_a_column_of_an_array_with_a_fractional_gap(table):
    x = np.column_stack([np.arange(len(table)) / 100, table["a"]])
    regressor = GBMRegressor(time="x0", gap=1.5, **FAST).fit(x, table["y"])
    assert "'1.5'" in regressor.model_.summary()["holdout"]
    assert len(regressor.predict(x)) == len(x)


@pytest.mark.parametrize(
    ("gap", "text"),
    [(timedelta(days=2), "2d"), (pd.Timedelta(hours=36), "129600s"), (timedelta(seconds=1.5), "1500000us")],
)
def test_a_gap_may_be_a_timedelta(panel, gap, text):
    regressor = GBMRegressor(time="day", gap=gap, **FAST).fit(panel.select("day", "a"), panel["y"])
    assert regressor.model_ == gbm.fit(panel, "y", ["a"], time="day", gap=text, **FAST)


def test_the_model_records_the_targets_name(table):
    x, y = table.select("a", y="b"), table["y"]
    for target, name in [(y.alias("price"), "price"), (y.to_numpy(), "y_")]:
        summary = GBMRegressor(n_trees=2).fit(x, target).model_.summary()
        assert (summary["target"], summary["features"]) == (name, ["a", "y"])


def test_a_random_holdout_ignores_the_time(panel):
    regressor = GBMRegressor(holdout="random", **FAST).fit(panel.select("day", "a"), panel["y"])
    assert "latest" not in regressor.model_.summary()["holdout"]


@pytest.mark.parametrize(
    "convert",
    [pl.Series.clone, pl.Series.to_list, pl.Series.to_numpy, lambda ids: ids.to_pandas().astype("category")],
    ids=["polars", "list", "array", "pandas"],
)
def test_groups_are_the_option_group(panel, convert):
    # The groups have the name of a feature, which must remain one.
    groups = ("c" + panel["customer"].cast(str)).alias("a")
    regressor = GBMRegressor(**FAST).fit(panel.select(FEATURES), panel["y"], groups=convert(groups))
    expected = gbm.fit(panel, "y", FEATURES, group=pl.lit(groups), **FAST)
    assert_array_equal(regressor.predict(panel.select(FEATURES)), predictions(expected, panel))


@pytest.mark.parametrize("form", ["list", "pair", "after the training pair", "before the training pair"])
@pytest.mark.parametrize(
    "convert", [pl.DataFrame.clone, pl.DataFrame.to_pandas, pl.DataFrame.to_numpy, pl.DataFrame.rows]
)
def test_an_eval_set_is_the_validation_set(table, convert, form):
    rows, weights = table.select("y", x0="a", x1="b"), table["b"].abs().to_numpy()[:900]
    training, held_out = ((convert(part.drop("y")), part["y"]) for part in (rows[:900], rows[900:]))
    eval_set = {"list": [held_out], "pair": held_out, "after the training pair": [training, held_out]}
    regressor = GBMRegressor(**FAST).fit(*training, weights, eval_set=eval_set.get(form, [held_out, training]))
    expected = gbm.fit(rows, "y", validation=IS_HELD_OUT, weight=np.append(weights, np.ones(300)), **FAST)
    assert_array_equal(regressor.predict(held_out[0]), predictions(expected, rows[900:]))


def test_an_eval_set_stops_training_and_is_not_trained_on(table):
    x, y = table.select(FEATURES), table["y"].to_numpy()
    fixed = GBMRegressor(n_trees=30, learning_rate=0.1)
    honest, opposite = (clone(fixed).fit(x[:900], y[:900], eval_set=(x[900:], sign * y[900:])) for sign in (1, -1))
    assert_array_equal(honest.predict(x), opposite.predict(x))
    assert fixed.set_params(early_stopping=3).fit(x[:900], y[:900], eval_set=(x[900:], -y[900:])).n_iter_ < 5


def test_an_eval_set_may_have_other_pandas_categories(table):
    rows = table.select("a", "shop", "kind", "y").with_columns(
        pl.when(IS_HELD_OUT).then(pl.col("shop").replace(0, 7)).otherwise("shop").alias("shop"),
        pl.when(IS_HELD_OUT).then(pl.col("kind").replace("p", "z")).otherwise("kind").alias("kind"),
    )
    x, eval_x = (
        part.drop("y").to_pandas().astype({"shop": "category", "kind": "category"}) for part in (rows[:900], rows[900:])
    )
    regressor = GBMRegressor(**FAST).fit(x, rows["y"][:900], eval_set=[(eval_x, rows["y"][900:])])
    expected = gbm.fit(rows, "y", validation=IS_HELD_OUT, categorical=["shop"], **FAST)
    assert_array_equal(regressor.predict(x), predictions(expected, rows[:900]))


@pytest.mark.parametrize(
    "change",
    [
        pl.col("kind").cast(pl.Enum(list("zsrqp"))),
        pl.col("kind").cast(pl.Categorical),
        pl.lit(None, pl.Float64).alias("kind"),
        pl.col("a").cast(pl.Int8),
    ],
    ids=["enum", "categorical", "missing", "integers"],
)
def test_an_eval_set_may_store_a_column_in_another_type(table, change):
    x, y = table.select(FEATURES).cast({"kind": pl.Enum(list("pqrs"))}), table["y"]
    regressor = GBMRegressor(n_trees=60).fit(x[:900], y[:900], eval_set=(x[900:].with_columns(change), y[900:]))
    assert regressor.score(x, y) > 0.5


def test_a_classifier_takes_its_classes_from_the_training_rows(panel):
    x, y = panel.select(FEATURES), panel["shop"].to_numpy()
    classifier = GBMClassifier(class_weight={0: 0, 1: 2, 2: 1}, **FAST)
    classifier.fit(x[:900], y[:900], np.ones(900), panel["customer"][:900], eval_set=(x[900:], y[900:].astype(float)))
    assert classifier.classes_.dtype == y.dtype
    with pytest.raises(ValueError, match=r"eval_set has the labels \[3\], which y lacks"):
        classifier.fit(x[:900], y[:900], eval_set=(x[900:], y[900:] + 1))


def test_unusable_groups_and_eval_sets_are_refused(panel):
    x, y, groups = panel.select("a", "customer"), panel["y"], panel["customer"]
    pair = x[:50], y[:50]
    for parameters, arguments, message in [
        ({"group": "customer"}, {"groups": groups}, "fit got groups, but the parameter group"),
        ({}, {"groups": [600, 600]}, "inconsistent numbers of samples"),
        ({}, {"eval_set": [pair, pair]}, "eval_set has 2 pairs"),
        ({}, {"eval_set": x}, "eval_set must be a pair"),
        ({}, {"eval_set": (x[:50], y)}, "in eval_set: .* inconsistent numbers of samples"),
        ({}, {"eval_set": (x.drop("a"), y)}, "in eval_set: The feature names should match"),
        ({}, {"eval_set": (x.cast({"a": pl.String}), y)}, "'a' has the type Float64 in X, but String in eval_set"),
        ({"time": "customer", "gap": 1}, {"eval_set": pair}, "gap cannot apply"),
        ({"objective": "lambdarank"}, {"eval_set": pair, "groups": groups}, "needs the groups of eval_set"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            GBMRegressor(**parameters).fit(x, y, **arguments)


@FRAMES
def test_a_search_passes_on_an_eval_set_and_the_columns_of_time_and_group(panel, convert):
    x, y = convert(panel.select("day", "customer", *FEATURES)), panel["y"].to_numpy()
    pipeline = make_pipeline(GBMRegressor(time="day", group="customer", **FAST))
    search = GridSearchCV(pipeline, {"gbmregressor__max_leaves": [2, 8]}, cv=2, error_score="raise")
    search.fit(x[:900], y[:900], gbmregressor__eval_set=[(x[900:], y[900:])])
    assert "'validation'" in search.best_estimator_[-1].model_.summary()["holdout"]


def test_a_search_routes_groups_to_fit(panel):
    with config_context(enable_metadata_routing=True):
        regressor = GBMRegressor(**FAST).set_fit_request(groups=True)
        search = GridSearchCV(regressor, {"max_leaves": [8]}, cv=GroupKFold(2), error_score="raise")
        search.fit(panel.select(FEATURES), panel["y"], groups=panel["customer"])
    assert "group" in search.best_estimator_.model_.summary()["holdout"]


def test_permutation_importance_on_a_polars_frame():
    row = pl.int_range(400)
    rows = pl.select(
        kind=pl.when(row % 9 > 0).then(pl.format("kind {}", row % 3)),
        size=pl.when(row % 11 > 0).then(row % 7),
        day=pl.date(2024, 1, 1) + pl.duration(days=row % 5),
        flag=pl.when(row % 13 > 0).then(row % 2 == 0),
        level=pl.format("level {}", row % 4).cast(pl.Categorical),
    )
    y = pl.select(row % 3 + row % 7 + row % 5 + row % 2 + row % 4).to_series()
    model = GBMRegressor(n_trees=20).fit(rows, y)
    found, expected = (permutation_importance(model, X, y, random_state=0) for X in (rows, rows.to_pandas()))
    assert found.importances_mean.min() > 0
    assert found.importances == pytest.approx(expected.importances)
