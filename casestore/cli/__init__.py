"""The `casestore` command. Commands import the library when they run, so that help is quick."""

import io
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from casestore import __version__
from casestore.cli import access, audit, catalogue, changes, check, demo, explain, load, psql
from casestore.cli.failures import reporting


def main() -> None:
    _prepare_process()
    build_app()(prog_name="casestore")


def run_script(command: Callable[..., None]) -> None:
    """Run one function as a program with this command's help, messages and exit codes."""
    _prepare_process()
    script = _new_app()
    script.command()(reporting(command))
    script()


def build_app() -> typer.Typer:
    app = _new_app()
    app.callback(no_args_is_help=True)(_casestore)
    for command in (demo.demo, load.load, explain.explain, check.check):
        app.command()(reporting(command))
    app.command("list")(reporting(catalogue.list_case_sets))
    for other in (
        catalogue.info, changes.delete, changes.erase, changes.drop, changes.reindex,
        changes.refit, access.grant, access.grants, access.revoke, changes.upgrade,
    ):  # fmt: skip
        app.command()(reporting(other))
    app.command(context_settings=psql.PASS_THROUGH)(reporting(psql.psql))

    log = _new_app()
    log.callback(invoke_without_command=True)(reporting(audit.audit))
    log.command("list")(reporting(audit.list_entries))
    for action in (audit.export, audit.seal, audit.verify, audit.who_saw, audit.seen_by):
        log.command()(reporting(action))
    app.add_typer(log, name="audit")
    return app


def _prepare_process() -> None:
    # Unwinding, rather than dying, removes half-written output.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected results are UTF-8 in any locale. A terminal gets what it can show.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def _new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"casestore {__version__}")
        raise typer.Exit


def _casestore(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Explain predictions with the training cases that they resemble.

    Start with `casestore demo`. The other commands work on the store that --store or
    $CASESTORE_URL names: a folder, or a postgresql:// URL.
    """
