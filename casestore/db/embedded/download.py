"""Download Postgres and pgvector into a prefix.

It runs in a process of its own, which keeps the installer's threads, event loop and umask
out of the caller's.
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path


async def download(prefix: Path, major: str) -> None:
    import rattler

    scratch = prefix / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        [f"postgresql {major}.*", "pgvector >=0.7"],
        gateway=rattler.Gateway(cache_dir=scratch / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=scratch / "packages", show_progress=False)
    shutil.rmtree(scratch)


def main() -> None:
    status = 0
    try:
        asyncio.run(download(Path(sys.argv[1]), sys.argv[2]))
    except Exception as error:
        print(" ".join(str(error).split()), flush=True)
        status = 1
    # The installer's native threads can crash an interpreter that is shutting down.
    os._exit(status)
