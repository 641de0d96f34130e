"""The package `polars_gbm`."""

import json
import pickle

import altair
import duckdb
import lightgbm
import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
import xgboost

import polars_gbm as gbm
from polars_gbm.sklearn import GBMClassifier, GBMRegressor
from tests.released import programs
from tests.released.programs import FEATURES, MODELS, ROWS, close, python

TRAIN = programs.training_rows()
PEOPLE = pl.DataFrame({"experience": [2, 3, 4], "degree": ["BE", "Masters", "PhD"], "salary": [50, 70, 60]})
BY_HAND = {"row_sample": 1, "feature_sample": 1, "l2": 0, "min_leaf_rows": 1, "learning_rate": 0.1, "max_leaves": 3}


def stored(name):
    return gbm.Model.load(path=MODELS / f"{name}.parquet")


def result(call):
    function, model, arguments, options = call
    features = [FEATURES] if function in programs.TAKE_FEATURES else []
    listed = [*([stored(model)] if model else []), *map(python, arguments), *features]
    expression = getattr(gbm, function)(*listed, **{name: python(value) for name, value in options.items()})
    return ROWS.select(expression).to_series()


@pytest.mark.parametrize("call", programs.SCORING, ids=programs.name_of)
def test_scoring(call):
    found, expected = result(call), programs.recorded(call)
    assert (found.name, str(found.dtype)) == (call[0], expected["polars"])
    assert found.to_list()[:3] == close(expected["values"])


@pytest.mark.parametrize(("target", "options", "holds"), programs.TRAINING)
def test_training(target, options, holds):
    given = {"n_trees": 4} | {name: python(value) for name, value in options.items()}
    model = gbm.fit(TRAIN, target, programs.features_beside(target), **given)
    assert holds(model.summary(), options)
    trained = TRAIN.select(gbm.train(target, programs.features_beside(target), **given))
    assert (trained.schema, trained.item()) == ({"model": pl.Binary}, model.to_bytes())


@pytest.mark.parametrize(("options", "folds"), programs.FOLDING)
def test_cross_validation(options, folds):
    given = {name: python(value) for name, value in options.items()}
    found = TRAIN.select(gbm.cross_validate(target="y", features=["a", "b", "k"], n_trees=30, **given))
    assert found.schema == {"cross_validate": pl.List(pl.Struct({"fold": int, "metric": str, "value": float}))}
    r2 = found.item().struct.unnest().filter(metric="r2")
    assert r2["fold"].to_list() == folds
    assert r2["value"].min() > 0.6


@pytest.mark.parametrize("convert", [pl.DataFrame.lazy, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
@pytest.mark.parametrize("target", ["salary", pl.col("salary"), PEOPLE["salary"]])
@pytest.mark.parametrize("features", [None, "degree", cs.all(), [(2 * pl.col("experience")).alias("twice")]])
def test_the_forms_of_arguments(convert, target, features):
    model = gbm.fit(frame=convert(PEOPLE), target=target, features=features, progress=False, n_trees=1, **BY_HAND)
    rows = PEOPLE.with_columns(twice=2 * pl.col("experience"), m=pl.lit(bytes(model)))
    for given, columns in [(model, None), (model.to_bytes(), None), ("m", pl.all()), (pl.col("m"), cs.all())]:
        assert rows.select(gbm.predict(model=given, features=columns)).to_series().to_list() == close([59.0, 61, 60])


def test_arguments_by_name():
    model = stored("binary")
    for function in [gbm.classify, gbm.predict_proba, gbm.explain, gbm.reasons]:
        assert ROWS.select(function(model=model, features=FEATURES)).equals(ROWS.select(function(model)))
    for function in [gbm.summary, gbm.history, gbm.importance, gbm.trees]:
        assert pl.select(function(model=model)).height == 1
    assert ROWS.select(gbm.predict_interval(model=stored("squared_error"), features=FEATURES)).height == 16
    assert ROWS.select(gbm.evaluate(model=model, target="dear", features=FEATURES)).height == 1
    assert ROWS.select(gbm.metric(name="mae", target="y", prediction="y")).item() == 0
    assert TRAIN.group_by("k").agg(gbm.train(target="y", features="a", n_trees=1)).height == 4


def test_going_on_from_a_stored_model():
    assert (
        gbm.fit(ROWS, "y", FEATURES, init_model=stored("gamma"), n_trees=2, min_leaf_rows=2).summary()["n_trees"] == 6
    )


def test_a_model(tmp_path):
    model = stored("huber")
    assert gbm.Model(data=model.to_bytes()) == pickle.loads(pickle.dumps(model)) == gbm.Model(bytearray(bytes(model)))
    assert len({model, stored("huber"), stored("gamma")}) == 2
    assert repr(model) == "<gbm model: huber, 4 rounds, 7 features>"
    assert "huber" in model._repr_html_()
    model.save(path=str(tmp_path / "m.parquet"))
    assert pl.read_parquet(tmp_path / "m.parquet").to_dicts() == [{"model": model.to_bytes()}]
    assert model.summary() == pl.select(gbm.summary(model)).item()
    for name in ["history", "importance", "trees"]:
        table = getattr(model, name)()
        assert table.equals(pl.select(getattr(gbm, name)(model)).item().struct.unnest())
    values = model.explain(frame=ROWS, features=FEATURES, n_trees=2)
    assert values.schema == dict.fromkeys([*FEATURES[:-1], "pair[0]", "pair[1]"], pl.Float64)
    moved = ROWS.select(gbm.predict(model, n_trees=2) - gbm.explain(model, n_trees=2).struct.field("baseline"))
    assert values.sum_horizontal().to_list() == close(moved.to_series().to_list())
    assert isinstance(gbm.__version__, str)


def test_charts():
    plot = stored("squared_error").plot
    for chart in [
        plot.learning_curve(),
        plot.importance(top=3),
        plot.partial_dependence(frame=ROWS, feature="size", n_trees=2),
        plot.shap_summary(frame=ROWS, top=3, n_trees=2),
        plot.waterfall(frame=ROWS, row=1, top=3, n_trees=2),
    ]:
        assert isinstance(chart, altair.TopLevelMixin)
        assert chart.to_dict()["$schema"]


def test_exports():
    model = gbm.fit(TRAIN, "dear", ["a", "b"], n_trees=3)
    text = model.export(format="sql", label=False, raw=True)
    assert pl.select(gbm.export(model=model, format="sql", label=False, raw=True)).to_dicts() == [{"export": text}]
    expected = TRAIN.select(gbm.predict(model, label=False, raw=True)).to_series().to_list()
    assert [value for (value,) in duckdb.from_arrow(TRAIN.to_arrow()).select(text).fetchall()] == close(expected)
    theirs = lightgbm.Booster(model_str=model.export("lightgbm")).predict(TRAIN.select("a", "b").to_numpy())
    assert theirs.tolist() == close(TRAIN.select(gbm.predict(model)).to_series().to_list())


def test_imports(tmp_path):
    x, y = TRAIN.select("a", "k").to_numpy(), TRAIN["dear"].to_numpy()
    rows = TRAIN.select("a", kind=pl.col("k").replace_strict(dict(enumerate("zyxw"))))
    options = {"features": ["a", "kind"], "labels": ["no", "yes"], "categories": {"kind": list("zyxw")}}
    light = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1).fit(x, y)
    light.booster_.save_model(tmp_path / "model.txt")
    extreme = xgboost.XGBClassifier(n_estimators=3).fit(x, y)
    extreme.save_model(tmp_path / "model.json")
    for read, wrapper, booster, path in [
        (gbm.Model.from_lightgbm, light, light.booster_, tmp_path / "model.txt"),
        (gbm.Model.from_xgboost, extreme, extreme.get_booster(), tmp_path / "model.json"),
    ]:
        for source in [wrapper, booster, path, str(path), path.read_bytes()]:
            ours = rows.select(gbm.predict(read(source=source, **options), label="yes")).to_series()
            np.testing.assert_allclose(ours, wrapper.predict_proba(x)[:, 1], rtol=1e-5)


def test_errors(tmp_path):
    for kind, call in [
        (ValueError, lambda: gbm.train("y", "a", max_dept=3)),
        (TypeError, lambda: gbm.predict(3)),
        (ValueError, lambda: gbm.fit(TRAIN, "y", "a", weight=-1)),
        (pl.exceptions.ComputeError, lambda: TRAIN.select(gbm.train("y", "a", weight=-1))),
        (pl.exceptions.ColumnNotFoundError, lambda: gbm.fit(TRAIN, "absent")),
        (ValueError, lambda: gbm.Model(b"no model")),
        (FileNotFoundError, lambda: gbm.Model.load(tmp_path / "absent.parquet")),
        (IsADirectoryError, lambda: gbm.Model.load(tmp_path)),
        (ValueError, lambda: gbm.Model.load(MODELS / "rows.parquet")),
    ]:
        with pytest.raises(kind):
            call()


def test_estimators():
    shared = programs.PLAIN_OPTIONS | {"n_trees": 4, "early_stopping": 9, "validation_fraction": 0.2, "refit": True}
    shared |= {"threads": 1, "init_model": None}
    x, weights = TRAIN.select("a", "b", "k"), TRAIN["w"].to_numpy()
    for own in [{"objective": "quantile", "quantile": 0.7}, {"objective": "huber", "huber_delta": 0.5}]:
        regressor = GBMRegressor(**shared, **own, metric="mae", tweedie_power=None)
        assert regressor.fit(X=x, y=TRAIN["y"], sample_weight=weights) is regressor
        assert regressor.model_ == gbm.fit(TRAIN, "y", x.columns, **shared, **own, metric="mae", weight="w")
    assert regressor.predict(X=x).tolist() == x.select(gbm.predict(regressor.model_)).to_series().to_list()
    assert (regressor.n_features_in_, list(regressor.feature_names_in_)) == (3, x.columns)
    assert regressor.n_iter_ == regressor.model_.summary()["n_trees"]
    assert regressor.feature_importances_.sum() == pytest.approx(1)

    classifier = GBMClassifier(**shared, objective="log_loss", metric="auc", class_weight={True: 2})
    classifier.fit(x.to_pandas(), TRAIN["dear"].to_numpy())
    assert json.loads(classifier.model_.summary()["options"])["class_weight"] == {"true": 2}
    assert classifier.classes_.tolist() == [False, True]
    chances, scores = classifier.predict_proba(X=x), classifier.decision_function(X=x)
    assert (chances.shape, chances.dtype, scores.shape) == ((400, 2), np.float64, (400,))
    assert classifier.predict(X=x).tolist() == (chances[:, 1] > 0.5).tolist() == (scores > 0).tolist()
    assert (
        GBMClassifier(class_weight={"true": 2}).fit(x.to_numpy(), TRAIN["dear"]).score(x.to_numpy(), TRAIN["dear"])
        > 0.8
    )
