import pytest

from tests.privacy.conftest import frame, granted, loans  # noqa: F401


@pytest.fixture
def analyst(granted):  # noqa: F811
    """The connection of a login that sees every feature and the branch."""
    return granted(metadata="branch").connect()
