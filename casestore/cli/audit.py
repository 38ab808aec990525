"""`casestore audit` and its subcommands."""

from collections.abc import Iterator
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from casestore.cli import options as o
from casestore.cli.options import Text, option
from casestore.cli.output import format_for, say, show_records, write_records, writing
from casestore.cli.stores import open_store

if TYPE_CHECKING:
    import pandas as pd

    from casestore import CaseStore

PAGE_ROWS = 2000


class Export(StrEnum):
    csv = "csv"
    json = "json"


CaseSet = Annotated[Text, option("NAME", "Only this case set.", "--case-set")]
Login = Annotated[Text, option("LOGIN", "Only this login.", "--login")]
Action = Annotated[Text, option("ACTION", "Only this action, such as explain.", "--action")]
Since = Annotated[Text, option("TIME", "From this ISO date or time; UTC if no zone.", "--since")]
Limit = Annotated[int, option("N", "How many of the newest rows.", "--limit", min=1)]


def audit(
    context: typer.Context,
    case_set: CaseSet = None,
    login: Login = None,
    action: Action = None,
    since: Since = None,
    limit: Limit = 20,
    format: o.Format = o.Listing.text,
    store: o.Store = None,
    role: o.Role = None,
) -> None:
    """Read, export, seal and verify the audit.

    Without a subcommand, lists the newest rows.
    """
    if context.invoked_subcommand is None:
        list_entries(case_set, login, action, since, limit, format, store, role)
        return
    # Options before the subcommand count for it too, or `--store X seal` would seal another store.
    given = {
        name: value
        for name, value in context.params.items()
        if getattr(context.get_parameter_source(name), "name", None) == "COMMANDLINE"
    }
    subcommand = context.command.get_command(context, context.invoked_subcommand)  # type: ignore[attr-defined]
    if unusable := given.keys() - {parameter.name for parameter in subcommand.params}:
        flag = min(unusable).replace("_", "-")
        raise typer.BadParameter(f"--{flag} does not apply to {context.invoked_subcommand}.")
    context.default_map = {context.invoked_subcommand: given}


def list_entries(
    case_set: CaseSet = None,
    login: Login = None,
    action: Action = None,
    since: Since = None,
    limit: Limit = 20,
    format: o.Format = o.Listing.text,
    store: o.Store = None,
    role: o.Role = None,
) -> None:
    """List the newest rows."""
    with open_store(store, role) as opened:
        entries = opened.audit_log(**_filters(case_set, login, action, since), limit=limit)
    if format == o.Listing.text and len(entries):
        print_entries(entries)
    else:
        show_records(entries, format, "No audit row matches.")


def export(
    case_set: CaseSet = None,
    login: Login = None,
    action: Action = None,
    since: Since = None,
    format: Annotated[
        Export | None,
        typer.Option(help="json is one object per line. By default as --output ends, or csv."),
    ] = None,
    output: o.Output = None,
    store: o.Store = None,
    role: o.Role = None,
) -> None:
    """Write every row in full, oldest first."""
    filters = _filters(case_set, login, action, since)
    format = format or format_for(output, Export.csv)
    with writing(output) as out, open_store(store, role) as opened:
        write_records(_pages(opened, filters), format, out)


def seal(store: o.Store = None, role: o.Role = None) -> None:
    """Seal the new rows, and print a hash to keep elsewhere."""
    with open_store(store, role) as opened:
        say(opened.seal_audit())


def verify(
    kept: Annotated[Text, option("HASH", "A hash that an earlier seal printed.", "--hash")] = None,
    store: o.Store = None,
    role: o.Role = None,
) -> None:
    """Check that no sealed row was changed or removed."""
    from casestore.present.values import counted

    with open_store(store, role) as opened:
        result = opened.verify_audit(kept)
    unsealed = f"{counted(result.unsealed_rows, 'row')} not yet sealed"
    if not result.seals:
        say(f"There is no seal to verify; {unsealed}. Run `casestore audit seal`.")
        return
    sealed = f"{counted(result.seals, 'seal')} over {counted(result.sealed_rows, 'row')}"
    say(f"Verified {sealed}; {unsealed}.")
    if kept is None:
        say("Only --hash can show that the seals themselves were not replaced.")


def who_saw(
    case_set: o.CaseSetName,
    case_id: Annotated[str, typer.Argument(metavar="ID", help="The case's id.")],
    format: o.Format = o.Listing.text,
    store: o.Store = None,
    role: o.Role = None,
) -> None:
    """List each disclosure of one case."""
    with open_store(store, role) as opened:
        seen = opened.who_saw(case_set, case_id)
    if format == o.Listing.text:
        seen = _compact(seen)
    show_records(seen, format, "No disclosure is recorded under that id.")


def seen_by(
    login: Annotated[str, typer.Argument(metavar="LOGIN", help="A database login.")],
    format: o.Format = o.Listing.text,
    store: o.Store = None,
    role: o.Role = None,
) -> None:
    """List the cases that a login was shown."""
    with open_store(store, role) as opened:
        show_records(opened.seen_by(login), format, "That login was shown no case.")


def print_entries(entries: "pd.DataFrame") -> None:
    from casestore.cli.tables import print_table

    shown = _compact(entries).drop(columns=["space", "details"])
    shown["case_keys"] = [len(keys) if keys else None for keys in shown["case_keys"]]
    print_table(shown.rename(columns={"case_keys": "cases"}).convert_dtypes())


def _compact(entries: "pd.DataFrame") -> "pd.DataFrame":
    """Without what only an export has room for."""
    shown = entries.drop(columns="columns")
    shown["acting_role"] = shown["acting_role"].where(shown["acting_role"] != shown["login"])
    claims = [claim or {} for claim in shown.pop("claims")]
    return shown.assign(**{key: [c.get(key) for c in claims] for key in ("end_user", "purpose")})


def _filters(case_set: Text, login: Text, action: Text, since: Text) -> dict[str, Any]:
    from datetime import UTC, datetime

    try:
        moment = None if since is None else datetime.fromisoformat(since)
    except ValueError:
        example = "Write it like 2024-01-31 or 2024-01-31T09:30+01:00."
        raise typer.BadParameter(example, param_hint="--since") from None
    moment = moment and moment.replace(tzinfo=moment.tzinfo or UTC)
    return {"case_set": case_set, "login": login, "action": action, "since": moment}


def _pages(store: "CaseStore", filters: dict[str, Any]) -> Iterator["pd.DataFrame"]:
    last = 0
    while True:
        page = store.audit_log(**filters, limit=PAGE_ROWS, after_id=last)
        yield page
        if len(page) < PAGE_ROWS:
            return
        last = int(page["id"].iloc[-1])
