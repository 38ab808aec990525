"""Create a data folder, by copying an empty one that initdb made once."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from casestore.db.embedded.account import Account, private_mode
from casestore.db.embedded.programs import Installation, cache_folder, make_cache
from casestore.db.embedded.system import Handle
from casestore.errors import ServerError

SUPERUSER = "postgres"
DATABASE = "postgres"


def create(data: Path, postgres: Installation, account: Account, *, durable: bool) -> None:
    """Make `data` appear whole or not at all."""
    draft = data.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        with _empty_cluster(postgres) as template:
            copied = _copy(template, draft)
        account.take(draft)
        if durable:
            # Concurrent flushes share the file system's journal commits.
            with ThreadPoolExecutor(16) as pool:
                list(pool.map(_flush, copied))
        draft.rename(data)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    if durable:
        _flush(data.parent)
        _flush(data.parent.parent)


@contextmanager
def _empty_cluster(postgres: Installation) -> Iterator[Path]:
    # Trust is safe because only the owner can reach the socket.
    options = [f"--username={SUPERUSER}", "--auth=trust", "--encoding=UTF8", "--locale=C"]
    if postgres.major >= 17:
        options += ["--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
    initdb = postgres.program("initdb")
    recipe = repr((initdb, initdb.stat().st_mtime_ns, options, os.geteuid()))
    home = cache_folder() / f"empty-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}"
    try:
        make_cache(home.parent)
        home.mkdir(mode=0o700, exist_ok=True)
        cacheable = home.lstat().st_uid == os.geteuid() and os.access(home, os.W_OK)
    except OSError:
        cacheable = False
    if cacheable:
        yield _initialise(home, initdb, options)
    else:
        with tempfile.TemporaryDirectory(prefix="casestore-initdb-") as scratch:
            yield _initialise(Path(scratch), initdb, options)


def _initialise(home: Path, initdb: Path, options: list[str]) -> Path:
    template, draft = home / "data", home / "data.new"
    with Handle.folder(home) as lock:
        lock.lock()
        if template.exists():
            return template
        home.chmod(private_mode())
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        account = Account.for_initdb()
        account.take(draft)
        # initdb shares the lock, so if this process is killed the next one waits for it.
        process = account.spawn(
            initdb, draft, options, stdout=subprocess.PIPE, pass_fds=[lock.descriptor]
        )
        output = process.communicate()[0].decode(errors="replace")
        if process.returncode != 0:
            raise ServerError(f"Cannot set up Postgres. {initdb} says:\n{output[-800:].strip()}")
        return draft.rename(template)


def _copy(source: Path, target: Path) -> list[Path]:
    """Copy a tree and list the copies. Without metadata this is far quicker than copytree."""
    target.mkdir(mode=0o700)
    copied = [target]
    with os.scandir(source) as entries:
        for entry in entries:
            copy = target / entry.name
            if entry.is_dir(follow_symlinks=False):
                copied += _copy(Path(entry), copy)
            else:
                shutil.copyfile(entry, copy, follow_symlinks=False)
                copy.chmod(0o600)
                copied.append(copy)
    return copied


def _flush(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except PermissionError:  # a parent that may be crossed but not read
        return
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
