"""CSV files as people save them give the clean file's trees, or an error that the manual's remedy mends."""

import gzip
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


SEMICOLONS, (HEADER, BODY) = SALES.write_csv(separator=";"), CLEAN.split("\n", 1)
FORMS = {
    "plain": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "blank lines": CLEAN.replace("\n", "\n\n"),
    "a line of spaces": f"{HEADER}\n   \n{BODY}",
    "empty cells": CLEAN + ",,,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "semicolons": SEMICOLONS,
    "tabs": SALES.write_csv(separator="\t"),
    "bars": SALES.write_csv(separator="|"),
    "spaces after separators": CLEAN.replace(",", ", "),
    "spaces before quotes": SALES.write_csv(quote_style="always").replace(",", ", "),
    "title": "Sales\n\n" + CLEAN,
    "comments": "# Sales\n\n# of 2024\n" + CLEAN,
    "title and semicolons": "sep=;\n" + SEMICOLONS.replace("\n", "\r\n"),
    "capitals in the target's name": CLEAN.replace("price", "Price"),
    "spaces around the target's name": CLEAN.replace("price", " price "),
    "Windows' encoding": SEMICOLONS.encode("cp1252"),
    "UTF-16": SALES.write_csv(separator="\t").encode("utf-16"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_that_need_no_remedy(shell, expected, form):
    text = FORMS[form]
    (shell.folder / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    declared = "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 't.csv';"
    assert shell.results("-c", f"{TRAIN} 't.csv' t; {declared} {TRAIN} t") == [expected, expected]


@pytest.mark.parametrize("name", ["t.tsv", "t.txt", "t.CSV", "t.csv.gz", "parts/*.csv"])
def test_other_names(shell, expected, name):
    (shell.folder / "parts").mkdir()
    for part in [0, 1]:
        (shell.folder / f"parts/{part}.csv").write_text("Sales\n" + SALES.gather_every(2, part).write_csv())
    for own in ["t.tsv", "t.txt", "t.CSV"]:
        SALES.write_csv(shell.folder / own, separator="\t")
    (shell.folder / "t.csv.gz").write_bytes(gzip.compress(f"Sales\n{SEMICOLONS}".encode()))
    assert shell.rows(f"{TRAIN} '{name}' t") == expected


def test_a_tidied_file_streams_and_a_view_of_it_follows_the_file(shell):
    rows = "".join(f"{row}, x\n" for row in range(20_000))
    (shell.folder / "t.csv").write_text(f"n, text\n{rows}")
    replace = "COPY (SELECT 7 AS n, 'y' AS text) TO 't.csv'"
    ask = "SELECT sum(n) AS n, max(text) AS text FROM v"
    first, _, second = shell.results("-c", f"CREATE VIEW v AS SELECT * FROM 't.csv'; {ask}; {replace}; {ask}")
    assert (first, second) == ([{"n": sum(range(20_000)), "text": "x"}], [{"n": 7, "text": "y"}])


@pytest.mark.parametrize(
    "text", ["#,b\n1,2\n3,4\n5,6\n", "a\nx y\nz w\nu v\n", "a,b\n1,x;y;z;w\n2,x;y;z;w\n3,x;y;z;w\n"]
)
def test_a_file_that_is_plain_csv_is_read_as_that(shell, text):
    (shell.folder / "t.csv").write_text(text)
    assert shell.rows("SELECT * FROM 't.csv'") == pl.read_csv(text.encode()).to_dicts()


def test_a_name_in_another_case_must_fit_one_column(shell):
    (shell.folder / "t.csv").write_text("Price,PRICE,Area,id\n1,2,3,7\n4,5,-6,8\n")
    assert "No field named price" in shell.error("-c", "SELECT price FROM 't.csv'")
    assert shell.rows("SELECT -area AS area FROM 't.csv' ORDER BY area") == [{"area": -3}, {"area": 6}]
    joined = "SELECT a.area AS a, b.area AS b FROM 't.csv' a JOIN (SELECT 7 AS id, 9 AS area) b USING (id)"
    assert shell.rows(joined) == [{"a": 3, "b": 9}]
    model = "CREATE TABLE m AS SELECT gbm_train(id, area, {n_trees: 0}) AS model FROM 't.csv';"
    assert shell.rows(f"{model} SELECT max(gbm_predict((SELECT model FROM m), t.*)) AS p FROM 't.csv' t") == [
        {"p": 7.5}
    ]


REMEDIES = {
    "decimal commas": (
        SALES.write_csv(decimal_comma=True),
        "is text.*,(.|\n)*replace",
        "",
        "",
        "replace(größe, ',', '.')::DOUBLE AS größe, replace(price, ',', '.')::DOUBLE AS price",
    ),
    "late NA": (
        SALES.write_csv(null_value="NA"),
        "parsing value 'NA'.*\n.*schema_infer_max_rec",
        "",
        "schema_infer_max_rec 1000000",
        RECAST,
    ),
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
        "'sold' is text.*dates.*\n.*to_date",
        "",
        "",
        "to_date(sold, '%d/%m/%Y') AS sold",
    ),
    "padded title": ("Sales,,,,\n\n" + CLEAN, "skip_rows", "", "skip_rows 2", "town AS town"),
    "padded title and declared columns": (
        "Sales,,,,\n" + CLEAN,
        "skip_rows",
        AS_TEXT,
        "skip_rows 1",
        RECAST + ", try_cast(price AS DOUBLE) AS price",
    ),
    "footer": (CLEAN + "The end\n", "truncated_rows", "", "truncated_rows true, schema_infer_max_rec 9999", RECAST),
    "units": (
        SALES.with_columns(area=pl.format("{} m2", "area")).write_csv(),
        "'area' is text.*m2",
        "",
        "",
        "split_part(area, ' ', 1)::INT AS area",
    ),
}


@pytest.mark.parametrize("form", REMEDIES)
def test_forms_that_need_a_remedy(shell, expected, form):
    text, message, columns, option, casts = REMEDIES[form]
    (shell.folder / "t.csv").write_bytes(text.encode())
    assert re.search(message, shell.error("-c", TRAIN + "'t.csv' t"))
    table = f"CREATE EXTERNAL TABLE raw {columns} STORED AS CSV LOCATION 't.csv' {option and f'OPTIONS ({option})'};"
    assert shell.rows(f"{table} {TRAIN} (SELECT * REPLACE ({casts}) FROM raw) t") == expected


def test_an_encoding_that_shows_late_is_named_by_an_option(shell):
    (shell.folder / "t.csv").write_bytes(("n,town\n" + "1,Bern\n" * 2000 + "2,Zürich\n").encode("cp1252"))
    assert "encoding 'windows-1252'" in shell.error("-c", "SELECT max(town) FROM 't.csv'")
    table = "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 't.csv' OPTIONS (encoding 'windows-1252');"
    assert shell.rows(f"{table} SELECT max(town) AS town FROM t") == [{"town": "Zürich"}]


def test_a_guessed_encoding_is_told_and_never_spread_over_other_files(shell):
    (shell.folder / "1.csv").write_bytes("a,b\ncafé,1\n".encode("cp1252"))
    (shell.folder / "2.csv").write_bytes("a,b\ncafé,2\n".encode())
    assert "1.csv is not UTF-8, and was read as windows-125" in shell.run("-c", "SELECT * FROM '1.csv'").stderr
    assert "If all the files have one encoding" in shell.error("-c", "SELECT * FROM '*.csv'")


def test_a_padded_file_keeps_the_columns_of_its_folders(shell):
    (shell.folder / "p/k=7").mkdir(parents=True)
    (shell.folder / "p/k=7/x.csv").write_text("a, b\n1, x\n")
    table = "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'p/' PARTITIONED BY (k);"
    assert shell.results("-c", f"{table} SELECT a, k FROM t; SELECT a, k FROM 'p/'") == [[{"a": 1, "k": "7"}]] * 2
