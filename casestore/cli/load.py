"""`casestore load`, and what the loader scripts share with it."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from casestore.cli import options as o
from casestore.cli.failures import with_flags
from casestore.cli.options import Text, Texts, items, option, settings
from casestore.cli.stores import store_exists


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


Label = Annotated[Text, option("COLUMN", "The label. Needed on the first load.", "--label")]
Id = Annotated[Text, option("COLUMN", "Ids, by which later loads update cases.", "--id")]
Metadata = Annotated[
    Texts, option("COLUMNS", "Shown and filtered on, but no part of the distance.", "--metadata")
]
Ignore = Annotated[Texts, option("COLUMNS", "Not stored.", "--ignore")]
Types = Annotated[
    Texts,
    option(
        "COLUMN=TYPE",
        "number, integer, float, decimal, category, boolean, date, datetime, duration, or text "
        "(which is metadata).",
        "--type",
        "--types",
    ),
]
TaskOption = Annotated[
    Task | None, typer.Option("--task", help="By default judged from the labels.")
]
Source = Annotated[Text, option("TEXT", "What to record as the load's source.", "--source")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Check every row and report, but store nothing.")
]


def load(
    name: o.CaseSetName,
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="CSV or TSV (also .gz), Parquet, JSON Lines, xlsx."),
    ],
    label: Label = None,
    id: Id = None,
    metadata: Metadata = None,
    ignore: Ignore = None,
    types: Types = None,
    weights: Annotated[
        Texts,
        option("COLUMN=NUMBER", "A feature's weight in the distance.", "--weight", "--weights"),
    ] = None,
    embeddings: Annotated[
        Texts, option("COLUMNS", "Columns that hold vectors.", "--embeddings")
    ] = None,
    feature_names: Annotated[
        Texts, option("A,B,...", "New names for the features, in order.", "--feature-names")
    ] = None,
    task: TaskOption = None,
    source: Source = None,
    dry_run: DryRun = False,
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
    """Load a file of training cases, all or nothing.

    The store and the case set are created if need be. With ids, a later load adds new cases and
    updates changed ones; without, it appends. The same file twice changes nothing.
    """
    try:
        numbers = {key: float(text) for key, text in settings(weights, "--weight").items()}
    except ValueError:
        raise typer.BadParameter("Write COLUMN=NUMBER.", param_hint="--weight") from None
    load_and_report(
        name, file, store, role, dry_run,
        **column_options(label, id, metadata, ignore, types, task),
        **o.file_options(names, separator, decimal, date_format, missing, encoding, sheet),
        weights=numbers, embeddings=items(embeddings) or None,
        feature_names=items(feature_names) or None, source=source,
    )  # fmt: skip


def column_options(
    label: Text, id: Text, metadata: Texts, ignore: Texts, types: Texts, task: Task | None
) -> dict[str, Any]:
    return {
        "label": label,
        "id": id,
        "metadata": items(metadata),
        "ignore": items(ignore),
        "types": settings(types, "--type"),
        "task": task and task.value,
    }


def load_and_report(
    name: str, data: Any, location: Text, role: Text, dry_run: bool, **options: Any
) -> None:
    from casestore import CaseStore, loading
    from casestore.cli.output import terminal_width
    from casestore.ingest.options import LoadOptions

    is_named = location is not None or os.environ.get("CASESTORE_URL")
    if dry_run and not (is_named and store_exists(location)):
        report = loading.preview(None, name, data, LoadOptions(**options))
    else:
        if isinstance(data, Path):
            data.expanduser().stat()  # a mistyped file should not leave a new store behind
        with CaseStore(location, role=role) as store:
            if dry_run:
                report = store.preview(name, data, **options)
            else:
                loaded = store.load(name, data, **options)
                assert loaded.report is not None
                report = loaded.report
    report.notes = list(map(with_flags, report.notes))
    print(report.text(terminal_width()))
