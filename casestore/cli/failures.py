"""Errors as one message and an exit code."""

import functools
import os
import re
import signal
import sys
from collections.abc import Callable
from typing import Any

import typer

from casestore.errors import CaseStoreError

_FLAGS = "label|id|metadata|ignore|names|separator|decimal|date_format|missing|encoding|sheet|task"
_FLAGS += "|model|metric|algorithm|similarity"
# The library's advice names Python arguments. A leading space keeps quoted user text out.
_REWORDINGS: tuple[tuple[str, Any], ...] = (
    (r" types=\{(['\"])(.*?)\1: '(\w+)'\}", r" --type \1\2=\3\1"),
    (r" label= with a column name or the values", " --label with a column's name"),
    (r" date_format(?=[ ,.;]|$)", " --date-format"),
    (r" discard_saved=True or", ""),
    (r" store\.grant\(\.\.\., similarity=\.\.\.\)", " `casestore grant --similarity`"),
    (r" with None for a value", " with an empty cell for a value"),
    (
        r"not probabilities or encoded classes",
        "not probabilities or encoded classes (see --classes)",
    ),
    (rf" ({_FLAGS})='(\w+)'", lambda found: f" {_flag(found[1])} {found[2]}"),
    (rf" ({_FLAGS})=(?=')", lambda found: f" {_flag(found[1])} "),
    (rf" ({_FLAGS})=(?=[ ,.;]|$)", lambda found: f" {_flag(found[1])}"),
    (rf" the ({_FLAGS}) option", lambda found: f" {_flag(found[1])}"),
)


def with_flags(message: str) -> str:
    for pattern, replacement in _REWORDINGS:
        message = re.sub(pattern, replacement, message)
    return message


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def reporting(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        try:
            command(*arguments, **options)
            sys.stdout.flush()
        except (typer.Exit, typer.Abort, typer.BadParameter):
            raise
        except BrokenPipeError:
            # Python flushes once more at exit, which would fail aloud.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(128 + signal.SIGPIPE) from None
        except Exception as error:
            if os.environ.get("CASESTORE_TRACEBACK"):
                raise
            tell(f"error: {_describe(error)}")
            raise typer.Exit(1) from None

    return run


def _describe(error: Exception) -> str:
    if isinstance(error, CaseStoreError):
        return with_flags(str(error))
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"unexpected {type(error).__name__}: {error}\nSet CASESTORE_TRACEBACK=1 to see where."


def tell(message: str) -> None:
    """Write to standard error, which keeps messages out of piped results."""
    from casestore.present.values import printable

    print("\n".join(map(printable, f"casestore: {message}".split("\n"))), file=sys.stderr)
