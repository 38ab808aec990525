"""Generated cases, a NumPy check of a whole store, and ways to stop work at a chosen point."""

import os
import signal
import traceback
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import psycopg
from psycopg.sql import SQL, Identifier

from tests.embedded.support import query, server_pids, wait_until

FEATURES = ["a", "b", "c"]


def cases(start, stop, seed=0):
    """Clustered rows with the ids from `start` up to `stop`."""
    rng = np.random.default_rng([seed, start])
    cluster = rng.integers(0, 8, stop - start)
    frame = pd.DataFrame(
        rng.normal(size=(len(cluster), 3)) + 4 * cluster[:, None], columns=FEATURES
    )
    branch = np.where(cluster % 3, "north", "south")
    return frame.assign(id=range(start, stop), label=cluster % 2, branch=branch)


def load(store, frame, name="loans"):
    return store.load(name, frame, label="label", id="id", metadata=["branch"])


def nearest_ids(explainer, **options):
    explanation = explainer.explain_instance([4, 4, 4], predicted_class=1, **options)
    return [neighbor.id for neighbor in explanation.neighbors]


def rows(conninfo, statement, parameters=None):
    with psycopg.connect(conninfo, autocommit=True) as connection:
        return connection.execute(statement, parameters).fetchall()


def assert_searches_are_exact(store, name="loans"):
    """In each of the owner's feature spaces, against NumPy on the live rows."""
    spaces = rows(
        store.conninfo,
        """SELECT s.case_set, s.metric, s.scaled, array_agg(f.scale ORDER BY f.ordinal)
        FROM casestore_data.spaces s JOIN casestore_data.space_features f ON f.space = s.id
            JOIN casestore_data.case_sets c ON c.id = s.case_set
        WHERE c.name = %s AND s.row_filter = '{}' GROUP BY s.id HAVING count(*) = 3""",
        [name],
    )
    assert spaces
    live = (
        "SELECT id::int, numbers FROM casestore_data.cases WHERE case_set = %s AND retired_in = 0"
    )
    ids, points = map(np.array, zip(*rows(store.conninfo, live, [spaces[0][0]]), strict=True))
    queries = cases(0, 12, seed=99)[FEATURES].to_numpy()
    for _, metric, scaled, scales in spaces:
        explainer = store[name].explainer(metric=metric, scale_data=scaled, n_jobs=1)
        assert explainer.n_samples == len(ids)
        found = explainer.explain_batch(queries, predictions=[0] * len(queries))
        for point, explanation in zip(queries, found, strict=True):
            order = 1 if metric == "manhattan" else 2
            distances = np.linalg.norm((points - point) / scales, order, axis=1)
            best = np.argsort(distances)[:5]
            assert [n.id for n in explanation.neighbors] == ids[best].tolist()
            np.testing.assert_allclose(
                [n.distance for n in explanation.neighbors], distances[best], atol=1e-4
            )


def make_older(conninfo):
    query(conninfo, "UPDATE casestore_data.settings SET package_version = '0.0.1', sql_digest = ''")


@contextmanager
def locked(conninfo, table, mode="SHARE"):
    """Whoever writes to the table stops there, in the middle of a statement."""
    connection = psycopg.connect(conninfo)
    try:
        name = Identifier("casestore_data", table)
        connection.execute(SQL("LOCK {} IN {} MODE").format(name, SQL(mode)))
        yield
    finally:
        connection.close()


def sessions(conninfo, condition="true"):
    """How many of the library's connections to this database meet the condition."""
    return query(
        conninfo,
        f"""SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND application_name = 'casestore' AND {condition}""",
    )


def wait_for_blocked(conninfo, count=1):
    wait_until(lambda: sessions(conninfo, "wait_event_type = 'Lock'") >= count)


def kill_server(conninfo):
    """Every process of an embedded server at once, so that none gets to tidy up."""
    pids = server_pids(conninfo)
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
    wait_until(lambda: not set(pids) & set(server_pids(conninfo)))


class Child:
    def __init__(self, context, function, arguments):
        self._results, sender = context.Pipe(duplex=False)
        self.process = context.Process(target=_report, args=(sender, function, arguments))
        self.process.start()
        sender.close()

    def result(self):
        assert self._results.poll(120), "the child hangs"
        value, failure = self._results.recv()
        assert not failure, failure
        self.process.join(120)
        return value

    def kill(self):
        self.process.kill()
        self.process.join()


def _report(sender, function, arguments):
    try:
        sender.send((function(*arguments), None))
    except BaseException:
        sender.send((None, traceback.format_exc()))
