"""What a user could do with pgvector alone: a table of vectors, with no audit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import psycopg
from pgvector.psycopg import register_vector

from benchmarking.data import K


class PlainTable:
    def __init__(self, conninfo: str, vectors: Any, extra: Mapping[str, Any] | None = None) -> None:
        """`extra` are integer columns to filter on."""
        self._connection = connection = psycopg.connect(conninfo, autocommit=True)
        register_vector(connection)
        extra = extra or {}
        columns = "".join(f"{name} integer, " for name in extra)
        connection.execute(
            f"CREATE TABLE plain (id integer, {columns} v vector({vectors.shape[1]}))"
        )
        if vectors.shape[1] <= 2000:  # out of line, wide vectors would be slower to scan
            connection.execute("ALTER TABLE plain ALTER v SET STORAGE PLAIN")
        with connection.cursor().copy("COPY plain FROM STDIN (FORMAT binary)") as copy:
            copy.set_types([*["int4"] * (1 + len(extra)), "vector"])
            others = [values.tolist() for values in extra.values()]
            for row in zip(range(len(vectors)), *others, vectors.astype(np.float32), strict=True):
                copy.write_row(row)
        connection.execute("VACUUM ANALYZE plain")

    def add_hnsw(self) -> None:
        self._connection.execute("SET maintenance_work_mem = '2GB'")
        self._connection.execute("CREATE INDEX ON plain USING hnsw (v vector_l2_ops)")

    def nearest(self, query: Any, condition: str = "true", *, indexed: bool = False) -> list[int]:
        order = "v <-> %b" if indexed else "l2_distance(v, %b)"
        sql = f"SELECT id FROM plain WHERE {condition} ORDER BY {order} LIMIT {K}"
        return [
            position for (position,) in self._connection.execute(sql, [query.astype(np.float32)])
        ]

    def close(self) -> None:
        self._connection.execute("DROP TABLE plain")
        self._connection.close()
