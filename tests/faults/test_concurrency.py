"""Processes, threads and forks that use one store at the same time."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from casestore import CaseStore
from tests.embedded.support import query
from tests.faults.support import (
    FEATURES,
    assert_searches_are_exact,
    cases,
    load,
    locked,
    wait_for_blocked,
)

WORKERS, ROUNDS = 8, 5


def group(worker, generation):
    """Five cases that only ever change together."""
    start = 10_000 + 10 * worker
    return cases(start, start + 5, seed=generation).assign(branch=f"worker {worker}")


def upkeep(store, worker, turn):
    loans = store["loans"]
    if worker == 0:
        loans.erase([turn, turn + 100], purge=turn == 2)
    elif worker == 1:
        loans.refit()
    elif worker == 2:
        store.grant("analyst", "loans", features=["a", "b"], where={"branch": "north"})
    elif worker == 3:
        store.grant_loader("feeder", "loans")
        store.revoke("feeder")
        loans.explainer(algorithm="hnsw", recall=0.9)
    elif worker == 4:
        load(store, cases(0, 50), "other")
        store.grant("analyst", "other")
        store.drop("other")
    elif worker == 5:
        store.seal_audit()
        loans.reindex()


def work(folder, worker, barrier, with_upkeep):
    """Returns the purpose of each explanation that it got."""
    barrier.wait()
    with CaseStore(folder) as store:
        loans = load(store, cases(0, 600))
        explainer, purposes = loans.explainer(n_jobs=1), []
        if worker == 0:
            query(store.conninfo, "CREATE ROLE analyst; CREATE ROLE feeder")
        barrier.wait()
        for turn in range(ROUNDS):
            load(store, group(worker, turn))
            for other in range(WORKERS):
                purposes.append(f"{worker} {turn} {other}")
                found = explainer.explain_instance(
                    [0, 0, 0],
                    predicted_class=0,
                    k=10,
                    where={"branch": f"worker {other}"},
                    purpose=purposes[-1],
                )
                seen = sorted(tuple(n.features) for n in found.neighbors)
                whole = [
                    sorted(map(tuple, group(other, generation)[FEATURES].to_numpy()))
                    for generation in range(ROUNDS)
                ]
                assert seen == whole[turn] if other == worker else seen in [[], *whole]
            if turn % 2:
                assert loans.delete(group(worker, turn).id) == 5
            if with_upkeep:
                upkeep(store, worker, turn)
    return purposes


@pytest.mark.parametrize("with_upkeep", [False, True], ids=["plain", "with upkeep"])
def test_eight_processes_open_a_new_folder_and_load_delete_and_explain(folder, fork, with_upkeep):
    barrier = fork.context.Barrier(WORKERS, timeout=120)
    children = [fork(work, folder, worker, barrier, with_upkeep) for worker in range(WORKERS)]
    returned = Counter(purpose for child in children for purpose in child.result())
    with CaseStore(folder) as store:
        audited = Counter(claims["purpose"] for claims in store.audit_log(action="explain").claims)
        assert audited == returned
        assert len(store["loans"]) == 600 + 5 * WORKERS - 2 * ROUNDS * with_upkeep
        assert_searches_are_exact(store)
        store.verify_audit()


def test_threads_share_an_explainer(store):
    explainer = load(store, cases(0, 1500)).explainer(n_jobs=2)
    queries = cases(0, 40, seed=5)[FEATURES].to_numpy()

    def explain(thread):
        if thread % 2:
            found = explainer.explain_batch(queries, predictions=[0] * len(queries))
        else:
            found = [explainer.explain_instance(row, predicted_class=0) for row in queries]
        return [[(n.id, n.distance) for n in e.neighbors] for e in found]

    alone = explain(0)
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(explain, range(12))) == [alone] * 12
    assert len(store.audit_log(action="explain")) == 13 * len(queries)


def test_a_stricter_default_isolation_level_changes_nothing(url, sql):
    sql.execute(
        f"ALTER DATABASE {sql.info.dbname} SET default_transaction_isolation = serializable"
    )
    with CaseStore(url) as store, ThreadPoolExecutor(2) as pool:
        loans = load(store, cases(0, 300))
        with locked(url, "points"):
            deletion = pool.submit(loans.delete, [1])
            wait_for_blocked(url)
            erasure = pool.submit(loans.erase, [2])
            wait_for_blocked(url, 2)
        assert (deletion.result(), erasure.result()) == (1, 1)
        assert_searches_are_exact(store)


FORKING = """
    import json, multiprocessing
    from casestore import CaseExplainer, CaseStore

    X, y = [[n, n % 7] for n in range(200)], [n % 2 for n in range(200)]
    if sys.argv[1] == "temporary":
        explainer = CaseExplainer(X, y, n_jobs=1)
    else:
        explainer = CaseStore(sys.argv[1]).load("numbers", X, label=y).explainer(n_jobs=1)

    def nearest(n, explainer=explainer):
        return explainer.explain_instance(X[n], predicted_class=0).neighbors[0].index

    def with_its_own(n):
        return nearest(n, CaseExplainer(X, y))

    nearest(0)  # leaves an open connection for the workers to inherit
    with multiprocessing.get_context("fork").Pool(3) as pool:
        results = pool.map_async(nearest, range(200), chunksize=5)
        own = [nearest(n) for n in range(200)]
        print(json.dumps([results.get(100), own, pool.map(with_its_own, [3])]))
    if os.fork() == 0:
        sys.exit(nearest(0))  # through the exit handlers
    print(os.wait()[1], nearest(9))
"""


@pytest.mark.parametrize("kind", ["folder", "temporary"])
def test_forked_workers_share_an_explainer_with_their_parent(kind, spawn, folder):
    client = spawn(FORKING, folder if kind == "folder" else kind)
    assert json.loads(client.read()) == [list(range(200)), list(range(200)), [3]]
    assert client.read() == "0 9"
    assert "Traceback" not in client.finish()
