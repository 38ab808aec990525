"""A folder on a disk that fills up, which here is a small tmpfs."""

import shutil
import subprocess

import pytest

from casestore import CaseStore, ServerError
from tests.faults.support import assert_searches_are_exact, cases, load

pytestmark = pytest.mark.full_disk

MB = 2**20
SAYS_FULL = "disk is full|No space left"


@pytest.fixture
def disk(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", tmp_path], check=True)


def fill(disk, leaving):
    filler = disk / "filler"
    filler.write_bytes(bytes(shutil.disk_usage(disk).free - leaving))
    return filler


# With little room a table cannot grow. With more, the write-ahead log may be the first to fail,
# which stops the server.
@pytest.mark.parametrize("room", [0, 2 * MB, 8 * MB, 20 * MB, 40 * MB])
def test_a_load_that_fills_the_disk_says_so_and_loses_nothing(disk, room):
    with CaseStore(disk / "store") as store:
        load(store, cases(0, 1500))
        filler = fill(disk, room)
        with pytest.raises(ServerError, match=SAYS_FULL):
            load(store, cases(1000, 300_000, seed=1))
        filler.unlink()
        assert len(store["loans"]) == 1500
        assert_searches_are_exact(store)
        assert load(store, cases(0, 1500)).report.unchanged == 1500
    with CaseStore(disk / "store") as store:
        assert len(load(store, cases(1500, 1600))) == 1600


def test_no_case_is_shown_whose_audit_row_did_not_fit(disk):
    with CaseStore(disk / "store") as store:
        explainer, shown = load(store, cases(0, 1500)).explainer(n_jobs=1), []
        filler = fill(disk, 0)
        with pytest.raises(ServerError, match=SAYS_FULL):
            shown.extend(explainer.iter_cases(range(1500)))
        filler.unlink()
        assert len(store.audit_log(action="explain")) == len(shown)


@pytest.mark.parametrize("room", [0, 10 * MB])
def test_a_store_that_did_not_fit_is_set_up_once_there_is_room(disk, room):
    filler = fill(disk, room)
    with pytest.raises(ServerError, match=SAYS_FULL):
        CaseStore(disk / "store")
    filler.unlink()
    with CaseStore(disk / "store") as store:
        assert len(load(store, cases(0, 100))) == 100
