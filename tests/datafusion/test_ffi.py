"""The SQL functions in an unmodified session of DataFusion for Python, which calls them through the FFI."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import datafusion
import polars as pl
import psutil
import pyarrow as pa
import pytest
from datafusion import col, lit

import datafusion_gbm
import polars_gbm as gbm

FEATURES = "{carat: carat, cut: cut}"


@pytest.fixture
def ctx(data_folder):
    ctx = datafusion.SessionContext()
    datafusion_gbm.register(ctx)
    ctx.register_parquet("d", data_folder / "diamonds.parquet")
    return ctx


@pytest.fixture(scope="module")
def model(diamonds):
    return gbm.fit(diamonds, "price", ["carat", "cut"], n_trees=5)


def value(ctx, sql, **parameters):
    return ctx.sql(sql, param_values=parameters or None).to_arrow_table()[0][0].as_py()


def test_the_dataframe_api(ctx, diamonds, model):
    features = datafusion_gbm.features(["carat", "cut"])
    options = datafusion.functions.named_struct([("n_trees", lit(5))])
    train = ctx.udaf("gbm_train")(col("price"), features, options)
    assert ctx.table("d").aggregate([], [train.alias("m")]).to_pydict() == {"m": [model.to_bytes()]}
    predicted = ctx.table("d").select(ctx.udf("gbm_predict")(lit(model.to_bytes()), features).alias("p"))
    assert predicted.to_polars()["p"].sort().equals(diamonds.select(gbm.predict(model)).to_series().sort())


def test_every_function_gives_the_same_result_as_in_polars(ctx, diamonds):
    ctx.sql(
        f"CREATE TABLE m AS SELECT gbm_train(price, {FEATURES}, {{max_leaves: 4, learning_rate: 1}}) AS model FROM d"
    )
    ctx.sql(f"CREATE TABLE c AS SELECT gbm_train(price > 900, {FEATURES}, {{n_trees: 2}}) AS model FROM d")
    cox = "{objective: 'cox', event: carat < 1, n_trees: 2}"
    ctx.sql(f"CREATE TABLE s AS SELECT gbm_train(price, {FEATURES}, {cox}) AS model FROM d")
    regressor, classifier, cox_model = (gbm.Model(value(ctx, f"SELECT model FROM {name}")) for name in "mcs")
    series, steps = pl.DataFrame({"t": range(20)}), "(value, value, {horizon: 2}) FROM range(20)"
    row, features = diamonds.head(1), "{carat: 0.23, cut: 'Ideal'}"
    cases = {
        **{
            name: (f"(model, {features}) FROM m", row, [regressor])
            for name in ["predict", "predict_interval", "explain", "reasons"]
        },
        **{name: (f"(model, {features}) FROM c", row, [classifier]) for name in ["classify", "predict_proba"]},
        **{name: ("(model) FROM m", row, [regressor]) for name in ["summary", "history", "importance", "trees"]},
        "predict_survival": (f"(model, {features}, {{at: 500}}) FROM s", row, [cox_model]),
        "hash": ("(0.23)", row, ["carat"]),
        **{
            name: (f"((SELECT model FROM m), {FEATURES}) FROM d", diamonds, [regressor])
            for name in ["drift", "drivers"]
        },
        "dependence": (f"((SELECT model FROM m), {FEATURES}, {{feature: 'cut'}}) FROM d", diamonds, [regressor]),
        **{
            name: ("(price > 900, carat) FROM d", diamonds, [pl.col("price") > 900, "carat"])
            for name in ["thresholds", "lift"]
        },
        **{name: (steps, series, ["t", "t"]) for name in ["forecast", "backtest", "backtest_rows"]},
        "anomalies": ("(value % 19, value) FROM range(20)", series, [pl.col("t") % 19, "t"]),
        "export": ("(model, 'sql') FROM m", row, [regressor, "sql"]),
        "train": (f"(price < 0, {FEATURES}) FROM d WHERE price < 0", diamonds.clear(), ["price", ["carat", "cut"]]),
        "metric": ("('mae', price, carat) FROM d", diamonds, ["mae", "price", "carat"]),
        "evaluate": (f"((SELECT model FROM m), price, {FEATURES}) FROM d", diamonds, [regressor, "price"]),
        "cross_validate": (
            "(price, {cut: cut}) FROM d WHERE price < 400",
            diamonds.filter(diamonds["price"] < 400),
            ["price", ["cut"]],
        ),
    }
    assert {f"gbm_{name}" for name in cases} == {
        name for name in [*ctx.udfs(), *ctx.udafs()] if name.startswith("gbm_")
    }
    options = {"predict_survival": {"at": 500}, "dependence": {"feature": "cut"}}
    options |= {name: {"horizon": 2} for name in ["forecast", "backtest", "backtest_rows"]}
    for name, (call, frame, arguments) in cases.items():
        expected = frame.select(getattr(gbm, name)(*arguments, **options.get(name, {}))).to_series().to_list()[0]
        assert value(ctx, f"SELECT gbm_{name}{call}") == expected, name


def test_a_window_gives_the_models_of_group_by(ctx):
    call = f"gbm_train(price, {FEATURES}, {{n_trees: 2}})"
    window = ctx.sql(f"SELECT DISTINCT color, {call} OVER (PARTITION BY color) AS m FROM d ORDER BY color")
    assert window.to_pydict() == ctx.sql(f"SELECT color, {call} AS m FROM d GROUP BY color ORDER BY color").to_pydict()


def test_names_with_quotes_are_escaped(ctx):
    names = ["it's", 'say "hi"', "a.b", "Größe", "x'); DROP TABLE d; --", "back\\slash", "select"]
    ctx.from_arrow(pa.table({name: [1, 2] for name in [*names, "y"]}), "odd")
    in_sql = value(ctx, f"SELECT gbm_train(y, {datafusion_gbm.features_sql(names)}) FROM odd")
    assert gbm.Model(in_sql).summary()["features"] == sorted(names)
    train = ctx.udaf("gbm_train")(col("y"), datafusion_gbm.features(names))
    assert ctx.table("odd").aggregate([], [train.alias("m")]).to_pydict() == {"m": [in_sql]}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("gbm_train(price, carat, cut)", "one struct that names them"),
        ("gbm_train(price, d.*)", "one struct that names them"),
        ("gbm_predict(NULL, carat)", "one struct that names them"),
        ("gbm_train(price, struct(carat, cut))", "no names"),
        ("gbm_train(price, {price: price})", "the target itself"),
        ("gbm_train(price)", "call it as"),
        ("gbm_summary()", "gbm_summary"),
        ("gbm_train(price, {x: x}, {max_dept: 3})", "Did you mean 'max_depth'"),
        ("gbm_train(price, {x: x}, {max_depth: -3})", "'max_depth'"),
        ("gbm_train(price, {x: [x]})", "'x'"),
        ("gbm_predict(X'00', {x: x})", "model"),
        ("gbm_train(price, {x: x}, {n_trees: 1}) OVER (ORDER BY x)", "whole partition"),
        ("gbm_train(price, {x: x}) OVER (ORDER BY x ROWS 3 PRECEDING)", "whole partition"),
    ],
)
def test_mistakes_raise_and_leave_the_session_usable(ctx, call, message):
    with pytest.raises(Exception, match=message):
        ctx.sql(f"SELECT {call} FROM d").collect()
    assert value(ctx, "SELECT gbm_metric('mae', price, price + 1) FROM d") == 1


def test_reading_several_fields_of_a_result_calls_the_function_once(ctx):
    ctx.sql(f"CREATE TABLE m AS SELECT gbm_train(price, {FEATURES}, {{n_trees: 1}}) AS model FROM d")
    frame = ctx.sql("SELECT s.rows AS a, s.n_trees AS b FROM (SELECT gbm_summary(model) AS s FROM m)")
    assert frame.execution_plan().display_indent().count("gbm_summary(") == 1


def test_another_major_version_is_refused(monkeypatch):
    monkeypatch.setattr(datafusion, "__version__", "56.0.0")
    with pytest.raises(RuntimeError, match=r"built for DataFusion 55, but 56\.0\.0"):
        datafusion_gbm.register(datafusion.SessionContext())


def test_concurrent_threads_give_the_same_model(ctx, model):
    sql = f"SELECT gbm_train(price, {FEATURES}, {{n_trees: 5}}) FROM d"
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(lambda _: value(ctx, sql), range(16))) == {model.to_bytes()}


def test_ten_thousand_calls_leak_no_memory():
    ctx = datafusion.SessionContext(datafusion.SessionConfig().with_batch_size(100).with_target_partitions(2))
    datafusion_gbm.register(ctx)
    rows = "(SELECT value / 100 AS g, sin(value) AS x, cos(value) AS y FROM range(50000))"
    model = "gbm_train(y, {x: x}, {n_trees: 2}) OVER (PARTITION BY g)"
    # The query makes 500 accumulators, each with a separate model, and predicts 500 batches.
    sql = f"SELECT count(p) FROM (SELECT gbm_predict({model}, {{x: x}}) AS p FROM {rows})"

    def memory_after(queries):
        assert [value(ctx, sql) for _ in range(queries)] == [50000] * queries
        return psutil.Process().memory_info().rss

    warm = memory_after(5)
    # Leaking just the input rows would add 40 MB.
    assert memory_after(20) - warm < 16e6


def warnings_from(ctx, sql):
    with warnings.catch_warnings(record=True, action="always") as caught:
        ctx.sql(sql).collect()
    assert all((w.category, w.filename) == (datafusion_gbm.ModelWarning, __file__) for w in caught)
    return [str(w.message) for w in caught]


def test_notes_are_warnings(ctx):
    train = f"gbm_train(price, {FEATURES}, {{n_trees: 2, early_stopping: 5}})"
    assert [text[:21] for text in warnings_from(ctx, f"SELECT {train} FROM d")] == ["The limit of 2 rounds"]
    assert [text[:26] for text in warnings_from(ctx, f"SELECT {train} FROM d GROUP BY color")] == [
        "On 7 models: The limit of "
    ]
    assert warnings_from(ctx, f"SELECT gbm_train(price, {FEATURES}, {{n_trees: 2}}) FROM d") == []


@pytest.mark.parametrize(
    "call", ["gbm_predict((SELECT model FROM m), %s)", "gbm_evaluate((SELECT model FROM m), price, %s)"]
)
def test_an_unusual_feature_gives_one_warning_for_the_query(ctx, call):
    ctx.sql(f"CREATE TABLE m AS SELECT gbm_train(price, {FEATURES}, {{n_trees: 20}}) AS model FROM d")
    (warning,) = warnings_from(ctx, f"SELECT {call % '{carat: carat, cut: upper(cut)}'} FROM d")
    assert "feature 'cut' holds an unseen category" in warning
    assert warnings_from(ctx, f"SELECT {call % FEATURES} FROM d") == []


@pytest.mark.parametrize(
    "feature",
    [
        "carat: ln(carat)",
        "carat: carat * 2",
        "carat: x + carat",
        "carat: -carat",
        "'Carat': power(carat, 2)",
        "carat: CASE WHEN x > 4 THEN carat END",
        "carat: carat IS NULL",
        "'size (mm)': \"size (mm)\" / 2",
    ],
)
def test_a_computed_feature_may_not_have_the_name_of_a_column_that_it_reads(ctx, feature):
    with pytest.raises(Exception, match="has the name of a column that it reads"):
        ctx.sql(f'SELECT gbm_train(price, {{cut: cut, {feature}, y: y}}) FROM (SELECT *, z AS "size (mm)" FROM d)')


def test_computed_features_with_new_names_are_accepted(ctx):
    features = """{carat: carat::FLOAT, ln: ln(x), d: d.y + 1, ideal: cut = 'ideal', size: 2 * "shoe size", x: y * 2,
        'shoe size': "shoe size", 'a - b': "a - b", z: z, cut: arrow_cast(cut, 'LargeUtf8')}"""
    rows = '(SELECT carat, cut, price, x, y, ln(z + 1) AS z, z AS "shoe size", x - y AS "a - b" FROM d) d'
    model = gbm.Model(value(ctx, f"SELECT gbm_train(price, {features}, {{n_trees: 1}}) FROM {rows}"))
    assert len(model.summary()["features"]) == 10


def test_the_dataframe_api_also_refuses_a_computed_feature_named_as_its_input(ctx):
    features = datafusion.functions.named_struct([("carat", datafusion.functions.ln(col("carat")))])
    with pytest.raises(Exception, match="has the name of a column that it reads"):
        ctx.table("d").aggregate([], [ctx.udaf("gbm_train")(col("price"), features)]).collect()


def test_exported_sql_runs_in_datafusion(ctx, model):
    difference = f"{model.export('sql')} - gbm_predict(X'{bytes(model).hex()}', {FEATURES})"
    assert value(ctx, f"SELECT max(abs({difference})) FROM d") < 1e-9


@pytest.mark.parametrize("function", ["summary", "history", "importance", "trees"])
def test_a_description_is_a_table_with_the_names_of_its_fields(ctx, model, function):
    ctx.sql(f"CREATE TABLE m AS SELECT X'{bytes(model).hex()}' AS model").collect()
    (expected,) = ctx.sql(f"SELECT gbm_{function}(model) AS result FROM m").to_pydict()["result"]
    rows = ctx.sql(f"SELECT * FROM gbm_{function}((SELECT model FROM m))").to_pylist()
    assert rows
    assert rows == ([expected] if function == "summary" else expected)
