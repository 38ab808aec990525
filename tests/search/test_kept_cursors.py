"""The cursors that searches keep must not hold on to connections or to large results."""

import gc
import weakref

import numpy as np
import psycopg
import pytest

from casestore import CaseStore

X = np.random.default_rng(0).normal(size=(1500, 3))


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_dropped_store_lets_go_of_its_connection_without_the_collector(store, url, pooled):
    store.load("cases", X, np.arange(len(X)) % 2)
    gc.disable()
    try:
        dropped = CaseStore(pooled(url))
        dropped["cases"].explainer().explain_instance(X[0], predicted_class=0)
        [connection] = map(weakref.ref, dropped._link._idle)
        del dropped
        assert connection() is None
    finally:
        gc.enable()


def test_an_idle_connection_holds_no_large_result(store):
    explainer = store.load("cases", X, np.arange(len(X)) % 2).explainer()
    for k in (5, 1200, 5, 1200):
        assert len(explainer.explain_instance(X[0], predicted_class=0, k=k).neighbors) == k
    cursors = [item for item in gc.get_objects() if type(item) is psycopg.Cursor]
    assert all(c.rowcount < 1200 for c in cursors if c.connection in store._link._idle)
