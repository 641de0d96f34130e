"""Offers the functions that describe one model as table functions: `SELECT * FROM gbm_importance(model)`.

They are written here because a table function's argument may be a subquery, which cannot cross DataFusion's FFI.
"""

from typing import Any

from datafusion import DataFrame, Expr, ScalarUDF, SessionContext, col, udtf
from datafusion.catalog import Table

_FUNCTIONS = ["gbm_summary", "gbm_history", "gbm_importance", "gbm_trees"]
_RESULT = "result"


def register_table_functions(ctx: SessionContext) -> None:
    # A table function is called while a query is planned, and cannot plan another then.
    one_row = ctx.sql("SELECT 1")
    for name in _FUNCTIONS:
        ctx.register_udtf(udtf(_TableFunction(ctx.udf(name), one_row), name))


class _TableFunction:
    def __init__(self, function: ScalarUDF, one_row: DataFrame) -> None:
        self.function, self.one_row = function, one_row

    def __call__(self, *arguments: Any) -> Table:
        """Return a view with a column for each field of the result, and a row for each item if the result is a list."""
        rows = self.one_row.select(self.function(*map(Expr, arguments)).alias(_RESULT))
        while rows.schema().names == [_RESULT]:
            rows = rows.unnest_columns(_RESULT, preserve_nulls=False)
        fields = (col(f'"{name}"').alias(name.removeprefix(f"{_RESULT}.")) for name in rows.schema().names)
        return rows.select(*fields).into_view()
