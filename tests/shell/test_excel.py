"""The shell reads workbooks that openpyxl writes, and openpyxl reads workbooks that `COPY` writes."""

import datetime as dt

import openpyxl
import pytest


def save(shell, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(shell.folder / "t.xlsx")


def test_cells_keep_their_types_under_a_title_and_above_totals(shell):
    header = ["code", "n", "rate", "day", "at", "clock", "member", "note", "mixed"]
    first = ["123", 1, 0.1, dt.date(2024, 1, 31), dt.datetime(2024, 1, 31, 10, 30), dt.time(9, 5), True, 'a,\n"b"', 1]
    second = ["7", 2, "#DIV/0!", None, dt.datetime(2024, 2, 1), dt.time(0, 0, 1), False, "NA", "2"]
    save(shell, sales=[[], ["Sales", dt.date(2024, 3, 1)], [], header, first, second, ["Total", 3]])
    expected = [
        ["123", 1, 0.1, "2024-01-31", "2024-01-31T10:30:00", "09:05:00", True, 'a,\n"b"', 1],
        ["7", 2, None, None, "2024-02-01T00:00:00", "00:00:01", False, "NA", 2],
    ]
    assert [[row.get(name) for name in header] for row in shell.rows("FROM 't.xlsx'")] == expected


def test_the_first_sheet_with_cells_is_read_unless_another_is_named(shell):
    save(shell, cover=[], north=[["n"], [1]], South=[["n"], [2]])
    done = shell.run("--format", "csv", "-c", "FROM 't.xlsx'")
    assert (done.stdout, "It also has: South" in done.stderr) == ("n\n1\n", True)
    table = "CREATE EXTERNAL TABLE t STORED AS XLSX LOCATION 't.xlsx' OPTIONS (sheet '{}'); FROM t"
    assert shell.rows(table.format("south")) == [{"n": 2}]
    assert "Its sheets are: cover, north, South" in shell.error("-c", table.format("east"))


def test_a_file_that_is_no_workbook_is_refused(shell):
    (shell.folder / "t.xlsx").write_text("a,b\n1,2\n")
    assert "no Excel workbook" in shell.error("-c", "FROM 't.xlsx'")


WRITTEN = {
    "'=1+1'": "=1+1",
    "'@SUM(A1)'": "@SUM(A1)",
    "'00740'": "00740",
    "'123'": "123",
    "-7": -7,
    "0.1": 0.1,
    "12.50::DECIMAL(30, 10)": 12.5,
    "400000000000000001": "400000000000000001",
    "'NaN'::DOUBLE": "NaN",
    "true": True,
    "NULL": None,
    "DATE '2024-01-31'": dt.datetime(2024, 1, 31),
    "DATE '1850-01-01'": "1850-01-01",
    "TIME '09:05:00'": dt.time(9, 5),
    "TIMESTAMP '2024-01-31 10:30:15'": dt.datetime(2024, 1, 31, 10, 30, 15),
    "'2024-07-01 12:00:00Z'::TIMESTAMPTZ": dt.datetime(2024, 7, 1, 14),
}


def test_copy_writes_no_formula_and_changes_no_value(shell):
    columns = ", ".join(f'{value} AS "=c{position}"' for position, value in enumerate(WRITTEN))
    shell.rows(f"SET TIME ZONE 'Europe/Zurich'; COPY (SELECT {columns}) TO 't.xlsx'")
    header, row = openpyxl.load_workbook(shell.folder / "t.xlsx").active.rows
    assert [cell.value for cell in row] == list(WRITTEN.values())
    assert "f" not in [cell.data_type for cell in header + row]
    assert shell.rows("""SELECT "=c0" AS a, "=c3" AS b FROM 't.xlsx'""") == [{"a": "=1+1", "b": "123"}]
    assert shell.run("--format", "csv", "-c", "SELECT '=1+1' AS a").stdout == "a\n=1+1\n"


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT NULL::TEXT FROM range(1048576)", "at most 1048575 rows"),
        ("SELECT repeat('a', 40000) AS long", "row 1 of the column long"),
        ("SELECT [1] AS list", "which Excel cannot"),
        ("SELECT X'00' AS model", "models or bytes"),
    ],
)
def test_what_a_sheet_cannot_hold_is_refused(shell, query, message):
    assert message in shell.error("-c", f"COPY ({query}) TO 't.xlsx'")
    assert not (shell.folder / "t.xlsx").exists()


def test_a_column_of_formulas_that_were_never_calculated_is_refused(shell):
    save(shell, sales=[["n", "twice"], [1, "=A2*2"], [2, "=A3*2"]])
    assert "its formula =A2*2 has no saved result" in shell.error("-c", "FROM 't.xlsx'")
    save(shell, sales=[["n", "unused"], [1]])
    assert shell.rows("FROM 't.xlsx'") == [{"n": 1}]
