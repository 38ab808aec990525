"""More cases, and more clients."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarking import bench as b
from benchmarking.bench import Bench
from benchmarking.data import segments
from casestore import CaseStore

_CLIENTS = 16
_LOAD = """
import sys, time
from casestore import CaseStore
with CaseStore(sys.argv[1]) as store:
    began = time.perf_counter()
    store.load(sys.argv[2], sys.argv[3], label="label")
    print(time.perf_counter() - began)
"""


def run_scale(bench: Bench) -> None:
    rows = [_at_size(bench, size) for size in bench.options.sizes]
    b.print_table("Growing the generated set segments (30 columns), loaded from Parquet", rows)


def _at_size(bench: Bench, size: int) -> dict[str, str]:
    name, file, step = f"segments {size}", bench.scratch / "cases.parquet", 100_000
    schema = pa.Schema.from_pandas(segments(1), preserve_index=False)
    with pq.ParquetWriter(file, schema) as writer:
        for start in range(0, size, step):
            writer.write_table(pa.table(segments(min(step, size - start), seed=1 + start), schema))
    before = bench.database_bytes()
    load, memory = map(
        float, b.python("-c", _LOAD + b.PRINT_PEAK_MEGABYTES, bench.folder, name, file).split()
    )
    stored = bench.database_bytes() - before

    held_out = segments(bench.options.queries).to_numpy()
    queries, labels = held_out[:, :-1], held_out[:, -1]
    explainer = bench.store[name].explainer()
    batch = bench.whole_batch(
        lambda count: explainer.explain_batch(queries[:count], predictions=labels[:count])
    )
    times = bench.race({"batch": batch})
    waits = _waits(explainer, queries, labels, len(queries))
    cases = pq.read_table(file).drop_columns("label").to_pandas().to_numpy()
    deviation = cases.std(axis=0)
    cases = cases / deviation
    found = b.positions(explainer.explain_batch(queries[:10], predictions=labels[:10]))
    b.require_exact(found, lambda row: b.true_distances(cases, queries[row] / deviation))
    return {
        "Cases": f"{size:,}",
        "Load (s)": b.figure(load),
        "Client memory while loading (MB)": b.figure(memory),
        "On disk (MB)": b.figure(stored / 1e6),
        "Batch (ms per row)": b.median(times["batch"]),
    } | _percentiles(waits)


def run_clients(bench: Bench) -> None:
    data = bench.preferring("forest_cover")[0]
    bench.loaded(data)
    rows, context = [], multiprocessing.get_context("spawn")
    for clients in (1, _CLIENTS):
        with context.Manager() as manager, ProcessPoolExecutor(clients, context) as pool:
            job = bench.store.conninfo, data.name, data.rows, data.truths, manager.Barrier(clients)
            results = [job.result() for job in [pool.submit(_client, *job) for _ in range(clients)]]
        throughput = sum(map(len, results)) / max(map(sum, results)) * 1000
        row = {"Clients": str(clients), "Explanations per second": b.figure(throughput)}
        rows.append(row | _percentiles([wait for waits in results for wait in waits]))
    b.print_table(f"Processes that explain one row after another on {data.title}", rows)


def _client(conninfo: str, name: str, rows: Any, labels: Any, ready: Any) -> list[float]:
    with CaseStore(conninfo) as store:
        explainer = store[name].explainer()
        _waits(explainer, rows, labels, 20)
        ready.wait()
        return _waits(explainer, rows, labels, len(rows))


def _waits(explainer: Any, rows: Any, labels: Any, count: int) -> list[float]:
    waits = []
    for row, label in zip(rows[:count], labels, strict=False):
        began = time.perf_counter()
        explainer.explain_instance(row, predicted_class=label)
        waits.append((time.perf_counter() - began) * 1000)
    return waits


def _percentiles(waits: list[float]) -> dict[str, str]:
    return {f"One row, p{p} (ms)": b.figure(float(np.percentile(waits, p))) for p in (50, 99)}
