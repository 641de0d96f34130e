"""Runs the benchmarks that are named, or all of them."""

import argparse
from collections.abc import Callable

import polars as pl

from . import anomalies, forecasts, formulas, survival, totals
from .series import COLLECTIONS, TUNING, UNTOUCHED

parser = argparse.ArgumentParser(prog="make bench-time ARGS=", description=__doc__)
parser.add_argument(
    "names",
    nargs="*",
    help="many-series, growth, formulas, cox or cox-speed; forecasts, totals or anomalies, followed by -tuning or "
    f"-untouched; or one of {', '.join(COLLECTIONS)}",
)
parser.add_argument("--repeats", type=int, default=2)
parser.add_argument("--no-peers", action="store_true", help="forecast with this library alone")

if __name__ == "__main__":
    arguments = parser.parse_args()
    # many-series runs first, because it reports the peak memory of the whole process.
    others: dict[str, Callable[[], pl.DataFrame]] = {
        "many-series": forecasts.many_series,
        "growth": forecasts.growth,
        "forecasts-tuning": lambda: forecasts.accuracy(TUNING, not arguments.no_peers),
        "forecasts-untouched": lambda: forecasts.accuracy(UNTOUCHED, not arguments.no_peers),
        "totals-tuning": lambda: totals.compare(totals.TUNING),
        "totals-untouched": lambda: totals.compare(totals.UNTOUCHED),
        "anomalies-tuning": lambda: anomalies.detection(anomalies.TUNING),
        "anomalies-untouched": lambda: anomalies.detection(anomalies.UNTOUCHED),
        "formulas": lambda: formulas.formulas(arguments.repeats),
        "cox": survival.concordance,
        "cox-speed": lambda: survival.speed(arguments.repeats),
    }
    with pl.Config(
        tbl_rows=-1,
        tbl_cols=-1,
        float_precision=4,
        tbl_formatting="MARKDOWN",
        tbl_hide_dataframe_shape=True,
        tbl_hide_column_data_types=True,
        tbl_width_chars=160,
    ):
        for name in arguments.names or others:
            print(others[name]() if name in others else forecasts.accuracy([name], not arguments.no_peers), flush=True)
