"""CSV files as people save them give the clean file's trees, or an error that the manual's remedy mends."""

import re

import polars as pl
import pytest

TRAIN = "SELECT gbm_trees(gbm_train(price, t.*, {n_trees: 3})) AS trees FROM "
AS_TEXT = "(größe TEXT, area TEXT, sold TEXT, town TEXT, price TEXT)"
RECAST = "try_cast(größe AS DOUBLE) AS größe, try_cast(area AS INT) AS area, try_cast(sold AS DATE) AS sold"

SALES = pl.select(row=pl.int_range(1500)).select(
    größe=pl.when(pl.col("row") != 1400).then(pl.col("row") * 37 % 881 / 8),
    area=500 + pl.col("row") * 101 % 8000,
    sold=(19000 + pl.col("row") * 13 % 700).cast(pl.Date),
    town=(pl.col("row") % 3).replace_strict({0: "Zürich", 1: "Genève", 2: "Bern"}),
    price=pl.col("row") * 37 % 881 + pl.col("row") * 101 % 8000 / 4 + pl.col("row") * 13 % 700,
)
CLEAN = SALES.write_csv()


@pytest.fixture
def expected(shell):
    SALES.write_parquet(shell.folder / "clean.parquet")
    return shell.rows(TRAIN + "'clean.parquet' t")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN + ",,,,\n",
        CLEAN.replace("\n", ",\n"),
    ],
    ids=["plain", "byte-order mark", "CRLF", "blank lines", "empty cells", "trailing separator"],
)
def test_forms_that_need_no_remedy(shell, expected, text):
    (shell.folder / "t.csv").write_bytes(text.encode())
    assert shell.rows(TRAIN + "'t.csv' t") == expected


REMEDIES = {
    "semicolons": (SALES.write_csv(separator=";"), "größe;area", "", "delimiter ';'", "town AS town"),
    "decimal commas": (
        SALES.write_csv(decimal_comma=True),
        "is text.*,",
        "",
        "",
        "replace(größe, ',', '.')::DOUBLE AS größe, replace(price, ',', '.')::DOUBLE AS price",
    ),
    "late NA": (SALES.write_csv(null_value="NA"), "parsing value 'NA'", "", "schema_infer_max_rec 1000000", RECAST),
    "early NA": (SALES.reverse().write_csv(null_value="NA"), "'größe' is text.*'NA'", "", "", RECAST),
    "thousands": (
        SALES.with_columns(area=pl.Series(f"${area:,}" for area in SALES["area"])).write_csv(),
        "'area' is text",
        "",
        "",
        "translate(area, ',$', '')::DOUBLE AS area",
    ),
    "day first": (
        SALES.write_csv(date_format="%d/%m/%Y"),
        "'sold' is text.*dates",
        "",
        "",
        "to_date(sold, '%d/%m/%Y') AS sold",
    ),
    "title": (
        "Sales\n" + CLEAN,
        "unequal lengths",
        AS_TEXT,
        "truncated_rows true",
        RECAST + ", try_cast(price AS DOUBLE) AS price",
    ),
}


@pytest.mark.parametrize("form", REMEDIES)
def test_forms_that_need_a_remedy(shell, expected, form):
    text, message, columns, option, casts = REMEDIES[form]
    (shell.folder / "t.csv").write_bytes(text.encode())
    assert re.search(message, shell.error("-c", TRAIN + "'t.csv' t"))
    table = f"CREATE EXTERNAL TABLE raw {columns} STORED AS CSV LOCATION 't.csv' {option and f'OPTIONS ({option})'};"
    assert shell.rows(f"{table} {TRAIN} (SELECT * REPLACE ({casts}) FROM raw) t") == expected
