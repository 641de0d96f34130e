"""Compares the call with no options with each peer's default, in time, loss and the size of the model."""

import pickle
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os import cpu_count
from typing import Any

import catboost
import lightgbm
import numpy as np
import polars as pl
import xgboost
from tqdm import tqdm

import polars_gbm as gbm

from .accuracy import EFFORTS, loss_on, random_split
from .defaults import predict_ours, to_pandas_split, train_ours
from .tables import Table
from .timing import interleaved
from .workloads import generated

#: Smaller tables are left out.
MIN_ROWS = 2_000
#: Every figure is divided by this contender's.
BASELINE = "LightGBM"


class Ours:
    """This library, on a Polars frame."""

    def __init__(self, table: Table, train: pl.DataFrame, test: pl.DataFrame, **options: Any) -> None:
        self.table, self.rows, self.test, self.options = table, train, test, options

    def train(self) -> None:
        """Train a model."""
        self.model = train_ours(self.table, self.rows, **self.options)

    def score(self) -> Any:
        """Predict the test rows in one call."""
        predict = gbm.predict_proba if self.table.objective == "log_loss" else gbm.predict
        return self.test.select(predict(self.model))

    def predictions(self) -> Any:
        """Return the predictions for the test rows, with a column for each label."""
        return predict_ours(self.model, self.table, self.rows, self.test)

    def size(self) -> int:
        """Return the bytes of the stored model."""
        return len(bytes(self.model))


class Peer:
    """A peer's scikit-learn estimator, on pandas frames that are prepared before the timing starts."""

    def __init__(self, table: Table, train: pl.DataFrame, test: pl.DataFrame, name: str) -> None:
        self.is_classifier, is_poisson = table.objective == "log_loss", table.objective == "poisson"
        self.x, self.y, self.test, texts = to_pandas_split(table, train, test, "" if name == "CatBoost" else None)
        classes: dict[str, tuple[Any, Any]] = {
            "LightGBM": (lightgbm.LGBMRegressor, lightgbm.LGBMClassifier),
            "XGBoost": (xgboost.XGBRegressor, xgboost.XGBClassifier),
            "CatBoost": (catboost.CatBoostRegressor, catboost.CatBoostClassifier),
        }
        settings: dict[str, dict[str, Any]] = {
            "LightGBM": {"verbose": -1},
            "XGBoost": {"enable_categorical": True},
            "CatBoost": {"cat_features": texts, "logging_level": "Silent", "allow_writing_files": False},
        }
        poisson = {"LightGBM": "poisson", "XGBoost": "count:poisson", "CatBoost": "Poisson"}
        objective = {"objective": poisson[name]} if is_poisson else {}
        self.new_model = partial(classes[name][self.is_classifier], **settings[name], **objective)

    def train(self) -> None:
        """Train a model."""
        self.model = self.new_model().fit(self.x, self.y)

    def score(self) -> Any:
        """Predict the test rows."""
        return self.model.predict_proba(self.test) if self.is_classifier else self.model.predict(self.test)

    predictions = score

    def size(self) -> int:
        """Return the bytes of the pickled model."""
        return len(pickle.dumps(self.model))


CONTENDERS: dict[str, Callable[[Table, pl.DataFrame, pl.DataFrame], Ours | Peer]] = {
    **{f"gbm, {effort}": partial(Ours, effort=effort) for effort in EFFORTS},
    **{name: partial(Peer, name=name) for name in ("LightGBM", "XGBoost", "CatBoost")},
}


def measure(tables: list[Table], repeats: int, skipped: Collection[str]) -> pl.DataFrame:
    """Return each contender's loss, seconds and megabytes on each table. All but the megabytes are also relative."""
    rows = []
    for table in tqdm(tables, leave=False):
        frame = table.load()
        if frame.height < MIN_ROWS:
            continue
        train, test = random_split(frame, 0)
        contenders = {name: create(table, train, test) for name, create in CONTENDERS.items() if name not in skipped}
        training = interleaved({name: one.train for name, one in contenders.items()}, repeats, [BASELINE])
        scoring = interleaved({name: one.score for name, one in contenders.items()}, repeats)
        for name, contender in contenders.items():
            loss = loss_on(table, train, test, contender.predictions())
            figures = {"loss": loss, "train": training[name], "score": scoring[name], "MB": contender.size() / 1e6}
            rows.append({"table": table.name, "rows": train.height, "contender": name, **figures})
    figures_of_baseline = pl.col("loss", "train", "score").filter(contender=BASELINE).first().over("table")
    results = pl.DataFrame(rows).with_columns(seconds="train")
    return results.with_columns(pl.col("loss", "train", "score") / figures_of_baseline)


def summarise(results: pl.DataFrame) -> pl.DataFrame:
    """Return each contender's geometric means over the tables, and its worst figures."""
    return results.group_by("contender", maintain_order=True).agg(
        pl.col("loss", "train", "score").log().mean().exp(),
        pl.col("loss", "train", "score", "MB").max().name.prefix("worst "),
        pl.col("MB").median().alias("median MB"),
    )


def small_groups(repeats: int) -> pl.DataFrame:
    """Time a model for each of 300 groups of 300 rows. LightGBM trains one group on each core."""

    def table(seed: int) -> pl.DataFrame:
        return generated(90_000, 8, seed).with_columns(group=np.arange(90_000) % 300)

    train, test = table(0), table(1)
    models: dict[str, Any] = {}
    features = [name for name in train.columns if name not in ("y", "group")]
    parts = [(part[features].to_numpy(), part["y"].to_numpy()) for part in train.partition_by("group")]

    def train_ours_by_group() -> None:
        models["gbm"] = train.group_by("group").agg(model=gbm.train("y", features))

    def train_lightgbm(part: tuple[Any, Any]) -> Any:
        return lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, lightgbm.Dataset(*part))

    def train_lightgbm_by_group() -> None:
        with ThreadPoolExecutor(cpu_count()) as pool:
            models["LightGBM"] = list(pool.map(train_lightgbm, parts))

    seconds = interleaved({"gbm": train_ours_by_group, "LightGBM": train_lightgbm_by_group}, repeats)
    test = test.sort("group")
    test_parts = (part[features].to_numpy() for part in test.partition_by("group"))
    probabilities: dict[str, Any] = {
        "gbm": test.join(models["gbm"], "group", maintain_order="left").select(gbm.predict("model", features)),
        "LightGBM": np.concatenate([model.predict(x) for model, x in zip(models["LightGBM"], test_parts, strict=True)]),
    }
    rows = []
    for name, values in probabilities.items():
        probability = np.ravel(values)
        loss = -np.log(np.where(test["y"], probability, 1 - probability)).mean()
        rows.append({"contender": name, "seconds": seconds[name], "x": seconds[BASELINE] / seconds[name], "loss": loss})
    return pl.DataFrame(rows)
