"""Compares AUC and CPU time on real text with CatBoost and a linear model, and measures memory on a million texts."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import catboost
import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import polars_gbm as gbm

from . import memory
from .sources import RDataset

Split = tuple[pl.DataFrame, pl.DataFrame]


def read(name: str, text: str, y: pl.Expr) -> pl.DataFrame:
    """Return the rows of an R data set that have both a text and a target."""
    return pl.from_pandas(RDataset(name).read()).select(text=text, y=y).drop_nulls()


def split_off_quarter(table: pl.DataFrame) -> Split:
    """Return a random three quarters of the rows, and the remaining quarter."""
    is_test = pl.Series(np.random.default_rng(0).permutation(table.height) < table.height // 4)
    return table.filter(~is_test), table.filter(is_test)


def tables() -> dict[str, Split]:
    """Return each table's training and test rows.

    The targets are whether a food got five stars, a tweet came from an iPhone rather than Android, and a bird strike
    had an effect.
    """
    great, source = pl.col("score") == "great", pl.col("source")
    iphone = pl.when(source.str.contains("iPhone|Android")).then(source.str.contains("iPhone"))
    return {
        "modeldata/training_data": (
            read("modeldata/training_data", "review", great),
            read("modeldata/testing_data", "review", great),
        ),
        "dslabs/trump_tweets": split_off_quarter(read("dslabs/trump_tweets", "text", iphone)),
        "openintro/birds": split_off_quarter(read("openintro/birds", "remarks", pl.col("effect").is_not_null())),
    }


def ours(train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """Predict with this library's defaults."""
    return test.select(gbm.predict(train.select(gbm.train("y", "text")).item())).to_series()


def with_catboost(train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """Predict with CatBoost's defaults."""
    model = catboost.CatBoostClassifier(text_features=["text"], logging_level="Silent", allow_writing_files=False)
    model.fit(train.select("text").to_pandas().astype(object), train["y"].cast(pl.Int8).to_numpy())
    return model.predict_proba(test.select("text").to_pandas().astype(object))[:, 1]


def with_tf_idf(train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """Predict with logistic regression on the TF-IDF of words and word pairs."""
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True), LogisticRegression())
    return model.fit(train["text"].to_list(), train["y"].to_numpy()).decision_function(test["text"].to_list())


CONTENDERS: dict[str, Callable[[pl.DataFrame, pl.DataFrame], Any]] = {
    "gbm": ours,
    "CatBoost": with_catboost,
    "TF-IDF": with_tf_idf,
}


def compare() -> pl.DataFrame:
    """Return each contender's test AUC and CPU seconds on each table."""
    rows = []
    for name, (train, test) in tables().items():
        row: dict[str, Any] = {"table": name, "rows": train.height}
        for contender, predict in CONTENDERS.items():
            start = time.process_time()
            row[contender] = roc_auc_score(test["y"], predict(train, test))
            row[f"{contender} s"] = time.process_time() - start
        rows.append(row)
    return pl.DataFrame(rows)


def generated(rows: int, words: int = 50, vocabulary: int = 100_000) -> pl.DataFrame:
    """Return texts whose words follow Zipf's law, and a target that depends on a tenth of the vocabulary."""
    random, parts = np.random.default_rng(0), []
    names = pl.Series([f"w{np.base_repr(code * 7_919, 36).lower()}" for code in range(vocabulary)])
    effects = random.normal(size=vocabulary) * (random.random(vocabulary) < 0.1)
    for _ in range(rows // 10_000):
        codes = (vocabulary ** random.random((10_000, words))).astype(int) - 1
        texts = names.gather(codes.ravel()).reshape(codes.shape).arr.join(" ")
        parts.append(pl.DataFrame({"text": texts, "y": effects[codes].sum(axis=1) > random.logistic(size=10_000)}))
    return pl.concat(parts)


def measure_million(path: Path) -> pl.DataFrame:
    """Train on the file, and return the time, the peak memory and the model's size. This runs in a new process."""
    table = pl.read_parquet(path)
    memory.reset_peak()
    before, start = memory.megabytes("VmRSS"), time.perf_counter()
    model = table.select(gbm.train("y", "text")).item()
    seconds, peak = time.perf_counter() - start, memory.megabytes("VmHWM") - before
    return pl.DataFrame({"seconds": seconds, "peak MiB above the input": peak, "model KiB": len(model) // 1024})


def million() -> pl.DataFrame:
    """Measure the time and memory of training with no options on a million texts of 50 words. It needs Linux."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        generated(1_000_000).write_parquet(path := Path(folder, "texts.parquet"))
        return pool.submit(measure_million, path).result()
