"""The class of the package's warnings. The native library gives them, since many arise within a query."""

from __future__ import annotations

from polars_gbm import _native


class ModelWarning(UserWarning):
    """The call worked, but its result may not be the one that was meant.

    It carries a note on a new model, or names features that are unlike those of training on nearly every scored row.
    """

    # Filters and pickles name the public path.
    __module__ = "polars_gbm"


_native.set_warning_category(ModelWarning)
