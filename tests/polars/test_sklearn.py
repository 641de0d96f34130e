"""The scikit-learn estimators."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import polars_gbm as gbm
from polars_gbm.sklearn import GBMClassifier, GBMRegressor
from tests.polars.tables import FEATURES, predictions

# scikit-learn exempts its own boosters from this check too. test_controls.py compares the two without sampling.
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
    chances = classifier.predict_proba(table.select("shop"))
    assert_array_equal(chances[:, 2], predictions(classifier.model_, table, label=10))


def test_a_boolean_classifier_serves_in_polars(table):
    classifier = GBMClassifier(n_trees=5).fit(table.select(FEATURES), table["y"] > 1)
    chances = table.select(gbm.predict(classifier.model_)).to_series()
    assert_array_equal(classifier.predict_proba(table.select(FEATURES))[:, 1], chances)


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
