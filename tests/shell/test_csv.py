"""CSV files in common dialects give the same trees as the clean file, or an error that names the option to set."""

import csv
import gzip
import json
import re

import polars as pl
import pytest

TRAIN = "SELECT gbm_trees(gbm_train(price, t.*, {n_trees: 3})) AS trees FROM "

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


def with_areas(write):
    return SALES.with_columns(area=pl.Series(list(map(write, SALES["area"]))))


def read(shell, text, sql="SELECT * FROM t", columns="", options=""):
    """Runs a query on a file with this text, and returns the finished process."""
    (shell.folder / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    table = f"CREATE EXTERNAL TABLE t {columns} STORED AS CSV LOCATION 't.csv' {options and f'OPTIONS ({options})'}"
    return shell.run("--format", "json", "-c", f"{table}; {sql}")


def rows(*arguments, **options):
    done = read(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout or "[]")


def refusal(*arguments, **options):
    done = read(*arguments, **options)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


SEMICOLONS, (HEADER, BODY) = SALES.write_csv(separator=";"), CLEAN.split("\n", 1)
DIALECTS = {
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
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "padded title": "Sales,,,,\n,,,,\n" + CLEAN,
    "details of the export": "Exported;2024-01-31\nBy;accounts\n" + SEMICOLONS,
    "names of groups": "Size,,Sale,,\n" + CLEAN,
    "units": f"{HEADER}\nm,m2,,,CHF\n{BODY}",
    "totals": CLEAN + f"Total,{SALES['area'].sum()},,,{SALES['price'].sum()}\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "late NA": SALES.write_csv(null_value="NA"),
    "early n/a": SALES.reverse().write_csv(null_value="n/a"),
    "error cells": SALES.write_csv(null_value="#DIV/0!"),
    "decimal commas": SALES.write_csv(separator=";", decimal_comma=True),
    "decimal commas and tabs": SALES.write_csv(separator="\t", decimal_comma=True),
    "commas for thousands": with_areas("{:,}".format).write_csv(),
    "points for thousands": with_areas(lambda area: f"{area:,}".replace(",", ".")).write_csv(
        separator=";", decimal_comma=True
    ),
    "spaces for thousands": with_areas(lambda area: f"{area:,}".replace(",", "\u202f")).write_csv(),
    **{
        f"dates as {form}": SALES.write_csv(date_format=form)
        for form in ["%Y/%m/%d", "%d/%m/%Y", "%-m/%-d/%Y", "%d.%m.%Y", "%-d %b %Y", "%d-%b-%Y"]
    },
    "dates in words": SALES.with_columns(pl.col("sold").dt.to_string("%B %-d, %Y")).write_csv(),
}


@pytest.mark.parametrize("form", DIALECTS)
def test_dialects_that_need_no_option(shell, expected, form):
    text = DIALECTS[form]
    (shell.folder / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    declared = "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 't.csv';"
    assert shell.results("-c", f"{TRAIN} 't.csv' t; {declared} {TRAIN} t") == [expected, expected]


@pytest.mark.parametrize("name", ["t.tsv", "t.txt", "t.CSV", "t.csv.gz", "parts/*.csv"])
def test_other_extensions_compression_and_patterns(shell, expected, name):
    (shell.folder / "parts").mkdir()
    for part in [0, 1]:
        (shell.folder / f"parts/{part}.csv").write_text("Sales\n" + SALES.gather_every(2, part).write_csv())
    for file_name in ["t.tsv", "t.txt", "t.CSV"]:
        SALES.write_csv(shell.folder / file_name, separator="\t")
    (shell.folder / "t.csv.gz").write_bytes(gzip.compress(f"Sales\n{SEMICOLONS}".encode()))
    assert shell.rows(f"{TRAIN} '{name}' t") == expected


def test_a_name_in_another_case_must_match_exactly_one_column(shell):
    (shell.folder / "t.csv").write_text("Price,PRICE,Area,id\n1,2,3,7\n4,5,-6,8\n")
    assert "No field named price" in shell.error("-c", "SELECT price FROM 't.csv'")
    assert shell.rows("SELECT -area AS area FROM 't.csv' ORDER BY area") == [{"area": -3}, {"area": 6}]
    joined = "SELECT a.area AS a, b.area AS b FROM 't.csv' a JOIN (SELECT 7 AS id, 9 AS area) b USING (id)"
    assert shell.rows(joined) == [{"a": 3, "b": 9}]
    model = "CREATE TABLE m AS SELECT gbm_train(id, area, {n_trees: 0}) AS model FROM 't.csv';"
    assert shell.rows(f"{model} SELECT max(gbm_predict((SELECT model FROM m), t.*)) AS p FROM 't.csv' t") == [
        {"p": 7.5}
    ]


def test_a_view_rereads_its_file_after_a_change(shell):
    (shell.folder / "t.csv").write_text("n, text\n" + "".join(f"{row}, x\n" for row in range(20_000)))
    replace = "COPY (SELECT 'y' AS text, 7 AS n) TO 't.csv'"
    view, query = "CREATE VIEW v AS SELECT * FROM 't.csv'", "SELECT sum(n) AS n, max(text) AS text FROM v"
    first, _, second = shell.results("-c", f"{view}; {query}; {replace}; {query}")
    assert (first, second) == ([{"n": sum(range(20_000)), "text": "x"}], [{"n": 7, "text": "y"}])
    assert shell.rows(f"{view}; COPY (SELECT '007' AS code) TO 't.csv'; FROM v") == [{"code": "007"}]
    table = "CREATE EXTERNAL TABLE v STORED AS CSV LOCATION 't.csv'"
    for columns, message in [
        ("'007' AS n, 'y' AS text", "was Int64, and now holds Utf8"),
        ("7 AS n", "no longer have"),
    ]:
        assert message in shell.error("-c", f"{replace}; {table}; COPY (SELECT {columns}) TO 't.csv'; {query}")


@pytest.mark.parametrize(
    "text",
    [
        "#,b\n1,2\n3,4\n5,6\n",
        "a\nx y\nz w\nu v\n",
        "a,b\n1,x;y;z;w\n2,x;y;z;w\n3,x;y;z;w\n",
        "tags\na;b;c\nd;e;f\ng;h;i\nj;k;l\n",
        ",a\n0,x\n1,y\n",
        "# name,city\nAnn,Rome\nBob,Oslo\n",
        'c,"a;b"\n1,"x;y"\n2,"z;w"\n',
        "grade,a,b\nK,,\n" + "1,3,45\n" * 9,
        "age,income\nunknown,refused\n" + "30,100\n" * 9,
        "country,2020,2021\nFR,1.5,2.5\nNA,3.5,4.5\n",
        'part,n\npipe 12" long,1\n"a ""b"", c",2\n',
        "company,sales\nShell,1\nBP,2\nTotal,7\n",
        "name,a,b\nann,unknown,unknown\n" + "bob,1,2\n" * 5,
    ],
)
def test_a_plain_csv_file_is_not_mistaken_for_another_dialect(shell, text):
    (shell.folder / "t.csv").write_text(text)
    actual = shell.run("--format", "csv", "-c", "SELECT * FROM 't.csv'").stdout
    assert list(csv.reader(actual.splitlines())) == list(csv.reader(text.splitlines()))


# Each entry holds a file's text, a pattern for the error without an option, and the option that reads the file.
REMEDIES = {
    "decimal commas between commas": (
        SALES.write_csv(decimal_comma=True),
        "größe .*decimal_mark ','",
        "decimal_mark ','",
    ),
    "another word for NULL": (SALES.write_csv(null_value="k.A."), "'k.A.'(.|\n)*null_values", "null_values 'x,k.A.'"),
    "years of two digits": (
        SALES.write_csv(date_format="%d/%m/%y"),
        "'sold' is text(.|\n)*date_format",
        "date_format '%d/%m/%y'",
    ),
    "footer": (CLEAN + "The end\n\n", "line 1502 has 1 fields.*The end\n.*skip_footer 1", "skip_footer 1"),
}


@pytest.mark.parametrize("form", REMEDIES)
def test_dialects_that_need_an_option(shell, expected, form):
    text, message, option = REMEDIES[form]
    assert re.search(message, refusal(shell, text, TRAIN + "t"))
    assert rows(shell, text, TRAIN + "t", options=option) == expected


@pytest.mark.parametrize(
    ("first", "last", "data_type", "value"),
    [
        ("", "5", "Int64", 5),
        ("1", "0.75", "Float64", 0.75),
        ("1", "HQ", "Utf8", "HQ"),
        ("1", "00740", "Utf8", "00740"),
        ("1", "123456789012345678901", "Utf8", "123456789012345678901"),
        ("0.5", "9007199254740993", "Utf8", "9007199254740993"),
        ("1", "(12)", "Int64", -12),
        ("+41", "+44", "Utf8", "+44"),
        ("true", "FALSE", "Boolean", False),
        ("true", "maybe", "Utf8", "maybe"),
        ("x", "NA", "Utf8", "NA"),
        ("2024-01-31", "2024-01-31 10:30", "Timestamp(µs)", "2024-01-31T10:30:00"),
        ("2024-01-31", "2024-02-30", "Utf8", "2024-02-30"),
        ("2024-01-31T00:00:00", "2024-01-31T00:00:00.123456789", "Timestamp(ns)", "2024-01-31T00:00:00.123456789"),
        ("2024-01-31T00:00:00Z", "2024-01-31 02:00:00+02", 'Timestamp(µs, "UTC")', "2024-01-31T00:00:00Z"),
        ("01/02/2024", "1/31/2024 1:05 PM", "Timestamp(µs)", "2024-01-31T13:05:00"),
        ("31/01/2024", "01/31/2024", "Utf8", "01/31/2024"),
        ("2024.1.2", "2024.1.3", "Utf8", "2024.1.3"),
        ("10:30:00", "23:59:59.5", "Time64(ns)", "23:59:59.500"),
    ],
)
def test_type_inference_covers_the_last_row_of_a_large_file(shell, first, last, data_type, value):
    text = "filler,x\n" + f"{'a' * 1000},{first}\n" * 3000 + f"last,{last}\n"
    actual = rows(shell, text, "SELECT arrow_typeof(x) AS type, x FROM t WHERE filler = 'last'")
    assert actual == [{"type": data_type, "x": value}]


def test_ambiguous_decimal_points_are_refused_until_an_option_or_a_row_resolves_them(shell):
    text = "id;sales\n1;5.177\n2;980\n"
    assert "sales of t.csv is ambiguous" in refusal(shell, text)
    assert rows(shell, text, "SELECT sum(id) AS n FROM t") == [{"n": 3}]
    first = "SELECT sales FROM t WHERE id = 1"
    for extra_rows, options, sales in [
        ("", "decimal_mark ','", 5177),
        ("", "decimal_mark '.'", 5.177),
        ("3;1.5\n", "", 5.177),
        ("3;1,5\n", "", 5177.0),
    ]:
        assert rows(shell, text + extra_rows, first, options=options) == [{"sales": sales}]
    assert rows(shell, text, first, columns="(id INT, sales TEXT)") == [{"sales": "5.177"}]


def test_ambiguous_dates_stay_text_until_an_option_or_a_row_resolves_them(shell):
    text = "a,sold\n1,01/02/2024\n2,03/04/2024\n"
    done = read(shell, text)
    assert json.loads(done.stdout)[0]["sold"] == "01/02/2024"
    assert "date_format" in done.stderr
    assert "is ambiguous" in refusal(shell, text, columns="(a INT, sold DATE)")
    assert rows(shell, "sold,paid\n01/02/2024,13/02/2024\n")[0]["sold"] == "2024-02-01"
    assert rows(shell, text, options="date_format '%m/%d/%Y'")[0]["sold"] == "2024-01-02"
    (shell.folder / "u.csv").write_text("a,sold\n3,02/13/2024\n")
    assert shell.rows("SELECT sold FROM '*.csv' WHERE a = 1") == [{"sold": "2024-01-02"}]
    actual = rows(shell, "day,n\n20240131,20240131\n20240201,5\n", options="date_format '%Y%m%d'")
    assert actual[0] == {"day": "2024-01-31", "n": 20240131}


def test_null_values_replaces_the_defaults_and_applies_to_text_columns(shell):
    actual = rows(shell, "a,b,c\n-999,none,NA\n1,x,1\n", options="null_values '-999, none'")
    assert actual == [{"c": "NA"}, {"a": 1, "b": "x", "c": "1"}]


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize("closing", ['pipe 12" long', 'pipe 12"', "pipe"])
def test_a_stray_quote_swallows_no_rows(shell, delimiter, closing):
    names = [f"part {number}" for number in range(200)]
    names[20], names[150] = '"Handy hook', closing
    text = f"name{delimiter}stock\n" + "".join(f"{name}{delimiter}1\n" for name in names)
    assert "a quote on line 22" in refusal(shell, text)
    assert [row["name"] for row in rows(shell, text, options="quote ''")] == names


def test_line_breaks_within_quotes_make_no_rows_in_a_file_of_many_blocks(shell):
    frame = pl.select(n=pl.int_range(200_000)).with_columns(text=pl.format('say "hi"\n{},looks like a row', "n"))
    sql = "SELECT count(text) AS n, sum(n) AS total, sum(length(text)) AS length FROM t"
    expected = {"n": 200_000, "total": frame["n"].sum(), "length": frame["text"].str.len_chars().sum()}
    assert rows(shell, frame.write_csv(), f"SET datafusion.optimizer.repartition_file_min_size = 1; {sql}") == [
        expected
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "t.csv is empty"),
        ("\n \n", "t.csv is empty"),
        ("remark,remark,total\na,x,1\n", "the name remark twice"),
        ("Names,,\nann,bob,cy\ndee,ed,flo\n", "skip_rows 1"),
        ("a,b\n1,2\n3,4,5\n", "line 3 has 3 fields, but the header has 2: 3,4,5"),
        ("a,b\r\n" + "1,2\r\n" * 500_000 + "3\r\n4,5\r\n", "line 500002 has 1 fields"),
        ("a,b\nr1,1,2\nr2,3,4\nr3,5,6\n", "line 2 has 3 fields"),
    ],
    ids=lambda text: text[:20],
)
def test_a_malformed_file_is_refused_with_the_cause(shell, text, message):
    assert message in refusal(shell, text)


def test_commas_in_every_row_do_not_hide_a_semicolon_or_tab_delimiter(shell):
    assert rows(shell, "Name;Preis, EUR\nA;1,5\nB;2,5\n")[0] == {"Name": "A", "Preis, EUR": 1.5}
    assert rows(shell, "id\tname, first\n1\tDoe, J\n")[0] == {"id": 1, "name, first": "Doe, J"}


def test_skipping_a_first_row_that_may_be_the_header_gives_a_warning(shell):
    text = "name,\nAnn,absent\nBob,3\nCy,5\n"
    assert "'name', was taken for a title" in read(shell, text).stderr
    assert len(rows(shell, text, options="skip_rows 0")) == 3


@pytest.mark.parametrize("footer", ["Exported,by,Finance\n", "Exported,by,Finance\nPage,one,of two\n"])
def test_a_table_above_a_wider_footer_is_not_taken_for_a_title(shell, footer):
    (shell.folder / "t.csv").write_text("name,n\n" + "a,1\n" * 20 + "\n" + footer)
    assert "line 23 has 3 fields" in shell.error("-c", "FROM 't.csv'")
    table = f"CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 't.csv' OPTIONS (skip_footer {footer.count(chr(10))});"
    assert shell.rows(f"{table} SELECT sum(n) AS n FROM t") == [{"n": 20}]


def test_a_title_above_text_is_skipped_by_an_option(shell):
    assert rows(shell, "Names,,\nann,bob,cy\nd,e,f\n", options="skip_rows 1") == [{"ann": "d", "bob": "e", "cy": "f"}]


def test_a_file_with_no_header_gives_a_warning(shell):
    assert "has_header false" in read(shell, "5.1,3.5,setosa\n4.9,3.0,setosa\n4.7,3.2,setosa\n").stderr
    assert rows(shell, "5.1,setosa\n", options="has_header false") == [{"column_1": 5.1, "column_2": "setosa"}]


def test_a_row_of_totals_is_left_out_unless_an_option_keeps_it(shell):
    text = "town,n\nBern,1\nChur,2\nTotal,3\n"
    assert "total of the others" in read(shell, text).stderr
    assert [len(rows(shell, text, options=options)) for options in ["", "skip_footer 0"]] == [2, 3]


def test_files_are_unioned_by_column_name_whatever_their_order_case_and_dialect(shell):
    (shell.folder / "a.csv").write_text("price,rooms\n100.5,1\n")
    (shell.folder / "b.csv").write_bytes("Rooms;town;PRICE\n2;Zürich;1.200,5\n".encode("cp1252"))
    (shell.folder / "c.csv").touch()
    done = shell.run("--format", "csv", "-c", "SELECT * FROM '*.csv' ORDER BY rooms")
    assert done.stdout == "price,rooms,town\n100.5,1,\n1200.5,2,Zürich\n"
    assert "a.csv has no column town" in done.stderr
    assert "c.csv is empty" in done.stderr
    assert "b.csv: it is not UTF-8, and was read as windows-125" in done.stderr
    (shell.folder / "d.csv").write_text("other,names\n1,2\n")
    assert "d.csv: it has no column in common" in shell.error("-c", "SELECT * FROM '*.csv'")


def test_declared_columns_match_by_name_or_else_by_position(shell):
    columns, sql = "(price DECIMAL(20, 2), rooms SMALLINT)", "SELECT price::TEXT AS price, rooms FROM t"
    for text in ["rooms,id,Price\n3.0,9,{}", "cost,beds\n{},3", "x,x\n{},3"]:
        actual = rows(shell, text.format("123456789012345678.91"), sql, columns=columns)
        assert actual == [{"price": "123456789012345678.91", "rooms": 3}]
    assert "neither by name nor in order" in refusal(shell, "rooms,cost\n3,1\n", columns=columns)
    assert "line 3 has '2.5' in the column rooms" in refusal(shell, "price,rooms\n1,2\n1,2.5\n", columns=columns)
    assert "does not fit the column rooms" in refusal(shell, "price,rooms\n1,70000\n", columns=columns)


def test_invalid_utf8_late_in_a_file_is_an_error_that_suggests_the_encoding_option(shell):
    text = ("n,town\n" + "1,Bern\n" * 200_000 + "2,Zürich\n").encode("cp1252")
    assert re.search("line 200002 is invalid UTF-8.*encoding 'windows-1252'", refusal(shell, text))
    assert rows(shell, text, "SELECT max(town) AS town FROM t", options="encoding 'latin1'") == [{"town": "Zürich"}]


def test_datafusions_own_options_still_apply(shell):
    options = "delimiter '|', quote '''', escape '\\', comment '#', truncated_rows true, null_regex '^x+$'"
    assert rows(shell, "a|b\n# skip\n'1|\\'2'|xx\n3\n", options=options) == [{"a": "1|'2"}, {"a": "3"}]
    assert "there is no option delimeter" in refusal(shell, "a\n1\n", options="delimeter ';'")


def test_a_pipe_is_read_once_and_queried_twice(shell):
    sql = "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '/dev/stdin'; SELECT * FROM t UNION ALL SELECT * FROM t"
    assert shell.run("--format", "csv", "-c", sql, stdin="a;b\n1;2,5\n").stdout == "a,b\n1,2.5\n1,2.5\n"
