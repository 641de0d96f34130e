"""Draws the charts of the README and of the page on performance."""

from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

COLOURS = {"gbm, Polars": "#0b5cad", "gbm, SQL": "#6aaee8", "CatBoost": "#c9c9c9"}


def draw(results: dict[str, pl.DataFrame], path: Path) -> None:
    """Draw the speed relative to the best peer, in one panel for training and one for prediction."""
    figure = Figure(figsize=(9, 0.7 * len(results) + 1.2), layout="constrained")
    for axes, task in zip(figure.subplots(1, 2, sharey=True), ("train", "predict"), strict=True):
        for position, (contender, colour) in enumerate(COLOURS.items()):
            ratios = [table.filter(contender=contender)[f"{task} x"].item() for table in results.values()]
            rows = [row + 0.27 * (position - 1) for row in range(len(results))]
            axes.bar_label(axes.barh(rows, ratios, 0.27, color=colour, label=contender), fmt=" %.1f", fontsize=8)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_yticks(range(len(results)), list(results))
        axes.set_title(f"{task}: speed, where the best peer is 1", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    axes.invert_yaxis()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def draw_defaults(summary: pl.DataFrame, path: Path) -> None:
    """Draw each contender's loss against its training time. A line joins this library's efforts."""
    figure = Figure(figsize=(7.5, 3.8), layout="constrained")
    axes, is_ours = figure.subplots(), pl.col("contender").str.starts_with("gbm")
    axes.plot(*summary.filter(is_ours)["train", "loss"], "o-", color=COLOURS["gbm, Polars"])
    axes.plot(*summary.filter(~is_ours)["train", "loss"], "s", color="#777777")
    for name, seconds, loss in summary["contender", "train", "loss"].iter_rows():
        label = name.replace("normal", "no options")
        axes.annotate(label, (seconds, loss), xytext=(6, 6), textcoords="offset points", fontsize=9)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.13)
    axes.set_xlabel("Training time, where LightGBM's default is 1 (lower is better)")
    axes.set_ylabel("Test loss, where LightGBM's is 1")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
