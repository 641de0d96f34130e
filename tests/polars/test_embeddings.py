"""Embeddings as lists of floats, and as one feature in reports."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polars_gbm as gbm
from polars_gbm.sklearn import GBMRegressor

VECTORS = np.random.default_rng(0).normal(size=(600, 12))
ARRAYS = pl.DataFrame({"vector": VECTORS, "size": np.arange(600) % 7}).with_columns(
    y=VECTORS.sum(axis=1) + np.arange(600) % 7 / 9
)
ARRAYS = ARRAYS.with_columns(pl.when(pl.int_range(600) % 50 > 0).then("vector"))
LISTS = ARRAYS.with_columns(pl.col("vector").arr.to_list())


@pytest.fixture(scope="module")
def model():
    return gbm.fit(ARRAYS, "y", n_trees=20)


def test_lists_of_one_length_are_read_as_fixed_size_lists(model, tmp_path):
    LISTS.write_parquet(tmp_path / "rows.parquet")
    for rows in [LISTS, LISTS.to_pandas(), pl.scan_parquet(tmp_path / "rows.parquet")]:
        assert gbm.fit(rows, "y", n_trees=20) == model
        assert model.predict(rows).equals(model.predict(ARRAYS))
        assert model.explain(rows).equals(model.explain(ARRAYS))
    assert model.predict(LISTS[:1]).equals(model.predict(ARRAYS[:1]))


def test_the_estimators_take_a_pandas_column_of_arrays():
    rows = pd.DataFrame({"size": ARRAYS["size"], "vector": list(VECTORS.astype("float32"))})
    assert GBMRegressor(n_trees=20).fit(rows, ARRAYS["y"]).feature_importances_[1] > 0.9


def test_lists_of_several_lengths_are_refused(model):
    ragged = LISTS.with_columns(pl.col("vector").list.head(11 + pl.col("size") % 2))
    for call in [lambda: gbm.fit(ragged, "y"), lambda: model.predict(ragged)]:
        with pytest.raises(ValueError, match="same number of values on every row"):
            call()


def test_importance_and_reasons_give_one_total(model):
    gains = model.trees().filter(pl.col("feature").str.starts_with("vector"))["gain"]
    assert model.importance()["feature", "splits"].rows()[0] == ("vector", len(gains))
    assert model.importance()["gain"][0] == pytest.approx(gains.sum())
    reasons = model.reasons(ARRAYS).explode().struct.unnest().filter(feature="vector")
    assert_allclose(reasons["contribution"], model.explain(ARRAYS).drop("size").sum_horizontal(), atol=1e-12)
    assert reasons["value"][:2].to_list() == [None, ""]
