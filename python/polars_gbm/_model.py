"""`Model`: one model's bytes, with the eager forms of the functions that describe it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from polars_gbm import _boosters, _descriptions, _files, _functions, _native, _report
from polars_gbm._frames import Frame, to_lazy
from polars_gbm._warnings import warn

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from polars_gbm._features import Features
    from polars_gbm._options import ExplainOptions, ExportOptions, Label
    from polars_gbm._plot import Plots


class Model:
    """A trained model. It is immutable, and every function that takes a model takes one.

    Parameters
    ----------
    data
        A value that `train` or `gbm_train` returned, or the result of `to_bytes`. It is validated.
    """

    __slots__ = ("_data", "_description", "_notes")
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
        self._description, self._notes = _native.describe(self._data)

    @classmethod
    def _new(cls, data: bytes) -> Model:
        """Take a model that has just been made, whose notes nobody has seen."""
        model = cls(data)
        warn(model._notes)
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
        self, frame: Frame, features: Features | None = None, **options: Unpack[ExplainOptions]
    ) -> pl.DataFrame:
        """Give SHAP values on the raw score: a row for each row, and a column for each feature in the frame's order.

        The baseline that they are added to is in `gbm.explain`, whose arguments and options these are.
        """
        return _descriptions.contributions(self._data, to_lazy(frame), features, options)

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
        return _report.html(self._description, self.summary(), self.importance())
