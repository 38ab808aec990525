"""Telling a server's address from a folder. No message quotes it, since it may hold a password."""

from __future__ import annotations

import os
import re

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from casestore.errors import InputError, InputTypeError

Location = str | os.PathLike[str]

_URL = re.compile(r"([a-zA-Z][\w+.-]+):/+(.*)", re.DOTALL)  # one letter is a Windows drive
_KEYWORD = re.compile(r"\s*(\w+)\s*=")
_MISTYPED_URL = re.compile(r"[^/]*://|[^/]*:.*@|[\w.-]+:\d{4,5}(/|$)|.*\bpassword\s*=", re.I)
_MALFORMED = (
    "The store's URL is malformed. Write postgresql://user:password@host:5432/database, and "
    "percent-encode special characters."
)


def server_conninfo(location: Location) -> str | None:
    """The libpq string of a server; None for a folder."""
    if not isinstance(location, str | os.PathLike):
        raise InputTypeError(
            f"A store is a folder or a postgresql:// URL, not a {type(location).__name__}."
        )
    text = os.fspath(location)
    if url := _URL.fullmatch(text.strip()):
        text = _libpq_url(text.strip(), url[1])
    elif not _starts_with_keyword(text):
        if _MISTYPED_URL.match(text):
            raise InputError(f"{_MALFORMED} If a folder is meant, start its name with ./")
        return None
    # Keepalives stop a firewall from silently dropping an idle connection.
    defaults = {
        "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "10"),
        "keepalives_idle": "60",
    }
    try:
        return make_conninfo("", **(defaults | conninfo_to_dict(text)))
    except (psycopg.Error, UnicodeError):
        raise InputError(_MALFORMED) from None


def without_secrets(conninfo: str) -> str:
    parts = conninfo_to_dict(conninfo)
    shown = ("service", "host", "hostaddr", "port", "dbname", "user")
    return " ".join(f"{key}={parts[key]}" for key in shown if parts.get(key)) or "postgresql://"


def _libpq_url(text: str, scheme: str) -> str:
    """Takes SQLAlchemy's postgresql+driver:// too, and the single slash that a Path leaves."""
    if scheme.lower().partition("+")[0] not in ("postgres", "postgresql"):
        raise InputError(
            "A store is a folder or a postgresql:// URL, and this URL starts with something else."
        )
    rest = text.partition(":")[2].removeprefix("/").removeprefix("/")
    # libpq would take the end of such a password for the host or database, which errors show.
    login = re.split(r"\?\w+=", rest)[0].rpartition("@")[0]
    if ":" in login and re.search("[@/?]", login):
        raise InputError("Percent-encode the @, / or ? in the URL's password, such as %40 for @.")
    return f"postgresql://{rest}"


def _starts_with_keyword(text: str) -> bool:
    keyword = _KEYWORD.match(text)
    return keyword is not None and any(
        option.keyword.decode() == keyword[1] for option in psycopg.pq.Conninfo.parse(b"")
    )


def named_location(given: Location | None) -> Location:
    location = os.environ.get("CASESTORE_URL") if given is None else given
    if location is None or location == "":
        raise InputError(
            "No store was named. Give a folder or a postgresql:// URL (--store on the command "
            "line), or set CASESTORE_URL."
        )
    return location
