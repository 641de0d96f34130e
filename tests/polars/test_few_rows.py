"""Scoring a few rows at a time, where the expression and the model are cached between calls."""

import pickle

import polars as pl
import pytest
from numpy.testing import assert_array_equal

import polars_gbm as gbm
from tests.polars.tables import FEATURES, predictions


def test_single_rows_match_batch_predictions_when_models_alternate(table):
    models = [gbm.fit(table, "y", FEATURES, n_trees=trees) for trees in range(9, 20)]
    actual = [[table[row].select(gbm.predict(model)).item() for model in models] for row in range(20)]
    assert_array_equal(list(zip(*actual, strict=True)), [predictions(model, table)[:20] for model in models])


def test_a_mutated_feature_list_is_not_served_from_the_cache(table, model):
    features = list(FEATURES)
    table.select(gbm.predict(model, features))
    dropped = features.pop()
    with pytest.raises(pl.exceptions.ComputeError, match=f"needs the feature '{dropped}'"):
        table.select(gbm.predict(model, features))


def test_the_cache_does_not_confuse_true_with_one(table, model):
    assert table.select(gbm.predict(model, n_trees=1)).height == table.height
    with pytest.raises(ValueError, match="n_trees"):
        gbm.predict(model, n_trees=True)


def test_an_expression_carries_its_model_when_pickled(table, model):
    stored = pickle.dumps(gbm.predict(model))
    assert len(stored) > len(model.to_bytes())
    assert_array_equal(table.select(pickle.loads(stored)).to_series(), predictions(model, table))


def test_a_filter_on_other_columns_runs_before_the_prediction(table, model):
    plan = table.lazy().with_columns(gbm.predict(model)).filter(pl.col("shop") == 1).explain()
    assert plan.index("WITH_COLUMNS") < plan.index("FILTER")
