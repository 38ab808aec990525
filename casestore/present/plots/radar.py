"""A radar chart with a scale of its own on every spoke."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.figure import Figure

from casestore.present.plots.scene import GRID, HIGHLIGHT, MISSING_PLACE, QUIET, Scale, Scene
from casestore.present.values import shorten

#: The radius of each scale's lowest value; the hole keeps low values apart.
_INNER = 0.4
_LISTED_LEVELS = 3


def draw_radar(figure: Figure, scene: Scene) -> None:
    """Draw a spoke per feature, from its lowest to its highest value shown, and a ring per row."""
    count = len(scene.scales)
    size = min(10.0, figure.get_figheight() * (1.25 if count <= 8 else 1.05))
    angles = np.linspace(0, 2 * math.pi, count, endpoint=False)
    directions = np.column_stack([np.sin(angles), np.cos(angles)])
    outer = _INNER + 1
    axes = figure.add_subplot(aspect="equal")
    axes.set(xlim=(-outer * 1.9, outer * 1.9), ylim=(-outer * 1.28, outer * 1.28))
    axes.set_axis_off()

    closed = [*range(count), 0]
    for radius in (_INNER, _INNER + 0.5, outer):
        axes.plot(*(directions[closed] * radius).T, color=GRID, linewidth=0.8, zorder=1)
    for scale, (x, y) in zip(scene.scales, directions, strict=True):
        spoke = [x * _INNER, x * outer], [y * _INNER, y * outer]
        axes.plot(*spoke, color=GRID, linewidth=0.8, zorder=1)
        if scale.highlighted:
            axes.plot(*spoke, color=HIGHLIGHT, linewidth=14, solid_capstyle="round", zorder=0)
        # The name sits above its range, and the pair clears the end of the spoke.
        lift = y * 10 + (size * 1.3 * np.sign(y) if abs(y) > 0.95 else y * size * 0.5)
        side = "center" if abs(x) < 0.1 else "left" if x > 0 else "right"
        for text, vertical, colour, bold in (
            (scale.name, "bottom", "black", scale.highlighted),
            (_extent(scale), "top", QUIET, False),
        ):
            axes.annotate(
                text, (x * outer, y * outer), (x * 12, lift - (vertical == "top")),
                textcoords="offset points", ha=side, va=vertical, color=colour, in_layout=False,
                fontsize=size + (vertical == "bottom"), fontweight="bold" if bold else "normal",
            )  # fmt: skip
    for trace, places in zip(scene.traces, scene.places, strict=True):
        points = directions * (_INNER + places)[:, None]
        axes.plot(*points[closed].T, **trace.line_style)


def _extent(scale: Scale) -> str:
    """Write a spoke's values from the centre outwards."""
    texts = [shorten(text, 16) for _, text in sorted(scale.ticks.items())]
    if len(texts) == 1:
        return f"all {scale.texts[0]}"
    if len(texts) > _LISTED_LEVELS and MISSING_PLACE not in scale.ticks:
        texts = [texts[0], f"{len(texts) - 2} more", texts[-1]]
    return " → ".join(texts)
