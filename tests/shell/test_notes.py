"""Training notes are printed to standard error, once for each kind of note."""

import pytest

DIAMONDS = "FROM 'data/diamonds.parquet' d"


def stderr_lines(shell, sql):
    done = shell.run("-c", sql)
    assert done.returncode == 0, done.stderr
    return done.stderr.splitlines()


@pytest.mark.parametrize("statement", ["{}", "CREATE TABLE m AS {}", "COPY ({}) TO 'm.parquet'", "SELECT ({}) IS NULL"])
def test_a_new_models_notes_are_printed(shell, statement):
    train = f"SELECT gbm_train(price, carat, {{n_trees: 3, early_stopping: 5}}) {DIAMONDS}"
    (line,) = stderr_lines(shell, statement.format(train))
    assert line.startswith("Note: The limit of 3 rounds")


def test_a_model_without_notes_and_a_loaded_model_print_nothing(shell):
    assert stderr_lines(shell, f"SELECT gbm_train(price, carat, cut) {DIAMONDS}") == []
    assert stderr_lines(shell, "COPY (SELECT gbm_train(value, {x: 1}) AS model FROM range(99)) TO 'm.parquet'") != []
    assert stderr_lines(shell, "SELECT model, gbm_predict(model, {x: 1}) FROM 'm.parquet'") == []


def test_a_thousand_groups_give_a_line_for_each_kind(shell):
    features = "{x: CASE WHEN value % 1000 < 10 THEN 0 ELSE value END}"
    options = "{n_trees: 2 + value % 1000 % 3, early_stopping: 5}"
    lines = stderr_lines(
        shell, f"SELECT gbm_train(value, {features}, {options}) FROM range(100000) GROUP BY value % 1000"
    )
    assert len(lines) == 2
    assert lines[0].startswith("Note, on 10 models: No split was possible")
    assert " models: The limit of 2 rounds" in lines[1]


def test_a_computed_feature_named_as_its_input_column_is_refused(shell):
    train = "CREATE TABLE m AS SELECT gbm_train(price, {%s}, {n_trees: 2}) " + DIAMONDS
    assert "the computed feature 'carat'" in shell.error("-c", train % "carat: ln(carat)")
    assert stderr_lines(shell, train % "size: ln(carat), carat: carat::DOUBLE, x: y") == []


def test_the_warning_on_unusual_inputs_considers_the_whole_query(shell):
    train = f"CREATE TABLE m AS SELECT gbm_train(price, carat, {{n_trees: 2}}) AS model {DIAMONDS};"
    score = "SELECT max(gbm_predict((SELECT model FROM m), {carat: nullif(value >= %d, false)::INT})) FROM range(40000)"
    assert stderr_lines(shell, train + score % 20_000) == []
    (line,) = stderr_lines(shell, train + score % 40_000)
    assert line.startswith("Warning:")
    assert "carat" in line
