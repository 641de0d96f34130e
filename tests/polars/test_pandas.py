"""pandas input: the `category` dtype, columns of mixed types, and alignment by index."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import polars_gbm as gbm
from polars_gbm.sklearn import GBMClassifier, GBMRegressor

RANDOM = np.random.default_rng(0)
STORE, PRICE = RANDOM.integers(40, size=2000), RANDOM.normal(size=2000)
Y = RANDOM.normal(size=40)[STORE] + PRICE
VALUES = {
    "integers": 1000 + STORE,
    "floats": STORE / 4,
    "dates": pd.to_datetime(STORE, unit="D"),
    "text that spells numbers": [f"{store}.5" for store in STORE],
}


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("kind", VALUES)
def test_the_category_dtype_equals_the_option_categorical(kind, is_ordered):
    plain = pd.DataFrame({"store": VALUES[kind], "price": PRICE})
    x = plain.assign(store=pd.Categorical(plain["store"], ordered=is_ordered))
    expected = gbm.fit(plain.assign(y=Y), "y", categorical=["store"], n_trees=10)
    regressor = GBMRegressor(n_trees=10).fit(x, Y)
    assert regressor.model_ == gbm.fit(x.assign(y=Y), "y", n_trees=10) == expected
    assert_array_equal(regressor.predict(x), expected.predict(plain))
    assert expected.predict(x.iloc[0]) == expected.predict(x)[0]


def splits_on_categories(model):
    return set(model.trees().drop_nulls("categories")["feature"])


def test_explicit_options_and_features_override_the_category_dtype():
    rows = pd.DataFrame({"store": pd.Categorical(STORE), "size": pd.Categorical(STORE % 3), "price": PRICE, "y": Y})
    for arguments, options, expected in [
        ([["price"]], {}, set()),
        ([[pl.col("store").alias("shop")]], {}, {"shop"}),
        ([[pl.col("store").cast(pl.Float64).alias("store")]], {}, set()),
        ([], {"exclude": ["store"]}, {"size"}),
        ([], {"group": "store"}, {"size"}),
        ([], {"monotone": {"store": 1}}, {"size"}),
    ]:
        assert splits_on_categories(gbm.fit(rows, "y", *arguments, n_trees=20, **options)) == expected


def test_columns_with_no_names_and_categories_of_mixed_types():
    x = pd.DataFrame({0: pd.Categorical(STORE), 1: pd.Categorical([[1, "a", None][n % 3] for n in range(2000)])})
    classifier = GBMClassifier(n_trees=20).fit(x, (STORE % 2 == 0) & (np.arange(2000) % 3 == 0))
    assert splits_on_categories(classifier.model_) == {"x0", "x1"}
    assert classifier.predict(x).sum() == ((STORE % 2 == 0) & (np.arange(2000) % 3 == 0)).sum()


def test_a_category_target_gives_a_classifier():
    rows = pd.DataFrame({"store": STORE, "grade": pd.Categorical(10 * (STORE // 15))})
    for target in ("grade", rows["grade"]):
        assert gbm.fit(rows, target, n_trees=20).classify(rows).to_list() == rows["grade"].tolist()
    assert gbm.fit(rows, "grade", n_trees=1, objective="huber").summary()["objective"] == "huber"


def test_a_column_of_text_and_numbers_is_text():
    codes = [f"K{store}" if store % 2 else int(store) for store in STORE]
    mixed = pd.DataFrame({"code": codes, "price": PRICE, "y": Y})
    assert bytes(gbm.fit(mixed, "y", n_trees=5)) == bytes(gbm.fit(mixed.astype({"code": str}), "y", n_trees=5))
    assert gbm.fit(mixed, "y", ["price"], n_trees=5).summary()["features"] == ["price"]


def test_a_series_whose_index_is_in_another_order_is_refused():
    frame = pd.DataFrame({"price": PRICE, "y": Y})
    by_price = frame.sort_values("price")
    with pytest.raises(ValueError, match="target has the frame's row labels in another order"):
        gbm.fit(by_price, frame["y"])
    with pytest.raises(ValueError, match="weight has the frame's row labels"):
        gbm.fit(by_price, "y", weight=frame["y"].abs())
    assert bytes(gbm.fit(by_price, frame["y"].loc[by_price.index], n_trees=5)) == bytes(
        gbm.fit(by_price, "y", n_trees=5)
    )


def test_masked_values_are_missing_to_an_estimator():
    masked = np.ma.masked_greater(PRICE[:, None], 1)
    models = [GBMRegressor(n_trees=5).fit(X, Y) for X in [masked, masked.filled(np.nan)]]
    assert_array_equal(models[0].predict(masked), models[1].predict(masked.filled(np.nan)))
