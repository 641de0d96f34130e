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

NUMERIC_FEATURES = ["a", "b", "shop"]
ROWS = generated().with_columns(pl.col("shop").cast(float), w=pl.col("b").abs())


def aggregate(rows, call):
    return rows.select(call).item().struct.unnest()


def imported(task):
    """Returns a fitted LightGBM estimator, its imported model, and the options that choose a label."""
    target = {"number": ROWS["y"], "binary": ROWS["y"] > 1, "labels": ROWS["y"].clip(0, 2).floor().cast(int)}[task]
    estimator_class = lightgbm.LGBMRegressor if task == "number" else lightgbm.LGBMClassifier
    estimator = estimator_class(n_estimators=20, verbose=-1).fit(ROWS[NUMERIC_FEATURES].to_pandas(), target.to_numpy())
    return estimator, gbm.Model.from_lightgbm(estimator), {"label": 2} if task == "labels" else {}


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("task", ["number", "binary", "labels"])
def test_drivers_are_the_mean_absolute_shap_values(task, weight):
    estimator, model, options = imported(task)
    values = shap.TreeExplainer(estimator)(ROWS[NUMERIC_FEATURES].to_pandas()).values
    values = values[..., 2] if task == "labels" else values
    effects = np.average(np.abs(values), axis=0, weights=weight and ROWS[weight])
    result, order = aggregate(ROWS, gbm.drivers(model, weight=weight, **options)), np.argsort(-effects)
    assert result["feature"].to_list() == [NUMERIC_FEATURES[index] for index in order]
    np.testing.assert_allclose(result.select("effect", "share"), np.c_[effects, effects / effects.sum()][order])


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("feature", ["a", "shop"])
@pytest.mark.parametrize("task", ["number", "binary", "labels"])
def test_dependence_matches_scikit_learn(task, feature, weight):
    estimator, model, options = imported(task)
    result = aggregate(ROWS, gbm.dependence(model, feature=feature, weight=weight, points=7, **options))
    expected = partial_dependence(
        estimator,
        ROWS[NUMERIC_FEATURES].to_pandas(),
        [feature],
        method="brute",
        custom_values={feature: result["number"].to_numpy()},
        sample_weight=weight and ROWS[weight].to_numpy(),
    )
    np.testing.assert_allclose(result["prediction"], expected["average"][-1], rtol=1e-10)
    assert len(result) == min(7, ROWS[feature].n_unique())
    assert result["value"].cast(float).equals(result["number"])
    nearest = np.abs(ROWS[feature].to_numpy()[:, None] - result["number"].to_numpy()).argmin(axis=1)
    assert result["rows"].to_list() == np.bincount(nearest).tolist()


def test_the_dependence_grid_for_each_feature_type():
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
    result = {name: aggregate(rows, gbm.dependence(model, feature=name, points=5)) for name in ["kind", "b", "code"]}
    counts = rows["kind"].value_counts(sort=True)
    assert result["kind"].select("value", "rows").rows() == [
        *counts.drop_nulls().rows(),
        (None, rows["kind"].null_count()),
    ]
    assert result["kind"]["number"].null_count() == 5
    assert result["code"]["number"].null_count() == 3
    assert result["b"].select("value", "number", "rows").row(-1) == (None, None, rows["b"].null_count())
    for name, grid in result.items():
        assert grid["rows"].sum() == len(rows)
        for value, mean in grid.select("value", "prediction").rows():
            changed = rows.with_columns(pl.lit(value, pl.String).cast(rows[name].dtype).alias(name))
            assert mean == pytest.approx(predictions(model, changed).mean(), rel=1e-12)
    for name, values in {
        "flag": ["false", "true"],
        "day": ["2024-01-30", "2024-01-31", "2024-02-01"],
        "at.x": ["0", "0.1", "0.2"],
    }.items():
        assert aggregate(rows, gbm.dependence(model, feature=name))["value"].to_list() == values
    for name, message in [("tags", "make no grid"), ("knd", "Did you mean 'kind'"), (None, "'feature' must name")]:
        with pytest.raises(pl.exceptions.ComputeError, match=message):
            rows.select(gbm.dependence(model, feature=name))
    assert aggregate(rows, gbm.drivers(model))["feature"].sort().to_list() == model.summary()["features"]


def test_dependence_takes_the_options_of_predict():
    rows = ROWS.with_columns(n=pl.col("y").abs().round(), years=pl.when(pl.col("a") < 1).then("shop"))
    model = gbm.fit(rows, "n", FEATURES, objective="poisson", exposure="years", n_trees=10)
    for options in [{"exposure": "years"}, {"exposure": 1, "raw": True, "n_trees": 3}]:
        for value, mean in aggregate(rows, gbm.dependence(model, feature="kind", **options))[
            "value", "prediction"
        ].rows():
            expected = rows.with_columns(kind=pl.lit(value)).select(gbm.predict(model, **options).mean()).item()
            assert mean == pytest.approx(expected, rel=1e-12)


def test_drivers_need_a_label_only_for_multiclass_models():
    model = gbm.fit(ROWS, pl.when(pl.col("y") > 1).then(pl.lit("cat")).otherwise(pl.lit("dog")), FEATURES, n_trees=5)
    assert aggregate(ROWS, gbm.drivers(model)).equals(aggregate(ROWS, gbm.drivers(model, label="cat")))
    with pytest.raises(pl.exceptions.ComputeError, match="Choose one with the option 'label'"):
        ROWS.select(gbm.drivers(imported("labels")[1]))


@pytest.mark.parametrize(
    ("function", "options", "field"),
    [(gbm.drivers, {}, "effect"), (gbm.dependence, {"feature": "kind"}, "prediction")],
)
def test_row_order_changes_nothing_and_per_row_models_are_averaged(function, options, field):
    rows = generated(20_000).with_columns(w=pl.col("b").abs())
    rows = rows.join(rows.group_by("shop").agg(gbm.train("y", FEATURES, n_trees=5)), on="shop")
    call = function("model", FEATURES, weight="w", **options)
    overall = aggregate(rows, call)
    assert aggregate(pl.concat(rows.reverse().iter_slices(777), rechunk=False), call).equals(overall)
    by_shop = rows.group_by("shop").agg(pl.sum("w"), part=call).explode("part").unnest("part")
    mean = (pl.col(field) * pl.col("w")).sum() / pl.sum("w")
    assert dict(by_shop.group_by(overall.columns[0]).agg(mean).rows()) == pytest.approx(
        dict(overall.select(overall.columns[0], field).rows())
    )
    assert rows[:0].select(call).item() is rows.with_columns(model=None).select(call).item() is None
