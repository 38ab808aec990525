"""Throw-away folders, and the removal of those whose process and keeper were both killed."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from casestore.db.embedded.folder import LEASES
from casestore.db.embedded.lease import Lease
from casestore.db.embedded.system import Handle
from casestore.errors import ServerError

_PREFIX = "casestore-temporary-"
# Holds the folder's own name, so that a copy that someone kept is never taken for abandoned.
_MARK = "temporary"


def lease_new_folder() -> Lease:
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
    lease = Lease.take(folder, temporary=True)
    (folder / _MARK).write_text(folder.name)
    return lease


def remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        # Its owner, or another process that is tidying up, may remove it at any moment.
        with suppress(OSError, ServerError):
            if _is_abandoned(folder):
                Lease.take(folder, temporary=True).release()


def _is_abandoned(folder: Path) -> bool:
    if folder.is_symlink() or folder.lstat().st_uid != os.geteuid():
        return False
    if (folder / _MARK).read_text(errors="replace") != folder.name:
        return False
    # Looked at without the gate, which a live owner may hold for long. Release looks again.
    with Handle.file(folder / LEASES) as shares:
        return not shares.held_elsewhere()
