"""Exported models score in LightGBM, DuckDB and SQLite as they do here."""

import sqlite3
from contextlib import closing
from datetime import date, datetime, time, timedelta

import duckdb
import lightgbm as lgb
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polars_gbm as gbm
from tests.interop.tables import contributions, features, predictions, targets

TRAIN = features()
TARGETS = targets(TRAIN)
# Missing values where training had none, NaN, infinities and unseen categories.
EDGE_CASES = {
    "x": [None, np.nan, np.inf, -np.inf],
    "gaps": [np.inf, -np.inf, np.nan, 0.0],
    "city": ["new"] * 4,
    "shop": 1,
}
TEST = pl.concat([features(300, seed=1), features(4).with_columns(pl.DataFrame(EDGE_CASES))], how="vertical_relaxed")

OBJECTIVES = [
    *[("real", name) for name in ["squared_error", "absolute_error", "huber", "quantile"]],
    *[("positive", name) for name in ["poisson", "gamma", "tweedie"]],
    ("binary", "log_loss"),
    ("classes", "log_loss"),
    ("classes", "lambdarank"),
]


def fit(target="real", objective=None, table=TRAIN, **options):
    options = {"n_trees": 10, "categorical": ["shop"] if "shop" in table else None} | options
    if objective == "lambdarank":
        options["group"] = pl.int_range(pl.len()) // 30
    target = TARGETS[target] if isinstance(target, str) else target
    return gbm.fit(table.with_columns(y=target), "y", table.columns, objective=objective, **options)


def in_lightgbm(model, table, **options):
    """Scores the exported model in LightGBM, with categories converted to codes as the manual describes."""
    booster = lgb.Booster(model_str=model.export("lightgbm"))
    names = model.summary()["features"]
    categorical = [name for name in names if name in ("city", "shop", "id")]
    codes = [
        pl.col(name).replace_strict(values, range(len(values)), default=None)
        for name, values in zip(categorical, booster.pandas_categorical, strict=True)
    ]
    return booster.predict(table.with_columns(codes).select(names).to_numpy(), **options)


def in_duckdb(expression, table):
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("rows", table.to_arrow())
        return [value for (value,) in connection.execute(f"SELECT {expression} FROM rows").fetchall()]


def in_sqlite(expression, table):
    rows = [[str(v) if isinstance(v, date | time) else v for v in row] for row in table.iter_rows()]
    with closing(sqlite3.connect(":memory:")) as connection:
        names = ", ".join('"{}"'.format(name.replace('"', '""')) for name in table.columns)
        connection.execute(f"CREATE TABLE t ({names})")
        connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * table.width)})", rows)
        return [value for (value,) in connection.execute(f"SELECT {expression} FROM t")]


def assert_sql_matches(model, table, offset=None, **options):
    expected = table.select(gbm.predict(model, offset=offset, **options)).to_series()
    for engine in [in_duckdb, in_sqlite]:
        assert_allclose(engine(model.export("sql", **options), table), expected, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize(("target", "objective"), OBJECTIVES)
def test_lightgbm_predictions_match_and_the_export_can_be_imported(target, objective):
    model = fit(target, objective)
    assert_allclose(in_lightgbm(model, TEST), predictions(model, TEST), rtol=1e-11, atol=1e-12)
    reimported = gbm.Model.from_lightgbm(model.export("lightgbm").encode())
    assert reimported.summary()["objective"] == objective
    assert_allclose(predictions(reimported, TEST), predictions(model, TEST), rtol=1e-11, atol=1e-12)


def test_lightgbm_contributions_match_and_pandas_categories_work():
    model = fit(weight=pl.col("x").abs() + 0.1)
    assert_allclose(in_lightgbm(model, TEST, pred_contrib=True), contributions(model, TEST), atol=1e-6)
    booster = lgb.Booster(model_str=model.export("lightgbm"))
    frame = TEST.select(booster.feature_name()).to_pandas().astype({"city": "category", "shop": "category"})
    assert_allclose(booster.predict(frame), predictions(model, TEST))
    assert len(booster.dump_model()["tree_info"]) == 10


@pytest.mark.parametrize(("target", "objective"), [*OBJECTIVES, ("binary", "hinge")])
def test_sql_predictions_match(target, objective):
    model = fit(target, objective)
    for label in model.summary()["labels"] or [None]:
        assert_sql_matches(model, TEST, label=label)
        assert_sql_matches(model, TEST, label=label, raw=True)


def test_a_feature_with_thousands_of_categories():
    random = np.random.default_rng(0)
    ids = random.integers(0, 2000, 30_000)
    table = pl.DataFrame({"id": ids.astype(str), "x": random.normal(size=len(ids))})
    model = fit(random.normal(size=2000)[ids] + table["x"].to_numpy(), table=table, n_trees=3, max_leaves=6)
    assert model.trees()["categories"].list.len().max() > 300
    rows = table.head(300).with_columns(pl.col("id").replace({table["id"][0]: "new", table["id"][1]: None}))
    assert_allclose(in_lightgbm(model, rows), predictions(model, rows))
    assert_sql_matches(model, rows)


def test_a_model_of_no_trees():
    model = fit(n_trees=0, base_score=2.5)
    assert_allclose(in_lightgbm(model, TEST), 2.5)
    assert_allclose(predictions(gbm.Model.from_lightgbm(model.export("lightgbm").encode()), TEST), 2.5)
    assert_sql_matches(model, TEST)


def test_names_with_quotes_are_escaped():
    names = {"x": 'x" + 1) --', "gaps": "it's", "whole": "a b", "shop": "a_b", "city": "select"}
    model = fit(table=TRAIN.rename(names))
    assert_sql_matches(model, TEST.rename(names))
    assert len(set(lgb.Booster(model_str=model.export("lightgbm")).feature_name())) == 5


def test_many_trees_and_deep_trees_stay_within_the_engines_limits():
    assert_sql_matches(fit(n_trees=1100, max_leaves=2), TEST.head(20))
    steps = pl.DataFrame({"x": np.arange(150.0)})
    plain = {"max_leaves": 150, "min_leaf_rows": 1, "l2": 0, "row_sample": 1}
    assert_sql_matches(fit(np.arange(150) % 2.0, table=steps, n_trees=1, **plain), steps)


def test_sql_reads_booleans_float32_times_and_the_offset():
    steps = np.random.default_rng(0).integers(0, 50, (5, 600))
    table = pl.DataFrame(
        {
            "flag": steps[0] > 25,
            "single": (1 + steps[1] * 2.0**-23).astype(np.float32),
            "day": [date(2024, 1, 1) + timedelta(int(step)) for step in steps[2]],
            "moment": [datetime(1969, 12, 31, 23) + timedelta(seconds=step * 400.25) for step in steps[3]],
            "clock": [time(9, step) for step in steps[4]],
        }
    )
    model = fit(steps.sum(axis=0) / 10, "poisson", table, offset=0.5, n_trees=30)
    assert model.importance()["splits"].min() > 0
    assert_sql_matches(model, table.with_columns(offset=steps[0] / 50), offset="offset")


def test_a_split_of_missing_from_present_values():
    table = pl.DataFrame({"x": [1.0, 2.0, None, None] * 20})
    model = fit(table["x"].is_null().cast(pl.Float64), table=table)
    rows = pl.DataFrame({"x": [-np.inf, 0.0, 5.0, np.inf, np.nan, None]})
    assert_sql_matches(model, rows)
    assert_allclose(in_lightgbm(model, rows), predictions(model, rows))


@pytest.mark.parametrize(
    ("format", "target", "options", "message"),
    [
        ("lightgbm", "binary", {"objective": "hinge"}, "hinge"),
        ("lightgbm", "count", {"objective": "poisson", "offset": 1}, "offset"),
        ("lightgbm", "real", {"objective": "quantile", "quantile": [0.1, 0.9]}, "several quantiles"),
        ("sql", "real", {"objective": "quantile", "quantile": [0.1, 0.9]}, "several quantiles"),
        ("sql", "classes", {"objective": "log_loss"}, "Choose one with the option 'label'"),
        ("pmml", "real", {}, "'lightgbm', 'sql'"),
    ],
)
def test_what_a_format_cannot_express_is_refused_by_name(format, target, options, message):
    with pytest.raises((ValueError, pl.exceptions.ComputeError), match=message):
        fit(target, **options).export(format)


def test_a_model_with_trees_for_later_rows_and_unseen_ids_scores_and_explains_the_same():
    rng = np.random.default_rng(0)
    months, ids = np.divmod(np.arange(40 * 60), 60)
    x = rng.normal(size=len(ids))
    rows = pl.DataFrame({"id": ids.astype(str), "month": 1 + months % 12, "year": 2020 + months // 12, "x": x})
    y = x + rng.normal(size=60)[ids] + rng.normal(size=40)[months] + rng.normal(scale=0.3, size=len(x))
    is_train = (months < 31) & (ids < 50)
    model = gbm.fit(rows.with_columns(y=y).filter(is_train), "y", effort="fast", learning_rate=0.5)
    assert all(words in model.summary()["holdout"] for words in ("latest rows", "unseen values of 'id'"))

    expected = model.predict(rows).to_numpy()
    assert_allclose(in_lightgbm(model, rows), expected, rtol=1e-9, atol=1e-9)
    assert_allclose(in_sqlite(model.export("sql"), rows[::20]), expected[::20], rtol=1e-9, atol=1e-9)
    assert_allclose(in_lightgbm(model, rows[::20], pred_contrib=True), contributions(model, rows[::20]), atol=1e-7)
