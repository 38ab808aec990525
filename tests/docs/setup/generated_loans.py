"""The case set `loans`, of generated rows, in the page's store."""

from casestore import CaseStore
from tests.privacy.support import load_loans, loans_frame

with CaseStore() as _store:
    load_loans(_store, loans_frame(500))
