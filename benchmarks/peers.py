"""The other boosters, each called in its fastest ordinary way, from a Polars frame."""

import os
import tempfile
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import bonsai
import catboost
import hessboost
import lightgbm
import lignum
import numpy as np
import polars as pl
import xgboost
from numpy.typing import NDArray

from .workloads import CLASSES, QUANTILE, Workload

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
Matrix = NDArray[np.float32]


class Peer(ABC):
    """Trains and predicts on one workload. With groups, a pool with a thread per core loops over them."""

    name: str
    #: The memory layout of the feature matrix.
    order: Any = "c"

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.grouped = workload.is_grouped
        self.threads = 1 if self.grouped else CORES
        self.texts = [name for name in workload.features if workload.train.schema[name] == pl.String]
        self.enums: dict[str, pl.Enum] = {}
        self.model: Any = None

    @abstractmethod
    def train_one(self, x: Matrix, y: Matrix) -> Any:
        """Train and return one model."""

    @abstractmethod
    def predict_one(self, model: Any, x: Matrix) -> Any:
        """Return each row's value, its probability, or its probability of each class."""

    @abstractmethod
    def explain_one(self, model: Any, x: Matrix) -> Any:
        """Return exact SHAP values."""

    def encode(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return the features as numbers, with text replaced by the codes from training."""
        codes = (pl.col(name).cast(enum, strict=False).to_physical() for name, enum in self.enums.items())
        return frame.select(self.workload.features).with_columns(codes)

    def matrix(self, frame: pl.DataFrame) -> Matrix:
        """Return the encoded features as one Float32 array."""
        return self.encode(frame).cast(pl.Float32).to_numpy(order=self.order)

    def train(self) -> None:
        """Train on the workload."""
        frame = self.workload.train
        self.enums = {name: pl.Enum(frame[name].drop_nulls().unique().sort()) for name in self.texts}
        x, y = self.matrix(frame), frame["y"].cast(pl.Float32).to_numpy()
        if not self.grouped:
            self.model = self.train_one(x, y)
            return
        with ThreadPoolExecutor(CORES) as pool:
            self.model = list(pool.map(lambda rows: self.train_one(x[rows], y[rows]), rows_of_groups(frame)))

    def predict(self, rows: int | None = None) -> Any:
        """Predict the held-out rows, or the first ones, in their order."""
        frame = self.workload.test[:rows]
        x = self.matrix(frame)
        if not self.grouped:
            return self.predict_one(self.model, x)
        groups, result = rows_of_groups(frame), np.empty(frame.height)
        with ThreadPoolExecutor(CORES) as pool:
            parts = pool.map(lambda model, indices: self.predict_one(model, x[indices]), self.model, groups)
            for indices, part in zip(groups, parts, strict=True):
                result[indices] = part
        return result

    def explain(self, rows: int) -> Any:
        """Explain the first held-out rows."""
        return self.explain_one(self.model, self.matrix(self.workload.test.head(rows)))


def rows_of_groups(frame: pl.DataFrame) -> list[Any]:
    """Return the row indices of each group, in the order of the groups."""
    rows = frame.select("group").with_row_index().group_by("group").agg("index").sort("group")["index"]
    return np.split(rows.explode().to_numpy(), rows.list.len().cum_sum().to_numpy()[:-1])


class LightGBM(Peer):
    """LightGBM."""

    name = "LightGBM"
    quantized = False

    def train_one(self, x: Matrix, y: Matrix) -> Any:
        texts = [self.workload.features.index(name) for name in self.texts]
        objective_params: dict[str, Any] = {"multiclass": {"num_class": CLASSES}, "quantile": {"alpha": QUANTILE}}
        params = {"objective": self.workload.objective, **objective_params.get(self.workload.objective, {})}
        params |= {"num_leaves": self.workload.leaves, "learning_rate": 0.1, "max_bin": 255}
        params |= {"use_quantized_grad": self.quantized, "num_threads": self.threads, "verbose": -1}
        data = lightgbm.Dataset(x, y, categorical_feature=texts)
        return lightgbm.train(params, data, self.workload.rounds, keep_training_booster=True)

    def predict_one(self, model: Any, x: Matrix) -> Any:
        return model.predict(x, num_threads=self.threads)

    def explain_one(self, model: Any, x: Matrix) -> Any:
        return model.predict(x, pred_contrib=True, num_threads=self.threads)


class QuantizedLightGBM(LightGBM):
    """LightGBM with integer gradients."""

    name = "LightGBM quantized"
    quantized = True


class Lignum(LightGBM):
    """pylignum, which only predicts. It compiles LightGBM's model, unless there is one for each group."""

    name = "pylignum"

    def train_one(self, x: Matrix, y: Matrix) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.txt")
            super().train_one(x, y).save_model(path)
            model = lignum.load(str(path))
            if not self.grouped:
                model.compile(work_dir=folder, autotune=x[:20_000])
        return model

    def predict_one(self, model: Any, x: Matrix) -> Any:
        return model.predict(x, n_jobs=self.threads)

    def predict(self, rows: int | None = None) -> Any:
        """Predict from the frame, which pylignum reads as Arrow without a copy."""
        if self.grouped:
            return super().predict(rows)
        return self.model.predict(self.encode(self.workload.test[:rows]), n_jobs=self.threads)


class Bonsai(Peer):
    """bonsai, grown leaf by leaf. It has no categorical splits, so it treats the codes as numbers."""

    name = "bonsai"

    def train_one(self, x: Matrix, y: Matrix) -> Any:
        objective = {"binary": "logloss", "multiclass": "softmax", "quantile": "quantile"}[self.workload.objective]
        params: dict[str, object] = {
            "dispatch.grower_name": "leafwise",
            "dispatch.objective_name": objective,
            "objective.n_classes": CLASSES,
            "objective.quantile_alpha": QUANTILE,
            "booster.n_iters": self.workload.rounds,
            "booster.learning_rate": 0.1,
            "tree.max_leaves": self.workload.leaves,
            "tree.max_depth": min(self.workload.leaves, 64),
            "parallel.n_threads": self.threads,
        }
        return bonsai.train(params, x, y)

    def predict_one(self, model: Any, x: Matrix) -> Any:
        return model.predict_proba(x) if self.workload.objective == "multiclass" else model.predict(x)

    def explain_one(self, model: Any, x: Matrix) -> Any:
        return model.pred_contribs(x)


class XGBoost(Peer):
    """XGBoost, grown leaf by leaf."""

    name = "XGBoost"

    def types(self) -> list[str]:
        """Return "c" for each categorical feature, and "q" for each numeric one."""
        return ["c" if name in self.texts else "q" for name in self.workload.features]

    def params(self) -> dict[str, Any]:
        """Return the settings that match the other contenders' work."""
        size = {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": self.workload.leaves, "max_bin": 255}
        objectives: dict[str, dict[str, Any]] = {
            "binary": {"objective": "binary:logistic"},
            "multiclass": {"objective": "multi:softprob", "num_class": CLASSES},
            "quantile": {"objective": "reg:quantileerror", "quantile_alpha": QUANTILE},
        }
        return size | objectives[self.workload.objective] | {"tree_method": "hist", "eta": 0.1, "nthread": self.threads}

    def train_one(self, x: Matrix, y: Matrix) -> Any:
        data = xgboost.QuantileDMatrix(
            x, y, max_bin=255, feature_types=self.types(), enable_categorical=True, nthread=self.threads
        )
        return xgboost.train(self.params(), data, self.workload.rounds)

    def predict_one(self, model: Any, x: Matrix) -> Any:
        return model.inplace_predict(x)

    def explain_one(self, model: Any, x: Matrix) -> Any:
        data = xgboost.DMatrix(x, feature_types=self.types(), enable_categorical=True)
        return model.predict(data, pred_contribs=True)


class Hessboost(XGBoost):
    """hessboost, which takes XGBoost's settings."""

    name = "hessboost"

    def train_one(self, x: Matrix, y: Matrix) -> Any:
        data = hessboost.DMatrix(x, y, feature_types=self.types())
        return hessboost.train(self.params(), data, self.workload.rounds, verbose_eval=False)

    def predict_one(self, model: Any, x: Matrix) -> Any:
        return model.predict(x)

    def explain_one(self, model: Any, x: Matrix) -> Any:
        return model.predict(x, pred_contribs=True)


class CatBoost(Peer):
    """CatBoost, with symmetric trees of about as many leaves. It gets text as codes, its fastest way."""

    name = "CatBoost"
    order = "fortran"

    def train_one(self, x: Matrix, y: Matrix) -> Any:
        params: dict[str, Any] = {
            "iterations": self.workload.rounds,
            "depth": self.workload.leaves.bit_length(),
            "learning_rate": 0.1,
        }
        params |= {"border_count": 254, "bootstrap_type": "No", "leaf_estimation_iterations": 1}
        params |= {"thread_count": self.threads, "logging_level": "Silent", "allow_writing_files": False}
        if self.workload.objective == "quantile":
            return catboost.CatBoostRegressor(loss_function=f"Quantile:alpha={QUANTILE}", **params).fit(x, y)
        return catboost.CatBoostClassifier(**params).fit(x, y)

    def predict_one(self, model: Any, x: Matrix) -> Any:
        if self.workload.objective == "quantile":
            return model.predict(x, thread_count=self.threads)
        probabilities = model.predict_proba(x, thread_count=self.threads)
        return probabilities[:, 1] if self.workload.objective == "binary" else probabilities

    def explain_one(self, model: Any, x: Matrix) -> Any:
        return model.get_feature_importance(catboost.Pool(x), type="ShapValues", thread_count=self.threads)


#: The peers that grow trees leaf by leaf, as this library does. The "best peer" is the fastest of these.
LEAF_WISE: list[type[Peer]] = [LightGBM, QuantizedLightGBM, XGBoost, Hessboost, Bonsai, Lignum]
PEERS: list[type[Peer]] = [*LEAF_WISE, CatBoost]
