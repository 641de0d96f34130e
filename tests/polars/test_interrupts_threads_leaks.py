"""Ctrl-C, concurrent threads and memory leaks."""

import gc
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import polars as pl
import psutil
import pytest
from numpy.testing import assert_array_equal

import polars_gbm as gbm
from polars_gbm._fit import _ProgressBar
from tests.polars.tables import FEATURES, generated, predictions

# Training with these options takes hours, so only an interruption ends it.
ENDLESS = {"n_trees": 1_000_000, "learning_rate": 1e-5, "max_leaves": 4}


@contextmanager
def ctrl_c_at_the_first_report():
    """Sends this process a SIGINT once training reports a round, which happens with or without a progress bar."""

    def on_event(frame, event, _):
        if event == "return" and frame.f_code is _ProgressBar.show.__code__:
            sys.setprofile(None)
            sender.start()

    sender = threading.Thread(target=os.kill, args=[os.getpid(), signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.setprofile(on_event)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("progress", [True, False])
def test_ctrl_c_stops_fit_and_a_later_fit_works(table, model, progress):
    with ctrl_c_at_the_first_report():
        gbm.fit(generated(200_000), "y", progress=progress, **ENDLESS)
    assert gbm.fit(table, "y", FEATURES, n_trees=20) == model


def test_the_progress_bar_shows_the_round_and_the_losses(monkeypatch):
    class Terminal:
        text = ""

        def isatty(self):
            return True

        def flush(self):
            pass

        def write(self, text):
            self.text += text
            if "validation" in text:
                raise KeyboardInterrupt

    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    with pytest.raises(KeyboardInterrupt):
        gbm.fit(generated(200_000), "y", validation=pl.col("shop") == 0, **ENDLESS)
    assert "training" in terminal.text
    assert "/1000000" in terminal.text


def test_fit_is_silent_outside_a_terminal(capfd):
    with ctrl_c_at_the_first_report():
        gbm.fit(generated(200_000), "y", **ENDLESS)
    assert capfd.readouterr() == ("", "")


def test_concurrent_threads_give_the_same_results_as_one(table):
    def work(seed):
        model = gbm.fit(table, "y", n_trees=10, row_sample=0.5, seed=seed % 8)
        grouped = gbm.predict(gbm.train("y", FEATURES, n_trees=5, seed=seed % 8), FEATURES).over("shop")
        return model, predictions(model, table), table.select(grouped)

    expected = [work(seed) for seed in range(8)]
    with ThreadPoolExecutor(16) as pool:
        for seed, (model, predicted, grouped) in enumerate(pool.map(work, range(64))):
            assert model == expected[seed % 8][0]
            assert_array_equal(predicted, expected[seed % 8][1])
            assert grouped.equals(expected[seed % 8][2])


def test_a_reader_never_sees_a_partly_saved_model(table, model, tmp_path):
    models, path = [model, gbm.fit(table, "y", n_trees=200)], tmp_path / "model.parquet"
    model.save(path)

    def save_then_load(turn):
        models[turn % 2].save(path)
        return gbm.Model.load(path)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(save_then_load, range(60))) <= set(models)


def memory_growth(work, times):
    """Returns the bytes of memory that `times` calls of `work` add, after a warm-up for the allocators."""
    sizes = []
    for count in (times // 4, times):
        for _ in range(count):
            work()
        gc.collect()
        sizes.append(psutil.Process().memory_info().rss)
    return sizes[1] - sizes[0]


def test_ten_thousand_plugin_calls_leak_nothing():
    # Each group calls `train` and `predict` once, on separate buffers. Leaking those buffers would add 50 MB.
    rows = generated(200).join(pl.DataFrame({"copy": range(500)}), how="cross")
    fitted = gbm.predict(gbm.train("y", FEATURES, n_trees=2), FEATURES).over("copy")
    assert memory_growth(lambda: rows.select(fitted), 20) < 15e6


def test_fit_and_failed_calls_release_their_rows(model):
    rows = generated(50_000)

    def work():
        fresh = rows.with_columns(pl.col("a", "b", "y") + 1)
        gbm.fit(fresh, "y", n_trees=1)
        with pytest.raises(pl.exceptions.ComputeError):
            fresh.select(gbm.predict(model, ["a", "b", "y"]))

    # Leaking the fresh columns would add 120 MB.
    assert memory_growth(work, 100) < 30e6
