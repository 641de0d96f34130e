"""`drift`, `drivers`, `dependence`, `thresholds`, `lift` and `hash` give the same results in every engine."""

import datafusion
import polars as pl
import pytest

import datafusion_gbm
import polars_gbm as gbm
from tests.polars.test_hash import PINNED, reference_hash

NAMES = ["tenure", "contract", "monthly_charges", "total_charges"]
FEATURES = datafusion_gbm.features_sql(NAMES)
RISK = f"gbm_predict(model, {FEATURES})"
CALLS = {
    "drift": f"gbm_drift(model, {FEATURES})",
    "drivers": f"gbm_drivers(model, {FEATURES}, {{weight: monthly_charges}})",
    "dependence": f"gbm_dependence(model, {FEATURES}, {{feature: 'total_charges', points: 6, raw: true}})",
    "thresholds": f"gbm_thresholds(churn, {RISK}, {{false_negative_cost: 5, weight: monthly_charges, points: 9}})",
    "lift": f"gbm_lift(churn, {RISK}, {{bins: 4}})",
    "hash": "min(gbm_hash({c: customer, k: contract}, {seed: 3}))",
}


def without_nulls(value):
    """Removes the fields that are None at any depth, as the shell's JSON output does."""
    if isinstance(value, dict):
        return {name: without_nulls(item) for name, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def expressions(model):
    return [
        gbm.drift(model),
        gbm.drivers(model, weight="monthly_charges"),
        gbm.dependence(model, feature="total_charges", points=6, raw=True),
        gbm.thresholds("churn", gbm.predict(model), false_negative_cost=5, weight="monthly_charges", points=9),
        gbm.lift("churn", gbm.predict(model), bins=4),
        gbm.hash(pl.struct("customer", "contract"), seed=3).min(),
    ]


@pytest.fixture(params=["shell", "ffi", "cluster"])
def run(request, shell):
    if request.param != "ffi":
        arguments = ["--cluster", shell.start_cluster(2).address] if request.param == "cluster" else []
        return lambda sql: shell.rows(sql, *arguments)
    ctx = datafusion.SessionContext(datafusion.SessionConfig().with_batch_size(500)).enable_url_table()
    datafusion_gbm.register(ctx)
    return lambda sql: without_nulls(ctx.sql(sql).to_pylist())


def test_every_engine_gives_the_same_results(shell, run):
    rows = pl.read_parquet(shell.folder / "data/churn.parquet")
    model = gbm.fit(rows[:3000], "churn", NAMES, n_trees=20)
    model.save(shell.folder / "m.parquet")
    (shell.folder / "parts").mkdir()
    for number, part in enumerate(rows.iter_slices(1500)):
        part.write_parquet(shell.folder / f"parts/{number}.parquet")
    calls = ", ".join(f"{call} AS {name}" for name, call in CALLS.items())
    tables = f"'{shell.folder}/parts/*.parquet' t LEFT JOIN '{shell.folder}/m.parquet' m ON true"

    assert run(f"SELECT {calls} FROM {tables}") == without_nulls(rows.select(expressions(model)).to_dicts())
    grouped = rows.group_by("payment_method").agg(expressions(model)).sort("payment_method")
    assert run(f"SELECT payment_method, {calls} FROM {tables} GROUP BY 1 ORDER BY 1") == without_nulls(
        grouped.to_dicts()
    )
    assert run(f"SELECT 1 AS one, {calls} FROM {tables} WHERE tenure < 0") == [{"one": 1}]
    lowered = "{tenure: tenure, contract: lower(contract), monthly_charges: 1, total_charges: NULL}"
    with pytest.raises(Exception, match=r"feature 'contract' holds '[a-z -]+', which training never saw"):
        run(f"SELECT sum(gbm_predict(model, {lowered}, {{unseen: 'error'}})) FROM {tables}")


def test_drift_in_windows_with_filters_and_wildcards(shell):
    (row,) = shell.rows("""
        CREATE TABLE c AS SELECT * FROM 'data/churn.parquet';
        CREATE TABLE m AS SELECT gbm_train(churn, tenure, contract, {n_trees: 2}) AS model FROM c;
        SELECT (SELECT gbm_drift((SELECT model FROM m), c.*) FROM c WHERE partner = 1) AS plain,
               (SELECT gbm_drift(model, c.*) FILTER (WHERE partner = 1) FROM c LEFT JOIN m ON true) AS filtered,
               (SELECT gbm_drift(model, contract, tenure) OVER (PARTITION BY partner)
                FROM c LEFT JOIN m ON true ORDER BY partner DESC LIMIT 1) AS windowed""")
    assert row["plain"] == row["filtered"] == row["windowed"]
    assert row["plain"][0]["psi"] > 0.1


def test_drift_needs_no_memory_for_its_rows(shell):
    train = "CREATE TABLE m AS SELECT gbm_train(-value, {x: value}, {n_trees: 1}) AS model FROM range(1000);"
    sql = f"{train} SELECT gbm_drift((SELECT model FROM m), {{x: value}})[1]['out_of_range'] AS s FROM range(10000000)"
    assert shell.rows(sql, "--memory-limit", "10M") == [{"s": 0.9999}]


def cast(value, *types):
    return [f"arrow_cast({value}, '{data_type}')" for data_type in types]


UNITS = ["Second", "Millisecond", "Microsecond", "Nanosecond"]
DECIMALS = ["Decimal32(9, 2)", "Decimal64(18, 5)", "Decimal128(38, 10)", "Decimal256(76, 50)"]
SPELLINGS = {
    "integer": cast(7, "Int8", "UInt16", "Int32", "UInt64", "Float16", "Float32", "Dictionary(Int8, Int64)", *DECIMALS),
    "true": ["true"],
    "large": cast(2**62 + 1, "Int64", "UInt64", "Decimal128(30, 2)", "Decimal256(70, 40)"),
    "decimal": cast("'0.1'", "Float64", *DECIMALS),
    "text": cast("'東京'", "Utf8", "LargeUtf8", "Utf8View", "Dictionary(UInt8, Utf8)"),
    "binary": cast("X'00ff'", "Binary", "LargeBinary", "BinaryView", "FixedSizeBinary(2)"),
    "date": cast("DATE '1969-07-20'", "Date32", "Date64", *(f"Timestamp({unit}, None)" for unit in UNITS)),
    "timestamp": ["TIMESTAMP '2024-07-01 14:00:00.25' AT TIME ZONE 'Europe/Berlin'"],
    "time": cast("'01:00:01'", *(f"Time{32 if unit in UNITS[:2] else 64}({unit})" for unit in UNITS)),
    "duration": ["INTERVAL '1 day 1 second'", "INTERVAL '86401 seconds'", *cast(86_401, "Duration(Second)")],
    "list": cast("[7, NULL]", "List(Int8)", "LargeList(Float64)", "FixedSizeList(2, Int32)", "ListView(Int64)"),
    "struct": ["{x: 7, y: '東京', z: NULL}", "struct(7.0, '東京', NULL)"],
}


def test_the_hash_of_each_of_sqls_types(shell):
    calls = {
        f"{name}_{index}": (spelling, name)
        for name, spellings in SPELLINGS.items()
        for index, spelling in enumerate(spellings)
    }
    (row,) = shell.rows(
        "SELECT " + ", ".join(f"gbm_hash({spelling}) AS {alias}" for alias, (spelling, _) in calls.items())
    )
    assert row == {alias: PINNED[name] for alias, (_, name) in calls.items()}
    (row,) = shell.rows("""SELECT gbm_hash(NULL) IS NULL AS null, gbm_hash(INTERVAL '1 month') AS month,
                                    gbm_hash(MAP {'a': 1}) = gbm_hash([{k: 'a', v: 1}]) AS map""")
    month = b"\n" + (1).to_bytes(16, "little") + b"\t" + bytes(16)
    assert row == {"null": True, "month": reference_hash(month), "map": True}
    assert "call it as gbm_hash(key" in shell.error("-c", "SELECT gbm_hash(1, 2)")
