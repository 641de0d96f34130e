"""The shell, DataFusion for Python and Polars give the same bytes, and match a loop written with scikit-learn."""

from datetime import date

import datafusion
import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeRegressor

import datafusion_gbm
import polars_gbm as gbm

LOSS = "abs(prediction - target) / target"
FLIGHTS = ["month", "day", "sched_dep_time", "carrier", "flight", "origin", "dest", "tailnum", "air_time"]


@pytest.mark.parametrize(
    ("table", "group", "target", "features", "sql_options", "options"),
    [
        ("flights", "year", "arr_delay > 15", FLIGHTS, "{n_trees: 20}", {"n_trees": 20}),
        ("flights", "origin", "arr_delay", ["month", "day", "dep_delay"], "{effort: 'fast'}", {"effort": "fast"}),
        (
            "flights",
            "origin",
            "arr_delay",
            ["dep_delay", "tailnum"],
            "{time: make_date(year, month, day), gap: INTERVAL '2 months', n_trees: 5, validation_fraction: 0.2}",
            {"time": pl.date("year", "month", "day"), "gap": "2mo", "n_trees": 5, "validation_fraction": 0.2},
        ),
        ("diamonds", "cut", "price", ["carat", "color", "table"], "{seed: NULL}", {}),
        ("rotterdam", "meno", "days", ["age", "size"], "{hybrid: true}", {"hybrid": True}),
        (
            "diamonds",
            "cut",
            "price",
            ["carat", "color"],
            f"{{loss: '{LOSS}', n_trees: 9}}",
            {"loss": LOSS, "n_trees": 9},
        ),
        (
            "rotterdam",
            "meno",
            "days",
            ["age", "size"],
            "{objective: 'cox', event: died}",
            {"objective": "cox", "event": "died"},
        ),
        (
            "diamonds",
            "color",
            "cut",
            ["depth", "table", "clarity"],
            "{n_trees: 5, weight: carat, row_sample: 0.5, class_weight: 'balanced', categorical: ['table']}",
            {"n_trees": 5, "weight": "carat", "row_sample": 0.5, "class_weight": "balanced", "categorical": ["table"]},
        ),
    ],
)
def test_every_engine_gives_the_same_bytes(shell, table, group, target, features, sql_options, options):
    path = shell.folder / "data" / f"{table}.parquet"
    call = f"gbm_train({target}, {datafusion_gbm.features_sql(features)}, {sql_options})"
    sql = f"SELECT {call} AS model FROM '{path}' GROUP BY {group} ORDER BY {group}"

    frame = pl.read_parquet(path).sample(fraction=1, shuffle=True, seed=0)
    models = frame.group_by(group).agg(model=gbm.train(pl.sql_expr(target), features[::-1], **options))
    expected = models.sort(group)["model"].to_list()
    assert None not in expected

    shell.rows(f"COPY ({sql}) TO 'models.parquet'")
    assert pl.read_parquet(shell.folder / "models.parquet")["model"].to_list() == expected

    ctx = datafusion.SessionContext().enable_url_table()
    datafusion_gbm.register(ctx)
    assert ctx.sql(sql).to_pydict()["model"] == expected


def test_every_engine_gives_the_same_bytes_for_text_tags_and_structs(shell):
    reviews, path = pl.read_parquet(shell.folder / "data/reviews.parquet")[:900], shell.folder / "nested.parquet"
    words = pl.col("review").str.split(" ")
    first = pl.when(words.list.len() % 7 > 0).then(
        pl.struct(word=words.list.first().cast(pl.Categorical), rest=words.list.slice(1, 3))
    )
    frame = reviews.select("review", "score", part=pl.int_range(pl.len()) % 2, tags=words.list.tail(4), first=first)
    frame.write_parquet(path)
    names = ["review", "tags", "first"]
    expected = (
        frame.reverse().group_by("part").agg(gbm.train("score", names, n_trees=9)).sort("part")["model"].to_list()
    )

    call = f"gbm_train(score, {datafusion_gbm.features_sql(names)}, {{n_trees: 9}})"
    sql = f"SELECT {call} AS model FROM '{path}' GROUP BY part ORDER BY part"
    shell.rows(f"COPY ({sql}) TO 'models.parquet'")
    assert pl.read_parquet(shell.folder / "models.parquet")["model"].to_list() == expected
    ctx = datafusion.SessionContext().enable_url_table()
    datafusion_gbm.register(ctx)
    assert ctx.sql(sql).to_pydict()["model"] == expected


@pytest.mark.parametrize("function", ["forecast", "backtest", "backtest_rows"])
def test_every_engine_and_a_cluster_give_the_same_forecast(shell, function):
    rows = pl.read_parquet(shell.folder / "data/housing.parquet").filter(pl.col("city") < "C")
    rows = rows.with_columns(pl.col("city").cast(pl.Categorical), spring=pl.col("month").dt.quarter() == 2)
    rows = rows.with_columns(pl.when(pl.col("month").dt.year() < 2015).then("sales"))
    rows.write_parquet(path := shell.folder / "rows.parquet")
    call = getattr(gbm, function)("sales", "month", horizon=3, series="city", features="spring", effort="fast")
    expected = rows.reverse().select(call.explode().struct.unnest()).rows()
    options = "{horizon: 3, series: city, features: {spring: spring}, effort: 'fast'}"
    sql = f"SELECT unnest(unnest(gbm_{function}(sales, month, {options}))) FROM '{path}'"
    for arguments in [[], ["--cluster", shell.start_cluster(1).address]]:
        shell.rows(f"COPY ({sql}) TO 'found.parquet'", *arguments)
        assert pl.read_parquet(shell.folder / "found.parquet").rows() == expected
    ctx = datafusion.SessionContext().enable_url_table()
    datafusion_gbm.register(ctx)
    assert pl.DataFrame(ctx.sql(sql)).rows() == expected


@pytest.mark.parametrize("function", ["forecast", "anomalies"])
@pytest.mark.parametrize(
    ("holidays", "holidays_sql"), [("US", "'US'"), ([date(2024, 3, 29)], "[DATE '2024-03-29']")], ids=["code", "dates"]
)
def test_every_engine_reads_the_options_of_sales(shell, function, holidays, holidays_sql):
    rows = pl.select(shop=pl.int_range(800) % 4, day=pl.date(2024, 1, 1) + pl.duration(days=pl.int_range(800) // 4))
    rows = rows.with_columns(
        region=pl.format("r{}", pl.col("shop") // 2), sold=(gbm.hash(pl.int_range(800)) ** -0.5).floor() - 1
    )
    rows.filter(pl.col("sold") > 0).write_parquet(path := shell.folder / "rows.parquet")
    horizon = {"horizon": 3} if function == "forecast" else {}
    options = {"missing": "zero", "until": date(2024, 7, 1), "holidays": holidays, "totals": True, **horizon}
    call = getattr(gbm, function)("sold", "day", series=["region", "shop"], **options)
    expected = pl.read_parquet(path).select(call.explode().struct.unnest()).rows()
    assert {"region": None, "shop": None} in [row[0] for row in expected]
    options = f"missing: 'zero', until: DATE '2024-07-01', holidays: {holidays_sql}, totals: true"
    options += ", series: {region: region, shop: shop}" + ", horizon: 3" * bool(horizon)
    sql = f"SELECT unnest(unnest(gbm_{function}(sold, day, {{{options}}}))) FROM '{path}'"
    shell.rows(f"COPY ({sql}) TO 'found.parquet'")
    assert pl.read_parquet(shell.folder / "found.parquet").rows() == expected
    ctx = datafusion.SessionContext().enable_url_table()
    datafusion_gbm.register(ctx)
    assert pl.DataFrame(ctx.sql(sql)).rows() == expected


def test_a_forecast_in_sql_keeps_the_types_of_its_series_and_times(shell):
    rows = shell.rows("""
        WITH t AS (
            SELECT value % 2 AS g, arrow_cast('a', 'Utf8') AS s, to_timestamp_seconds(value * 60) AS t, value AS y
            FROM range(20)
        ), f AS (
            SELECT g, gbm_forecast(y, t, {horizon: 1, series: s}) FILTER (WHERE g = 0) AS plain,
                   gbm_forecast(y, y::INT, {horizon: 1, series: {s: s, g: g}}) AS nested
            FROM t GROUP BY g
        )
        SELECT arrow_typeof(plain[1]['series']) AS series, plain[1]['time'] AS time, nested[1]['series'] AS key,
               arrow_typeof(nested[1]['time']) AS number
        FROM f ORDER BY g""")
    common = {"series": "Utf8", "number": "Int32"}
    assert rows[0] == common | {"time": "1970-01-01T00:20:00", "key": {"s": "a", "g": 0}}
    assert rows[1].get("time") is None


def test_training_matches_fitting_scikit_learn_trees_to_residuals(shell):
    x, y = make_classification(n_samples=500, n_features=10, random_state=42)
    train, test = train_test_split(np.arange(500), test_size=0.3, random_state=42)
    pl.DataFrame(x).with_columns(y=y, held=np.isin(np.arange(500), test)).write_parquet(shell.folder / "t.parquet")
    history = shell.rows("""
        SELECT gbm_history(gbm_train(y, t.*, {
            n_trees: 100, learning_rate: 0.1, row_sample: 1, feature_sample: 1, l2: 0, min_leaf_rows: 1,
            objective: 'squared_error', base_score: 0, max_depth: 2, max_bins: 512, validation: held
        })) AS history FROM 't.parquet' t""")[0]["history"]

    residuals, expected = y[train].astype(float), []
    for _ in range(100):
        residuals -= 0.1 * DecisionTreeRegressor(max_depth=2).fit(x[train], residuals).predict(x[train])
        expected.append(np.mean(residuals**2))
    assert [row["train_loss"] for row in history] == pytest.approx(expected, abs=1e-5)
    assert [history[i]["validation_loss"] for i in (0, 9)] == pytest.approx([0.3917602, 0.1069555], abs=1e-5)
    # Splits that tie on the training rows differ on the test rows. These bounds are scikit-learn's range over 40 seeds.
    assert 0.06198 <= history[99]["validation_loss"] <= 0.06308


def test_maps_and_lists_of_floats_give_the_same_model_in_every_engine(shell):
    rows = """SELECT MAP {'size': value % 7 - 3, 'item ' || (value % 40): gbm_hash(value)} AS basket,
                     [gbm_hash(-value), value % 3] AS vector, value % 7 + value % 40 * gbm_hash(value) + value % 3 AS y
              FROM range(2000)"""
    shell.rows(f"COPY ({rows}) TO 'rows.parquet'")
    expected = gbm.fit(pl.read_parquet(path := shell.folder / "rows.parquet"), "y", n_trees=9)
    assert {"basket[size]", "vector"} < set(expected.importance()["feature"])
    sql = f"SELECT gbm_train(y, {{basket: basket, vector: vector}}, {{n_trees: 9}}) AS model FROM '{path}'"
    on_cluster = ["--cluster", shell.start_cluster(2).address, "-c", "SET gbm.min_rows_to_distribute = 1"]
    for arguments in [[], on_cluster]:
        assert shell.run(*arguments, "-c", f"COPY ({sql}) TO 'm.parquet'").returncode == 0
        assert gbm.Model.load(shell.folder / "m.parquet") == expected
    ctx = datafusion.SessionContext().enable_url_table()
    datafusion_gbm.register(ctx)
    assert ctx.sql(sql).to_pydict()["model"] == [expected.to_bytes()]
