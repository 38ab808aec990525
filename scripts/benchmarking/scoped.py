"""Searches under a filter or a policy."""

from contextlib import closing
from typing import Any

import numpy as np
from psycopg.conninfo import make_conninfo

from benchmarking import bench as b
from benchmarking.bench import Bench, Timer
from benchmarking.plain import PlainTable
from casestore import CaseStore

_SCALE = 1_000_000


def run_filters(bench: Bench) -> None:
    data = bench.preferring("forest_cover")[0]
    cases, queries = data.encoded
    columns = {
        "unrelated": np.random.default_rng(0).integers(0, _SCALE, len(cases)),
        # The eligible cases lie at one end of the first feature, far from most queries.
        "related": np.argsort(np.argsort(cases[:, 0])) * _SCALE // len(cases),
    }
    case_set = bench.store.load("filtered", data.cases, "label", metadata=columns)
    explainer = case_set.explainer()

    def contest(plain: PlainTable, column: str, share: float) -> str:
        below = round(share * _SCALE)

        def ours(row: int) -> Any:
            where = {column: {"<": below}}
            return explainer.explain_instance(
                data.rows[row], predicted_class=data.truths[row], where=where
            )

        def distances(row: int) -> Any:
            return np.where(columns[column] < below, b.true_distances(cases, queries[row]), np.inf)

        if (columns[column] < below).any():
            b.require_exact(b.positions([ours(row) for row in range(10)]), distances)
        scan = bench.each_row(lambda row: plain.nearest(queries[row], f"{column} < {below}"))
        times = bench.race({"ours": bench.each_row(ours), "plain": scan})
        return b.versus(times, "ours", "plain")

    with closing(PlainTable(bench.store.conninfo, cases, columns)) as plain:
        rows = [
            {"Cases that pass": f"{share:.2%}"}
            | {
                f"Filter {column} to the features": contest(plain, column, share)
                for column in columns
            }
            for share in (0.0001, 0.001, 0.01, 0.03, 0.1, 0.3, 0.9)
        ]
    bench.store.drop(case_set.name)
    b.print_table(
        f"One filtered row on {data.title} (ms: speed-up over a plain filtered scan)", rows
    )


def run_policy(bench: Bench) -> None:
    data = bench.preferring("forest_cover")[0]
    case_set = bench.loaded(data)
    bench.sql.execute("CREATE ROLE masked_reader LOGIN")
    visible = list(data.queries.columns[:-1])
    bench.store.grant("masked_reader", data.name, visible, pseudonyms="id", cases_per_day=10**9)

    def timer(explainer: Any) -> Timer:
        return bench.each_row(
            lambda row: explainer.explain_instance(data.rows[row], predicted_class=data.truths[row])
        )

    rows = []
    with CaseStore(make_conninfo(bench.store.conninfo, user="masked_reader")) as masked:
        timers = {
            "owner": timer(case_set.explainer()),
            "reader": timer(masked[data.name].explainer()),
        }
        for extra in (0, 1_000_000):
            bench.sql.execute(
                """INSERT INTO casestore_data.audit
                    (login, acting_role, action, case_set, case_keys)
                SELECT 'masked_reader', 'masked_reader', 'explain', %s, ARRAY[n, n, n, n, n]
                FROM generate_series(1, %s::integer) n""",
                [data.name, extra],
            )
            bench.sql.execute("VACUUM casestore_data.audit")
            times = bench.race(timers)
            rows.append({
                "Audit rows added": f"{extra:,}",
                "Owner": b.median(times["owner"]),
                "Reader": b.median(times["reader"]),
                "Reader's time over the owner's": b.ratio(times, "reader", "owner"),
            })  # fmt: skip
    b.print_table(f"One row on {data.title} with a hidden feature, pseudonyms and a cap (ms)", rows)
