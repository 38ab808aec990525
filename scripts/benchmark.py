"""Time casestore beside its peers in one run, and check its neighbours against NumPy.

    python scripts/benchmark.py                        # data that needs no download
    python scripts/benchmark.py --data FOLDER          # also Parquet files whose label is last
    python scripts/benchmark.py --only search --sets shuttle letter --data FOLDER

The store is a folder with the default, durable settings, and every search is audited. The tables
are printed as Markdown. Needs the `benchmark` extra.
"""

import argparse
import os
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarking import models, scale, scoped, search, startup
from benchmarking.bench import Bench
from benchmarking.data import data_sets

from casestore import CaseStore

SECTIONS = {
    "search": search.run,
    "hnsw": search.run_hnsw,
    "models": models.run,
    "filters": scoped.run_filters,
    "policy": scoped.run_policy,
    "startup": startup.run,
    "clients": scale.run_clients,
    "scale": scale.run_scale,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="a folder of Parquet files")
    parser.add_argument("--sets", nargs="+", help="names of the data sets to use; by default all")
    parser.add_argument(
        "--only", nargs="+", choices=[*SECTIONS, "all"], default=["search"], help="default: search"
    )
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--cases", type=int, default=200_000, help="the most cases per data set")
    parser.add_argument("--queries", type=int, default=1000, help="rows in a batch")
    parser.add_argument("--seconds", type=float, default=0.5, help="per timing of single rows")
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[200_000, 2_000_000], help="for the section scale"
    )
    options = parser.parse_args()
    try:
        sets = data_sets(options.data, options.sets, options.cases, options.queries)
    except ValueError as error:
        parser.error(str(error))

    with tempfile.TemporaryDirectory() as scratch, CaseStore(Path(scratch, "store")) as store:
        bench = Bench(store, Path(scratch), sets, options)
        settings = {
            name: bench.sql.execute("SELECT current_setting(%s)", [name]).fetchall()[0][0]
            for name in ("server_version", "fsync", "synchronous_commit", "shared_buffers")
        }
        peers = {name: version(name) for name in ("casestore", "case-explainer", "scikit-learn")}
        print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
        print(", ".join(f"{name} {value}" for name, value in (peers | settings).items()))
        print(f"Medians of {options.repeats} interleaved repeats; ratios show their range.")
        for name in SECTIONS if "all" in options.only else options.only:
            SECTIONS[name](bench)
        bench.sql.close()


if __name__ == "__main__":
    main()
