"""Runs the revisions on the connection that `casestore upgrade` hands over.

From the alembic command, to write a new revision, it connects to $CASESTORE_URL instead.
"""

import os
from typing import Any

from alembic import context
from sqlalchemy import Connection

from casestore.db.install import migration_connection
from casestore.db.tables import metadata


def is_ours(name: str | None, kind: str, parents: Any) -> bool:
    return kind != "schema" or name == metadata.schema


def run(connection: Connection) -> None:
    context.configure(
        connection=connection,
        target_metadata=metadata,
        version_table_schema=metadata.schema,
        include_schemas=True,
        include_name=is_ours,
    )
    context.run_migrations()


if "connection" in context.config.attributes:
    run(context.config.attributes["connection"])
else:
    with migration_connection(os.environ["CASESTORE_URL"]) as connection:
        run(connection)
