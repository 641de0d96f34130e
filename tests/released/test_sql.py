"""The SQL functions, in the shell and in DataFusion for Python."""

import datafusion
import pytest

import datafusion_gbm
from tests.released import programs
from tests.released.programs import Column, close, sql


def without_nulls(value):
    """The shell's JSON leaves out the fields that are NULL."""
    if isinstance(value, dict):
        return {name: without_nulls(item) for name, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


@pytest.fixture(scope="module")
def session(program):
    ctx = datafusion.SessionContext()
    datafusion_gbm.register(ctx=ctx)
    for name, path in program.tables.items():
        ctx.register_parquet(name, str(path))
    return ctx


@pytest.fixture(params=["shell", "ffi"])
def rows(request, program, session):
    return program.rows if request.param == "shell" else lambda query: without_nulls(session.sql(query).to_pylist())


@pytest.mark.parametrize("call", programs.SCORING, ids=programs.name_of)
def test_scoring(rows, call):
    expected = programs.recorded(call)
    assert rows(programs.query(call)) == [close(without_nulls({"r": expected["values"][0], "type": expected["sql"]}))]


@pytest.mark.parametrize(("target", "options", "holds"), programs.TRAINING)
def test_training(rows, target, options, holds):
    features = sql({name: Column(name) for name in programs.features_beside(target)})
    model = f"gbm_train({target}, {features}, {sql({'n_trees': 4} | options)})"
    (row,) = rows(f"SELECT gbm_summary(m) AS summary, arrow_typeof(m) AS type FROM (SELECT {model} AS m FROM train)")
    assert row["type"] == "BinaryView"
    assert holds(row["summary"], options)


@pytest.mark.parametrize(("options", "folds"), programs.FOLDING)
def test_cross_validation(rows, options, folds):
    (row,) = rows(f"SELECT gbm_cross_validate(y, {{a: a, b: b}}, {sql({'n_trees': 4} | options)}) AS r FROM train")
    assert [entry["fold"] for entry in row["r"] if entry["metric"] == "r2"] == folds
    assert all(list(entry) == ["fold", "metric", "value"] for entry in row["r"])


def test_exports_and_going_on(rows):
    (row,) = rows(
        "SELECT gbm_export(model, 'sql', {raw: true}) AS s, gbm_export(model, 'lightgbm') AS l FROM m_xgboost"
    )
    assert row["l"].startswith("tree\n")
    both = f"{row['s']} - gbm_predict(model, {{size: size, code: code}})"
    assert rows(f"SELECT max(abs({both})) < 1e-12 AS same FROM t LEFT JOIN m_xgboost ON true") == [{"same": True}]
    more = "gbm_train(y, {size: size, code: code}, {init_model: model, n_trees: 2, min_leaf_rows: 1})"
    assert rows(f"SELECT gbm_summary({more})['n_trees'] AS n FROM t LEFT JOIN m_xgboost ON true") == [{"n": 5}]


PEOPLE = "WITH p(experience, degree, salary) AS (VALUES (2, 'BE', 50), (3, 'Masters', 70), (4, 'PhD', 60))"
BY_HAND = "{row_sample: 1, feature_sample: 1, l2: 0, min_leaf_rows: 1, learning_rate: 0.1, max_leaves: 3, n_trees: 1}"


@pytest.mark.parametrize("features", ["experience, degree", "p.*", "*", "{twice: 2 * experience}"])
def test_the_forms_of_features_and_models(program, features):
    train = f"gbm_train(salary, {features}, {BY_HAND})"
    for model, tables in [
        (f"(SELECT {train} FROM p)", "p"),
        ("model", f"p LEFT JOIN (SELECT {train} FILTER (WHERE salary > 0) AS model FROM p) ON true"),
        ("model", f"(SELECT *, {train} OVER () AS model FROM p) p"),
    ]:
        found = program.rows(f"{PEOPLE} SELECT gbm_predict({model}, {features}) AS p FROM {tables} ORDER BY 1")
        assert [row["p"] for row in found] == close([59.0, 60.0, 61.0])


def test_the_dataframe_api(session):
    features, options = datafusion_gbm.features(names=["a", "b"]), datafusion_gbm.features_sql(names=["a", "b"])
    train = session.udaf("gbm_train")(datafusion.col("y"), features).alias("m")
    expected = session.sql(f"SELECT gbm_train(y, {options}) AS m FROM train").to_pylist()
    assert session.table("train").aggregate([], [train]).to_pylist() == expected
