"""This library, through Polars and through SQL, with the methods that the peers have."""

from typing import Any

import datafusion
import polars as pl

import datafusion_gbm
import polars_gbm as gbm

from .workloads import QUANTILE, Workload


def equal_work(workload: Workload) -> dict[str, Any]:
    """Return the options that match the peers' settings."""
    size = {"n_trees": workload.rounds, "max_leaves": workload.leaves, "max_bins": 255}
    objectives: dict[str, dict[str, Any]] = {
        "multiclass": {"objective": "log_loss"},
        "quantile": {"objective": "quantile", "quantile": QUANTILE},
    }
    return size | {"learning_rate": 0.1, "row_sample": 1, "feature_sample": 1} | objectives.get(workload.objective, {})


class Polars:
    """Runs the workload as Polars expressions. With groups, a lazy join gives each row its model, as in a pipeline."""

    name = "gbm, Polars"

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.model: Any = None

    def train(self) -> None:
        """Train on the workload."""
        model, frame = gbm.train("y", self.workload.features, **equal_work(self.workload)), self.workload.train
        self.model = (
            frame.group_by("group").agg(model=model) if self.workload.is_grouped else frame.select(model).item()
        )

    def predict(self, rows: int | None = None) -> Any:
        """Predict the held-out rows, or the first ones, in their order."""
        frame, features = self.workload.test[:rows], self.workload.features
        if self.workload.is_grouped:
            joined = frame.lazy().join(self.model.lazy(), on="group", how="left", maintain_order="left")
            return joined.select(gbm.predict("model", features)).collect().to_series()
        predict = gbm.predict_proba if self.workload.objective == "multiclass" else gbm.predict
        return frame.select(predict(self.model, features)).to_series()

    def explain(self, rows: int) -> Any:
        """Explain the first held-out rows."""
        return self.workload.test.head(rows).select(gbm.explain(self.model, self.workload.features))


class Queries:
    """The SQL of a workload, on the tables `train`, `test` and `models`."""

    def __init__(self, workload: Workload) -> None:
        features = datafusion_gbm.features_sql(workload.features)
        options = ", ".join(f"{name}: {value!r}" for name, value in equal_work(workload).items())
        trained = f"gbm_train(y, {features}, {{{options}}}) AS model"
        model, test, models = "(SELECT model FROM models)", "test", f"SELECT {trained} FROM train"
        if workload.is_grouped:
            model, test = "model", 'test JOIN models USING ("group")'
            models = f'SELECT "group", {trained} FROM train GROUP BY 1'
        predict = "gbm_predict_proba" if workload.objective == "multiclass" else "gbm_predict"
        self.train = f"CREATE OR REPLACE TABLE models AS {models}"
        # SQL keeps no order, so each prediction comes with its target.
        self.predict = f"SELECT y, {predict}({model}, {features}) AS p FROM {test}"
        self.explain = f"SELECT gbm_explain({model}, {features}) AS shap FROM {test}"


class Sql:
    """Runs the workload as SQL in DataFusion's Python package, which is a release build of DataFusion."""

    name = "gbm, SQL"

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.queries = Queries(workload)
        self.context = datafusion.SessionContext()
        datafusion_gbm.register(self.context)

    def register(self, name: str, frame: pl.DataFrame) -> None:
        """Register a frame as a table, without copying it."""
        self.context.deregister_table(name)
        self.context.register_record_batches(name, [frame.to_arrow(compat_level=pl.CompatLevel.newest()).to_batches()])

    def train(self) -> None:
        """Train on the workload."""
        self.register("train", self.workload.train)
        self.context.sql(self.queries.train).collect()

    def predict(self, rows: int | None = None) -> Any:
        """Predict the held-out rows, or the first ones."""
        self.register("test", self.workload.test[:rows])
        return self.context.sql(self.queries.predict).collect()

    def explain(self, rows: int) -> Any:
        """Explain the first held-out rows."""
        self.register("test", self.workload.test.head(rows))
        return self.context.sql(self.queries.explain).collect()
