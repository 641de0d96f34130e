"""Draws the speed of each contender relative to the best peer."""

from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

COLOURS = {"gbm, Polars": "#0b5cad", "gbm, SQL": "#6aaee8", "CatBoost": "#c9c9c9"}


def draw(results: dict[str, pl.DataFrame], path: Path) -> None:
    """Draw one panel for training and one for prediction, with a group of bars for each workload."""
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
