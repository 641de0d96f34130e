"""This library, through Polars and through SQL, with the methods that the peers have."""

from typing import Any

import datafusion
import polars as pl

import datafusion_gbm
import polars_gbm as gbm

from .workloads import Workload


def equal_work(workload: Workload) -> dict[str, Any]:
    """The options that match the peers' settings."""
    size = {"n_trees": workload.rounds, "max_leaves": workload.leaves, "max_bins": 255}
    return size | {"learning_rate": 0.1, "row_sample": 1, "feature_sample": 1}


class Polars:
    """Polars expressions."""

    name = "gbm, Polars"

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.grouped = "group" in workload.train.columns
        self.model: Any = None

    def train(self) -> None:
        """Train on the workload."""
        model = gbm.train("y", self.workload.features, **equal_work(self.workload))
        frame = self.workload.train
        self.model = frame.group_by("group").agg(model=model) if self.grouped else frame.select(model).item()

    def predict(self) -> Any:
        """Predict the held-out rows, in their order."""
        frame, features = self.workload.test, self.workload.features
        if self.grouped:
            joined = frame.join(self.model, on="group", how="left", maintain_order="left")
            return joined.select(gbm.predict("model", features)).to_series()
        return frame.select(gbm.predict(self.model, features)).to_series()

    def explain(self, rows: int) -> Any:
        """Explain the first held-out rows."""
        return self.workload.test.head(rows).select(gbm.explain(self.model, self.workload.features))


class LazyPolars(Polars):
    """A model for each row in a lazy query, whose join hands over the rows a part at a time."""

    name = "gbm, lazy Polars"

    def predict(self) -> Any:
        """Predict the held-out rows, in their order."""
        joined = self.workload.test.lazy().join(self.model.lazy(), on="group", how="left", maintain_order="left")
        return joined.select(gbm.predict("model", self.workload.features)).collect().to_series()


class Sql:
    """SQL in DataFusion's own Python package, which is a release build."""

    name = "gbm, SQL"

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.grouped = "group" in workload.train.columns
        self.features = datafusion_gbm.features_sql(workload.features)
        self.context = datafusion.SessionContext()
        datafusion_gbm.register(self.context)

    def register(self, name: str, frame: pl.DataFrame) -> None:
        """Show a frame to SQL without copying it."""
        self.context.deregister_table(name)
        self.context.register_record_batches(name, [frame.to_arrow(compat_level=pl.CompatLevel.newest()).to_batches()])

    def train(self) -> None:
        """Train on the workload."""
        self.register("train", self.workload.train)
        options = ", ".join(f"{name}: {value}" for name, value in equal_work(self.workload).items())
        model = f"gbm_train(y, {self.features}, {{{options}}}) AS model"
        query = f'SELECT "group", {model} FROM train GROUP BY 1' if self.grouped else f"SELECT {model} FROM train"
        self.context.sql(f"CREATE OR REPLACE TABLE models AS {query}").collect()

    def predict(self) -> Any:
        """Predict the held-out rows. SQL keeps no order, so each comes with its target."""
        self.register("test", self.workload.test)
        model, join = ("model", 'JOIN models USING ("group")') if self.grouped else ("(SELECT model FROM models)", "")
        return self.context.sql(f"SELECT y, gbm_predict({model}, {self.features}) AS p FROM test {join}").collect()

    def explain(self, rows: int) -> Any:
        """Explain the first held-out rows."""
        self.register("test", self.workload.test.head(rows))
        return self.context.sql(f"SELECT gbm_explain((SELECT model FROM models), {self.features}) FROM test").collect()
