"""`fit` and `Model`."""

import copy
import json
import os
import pickle
import re
from html import unescape
from html.parser import HTMLParser

import duckdb
import lightgbm
import numpy as np
import polars as pl
import pytest
import xgboost

import polars_gbm as gbm
from tests.polars.tables import FEATURES, predictions


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame.lazy,
        pl.DataFrame.to_arrow,
        lambda table: table.to_arrow().to_reader(max_chunksize=100),
        lambda table: table.to_pandas().sample(frac=1, random_state=0).astype({"kind": "category"}),
        lambda table: duckdb.from_arrow(table.to_arrow()),
    ],
    ids=["lazy", "pyarrow", "stream", "pandas", "duckdb"],
)
def test_fit_takes_any_table(table, model, convert):
    assert gbm.fit(convert(table.drop("shop")), "y", n_trees=20) == model


def test_fit_refuses_a_non_table_and_a_table_without_usable_rows(table):
    with pytest.raises(TypeError, match="ndarray"):
        gbm.fit(np.zeros((3, 2)), "y")
    for rows in (table.clear(), table.clear(5)):
        with pytest.raises(ValueError, match="usable"):
            gbm.fit(rows, "y")


def test_fit_refuses_no_features_and_a_name_with_a_nul_character(table):
    with pytest.raises(ValueError, match="no column is left"):
        gbm.fit(table.select("y"), "y")
    with pytest.raises(ValueError, match="NUL"):
        gbm.fit(table.rename({"a": "a\0"}), "y")


def test_model_methods_raise_the_core_error_without_polars_context(table, model):
    with pytest.raises(ValueError, match=r"^option 'label' is for classifiers[^\n]*$"):
        model.explain(table, label="x")


def test_saving_pickling_and_bytes_change_nothing(model, tmp_path):
    path = tmp_path / "model [1]*.parquet"
    model.save(path)
    assert pl.read_parquet(path, glob=False).to_dicts() == [{"model": model.to_bytes()}]
    copies = [gbm.Model.load(path), pickle.loads(pickle.dumps(model)), copy.deepcopy(model), gbm.Model(bytes(model))]
    assert set(copies) == {model} == {gbm.Model(bytearray(bytes(model)))}
    assert b"_model" not in pickle.dumps(model).replace(model.to_bytes(), b"")


def test_a_failed_save_leaves_the_old_file(table, model, tmp_path, monkeypatch):
    def fill_the_disk(self, file, **options):
        file.write(b"PAR1 half a model")
        raise OSError("no space left")

    model.save(tmp_path / "model")
    monkeypatch.setattr(pl.DataFrame, "write_parquet", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        gbm.fit(table, "y", n_trees=1).save(tmp_path / "model")
    assert os.listdir(tmp_path) == ["model"]
    assert gbm.Model.load(tmp_path / "model") == model


def test_save_follows_a_symlink_and_keeps_the_permissions(model, tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    model.save(tmp_path / "link")
    assert gbm.Model.load(tmp_path / "real") == model
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_load_says_what_is_wrong_with_a_file(model, tmp_path):
    path, data = tmp_path / "file", model.to_bytes()
    for column, message in [([data, data], "several"), ([None], "no model"), ([], "no model"), ([data[:-1]], "model")]:
        pl.DataFrame({"model": column}, schema={"model": pl.Binary}).write_parquet(path)
        with pytest.raises(ValueError, match=message):
            gbm.Model.load(path)
    pl.DataFrame({"m": [data]}).write_parquet(path)
    with pytest.raises(ValueError, match="named 'model'"):
        gbm.Model.load(path)
    path.write_text("tree\nversion=v4\n")
    with pytest.raises(ValueError, match="from_lightgbm"):
        gbm.Model.load(path)


def test_damaged_bytes_are_refused(model):
    data = model.to_bytes()
    for index in range(0, len(data), 97):
        for damaged in (data[:index], data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]):
            with pytest.raises(ValueError, match="model"):
                gbm.Model(damaged)
    with pytest.raises(TypeError, match="no usable row"):
        gbm.Model(None)


def test_summary_history_importance_and_repr_agree(model):
    summary = model.summary()
    assert (summary["objective"], summary["n_trees"], summary["rows"]) == ("squared_error", 20, 1200)
    assert summary["features"] == FEATURES
    assert model.history()["train_loss"][-1] == summary["train_loss"]
    assert model.importance()["feature"].to_list() == FEATURES
    assert model.importance()["splits"].sum() == model.trees()["feature"].count()
    assert repr(model) == "<gbm model: squared_error, 20 rounds, 3 features>"


def test_explain_has_a_column_per_feature_in_the_order_of_the_frame(table, model):
    rows = table.select("kind", "y", "b", "a")
    explained = model.explain(rows)
    assert explained.columns == ["kind", "b", "a"]
    as_struct = rows.select(gbm.explain(model).struct.unnest())
    assert explained.row(5, named=True) == dict(as_struct["contributions"][5].struct.unnest().iter_rows())
    assert (explained.sum_horizontal() + as_struct["baseline"]).to_numpy() == pytest.approx(predictions(model, rows))
    assert model.explain(rows.clear()).schema == explained.schema
    computed = model.explain(rows.rename({"a": "z"}), ["kind", "b", pl.col("z").alias("a")])
    assert computed.equals(explained)


def test_the_notebook_report_escapes_html_in_names(table):
    name, label = "<img src=x onerror=alert(1)>", '</td><script>"&amp;'
    rows = table.select(pl.col("a").alias(name), y=pl.when(pl.col("y") > 1).then(pl.lit(label)).otherwise(pl.lit("b")))
    tags, texts = set(), []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(gbm.fit(rows, "y", n_trees=3, monotone={name: -1})._repr_html_())
    assert not tags & {"img", "script"}
    assert name in texts
    assert f"{label}, b" in texts


def test_the_notebook_display_says_how_good_the_model_is_and_on_which_rows(table, model):
    name = "No. <b>"
    validated = gbm.fit(table.with_row_index(name), "y", time=name, effort="fast")
    summary, page = validated.summary(), validated._repr_html_()
    title, sentence = re.search(r"<strong>(.*?)</strong><p>(.*?)</p>", page).groups()
    assert title == f"gbm model: squared_error, {summary['n_trees']} rounds, 4 features"
    assert repr(validated) == f"<{title}. {unescape(sentence)}>"
    assert "<b>" not in page
    facts = dict(re.findall(r"<th[^>]*>([^<]*)</th><td[^>]*>([^<]*)</td>", page))
    assert unescape(facts["holdout"]) == summary["holdout"]
    assert float(facts["baseline loss"]) == pytest.approx(summary["baseline_loss"], rel=1e-5)
    # A model that was not validated has nothing to say.
    assert not re.search("<p>|baseline loss|None", model._repr_html_())


@pytest.mark.parametrize("form", ["wrapper", "booster", "file", "file name", "bytes"])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_each_form_of_another_librarys_model_is_imported(table, library, form, tmp_path):
    x, y = table.select("a", "b").to_pandas(), (table["y"] > 1).cast(int).to_numpy()
    if library == "lightgbm":
        wrapper = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(x, y)
        booster, convert = wrapper.booster_, gbm.Model.from_lightgbm
    else:
        wrapper = xgboost.XGBClassifier(n_estimators=5, n_jobs=1).fit(x, y)
        booster, convert = wrapper.get_booster(), gbm.Model.from_xgboost
    booster.save_model(path := tmp_path / "model.json")
    sources = {"wrapper": wrapper, "booster": booster, "file": path, "file name": str(path), "bytes": path.read_bytes()}
    model = convert(sources[form])
    assert predictions(model, table) == pytest.approx(wrapper.predict_proba(x)[:, 1], abs=1e-5)
    assert "log_loss" in model._repr_html_()


def test_an_xgboost_wrapper_with_a_custom_missing_value_is_refused(table):
    wrapper = xgboost.XGBRegressor(n_estimators=1, missing=-999, n_jobs=1).fit(table.select("a"), table["y"])
    with pytest.raises(ValueError, match="-999"):
        gbm.Model.from_xgboost(wrapper)


def test_an_early_stopped_xgboost_wrapper_keeps_its_best_rounds(table):
    x, y = table.select("a", "b").to_pandas(), table["y"].to_numpy()
    wrapper = xgboost.XGBRegressor(early_stopping_rounds=5, n_jobs=1)
    wrapper.fit(x[:600], y[:600], eval_set=[(x[600:], y[600:])], verbose=False)
    model = gbm.Model.from_xgboost(wrapper)
    assert model.summary()["n_trees"] < wrapper.get_booster().num_boosted_rounds()
    assert predictions(model, table) == pytest.approx(wrapper.predict(x), abs=1e-5)


def test_load_raises_the_usual_os_errors(tmp_path):
    with pytest.raises(FileNotFoundError):
        gbm.Model.load(tmp_path / "absent.parquet")
    with pytest.raises(IsADirectoryError):
        gbm.Model.load(tmp_path)


def test_the_descriptive_methods_match_the_expressions(model):
    summary = pl.select(gbm.summary(model)).item()
    assert model.summary() == summary | {"options": json.loads(summary["options"])}
    for name in ["history", "importance", "trees"]:
        assert getattr(model, name)().equals(pl.select(getattr(gbm, name)(model)).item().struct.unnest())


def test_probabilities_evaluate_and_drift_give_the_tables_of_their_functions(table):
    model = gbm.fit(table, "kind", ["a", "b"], n_trees=3)
    labels = model.summary()["labels"]
    assert model.probabilities(table).equals(
        table.select(gbm.predict(model, label=label).alias(label) for label in labels)
    )
    assert model.evaluate(table).equals(table.select(gbm.evaluate(model, "kind").explode().struct.unnest()))
    assert model.drift(table.to_pandas()).equals(table.select(gbm.drift(model).explode().struct.unnest()))


def test_one_row_of_an_array_gets_the_prediction_of_its_batch(table):
    model, array = gbm.fit(table, "y", ["a", "b"], n_trees=9), table["b", "a"].to_numpy()[:20]
    for rows in (array, array.astype("float32")):
        singles = [model.predict(row[None], columns=["b", "a"]) for row in rows]
        assert pl.concat(singles).equals(model.predict(rows, columns=["b", "a"]), check_names=True)
    with pytest.raises(ValueError, match="twice"):
        model.predict(array[:1], columns=["a", "a"])
