"""What the embedded server needs from the operating system: file locks and child interpreters."""

import os
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from casestore.errors import ServerError

if sys.platform != "win32":
    import fcntl


def require_posix() -> None:
    if sys.platform == "win32":
        raise ServerError(
            "A store in a folder needs Linux or macOS. On Windows, use a postgresql:// URL "
            "or run under WSL."
        )


class Handle:
    """An open file or folder that can be locked, and that a forked child does not keep.

    A lock belongs to the handle, so it also excludes the process's other handles. It lasts
    until it is released, or until every process that was passed the descriptor has ended.
    """

    def __init__(self, descriptor: int) -> None:
        if descriptor <= 2:
            # A standard stream was closed. Under its number, a child would lose the handle.
            low, descriptor = descriptor, fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3)
            os.close(low)
        self.descriptor = descriptor
        _handles.add(self)

    @classmethod
    def folder(cls, path: Path) -> "Handle":
        with _no_fork:
            return cls(os.open(path, os.O_RDONLY | os.O_DIRECTORY))

    @classmethod
    def file(cls, path: Path) -> "Handle":
        with _no_fork:
            return cls(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600))

    @classmethod
    def pipe(cls) -> tuple["Handle", "Handle"]:
        with _no_fork:
            reader, writer = os.pipe()
            return cls(reader), cls(writer)

    def lock(self, *, shared: bool = False) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)

    def unlock(self) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.lock()
        try:
            yield
        finally:
            self.unlock()

    def held_elsewhere(self) -> bool:
        """Whether another handle locks this file. Gives up this handle's own lock."""
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            self.unlock()
        return False

    def close(self) -> None:
        with _no_fork:
            descriptor, self.descriptor = self.descriptor, -1
            if descriptor >= 0:
                os.close(descriptor)

    def __enter__(self) -> "Handle":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def python_command(module: str) -> list[str]:
    """The command that runs `main()` of a module of this package in a new interpreter."""
    return [sys.executable, "-P", "-c", f"from {__package__}.{module} import main; main()"]


def python_environment() -> dict[str, str]:
    """An environment in which a new interpreter imports what this one does."""
    folders = (str(Path(entry).absolute()) for entry in sys.path if entry)
    package_parent = str(Path(__file__).parents[3])
    return {**os.environ, "PYTHONPATH": os.pathsep.join([*folders, package_parent])}


_handles: weakref.WeakSet[Handle] = weakref.WeakSet()
_no_fork = threading.RLock()


def _after_fork_in_child() -> None:
    _no_fork.release()
    for handle in list(_handles):
        handle.close()


if sys.platform != "win32":
    os.register_at_fork(
        before=_no_fork.acquire,
        after_in_parent=_no_fork.release,
        after_in_child=_after_fork_in_child,
    )
