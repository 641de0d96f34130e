"""`gbm export`."""

import polars as pl
import pytest

import polars_gbm as gbm


@pytest.fixture
def model(shell):
    model = gbm.fit(pl.DataFrame({"x": range(100), "y": range(100)}), "y", n_trees=3)
    model.save(shell.folder / "m.parquet")
    return model


def test_the_file_is_the_one_that_python_gives(shell, model):
    assert shell.run("export", "m.parquet", "m.onnx").returncode == 0
    assert (shell.folder / "m.onnx").read_bytes() == model.export("onnx")


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("m.parquet", "old.txt", "must end with .onnx"),
        ("two.parquet", "old.onnx", "several models"),
        ("no.parquet", "old.onnx", "no.parquet"),
    ],
)
def test_a_failure_names_its_cause_and_keeps_the_old_file(shell, model, source, target, message):
    pl.DataFrame({"model": [model.to_bytes()] * 2}).write_parquet(shell.folder / "two.parquet")
    (shell.folder / target).write_text("old")
    result = shell.run("export", source, target)
    assert result.returncode != 0
    assert message in result.stderr
    assert (shell.folder / target).read_text() == "old"
