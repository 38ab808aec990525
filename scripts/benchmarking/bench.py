"""Timing, checking and printing, shared by the sections."""

import statistics
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psycopg

from benchmarking.data import DataSet, K
from casestore import CaseSet, CaseStore

#: Does some work and returns the milliseconds that it took per row.
Timer = Callable[[], float]
Work = Callable[[], Any]
Times = dict[str, list[float]]

_CHECKED_ROWS = 100


class Bench:
    def __init__(
        self, store: CaseStore, scratch: Path, sets: dict[str, DataSet], options: Namespace
    ) -> None:
        self.store, self.scratch, self.sets, self.options = store, scratch, sets, options
        self.folder = scratch / "store"
        self.sql = psycopg.connect(store.conninfo, autocommit=True)
        self.load_seconds: dict[str, float] = {}
        self.stored_bytes: dict[str, int] = {}

    def preferring(self, *names: str) -> list[DataSet]:
        """Those of these sets that are at hand, or else the last that is."""
        return [self.sets[name] for name in names if name in self.sets] or [*self.sets.values()][
            -1:
        ]

    def loaded(self, data: DataSet) -> CaseSet:
        if data.name not in self.load_seconds:
            cases, before = data.cases, self.database_bytes()
            self.load_seconds[data.name] = seconds(
                lambda: self.store.load(data.name, cases, "label")
            )
            self.stored_bytes[data.name] = self.database_bytes() - before
        return self.store[data.name]

    def database_bytes(self) -> int:
        return int(self.sql.execute("SELECT pg_database_size(current_database())").fetchall()[0][0])

    def each_row(self, work: Callable[[int], Any]) -> Timer:
        """One call per row, for as many rows as the time allows. Each repeat takes new rows."""
        row = 0

        def timer() -> float:
            nonlocal row
            began, count = time.perf_counter(), 0
            while count < 5 or time.perf_counter() - began < self.options.seconds:
                work(row := (row + 1) % self.options.queries)
                count += 1
            return (time.perf_counter() - began) * 1000 / count

        return timer

    def whole_batch(self, work: Callable[[int], Any]) -> Timer:
        """`work` takes a number of rows. A batch that would take long is cut to what fits."""
        rows = self.options.queries
        per_row = seconds(lambda: work(min(rows, 20))) / min(rows, 20)
        if per_row * rows > 8 * self.options.seconds:
            rows = min(rows, max(int(4 * self.options.seconds / per_row), 20))
        return lambda: seconds(lambda: work(rows)) * 1000 / rows

    def race(self, timers: Mapping[str, Timer]) -> Times:
        """Takes turns, so that all contenders meet the same noise. The first round warms up."""
        rounds = [
            {name: timer() for name, timer in timers.items()}
            for _ in range(self.options.repeats + 1)
        ]
        return {name: [times[name] for times in rounds[1:]] for name in timers}


def seconds(work: Work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def python(*arguments: Any) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


#: Ends a child's program. getrusage would report its parent's peak as well.
PRINT_PEAK_MEGABYTES = """
import pathlib, re, resource
status = pathlib.Path("/proc/self/status")
print(int(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]) / 1e3 if status.exists()
      else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""


def true_distances(cases: Any, query: Any) -> Any:
    differences = cases - query
    return np.sqrt(np.einsum("ij,ij->i", differences, differences))


def recall(found: Sequence[Sequence[int]], distances_to: Callable[[int], Any]) -> float:
    """The share of returned cases that are as near as the k-th, to float32 rounding."""
    hits = wanted = 0
    for row, positions in enumerate(found):
        distances = distances_to(row)
        count = min(K, int(np.isfinite(distances).sum()))
        bound = np.partition(distances, count - 1)[count - 1] * (1 + 1e-5) + 1e-5
        hits += int((distances[list(set(positions))] <= bound).sum())
        wanted += count
    return hits / wanted


def positions(explanations: Sequence[Any]) -> list[list[int]]:
    return [[neighbor.index for neighbor in e.neighbors] for e in explanations]


def require_exact(found: Sequence[Sequence[int]], distances_to: Callable[[int], Any]) -> None:
    if (share := recall(found[:_CHECKED_ROWS], distances_to)) < 1:
        raise SystemExit(f"Only {share:.2%} of the neighbours agree with NumPy.")


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}".rstrip(".")


def median(times: Sequence[float]) -> str:
    return figure(statistics.median(times))


def ratios(slower: Sequence[float], faster: Sequence[float]) -> list[float]:
    return [one / other for one, other in zip(slower, faster, strict=True)]


def spread(values: Sequence[float]) -> str:
    return f"**{median(values)}x** ({figure(min(values))}-{figure(max(values))})"


def ratio(times: Times, slower: str, faster: str) -> str:
    return spread(ratios(times[slower], times[faster]))


def versus(times: Times, ours: str, theirs: str) -> str:
    return f"{median(times[ours])} against {median(times[theirs])}: {ratio(times, theirs, ours)}"


def print_table(title: str, rows: Sequence[Mapping[str, Any]]) -> None:
    header = list(rows[0])
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(str(row.get(name, '')) for name in header)} |", flush=True)
