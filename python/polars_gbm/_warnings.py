"""Tells the user what training or an import found."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable


class ModelWarning(UserWarning):
    """A new model is valid, but may not be the one that was meant. It carries one of the model's notes, or a slip."""

    # Filters and pickles name the public path.
    __module__ = "polars_gbm"


def warn(messages: Iterable[str]) -> None:
    """Give each as a warning, from the line that called this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("polars_gbm."):
        level, frame = level + 1, frame.f_back
    for message in messages:
        warnings.warn(message, ModelWarning, stacklevel=level)
