"""`fit` scans a LazyFrame over files twice where it can, and otherwise collects it."""

import numpy as np
import polars as pl
import pytest

import polars_gbm as gbm

ROWS = 300_000
OPTIONS = {"n_trees": 3, "early_stopping": 2}


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    a, b = random.random(ROWS), random.integers(400, size=ROWS)
    frame = pl.DataFrame({"y": a * (b % 7), "a": a, "b": b})
    return frame.with_columns(c=pl.format("kind{}", pl.col("b")).cast(pl.Categorical))


@pytest.fixture
def file(table, tmp_path):
    table.write_parquet(tmp_path / "t.parquet", compression="uncompressed")
    return tmp_path / "t.parquet"


@pytest.fixture
def scans(monkeypatch):
    """Returns a list that gets an item at the start of each scan. Its `before_second` runs before the second scan."""

    class Scans(list):
        def before_second(self):
            pass

    scans, collect_batches = Scans(), pl.LazyFrame.collect_batches

    def counted(frame, **options):
        scans.append(frame)
        if len(scans) == 2:
            scans.before_second()
        return collect_batches(frame, **options)

    monkeypatch.setattr(pl.LazyFrame, "collect_batches", counted)
    return scans


@pytest.mark.parametrize(
    "query",
    [
        lambda rows: rows,
        lambda rows: rows.filter(pl.col("a") > 0.01).with_columns(d=pl.col("a").log()),
        lambda rows: rows.join(pl.LazyFrame({"b": range(400), "d": range(400)}), on="b", how="left"),
        lambda rows: pl.concat([rows, rows.filter(pl.col("b") < 9)]),
        lambda rows: rows.with_columns(d=gbm.predict(gbm.fit(rows.head(99).collect(), "y", "a", n_trees=2))),
    ],
    ids=["file", "expressions", "join", "union", "prediction"],
)
def test_two_scans_give_the_model_of_the_collected_rows(file, scans, query):
    rows = query(pl.scan_parquet(file))
    assert gbm.fit(rows, "y", weight="a", **OPTIONS) == gbm.fit(rows.collect(), "y", weight="a", **OPTIONS)
    assert len(scans) == 2


def test_a_small_table_is_scanned_once(file, scans):
    gbm.fit(pl.scan_parquet(file).filter(pl.col("b") < 9), "y", n_trees=1)
    assert len(scans) == 1
    with pytest.raises(ValueError, match="none of the 0 rows"):
        gbm.fit(pl.scan_parquet(file).filter(pl.col("b") < 0), "y")
    with pytest.raises(ValueError, match=f"none of the {ROWS} rows"):
        gbm.fit(pl.scan_parquet(file), "y", weight=pl.col("a") * 0)


@pytest.mark.parametrize(
    "query",
    [
        lambda rows: rows.head(ROWS - 1),
        lambda rows: rows.filter(pl.col("a") > 0.01).head(ROWS - 1),
        lambda rows: rows.with_columns(pl.col("a").shuffle()),
        lambda rows: rows.with_columns(pl.concat_list("a", "b").list.sample(1).list.first()),
        lambda rows: rows.with_columns(pl.col("a") - pl.col("a").mean()),
        lambda rows: rows.unique("a"),
        lambda rows: rows.map_batches(lambda batch: batch.sample(fraction=0.99), streamable=True),
        lambda rows: rows.with_columns(pl.col("a").map_batches(pl.Series.shuffle, pl.Float64, is_elementwise=True)),
        lambda rows: rows.collect().lazy(),
    ],
    ids=["limit", "late limit", "shuffle", "sample", "mean", "unique", "frame function", "function", "memory"],
)
def test_rows_that_may_differ_between_scans_are_collected(file, scans, query):
    assert gbm.fit(query(pl.scan_parquet(file)), "y", n_trees=1).summary()["rows"] > ROWS * 0.9
    assert not scans


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.with_columns(table["a"].clone().scatter(ROWS // 2, 0.5)),
        lambda table: table.head(ROWS - 1),
        lambda table: pl.concat([table.tail(1), table]),
        lambda table: table.drop("b"),
    ],
    ids=["one value", "fewer rows", "more rows", "fewer columns"],
)
def test_a_file_that_changes_between_the_scans_is_an_error(table, file, scans, change):
    scans.before_second = lambda: change(table).write_parquet(file, compression="uncompressed")
    with pytest.raises(ValueError, match="the input changed between the two scans"):
        gbm.fit(pl.scan_parquet(file), "y", n_trees=1)


def test_errors_in_a_scan_match_those_in_memory(file):
    rows = pl.scan_parquet(file)
    with pytest.raises(pl.exceptions.InvalidOperationError, match="conversion from"):
        gbm.fit(rows.with_columns(pl.col("b").cast(pl.Int8)), "y")
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="valid columns"):
        gbm.fit(rows, "z")
    with pytest.raises(ValueError, match="feature 'b' has the type Binary"):
        gbm.fit(rows.with_columns(pl.col("b").cast(pl.String).cast(pl.Binary)), "y")
