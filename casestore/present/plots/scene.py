"""What every type of plot draws: one scale for each feature, one trace for each row."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from casestore.present import wording
from casestore.present.values import as_number, shorten, show

if TYPE_CHECKING:
    from casestore.evidence.explanation import Explanation

# From Okabe and Ito's colour-blind safe palette; markers and dashes repeat what colour says.
_COLOURS = {"agrees": "#0072B2", "disagrees": "#D55E00", "neutral": "#0072B2"}
_MARKERS = "os^vP<>Xph"
HIGHLIGHT = "#FDF1CF"
QUIET = "#59616B"
GRID = "#D0D4DA"
#: Where a missing number is drawn, on scales that otherwise run from 0 to 1.
MISSING_PLACE = -0.14
MOST_NEIGHBORS, MOST_OPPOSING = 10, 3
_HIGHLIGHTED = 3


@dataclass(frozen=True)
class Trace:
    """The query or one case."""

    rank: str
    legend: str
    colour: str
    marker: str
    dashed: bool = False
    is_query: bool = False
    erased: bool = False

    @property
    def line_style(self) -> dict[str, Any]:
        """The arguments by which Matplotlib draws its line."""
        return {
            "color": self.colour,
            "marker": self.marker,
            "linestyle": "none" if self.erased else "--" if self.dashed else "-",
            "linewidth": 2.4 if self.is_query else 1.2,
            "markersize": 5,
            "alpha": 1 if self.is_query else 0.75,
            "zorder": 4 if self.is_query else 3,
        }


@dataclass(frozen=True)
class Scale:
    """One feature, with an entry for each trace that is drawn."""

    name: str
    texts: list[str]
    #: Its values if they are numbers, NaN where missing; otherwise None.
    numbers: NDArray[np.float64] | None
    #: From 0 for the lowest value shown to 1 for the highest; categories are evenly spaced.
    places: NDArray[np.float64]
    ticks: dict[float, str]
    agrees: list[bool]
    highlighted: bool


@dataclass(frozen=True)
class Scene:
    """The traces, the query's first, and the scales."""

    traces: list[Trace]
    scales: list[Scale]
    #: Erased cases, which appear in the legend alone.
    erased: list[Trace]
    omitted_cases: int

    @property
    def places(self) -> NDArray[np.float64]:
        """A row for each trace and a column for each scale."""
        return np.column_stack([scale.places for scale in self.scales])


def build_scene(e: Explanation, max_features: int, highlight: bool, distances: bool) -> Scene:
    """Choose the features and cases to draw, and place each value on its feature's scale."""
    comparison = e.comparison
    everyone = wording.headings(e)
    count = len(e.neighbors)
    headings = everyone[:count][:MOST_NEIGHBORS] + everyone[count:][:MOST_OPPOSING]
    prediction = shorten(wording.label_text(e, e.predicted_class), 24)
    traces = [Trace("query", f"Query, predicted {prediction}", "black", "D", is_query=True)]
    erased, rows, values = [], [], [comparison.query]
    for heading in headings:
        if case := comparison.values[heading.row]:
            traces.append(_trace(heading, distances))
            rows.append(heading.row)
            values.append(case)
        else:
            erased.append(
                Trace(heading.rank, f"{heading.rank} {heading.label}", QUIET, "x", erased=True)
            )

    columns = comparison.most_telling(max_features)
    weight = (comparison.shares * ~comparison.agrees)[rows].sum(axis=0)
    ranked = sorted((column for column in columns if weight[column]), key=lambda c: -weight[c])
    emphasised = ranked[: min(_HIGHLIGHTED, len(columns) // 2)] if highlight else []
    scales = [
        _scale(
            comparison.names[column],
            [row[column] for row in values],
            [True, *comparison.agrees[rows, column]],
            column in emphasised,
        )
        for column in columns
    ]
    return Scene(traces, scales, erased, len(everyone) - len(headings))


def _trace(heading: wording.CaseHeading, distances: bool) -> Trace:
    details = [f"case {shorten(heading.id, 14)}"] if heading.id else []
    details += [f"distance {heading.distance}"] if distances and heading.distance else []
    details += heading.marks
    legend = f"{heading.rank}: {shorten(heading.label, 20)}"
    legend += f" ({', '.join(details)})" if details else ""
    marker = _MARKERS[heading.row % len(_MARKERS)]
    dashed = heading.stance == "disagrees"
    return Trace(heading.rank, legend, _COLOURS[heading.stance], marker, dashed)


def _scale(name: str, values: list[Any], agrees: list[bool], highlighted: bool) -> Scale:
    texts = wording.distinct(values[0], values[1:], 22)
    present = [value for value in values if value is not None]
    measured = np.array([_measure(value) for value in values])
    numbers = None
    if present and np.isfinite(measured).sum() == len(present):
        lowest, highest = np.nanmin(measured), np.nanmax(measured)
        span = highest - lowest
        places = (measured - lowest) / span if span else measured * 0 + 0.5
        places = np.nan_to_num(places, nan=MISSING_PLACE)
        labelled = [np.nanargmin(measured), np.nanargmax(measured), places.argmin()]
        ticks = {float(places[row]): texts[row] for row in labelled}
        if not math.isnan(as_number(present[0])):
            numbers = measured
    else:
        keys = [repr(value) for value in values]
        levels = sorted(set(keys))
        steps = len(levels) - 1
        places = np.array([levels.index(key) / steps if steps else 0.5 for key in keys])
        ticks = dict(zip(places.tolist(), texts, strict=True))
    return Scale(show(name, 32), texts, numbers, places, ticks, agrees, highlighted)


def _measure(value: Any) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, date):
        clock = [getattr(value, unit, 0) for unit in ("hour", "minute", "second")]
        return value.toordinal() * 86400.0 + clock[0] * 3600 + clock[1] * 60 + clock[2]
    return as_number(value)
