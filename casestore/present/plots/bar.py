"""A small bar chart for each feature, in its own units."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import blended_transform_factory

from casestore.present.plots.scene import GRID, HIGHLIGHT, QUIET, Scale, Scene


def draw_bars(figure: Figure, scene: Scene) -> None:
    """Draw a panel per feature, with a bar per row. Values that have no length are written out."""
    count = len(scene.scales)
    columns = count if count <= 3 else min(6, math.ceil(math.sqrt(count)))
    rows = math.ceil(count / columns)
    # About two inches go to the title and legend.
    points_per_bar = (figure.get_figheight() - 2) * 72 * 0.8 / rows / len(scene.traces)
    size = min(10.0, max(5.0, points_per_bar * 0.72))
    grid = figure.add_gridspec(rows, columns)
    for place, scale in enumerate(scene.scales):
        axes = figure.add_subplot(grid[divmod(place, columns)])
        _panel(axes, scene, scale, size)
        if place % columns == 0:
            ranks = [trace.rank for trace in scene.traces]
            axes.set_yticks(range(len(ranks)), ranks, fontsize=size, color=QUIET)


def _panel(axes: Axes, scene: Scene, scale: Scale, size: float) -> None:
    axes.set(xticks=[], yticks=[], ylim=(len(scene.traces) - 0.4, -0.6))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_facecolor(HIGHLIGHT if scale.highlighted else "#F6F7F9")
    weight = "bold" if scale.highlighted else "normal"
    axes.set_title(scale.name, loc="left", fontsize=size + 1.5, fontweight=weight, pad=3)
    at_edge = blended_transform_factory(axes.transAxes, axes.transData)

    if scale.numbers is None:
        for row, (trace, text) in enumerate(zip(scene.traces, scale.texts, strict=True)):
            axes.plot(0.05, row, trace.marker, color=trace.colour, ms=size / 2, transform=at_edge)
            differs = not scale.agrees[row]
            axes.text(
                0.11, row, text, transform=at_edge, va="center",
                color="black" if differs or trace.is_query else QUIET,
                fontweight="bold" if differs else "normal", fontsize=size, in_layout=False,
            )  # fmt: skip
        return

    lengths = np.nan_to_num(scale.numbers)
    colours = [trace.colour for trace in scene.traces]
    bars = axes.barh(range(len(lengths)), lengths, 0.72, color=colours)
    for row, (trace, bar) in enumerate(zip(scene.traces, bars, strict=True)):
        if trace.dashed:
            bar.set(hatch="////", edgecolor="white", linewidth=0)
        axes.text(
            0.98, row, scale.texts[row], transform=at_edge, ha="right", va="center",
            fontsize=size, in_layout=False,
        )  # fmt: skip
    # Bars start at zero, and stop short of the column of values on the right.
    low, high = min(lengths.min(), 0), max(lengths.max(), 0)
    axes.set_xlim(low, low + ((high - low) or 1) * 1.5)
    axes.axvline(0, color=GRID, linewidth=0.8)
    if not np.isnan(scale.numbers[0]):
        axes.axvline(lengths[0], color="black", linewidth=0.7, linestyle=":")
