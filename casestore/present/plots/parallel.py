"""Parallel coordinates, laid horizontally so that names and categories read without tilting."""

from __future__ import annotations

from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from casestore.present.plots.scene import GRID, HIGHLIGHT, MISSING_PLACE, QUIET, Scene


def draw_parallel(figure: Figure, scene: Scene) -> None:
    """Draw an axis per feature, from its lowest to its highest value shown, and a line per row."""
    count = len(scene.scales)
    size = min(10.0, max(5.0, figure.get_figheight() * 72 * 0.45 / count))
    axes = figure.add_subplot()
    # The values at both ends of each axis are written beside it.
    longest = max(len(text) for scale in scene.scales for text in scale.ticks.values())
    margin = 0.04 + longest * size * 0.0155 / figure.get_figwidth()
    left = min(scene.places.min(), 0) - margin
    axes.set(xticks=[], xlim=(left, 1 + margin), ylim=(count - 0.5, -0.5))
    axes.set_yticks(range(count), [scale.name for scale in scene.scales], fontsize=size + 1)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)

    halo = [withStroke(linewidth=3, foreground="white")]
    for row, (scale, name) in enumerate(zip(scene.scales, axes.get_yticklabels(), strict=True)):
        axes.plot([0, 1], [row, row], color=GRID, linewidth=1, zorder=1)
        if scale.highlighted:
            half = min(0.45, count * 0.02)
            axes.axhspan(row - half, row + half, color=HIGHLIGHT, linewidth=0, zorder=0)
            name.set_fontweight("bold")
        for place, text in scale.ticks.items():
            if place == MISSING_PLACE or (place == 0 and MISSING_PLACE not in scale.ticks):
                offset, horizontal, vertical = (-8, 0), "right", "center"
            elif place == 1:
                offset, horizontal, vertical = (8, 0), "left", "center"
            else:
                offset, horizontal, vertical = (7, 2), "left", "bottom"
            axes.annotate(
                text, (place, row), offset, textcoords="offset points", ha=horizontal, va=vertical,
                fontsize=size, color=QUIET, zorder=5, path_effects=halo, in_layout=False,
            )  # fmt: skip
    for trace, places in zip(scene.traces, scene.places, strict=True):
        axes.plot(places, range(count), **trace.line_style)
