"""`gbm import`, on models that the real libraries wrote."""

import lightgbm
import numpy as np
import polars as pl
import pytest
import xgboost

PREDICT = "SELECT gbm_predict((SELECT model FROM 'm.parquet'), t.*{}) AS p FROM 't.parquet' t ORDER BY id"


@pytest.fixture
def rows(shell):
    x = np.random.default_rng(0).integers(0, 3, size=(300, 2)).astype(float)
    table = pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "c": np.array(["low", "mid", "high"])[x[:, 1].astype(int)]})
    table.with_row_index("id").write_parquet(shell.folder / "t.parquet")
    return x, x[:, 0] + (x[:, 1] == 1) > 1


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
def test_xgboost(shell, rows, name):
    source = xgboost.XGBRegressor(n_estimators=5).fit(*rows)
    source.save_model(shell.folder / name)
    assert shell.run("import", name, "m.parquet", "--features", "a,b").returncode == 0
    assert [row["p"] for row in shell.rows(PREDICT.format(""))] == pytest.approx(source.predict(rows[0]), abs=1e-5)


def test_lightgbm_with_labels_and_categories(shell, rows):
    source = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(*rows, categorical_feature=[1]), 5)
    source.save_model(shell.folder / "model.txt")
    names = ["--features", "a,c", "--labels", "no,yes", "--categories", '{"c": ["low", "mid", "high"]}']
    assert shell.run("import", "model.txt", "m.parquet", *names).returncode == 0
    predicted = shell.rows(PREDICT.format(", {label: 'yes'}"))
    assert [row["p"] for row in predicted] == pytest.approx(source.predict(rows[0]), abs=1e-6)


def test_a_failure_names_the_file_and_keeps_the_output(shell):
    (shell.folder / "notes.txt").write_text("not a model")
    (shell.folder / "m.parquet").write_text("kept")
    assert "notes.txt" in shell.error("import", "notes.txt", "m.parquet")
    assert "absent.txt" in shell.error("import", "absent.txt", "m.parquet")
    assert (shell.folder / "m.parquet").read_text() == "kept"
