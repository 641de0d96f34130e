"""The expressions in each of Polars' contexts and engines. The reference is `fit` on each group's rows."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

import polars_gbm as gbm
from tests.polars.tables import FEATURES, generated, predictions

TRAIN = gbm.train("y", FEATURES, n_trees=20)


@pytest.fixture(params=["in-memory", "streaming"])
def run(request):
    """Returns a function that collects a query and checks that the result has the planned schema."""

    def collect(query):
        result = query.collect(engine=request.param)
        assert result.schema == query.collect_schema()
        return result

    return collect


@pytest.fixture(scope="module")
def by_shop(table):
    return {shop: gbm.fit(rows, "y", FEATURES, n_trees=20) for (shop,), rows in table.group_by("shop")}


@pytest.fixture(scope="module")
def fitted(table, by_shop):
    return np.choose(table["shop"].to_numpy(), [predictions(by_shop[shop], table) for shop in range(3)])


def test_select(table, model, run):
    assert run(table.lazy().select(TRAIN)).to_dicts() == [{"model": model.to_bytes()}]


def test_group_by(table, by_shop, run):
    models = run(table.lazy().group_by("shop").agg(TRAIN))
    assert {shop: gbm.Model(model) for shop, model in models.iter_rows()} == by_shop


def test_train_and_predict_in_one_expression(table, model, run):
    assert_array_equal(run(table.lazy().select(gbm.predict(TRAIN, FEATURES)))["predict"], predictions(model, table))


@pytest.mark.parametrize(
    "expression", [gbm.predict(TRAIN, FEATURES).over("shop"), gbm.predict(TRAIN.over("shop"), FEATURES)]
)
def test_over(table, fitted, run, expression):
    assert_array_equal(run(table.lazy().with_columns(expression))["predict"], fitted)


def test_join(table, fitted, run):
    models = table.lazy().group_by("shop").agg(TRAIN)
    query = table.lazy().join(models, on="shop", maintain_order="left").select(gbm.predict("model", FEATURES))
    assert_array_equal(run(query)["predict"], fitted)


def test_prediction_inside_an_aggregation(table, model, run):
    query = table.lazy().group_by("shop").agg(gbm.metric("mae", "y", gbm.predict(model))).sort("shop")
    errors = table.with_columns(error=(pl.col("y") - predictions(model, table)).abs())
    expected = errors.group_by("shop").agg(metric=pl.col("error").mean()).sort("shop")
    assert_frame_equal(run(query), expected)


def test_rolling_windows(table, run):
    numbered = table[:60].with_row_index()
    models = run(numbered.lazy().rolling("index", period="30i").agg(TRAIN))
    assert gbm.Model(models["model"][49]) == gbm.fit(table[20:50], "y", FEATURES, n_trees=20)


def test_filters_and_slices_are_not_pushed_through_training(table, model, run):
    query = table.lazy().with_columns(gbm.predict(TRAIN, FEATURES)).filter(pl.col("shop") == 1).head(5)
    assert_array_equal(run(query)["predict"], predictions(model, table.filter(shop=1).head(5)))


def test_when_then(table, model, run):
    query = table.lazy().select(pl.when(pl.col("a") > 0).then(gbm.predict(model)))
    assert_array_equal(run(query).to_series(), np.where(table["a"] > 0, predictions(model, table), np.nan))


def test_parquet_to_parquet(model, tmp_path):
    rows = generated(300_000)
    rows.write_parquet(tmp_path / "in.parquet", row_group_size=20_000)
    scored = pl.scan_parquet(tmp_path / "in.parquet").select(gbm.predict(model))
    assert "3/5 COLUMNS" in scored.explain()
    scored.sink_parquet(tmp_path / "out.parquet")
    assert_array_equal(pl.read_parquet(tmp_path / "out.parquet")["predict"], predictions(model, rows))


def test_a_query_survives_pickling(table, model):
    query = table.lazy().select(gbm.predict(model))
    assert_frame_equal(pickle.loads(pickle.dumps(query)).collect(), query.collect())


def test_order_chunks_slices_and_threads_do_not_change_the_model(table):
    with_nulls = table.with_columns(pl.when(pl.int_range(pl.len()) % 7 > 0).then(pl.col("a", "kind")).name.keep())
    expected = gbm.fit(with_nulls, "y")
    shuffled = with_nulls.sample(fraction=1, shuffle=True, seed=1)
    ragged = pl.concat([shuffled[:3], shuffled[3:3], shuffled[3:701], shuffled[701:]], rechunk=False)
    assert ragged.n_chunks() > 1
    assert gbm.fit(ragged.select(reversed(ragged.columns)), "y", threads=1) == expected
    assert gbm.Model(ragged.select(gbm.train("y", pl.all(), threads=3)).item()) == expected


def test_a_group_with_no_usable_row_gives_nulls_and_does_not_affect_other_groups(table, fitted, run):
    rows = table.lazy().with_columns(y=pl.when(pl.col("shop") > 0).then("y"))
    result = run(rows.select(gbm.predict(TRAIN, FEATURES).over("shop")))["predict"]
    assert result.is_null().equals(table["shop"] == 0)
    assert_array_equal(result, np.where(table["shop"] > 0, fitted, np.nan))


def test_a_group_with_one_class_gives_a_probability(table, run):
    target = (pl.col("y") > 1) & (pl.col("shop") > 0)
    probability = gbm.predict(gbm.train(target, FEATURES, n_trees=5), FEATURES).over("shop")
    result = run(table.lazy().with_columns(probability))
    assert result.filter(shop=0)["predict"].max() < 0.01
    assert result.filter(shop=1)["predict"].max() > 0.5


def test_a_grid_search_is_a_join(table, run):
    grid = table.lazy().join(pl.LazyFrame({"leaves": [2, 9, None]}), how="cross")
    models = run(grid.group_by("leaves").agg(gbm.train("y", pl.all(), n_trees=5, max_leaves=pl.col("leaves"))))
    assert len(models) == 3
    for leaves, model in models.iter_rows():
        assert gbm.Model(model) == gbm.fit(table, "y", n_trees=5, max_leaves=leaves)


def test_an_option_that_varies_within_a_group_is_refused(table):
    with pytest.raises(pl.exceptions.ComputeError, match="max_leaves"):
        table.select(gbm.train("y", FEATURES, max_leaves=pl.col("shop") + 2))


SCALARS = {
    **dict.fromkeys(("predict", "classify", "predict_proba", "predict_interval", "explain", "reasons"), (FEATURES,)),
    **dict.fromkeys(("summary", "history", "importance", "trees"), ()),
    "export": ("sql",),
}


@pytest.mark.parametrize("function", SCALARS)
def test_each_scalar_function_takes_a_model_per_row_null_models_and_no_rows(table, run, function):
    target = pl.col("y") > 1 if function in ("classify", "predict_proba") else "y"
    models = (
        table.filter(pl.col("shop") > 0).group_by("shop").agg(gbm.train(target, FEATURES, n_trees=3, early_stopping=3))
    )
    rows = table[:12].join(models, on="shop", how="left")
    expression = getattr(gbm, function)("model", *SCALARS[function])
    together = run(rows.lazy().select(expression))
    assert together[function].is_null().equals(rows["shop"] == 0)
    assert_frame_equal(together, pl.concat(row.select(expression) for row in rows.iter_slices(1)))
    assert_frame_equal(run(rows.clear().lazy().select(expression)), together.clear())


@pytest.mark.parametrize("function", ["train", "metric", "evaluate", "cross_validate"])
def test_each_aggregate_works_per_group_and_on_no_rows(table, model, run, function):
    expression = {
        "train": TRAIN,
        "metric": gbm.metric("rmse", "y", "a"),
        "evaluate": gbm.evaluate(model, "y"),
        "cross_validate": gbm.cross_validate("y", FEATURES, n_trees=3, folds=2),
    }[function]
    grouped = run(table.lazy().group_by("shop").agg(expression).sort("shop"))
    assert_frame_equal(grouped.drop("shop"), pl.concat(table.filter(shop=shop).select(expression) for shop in range(3)))
    assert run(table.clear().lazy().select(expression)).item() is None
    assert_frame_equal(run(table.clear().lazy().group_by("shop").agg(expression)), grouped.clear())


def test_the_fields_of_the_analysis_and_forecast_results(table, model):
    counts = ["true_positives", "false_positives", "false_negatives", "true_negatives"]
    bin_statistics = ["mean_prediction", "mean_target", "lift", "captured"]
    drift_statistics = ["psi", "missing", "trained_missing", "unseen", "out_of_range"]
    rows = table.lazy().with_columns(high=pl.col("y") > 1, day=pl.int_range(pl.len()).cast(pl.Date))
    for expression, fields in [
        (gbm.thresholds("high", "a"), dict.fromkeys(["threshold", *counts, "precision", "recall", "cost"], float)),
        (gbm.lift("high", "a"), {"bin": int, "rows": int, **dict.fromkeys(bin_statistics, float)}),
        (gbm.drivers(model), {"feature": str, "effect": float, "share": float}),
        (gbm.dependence(model, feature="a"), {"value": str, "number": float, "prediction": float, "rows": int}),
        (gbm.drift(model), {"feature": str, **dict.fromkeys(drift_statistics, float)}),
        (
            gbm.forecast("y", "day", horizon=2, series="shop"),
            {"series": int, "time": pl.Date, "step": int, "forecast": float, "lower": float, "upper": float},
        ),
        (gbm.backtest("y", "day", horizon=2), {"cutoff": pl.Date, "method": str, "metric": str, "value": float}),
        (
            gbm.backtest_rows("y", "day", horizon=2),
            {"series": str, "cutoff": pl.Date, "time": pl.Date, "step": int}
            | dict.fromkeys(["value", "forecast", "lower", "upper"], float),
        ),
        (
            gbm.anomalies("y", "day"),
            {"series": str, "time": pl.Date} | dict.fromkeys(["value", "expected", "lower", "upper", "score"], float),
        ),
    ]:
        assert rows.select(expression.explode().struct.unnest()).collect_schema() == pl.Schema(fields)
