"""Seeded random files and joins give the same rows as in DuckDB."""

import csv
import datetime as dt
import json
import random

import duckdb
import polars as pl
import pytest

WORDS = ["Bern", "Zürich", "a,b", "c;d", "e\tf", "g|h", 'say "hi"', "two\nlines", "it's", "007", "日本"]
VALUES = {
    "count": lambda rng: rng.randint(-(10**12), 10**12),
    "rate": lambda rng: rng.choice([rng.randint(0, 9), round(rng.gauss(0, 100), 4), rng.random() * 1e-8]),
    "word": lambda rng: "w" + " ".join(rng.choices(WORDS, k=2)),
    "code": lambda rng: f"0{rng.randint(0, 9999)}",
    "flag": lambda rng: rng.choice([True, False]),
    "day": lambda rng: str(dt.date(2020, 1, 1) + dt.timedelta(rng.randint(0, 2000))),
    "moment": lambda rng: str(dt.datetime(2020, 1, 1) + dt.timedelta(seconds=rng.randint(0, 10**8))),
}


def random_rows(rng, first_id):
    """Returns rows with a random subset of the columns in random order. A column may start with many NULLs."""
    names = ["id", *rng.sample(sorted(VALUES), rng.randint(1, len(VALUES)))]
    rng.shuffle(names)
    n_rows = rng.choice([5, 1500])
    starts = {name: rng.choice([0, n_rows - 3]) for name in names}

    def value(name, row):
        if name == "id":
            return first_id + row
        return VALUES[name](rng) if row >= starts[name] and (row == n_rows - 1 or rng.random() < 0.9) else None

    return [{name: value(name, row) for name in names} for row in range(n_rows)]


def as_frame(shell, sql):
    shell.rows(f"COPY ({sql}) TO 'found.parquet'")
    return pl.read_parquet(shell.folder / "found.parquet")


@pytest.mark.parametrize("seed", range(6))
def test_a_csv_file_of_several_blocks_with_a_few_irregular_rows(shell, seed):
    rng, names = random.Random(seed), [f"c{column}" for column in range(1 + seed)]
    plain = ["a", "Zürich", "x" * 70, '"a,b"', '","', '"q"']
    irregular = ['"say ""hi"""', '"two\r\nlines"', '""""', 'pipe 12"', '"\n,"']
    lines = [",".join(rng.choices(plain, k=len(names))) for _ in range(200_000 // len(names))]
    for row in rng.sample(range(len(lines)), rng.choice([0, 3, 3000])):
        lines[row] = ",".join(rng.choices(plain + irregular, k=len(names)))
    ending = ["\n", "\r\n", "\r"][seed % 3]
    (shell.folder / "t.csv").write_bytes((ending.join([",".join(names), *lines]) + rng.choice(["", ending])).encode())
    with (shell.folder / "t.csv").open(newline="", encoding="utf-8") as file:
        _, *expected = map(tuple, csv.reader(file, strict=True))
    assert sorted(as_frame(shell, "FROM 't.csv'").rows()) == sorted(expected)


@pytest.mark.parametrize("seed", range(20))
def test_csv_files(shell, seed):
    rng = random.Random(seed)
    delimiter, quoting = rng.choice(",;\t|"), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_STRINGS])
    for part in range(3):
        rows, ending = random_rows(rng, part * 10_000), rng.choice(["\n", "\r\n"])
        with (shell.folder / f"{part}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=delimiter, quoting=quoting, lineterminator=ending)
            writer.writeheader()
            writer.writerows(rows)
    options = f"""union_by_name = true, sample_size = -1, delim = '{delimiter}', quote = '"', escape = '"' """
    expected = duckdb.sql(f"FROM read_csv('{shell.folder}/*.csv', {options}) ORDER BY id").pl()
    actual = as_frame(shell, "FROM '*.csv' ORDER BY id")
    assert (actual.columns, actual.rows()) == (expected.columns, expected.rows())


@pytest.mark.parametrize("seed", range(6))
def test_json_files(shell, seed):
    rng = random.Random(seed)
    for part in range(3):
        rows = random_rows(rng, part * 10_000)
        (shell.folder / f"{part}.json").write_text(json.dumps(rows) if seed % 2 else "\n".join(map(json.dumps, rows)))
    expected = duckdb.sql(
        f"FROM read_json('{shell.folder}/*.json', union_by_name = true, sample_size = -1) ORDER BY id"
    ).pl()
    actual = as_frame(shell, "FROM '*.json' ORDER BY id")
    assert (actual.columns, actual.rows()) == (expected.columns, expected.rows())


def random_join(rng):
    first, *others = rng.sample(["snapshots", "orders", "zones", "accounts"], rng.randint(2, 4))
    keys, tables = rng.choice(["k, j", "j, k"]), first
    for other in others:
        kind = rng.choice(["INNER", "LEFT", "RIGHT", "FULL"])
        tables += f" NATURAL {kind} JOIN {other}" if rng.random() < 0.2 else f" {kind} JOIN {other} USING ({keys})"
    where = rng.choice(["", "WHERE k > 1", f"WHERE {first}.k IS NULL", "WHERE k IS NULL OR j = 0"])
    return rng.choice(
        [
            f"SELECT * FROM {tables} {where}",
            f"SELECT * EXCLUDE (in_{first}) FROM {tables} {where}",
            f"SELECT k, {first}.k AS first_k, {others[-1]}.k AS last_k FROM {tables} {where}",
            f"SELECT k, j, count(*) AS n FROM {tables} {where} GROUP BY k, j",
            f"SELECT k + 1 AS m FROM (SELECT * FROM {tables}) t WHERE j < 1",
            f"SELECT k, v FROM {tables} JOIN (VALUES (1), (2)) w(v) ON k = v {where}",
            f"SELECT * FROM ({tables}) t WHERE j < 1",
            f"SELECT v FROM (VALUES (1), (2), (5)) w(v) WHERE v IN (SELECT k FROM {tables})",
            f"SELECT * EXCLUDE (j) FROM {tables}",
            f"SELECT DISTINCT k FROM {tables} {where} ORDER BY k",
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_using_and_natural_joins(shell, seed):
    rng, reference, tables = random.Random(seed), duckdb.connect(), ""
    for name in ["snapshots", "orders", "zones", "accounts"]:
        rows = ", ".join(f"({row}, {rng.choice([1, 2, 3, 4, 5, 'NULL'])}, {rng.randint(0, 1)})" for row in range(6))
        tables += f"CREATE TABLE {name} AS SELECT * FROM (VALUES {rows}) v(in_{name}, k, j);"
    reference.execute(tables)
    queries = [random_join(rng) for _ in range(40)]
    shell.rows(tables + "".join(f"COPY ({query}) TO '{number}.parquet';" for number, query in enumerate(queries)))
    for number, query in enumerate(queries):
        actual, expected = pl.read_parquet(shell.folder / f"{number}.parquet"), reference.sql(query)
        assert actual.columns == expected.columns, query
        assert sorted(actual.rows(), key=str) == sorted(expected.fetchall(), key=str), query


def test_a_wildcard_in_a_call_includes_the_join_key_once(shell):
    join = "FROM (SELECT value AS k, value % 7 AS y FROM range(99)) a LEFT JOIN (SELECT 1 AS k, 2 AS x) b USING (k)"
    features = "SELECT gbm_summary(gbm_train(y, *, {n_trees: 1}))['features'] AS features"
    assert shell.rows(f"{features} {join}") == [{"features": ["k", "x"]}]


@pytest.mark.parametrize("right", ['1 AS "ID", 5 AS b', "1 AS other, 5 AS b", "1 AS other WHERE false"])
def test_a_natural_join_matches_keys_in_any_case_or_becomes_a_cross_join(shell, right):
    tables = f"CREATE TABLE a AS SELECT * FROM (VALUES (1), (2)) v(id); CREATE TABLE b AS SELECT {right};"
    condition = "USING (id)" if "ID" in right else "ON true"
    expected = duckdb.connect().execute(f"{tables} SELECT * FROM a LEFT JOIN b {condition} ORDER BY id").fetchall()
    actual = shell.rows(f"{tables} SELECT * FROM a NATURAL LEFT JOIN b ORDER BY id")
    assert [list(row.values()) for row in actual] == [[value for value in row if value is not None] for row in expected]
