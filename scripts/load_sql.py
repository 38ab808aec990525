"""Load the result of a SQL query on another database."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Annotated, Any
from urllib.parse import quote, quote_plus

import pandas as pd
import sqlalchemy as sa
import typer

from casestore import InputError
from casestore.cli import load, run_script
from casestore.cli import options as o

ROWS_PER_FETCH = 20_000


def load_sql(
    name: o.CaseSetName,
    query: Annotated[str, typer.Argument(metavar="QUERY", help="A SELECT statement.")],
    database: Annotated[
        str,
        o.option(
            "URL",
            "The other database, as a SQLAlchemy URL. The variable keeps a password out of the "
            "process list.",
            "--from",
            envvar="CASESTORE_SOURCE_URL",
        ),
    ],
    label: load.Label = None,
    id: load.Id = None,
    metadata: load.Metadata = None,
    ignore: load.Ignore = None,
    types: load.Types = None,
    task: load.TaskOption = None,
    source: load.Source = None,
    dry_run: load.DryRun = False,
    store: o.Store = None,
    role: o.Role = None,
) -> None:
    """Load the rows that a query returns. They are streamed, and nothing is committed there."""
    url = parse_url(database)
    # A query can quote personal data, which an erasure could not take out of the provenance.
    digest = hashlib.sha256(query.encode()).hexdigest()[:12]
    load.load_and_report(
        name, frames(url, query), store, role, dry_run,
        **load.column_options(label, id, metadata, ignore, types, task),
        source=source or f"query {digest} on {without_secrets(url)}",
    )  # fmt: skip


def parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # The rest of a password with a bare @ would be taken for the host, which messages show.
    if url is None or (url.password is not None and text.partition("?")[0].count("@") != 1):
        raise InputError(
            "The other database's URL is malformed. Write dialect://user:password@host/database, "
            "and percent-encode special characters, such as %40 for @."
        )
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")  # the driver that casestore brings
    return url


def without_secrets(url: sa.URL) -> str:
    """Query parameters go too, since drivers take passwords and tokens there."""
    bare = sa.URL.create(
        url.get_backend_name(), url.username, None, url.host, url.port, url.database
    )
    return bare.render_as_string()


def frames(url: sa.URL, query: str) -> Iterator[pd.DataFrame]:
    try:
        with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
            connection.execution_options(stream_results=True, no_parameters=True)
            result = connection.exec_driver_sql(query)
            names, is_empty = list(result.keys()), True
            for rows in result.partitions(ROWS_PER_FETCH):
                is_empty = False
                yield _frame(rows, names)
            if is_empty:
                raise InputError("The query returned no rows. Check its conditions.")
    except ImportError as error:
        raise InputError(f"Cannot use {url.drivername}: {error}. Install that driver.") from None
    except sa.exc.SQLAlchemyError as error:
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        for secret in _secrets(url):
            cause = cause.replace(secret, "***")
        raise InputError(
            f"The query on {without_secrets(url)} failed: {cause}. Check the URL and the query."
        ) from None


def _frame(rows: Sequence[Any], names: list[str]) -> pd.DataFrame:
    columns = [pd.Series(values, dtype=object) for values in zip(*rows, strict=True)]
    # pandas would round whole numbers beside a NULL to floats.
    typed = [column if column.hasnans else column.infer_objects() for column in columns]
    return pd.concat(typed, axis=1).set_axis(names, axis=1)


def _secrets(url: sa.URL) -> list[str]:
    given = [url.password, *(v for values in url.normalized_query.values() for v in values)]
    spellings = {spell(text) for text in given if text for spell in (str, quote, quote_plus)}
    return sorted(spellings, key=len, reverse=True)


if __name__ == "__main__":
    run_script(load_sql)
