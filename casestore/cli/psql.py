"""`casestore psql`."""

import os
import re
import shutil
import signal
import subprocess

import typer

from casestore.cli import options as o
from casestore.cli.stores import is_folder, open_store

PASS_THROUGH = {
    "allow_extra_args": True,
    "ignore_unknown_options": True,
    "help_option_names": ["--help"],
}
# An embedded server's connection string has these, and an older psql would refuse them.
_NEWER_OPTIONS = {
    "require_auth": ("", "PGREQUIREAUTH"),
    "sslcertmode": ("disable", "PGSSLCERTMODE"),
    "sslnegotiation": ("postgres", "PGSSLNEGOTIATION"),
}


def psql(context: typer.Context, store: o.Store = None, role: o.Role = None) -> None:
    """Open a SQL shell on the store.

    Other arguments go to psql, as in: casestore psql -c 'TABLE casestore.case_sets'
    """
    from casestore.db.embedded import program

    # The open store is what keeps a folder's server running.
    with open_store(store, role) as opened:
        installed = None if is_folder(store) else shutil.which("psql")
        conninfo, environment = connection_for(opened.conninfo, role)
        command = [installed or str(program("psql")), f"--dbname={conninfo}", *context.args]
        # Ctrl-C is for psql, which cancels its query. Unlike SIG_IGN, a handler is not inherited.
        before = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            status = subprocess.run(command, env=environment, check=False).returncode
        finally:
            signal.signal(signal.SIGINT, before)
    raise typer.Exit(status if status >= 0 else 128 - status)


def connection_for(conninfo: str, role: str | None) -> tuple[str, dict[str, str]]:
    """A connection string that is safe in the process list, and the environment to go with it."""
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    settings = {key: str(value) for key, value in conninfo_to_dict(conninfo).items()}
    environment = dict(os.environ)
    if "password" in settings:
        environment["PGPASSWORD"] = settings.pop("password")
    settings.pop("sslpassword", None)  # psql asks for it
    for key, (neutral, variable) in _NEWER_OPTIONS.items():
        if settings.get(key) == neutral:
            environment[variable] = settings.pop(key)
    if role is not None:
        earlier = settings.get("options", environment.get("PGOPTIONS", ""))
        escaped = re.sub(r"([\\\s])", r"\\\1", role)
        settings["options"] = f"{earlier} -c role={escaped}".lstrip()
    return make_conninfo("", **settings), environment
