"""The package's warning class. The native library issues the warnings, because many arise inside a query."""

from __future__ import annotations

from polars_gbm import _native


class ModelWarning(UserWarning):
    """The call succeeded, but its result may not be what you intended.

    The warning is either a note on a new model, or names features whose values are unlike the training data on nearly
    every scored row.
    """

    # Warning filters and pickles refer to the public module.
    __module__ = "polars_gbm"


_native.set_warning_category(ModelWarning)
