import multiprocessing

import pytest

from tests.embedded.conftest import folder, spawn
from tests.faults.support import Child

__all__ = ["folder", "spawn"]


@pytest.fixture
def fork():
    """Runs a function in another process, which has the slow imports behind it."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["pytest", "pandas", "sklearn.cluster", "casestore.store", "casestore.db.install"]
    )
    children = []

    def start(function, *arguments):
        children.append(Child(context, function, arguments))
        return children[-1]

    start.context = context
    yield start
    for child in children:
        child.kill()
