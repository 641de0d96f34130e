"""Sparse matrices and maps."""

import pickle

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import polars_gbm as gbm
from polars_gbm.sklearn import GBMClassifier, GBMRegressor

RANDOM = np.random.default_rng(0)
# Two full columns that interact, three columns with strong effects, and many with weak ones.
X = sparse.hstack([RANDOM.normal(size=(6_000, 2)), sparse.random(6_000, 2_000, density=0.01, rng=0)], format="csr")
WEIGHTS = np.r_[0, 0, 9, 9, 9, RANDOM.normal(size=1_997) / 3]
Y = X @ WEIGHTS + np.sign(X[:, :2].toarray()).prod(axis=1) + RANDOM.normal(size=6_000) / 4
TRAIN, TEST = slice(5_000), slice(5_000, None)


@pytest.fixture(scope="module")
def regressor():
    return GBMRegressor().fit(X[TRAIN], Y[TRAIN])


def as_maps(matrix, key_type=str):
    keys = matrix.indices.astype(key_type)
    return pl.Series("x", pa.MapArray.from_arrays(matrix.indptr, keys, matrix.data))


def test_a_wide_matrix_is_learned_better_than_by_lightgbm(regressor):
    rival = LGBMRegressor(verbose=-1).fit(X[TRAIN], Y[TRAIN])
    ours, theirs = (mean_squared_error(Y[TEST], model.predict(X[TEST])) for model in (regressor, rival))
    assert ours < 0.9 * theirs
    assert regressor.feature_importances_.sum() == pytest.approx(1)
    assert set(np.argsort(-regressor.feature_importances_)[:5]) == {0, 1, 2, 3, 4}
    assert set(regressor.model_.importance()["feature"][:5]) == {f"x[{column}]" for column in range(5)}


def test_every_form_of_the_rows_gets_the_same_prediction(regressor):
    rows, model = X[TEST], regressor.model_
    expected = regressor.predict(rows)
    halves = sparse.coo_array(sparse.vstack([rows / 2, rows / 2]))
    repeated = sparse.coo_array((halves.data, (halves.row % 1_000, halves.col)), rows.shape)
    for other in [rows.toarray(), rows.tocsc(), sparse.csr_array(rows), rows.astype("float32"), repeated]:
        assert_array_equal(pickle.loads(pickle.dumps(regressor)).predict(other), expected)
    assert_array_equal(model.predict(rows), expected)
    for key_type in [str, "int64"]:
        assert_array_equal(as_maps(rows, key_type).to_frame().select(gbm.predict(model)).to_series(), expected)
    first = dict(zip(rows[0].indices.tolist(), rows[0].data.tolist(), strict=True))
    assert (
        model.predict({"x": first})
        == model.predict({"x": first | {"unknown": 5, 1999: first.get(1999, 0)}})
        == expected[0]
    )


def test_maps_give_the_model_of_the_matrix_in_any_order(regressor):
    rows = pl.DataFrame({"x": as_maps(X[TRAIN]), "y": Y[TRAIN]})
    assert gbm.fit(rows.reverse(), "y", objective="squared_error", threads=1) == regressor.model_


def test_shap_values_add_up_and_reasons_name_the_keys(regressor):
    row = {"x": {"3": 1.0, "0": 0.5, "1": 0.5}}
    [reason] = regressor.model_.reasons(row)
    assert (reason["feature"], reason["value"].split(", ")[0]) == ("x", "3")
    baseline = as_maps(X[:1]).to_frame().select(gbm.explain(regressor.model_).struct.field("baseline")).item()
    assert_allclose(regressor.model_.explain(X[TEST])["x"] + baseline, regressor.predict(X[TEST]))


def test_the_units_of_the_columns_do_not_matter(regressor):
    rescaled = X @ sparse.diags(2.0 ** RANDOM.integers(-30, 30, X.shape[1]))
    errors = Y[TEST] - GBMRegressor().fit(rescaled[TRAIN], Y[TRAIN]).predict(rescaled[TEST])
    assert np.mean(errors**2) == pytest.approx(mean_squared_error(Y[TEST], regressor.predict(X[TEST])), rel=0.1)


def test_absent_is_zero_but_null_is_missing():
    maps = pa.array([[("a", 1.0)], [], [("a", None)], [("a", np.inf)]] * 100, pa.map_(pa.string(), pa.float64()))
    model = gbm.fit(pl.DataFrame({"m": pl.Series(maps), "y": [5.0, 10, 20, 40] * 100}), "y")
    rows = [{"m": entries} for entries in [{"a": 1}, {}, {"a": 0}, {"a": None}, None, {"a": np.inf}]]
    assert_allclose(model.predict(rows), [5, 10, 10, 20, 20, 40], atol=0.5)


def test_options_name_the_columns_of_a_matrix():
    model = GBMRegressor(n_trees=20, exclude=["x2"], monotone={"x3": -1}).fit(
        X[TRAIN], Y[TRAIN], eval_set=(X[TEST], Y[TEST])
    )
    rows = np.zeros((3, X.shape[1]))
    rows[1, 2] = rows[2, 3] = 1
    plain, excluded, constrained = model.predict(rows)
    assert constrained <= plain == excluded


def test_a_small_matrix_gives_the_model_of_its_array():
    small = X[:500, :40]
    assert GBMRegressor().fit(small, Y[:500]).model_ == GBMRegressor().fit(small.toarray(), Y[:500]).model_


def test_pipelines_with_the_default_encoders(data_folder):
    reviews = pl.read_parquet(data_folder / "reviews.parquet")
    shops = RANDOM.integers(600, size=(8_000, 2))
    shops[:1200:2] = np.arange(600)[:, None]
    sizes = np.digitize(RANDOM.normal(size=600)[shops].sum(axis=1) + RANDOM.normal(size=8_000), [-1, 1])
    for encoder, rows, labels in [
        (TfidfVectorizer(), reviews["review"].to_list(), reviews[:, -1].to_list()),
        (OneHotEncoder(), shops, sizes),
    ]:
        models = [
            make_pipeline(encoder, model).fit(rows[::2], labels[::2])
            for model in (GBMClassifier(), LGBMClassifier(verbose=-1))
        ]
        ours, theirs = (log_loss(labels[1::2], model.predict_proba(rows[1::2])) for model in models)
        assert ours < theirs


def test_a_matrix_needs_a_model_without_names():
    model = gbm.fit(pl.DataFrame({"a": range(50), "y": range(50)}), "y", n_trees=1)
    with pytest.raises(ValueError, match="has no names"):
        model.predict(X)
