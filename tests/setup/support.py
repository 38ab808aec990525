import subprocess

from psycopg.conninfo import conninfo_to_dict

from casestore.db.embedded import program
from tests.embedded.support import query


def dump(conninfo, *options):
    command = [program("pg_dump"), *options, f"--dbname={conninfo}"]
    lines = subprocess.check_output(command, text=True).splitlines()
    # psql's \restrict lines hold a random key.
    return "\n".join(line for line in lines if not line.startswith(("\\restrict", "\\unrestrict")))


def give_database(conninfo, role, pgvector=True):
    """What an administrator does for the owner of a store."""
    query(conninfo, f"GRANT CREATE ON DATABASE {conninfo_to_dict(conninfo)['dbname']} TO {role}")
    if pgvector:
        query(conninfo, "CREATE EXTENSION vector")
