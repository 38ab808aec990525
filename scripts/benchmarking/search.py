"""Feature search through Python, SQL and the command line, beside every peer."""

import json
from contextlib import closing
from typing import Any

import case_explainer
import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarking import bench as b
from benchmarking.bench import Bench, Timer, Times
from benchmarking.data import DataSet, K
from benchmarking.plain import PlainTable

_HEADLINE = ("shuttle", "adult", "forest_cover", "fashion_mnist")
_OPEN_AND_EXPLAIN = """
import json, sys
from casestore import CaseStore
with CaseStore(sys.argv[1]) as store:
    row, predicted = json.loads(sys.argv[3])
    store[sys.argv[2]].explainer().explain_instance(row, predicted_class=predicted)
"""


def explainer_timers(
    bench: Bench, name: str, explainer: Any, rows: Any, batch: Any, labels: Any
) -> dict[str, Timer]:
    """Predictions are given, so that only the explaining is timed."""
    return {
        f"{name} one": bench.each_row(
            lambda row: explainer.explain_instance(rows[row], predicted_class=labels[row])
        ),
        f"{name} batch": bench.whole_batch(
            lambda count: explainer.explain_batch(batch[:count], predictions=labels[:count])
        ),
    }


def peer_timers(bench: Bench, data: DataSet) -> dict[str, Timer]:
    cases, queries = data.encoded
    timers: dict[str, Timer] = {}
    for name, n_jobs in (("peer", -1), ("serial", 1)):
        peer = case_explainer.CaseExplainer(cases, data.labels, scale_data=False, n_jobs=n_jobs)
        timers |= explainer_timers(bench, name, peer, queries, queries, data.truths)
    return timers


def run(bench: Bench) -> None:
    results: dict[str, Times] = {}
    costs = []
    for data in bench.sets.values():
        results[data.title], cost = _measure(bench, data)
        costs.append({"Data": data.title} | cost)
        data.forget()
    headline = [results[bench.sets[name].title] for name in _HEADLINE if name in bench.sets]
    if len(headline) == len(_HEADLINE):
        results["Geometric mean of " + ", ".join(_HEADLINE)] = {
            name: np.exp(np.log([times[name] for times in headline]).mean(axis=0)).tolist()
            for name in headline[0]
        }

    def table(title: str, ours: str, others: dict[str, str]) -> None:
        rows = []
        for name, times in results.items():
            row = {"Data": name, "casestore": b.median(times[ours])}
            for heading, other in others.items():
                row[heading] = f"{b.median(times[other])}: {b.ratio(times, other, ours)}"
            rows.append(row)
        b.print_table(title, rows)

    for size, title in (("one", "One row"), ("batch", f"A batch of {bench.options.queries:,}")):
        peers = {"case-explainer": "peer", "with n_jobs=1": "serial", "FAISS flat": "faiss"}
        others = {heading: f"{name} {size}" for heading, name in peers.items()}
        table(f"{title} from Python (ms per row: speed-up)", f"ours {size}", others)
    table("One row from SQL (ms: speed-up)", "sql", {"Plain pgvector scan": "plain"})
    b.print_table("Other costs, and what the scores say", costs)


def _measure(bench: Bench, data: DataSet) -> tuple[Times, dict[str, str]]:
    import faiss

    explainer = bench.loaded(data).explainer()
    cases, queries = data.encoded
    records = [
        json.dumps(row)
        for row in json.loads(data.queries.to_json(orient="records", double_precision=15))
    ]
    labels = data.truths.tolist()

    def from_sql(row: int) -> list[int]:
        bench.sql.execute(
            "CALL casestore.explain(%s, %s, %s)", [data.name, records[row], str(labels[row])]
        )
        found = bench.sql.execute(
            "SELECT case_id, label, distance, weight, features FROM casestore.last_neighbors"
        )
        return [int(case_id) for case_id, *_ in found]

    def distances(row: int) -> Any:
        return b.true_distances(cases, queries[row])

    model = LogisticRegression(max_iter=30, tol=1e-2).fit(cases[:10_000], data.labels[:10_000])
    explanations = explainer.explain_batch(data.queries, data.truths, model.predict(queries))
    b.require_exact(b.positions(explanations), distances)
    b.require_exact([from_sql(row) for row in range(min(len(queries), 20))], distances)

    flat, narrow = faiss.IndexFlatL2(cases.shape[1]), queries.astype(np.float32)
    flat.add(cases.astype(np.float32))
    with closing(PlainTable(bench.store.conninfo, cases)) as plain:
        timers = explainer_timers(bench, "ours", explainer, data.rows, data.queries, data.truths)
        timers["sql"] = bench.each_row(from_sql)
        timers["plain"] = bench.each_row(lambda row: plain.nearest(queries[row]))
        timers["faiss one"] = bench.each_row(lambda row: flat.search(narrow[row : row + 1], K))
        timers["faiss batch"] = bench.whole_batch(lambda count: flat.search(narrow[:count], K))
        timers |= peer_timers(bench, data)
        timers["opposing"] = bench.whole_batch(
            lambda count: explainer.explain_batch(
                data.queries[:count], predictions=data.truths[:count], opposing=1
            )
        )
        times = bench.race(timers)

    file = bench.scratch / "queries.parquet"
    data.queries.assign(predicted=data.truths).to_parquet(file, index=False)
    command = ["-m", "casestore", "explain", data.name, file, "--store", bench.folder]
    command += ["--predicted", "predicted", "--format", "json", "--opposing", "0"]
    first_row = json.dumps([json.loads(records[0]), labels[0]])
    program = _OPEN_AND_EXPLAIN + b.PRINT_PEAK_MEGABYTES

    def mean_score(*, correct: bool) -> str:
        scores = [e.correspondence for e in explanations if e.is_correct() == correct]
        return f"{np.mean(np.array(scores, float)):.2f}" if scores else "none"

    return times, {
        "Load (s)": b.figure(bench.load_seconds[data.name]),
        "case-explainer's set-up (s)": b.figure(
            b.seconds(lambda: case_explainer.CaseExplainer(cases, data.labels))
        ),
        "On disk (MB)": b.figure(bench.stored_bytes[data.name] / 1e6),
        "Client memory (MB)": b.figure(
            float(b.python("-c", program, bench.folder, data.name, first_row))
        ),
        "Batch by command line (s)": b.figure(b.seconds(lambda: b.python(*command))),
        "Batch with opposing=1 (ms per row)": b.median(times["opposing"]),
        "Correspondence: right": mean_score(correct=True),
        "wrong": mean_score(correct=False),
    }


def run_hnsw(bench: Bench) -> None:
    sets = bench.preferring("shuttle", "adult", "forest_cover", "gaussian")
    b.print_table("Approximate search, one row (ms)", [_hnsw(bench, data) for data in sets])


def _hnsw(bench: Bench, data: DataSet) -> dict[str, str]:
    case_set, (cases, queries) = bench.loaded(data), data.encoded
    building = b.seconds(lambda: case_set.explainer(algorithm="hnsw"))
    explainer = case_set.explainer(algorithm="hnsw")
    found = b.positions(explainer.explain_batch(data.queries, predictions=data.truths))
    tables: list[PlainTable] = []

    def load_plain() -> None:
        tables.append(PlainTable(bench.store.conninfo, cases))
        tables[0].add_hnsw()

    def recall(positions: list[list[int]]) -> str:
        return f"{b.recall(positions, lambda row: b.true_distances(cases, queries[row])):.3f}"

    plain_seconds = b.seconds(load_plain)
    with closing(tables[0]) as plain:
        timers = explainer_timers(bench, "ours", explainer, data.rows, data.queries, data.truths)
        timers |= peer_timers(bench, data)
        timers["plain"] = bench.each_row(lambda row: plain.nearest(queries[row], indexed=True))
        times = bench.race({name: timers[name] for name in ("ours one", "peer one", "plain")})
        plain_recall = recall([plain.nearest(query, indexed=True) for query in queries])
    return {
        "Data": data.title,
        'algorithm="hnsw" against case-explainer': b.versus(times, "ours one", "peer one"),
        "Recall": recall(found),
        "Building and tuning (s)": b.figure(building),
        "pgvector's default HNSW": b.median(times["plain"]),
        "Its recall": plain_recall,
        "Its COPY and build (s)": b.figure(plain_seconds),
        "casestore's exact load (s)": b.figure(bench.load_seconds[data.name]),
    }
