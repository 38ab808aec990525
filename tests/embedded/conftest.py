import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from casestore.db.embedded import EmbeddedServer
from tests.embedded.support import Client


@pytest.fixture
def folder(tmp_path: Path) -> Iterator[Path]:
    # pytest keeps tmp_path, and a store takes 40 MB.
    with tempfile.TemporaryDirectory(dir=tmp_path) as parent:
        yield Path(parent, "store")


@pytest.fixture
def embedded(folder: Path) -> Iterator[EmbeddedServer]:
    with EmbeddedServer.open(folder) as server:
        yield server


@pytest.fixture
def public() -> Iterator[Path]:
    """A folder that every user can enter."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name).resolve()


@pytest.fixture
def spawn() -> Iterator[Callable[..., Client]]:
    clients: list[Client] = []

    def start(code: str, *arguments: object, **options: Any) -> Client:
        clients.append(Client(code, *arguments, **options))
        return clients[-1]

    yield start
    for client in clients:
        client.discard()
