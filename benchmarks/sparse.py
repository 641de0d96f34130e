"""Trains on a wide sparse matrix with no options, against LightGBM's default."""

import multiprocessing
import threading
import time

import lightgbm
import numpy as np
import polars as pl
import psutil
from scipy import sparse

from polars_gbm.sklearn import GBMRegressor

ROWS, COLUMNS, VALUES_PER_ROW = 100_000, 50_000, 50
TEST_ROWS = 20_000
CONTENDERS = {"gbm": GBMRegressor, "LightGBM": lambda: lightgbm.LGBMRegressor(verbose=-1)}


def measure(contender: str, spread: str) -> dict[str, str | float]:
    """Train on columns whose frequencies are `even`, or fall as those of `words` do. Run it in a new process."""
    random, n_rows = np.random.default_rng(0), ROWS + TEST_ROWS
    uniform = random.random(n_rows * VALUES_PER_ROW)
    columns = (COLUMNS * uniform if spread == "even" else COLUMNS**uniform - 1).astype("int32")
    starts = np.arange(n_rows + 1, dtype="int32") * VALUES_PER_ROW
    x = sparse.csr_array((random.random(len(columns)), columns, starts), (n_rows, COLUMNS))
    x.sum_duplicates()
    y = x @ (random.normal(size=COLUMNS) * (random.random(COLUMNS) < 0.1)) + random.normal(size=n_rows) / 2
    train, model = x[:ROWS], CONTENDERS[contender]()

    process, start = psutil.Process(), time.perf_counter()
    before = peak = process.memory_info().rss
    training = threading.Thread(target=model.fit, args=(train, y[:ROWS]))
    training.start()
    while training.is_alive():
        peak = max(peak, process.memory_info().rss)
        training.join(0.01)
    seconds, rmse = time.perf_counter() - start, np.sqrt(np.mean((model.predict(x[ROWS:]) - y[ROWS:]) ** 2))
    return {"columns": spread, "contender": contender, "seconds": seconds, "MiB": (peak - before) / 2**20, "RMSE": rmse}


def compare() -> pl.DataFrame:
    """Return the seconds, the peak memory beyond the matrix, and the test error of each contender."""
    cases = [(contender, spread) for spread in ("even", "words") for contender in CONTENDERS]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        return pl.DataFrame(pool.starmap(measure, cases, chunksize=1))
