"""Scoring warns when a feature is missing, unseen or out of range on nearly every row."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import polars as pl
import pytest

import polars_gbm as gbm
from polars_gbm.sklearn import GBMRegressor
from tests.polars.tables import FEATURES, generated

ROW = pl.int_range(pl.len())
NULL_A = pl.lit(None, pl.Float64).alias("a")


def warnings_from(work):
    with warnings.catch_warnings(record=True, action="always") as caught:
        work()
    assert all((w.category, w.filename) == (gbm.ModelWarning, __file__) for w in caught)
    return [str(w.message) for w in caught]


SCORERS = {
    "expression": lambda model, rows: rows.select(gbm.predict(model)),
    "several": lambda model, rows: rows.select(gbm.predict(model), gbm.reasons(model)),
    "streaming": lambda model, rows: (
        pl.concat(rows.iter_slices(40)).lazy().select(gbm.predict(model)).collect(engine="streaming")
    ),
    "groups": lambda model, rows: rows.group_by(ROW % 60).agg(gbm.evaluate(model, "y")),
    "drivers": lambda model, rows: rows.select(gbm.drivers(model)),
    "frame": lambda model, rows: model.predict(rows),
    "mappings": lambda model, rows: model.predict(rows.to_dicts()),
    "array": lambda model, rows: model.predict(rows.to_numpy(), columns=rows.columns),
    "explain": lambda model, rows: model.explain(rows),
}


@pytest.mark.parametrize("scorer", SCORERS)
@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (NULL_A, "feature 'a' is missing"),
        (pl.when(ROW % 30 == 0).then("a"), "feature 'a' is missing"),
        (pl.col("kind").str.to_uppercase(), "feature 'kind' holds an unseen category"),
        (pl.col("b") * 1000, "feature 'b' is out of range"),
    ],
)
def test_one_warning_names_the_feature(model, scorer, change, finding):
    rows = generated(seed=1)
    (warning,) = warnings_from(lambda: SCORERS[scorer](model, rows.with_columns(change)))
    assert finding in warning
    assert warnings_from(lambda: SCORERS[scorer](model, rows)) == []


def test_the_warning_needs_at_least_a_hundred_rows(table, model):
    for scorer in ("expression", "frame", "mappings"):
        assert [
            len(warnings_from(lambda n=n, scorer=scorer: SCORERS[scorer](model, table[:n].with_columns(NULL_A))))
            for n in (99, 100)
        ] == [
            0,
            1,
        ]


def test_several_features_share_the_warning(table, model):
    (warning,) = warnings_from(lambda: model.predict(table.with_columns(NULL_A, kind=pl.lit("new"))))
    assert "feature 'a' is missing; feature 'kind' holds" in warning


@pytest.mark.parametrize("is_present", [ROW % 2 == 0, ROW % 4 == 0, ROW < 100_000])
def test_a_feature_that_is_missing_on_only_some_rows_or_batches_gives_no_warning(model, is_present):
    rows = pl.concat(generated(300_000).with_columns(pl.when(is_present).then("a")).iter_slices(10_000), rechunk=False)
    assert warnings_from(lambda: rows.lazy().select(gbm.predict(model)).collect(engine="streaming")) == []


def test_many_models_with_a_few_rows_each_give_one_warning():
    rows = generated(6000).with_columns(store=ROW % 200)
    rows = rows.join(rows.group_by("store").agg(gbm.train("y", FEATURES, n_trees=5)), on="store")
    assert warnings_from(lambda: rows.select(gbm.predict("model", FEATURES))) == []
    assert len(warnings_from(lambda: rows.with_columns(NULL_A).select(gbm.predict("model", FEATURES)))) == 1


def test_an_estimator_warns(table):
    regressor = GBMRegressor(n_trees=5).fit(table.select(FEATURES), table["y"])
    assert len(warnings_from(lambda: regressor.predict(table.select(FEATURES).with_columns(NULL_A)))) == 1


def test_a_query_on_another_thread_warns(table, model):
    with pytest.warns(gbm.ModelWarning, match="'a' is missing"), ThreadPoolExecutor(1) as pool:
        pool.submit(SCORERS["expression"], model, table.with_columns(NULL_A)).result()


def test_a_feature_that_is_unused_or_was_mostly_missing_gives_no_warning(table):
    rows = table.with_columns(constant=1, sparse=pl.when(ROW % 10 == 0).then("y"))
    model = gbm.fit(rows, "y", n_trees=20)
    assert "sparse" in model.trees()["feature"]
    assert warnings_from(lambda: model.predict(rows.with_columns(constant=None, sparse=None))) == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sold", pl.lit(date(2024, 1, 1)) + pl.duration(days=pl.col("n"))),
        ("year", 2000 + pl.col("n") // 400),
        ("OrderMonth", pl.format("month {}", pl.col("n") // 400)),
        ("customer_id", pl.col("n") ** 2),
        ("invoice", 50_000 + pl.col("n")),
        ("customer", pl.format("c{}", pl.col("n") // 8)),
    ],
)
def test_times_and_ids_are_exempt(name, value):
    rows = pl.DataFrame({"n": range(2400)}).select(value.alias(name), y=pl.col("n") // 8 % 150)
    model = gbm.fit(rows[:1200], "y", n_trees=5, min_leaf_rows=2)
    assert model.importance()["splits"][0] > 0
    assert warnings_from(lambda: model.predict(rows[1200:])) == []


def test_many_categories_in_another_case_are_not_mistaken_for_new_ids():
    town = np.random.default_rng(0).integers(500, size=5000)
    rows = pl.DataFrame({"town": [f"Town {n}" for n in town], "y": town % 7})
    model = gbm.fit(rows, "y", n_trees=5)
    assert len(warnings_from(lambda: model.predict(rows.with_columns(pl.col("town").str.to_lowercase())))) == 1
