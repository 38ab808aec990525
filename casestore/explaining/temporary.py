"""The private store behind `CaseExplainer(X, y)`: one per process, gone at exit."""

from __future__ import annotations

import atexit
import os
import threading
import uuid
import weakref
from dataclasses import replace
from typing import Any

from casestore.db.embedded import EmbeddedServer
from casestore.db.link import Link
from casestore.errors import InputError
from casestore.explaining.engine import Engine
from casestore.explaining.settings import Settings
from casestore.ingest.names import own_names
from casestore.ingest.options import LoadOptions, listed
from casestore.loading import load

_lock = threading.Lock()
_link: Link | None = None
_abandoned: list[tuple[int, str]] = []


def _renew_lock() -> None:
    """A forked child has no thread to release a lock that was held at the fork."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def temporary_engine(cases: Any, options: LoadOptions, settings: Settings) -> Engine:
    """An engine on a new case set, which is dropped some time after the engine is gone."""
    if aliases := _aliases(cases, options.feature_names):
        options = replace(options, feature_names=None)
    link, name = _store(), f"cases_{uuid.uuid4().hex[:12]}"
    try:
        load(link, name, cases, options, default_space=False)
        engine = Engine(link, name, settings)
    except BaseException:
        _abandoned.append((os.getpid(), name))
        raise
    engine.title, engine.aliases = "", aliases
    weakref.finalize(engine, _abandoned.append, (os.getpid(), name))
    return engine


def _aliases(cases: Any, feature_names: Any) -> dict[str, str]:
    """A frame keeps its own names in the store, because its model and its queries use them."""
    own = own_names(list(getattr(cases, "columns", ())))
    if not own or feature_names is None:
        return {}
    shown = listed(feature_names)
    if len(shown) != len(own):
        raise InputError(
            f"There are {len(shown)} feature_names for {len(own)} columns. Give one for each."
        )
    return dict(zip(own, shown, strict=True))


def _store() -> Link:
    global _link
    with _lock:
        if _link is None:
            _link = Link(EmbeddedServer.temporary())
            atexit.register(_link.close)
        # Not in the finalizer itself, which may interrupt any other use of the store.
        while _abandoned:
            process, name = _abandoned.pop()
            if process == os.getpid():
                _link.query(
                    """SELECT casestore_internal.drop_case_set(name)
                    FROM casestore_data.case_sets WHERE name = %s""",
                    [name],
                )
        return _link
