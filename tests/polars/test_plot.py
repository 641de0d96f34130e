"""The charts, rendered with Vega-Lite, and the shap package's plots of our explanations."""

import base64
import re
from datetime import date
from pathlib import Path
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
def mixed_types(table):
    """Returns rows with features of many types, one of them named `NAME`, and a model trained on them."""
    rows = table.rename({"a": NAME}).with_columns(
        b=pl.when(pl.col("b") > -1).then("b"),
        day=pl.lit(date(2024, 1, 1)) + pl.duration(days=pl.col("shop")),
        wait=pl.duration(hours=pl.col("shop")),
        hour=pl.time(pl.col("shop")),
        flag=pl.col("shop") > 0,
    )
    return rows, gbm.fit(rows, "y", n_trees=30, validation_fraction=0.2, categorical=["shop"])


def test_every_chart_renders_with_names_as_text(mixed_types):
    rows, model = mixed_types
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


def test_drivers_drift_lift_and_dependence_render_with_names_as_text(mixed_types):
    rows, model = mixed_types
    assert NAME in texts(model.plot.drivers(rows))
    assert {NAME, "unseen"} <= set(texts(model.plot.drift(rows.with_columns(pl.col("kind").str.to_uppercase()))))
    assert {"Lift", "Gains", "Calibration"} <= set(texts(model.plot.lift(rows, "y", bins=5, n_trees=9)))
    for feature in model.summary()["features"]:
        shown = texts(model.plot.dependence(rows, feature))
        assert feature in shown
        assert ("missing" in shown) == (feature == "b")


def test_the_chart_of_thresholds_marks_the_cheapest(table):
    rows = table.with_columns(size=pl.when(pl.col("y") > 2).then(pl.lit("big")).otherwise(pl.lit("small")))
    model, options = gbm.fit(rows, "size", FEATURES, n_trees=10), {"label": "big", "false_negative_cost": 4}
    thresholds = rows.select(gbm.thresholds("size", gbm.predict(model, label="big"), **options)).item().struct.unnest()
    best = thresholds.sort("cost").row(0, named=True)
    title = f"Cost: {best['cost']:g}, cheapest at {best['threshold']:.4g}"
    assert title in texts(model.plot.thresholds(rows, "size", **options))
    assert "Cost: 0, cheapest to flag no row" in texts(
        model.plot.thresholds(rows.filter(size="small"), "size", **options)
    )
    with pytest.raises(ValueError, match="Did you mean 'points'"):
        model.plot.thresholds(rows, "size", label="big", pionts=3)


def test_drift_is_drawn_for_a_model_without_stored_distributions():
    folder = Path(__file__).parents[1] / "models/v1"
    assert "colour" in texts(
        gbm.Model.load(folder / "huber.parquet").plot.drift(pl.read_parquet(folder / "rows.parquet"))
    )


def test_the_report_has_its_charts_and_is_saved(mixed_types, tmp_path):
    rows = mixed_types[0].with_columns(tags=pl.concat_list("kind", "flag"), high=pl.col("y") > 1).drop("y", "kind")
    model = gbm.fit(rows, "high", n_trees=10)

    def pictures(page):
        images = re.findall(r'<img alt="(\w+)"[^>]*base64,([^"]+)">', page)
        return {title: "".join(ElementTree.fromstring(base64.b64decode(data)).itertext()) for title, data in images}

    report = model.report(rows, "high", false_negative_cost=3, bins=4)
    report.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.endswith(report._repr_html_())
    assert list(pictures(page)) == ["Thresholds", "Lift", "Drivers", "Dependence", "Drift"]
    assert NAME in pictures(page)["Drivers"]
    assert NAME not in page
    assert list(pictures(model.report(rows)._repr_html_())) == ["Drivers", "Dependence", "Drift"]
    with pytest.raises(ValueError, match="unknown option 'bin'"):
        model.report(rows, "high", bin=4)


MARKUP_STRINGS = ["</script><script>alert(1)</script>", "<!--<SCRIPT>", "tab\x0b\x1b\uffff\u2028", 'back\\"+x+"\\x0b\\']


@pytest.mark.parametrize("text", MARKUP_STRINGS, ids=ascii)
def test_names_and_categories_are_escaped_in_charts(table, text):
    rows = table.select("a", "y", pl.col("kind").replace("r", text).alias(text))
    model = gbm.fit(rows, "y", n_trees=10)
    series = pl.DataFrame({f"t{text}": range(30), f"v{text}": range(30), "shop": text})
    plot, row = model.plot, rows[text].index_of(text)
    charts = [
        plot.importance(),
        plot.drivers(rows),
        plot.drift(rows),
        plot.shap_summary(rows),
        plot.waterfall(rows, row),
    ]
    charts += [plot.dependence(rows, text), plot.partial_dependence(rows, text), plot.importance() | plot.drivers(rows)]
    charts += [gbm.plot_forecast(series, f"v{text}", f"t{text}", series="shop", horizon=2)]
    charts += [gbm.plot_anomalies(series, f"v{text}", f"t{text}", series="shop")]
    baseline_tags = re.findall("<[/!]?(?:script|--)", plot.learning_curve().to_html())
    visible = text.translate({0x0B: "␋", 0x1B: "␛", 0xFFFF: "\ufffd", 0x2028: "\ufffd"})
    for chart in charts:
        assert re.findall("<[/!]?(?:script|--)", chart.to_html(), re.IGNORECASE) == baseline_tags
        assert any(visible[:8] in shown.replace("\N{WORD JOINER}", "") for shown in texts(chart))
        assert vl_convert.vegalite_to_png(chart.to_dict()).startswith(b"\x89PNG")
    assert "<script" not in model.report(rows, "y")._repr_html_().lower()


def test_the_report_opens_with_the_validation_loss(table):
    page = gbm.fit(table, "y", ["a", "b"], effort="fast").report(table)._repr_html_()
    assert re.search(r"2 features</strong><p>Its RMSE on [^<]* for a constant\.</p><p>The model", page)
    assert "Training was validated on" in page


def test_the_report_ranks_features_by_shap_and_summarises_the_model(table):
    # The rare flag has most of the gain, but changes few rows' predictions.
    rows = table.with_columns(rare=pl.int_range(pl.len()) % 400 == 0)
    rows = rows.with_columns(price=pl.col("y") + 100 * pl.col("rare")).drop("y")
    model = gbm.fit(rows, "price", n_trees=60, min_leaf_rows=1)
    by_shap = model.explain(rows).select(pl.all().abs().mean()).unpivot().sort("value", descending=True)["variable"]
    assert model.importance()["feature"][0] == "rare" != by_shap[0]
    page = model.report(rows, "price")._repr_html_()
    assert re.findall(r"<tr><td[^>]*>(\w+)</td>", page.split("</table>")[0]) == by_shap.to_list()
    error = (model.predict(rows) - rows["price"]).abs().mean()
    assert f"The model predicts price. Its predictions depend most on {by_shap[0]}, {by_shap[1]} and" in page
    assert f"On these 1,200 rows it is off by {error:.4g} on average" in page
