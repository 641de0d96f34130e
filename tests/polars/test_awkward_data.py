"""Features and targets that other boosting libraries often mishandle."""

import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import polars_gbm as gbm
from tests.polars.tables import EXACT, FEATURES, predictions


def test_categories_match_by_value_whatever_the_dictionary(table, model):
    forward, backward = pl.Enum(list("pqrs")), pl.Enum(list("srqp"))
    assert gbm.fit(table.cast({"kind": forward}), "y", FEATURES, n_trees=20) == model
    for dtype in (backward, pl.Categorical):
        assert_array_equal(predictions(model, table.cast({"kind": dtype})), predictions(model, table))


def test_a_dictionary_may_change_between_batches(table, model):
    batches = [table[:600].sort("kind"), table[600:].sort("kind", descending=True)]
    coded = pl.concat([batch.cast({"kind": pl.Categorical}) for batch in batches], rechunk=False)
    assert_array_equal(predictions(model, coded), predictions(model, pl.concat(batches)))


def test_a_new_category_scores_as_null(table, model):
    new, null = (table.with_columns(kind=pl.lit(value, pl.String)) for value in ("new", None))
    assert_array_equal(predictions(model, new), predictions(model, null))


def test_a_model_stores_only_the_categories_that_occur():
    dictionary = pl.int_range(2_500_000, eager=True).cast(pl.String) + "c"
    codes = np.arange(5100) % 51 * 49_000
    rows = pl.DataFrame({"kind": dictionary.gather(codes), "y": codes % 7})
    model = gbm.fit(rows.cast({"kind": pl.Enum(dictionary)}), "y", n_trees=5)
    assert model == gbm.fit(rows, "y", n_trees=5)
    assert len(model.to_bytes()) < 20_000


def test_null_empty_and_nan_are_different_categories():
    kinds = [None, "", "nan", "café", "東京"]
    rows = pl.DataFrame({"kind": kinds * 40, "y": [0, 10, 20, 30, 40] * 40})
    model = gbm.fit(rows, "y", **EXACT)
    assert predictions(model, rows[:5]) == pytest.approx([0, 10, 20, 30, 40])
    assert rows[:5].select(gbm.reasons(model).list.first().struct.field("value"))["value"].to_list() == kinds


def test_features_match_by_name(table, model):
    swapped = table.select(gbm.predict(model, ["kind", "b", "y", "a"])).to_series()
    assert_array_equal(swapped, predictions(model, table))


def test_unusual_column_names_are_preserved_in_every_result(table):
    names = ["distance, km", "a[0]", "Größe", "baseline", "^a.*$", "*", ""]
    rows = pl.DataFrame({name: table["a"].shift(lag) for lag, name in enumerate(names)})
    rows = rows.with_columns(y=sum(column for column in rows))
    model = gbm.fit(rows, "y", n_trees=30)
    assert sorted(model.summary()["features"]) == sorted(names)
    assert sorted(model.importance()["feature"]) == sorted(names)
    assert set(model.trees()["feature"].drop_nulls()) == set(names)
    assert model.explain(rows[:3]).columns == names
    assert sorted(rows[:1].select(gbm.reasons(model, top=7)).item().struct.field("feature")) == sorted(names)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Null])
@pytest.mark.parametrize(("low_rows", "expected"), [(30, 0), (10, 10)])
def test_a_null_unseen_in_training_follows_the_larger_child(low_rows, expected, dtype):
    x = [1.0] * low_rows + [2.0] * 20
    model = gbm.fit(pl.DataFrame({"x": x}), (pl.col("x") - 1).alias("y") * 10, "x", **EXACT)
    assert predictions(model, pl.DataFrame({"x": pl.Series([None], dtype=dtype)})) == pytest.approx([expected])


def test_a_nan_target_is_skipped_and_counted():
    rows = pl.DataFrame({"x": [1, 1, 1], "y": [math.nan, 5, 6]})
    model = gbm.fit(rows, "y")
    assert predictions(model, rows) == pytest.approx([5.5] * 3)
    assert (model.summary()["rows"], model.summary()["skipped_rows"]) == (2, 1)


def test_infinite_features_are_extreme_values(tmp_path):
    rows = pl.DataFrame({"x": [-math.inf, 0, math.inf], "y": [1, 2, 3]})
    gbm.fit(rows, "y", **EXACT).save(tmp_path / "model")
    assert predictions(gbm.Model.load(tmp_path / "model"), rows) == pytest.approx([1, 2, 3])


def test_neighbouring_large_features_stay_apart():
    rows = pl.DataFrame({"day": [20180130, 20180131] * 20, "y": [0, 2] * 20})
    assert predictions(gbm.fit(rows, "y", **EXACT), rows[:2]) == pytest.approx([0, 2])


def test_neighbouring_large_targets_stay_apart():
    rows = pl.DataFrame({"x": [0, 1] * 20, "y": [1_000_000_000, 1_000_000_001] * 20})
    assert predictions(gbm.fit(rows, "y", **EXACT), rows[:2]) - 1e9 == pytest.approx([0, 1], abs=1e-4)


STEPS = range(1, 60)
TIMES = [datetime(2024, 1, 1) + timedelta(milliseconds=777 * step) for step in STEPS]
NUMBER_TYPES = [pl.Int8, pl.UInt16, pl.Int32, pl.UInt64, pl.Int128, pl.UInt128, pl.Float16, pl.Float32, pl.Float64]


@pytest.mark.parametrize(
    ("values", "other_dtype"),
    [
        *[(pl.Series(STEPS), dtype) for dtype in [*NUMBER_TYPES, pl.Decimal(5, 1)]],
        (pl.Series([Decimal(step * 7) / 100 for step in STEPS], dtype=pl.Decimal(10, 2)), pl.Decimal(12, 4)),
        (pl.Series(TIMES, dtype=pl.Datetime("ms")), pl.Datetime("ns")),
        (pl.Series([at.replace(tzinfo=UTC) for at in TIMES]), pl.Datetime("us", "Asia/Tokyo")),
        (pl.Series([date(2024, 1, 1) + timedelta(step) for step in STEPS]), pl.Datetime("ns", "UTC")),
        (pl.Series([timedelta(milliseconds=step) for step in STEPS]), pl.Duration("ns")),
        (pl.Series([time(1, step) for step in STEPS]), pl.Time),
        (pl.Series([True, False] * 20), pl.UInt8),
    ],
    ids=lambda value: str(getattr(value, "dtype", value)),
)
def test_the_storage_type_does_not_change_the_model(values, other_dtype):
    rows = pl.DataFrame({"x": values}).with_columns(y=pl.col("x").to_physical().rank("dense"))
    model = gbm.fit(rows, "y", **EXACT)
    assert gbm.fit(rows.cast({"x": other_dtype}), "y", **EXACT) == model
    assert predictions(model, rows.cast({"x": other_dtype})) == pytest.approx(rows["y"].to_list())


def test_an_embedding_is_a_feature_per_position(table):
    packed = table.select("y", v=pl.concat_arr("a", "b"))
    separate = table.select("y", pl.col("a").alias("v[0]"), pl.col("b").alias("v[1]"))
    model = gbm.fit(packed, "y", n_trees=10)
    assert model == gbm.fit(separate, "y", n_trees=10)
    assert_array_equal(predictions(model, packed[7:90]), predictions(model, separate[7:90]))
    assert model.explain(packed[:5]).equals(model.explain(separate[:5]))


@pytest.mark.parametrize(
    "values",
    [
        pl.Series([[1.5], [2.5, 1]]),
        pl.Series([{"a": b"a"}] * 2),
        pl.Series([b"a", b"b"]),
        pl.Series([[["a"]], [["b"]]]),
    ],
    ids=lambda values: str(values.dtype),
)
def test_an_unsupported_column_type_is_refused_in_training_and_ignored_in_prediction(values):
    rows = pl.DataFrame({"x": [1, 2], "odd": values, "y": [1, 2]})
    with pytest.raises(ValueError, match="odd"):
        gbm.fit(rows, "y")
    assert rows.select(gbm.predict(gbm.fit(rows, "y", "x", **EXACT), pl.all()))["predict"].to_list() == [1, 2]


@pytest.mark.parametrize("value", [{"a": None}, [None], []], ids=str)
def test_a_nested_column_of_nulls_or_empty_lists_is_accepted(value):
    rows = pl.DataFrame({"x": [1, 2], "empty": [value, value], "y": [1, 2]})
    assert rows.select(gbm.predict(gbm.fit(rows, "y", **EXACT)))["predict"].to_list() == [1, 2]


@pytest.mark.parametrize("labels", [[0, 1, 3], [0.0, 1.0, 3.0], ["no", "yes"], [False, True]])
def test_labels_come_back_as_text(labels):
    rows = pl.DataFrame({"x": list(range(len(labels))) * 40, "y": labels * 40})
    model = gbm.fit(rows, "y", objective="log_loss", n_trees=20)
    text = [str(label).lower().removesuffix(".0") for label in labels]
    assert model.summary()["labels"] == text
    assert rows[: len(labels)].select(gbm.classify(model))["classify"].to_list() == text
    assert predictions(model, rows[:2], label=labels[1]).round().tolist() == [0, 1]


def test_ten_rows_are_enough_to_learn_from():
    rows = pl.DataFrame({"x": range(10), "y": [0] * 5 + [10] * 5})
    model = gbm.fit(rows, "y")
    fitted = predictions(model, rows)
    assert fitted[0] < 2.5 < 7.5 < fitted[9]
    assert model.summary()["validation_loss"] is None


@pytest.mark.parametrize(
    "to_text",
    [
        lambda i: "NA" if i % 10 == 0 else str(i / 4),
        lambda i: f"{i},5",
        lambda i: f"{1000 + 7 * i:,}",
        lambda i: f"${i}",
        lambda i: f"{date(2024, 12, 31) - timedelta(i):%d/%m/%Y}",
    ],
    ids=["NA", "decimal comma", "thousands", "currency", "dates"],
)
def test_numbers_left_as_text_are_refused_unless_declared_categories(to_text):
    rows = pl.DataFrame({"amount": [to_text(i) for i in range(500)], "y": range(500)})
    with pytest.raises(ValueError, match=r"(?is)amount.*cast.*categorical") as error:
        gbm.fit(rows, "y")
    assert any(value in str(error.value) for value in rows["amount"])
    assert gbm.fit(rows, "y", categorical=["amount"], n_trees=1).summary()["features"] == ["amount"]


def test_digit_codes_are_categories():
    rows = pl.DataFrame({"postcode": [f"{i % 200:05}" for i in range(8000)], "y": [i % 2 for i in range(8000)]})
    assert predictions(gbm.fit(rows, "y"), rows[:4]) == pytest.approx([0, 1, 0, 1], abs=0.1)


def test_a_text_target_with_thousands_of_values_is_refused():
    rows = pl.DataFrame({"x": range(5000), "name": [f"n{i}" for i in range(5000)]})
    with pytest.raises(ValueError, match=r"name.*5,?000"):
        gbm.fit(rows, "name")


def test_an_embedding_with_null_rows_may_be_sliced(table):
    rows = table.select("y", e=pl.when(pl.int_range(pl.len()) % 7 != 0).then(pl.concat_arr("a", "b")))
    part, copy = rows.slice(3, 200), rows[list(range(3, 203))]
    model = gbm.fit(part, "y", n_trees=3)
    assert model == gbm.fit(copy, "y", n_trees=3)
    assert part.lazy().select(gbm.predict(model)).collect(engine="streaming").equals(copy.select(gbm.predict(model)))


@pytest.mark.parametrize(
    "codes",
    [
        [f"10.{net}.0.{host}" for net in range(5) for host in range(100, 110)],
        [f"{major}.{minor}.{patch}" for major in (1, 3) for minor in (0, 4, 12) for patch in range(8, 14)],
        [f"{stem}.{end}" for stem in range(250, 270) for end in ("0", "01")] + ["V10.3", "E812.0"],
    ],
    ids=["addresses", "versions", "diagnoses"],
)
def test_codes_with_dots_are_categories(codes):
    rows = pl.DataFrame(
        {"code": codes * 30, "y": [float(len(code) + index % 3) for index, code in enumerate(codes)] * 30}
    )
    assert predictions(gbm.fit(rows, "y", n_trees=100), rows) == pytest.approx(rows["y"].to_list(), abs=0.05)


@pytest.mark.parametrize("pair", [("No", "Yes"), ("no", "yes"), ("FALSE", "TRUE")])
def test_yes_and_true_are_the_default_positive_labels(table, pair):
    model = gbm.fit(table, pl.when(pl.col("a") > 0).then(pl.lit(pair[1])).otherwise(pl.lit(pair[0])), "b", n_trees=3)
    assert predictions(model, table).tolist() == predictions(model, table, label=pair[1]).tolist()
