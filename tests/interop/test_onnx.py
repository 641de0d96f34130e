"""An ONNX export is a valid file, and scores in onnxruntime as the model does here."""

import json
from datetime import date, timedelta

import lightgbm as lgb
import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polars_gbm as gbm
from tests.interop.tables import features, targets

TRAIN = features()
TARGETS = targets(TRAIN)
EDGE_CASES = {
    "x": [None, np.nan, np.inf, -np.inf],
    "gaps": [np.inf, -np.inf, np.nan, -0.0],
    "city": "new",
    "shop": [1, 0, None, 273],
}
TEST = pl.concat([features(300, seed=1), features(4).with_columns(pl.DataFrame(EDGE_CASES))], how="vertical_relaxed")


def fit(target, table=TRAIN, **options):
    options = {"n_trees": 10, "categorical": ["shop"]} | options
    return gbm.fit(table.with_columns(y=TARGETS[target]), "y", table.columns, **options)


def run(model, table):
    """Returns onnxruntime's outputs. Times are seconds, and a missing text is any text that the model does not know."""
    onnx.checker.check_model(onnx.load_from_string(exported := model.export("onnx")), full_check=True)
    session = onnxruntime.InferenceSession(exported)
    table = table.with_columns(
        pl.selectors.string().fill_null("<missing>"),
        pl.selectors.date().dt.epoch("s").cast(pl.Float64),
        pl.selectors.duration().dt.total_seconds().cast(pl.Float64),
        (pl.selectors.numeric() | pl.selectors.boolean()).cast(pl.Float64),
    )
    return session.run(None, {input.name: table[input.name].to_numpy()[:, None] for input in session.get_inputs()})


def assert_agrees(model, table=TEST, **options):
    labels = model.summary()["labels"]
    expected = [model.predict(table, label=label, **options) for label in labels or [None]]
    assert_allclose(run(model, table)[0], np.column_stack(expected), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        *[("real", {"objective": name}) for name in ["squared_error", "absolute_error", "huber", "quantile"]],
        *[("positive", {"objective": name}) for name in ["poisson", "gamma", "tweedie"]],
        ("binary", {"objective": "log_loss"}),
        ("binary", {"objective": "hinge"}),
        ("classes", {"objective": "log_loss"}),
        ("classes", {"objective": "lambdarank", "group": pl.int_range(pl.len()) // 30}),
        ("positive", {"objective": "cox", "event": pl.int_range(pl.len()) % 3 > 0}),
        ("positive", {"loss": "prediction - target * ln(prediction)", "link": "log"}),
        ("binary", {"loss": "(prediction - target) * (prediction - target)", "link": "logit"}),
        ("real", {"n_trees": None}),
        ("classes", {"n_trees": None, "objective": "log_loss"}),
        ("real", {"max_bins": 8}),
        ("real", {"min_gain": 1e9}),
    ],
)
def test_every_objective_agrees(target, options):
    assert_agrees(fit(target, **options))


def test_several_quantiles_come_in_order():
    model = fit("real", objective="quantile", quantile=[0.45, 0.5, 0.55])
    expected = [model.predict(TEST, quantile=level) for level in (0.45, 0.5, 0.55)]
    assert_allclose(run(model, TEST)[0], np.column_stack(expected), atol=1e-12)


def test_an_offset_and_an_exposure_are_inputs():
    rows = {"offset": pl.col("whole") / 9, "exposure": pl.col("whole").abs() + 1}
    model, table = fit("count", objective="poisson", **rows), TEST.with_columns(**rows)
    assert_agrees(model, table, offset="offset", exposure="exposure")
    assert_allclose(run(model, table)[1][:, 0], model.predict(table, offset="offset", exposure="exposure", raw=True))


def test_times_booleans_and_names_that_the_graph_uses_too():
    columns = {
        "prediction": pl.lit(date(2024, 1, 1)) + pl.duration(days=pl.col("whole").cast(int)),
        "raw_score": pl.col("shop") * timedelta(hours=1),
        "constant_7": pl.col("x") > 0,
        "Zürich 1": "gaps",
    }
    assert_agrees(fit("real", TRAIN.select(**columns), categorical=None), TEST.select(**columns))


def test_deep_trees_on_many_categories_load():
    random = np.random.default_rng(0)
    rows = pl.DataFrame(random.integers(200, size=(20_000, 3)), list("abc"), orient="row")
    rows = rows.with_columns(y=random.normal(size=200)[rows.to_numpy()].prod(axis=1))
    assert_agrees(gbm.fit(rows, "y", categorical=list("abc"), n_trees=30, max_leaves=63), rows[:500])


def test_an_imported_model_that_reads_zero_as_missing():
    table = lgb.Dataset(TRAIN["x", "whole"].to_numpy(), TARGETS["real"])
    booster = lgb.train({"zero_as_missing": True, "verbose": -1}, table, 5)
    assert_agrees(gbm.Model.from_lightgbm(booster, features=["x", "whole"]))


def test_the_file_names_the_labels():
    model = gbm.fit(TRAIN, "city", ["x"], n_trees=1, labels=TRAIN["city"].drop_nulls().unique().sort().to_list())
    [labels] = onnx.load_from_string(model.export("onnx")).metadata_props
    assert json.loads(labels.value) == model.summary()["labels"]


@pytest.mark.parametrize(
    ("column", "options", "reason"),
    [
        (pl.col("city"), {"text": ["extra"]}, "words of the text in 'extra'"),
        (pl.concat_list("shop"), {}, "tags in 'extra'"),
        (pl.concat_list(pl.struct(key="shop", value="x")), {}, "sparse matrix in 'extra'"),
    ],
)
def test_what_cannot_be_expressed_is_refused(column, options, reason):
    with pytest.raises(ValueError, match=reason):
        fit("real", TRAIN.select(extra=column), categorical=None, **options).export("onnx")
