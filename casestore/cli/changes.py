"""Commands that remove things or keep a store in order."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from casestore.cli import options as o
from casestore.cli.failures import tell
from casestore.cli.output import say
from casestore.cli.stores import open_store, require_store
from casestore.errors import InputError

Ids = Annotated[o.Texts, typer.Argument(metavar="ID...", help="The cases' ids.")]
IdFile = Annotated[Path | None, o.option("FILE", "A file with one id per line.", "--ids-from")]


def delete(
    name: o.CaseSetName,
    ids: Ids = None,
    id_file: IdFile = None,
    store: o.Store = None,
    role: o.Role = None,
) -> None:
    """Take cases out of every search.

    Saved explanations still show them, and a later load may add them again. See also erase.
    """
    wanted = _ids(ids, id_file, required=True)
    with open_store(store, role) as opened:
        _report("Deleted", opened[name].delete(wanted), wanted, name)


def erase(
    name: o.CaseSetName,
    ids: Ids = None,
    id_file: IdFile = None,
    purge: Annotated[
        bool,
        typer.Option("--purge", help="Also rewrite the store's files. Searches wait meanwhile."),
    ] = False,
    yes: o.Yes = False,
    store: o.Store = None,
    role: o.Role = None,
) -> None:
    """Remove every trace of cases, for good.

    They leave all spaces and saved explanations, and later loads skip them. Without ids, --purge
    clears what earlier erasures left in the files.
    """
    wanted = _ids(ids, id_file, required=not purge)
    with open_store(store, role) as opened:
        case_set = opened[name]
        if wanted:
            _confirm(f"Erase {len(wanted):,} case(s) from {name!r} for good?", yes)
            _report("Erased", case_set.erase(wanted), wanted, name)
        if purge:
            case_set.purge()
            say("Purged the store's files. Backups and the write-ahead log age out on their own.")


def drop(
    name: o.CaseSetName,
    space: Annotated[o.Text, o.option("SPACE", "Drop only this space.", "--space")] = None,
    discard_saved: Annotated[
        bool, typer.Option("--discard-saved", help="Drop its saved explanations too.")
    ] = False,
    yes: o.Yes = False,
    store: o.Store = None,
    role: o.Role = None,
) -> None:
    """Remove a case set, or one of its spaces. The audit stays."""
    what = f"the case set {name!r}" if space is None else f"the space {space!r} of {name!r}"
    with open_store(store, role) as opened:
        case_set = opened[name]
        _confirm(f"Drop {what}?", yes)
        if space is None:
            opened.drop(name, discard_saved=discard_saved)
        else:
            case_set.drop_space(space)
    say(f"Dropped {what}.")


def reindex(name: o.CaseSetName, store: o.Store = None, role: o.Role = None) -> None:
    """Rebuild the indexes. Results stay the same."""
    with open_store(store, role) as opened:
        opened[name].reindex()
    say(f"Reindexed {name!r}.")


def refit(name: o.CaseSetName, store: o.Store = None, role: o.Role = None) -> None:
    """Fit the feature spaces to today's cases. Distances change."""
    with open_store(store, role) as opened:
        opened[name].refit()
    say(f"Refitted the spaces of {name!r} that need no model.")


def upgrade(store: o.Store = None, role: o.Role = None) -> None:
    """Bring a store from an older casestore up to date.

    Back it up first, and log in as its owner.
    """
    from casestore import CaseStore

    if role is not None:
        raise typer.BadParameter("An upgrade runs as the owner's own login.", param_hint="--role")
    require_store(store)
    say("Upgraded the store." if CaseStore.upgrade(store) else "The store is up to date.")


def _ids(ids: o.Texts, id_file: Path | None, *, required: bool) -> list[str]:
    wanted = list(ids or ())
    if id_file is not None:
        from casestore.ingest.files.reading import open_text
        from casestore.ingest.options import LoadOptions

        with open_text(id_file, LoadOptions()) as lines:
            wanted += filter(None, map(str.strip, lines))
    if required and not wanted:
        raise typer.BadParameter("Give at least one id.")
    return list(dict.fromkeys(wanted))


def _report(done: str, count: int, wanted: list[str], name: str) -> None:
    say(f"{done} {count:,} case{'s' * (count != 1)} from {name!r}.")
    if count < len(wanted):
        tell(f"warning: {len(wanted) - count:,} of the {len(wanted):,} ids matched no case.")


def _confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise InputError(f"{question} There is no terminal to ask on; confirm with --yes.")
    typer.confirm(question, abort=True, err=True)
