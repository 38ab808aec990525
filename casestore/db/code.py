"""The SQL functions and views. Unlike tables they have one current definition, in sql/."""

from __future__ import annotations

import hashlib
from functools import cache
from importlib.resources import files

from casestore import limits

# Types come before their uses, and views after the functions that they read.
_FIRST = ("types",)

# A definer function must not see the caller's objects, print its variables in debug output, or
# write floats and times by the caller's settings.
_DEFINER = """SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    SET client_min_messages = error SET debug_print_plan = off
    SET extra_float_digits = 1 SET TimeZone = 'UTC' SET jit = off"""

# All spaces share their tables, so statistics say little about any one. The plans that are meant
# walk indexes whatever the values, and are made once per session.
_SEARCHING = """SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
    SET enable_bitmapscan = off SET enable_indexscan = on"""


@cache
def _source() -> str:
    paths = [path for path in (files("casestore") / "sql").iterdir() if path.name.endswith(".sql")]
    paths.sort(key=lambda path: (path.name.removesuffix(".sql") not in _FIRST, path.name))
    text = "\n".join(path.read_text(encoding="utf-8") for path in paths)
    constants = {name: value for name, value in vars(limits).items() if name.isupper()}
    for name, value in (constants | {"definer": _DEFINER, "searching": _SEARCHING}).items():
        text = text.replace(f"@{name}@", str(value))
    return text


def digest() -> str:
    return hashlib.sha256(_source().encode()).hexdigest()


def script(vector_schema: str) -> str:
    """Everything, for pgvector in this schema, whose name is already quoted."""
    in_text = vector_schema.replace("'", "''")
    return _source().replace("@vector_in_text@", in_text).replace("@vector@", vector_schema)
