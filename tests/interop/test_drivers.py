"""`drivers` against the shap package, and `dependence` against scikit-learn."""

import datetime as dt

import lightgbm
import numpy as np
import polars as pl
import pytest
import shap
from sklearn.inspection import partial_dependence

import polars_gbm as gbm
from tests.polars.tables import FEATURES, generated, predictions

NUMBERS = ["a", "b", "shop"]
ROWS = generated().with_columns(pl.col("shop").cast(float), w=pl.col("b").abs())


def table(rows, call):
    return rows.select(call).item().struct.unnest()


def imported(task):
    target = {"number": ROWS["y"], "binary": ROWS["y"] > 1, "labels": ROWS["y"].clip(0, 2).floor().cast(int)}[task]
    kind = lightgbm.LGBMRegressor if task == "number" else lightgbm.LGBMClassifier
    theirs = kind(n_estimators=20, verbose=-1).fit(ROWS[NUMBERS].to_pandas(), target.to_numpy())
    return theirs, gbm.Model.from_lightgbm(theirs), {"label": 2} if task == "labels" else {}


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("task", ["number", "binary", "labels"])
def test_drivers_are_the_mean_of_shaps_values(task, weight):
    theirs, model, options = imported(task)
    values = shap.TreeExplainer(theirs)(ROWS[NUMBERS].to_pandas()).values
    values = values[..., 2] if task == "labels" else values
    effects = np.average(np.abs(values), axis=0, weights=weight and ROWS[weight])
    found, order = table(ROWS, gbm.drivers(model, weight=weight, **options)), np.argsort(-effects)
    assert found["feature"].to_list() == [NUMBERS[at] for at in order]
    np.testing.assert_allclose(found.select("effect", "share"), np.c_[effects, effects / effects.sum()][order])


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("feature", ["a", "shop"])
@pytest.mark.parametrize("task", ["number", "binary", "labels"])
def test_dependence_is_scikit_learns(task, feature, weight):
    theirs, model, options = imported(task)
    found = table(ROWS, gbm.dependence(model, feature=feature, weight=weight, points=7, **options))
    expected = partial_dependence(
        theirs,
        ROWS[NUMBERS].to_pandas(),
        [feature],
        method="brute",
        custom_values={feature: found["number"].to_numpy()},
        sample_weight=weight and ROWS[weight].to_numpy(),
    )
    np.testing.assert_allclose(found["prediction"], expected["average"][-1], rtol=1e-10)
    assert len(found) == min(7, ROWS[feature].n_unique())
    assert found["value"].cast(float).equals(found["number"])
    nearest = np.abs(ROWS[feature].to_numpy()[:, None] - found["number"].to_numpy()).argmin(axis=1)
    assert found["rows"].to_list() == np.bincount(nearest).tolist()


def test_the_grid_of_each_type():
    rows = ROWS.with_columns(
        kind=pl.when(pl.col("b") > -1).then("kind"),
        b=pl.when(pl.col("a") > -1).then("b"),
        code=pl.col("shop").cast(int),
        flag=pl.col("a") > 0,
        day=pl.lit(dt.date(2024, 1, 30)) + pl.duration(days="shop"),
        at=pl.struct(x=(pl.col("shop") / 10).cast(pl.Float32)),
        tags=pl.concat_list("kind"),
    ).drop("shop")
    model = gbm.fit(rows, "y", n_trees=20, categorical=["code"])
    found = {name: table(rows, gbm.dependence(model, feature=name, points=5)) for name in ["kind", "b", "code"]}
    counts = rows["kind"].value_counts(sort=True)
    assert found["kind"].select("value", "rows").rows() == [
        *counts.drop_nulls().rows(),
        (None, rows["kind"].null_count()),
    ]
    assert found["kind"]["number"].null_count() == 5
    assert found["code"]["number"].null_count() == 3
    assert found["b"].select("value", "number", "rows").row(-1) == (None, None, rows["b"].null_count())
    for name, grid in found.items():
        assert grid["rows"].sum() == len(rows)
        for value, mean in grid.select("value", "prediction").rows():
            changed = rows.with_columns(pl.lit(value, pl.String).cast(rows[name].dtype).alias(name))
            assert mean == pytest.approx(predictions(model, changed).mean(), rel=1e-12)
    for name, values in {
        "flag": ["false", "true"],
        "day": ["2024-01-30", "2024-01-31", "2024-02-01"],
        "at.x": ["0", "0.1", "0.2"],
    }.items():
        assert table(rows, gbm.dependence(model, feature=name))["value"].to_list() == values
    for name, message in [("tags", "make no grid"), ("knd", "Did you mean 'kind'"), (None, "'feature' must name")]:
        with pytest.raises(pl.exceptions.ComputeError, match=message):
            rows.select(gbm.dependence(model, feature=name))
    assert table(rows, gbm.drivers(model))["feature"].sort().to_list() == model.summary()["features"]


def test_dependence_takes_the_options_of_predict():
    rows = ROWS.with_columns(n=pl.col("y").abs().round(), years=pl.when(pl.col("a") < 1).then("shop"))
    model = gbm.fit(rows, "n", FEATURES, objective="poisson", exposure="years", n_trees=10)
    for options in [{"exposure": "years"}, {"exposure": 1, "raw": True, "n_trees": 3}]:
        for value, mean in table(rows, gbm.dependence(model, feature="kind", **options))["value", "prediction"].rows():
            expected = rows.with_columns(kind=pl.lit(value)).select(gbm.predict(model, **options).mean()).item()
            assert mean == pytest.approx(expected, rel=1e-12)


def test_two_labels_need_no_choice_and_more_do():
    model = gbm.fit(ROWS, pl.when(pl.col("y") > 1).then(pl.lit("cat")).otherwise(pl.lit("dog")), FEATURES, n_trees=5)
    assert table(ROWS, gbm.drivers(model)).equals(table(ROWS, gbm.drivers(model, label="cat")))
    with pytest.raises(pl.exceptions.ComputeError, match="Choose one with the option 'label'"):
        ROWS.select(gbm.drivers(imported("labels")[1]))


@pytest.mark.parametrize(
    ("function", "options", "field"),
    [(gbm.drivers, {}, "effect"), (gbm.dependence, {"feature": "kind"}, "prediction")],
)
def test_order_changes_nothing_and_models_are_pooled(function, options, field):
    rows = generated(20_000).with_columns(w=pl.col("b").abs())
    rows = rows.join(rows.group_by("shop").agg(gbm.train("y", FEATURES, n_trees=5)), on="shop")
    call = function("model", FEATURES, weight="w", **options)
    whole = table(rows, call)
    assert table(pl.concat(rows.reverse().iter_slices(777), rechunk=False), call).equals(whole)
    parts = rows.group_by("shop").agg(pl.sum("w"), part=call).explode("part").unnest("part")
    mean = (pl.col(field) * pl.col("w")).sum() / pl.sum("w")
    assert dict(parts.group_by(whole.columns[0]).agg(mean).rows()) == pytest.approx(
        dict(whole.select(whole.columns[0], field).rows())
    )
    assert rows[:0].select(call).item() is rows.with_columns(model=None).select(call).item() is None
