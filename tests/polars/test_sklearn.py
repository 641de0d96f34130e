"""The scikit-learn estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import BaggingRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.class_weight import compute_sample_weight

import polars_gbm as gbm
from polars_gbm.sklearn import GBMClassifier, GBMRegressor
from tests.polars.tables import FEATURES, predictions

# scikit-learn exempts its own boosters from this check too. test_controls.py compares weights with repeated rows when
# sampling is off.
EXEMPT = {"check_sample_weight_equivalence_on_dense_data": "samples and leaf sizes count rows, not weights"}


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
