"""`casestore check`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from casestore.cli import options as o
from casestore.cli.output import format_for, writing
from casestore.cli.stores import open_store

FOUND_SOMETHING = 3


def check(
    name: o.CaseSetName,
    against: Annotated[
        Path | None, o.option("FILE", "Test rows to search for among the cases.", "--against")
    ] = None,
    k: Annotated[
        int | None, o.option("N", "How many neighbours judge a case. [default: 10]", "-k", min=1)
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 3 if anything is found.")
    ] = False,
    format: Annotated[
        o.Report | None,
        typer.Option(help="json lists every finding. By default as --output ends, or text."),
    ] = None,
    output: o.Output = None,
    end_user: o.EndUser = None,
    purpose: o.Purpose = None,
    names: o.Names = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    date_format: o.DateFormat = None,
    missing: o.Missing = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
    store: o.Store = None,
    role: o.Role = None,
) -> None:
    """Find suspect labels, duplicates, outliers and test overlap.

    Every case is compared with its neighbours, in audited searches under your policy.
    """
    as_json = (format or format_for(output, o.Report.text)) == o.Report.json
    reading = o.file_options(names, separator, decimal, date_format, missing, encoding, sheet)
    with writing(output, against) as out, open_store(store, role) as opened:
        report = opened[name].check(against, k=k, end_user=end_user, purpose=purpose, **reading)
        print(json.dumps(report.to_dict()) if as_json else report, file=out, flush=True)
    if strict and not report.is_clean:
        raise typer.Exit(FOUND_SOMETHING)
