"""Arguments and options that several commands take."""

import csv
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from casestore.errors import InputError


class Listing(StrEnum):
    text = "text"
    json = "json"
    csv = "csv"


class Report(StrEnum):
    text = "text"
    json = "json"


class Metric(StrEnum):
    euclidean = "euclidean"
    manhattan = "manhattan"
    cosine = "cosine"


def option(metavar: str, help: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, **settings)


Text = str | None
Texts = list[str] | None

CaseSetName = Annotated[str, typer.Argument(metavar="CASE_SET", help="The case set's name.")]
Store = Annotated[Text, option("FOLDER|URL", "The store. By default $CASESTORE_URL.", "--store")]
Role = Annotated[Text, option("ROLE", "Act as this database role.", "--role")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
Format = Annotated[Listing, typer.Option("--format", help="json is one object per line.")]
ReportFormat = Annotated[Report, typer.Option("--format", help="json has every detail.")]
Output = Annotated[
    Path | None,
    option("FILE", "Write here. The file appears only once it is complete.", "--output", "-o"),
]
Where = Annotated[
    Texts,
    option(
        "CONDITION",
        "Only cases that meet it: branch=north, branch=north,south, branch!=east, age=30..40, "
        "'age>=30'. Repeat for several.",
        "--where",
    ),
]
EndUser = Annotated[Text, option("NAME", "On whose behalf, for the audit.", "--end-user")]
Purpose = Annotated[Text, option("TEXT", "Why, for the audit.", "--purpose")]

Names = Annotated[Texts, option("A,B,...", "Column names of a file without a header.", "--names")]
Separator = Annotated[Text, option("CHAR", "The field separator, or 'tab'.", "--separator")]
Decimal = Annotated[Text, option("MARK", "The decimal mark: '.' or ','.", "--decimal")]
DateFormat = Annotated[Text, option("FORMAT", "Such as %d/%m/%Y.", "--date-format")]
Missing = Annotated[Texts, option("A,B,...", "More spellings of a missing value.", "--missing")]
Encoding = Annotated[Text, option("NAME", "If not UTF-8, such as cp1252.", "--encoding")]
Sheet = Annotated[Text, option("SHEET", "A sheet's name, or its number from 1.", "--sheet")]


def file_options(
    names: Texts,
    separator: Text,
    decimal: Text,
    date_format: Text,
    missing: Texts,
    encoding: Text,
    sheet: Text,
) -> dict[str, Any]:
    return {
        "names": items(names) or None,
        "separator": separator,
        "decimal": decimal,
        "date_format": date_format,
        "missing": items(missing),
        "encoding": encoding,
        "sheet": sheet,
    }


def items(given: Iterable[str] | None) -> list[str]:
    """The values of a repeatable option. Commas separate, except inside double quotes."""
    try:
        rows = [next(csv.reader([text], skipinitialspace=True)) for text in given or ()]
    except csv.Error:
        raise InputError("A list of values holds a line break. Separate them by commas.") from None
    return [item.strip() for row in rows for item in row]


def settings(given: Iterable[str] | None, flag: str) -> dict[str, str]:
    """Options of the form COLUMN=VALUE."""
    pairs = {}
    for text in items(given):
        name, equals, value = text.rpartition("=")
        if not (name and equals):
            raise typer.BadParameter(f"{text!r} is not COLUMN=VALUE.", param_hint=flag)
        pairs[name.strip()] = value.strip()
    return pairs
