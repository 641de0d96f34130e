"""Training adds a note when the data has a likely problem, and no note when the data is clean."""

import polars as pl
import pytest

import polars_gbm as gbm
from tests.polars.tables import generated, real


def notes(table, target="y", **options):
    return gbm.fit(table, target, **options).summary()["notes"]


def only_note(table, **options):
    (note,) = notes(table, **options)
    return note


@pytest.mark.parametrize(
    ("package", "name", "target"),
    [("ISLR", "Carseats", "Sales"), ("modeldata", "credit_data", "Status"), ("modeldata", "Sacramento", "price")],
)
def test_a_clean_table_gets_no_note(package, name, target):
    assert notes(real(package, name), target) == []


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        (pl.col("y"), pl.col("y")),
        (pl.col("y"), -pl.col("y").exp()),
        (pl.col("y"), (1.19 * pl.col("y")).round(2)),
        (pl.col("y") > 1, pl.when(pl.col("y") > 1).then(pl.lit("left")).otherwise(pl.lit("stayed"))),
        (pl.col("y") > 1, pl.when(pl.col("y") > 1).then("b")),
        (pl.col("y") > 1, pl.col("y")),
        (pl.col("y") > 1, (pl.col("y") > 1) * pl.col("b").exp()),
        (pl.col("y") > 1, pl.when(pl.col("y") > 1).then(pl.format("reason {}", pl.col("b") > 0)).otherwise(pl.lit(""))),
        (pl.format("grade {}", pl.col("y").clip(0, 3).cast(int)), 7 * pl.col("y").clip(0, 3).cast(int) % 5),
    ],
)
def test_a_feature_that_leaks_the_target_gets_a_note(table, target, leak):
    note = only_note(table.with_columns(y=target, outcome=leak), n_trees=5)
    assert note.startswith("Feature 'outcome'")
    assert "leak" in note


def test_a_strong_feature_or_an_id_is_not_reported_as_a_leak(table):
    assert notes(table.with_columns(guess=pl.col("y") + pl.col("b") / 10), n_trees=5) == []
    assert notes(table.head(100).with_row_index().with_columns(code=pl.format("c{}", "index")), n_trees=5) == []


@pytest.mark.parametrize("options", [{}, {"objective": "absolute_error"}])
@pytest.mark.parametrize("rows", [12, 1_000])
def test_a_row_of_totals_gets_a_note(rows, options):
    table = generated(rows).with_columns(pl.col("y").abs())
    total = pl.DataFrame({"y": [round(table["y"].sum(), 2)]})
    assert "row of totals" in only_note(pl.concat([table, total], how="diagonal"), n_trees=5, **options)


def test_a_rounded_total_below_subtotals_gets_a_note():
    table = generated(600).with_columns(pl.col("y").abs())
    subtotals = [part["y"].sum() for part in table.iter_slices(200)]
    totals = pl.DataFrame({"y": [*subtotals, round(sum(subtotals), 0)]})
    assert "subtotals" in only_note(pl.concat([table, totals], how="diagonal"), n_trees=5)


@pytest.mark.parametrize(("value", "copies"), [(999_999, 1), (-9_999, 1), (99_999, 3), (-999, 40)])
def test_an_outlier_target_gets_a_note_under_squared_error(table, value, copies):
    with_outliers = table.with_columns(table["y"].clone().scatter(range(copies), value))
    assert f" {value}, so far from the others" in only_note(with_outliers, n_trees=5)
    assert notes(with_outliers, objective="huber") == []


def test_the_rarer_of_two_target_values_is_not_an_outlier(table):
    assert notes(table.with_columns(y=100.0 * (pl.col("y") > pl.col("y").quantile(0.99))), n_trees=5) == []


@pytest.mark.parametrize("target", [pl.col("y"), pl.col("y") > 1])
@pytest.mark.parametrize("rows", [300, 5_000])
def test_a_model_no_better_than_a_constant_gets_a_note(rows, target):
    shuffled = generated(rows).with_columns(target.shuffle(0))
    assert "no better than a constant" in only_note(shuffled)
