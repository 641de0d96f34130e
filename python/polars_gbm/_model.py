"""`Model`: one model's bytes, with the eager forms of the functions that describe it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

import polars as pl

from polars_gbm import _boosters, _descriptions, _files, _fork, _functions, _native, _report
from polars_gbm._frames import Frame, to_lazy
from polars_gbm._scoring import Columns, Matrix, Row, Rows, array_columns, is_array, score
from polars_gbm._values import plain

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from polars_gbm._features import Features
    from polars_gbm._options import (
        ExplainOptions,
        ExportOptions,
        IntervalOptions,
        Label,
        PredictOptions,
        ReasonsOptions,
        ReportOptions,
        ScoreOptions,
        SurvivalOptions,
    )
    from polars_gbm._plot import Plots
    from polars_gbm._rows_report import Report


class Model:
    """A trained model. It is immutable, and every function that takes a model takes one.

    Parameters
    ----------
    data
        A value that `train` or `gbm_train` returned, or the result of `to_bytes`. It is validated.
    """

    __slots__ = ("_data", "_description", "_notes", "_scorer")
    # Pickles name the public path, so they outlive any move of this file.
    __module__ = "polars_gbm"

    def __init__(self, data: bytes) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            remedy = {
                type(None): " Training gives null for a group with no usable row.",
                str: " For a file, use Model.load.",
                pl.DataFrame: " Take one value out with .item().",
                pl.Series: " Take one value out with .item().",
            }.get(type(data), "")
            raise TypeError(f"a Model is made from bytes, not {type(data).__name__}.{remedy}")
        self._data = bytes(data)
        self._scorer = _native.Scorer(self._data, plain)
        self._description, self._notes = self._scorer.describe()

    @classmethod
    def _new(cls, data: bytes) -> Model:
        """Take a model that has just been made, whose notes nobody has seen."""
        model = cls(data)
        _native.warn(model._notes)
        return model

    def to_bytes(self) -> bytes:
        """Give the value that both Polars and SQL use as the model."""
        return self._data

    def save(self, path: _files.FilePath) -> None:
        """Write a Parquet table with one row and a `model` column, to a file or to `s3://bucket/key`.

        An old file is replaced whole or not at all.
        """
        _files.write_model(self._data, path)

    @classmethod
    def load(cls, path: _files.FilePath) -> Model:
        """Read a file, or an `s3://bucket/key`, that `save`, `write_parquet` or SQL's `COPY` wrote."""
        return cls(_files.read_model(path))

    @classmethod
    def from_lightgbm(
        cls,
        source: Any,
        *,
        features: Sequence[str] | None = None,
        labels: Sequence[Label] | None = None,
        categories: Mapping[str, Sequence[Label]] | None = None,
        offset: bool = False,
    ) -> Model:
        """Import a LightGBM model.

        Parameters
        ----------
        source
            A Booster, a fitted scikit-learn wrapper, or the path or bytes of a text model file.
        features
            The names of the columns, in the booster's order, where it lacks them.
        labels
            A classifier's labels, in the order of its classes.
        categories
            For each categorical feature, its values in the order of their codes.
        offset
            Whether training had an `init_score` or a `base_margin`. Prediction then needs it, as its `offset`.
        """
        options = {"features": features, "labels": labels, "categories": categories, "offset": offset}
        return cls._new(_boosters.convert_lightgbm(source, options))

    @classmethod
    def from_xgboost(
        cls,
        source: Any,
        *,
        features: Sequence[str] | None = None,
        labels: Sequence[Label] | None = None,
        categories: Mapping[str, Sequence[Label]] | None = None,
        offset: bool = False,
    ) -> Model:
        """Import an XGBoost Booster, a fitted scikit-learn wrapper, or the path or bytes of a JSON or UBJSON file.

        The other arguments are those of `from_lightgbm`.
        """
        options = {"features": features, "labels": labels, "categories": categories, "offset": offset}
        return cls._new(_boosters.convert_xgboost(source, options))

    @overload
    def predict(self, rows: Row, **options: Unpack[PredictOptions]) -> float: ...
    @overload
    def predict(self, rows: Rows, *, columns: Columns = None, **options: Unpack[PredictOptions]) -> pl.Series: ...
    def predict(self, rows: Row | Rows, *, columns: Columns = None, **options: Unpack[PredictOptions]) -> Any:
        """Predict with no query. The results are those of `gbm.predict`, bit for bit, and so are the options.

        Any number of threads may call it at once. With a mapping it starts no thread, so it works after a fork.

        Parameters
        ----------
        rows
            A mapping gives a float. A list of mappings, a frame of any library, or a 2-D NumPy array gives a Series.
            A mapping must have every feature, with None for one that is missing. Text for `offset` or `exposure`
            names a key or a column.
        columns
            The names of an array's columns, in their order. An array needs them unless the model was trained on one.

        Examples
        --------
        >>> model.predict({"carat": 0.7, "cut": "Ideal", "color": None})
        """
        return score(self._scorer, "predict", rows, columns, options)

    @overload
    def classify(self, rows: Row, **options: Unpack[ScoreOptions]) -> Label: ...
    @overload
    def classify(self, rows: Rows, *, columns: Columns = None, **options: Unpack[ScoreOptions]) -> pl.Series: ...
    def classify(self, rows: Row | Rows, *, columns: Columns = None, **options: Unpack[ScoreOptions]) -> Any:
        """Give the likeliest label, in the target's type. The arguments are those of `predict`."""
        return score(self._scorer, "classify", rows, columns, options)

    @overload
    def predict_proba(self, rows: Row, **options: Unpack[ScoreOptions]) -> list[dict[str, Any]]: ...
    @overload
    def predict_proba(self, rows: Rows, *, columns: Columns = None, **options: Unpack[ScoreOptions]) -> pl.Series: ...
    def predict_proba(self, rows: Row | Rows, *, columns: Columns = None, **options: Unpack[ScoreOptions]) -> Any:
        """Give a list of `{label, probability}`. The arguments are those of `predict`."""
        return score(self._scorer, "predict_proba", rows, columns, options)

    @overload
    def predict_interval(self, rows: Row, **options: Unpack[IntervalOptions]) -> dict[str, float]: ...
    @overload
    def predict_interval(
        self, rows: Rows, *, columns: Columns = None, **options: Unpack[IntervalOptions]
    ) -> pl.Series: ...
    def predict_interval(self, rows: Row | Rows, *, columns: Columns = None, **options: Unpack[IntervalOptions]) -> Any:
        """Give a conformal interval, `{lower, upper}`. The arguments are those of `predict`."""
        return score(self._scorer, "predict_interval", rows, columns, options)

    @overload
    def reasons(self, rows: Row, **options: Unpack[ReasonsOptions]) -> list[dict[str, Any]]: ...
    @overload
    def reasons(self, rows: Rows, *, columns: Columns = None, **options: Unpack[ReasonsOptions]) -> pl.Series: ...
    def reasons(self, rows: Row | Rows, *, columns: Columns = None, **options: Unpack[ReasonsOptions]) -> Any:
        """Give a list of `{feature, value, contribution}`, strongest first. The arguments are those of `predict`."""
        return score(self._scorer, "reasons", rows, columns, options)

    @overload
    def predict_survival(self, rows: Row, **options: Unpack[SurvivalOptions]) -> float: ...
    @overload
    def predict_survival(
        self, rows: Rows, *, columns: Columns = None, **options: Unpack[SurvivalOptions]
    ) -> pl.Series: ...
    def predict_survival(self, rows: Row | Rows, *, columns: Columns = None, **options: Unpack[SurvivalOptions]) -> Any:
        """Give a Cox model's probability of no event by the time `at`. The arguments are those of `predict`."""
        return score(self._scorer, "predict_survival", rows, columns, options)

    def summary(self) -> dict[str, Any]:
        """Give the fields of `gbm.summary` as a dict."""
        return _descriptions.summary(self._data)

    def history(self) -> pl.DataFrame:
        """Give the training and validation loss after each round."""
        return _descriptions.table("history", self._data)

    def importance(self) -> pl.DataFrame:
        """Give each feature's gain, splits and cover, largest gain first."""
        return _descriptions.table("importance", self._data)

    def trees(self) -> pl.DataFrame:
        """Give a row for each node of each tree."""
        return _descriptions.table("trees", self._data)

    def explain(
        self,
        frame: Frame | Matrix,
        features: Features | None = None,
        *,
        columns: Columns = None,
        **options: Unpack[ExplainOptions],
    ) -> pl.DataFrame:
        """Give SHAP values on the raw score: a row for each row, and a column for each feature in the frame's order.

        The baseline that they are added to is in `gbm.explain`, whose arguments and options these are.
        `columns` names those of a NumPy array, as in `predict`.
        """
        rows: Any = frame
        if is_array(rows):
            _fork.check()
            rows = pl.DataFrame(dict(zip(array_columns(self._scorer, rows, columns), rows.T.tolist(), strict=True)))
        return _descriptions.contributions(self._data, to_lazy(rows), features, options)

    def export(self, format: Literal["lightgbm", "sql"], **options: Unpack[ExportOptions]) -> str:
        """Write the model as LightGBM's text format, or as one portable SQL expression."""
        return str(_descriptions.value(_functions.export(self._data, format, **options)))

    @property
    def plot(self) -> Plots:
        """Altair charts of the model. They need the `plot` extra."""
        try:
            from polars_gbm._plot import Plots
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError("Model.plot needs Altair: pip install altair") from error
        return Plots(self._data)

    def report(self, frame: Frame, target: str | pl.Expr | None = None, **options: Unpack[ReportOptions]) -> Report:
        """Describe the model on some rows: its strongest features by SHAP value, and charts of dependence and drift.

        With a `target` it says how good the predictions are, and draws lift and a classifier's thresholds.
        `save(path)` writes the result as one HTML
        file. It needs the `plot` extra.
        """
        try:
            from polars_gbm._rows_report import Report
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError("Model.report needs these: pip install altair vl-convert-python") from error
        return Report(self._description, self._data, to_lazy(frame).collect(), target, options)

    def __bytes__(self) -> bytes:
        return self._data

    def __reduce__(self) -> tuple[type[Model], tuple[bytes]]:
        return type(self), (self._data,)

    def __eq__(self, other: object) -> bool:
        return self._data == other._data if isinstance(other, Model) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._data)

    def __repr__(self) -> str:
        return f"<{self._description}>"

    def _repr_html_(self) -> str:
        gains = {feature: gain for feature, gain, *_ in self.importance().rows()}
        return _report.html(self._description, self.summary(), gains, "share of gain")
