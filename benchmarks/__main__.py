"""The command line: runs the named benchmarks, or all of them, and prints Markdown tables."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl

from . import accuracy, chart, growth, intervals, no_options, one_row, shipping, sparse, speed, text, unseen
from .tables import SETS
from .workloads import WORKLOADS, dense


def show(name: str, table: pl.DataFrame) -> None:
    """Print a whole table as Markdown."""
    style = {"tbl_formatting": "MARKDOWN", "tbl_hide_column_data_types": True, "tbl_hide_dataframe_shape": True}
    with pl.Config(**style, tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, fmt_str_lengths=40, float_precision=4):  # type: ignore[arg-type]
        print(f"\n## {name}\n\n{table}", flush=True)


def main() -> None:
    """Parse the arguments and run."""
    repeated: dict[str, Callable[[int], pl.DataFrame]] = {
        "imported": lambda repeats: speed.imported(dense(), repeats),
        "small-groups": no_options.small_groups,
        "one-row": one_row.compare,
        "latency": shipping.latency,
        "judging": shipping.judging,
        "rows": growth.by_rows,
        "threads": growth.by_threads,
    }
    unrepeated: dict[str, Callable[[], pl.DataFrame]] = {
        f"accuracy-{name}": partial(accuracy.compare, tables) for name, tables in SETS.items()
    }
    unrepeated |= {"text": text.compare, "text-million": text.million, "intervals": intervals.compare}
    unrepeated |= {"unseen-tuning": partial(unseen.compare, False), "unseen-untouched": partial(unseen.compare, True)}
    unrepeated |= {"unseen-cost": unseen.cost_on_random_rows, "sparse": sparse.compare}
    defaults = {f"defaults-{name}": tables for name, tables in SETS.items()}
    default_names = [*WORKLOADS, *defaults, *repeated, *unrepeated]
    recorders = {"record-rivals": accuracy.record_rivals, "record-unseen-rivals": unseen.record_rivals}
    unrepeated |= recorders
    all_names = [*default_names, *recorders]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", choices=all_names, help=f"any of: {', '.join(all_names)}")
    parser.add_argument("--repeats", type=int, default=3, help="the number of timed runs after the warm-up")
    parser.add_argument("--no-memory", action="store_true", help="skip the extra training that measures peak memory")
    parser.add_argument("--shell", type=Path, help="the path of a build of the gbm shell to time as well")
    parser.add_argument("--no-peers", action="store_true", help="with --shell, compare only our own engines")
    parser.add_argument("--skip", nargs="+", default=[], choices=no_options.CONTENDERS, help="leave out of defaults-*")
    parser.add_argument("--chart", type=Path, help="draw the workloads' results, or those of defaults-*, to this file")
    arguments = parser.parse_args()

    speeds = {}
    for name in arguments.names or default_names:
        if name in defaults:
            results = no_options.measure(defaults[name], arguments.repeats, arguments.skip)
            show(name, results)
            show(f"{name}, over all tables", no_options.summarise(results))
            if arguments.chart:
                chart.draw_defaults(no_options.summarise(results), arguments.chart)
            continue
        if name not in WORKLOADS:
            show(name, repeated[name](arguments.repeats) if name in repeated else unrepeated[name]())
            continue
        if arguments.no_peers and arguments.shell:
            show(name, speed.engines(WORKLOADS[name](), arguments.repeats, arguments.shell))
            continue
        explain = name.startswith("dense")
        speeds[name] = speed.compare(
            WORKLOADS[name](), arguments.repeats, explain, not arguments.no_memory, arguments.shell
        )
        show(name, speeds[name])
    if arguments.chart and speeds:
        chart.draw(speeds, arguments.chart)


if __name__ == "__main__":
    main()
