"""JSON lines and JSON arrays."""

import json

import pytest

ROWS = [{"id": number, "tags": ["a"] * (number % 3), "home": {"town": "Zürich"}} for number in range(40_000)]
FORMS = {
    "t.json": "".join(json.dumps(row) + "\n" for row in ROWS),
    "t.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)),
    "t.ndjson": "\n".join(json.dumps(row, indent=0) for row in ROWS),
    "array.json": json.dumps(ROWS, indent=2),
    "utf16.json": json.dumps(ROWS, ensure_ascii=False).encode("utf-16"),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_rows(shell, name):
    text = FORMS[name]
    (shell.folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    assert shell.rows(f"SET datafusion.optimizer.repartition_file_min_size = 1; FROM '{name}' ORDER BY id") == ROWS


@pytest.mark.parametrize(
    ("first", "last", "value"),
    [
        ("0", "0.75", 0.75),
        ("null", '"late"', "late"),
        ("1", '"007"', "007"),
        ("1", "18446744073709551617", "18446744073709551617"),
        ("0.5", "9007199254740993", "9007199254740993"),
        ('"2024-01-31"', '"2024-01-31T10:30:00"', "2024-01-31T10:30:00"),
        ('"2024-01-31"', '"soon"', "soon"),
        ("[]", "[1, 2.5]", [1, 2.5]),
        ('{"a": 1}', '{"b": [true], "a": 0.5}', {"a": 0.5, "b": [True]}),
    ],
)
def test_type_inference_covers_the_last_row(shell, first, last, value):
    early_rows = f'{{"x": {first}, "filler": "{"a" * 1000}"}}\n' * 3000
    (shell.folder / "t.json").write_text(early_rows + f'{{"late": 1, "x": {last}}}')
    assert shell.rows("SELECT x FROM 't.json' WHERE late = 1") == [{"x": value}]


def test_columns_keep_the_order_of_the_keys_and_files_are_unioned_by_name(shell):
    (shell.folder / "a.json").write_text('{"z": 1, "a": "2024-01-31"}')
    (shell.folder / "b.jsonl").write_text('[{"A": "2024-02-01", "z": 2.5}]')
    done = shell.run("--format", "csv", "-c", "SELECT *, arrow_typeof(a) AS type FROM '*.json*' ORDER BY z")
    assert done.stdout == "z,a,type\n1.0,2024-01-31,Date32\n2.5,2024-02-01,Date32\n"


def test_a_declared_integer_column_refuses_a_fraction(shell):
    table = "CREATE EXTERNAL TABLE t (rate INT) STORED AS JSON LOCATION 't.json'; FROM t"
    (shell.folder / "t.json").write_text('{"Rate": 1.0}')
    assert shell.rows(table) == [{"rate": 1}]
    (shell.folder / "t.json").write_text('{"rate": 0.75}')
    assert "holds 0.75" in shell.error("-c", table)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n' * 200_000 + '{"a": NaN}\n', "line 200001 is not valid JSON"),
        ('[{"a": 1}, {"a"', "line 1 is not valid JSON"),
        ("[1, 2]", "each row must be a JSON object"),
        ('{"a": 1}\n{"a": [1]}', "the key a mixes"),
        ('{"a": ' + "[" * 5000 + "]" * 5000 + "}", "nested too deeply"),
        ("[]", "is empty"),
    ],
    ids=lambda text: text[:20],
)
def test_a_malformed_file_is_refused_with_the_cause(shell, text, message):
    (shell.folder / "t.json").write_text(text)
    assert message in shell.error("-c", "FROM 't.json'")


@pytest.mark.parametrize("n_rows", [8192, 8193, 60_000])
@pytest.mark.parametrize("form", ["{}\n\n", "[{}]"])
def test_no_row_is_lost_between_batches_or_blocks(shell, form, n_rows):
    rows = (f'{{"n": {row}, "m": 1}}' if row % 3 else f'{{"m": 1, "n": {row}}}' for row in range(n_rows))
    (shell.folder / "t.json").write_text(form.format(("," if "[" in form else "\n").join(rows)))
    (shell.folder / "u.json").write_text('{"m": 1, "other": 1}')
    assert shell.rows("SELECT sum(n) AS n, sum(m) AS m FROM 't.json'") == [{"n": sum(range(n_rows)), "m": n_rows}]
    assert shell.rows("SELECT count(*) AS n FROM '*.json' WHERE other IS NULL") == [{"n": n_rows}]
