"""Driver errors as casestore errors, in one place."""

from __future__ import annotations

import psycopg

from casestore.errors import (
    AccessError,
    CaseStoreError,
    InputError,
    NotFoundError,
    ServerError,
    StaleSpaceError,
)


class ChangedMeanwhile(StaleSpaceError):
    """The space, the columns or the policy are no longer as the client last read them."""


class CasesMissing(StaleSpaceError):
    """Cases were loaded that only a model can place in the space."""


_BY_STATE: dict[str, type[CaseStoreError]] = {
    "CS001": ChangedMeanwhile,
    "CS002": CasesMissing,
    "P0002": NotFoundError,
    "42501": AccessError,
    "23505": InputError,
    "2BP01": InputError,
    "22": InputError,
    "54": InputError,
}
_REMEDIES = {
    "25006": "A search writes to the audit, so it needs a connection that may write.",
    "2BP01": "Drop the views of your own that are built on it first.",
    "40P01": "Nothing was changed; try again.",
    "42501": "Ask the store's owner for a grant.",
    "53100": "The server's disk is full. Nothing was changed; free some space and try again.",
    "53300": "Lower n_jobs, or raise the server's max_connections.",
}
_LOST = "Any change under way was kept whole or not at all. The next call reconnects."


def is_lost(error: psycopg.Error) -> bool:
    state = error.sqlstate or ""
    return isinstance(error, psycopg.OperationalError) and state[:3] in ("", "57P", "080")


def translated(error: psycopg.Error) -> CaseStoreError:
    """The server's message and hint. Its detail and context can quote data, so they stay out."""
    state = error.sqlstate or ""
    message = error.diag.message_primary or str(error).strip().partition("\n")[0]
    if is_lost(error):
        return ServerError(f"The connection to the server was lost ({message}). {_LOST}")
    if isinstance(error, psycopg.DataError) and not state:
        return InputError(f"{message}.")
    kind = _BY_STATE.get(state) or _BY_STATE.get(state[:2], ServerError)
    raised_by_us = error.diag.source_function == "exec_stmt_raise"
    remedy = _REMEDIES.get(state) if not raised_by_us else None
    remedy = remedy or error.diag.message_hint or ""
    return kind(f"{message.rstrip('.')}. {remedy}".strip())
