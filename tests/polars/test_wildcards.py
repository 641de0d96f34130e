"""Columns that a wildcard must skip, and computed features that could be mistaken for plain columns."""

import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest

import polars_gbm as gbm
from polars_gbm.sklearn import GBMRegressor

A = pl.col("a")


def features_of(table, *arguments, **options):
    return gbm.fit(table, *arguments, n_trees=1, **options).summary()["features"]


def test_a_wildcard_leaves_out_the_index_that_pandas_writes(table, tmp_path):
    frame, expected = table.to_pandas().sort_values("y"), ["a", "b", "kind", "shop"]
    frame.to_parquet(tmp_path / "one.parquet")
    frame.set_axis([frame.index, frame.index % 7]).to_parquet(tmp_path / "two.parquet")
    frame.to_csv(tmp_path / "once.csv")
    pd.read_csv(tmp_path / "once.csv").to_csv(tmp_path / "twice.csv")
    tables = [pl.scan_parquet(path) for path in tmp_path.glob("*.parquet")]
    tables += [read(path) for path in tmp_path.glob("*.csv") for read in (pl.read_csv, pd.read_csv)]
    assert [features_of(rows, "y") for rows in tables] == [expected] * 6

    indexed = pl.read_parquet(tmp_path / "one.parquet")
    assert features_of(indexed, "y", exclude=["__index_level_0__"]) == expected
    assert features_of(indexed, "y", ["__index_level_0__"]) == ["__index_level_0__"]
    assert GBMRegressor(n_trees=1).fit(indexed.drop("y"), indexed["y"]).model_.summary()["features"] == expected


def test_a_column_that_a_weight_reads_can_be_named_beside_a_wildcard(table):
    assert features_of(table, "y", weight=1 / (1 + A.abs())) == ["b", "kind", "shop"]
    assert features_of(table, "y", [pl.all(), "a"], weight=1 / (1 + A.abs())) == ["a", "b", "kind", "shop"]


@pytest.mark.parametrize(
    "feature",
    [
        A.exp().alias("a"),
        A.exp().alias("A "),
        (pl.col("shop") * A).alias("a"),
        A.fill_null(0).name.keep(),
        A.exp().cast(pl.Float32).alias("a"),
        A.exp().name.to_uppercase(),
        pl.col("a", "shop").abs().name.keep(),
        pl.col("a", "shop").cast(pl.Int32).name.keep(),
        A.cast(pl.Int32).alias("a"),
        pl.col("shop").cast(pl.Boolean).alias("shop"),
    ],
    ids=str,
)
def test_a_computed_feature_may_not_have_the_name_of_a_column_that_it_reads(table, feature):
    with pytest.raises(ValueError, match=r"computed features? .* (its|their) own"):
        gbm.fit(table, "y", ["b", feature], n_trees=1)
    with pytest.raises((ValueError, pl.exceptions.ComputeError), match="computed feature"):
        table.group_by("kind").agg(gbm.train("y", ["b", feature], n_trees=1))


def test_a_lossless_cast_may_keep_the_column_name(table, tmp_path):
    table.write_parquet(tmp_path / "rows.parquet")
    casts = [pl.col("shop").cast(pl.Int8).alias("shop"), pl.col("kind").cast(pl.Categorical).name.keep()]
    features = [*casts, pl.col("a", "b").cast(pl.Float64).name.keep()]
    for rows in (table, pl.scan_parquet(tmp_path / "rows.parquet")):
        assert gbm.fit(rows, "y", features, n_trees=3) == gbm.fit(table, "y", n_trees=3)


@pytest.mark.parametrize(
    "feature", [pl.sum_horizontal(cs.float()).alias("total"), cs.float().abs().name.suffix("_abs")], ids=str
)
def test_a_wildcard_within_a_computed_feature_may_not_match_the_target(table, feature):
    with pytest.raises(ValueError, match="takes in 'y', which the target reads"):
        gbm.fit(table, pl.col("y") > 1, feature, n_trees=1)
    with pytest.raises(pl.exceptions.ComputeError, match="takes in 'y'"):
        table.select(gbm.cross_validate("y", feature, n_trees=1))
    assert features_of(table, "shop", feature)


def test_a_computed_feature_may_read_the_target_by_name(table):
    assert features_of(table, "y", pl.col("a", "y").shift(1).name.suffix("_lag")) == ["a_lag", "y_lag"]


def test_ids_that_a_float_would_merge_are_refused(table):
    rows = table.with_columns(account=400_000_000_000_000_000 + pl.col("shop"))
    message = "'account' holds 40000000000000000. and 40000000000000000.*Cast it to text"
    for target, options in [
        ("y", {"categorical": ["account"]}),
        ("y", {"group": "account"}),
        ("account", {"objective": "log_loss"}),
    ]:
        with pytest.raises(ValueError, match=message):
            gbm.fit(rows, target, n_trees=1, **options)
    with pytest.raises(pl.exceptions.ComputeError, match=message):
        rows.select(gbm.metric("ndcg", "shop", "a", group="account"))
    assert "account" in features_of(rows.with_columns(pl.col("account").hash()), "y", categorical=["account"])
