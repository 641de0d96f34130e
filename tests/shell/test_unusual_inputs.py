"""The shell warns when a feature differs from training on nearly every scored row."""

import pytest

DIAMONDS = "FROM 'data/diamonds.parquet'"
MODEL = f"(SELECT gbm_train(price, carat, cut, {{n_trees: 20}}) {DIAMONDS})"


@pytest.mark.parametrize("call", [f"avg(gbm_predict({MODEL}, %s))", f"gbm_evaluate({MODEL}, price, %s)"])
def test_one_warning_names_the_feature(shell, call):
    def stderr_lines(features):
        done = shell.run("-c", f"SELECT {call % features} {DIAMONDS}")
        assert done.returncode == 0, done.stderr
        return done.stderr.splitlines()

    (line,) = stderr_lines("{carat: NULL, cut: cut}")
    assert line.startswith("Warning: On nearly every scored row, unlike in training, feature 'carat' is missing.")
    assert stderr_lines("carat, cut") == []
