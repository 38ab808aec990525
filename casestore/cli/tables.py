"""Frames as tables for people. Rich's own would take minutes over a long audit listing."""

import json
from datetime import UTC, datetime
from typing import Any

import pandas as pd
from rich.cells import cell_len

from casestore.cli.output import terminal_width
from casestore.present.load_report import wrapped
from casestore.present.values import native, number, printable, strict_json

_GAP = "  "


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {name: native(value) for name, value in row.items()} for row in frame.to_dict("records")
    ]


def print_table(frame: pd.DataFrame) -> None:
    """Columns without a value are left out. What a terminal cannot hold is shown row by row."""
    rows = [{name: _text(value) for name, value in row.items()} for row in records(frame)]
    names = [name for name in frame.columns if any(row[name] for row in rows)]
    widths = {name: max(len(name), *(cell_len(row[name]) for row in rows)) for name in names}
    room = terminal_width()
    if room is not None and sum(widths.values()) + len(_GAP) * (len(names) - 1) > room:
        margin = max(map(len, names))
        blocks = (
            "\n".join(
                wrapped(name.ljust(margin) + _GAP, row[name], room) for name in names if row[name]
            )
            for row in rows
        )
        print(*blocks, sep="\n\n")
        return
    numeric = {name for name in names if frame[name].dtype.kind in "iuf"}
    heading, rule = {name: name for name in names}, {name: "-" * widths[name] for name in names}
    for row in (heading, rule, *rows):
        print(_GAP.join(_padded(row[n], widths[n], n in numeric) for n in names).rstrip())


def _padded(text: str, width: int, is_number: bool) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if is_number else text + padding


def _text(value: Any) -> str:
    if value is None or (isinstance(value, dict) and not value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return number(value)
    if isinstance(value, datetime) and value.tzinfo:
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, dict):
        value = json.dumps(strict_json(value), ensure_ascii=False)
    return printable(str(value))
