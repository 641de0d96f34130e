"""Scoring with no query, and the functions and charts that judge and watch a model."""

import altair
import polars as pl
import pytest

import polars_gbm as gbm
from tests.released.programs import FEATURES, MODELS, ROWS, Column, close, python, sql, training_rows

TRAIN = training_rows()
SCORED = pl.DataFrame({"y": ["a", "a", "b", "b"], "p": [0.1, 0.6, 0.4, 0.8], "w": [1, 1, 3, 1]})


def stored(name):
    return gbm.Model.load(MODELS / f"{name}.parquet")


@pytest.fixture
def both(program):
    """The rows of an aggregate's list, which are the same in Polars and in SQL."""

    def call(frame, function, arguments, options):
        frame.write_parquet(program.folder / "given.parquet")
        found = frame.select(getattr(gbm, function)(**arguments, **{k: python(v) for k, v in options.items()}))
        listed = [sql({k: Column(k) for k in own}) if isinstance(own, list) else own for own in arguments.values()]
        given = ", ".join(listed + ([sql(options)] if options else []))
        (row,) = program.rows(f"SELECT gbm_{function}({given}) AS r FROM 'given.parquet'")
        table = found[function].item().struct.unnest()
        assert row["r"] == [{k: v for k, v in own.items() if v is not None} for own in table.to_dicts()]
        return table

    return call


def with_model(frame, model):
    return frame.with_columns(m=pl.lit(bytes(model)))


def test_thresholds(both):
    options = {"label": "b", "weight": Column("w"), "points": 9, "false_positive_cost": 2, "false_negative_cost": 5}
    found = both(SCORED, "thresholds", {"target": "y", "prediction": "p"}, options)
    assert list(found.row(2, named=True).items()) == [
        ("threshold", 0.4),
        ("true_positives", 4),
        ("false_positives", 1),
        ("false_negatives", 0),
        ("true_negatives", 1),
        ("precision", 0.8),
        ("recall", 1),
        ("cost", 2),
    ]
    assert set(found.dtypes) == {pl.Float64}


def test_lift(both):
    rows = SCORED.with_columns(y=pl.Series(["a", "b", "a", "b"]), w=2)
    found = both(rows, "lift", {"target": "y", "prediction": "p"}, {"label": "b", "weight": Column("w"), "bins": 2})
    assert found.schema == pl.Schema(
        {"bin": int, "rows": int, "mean_prediction": float, "mean_target": float, "lift": float, "captured": float}
    )
    assert list(found.row(0)) == close([1, 2, 0.7, 1.0, 2.0, 1.0])


@pytest.mark.parametrize(("name", "options"), [("multiclass", {"label": "1"}), ("quantile", {"quantile": 0.9})])
def test_drivers(both, name, options):
    model, arguments = stored(name), {"model": "m", "features": FEATURES}
    found = both(with_model(ROWS, model), "drivers", arguments, options | {"weight": Column("y")})
    assert found.schema == pl.Schema({"feature": str, "effect": float, "share": float})
    effects = model.explain(ROWS, **options).select((pl.all().abs() * ROWS["y"]).sum() / ROWS["y"].sum())
    assert dict(found.select("feature", "effect").rows()) == close(effects.row(0, named=True))


def test_dependence(both):
    model, scoring = stored("binary"), {"label": False, "raw": True, "n_trees": 3, "offset": 1, "unseen": "missing"}
    options = scoring | {"feature": "size", "points": 3, "weight": 1}
    found = both(with_model(ROWS, model), "dependence", {"model": "m", "features": FEATURES}, options)
    assert found.schema == pl.Schema({"value": str, "number": float, "prediction": float, "rows": int})
    for size, mean in found.select("number", "prediction").rows():
        assert mean == close(model.predict(ROWS.with_columns(size=pl.lit(size, float)), **scoring).mean())


def test_drift(both):
    model = gbm.fit(TRAIN, "y", ["a", "b"], n_trees=2)
    rows = with_model(TRAIN.with_columns(pl.col("b") + 100), model)
    found = both(rows, "drift", {"model": "m", "features": ["a", "b"]}, {})
    assert found.columns == ["feature", "psi", "missing", "trained_missing", "unseen", "out_of_range"]
    assert found.dtypes == [pl.String] + [pl.Float64] * 5
    assert found.select("feature", pl.col("psi") > 0.1, "out_of_range").rows() == [("b", True, 1), ("a", False, 0)]


def test_hash(program):
    (row,) = program.rows("SELECT gbm_hash(7) AS plain, gbm_hash('a', {seed: 3}) AS seeded")
    assert pl.select(plain=gbm.hash(key=pl.lit(7)), seeded=gbm.hash(pl.lit("a"), seed=3)).to_dicts() == [row]
    assert row == {"plain": 0.6438253160474938, "seeded": 0.8628721016904491}


@pytest.mark.parametrize(
    ("method", "name", "options"),
    [
        ("predict", "poisson", {"offset": "exposure", "raw": True, "n_trees": 2}),
        ("classify", "multiclass", {"unseen": "missing"}),
        ("predict_proba", "multiclass", {}),
        ("predict_interval", "squared_error", {"coverage": 0.5}),
        ("reasons", "binary", {"top": 2, "direction": "up"}),
    ],
)
def test_methods_that_run_no_query(method, name, options):
    model = stored(name)
    expected, call = ROWS.select(getattr(gbm, method)(model, **options)).to_series().to_list(), getattr(model, method)
    expected = [int(label) for label in expected] if method == "classify" else expected
    assert call(rows=ROWS.row(0, named=True), **options) == expected[0]
    assert call(ROWS.to_dicts(), **options).to_list() == call(ROWS, **options).to_list() == expected


def test_arrays_and_unseen_categories():
    model = stored("lightgbm")
    assert model.predict(ROWS.select(model.summary()["features"]).to_numpy()).equals(model.predict(ROWS))
    with pytest.raises(ValueError, match="mauve"):
        stored("binary").predict(ROWS.row(0, named=True) | {"colour": "mauve"}, unseen="error")


def test_charts_and_the_report(tmp_path):
    model = gbm.fit(TRAIN, "dear", ["a", "b"], n_trees=3)
    for chart in [
        model.plot.dependence(frame=TRAIN, feature="a", points=4),
        model.plot.drivers(frame=TRAIN, top=1),
        model.plot.drift(frame=TRAIN, top=1),
        model.plot.thresholds(frame=TRAIN, target="dear", false_negative_cost=2),
        model.plot.lift(frame=TRAIN, target="dear", bins=4),
    ]:
        assert isinstance(chart, altair.TopLevelMixin)
    report = model.report(frame=TRAIN, target="dear", bins=4)
    report.save(path=tmp_path / "report.html")
    assert report._repr_html_() in (tmp_path / "report.html").read_text()
