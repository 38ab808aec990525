"""The declared tables. The revisions in migrations/ must reach exactly this schema.

The tables with a row per case carry the case's key in every unique key and have no triggers or
foreign keys, so that they load fast and could be distributed by case.
"""

from typing import Any

import sqlalchemy as sa
from pgvector.sqlalchemy import SPARSEVEC, VECTOR
from sqlalchemy import BigInteger, Boolean, Date, Double, Integer, LargeBinary, SmallInteger
from sqlalchemy.dialects.postgresql import ARRAY, INT4MULTIRANGE, INT8MULTIRANGE, JSON, JSONB, REAL

from casestore.db.types import RegRole, TransactionId

metadata = sa.MetaData(schema="casestore_data")

# Canonical text is compared byte by byte, whatever the database's locale.
Text = sa.Text(collation="C")
Timestamp = sa.DateTime(timezone=True)


def required(name: str, type_: Any, default: str | None = None) -> sa.Column[Any]:
    server_default = None if default is None else sa.text(default)
    return sa.Column(name, type_, nullable=False, server_default=server_default)


def optional(name: str, type_: Any) -> sa.Column[Any]:
    return sa.Column(name, type_)


def identity(type_: Any = Integer) -> sa.Column[Any]:
    return sa.Column("id", type_, sa.Identity(always=True))


def part_of(parent: str) -> sa.Column[Any]:
    owner = sa.ForeignKey(f"{parent}s.id", ondelete="CASCADE")
    return sa.Column(parent, Integer, owner, nullable=False, autoincrement=False)


def table(name: str, key: str, *parts: Any, **options: Any) -> sa.Table:
    primary_key = [sa.PrimaryKeyConstraint(*key.split())] if key else []
    return sa.Table(name, metadata, *parts, *primary_key, **options)


# fmt: off
table(
    "settings", "only_row",
    required("only_row", Boolean, "true"), sa.CheckConstraint("only_row", name="one_row"),
    required("secret", LargeBinary),  # keys the pseudonyms and tombstones
    required("package_version", Text), required("sql_digest", Text),
)

# Case sets

table(
    "case_sets", "id",
    identity(), required("name", Text), sa.UniqueConstraint("name"),
    required("task", Text), required("has_ids", Boolean),
    required("details", JSONB),  # the parts of the schema that only Python reads
    required("version", Integer, "0"), required("size", Integer, "0"),
    required("last_key", Integer, "0"), required("next_position", Integer, "0"),
    optional("column_list", Integer), optional("default_fingerprint", Text),
    required("created_at", Timestamp, "now()"),
)
table(
    "columns", "case_set ordinal",
    part_of("case_set"), required("ordinal", Integer),
    required("name", Text), required("role", Text), required("type", Text),
    required("categorical", Boolean), optional("timezone", Text), optional("levels", ARRAY(Text)),
    # Subscripts of cases.numbers, and of cases.texts or cases.metadata.
    optional("number_slot", Integer), optional("text_slot", Integer),
    required("details", JSONB),
    sa.Index("columns_by_role", "case_set", "role", "ordinal"),
)
table(
    "loads", "id",
    identity(), part_of("case_set"), required("version", Integer),
    required("source", Text), optional("content_hash", Text),
    required("loaded_at", Timestamp, "now()"), required("login", Text, "SESSION_USER"),
    required("xid", TransactionId(), "pg_current_xact_id()"),
    required("first_key", Integer),  # its cases have the next added + updated keys
    required("added", Integer, "0"), required("updated", Integer, "0"),
    required("unchanged", Integer, "0"), required("skipped", Integer, "0"),
    sa.Index("loads_by_content", "case_set", "content_hash"),
)
# A case's values never change: an update writes a new key and retires the old one, so that
# tickets, the audit and saved explanations go on naming what was shown.
table(
    "cases", "case_set key",
    required("case_set", Integer), required("key", Integer), required("position", Integer),
    required("retired_in", Integer, "0"),  # the case set's version; 0 while the case is live
    optional("id", Text), required("label", Text), optional("metadata", ARRAY(Text)),
    optional("texts", ARRAY(Text)), required("numbers", ARRAY(Double)),
    optional("embeddings", ARRAY(REAL)),
    sa.Index("cases_by_id", "id", "case_set", postgresql_where=sa.text("id IS NOT NULL")),
)
# Runs of cases in the order of one metadata value: they tell a search how selective a filter is.
table(
    "strips", "",
    required("case_set", Integer), required("slot", Integer), required("size", Integer),
    required("low", Text), required("high", Text), required("keys", ARRAY(Integer)),
    sa.Index("strips_by_value", "case_set", "slot", "high", "low"),
)
table("tombstones", "case_set digest", part_of("case_set"), required("digest", LargeBinary))

# Spaces

table(
    "spaces", "id",
    identity(), part_of("case_set"), required("fingerprint", Text), required("row_filter", JSONB),
    sa.UniqueConstraint("case_set", "fingerprint", "row_filter"),
    required("name", Text), required("strategy", Text), required("kind", Text),
    required("metric", Text), required("scaled", Boolean), required("pads_group", Boolean),
    required("inputs", INT4MULTIRANGE),  # ordinals of the columns that the points depend on
    # Without either of these, placing a case needs a model that only the client has.
    required("encodes_features", Boolean), optional("embedding", Text),
    required("declared", Boolean),  # its parameters were given, not taken from the cases
    required("width", Integer, "0"),  # of the vectors; for a forest, the number of trees
    required("revision", Integer, "0"),  # rises when the categories change
    required("next_place", Integer, "0"),
    required("size", Integer, "0"),
    required("covered_through", Integer, "0"),  # cases up to this key have their points
    required("indexed_through", Integer, "0"),  # later points are the tail that searches scan
    required("changes_until_reindex", Integer, "0"),
    optional("far_distance", Double),
    optional("hnsw_through", Integer),  # the last key in its HNSW graph, if it has one
    optional("hnsw_ef_search", Integer), optional("hnsw_recall", Double),
    required("built_at", Timestamp, "now()"),
)
table("space_parameters", "space", part_of("space"), required("parameters", JSON))
table(
    "space_features", "space ordinal",
    part_of("space"), required("ordinal", Integer),
    required("slot", Integer),  # in cases.numbers if it has a place, else in cases.texts
    required("centre", Double), required("scale", Double), required("weight", Double),
    optional("low", Double), optional("high", Double),  # values are clipped to declared ranges
    optional("place", Integer),  # of a number
    required("spare_place", Integer),  # set by a missing number or an unseen category
)
table(
    "categories", "space ordinal token",
    part_of("space"), required("ordinal", Integer),
    required("token", Text),  # '=' and the value, or '' for missing
    required("place", Integer),
)
table(
    "classes", "space label",
    part_of("space"), required("label", Text), required("size", Integer),
    optional("far_distance", Double),  # of a rare class, whose cases lie farther apart
)
table(
    "calibrations", "space signature",
    part_of("space"), required("signature", Text), required("calibration", JSON),
)
# One row per live case and space. Every result is ranked from here; the tables below it only
# propose candidates, so their entries for deleted cases do no harm.
table(
    "points", "space key",
    required("space", Integer), required("key", Integer), required("position", Integer),
    optional("leaf", Integer), required("label", Text),
    optional("sparse", SPARSEVEC()), optional("vector", VECTOR()),
)
table(
    "cell_indexes", "space",
    part_of("space"), required("centres", ARRAY(VECTOR())),
    required("cells_by_key", ARRAY(SmallInteger), "'{}'"),
    optional("sole_labels", ARRAY(Text)),  # of each cell whose cases all have one label
    optional("origin", VECTOR()), optional("components", ARRAY(VECTOR())),
)
# Seen from one cell's centre: how far each centre is, and how far along the line to it the cases
# of its cell begin. In the order of those clearances.
table(
    "surroundings", "space cell",
    part_of("space"), required("cell", Integer), required("cells", ARRAY(SmallInteger)),
    required("spans", ARRAY(REAL)), required("clearances", ARRAY(REAL)),
)
# Sketches of one cell, and of one label if there are few, in a range of distances to its centre.
table(
    "blocks", "",
    required("space", Integer), required("cell", Integer),
    required("inner_radius", Double), required("outer_radius", Double), optional("label", Text),
    *(optional(f"sketch_{number}", VECTOR()) for number in range(1, 17)),
    required("keys", ARRAY(Integer)),
    sa.Index("blocks_by_shell", "space", "cell", "outer_radius", "inner_radius"),
)
# The cases in a leaf, in one row for each chunk that was added.
table(
    "leaves", "",
    required("space", Integer), required("place", Integer), required("first_key", Integer),
    required("size", Integer), required("keys", ARRAY(Integer)),
    sa.Index("leaves_by_place", "space", "place", "size"),
)

# Access

table(
    "duties", "role duty case_set",
    required("role", RegRole()), required("duty", Text),
    required("case_set", Integer),  # 0 for an auditor, whose duty covers the store
)
table(
    "policies", "case_set role",
    part_of("case_set"), required("role", RegRole()),
    required("columns", INT4MULTIRANGE), required("column_list", Integer),
    # Which slots of a case's arrays are shown; metadata is 0 hidden, 1 shown, 2 a pseudonym.
    optional("number_mask", ARRAY(Boolean)), optional("text_mask", ARRAY(Boolean)),
    optional("metadata_mask", ARRAY(SmallInteger)), required("pseudonymous_ids", Boolean),
    required("row_filter", JSONB), optional("default_fingerprint", Text),
    required("max_k", Integer), optional("cases_per_day", BigInteger),
    # With a budget, the policy is aggregate-only.
    optional("budget", sa.Numeric), optional("epsilon", sa.Numeric),
    optional("declared_classes", ARRAY(Text)),
)
table(
    "daily_usage", "case_set login",
    part_of("case_set"), required("login", Text), required("day", Date),
    required("cases", BigInteger),
)
# Apart from the policy, so that granting again refunds nothing.
table(
    "spent_budgets", "case_set role",
    part_of("case_set"), required("role", RegRole()), required("spent", sa.Numeric),
)

# Disclosure

ticket_numbers = sa.Sequence("ticket_numbers", metadata=metadata)
# One row per query. Unlogged: after a crash callers ask again, and the audit is what must last.
table(
    "tickets", "ticket query",
    required("ticket", BigInteger), required("query", Integer),
    required("xid", TransactionId()), required("issued_at", Timestamp),
    required("case_set", Integer), required("version", Integer), optional("space", Text),
    required("login", Text), required("acting_role", Text),
    required("column_list", Integer),  # each grant has its own, so a new one voids the ticket
    required("action", Text), optional("backend", Integer),  # set for requests made from SQL
    required("keys", ARRAY(Integer)),  # the neighbours, then the opposing cases
    optional("distances", ARRAY(Double)), required("neighbor_count", Integer),
    optional("subject", Integer),  # the stored case that was explained
    optional("predicted", Text), optional("facts", JSONB),
    # Analysts' latest results, without a walk through all that their login did from Python.
    sa.Index("tickets_from_sql", "login", "ticket",
             postgresql_where=sa.text("query = 0 AND backend IS NOT NULL")),
    prefixes=["UNLOGGED"],
)
# The names shown by a disclosure, kept once rather than in each audit row.
table("column_lists", "id", identity(), required("names", ARRAY(Text)))
table(
    "audit", "id",
    identity(BigInteger), required("at", Timestamp, "clock_timestamp()"),
    required("login", Text), required("acting_role", Text), required("action", Text),
    optional("case_set", Text), optional("case_set_id", Integer), optional("space", Text),
    optional("case_keys", ARRAY(Integer)), optional("column_list", Integer),
    optional("details", JSONB), optional("claims", JSONB),
)
table(
    "seals", "id",
    identity(), required("sealed_at", Timestamp, "clock_timestamp()"),
    required("audit_ids", INT8MULTIRANGE), required("hash", LargeBinary),
)
table(
    "saved_explanations", "case_set reference",
    part_of("case_set"), required("reference", Text),
    required("saved_at", Timestamp, "now()"), required("login", Text, "SESSION_USER"),
    optional("policy_role", RegRole()), required("row_filter", JSONB),
    required("columns", INT4MULTIRANGE),
    required("version", Integer), required("space", Text), optional("model_fingerprint", Text),
    required("keys", ARRAY(Integer)), required("distances", ARRAY(Double)),
    required("neighbor_count", Integer), optional("subject", Integer),
    optional("predicted", Text), optional("facts", JSONB), required("document", JSON),
)
# fmt: on
