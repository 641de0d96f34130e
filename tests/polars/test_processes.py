"""Forks, thread counts, full disks and missing libraries. Each test runs in a separate interpreter."""

import os
import subprocess
import sys
import textwrap

import polars as pl
import pytest

import polars_gbm as gbm

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these read /proc, or fork")

PREAMBLE = """
import os, signal, sys
import numpy as np
import polars as pl
import polars_gbm as gbm

x = np.random.default_rng(0).normal(size=(40_000, 2))
rows = pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "kind": ["p"] * len(x), "y": x[:, 0]})

def in_child(work):
    sys.stdout.flush()
    if not (child := os.fork()):
        signal.alarm(60)
        try:
            print(work(), flush=True)
        except (RuntimeError, pl.exceptions.ComputeError) as error:
            print(str(error).splitlines()[0], flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, "the child hung"
"""


def run(code, *arguments, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    command = [sys.executable, "-c", PREAMBLE + textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, env=environment, text=True, capture_output=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_a_child_forked_after_loading_scores_and_trains(model, tmp_path):
    model.save(tmp_path / "m.parquet")
    code = """
        model = gbm.Model.load(sys.argv[1])
        model.summary(), model.importance(), gbm.predict(model)
        def work():
            return rows.select(gbm.predict(model)).row(-1), gbm.fit(rows, "y", n_trees=3, threads=1).summary()
        in_child(work)
        print(work())
    """
    child, parent = run(code, tmp_path / "m.parquet")
    assert child == parent


def test_a_child_forked_after_a_query_gets_an_error():
    code = """
        from polars_gbm.sklearn import GBMRegressor
        model, estimator = gbm.fit(rows, "y", n_trees=3), GBMRegressor(n_trees=3, threads=1).fit(x, x[:, 0])
        in_child(lambda: gbm.fit(rows, "y"))
        in_child(lambda: rows.select(gbm.predict(model)))
        in_child(lambda: estimator.predict(x))
        in_child(lambda: model.save("never.parquet"))
        in_child(lambda: model.export("sql"))
        in_child(lambda: model.plot.importance())
        in_child(lambda: (model.summary()["n_trees"], estimator.feature_importances_, model._repr_html_())[0])
    """
    *refused, described = run(code)
    assert ['get_context("spawn")' in line for line in refused] == [True] * 6
    assert described == "3"


def test_an_expression_built_before_the_fork_gets_an_error_in_the_child():
    code = """
        model = gbm.fit(rows, "y", n_trees=3)
        predicted, trained, hashed = gbm.predict(model), gbm.train("y", "a"), gbm.hash("a")
        query = rows.lazy().select(predicted)
        query.collect_schema()
        in_child(lambda: rows.with_columns(predicted))
        in_child(lambda: rows.group_by("kind").agg(trained))
        in_child(lambda: rows.filter(hashed < 0.5))
        in_child(lambda: pl.select(gbm.summary(model)))
        in_child(lambda: query.collect())
        in_child(lambda: query.collect(engine="streaming"))
        in_child(lambda: model.predict(rows.lazy()))
        in_child(lambda: model.explain(x, columns=["a", "b"]))
        print(len(query.collect()))
    """
    *refused, parent = run(code)
    assert ['get_context("spawn")' in line for line in refused] == [True] * 8
    assert parent == "40000"


def test_training_takes_as_many_threads_as_polars():
    code = """
        rows.select(pl.struct("a", "b"), pl.col("b") + 1)
        def others():
            tasks = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
            return [open(f"/proc/self/task/{task}/stat").read() for task in tasks]
        def ours():
            # A new thread has its parent's name until it has run, so wait until all sleep before counting by name.
            while not all(") S " in stat for stat in others()):
                os.sched_yield()
            return sum("(polars-0" in stat or "(python" in stat for stat in others())
        before = ours()
        rows.select(gbm.train("y", ["a", "b"], n_trees=3))
        print(ours() - before)
    """
    assert [run(code, POLARS_MAX_THREADS=count) for count in "15"] == [["1"], ["5"]]


def test_a_failed_write_is_an_os_error_and_keeps_the_old_file(model, tmp_path):
    model.save(tmp_path / "m.parquet")
    code = """
        import resource
        model = gbm.fit(rows, "y", n_trees=20)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        try:
            model.save(sys.argv[1])
        except OSError as error:
            print(error.strerror, gbm.Model.load(sys.argv[1]) != model)
    """
    assert run(code, tmp_path / "m.parquet", PYTHONDONTWRITEBYTECODE="1") == ["File too large True"]
    assert [path.name for path in tmp_path.iterdir()] == ["m.parquet"]


def test_pandas_needs_no_pyarrow():
    code = """
        import pandas as pd
        from polars_gbm.sklearn import GBMRegressor
        step = np.arange(300)
        frame = pd.DataFrame({
            "text": [[None, "p", "q"][n % 3] for n in step],
            "category": pd.Categorical([[None, "r", "s", "t"][n % 4] for n in step]),
            "whole": pd.array([None if n % 7 == 0 else n % 5 for n in step], dtype="Int64"),
            "flag": pd.array([[None, True, False][n % 11 % 3] for n in step], dtype="boolean"),
            "time": pd.to_datetime(step % 13, unit="D").tz_localize("Asia/Tokyo"),
            "number": step % 17 / 2,
        })
        y = step % 3 + step % 4 + step % 5 + step % 11 % 3 + step % 13 + step % 17
        print(GBMRegressor(n_trees=30).fit(frame, y).model_.to_bytes().hex())
    """
    assert run("sys.modules['pyarrow'] = None\n" + textwrap.dedent(code)) == run(code)


def test_disabling_avx512_changes_no_model_and_no_prediction():
    code = """
    import hashlib
    model = gbm.fit(rows, "y", ["a", "b"], n_trees=10)
    print(hashlib.sha256(model.to_bytes() + rows.select(gbm.predict(model)).to_numpy().tobytes()).hexdigest())
    """
    assert run(code, GBM_DISABLE_AVX512="1") == run(code, GBM_DISABLE_AVX512="0")


@pytest.mark.parametrize("variables", [{}, {"POLARS_MAX_THREADS": "2"}])
def test_scoring_a_mapping_starts_no_thread(table, tmp_path, variables):
    rows = table.with_columns(tags=pl.concat_list("kind"))
    gbm.fit(rows, "y", n_trees=40, validation_fraction=0.5).save(tmp_path / "number.parquet")
    gbm.fit(rows, pl.col("y") > 1, n_trees=40).save(tmp_path / "label.parquet")
    code = """
        threads = lambda: len(os.listdir("/proc/self/task"))
        before, row = threads(), {"a": 1.0, "b": None, "kind": "q", "shop": 2, "tags": ["q"]}
        number, label = gbm.Model.load(sys.argv[1] + "/number.parquet"), gbm.Model.load(sys.argv[1] + "/label.parquet")
        def work():
            methods = [number.predict, number.predict_interval, number.reasons, label.classify, label.predict_proba]
            before = threads()
            return [method(row) for method in methods], threads() - before
        print(work())
        print(threads() - before)
        in_child(work)
        many = lambda: number.predict([row] * 20_000)[-1]
        in_child(many)
        print(many())
        rows.select(pl.all().sort())
        in_child(many)
        in_child(work)
    """
    parent, started, child, *many, late_child = run(code, tmp_path, **variables)
    assert started == "0"
    assert parent == child == late_child
    assert parent.endswith(", 0)")
    assert many == [parent[2 : parent.index(",")]] * 3
