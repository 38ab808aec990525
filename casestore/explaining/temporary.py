"""The private store behind `CaseExplainer(X, y)`: one per process, gone at exit."""

from __future__ import annotations

import atexit
import os
import threading
import uuid
import weakref

from casestore.db.embedded import EmbeddedServer
from casestore.db.link import Link

_lock = threading.Lock()
_link: Link | None = None
_abandoned: list[tuple[int, str]] = []


def new_case_set(user: object) -> tuple[Link, str]:
    """The store, and a free name whose case set is dropped some time after `user` is gone."""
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
    name = f"cases_{uuid.uuid4().hex[:12]}"
    weakref.finalize(user, _abandoned.append, (os.getpid(), name))
    return _link, name
