"""How the server is configured."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MB = 2**20


def tuning(major: int, *, durable: bool) -> dict[str, str]:
    """The contents of postgresql.conf. ALTER SYSTEM overrides them."""
    memory = memory_limit() // _MB
    settings = {
        "timezone": "UTC",
        "log_timezone": "UTC",
        # The superuser is named casestore, so "$user" would put its own tables in that schema.
        "search_path": "public",
        "max_connections": "100",
        "max_prepared_transactions": "2",
        "jit": "off",
        # Each gigabyte adds about 20 ms to a start and stop. The system's cache holds the rest.
        "shared_buffers": f"{min(max(memory // 4, 32), 2048)}MB",
        "effective_cache_size": f"{max(memory // 2, 64)}MB",
        "work_mem": "64MB",
        "maintenance_work_mem": f"{min(max(memory // 16, 64), 1024)}MB",
        "dynamic_shared_memory_type": "sysv" if _has_small_shm() else "posix",
        "wal_level": "minimal",
        "max_wal_senders": "0",
        "max_logical_replication_workers": "0",
        "max_wal_size": "8GB",
        # An ERROR can quote a value, as can any detail or statement; "log" ranks above ERROR.
        "log_min_messages": "log",
        "log_error_verbosity": "terse",
        "log_min_error_statement": "panic",
        "log_parameter_max_length": "0",
        "log_checkpoints": "off",
        "log_autovacuum_min_duration": "-1",
    }
    if major >= 18:
        settings["io_method"] = "sync"  # three fewer processes to start and stop
    for name in ("fsync", "synchronous_commit", "full_page_writes"):
        settings[name] = "on" if durable else "off"
    return settings


def memory_limit(root: Path = Path("/")) -> int:
    """The bytes of memory that this process may use: the machine's, or its cgroup's if less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _cgroup_limit_files(root):
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(file.read_text()))
    return min(limits)


def _cgroup_limit_files(root: Path) -> Iterator[Path]:
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:
                yield root / "sys/fs/cgroup" / level / "memory.max"
            elif "memory" in controllers.split(","):
                yield root / "sys/fs/cgroup/memory" / level / "memory.limit_in_bytes"


def _has_small_shm() -> bool:
    """Docker's 64 MB /dev/shm is too small for parallel queries and index builds."""
    if sys.platform != "linux":
        return False
    try:
        return shutil.disk_usage("/dev/shm").free < 2048 * _MB
    except OSError:
        return True
