"""`CREATE MODEL` keeps a model under a name, with its versions and its computed features."""

import polars as pl
import pytest

import polars_gbm as gbm

FOLDER = ("--database", "shop.db")
STONES = "CREATE TABLE stones AS SELECT * FROM 'data/diamonds.parquet' WHERE price % 20 = 0;"
FIRST = "CREATE MODEL price AS SELECT gbm_train(price, carat, cut, {n_trees: 3}) FROM stones"
SECOND = (
    "CREATE OR REPLACE MODEL Price AS "
    "SELECT gbm_train(price, cut, {volume: x * y * z, shade: lower(color)}, {n_trees: 9}) FROM stones"
)


@pytest.fixture
def stones(diamonds):
    rows = diamonds.filter(pl.col("price") % 20 == 0)
    return rows.with_columns(volume=pl.col("x") * pl.col("y") * pl.col("z"), shade=pl.col("color").str.to_lowercase())


@pytest.fixture
def models(shell, stones):
    """Creates two versions in the database, and returns the same models as Polars trains them."""
    shell.results(*FOLDER, "-c", f"{STONES} {FIRST}; {SECOND}")
    first = gbm.fit(stones, "price", ["carat", "cut"], n_trees=3)
    return first, gbm.fit(stones, "price", ["cut", "volume", "shade"], n_trees=9)


def estimates(shell, sql):
    return sorted(row["estimate"] for row in shell.rows(sql, *FOLDER))


def test_a_view_scores_with_the_current_version(shell, stones, models):
    first, second = (sorted(model.predict(stones)) for model in models)
    view = "CREATE VIEW v AS SELECT gbm_predict('price', s.*) AS estimate FROM stones s"
    assert estimates(shell, f"{view}; FROM v") == second
    assert estimates(shell, "ALTER MODEL price SET VERSION 1; FROM v") == first
    assert estimates(shell, "SELECT gbm_predict('price@2', cut, x, y, z, color) AS estimate FROM stones") == second
    assert estimates(shell, f"{SECOND}; FROM v") == second
    assert estimates(shell, "BEGIN; ALTER MODEL price SET VERSION 1; ROLLBACK; FROM v") == second
    assert "no model 'price'" in shell.error(*FOLDER, "-c", "DROP MODEL price; FROM v")
    assert not list(shell.folder.glob("shop.db/data/*.gbm"))


def test_computed_features_come_from_the_columns_that_are_given(shell, stones, models):
    row = {"cut": "Fair", "volume": 24.0, "shade": "e"}
    for features in ["{cut: 'Fair', x: 2.0, y: 3.0, z: 4.0, color: 'E'}", "{cut: 'Fair', volume: 24.0, shade: 'e'}"]:
        assert estimates(shell, f"SELECT gbm_predict('price', {features}) AS estimate") == [models[1].predict(row)]
    assert "volume" in shell.error(*FOLDER, "-c", "SELECT gbm_predict('price', cut, x, y, color) FROM stones")


def test_versions_are_listed(shell, stones, models):
    rows = shell.rows("SHOW MODELS", *FOLDER)
    assert [
        (row["name"], row["version"], row["is_current"], row["rows"], row["bytes"], row["sql"]) for row in rows
    ] == [
        ("price", 1, False, len(stones), len(bytes(models[0])), FIRST),
        ("price", 2, True, len(stones), len(bytes(models[1])), SECOND),
    ]
    default = "CREATE MODEL tuned AS SELECT gbm_train(price, carat) FROM stones; SHOW MODELS"
    loss = gbm.fit(stones, "price", ["carat"]).summary()["validation_loss"]
    assert shell.rows(default, *FOLDER)[-1]["validation_loss"] == loss


def test_python_loads_a_model_by_name(shell, models):
    folder = shell.folder / "shop.db"
    for name, model in [("price", models[1]), ("Price", models[1]), ("price@1", models[0])]:
        assert bytes(gbm.Model.load(folder, name=name)) == bytes(model)
    for name, message in [("cost", "There are: price"), ("price@0", "no version 0"), ("price@3", "latest is 2")]:
        with pytest.raises(ValueError, match=message):
            gbm.Model.load(folder, name=name)
    with pytest.raises(FileNotFoundError, match="not a database folder"):
        gbm.Model.load(shell.folder, name="price")
    with pytest.raises(IsADirectoryError, match="model's name"):
        gbm.Model.load(folder)


@pytest.mark.parametrize(
    "call",
    [
        "gbm_summary({})",
        "gbm_trees({})",
        "gbm_explain({}, carat, cut)",
        "gbm_evaluate({}, price, carat, cut)",
        "gbm_drift({}, carat, cut)",
        "gbm_summary(gbm_train(price, carat, cut, {{n_trees: 2, init_model: {}}}))",
    ],
)
def test_a_name_stands_wherever_a_model_does(shell, models, call):
    models[0].save(shell.folder / "first.parquet")
    query = f"SELECT {call} AS result FROM (FROM stones ORDER BY price, carat, cut LIMIT 99)"
    by_name = shell.rows(query.format("'price@1'"), *FOLDER)
    assert by_name == shell.rows(query.format("(SELECT model FROM 'first.parquet')"), *FOLDER)


def test_descriptions_are_tables_with_real_column_names(shell, models):
    expected = models[1].importance().sort("gain").to_dicts()
    assert shell.rows("SELECT * FROM gbm_importance('price') ORDER BY gain", *FOLDER) == expected
    copy = "COPY (SELECT unnest(unnest(gbm_importance('price'))) ORDER BY gain) TO 'importance.parquet'"
    shell.results(*FOLDER, "-c", copy)
    assert pl.read_parquet(shell.folder / "importance.parquet").to_dicts() == expected
    assert shell.rows("SELECT n_trees FROM gbm_summary('price@1')", *FOLDER) == [{"n_trees": 3}]
    assert shell.rows("SELECT count(*) AS n FROM gbm_trees('price')", *FOLDER) == [{"n": len(models[1].trees())}]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        (FIRST, "already"),
        (f"{SECOND} WHERE price < 0", "no model"),
        (f"{SECOND} GROUP BY clarity", "several"),
        ("CREATE OR REPLACE MODEL price AS SELECT X'0102'", "model"),
        ("CREATE OR REPLACE MODEL price AS SELECT 1", "model"),
        ('CREATE MODEL "a@1" AS SELECT 1', "@"),
        ("ALTER MODEL price SET VERSION 3", "no version 3"),
        ("ALTER MODEL cost SET VERSION 1", "no model 'cost'"),
        ("DROP MODEL cost", "no model 'cost'"),
        ("SELECT gbm_summary('price@0')", "no version 0"),
        ("SELECT gbm_summary('prize')", "There are: price"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(shell, models, sql, message):
    before = shell.rows("SHOW MODELS", *FOLDER)
    assert message in shell.error(*FOLDER, "-c", sql)
    assert shell.rows("SHOW MODELS", *FOLDER) == before


NUMBERS = "CREATE TABLE s AS SELECT value AS id, value / 20 AS x, value / 20 * 10.0 AS y FROM range(400);"


def test_a_feature_is_not_computed_from_another_tables_column_of_the_same_name(shell):
    join = "FROM s JOIN (SELECT id, 19 - x AS x, x AS z FROM s) k USING (id)"
    sql = NUMBERS + "CREATE MODEL m AS SELECT gbm_train(y, {r: k.%s * 2}, {n_trees: 50}) " + join
    assert "'r'" in shell.error("-c", sql % "x" + "; SELECT gbm_predict('m', s.*) FROM s")
    assert shell.rows(sql % "z" + "; SELECT round(gbm_predict('m', {z: 1})) AS y") == [{"y": 10}]


@pytest.mark.parametrize(("feature", "expected"), [("x / 10", 45), ("x::TEXT", 90), ("w / 100", 90)])
def test_a_feature_is_computed_in_the_types_of_training(shell, feature, expected):
    sql = f"{NUMBERS} CREATE MODEL m AS SELECT gbm_train(y, {{r: {feature}}}, {{n_trees: 99}}) "
    sql += "FROM (SELECT *, y AS w FROM s); SELECT round(gbm_predict('m', {x: %s, w: 90})) AS y"
    for value in ["9", "9.0", "'9'", "9::DECIMAL(5, 2)"]:
        assert shell.rows(sql % value) == [{"y": expected}]
    if "x" in feature:
        assert "9.5" in shell.error("-c", sql % "9.5")


def test_a_feature_is_not_computed_in_another_time_zone(shell):
    hours = "(SELECT to_timestamp(value * 3600) AT TIME ZONE 'UTC' AS t, value % 24 AS y FROM range(960))"
    train = "CREATE OR REPLACE MODEL m AS SELECT gbm_train(y, {h: extract(hour FROM %s)}, {n_trees: 99}) FROM "
    score = "SELECT round(gbm_predict('m', {t: TIMESTAMPTZ '2024-01-01 20:00:00Z'})) AS y"
    shell.results(*FOLDER, "-c", train % "t" + hours)
    for setting in ["", "SET TIME ZONE 'UTC';"]:
        assert shell.rows(setting + score, *FOLDER) == [{"y": 20}]
    assert "SET TIME ZONE 'UTC'" in shell.error(*FOLDER, "-c", f"SET TIME ZONE 'Asia/Tokyo'; {score}")
    shell.results(*FOLDER, "-c", train % "t AT TIME ZONE 'UTC'" + hours)
    assert shell.rows(f"SET TIME ZONE 'Asia/Tokyo'; {score}", *FOLDER) == [{"y": 20}]


def test_a_wildcard_reads_only_the_columns_that_a_named_model_has(shell):
    rows = 'SELECT value AS id, value % 7 AS "Size", {n: value % 3} AS box, value % 7 + value % 3 AS y FROM range(400)'
    shell.rows(f"COPY ({rows}) TO 't.parquet'")
    create = "CREATE MODEL m AS SELECT gbm_train(y, {size: \"Size\", box: box}, {n_trees: 99}) FROM 't.parquet';"
    query = "SELECT sum(round(gbm_predict('m', t.*))) AS total FROM 't.parquet' t"
    assert shell.rows(create + query) == [{"total": sum(row % 7 + row % 3 for row in range(400))}]
    plan = str(shell.rows(f"{create} EXPLAIN FORMAT indent {query}"))
    assert "projection=[Size, box]" in plan
