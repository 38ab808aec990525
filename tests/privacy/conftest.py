import pytest

from tests.privacy.support import load_loans, loans_frame


@pytest.fixture
def frame():
    return loans_frame()


@pytest.fixture
def loans(store, frame):
    return load_loans(store, frame)


@pytest.fixture
def granted(store, loans, new_login):
    """Creates a login with a policy on the loans."""

    def create(**terms):
        login = new_login()
        store.grant(login.name, "loans", **terms)
        return login

    return create


@pytest.fixture
def masked(granted):
    return granted(features=["age", "job"], metadata=["branch"])
