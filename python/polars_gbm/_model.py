"""`Model`: a trained model's bytes, with eager methods that score rows and describe the model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

import polars as pl

from polars_gbm import _database, _descriptions, _files, _fork, _functions, _importers, _model_html, _native, _sparse
from polars_gbm._frames import Frame, to_lazy
from polars_gbm._row_values import simplify_value
from polars_gbm._scoring import Columns, Matrix, Row, Rows, array_columns, is_array, score

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from polars_gbm._argument_types import Label
    from polars_gbm._features import Features
    from polars_gbm._options import (
        ClassifyOptions,
        EvaluateOptions,
        ExplainOptions,
        ExportOptions,
        PredictIntervalOptions,
        PredictOptions,
        PredictProbaOptions,
        PredictSurvivalOptions,
        ReasonsOptions,
        ReportOptions,
    )
    from polars_gbm._plot import Plots
    from polars_gbm._report import Report


class Model:
    """A trained model. It is immutable, and can be passed to every function that takes a model.

    `fit`, `Model.load`, `Model.from_lightgbm` and `Model.from_xgboost` each return one.

    Parameters
    ----------
    data
        The bytes that `train`, SQL's `gbm_train` or `to_bytes` returned. Invalid bytes raise a `ValueError`.
    """

    __slots__ = ("_data", "_description", "_notes", "_scorer")
    # Pickles record the public module, so they still load if this file moves.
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
        self._scorer = _native.Scorer(self._data, simplify_value)
        self._description, self._notes = self._scorer.describe()

    @classmethod
    def _new(cls, data: bytes) -> Model:
        """Wrap a model that has just been trained or imported, and issue its notes as warnings."""
        model = cls(data)
        _native.warn(model._notes)
        return model

    def to_bytes(self) -> bytes:
        """Return the binary value that represents the model in both Polars and SQL."""
        return self._data

    def save(self, path: _files.FilePath) -> None:
        """Save the model to a local path or to `s3://bucket/key`.

        The file is a Parquet table with one row and a `model` column. An existing file is replaced atomically.
        """
        _files.write_model(self._data, path)

    @classmethod
    def load(cls, path: _files.FilePath, *, name: str | None = None) -> Model:
        """Load a model from a local path or from `s3://bucket/key`.

        The file may come from `save`, from Polars' `write_parquet` or from SQL's `COPY`. It must hold one model.

        With `name`, the path is a database folder, and the model is one that `CREATE MODEL` made there. `"churn"` is
        its current version, and `"churn@2"` its second.
        """
        return cls(_files.read_model(path) if name is None else _database.read_named_model(path, name))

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
        """Import a LightGBM model, and return it as a `Model`.

        Parameters
        ----------
        source
            A Booster, a fitted scikit-learn wrapper, or the path or bytes of a text model file.
        features
            The features' names, in the booster's order. Give them if the booster has no names.
        labels
            A classifier's labels, in the order of its classes.
        categories
            For each categorical feature, its values in the order of their codes.
        offset
            Whether the model was trained with an `init_score` or a `base_margin`. Prediction then needs `offset`.
        """
        options = {"features": features, "labels": labels, "categories": categories, "offset": offset}
        return cls._new(_importers.convert_lightgbm(source, options))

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
        """Import an XGBoost model, and return it as a `Model`.

        `source` is a Booster, a fitted scikit-learn wrapper, or the path or bytes of a JSON or UBJSON file.
        The other arguments are as in `from_lightgbm`.
        """
        options = {"features": features, "labels": labels, "categories": categories, "offset": offset}
        return cls._new(_importers.convert_xgboost(source, options))

    @overload
    def predict(self, rows: Row, **options: Unpack[PredictOptions]) -> float: ...
    @overload
    def predict(self, rows: Rows, *, columns: Columns = None, **options: Unpack[PredictOptions]) -> pl.Series: ...
    def predict(self, rows: Row | Rows, *, columns: Columns = None, **options: Unpack[PredictOptions]) -> Any:
        """Return predictions directly, without running a query.

        The options are those of `gbm.predict`, and the results are identical. Several threads may call this method at
        once. Scoring a mapping starts no thread, so it also works in a forked process.

        Parameters
        ----------
        rows
            One row as a mapping, which returns a float. Or a list of mappings, a frame of any library, or a 2-D NumPy
            array or sparse matrix, which returns a Series. A mapping needs a key for every feature; use None for a
            missing value. A string passed as `offset` or `exposure` names a key or a column of the rows.
        columns
            The names of a NumPy array's columns, in order. They are required unless the model was trained on an array.

        Examples
        --------
        >>> model.predict({"carat": 0.7, "cut": "Ideal", "color": None})
        """
        return score(self._scorer, "predict", rows, columns, options)

    @overload
    def classify(self, rows: Row, **options: Unpack[ClassifyOptions]) -> Label: ...
    @overload
    def classify(self, rows: Rows, *, columns: Columns = None, **options: Unpack[ClassifyOptions]) -> pl.Series: ...
    def classify(self, rows: Row | Rows, *, columns: Columns = None, **options: Unpack[ClassifyOptions]) -> Any:
        """Return each row's most likely label, in the target's type. `rows` and `columns` are as in `predict`."""
        return score(self._scorer, "classify", rows, columns, options)

    @overload
    def predict_proba(self, rows: Row, **options: Unpack[PredictProbaOptions]) -> list[dict[str, Any]]: ...
    @overload
    def predict_proba(
        self, rows: Rows, *, columns: Columns = None, **options: Unpack[PredictProbaOptions]
    ) -> pl.Series: ...
    def predict_proba(
        self, rows: Row | Rows, *, columns: Columns = None, **options: Unpack[PredictProbaOptions]
    ) -> Any:
        """Return a list of `{label, probability}` for each row. `rows` and `columns` are as in `predict`."""
        return score(self._scorer, "predict_proba", rows, columns, options)

    def probabilities(
        self, rows: Rows, *, columns: Columns = None, **options: Unpack[PredictProbaOptions]
    ) -> pl.DataFrame:
        """Return a table of probabilities, with a column for each label. `.to_numpy()` makes it a matrix.

        `rows` and `columns` are as in `predict`.
        """
        lists = self.predict_proba([rows] if isinstance(rows, Mapping) else rows, columns=columns, **options)
        return _descriptions.probability_table(lists, self.summary()["labels"])

    @overload
    def predict_interval(self, rows: Row, **options: Unpack[PredictIntervalOptions]) -> dict[str, float]: ...
    @overload
    def predict_interval(
        self, rows: Rows, *, columns: Columns = None, **options: Unpack[PredictIntervalOptions]
    ) -> pl.Series: ...
    def predict_interval(
        self, rows: Row | Rows, *, columns: Columns = None, **options: Unpack[PredictIntervalOptions]
    ) -> Any:
        """Return each row's conformal interval, `{lower, upper}`. `rows` and `columns` are as in `predict`."""
        return score(self._scorer, "predict_interval", rows, columns, options)

    @overload
    def reasons(self, rows: Row, **options: Unpack[ReasonsOptions]) -> list[dict[str, Any]]: ...
    @overload
    def reasons(self, rows: Rows, *, columns: Columns = None, **options: Unpack[ReasonsOptions]) -> pl.Series: ...
    def reasons(self, rows: Row | Rows, *, columns: Columns = None, **options: Unpack[ReasonsOptions]) -> Any:
        """Return the features that moved each row's score most, as a list of `{feature, value, contribution}`.

        The strongest comes first. `rows` and `columns` are as in `predict`.
        """
        return score(self._scorer, "reasons", rows, columns, options)

    @overload
    def predict_survival(self, rows: Row, **options: Unpack[PredictSurvivalOptions]) -> float: ...
    @overload
    def predict_survival(
        self, rows: Rows, *, columns: Columns = None, **options: Unpack[PredictSurvivalOptions]
    ) -> pl.Series: ...
    def predict_survival(
        self, rows: Row | Rows, *, columns: Columns = None, **options: Unpack[PredictSurvivalOptions]
    ) -> Any:
        """Return each row's probability of having had no event by the time `at`, according to a Cox model.

        `rows` and `columns` are as in `predict`.
        """
        return score(self._scorer, "predict_survival", rows, columns, options)

    def summary(self) -> dict[str, Any]:
        """Return a dict that describes the model.

        Its keys are `objective`, `n_trees`, `features`, `labels`, `rows`, `skipped_rows`, `train_loss`,
        `validation_loss`, `options` (the options that training used, as a dict), `notes`, `target` (the target's
        name, if it has one), `holdout` (a sentence on which rows were held out, and why), `baseline_loss` (the loss of
        a constant prediction on those rows), `bytes` (the size of the stored model) and `members` (the `name`, `weight`
        and `stored_rows` of each member of a hybrid model that is not a tree).
        """
        return _descriptions.summary(self._data)

    def history(self) -> pl.DataFrame:
        """Return a table of the training and validation loss after each round."""
        return _descriptions.model_table("history", self._data)

    def importance(self) -> pl.DataFrame:
        """Return a table of each feature's gain, splits and cover, largest gain first."""
        return _descriptions.model_table("importance", self._data)

    def trees(self) -> pl.DataFrame:
        """Return a table with a row for each node of each tree."""
        return _descriptions.model_table("trees", self._data)

    def explain(
        self,
        frame: Frame | Matrix,
        features: Features | None = None,
        *,
        columns: Columns = None,
        **options: Unpack[ExplainOptions],
    ) -> pl.DataFrame:
        """Return a table of SHAP values, with a row for each row and a column for each feature, in the frame's order.

        The values are in the units of the raw score. To get the baseline that they are added to, use `gbm.explain`,
        which takes the same `features` and options. `columns` names the columns of a NumPy array, as in `predict`.
        """
        rows: Any = frame
        if _sparse.is_sparse(rows):
            rows = pl.concat(_sparse.model_features(rows, self._scorer.features()))
        elif is_array(rows):
            _fork.check()
            rows = pl.DataFrame(dict(zip(array_columns(self._scorer, rows, columns), rows.T.tolist(), strict=True)))
        return _descriptions.shap_table(self._data, to_lazy(rows), features, options)

    def evaluate(
        self, frame: Frame, target: str | pl.Expr | None = None, **options: Unpack[EvaluateOptions]
    ) -> pl.DataFrame:
        """Return a table of every `metric` that suits the model, with its `value` on a frame.

        `target` holds the true values. By default it is the column that had the same name in training.
        """
        if target is None and (target := self.summary()["target"]) is None:
            raise ValueError("the model does not record the name of its target. Give the column as target=")
        return _descriptions.collect_entries(to_lazy(frame), _functions.evaluate(self._data, target, **options))

    def drift(self, frame: Frame) -> pl.DataFrame:
        """Return a table that compares each feature's distribution with that in training, as `gbm.drift` does."""
        return _descriptions.collect_entries(to_lazy(frame), _functions.drift(self._data))

    @overload
    def export(self, format: Literal["onnx"]) -> bytes: ...
    @overload
    def export(self, format: Literal["lightgbm", "sql"], **options: Unpack[ExportOptions]) -> str: ...
    def export(self, format: Literal["lightgbm", "onnx", "sql"], **options: Unpack[ExportOptions]) -> str | bytes:
        """Return the model in another format.

        `"onnx"` gives the bytes of an ONNX file, `"lightgbm"` the text of LightGBM's, and `"sql"` one SQL expression.
        """
        if format != "onnx":
            return str(_descriptions.evaluate_constant(_functions.export(self._data, format, **options)))
        if options:
            raise ValueError(
                "the format 'onnx' takes no options. It gives every label's probability, and the raw score"
            )
        return self._scorer.to_onnx()

    @property
    def plot(self) -> Plots:
        """Altair charts of the model, such as `model.plot.importance()`. They need the `plot` extra."""
        try:
            from polars_gbm._plot import Plots
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError("Model.plot needs Altair: pip install altair") from error
        return Plots(self._data)

    def report(self, frame: Frame, target: str | pl.Expr | None = None, **options: Unpack[ReportOptions]) -> Report:
        """Return a report on the model's behaviour on a frame, which a notebook displays.

        The report shows the strongest features by SHAP value, and charts of partial dependence and drift. With a
        `target`, it also shows how good the predictions are, their lift, and a classifier's thresholds. It needs the
        `plot` extra.

        Examples
        --------
        >>> model.report(test, "churn").save("report.html")
        """
        try:
            from polars_gbm._report import build_report
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError("Model.report needs these: pip install altair vl-convert-python") from error
        return build_report(self._description, self._data, to_lazy(frame).collect(), target, options)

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
        return _model_html.html(self._description, self.summary(), gains, "share of gain")
