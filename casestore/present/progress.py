"""A progress bar on the terminal, for work that turns out to be long."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

_PATIENCE = 1.0  # seconds
_SCREEN = threading.Lock()  # one bar at a time


@contextmanager
def progress(what: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each number of rows done."""
    began, done = time.monotonic(), 0
    bar: Any = None

    def advance(rows: int) -> None:
        nonlocal bar, done
        done += rows
        if bar is None and time.monotonic() - began > _PATIENCE and _is_watched() and _free():
            cleanup.callback(_SCREEN.release)
            bar = cleanup.enter_context(_new_bar())
            bar.add_task(what, total=total)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as cleanup:
        yield advance


def _free() -> bool:
    return _SCREEN.acquire(blocking=False)


def _is_watched() -> bool:
    if "ipykernel" in sys.modules:
        return find_spec("ipywidgets") is not None  # which Rich needs in a notebook
    return sys.stderr is not None and sys.stderr.isatty()


def _new_bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    return Progress(
        "{task.description}",
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
