"""Frames as tables for people. Cells are `Text`, so they are never markup."""

import json
from datetime import UTC, datetime
from typing import Any

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from casestore.cli.output import console
from casestore.present.values import native, number, printable, strict_json

_WIDEST_CELL = 28
_UNBOUNDED = 100_000


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {name: native(value) for name, value in row.items()} for row in frame.to_dict("records")
    ]


def print_table(frame: pd.DataFrame) -> None:
    """Columns without a value are left out. What a terminal cannot hold is shown row by row."""
    rows = [{name: _text(value) for name, value in row.items()} for row in records(frame)]
    names = [name for name in frame.columns if any(row[name] for row in rows)]
    screen = console()
    if not screen.is_terminal:
        screen.width = _UNBOUNDED  # a row stays on one line, for grep
    widths = {name: max(len(name), *(cell_len(row[name]) for row in rows)) for name in names}
    if sum(min(width, _WIDEST_CELL) + 2 for width in widths.values()) - 2 > screen.width:
        for place, row in enumerate(rows):
            block = Table.grid(padding=(0, 2))
            block.add_column(style="bold")
            block.add_column(overflow="fold")
            for name in filter(row.get, names):
                block.add_row(Text(name), Text(row[name]))
            screen.print(*([""] if place else []), block)
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for name in names:
        table.add_column(
            Text(name),
            justify="right" if frame[name].dtype.kind in "iuf" else "left",
            no_wrap=widths[name] <= _WIDEST_CELL,
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(row[name]) for name in names))
    screen.print(table)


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
