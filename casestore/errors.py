"""Every error that casestore raises on purpose."""


class CaseStoreError(Exception):
    """The root of all casestore errors."""


class InputError(CaseStoreError, ValueError):
    """A value, file or option cannot be used. The message names the cause and the remedy."""


class InputTypeError(CaseStoreError, TypeError):
    """An argument is the wrong kind of object."""


class NotFoundError(InputError, KeyError):
    """No case set, case, space or saved explanation has that name."""

    # KeyError would print the message in quotes.
    __str__ = Exception.__str__


class AccessError(CaseStoreError, PermissionError):
    """The database refused this role. The message never says whether a hidden thing exists."""


class ServerError(CaseStoreError):
    """The server cannot be installed, started, reached or written to."""


class VersionError(CaseStoreError):
    """The store is older or newer than this code."""


class StaleSpaceError(CaseStoreError):
    """A space no longer matches its model or its cases."""


class AuditError(CaseStoreError):
    """Sealed audit rows, or the seals themselves, are not as they were."""
