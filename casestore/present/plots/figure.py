"""The frame around every plot: title, legend, footnote and file."""

from __future__ import annotations

import io
import textwrap
from os import PathLike
from typing import TYPE_CHECKING

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from casestore.errors import InputError
from casestore.present import wording
from casestore.present.plots.bar import draw_bars
from casestore.present.plots.parallel import draw_parallel
from casestore.present.plots.radar import draw_radar
from casestore.present.plots.scene import MOST_NEIGHBORS, QUIET, Scene, build_scene
from casestore.present.values import counted

if TYPE_CHECKING:
    from casestore.evidence.explanation import Explanation

#: For each type: what draws it, how many features fit at full size, and how to read it.
_TYPES = {
    "radar": (draw_radar, 14, "Each spoke has its own scale, written from the centre outwards."),
    "bar": (draw_bars, 16, "Each panel has its own scale; the dotted line is the query."),
    "parallel": (draw_parallel, 30, "Each axis runs from the lowest to the highest value shown."),
}
#: In inches: the default height, and about how much of it the title and legend take.
_FULL_HEIGHT, _FRAME = 8, 2
_MARGIN = 0.15
_LINE = 0.19


class NotebookFigure(Figure):
    """A figure that notebooks show even though pyplot, which would keep it alive, never sees it."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def draw(
    e: Explanation,
    plot_type: str,
    highlight_differences: bool,
    show_distances: bool,
    save_path: str | PathLike[str] | None,
    figsize: tuple[float, float],
    max_features: int | None,
) -> Figure:
    """Draw an explanation; `Explanation.plot` describes the arguments."""
    if plot_type not in _TYPES:
        raise InputError(f"There is no plot type {plot_type!r}. Use one of: {', '.join(_TYPES)}.")
    if max_features is not None and max_features < 1:
        raise InputError(f"max_features is {max_features}. Give 1 or more, or leave it out.")
    if not len(e.feature_names):
        raise InputError("These cases have no features to plot. Use summary() or to_html().")
    limit = max_features or _room(plot_type, figsize[1], len(e.neighbors))
    scene = build_scene(e, limit, highlight_differences, show_distances)
    if plot_type == "radar" and len(scene.scales) < 3:
        plot_type = "bar"
    painter, _, how_to_read = _TYPES[plot_type]

    # Names such as "cost in $ per $" are text, not mathematics.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):
        figure = NotebookFigure(figsize=figsize, facecolor="white")
        top = _title(figure, e)
        bottom = _legend(figure, scene, _footnote(figure, e, scene, how_to_read))
        width, height = figsize
        side, room = _MARGIN / width, max(1 - (top + bottom) / height, 0.2)
        figure.set_layout_engine("constrained", rect=(side, bottom / height, 1 - 2 * side, room))
        painter(figure, scene)
    if save_path is not None:
        try:
            figure.savefig(save_path, dpi=150)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot save the plot to {save_path}: {error}. "
                "Give a .png, .svg or .pdf file in a folder that exists."
            ) from error
    return figure


def _room(plot_type: str, height: float, neighbors: int) -> int:
    """Return how many features stay readable in a figure of this height."""
    share = (height - _FRAME) / (_FULL_HEIGHT - _FRAME)
    if plot_type == "bar":
        # A panel grows with its bars, and the grid loses columns along with rows.
        share = max(share * 6 / (min(neighbors, MOST_NEIGHBORS) + 1), 0) ** 1.2
    return max(4, round(_TYPES[plot_type][1] * min(share, 1)))


def _write(figure: Figure, inches_up: float, text: str, size: float, **style: str) -> None:
    width, height = figure.get_size_inches()
    figure.text(_MARGIN / width, inches_up / height, text, style, fontsize=size)


def _wrap(figure: Figure, text: str, size: float) -> list[str]:
    return textwrap.wrap(text, max(20, int(figure.get_figwidth() * 72 / (size * 0.56))))


def _title(figure: Figure, e: Explanation) -> float:
    """Write the verdict, its reason and its figures; return the inches that they take."""
    figures = "; ".join(f"{name}: {value}" for name, value in wording.facts(e)[1:])
    reason, details = _wrap(figure, e.reason, 11), _wrap(figure, figures, 9)
    used = _MARGIN
    for lines, size, style in (
        ([e.verdict.capitalize()], 15, {"weight": "bold"}),
        (reason, 11, {}),
        (details, 9, {"color": QUIET}),
    ):
        _write(figure, figure.get_figheight() - used, "\n".join(lines), size, va="top", **style)
        used += len(lines) * size * 1.45 / 72
    return used + _MARGIN / 2


def _footnote(figure: Figure, e: Explanation, scene: Scene, how_to_read: str) -> float:
    """Write how to read the plot and what it leaves out; return the inches that this takes."""
    sentences = [how_to_read, wording.feature_selection(len(scene.scales), len(e.feature_names))]
    if any(scale.highlighted for scale in scene.scales):
        sentences.append("The shaded features differ most.")
    if scene.omitted_cases:
        sentences.append(f"Not drawn: {counted(scene.omitted_cases, 'further case')}.")
    lines = _wrap(figure, " ".join(filter(None, [*sentences, *wording.notes(e)])), 8.5)
    _write(figure, _MARGIN / 2, "\n".join(lines), 8.5, va="bottom", color=QUIET)
    return _MARGIN + len(lines) * 0.15


def _legend(figure: Figure, scene: Scene, inches_up: float) -> float:
    """Put the legend above the footnote; return the inches that both take."""
    traces = scene.traces + scene.erased
    width, height = figure.get_size_inches()
    widest = max(len(trace.legend) for trace in traces) * 0.068 + 0.6
    columns = max(1, int(width / widest))
    figure.legend(
        [Line2D([], [], **trace.line_style) for trace in traces],
        [trace.legend for trace in traces],
        loc="lower left", bbox_to_anchor=(_MARGIN / width, inches_up / height), ncols=columns,
        frameon=False, fontsize=9, handlelength=2.8, borderaxespad=0, borderpad=0,
    )  # fmt: skip
    return inches_up + -(-len(traces) // columns) * _LINE + _MARGIN / 2
