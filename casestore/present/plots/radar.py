"""A radar chart with a scale of its own on every spoke."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from casestore.present.plots.scene import GRID, HIGHLIGHT, QUIET, Scale, Scene
from casestore.present.values import shorten

#: The radius of each scale's lowest value; the hole keeps low values apart.
_INNER = 0.4
_OUTER = _INNER + 1
#: More spokes than this leave no room for level labels.
_CROWDED = 18
_LISTED_LEVELS = 3


def draw_radar(figure: Figure, scene: Scene) -> None:
    """Draw a spoke per feature, from its lowest to its highest value shown, and a ring per row."""
    count = len(scene.scales)
    crowded = count > _CROWDED
    size = min(10.0, figure.get_figheight() * (0.8 if crowded else 1.1))
    angles = np.linspace(0, 2 * math.pi, count, endpoint=False)
    directions = np.column_stack([np.sin(angles), np.cos(angles)])
    axes = figure.add_subplot(aspect="equal")
    reach = _OUTER * (1.9 if crowded else 1.28)
    axes.set(xlim=(-_OUTER * 1.9, _OUTER * 1.9), ylim=(-reach, reach))
    axes.set_axis_off()

    closed = [*range(count), 0]
    for radius in (_INNER, _INNER + 0.5, _OUTER):
        axes.plot(*(directions[closed] * radius).T, color=GRID, linewidth=0.8, zorder=1)
    for scale, (x, y) in zip(scene.scales, directions, strict=True):
        spoke = [x * _INNER, x * _OUTER], [y * _INNER, y * _OUTER]
        axes.plot(*spoke, color=GRID, linewidth=0.8, zorder=1)
        if scale.highlighted:
            axes.plot(*spoke, color=HIGHLIGHT, linewidth=14, solid_capstyle="round", zorder=0)
        _label(axes, scale, x, y, size, crowded)
    for trace, places in zip(scene.traces, scene.places, strict=True):
        points = directions * (_INNER + places)[:, None]
        axes.plot(*points[closed].T, **trace.line_style)


def _label(axes: Axes, scale: Scale, x: float, y: float, size: float, crowded: bool) -> None:
    """Write a spoke's name above its range: level if there is room, else along the spoke."""
    if crowded:
        angle = math.atan(y / x) if x else math.pi / 2
        lift, side = y * 10, "left" if x >= 0 else "right"
    else:
        angle = 0.0
        lift = y * 10 + (size * 1.3 * np.sign(y) if abs(y) > 0.95 else y * size * 0.5)
        side = "center" if abs(x) < 0.1 else "left" if x > 0 else "right"
    write = partial(
        axes.annotate, xy=(x * _OUTER, y * _OUTER), xytext=(x * 12, lift), ha=side,
        textcoords="offset points", rotation=math.degrees(angle), rotation_mode="anchor",
        in_layout=False,
    )  # fmt: skip
    name = shorten(scale.name, 24) if crowded else scale.name
    write(name, va="bottom", size=size + 1, weight="bold" if scale.highlighted else "normal")
    write(_extent(scale), va="top", size=size, color=QUIET)


def _extent(scale: Scale) -> str:
    """Write a spoke's values from the centre outwards, or the query's if there are too many."""
    texts = [shorten(text, 16) for _, text in sorted(scale.ticks.items())]
    if len(texts) == 1:
        return f"all {scale.texts[0]}"
    if len(texts) > _LISTED_LEVELS:
        return f"query {scale.texts[0]}; {len(texts) - 1} others"
    return " → ".join(texts)
