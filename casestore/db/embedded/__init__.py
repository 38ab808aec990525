"""A private Postgres server on a folder, which runs only while some process uses it."""

from casestore.db.embedded.programs import program
from casestore.db.embedded.server import EmbeddedServer

__all__ = ["EmbeddedServer", "program"]
