"""The charts, rendered as Vega-Lite renders them, and the shap package's plots."""

from datetime import date
from xml.etree import ElementTree

import matplotlib
import polars as pl
import pytest
import shap
import vl_convert
from matplotlib import pyplot

import polars_gbm as gbm
from tests.polars.tables import FEATURES, predictions

matplotlib.use("agg")

# Vega-Lite reads dots, brackets, colons and quotes in a field's name as syntax.
NAME = "a.b[0]:<i>'\""


def texts(chart):
    picture = ElementTree.fromstring(vl_convert.vegalite_to_svg(chart.to_dict()))
    return [node.text for node in picture.iter() if node.tag.endswith("text") and node.text]


def records(chart):
    [values] = chart.to_dict()["datasets"].values()
    return pl.DataFrame(values, infer_schema_length=None)


@pytest.fixture(scope="module")
def odd(table):
    rows = table.rename({"a": NAME}).with_columns(
        b=pl.when(pl.col("b") > -1).then("b"),
        day=pl.lit(date(2024, 1, 1)) + pl.duration(days=pl.col("shop")),
        wait=pl.duration(hours=pl.col("shop")),
        hour=pl.time(pl.col("shop")),
        flag=pl.col("shop") > 0,
    )
    return rows, gbm.fit(rows, "y", n_trees=30, validation_fraction=0.2, categorical=["shop"])


def test_every_chart_renders_with_names_as_text(odd):
    rows, model = odd
    assert {"train", "validation"} <= set(texts(model.plot.learning_curve()))
    assert NAME in texts(model.plot.importance())
    assert NAME in texts(model.plot.shap_summary(rows))
    assert any(text.startswith(f"{NAME} = ") for text in texts(model.plot.waterfall(rows)))
    for feature in model.summary()["features"]:
        assert feature in texts(model.plot.partial_dependence(rows, feature))


def test_partial_dependence_is_the_mean_prediction(table, model):
    rows = table[:200]
    for feature in ("a", "kind"):
        for value, mean in records(model.plot.partial_dependence(rows, feature)).select("value", "mean").iter_rows():
            assert mean == pytest.approx(predictions(model, rows.with_columns(pl.lit(value).alias(feature))).mean())


def test_a_waterfall_ends_at_the_rows_score(table, model):
    steps = records(model.plot.waterfall(table, 7, top=1))
    assert steps["step"][-1] == "2 more"
    assert steps["end"][-1] == pytest.approx(predictions(model, table)[7])


def test_a_long_history_is_drawn(table):
    assert len(records(gbm.fit(table[:50], "y", n_trees=5001).plot.learning_curve())) == 5001


def test_the_shap_package_draws_explanations(table, model):
    rows = table.select(FEATURES)[:100]
    values = model.explain(rows)
    shap.summary_plot(values.to_numpy(), rows.to_pandas(), show=False)
    assert [label.get_text() for label in pyplot.gca().get_yticklabels()] == FEATURES[::-1]
    pyplot.close("all")

    baseline = rows.select(gbm.explain(model).struct.field("baseline")).to_series()
    explanation = shap.Explanation(
        values.to_numpy(), baseline.to_numpy(), rows.to_numpy(), feature_names=values.columns
    )
    for draw, argument in [(shap.plots.beeswarm, explanation), (shap.plots.waterfall, explanation[0])]:
        draw(argument, show=False)
        assert any("kind" in label.get_text() for axes in pyplot.gcf().axes for label in axes.get_yticklabels())
        pyplot.close("all")
