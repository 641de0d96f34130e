"""Converts LightGBM's and XGBoost's objects and files, without importing either library."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from polars_gbm import _native
from polars_gbm._call import call_on_model
from polars_gbm._constant_options import to_json, to_json_value


def convert_lightgbm(source: Any, options: Mapping[str, object]) -> bytes:
    """Return the model bytes for a LightGBM Booster, a scikit-learn wrapper, a path or a file's bytes."""
    booster = getattr(source, "booster_", source)
    file = booster.model_to_string().encode() if hasattr(booster, "model_to_string") else _read(source, "LightGBM")
    return _convert(_native.from_lightgbm, file, source, options)


def convert_xgboost(source: Any, options: Mapping[str, object]) -> bytes:
    """Return the model bytes for an XGBoost Booster, a scikit-learn wrapper, a path or a file's bytes."""
    booster = source
    if hasattr(source, "get_booster"):
        # After early stopping, a wrapper predicts with the rounds up to the best one, but its Booster uses all rounds.
        booster = source.get_booster()
        booster = booster[: source.best_iteration + 1] if hasattr(source, "best_iteration") else booster
    missing = getattr(source, "missing", None)
    if missing is not None and not math.isnan(missing):
        raise ValueError(
            f"this XGBoost model reads {missing} as missing, which its booster does not record. "
            f"Convert its get_booster(), and replace {missing} with null in the rows that you score."
        )
    file = bytes(booster.save_raw("ubj")) if hasattr(booster, "save_raw") else _read(source, "XGBoost")
    return _convert(_native.from_xgboost, file, source, options)


def _read(source: object, library: str) -> bytes:
    if isinstance(source, bytes | bytearray):
        return bytes(source)
    if isinstance(source, str | os.PathLike):
        return Path(source).expanduser().read_bytes()
    raise TypeError(f"expected a fitted {library} model, the path of its file, or bytes, not {type(source).__name__}")


def _convert(
    read: Callable[[bytes, str, bool], bytes], file: bytes, source: object, options: Mapping[str, Any]
) -> bytes:
    def with_labels(labels: Any) -> bytes:
        label_list = to_json_value("labels", labels)
        has_text_labels = isinstance(label_list, list) and any(isinstance(label, str) for label in label_list)
        return read(file, to_json({**options, "labels": label_list}), has_text_labels)

    model = with_labels(options["labels"])
    # A scikit-learn wrapper knows the labels that its booster lacks. Some objectives give only a score, and no labels.
    if options["labels"] is None and hasattr(source, "classes_") and call_on_model("summary", model)["labels"]:
        return with_labels(source.classes_)
    return model
