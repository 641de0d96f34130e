"""Gradient boosting as SQL functions for DataFusion's Python package.

>>> from datafusion import SessionContext
>>> import datafusion_gbm
>>> ctx = SessionContext()
>>> datafusion_gbm.register(ctx)
>>> model = ctx.sql("SELECT gbm_train(2 * value, {x: value}) FROM range(100)")
"""

from collections.abc import Iterable

import datafusion
from datafusion import AggregateUDF, Expr, ScalarUDF, SessionContext

from datafusion_gbm import _native, _tables

__all__ = ["ModelWarning", "features", "features_sql", "register"]


class ModelWarning(UserWarning):
    """The query succeeded, but its result may not be what you intended.

    The warning is either a note on a new model, or names features whose values are unlike the training data on nearly
    every scored row.
    """


_native.set_warning_category(ModelWarning)


def register(ctx: SessionContext) -> None:
    """Add every ``gbm_`` function to a session.

    SQL calls them by name. The DataFrame API gets them from ``ctx.udaf("gbm_train")`` and ``ctx.udf("gbm_predict")``.
    Pass the features as one struct: see :func:`features` and :func:`features_sql`.

    This also turns off ``datafusion.optimizer.enable_leaf_expression_pushdown``, which would run a function again for
    each field that a query reads from its result.

    Raises:
        RuntimeError: This package was built for another major version of DataFusion than the one installed.
    """
    needed = _native.datafusion_major_version()
    if datafusion.__version__.partition(".")[0] != str(needed):
        raise RuntimeError(
            f"datafusion-gbm was built for DataFusion {needed}, but {datafusion.__version__} is installed. "
            f"Run: pip install 'datafusion=={needed}.*'"
        )
    if not isinstance(ctx, SessionContext):
        raise TypeError(f"register takes a datafusion.SessionContext, not {type(ctx).__name__}")
    for capsule in _native.scalar_functions():
        ctx.register_udf(ScalarUDF.from_pycapsule(capsule))
    for capsule in _native.aggregate_functions():
        ctx.register_udaf(AggregateUDF.from_pycapsule(capsule))
    ctx.sql("SET datafusion.optimizer.enable_leaf_expression_pushdown = false")
    _tables.register_table_functions(ctx)


def features(names: Iterable[str]) -> Expr:
    """Return a struct expression of the named columns, for the DataFrame API. Names are case-sensitive."""
    return datafusion.functions.named_struct([(name, datafusion.col(_quoted(name, '"'))) for name in _checked(names)])


def features_sql(names: Iterable[str]) -> str:
    """Return SQL text for a struct of the named columns. Names are case-sensitive and need no quotes.

    >>> ctx.sql(f"SELECT gbm_train(price, {features_sql(['carat', 'cut'])}) FROM diamonds")
    """
    fields = (_quoted(name, "'") + ", " + _quoted(name, '"') for name in _checked(names))
    return f"named_struct({', '.join(fields)})"


def _checked(names: Iterable[str]) -> list[str]:
    listed = [names] if isinstance(names, str) else list(names)
    if not listed:
        raise ValueError("features needs at least one column name")
    for name in listed:
        if not isinstance(name, str):
            raise TypeError(f"a feature must be a column name, not {type(name).__name__}")
    return listed


def _quoted(name: str, quote: str) -> str:
    return quote + name.replace(quote, quote * 2) + quote
