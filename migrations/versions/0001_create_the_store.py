"""Create the store."""

import pgvector.sqlalchemy
import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

import casestore.db.types

revision = "0001"
down_revision = None


TEXT = sa.Text(collation="C")
SCHEMA = "casestore_data"


def upgrade() -> None:
    op.execute("CREATE SEQUENCE casestore_data.ticket_numbers")
    op.create_table(
        "audit",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=True), nullable=False),
        sa.Column(
            "at",
            sa.DateTime(timezone=True),
            server_default=sa.text("clock_timestamp()"),
            nullable=False,
        ),
        sa.Column("login", TEXT, nullable=False),
        sa.Column("acting_role", TEXT, nullable=False),
        sa.Column("action", TEXT, nullable=False),
        sa.Column("case_set", TEXT, nullable=True),
        sa.Column("case_set_id", sa.Integer(), nullable=True),
        sa.Column("space", TEXT, nullable=True),
        sa.Column("case_keys", postgresql.ARRAY(sa.Integer()), nullable=True),
        sa.Column("column_list", sa.Integer(), nullable=True),
        sa.Column("details", postgresql.JSONB(), nullable=True),
        sa.Column("claims", postgresql.JSONB(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        schema=SCHEMA,
    )
    op.create_table(
        "blocks",
        sa.Column("space", sa.Integer(), nullable=False),
        sa.Column("cell", sa.Integer(), nullable=False),
        sa.Column("inner_radius", sa.Double(), nullable=False),
        sa.Column("outer_radius", sa.Double(), nullable=False),
        sa.Column("label", TEXT, nullable=True),
        sa.Column("sketch_1", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.Column("sketch_2", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.Column("sketch_3", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.Column("sketch_4", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.Column("sketch_5", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.Column("sketch_6", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.Column("sketch_7", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.Column("sketch_8", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.Column("sketch_9", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.Column("sketch_10", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.Column("sketch_11", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.Column("sketch_12", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.Column("sketch_13", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.Column("sketch_14", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.Column("sketch_15", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.Column("sketch_16", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.Column("keys", postgresql.ARRAY(sa.Integer()), nullable=False),
        schema=SCHEMA,
    )
    op.create_index(
        "blocks_by_shell",
        "blocks",
        ["space", "cell", "outer_radius", "inner_radius"],
        schema=SCHEMA,
    )
    op.create_table(
        "case_sets",
        sa.Column("id", sa.Integer(), sa.Identity(always=True), nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("task", TEXT, nullable=False),
        sa.Column("has_ids", sa.Boolean(), nullable=False),
        sa.Column("details", postgresql.JSONB(), nullable=False),
        sa.Column("version", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("size", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("last_key", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("next_position", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("column_list", sa.Integer(), nullable=True),
        sa.Column("default_fingerprint", TEXT, nullable=True),
        sa.Column(
            "created_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
        schema=SCHEMA,
    )
    op.create_table(
        "cases",
        sa.Column("case_set", sa.Integer(), nullable=False),
        sa.Column("key", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("retired_in", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("id", TEXT, nullable=True),
        sa.Column("label", TEXT, nullable=False),
        sa.Column("metadata", postgresql.ARRAY(TEXT), nullable=True),
        sa.Column("texts", postgresql.ARRAY(TEXT), nullable=True),
        sa.Column("numbers", postgresql.ARRAY(sa.Double()), nullable=False),
        sa.Column("embeddings", postgresql.ARRAY(sa.REAL()), nullable=True),
        sa.PrimaryKeyConstraint("case_set", "key"),
        schema=SCHEMA,
    )
    op.create_index(
        "cases_by_id",
        "cases",
        ["id", "case_set"],
        schema=SCHEMA,
        postgresql_where=sa.text("id IS NOT NULL"),
    )
    op.create_table(
        "column_lists",
        sa.Column("id", sa.Integer(), sa.Identity(always=True), nullable=False),
        sa.Column("names", postgresql.ARRAY(TEXT), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        schema=SCHEMA,
    )
    op.create_table(
        "duties",
        sa.Column("role", casestore.db.types.RegRole(), nullable=False),
        sa.Column("duty", TEXT, nullable=False),
        sa.Column("case_set", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("role", "duty", "case_set"),
        schema=SCHEMA,
    )
    op.create_table(
        "leaves",
        sa.Column("space", sa.Integer(), nullable=False),
        sa.Column("place", sa.Integer(), nullable=False),
        sa.Column("first_key", sa.Integer(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("keys", postgresql.ARRAY(sa.Integer()), nullable=False),
        schema=SCHEMA,
    )
    op.create_index("leaves_by_place", "leaves", ["space", "place", "size"], schema=SCHEMA)
    op.create_table(
        "points",
        sa.Column("space", sa.Integer(), nullable=False),
        sa.Column("key", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("leaf", sa.Integer(), nullable=True),
        sa.Column("label", TEXT, nullable=False),
        sa.Column("sparse", pgvector.sqlalchemy.SPARSEVEC(), nullable=True),
        sa.Column("vector", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.PrimaryKeyConstraint("space", "key"),
        schema=SCHEMA,
    )
    op.create_table(
        "seals",
        sa.Column("id", sa.Integer(), sa.Identity(always=True), nullable=False),
        sa.Column(
            "sealed_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("clock_timestamp()"),
            nullable=False,
        ),
        sa.Column("audit_ids", postgresql.INT8MULTIRANGE(), nullable=False),
        sa.Column("hash", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        schema=SCHEMA,
    )
    op.create_table(
        "settings",
        sa.Column("only_row", sa.Boolean(), server_default=sa.text("true"), nullable=False),
        sa.Column("secret", sa.LargeBinary(), nullable=False),
        sa.Column("package_version", TEXT, nullable=False),
        sa.Column("sql_digest", TEXT, nullable=False),
        sa.CheckConstraint("only_row", name="one_row"),
        sa.PrimaryKeyConstraint("only_row"),
        schema=SCHEMA,
    )
    op.create_table(
        "strips",
        sa.Column("case_set", sa.Integer(), nullable=False),
        sa.Column("slot", sa.Integer(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("low", TEXT, nullable=False),
        sa.Column("high", TEXT, nullable=False),
        sa.Column("keys", postgresql.ARRAY(sa.Integer()), nullable=False),
        schema=SCHEMA,
    )
    op.create_index("strips_by_value", "strips", ["case_set", "slot", "high", "low"], schema=SCHEMA)
    op.create_table(
        "tickets",
        sa.Column("ticket", sa.BigInteger(), nullable=False),
        sa.Column("query", sa.Integer(), nullable=False),
        sa.Column("xid", casestore.db.types.TransactionId(), nullable=False),
        sa.Column("issued_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("case_set", sa.Integer(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("space", TEXT, nullable=True),
        sa.Column("login", TEXT, nullable=False),
        sa.Column("acting_role", TEXT, nullable=False),
        sa.Column("column_list", sa.Integer(), nullable=False),
        sa.Column("action", TEXT, nullable=False),
        sa.Column("backend", sa.Integer(), nullable=True),
        sa.Column("keys", postgresql.ARRAY(sa.Integer()), nullable=False),
        sa.Column("distances", postgresql.ARRAY(sa.Double()), nullable=True),
        sa.Column("neighbor_count", sa.Integer(), nullable=False),
        sa.Column("subject", sa.Integer(), nullable=True),
        sa.Column("predicted", TEXT, nullable=True),
        sa.Column("facts", postgresql.JSONB(), nullable=True),
        sa.PrimaryKeyConstraint("ticket", "query"),
        schema=SCHEMA,
        prefixes=["UNLOGGED"],
    )
    op.create_index(
        "tickets_from_sql",
        "tickets",
        ["login", "ticket"],
        schema=SCHEMA,
        postgresql_where=sa.text("query = 0 AND backend IS NOT NULL"),
    )
    op.create_table(
        "columns",
        sa.Column("case_set", sa.Integer(), nullable=False),
        sa.Column("ordinal", sa.Integer(), nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("role", TEXT, nullable=False),
        sa.Column("type", TEXT, nullable=False),
        sa.Column("categorical", sa.Boolean(), nullable=False),
        sa.Column("timezone", TEXT, nullable=True),
        sa.Column("levels", postgresql.ARRAY(TEXT), nullable=True),
        sa.Column("number_slot", sa.Integer(), nullable=True),
        sa.Column("text_slot", sa.Integer(), nullable=True),
        sa.Column("details", postgresql.JSONB(), nullable=False),
        sa.ForeignKeyConstraint(["case_set"], ["casestore_data.case_sets.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("case_set", "ordinal"),
        schema=SCHEMA,
    )
    op.create_index("columns_by_role", "columns", ["case_set", "role", "ordinal"], schema=SCHEMA)
    op.create_table(
        "daily_usage",
        sa.Column("case_set", sa.Integer(), nullable=False),
        sa.Column("login", TEXT, nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("cases", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["case_set"], ["casestore_data.case_sets.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("case_set", "login"),
        schema=SCHEMA,
    )
    op.create_table(
        "loads",
        sa.Column("id", sa.Integer(), sa.Identity(always=True), nullable=False),
        sa.Column("case_set", sa.Integer(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("source", TEXT, nullable=False),
        sa.Column("content_hash", TEXT, nullable=True),
        sa.Column(
            "loaded_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False
        ),
        sa.Column("login", TEXT, server_default=sa.text("SESSION_USER"), nullable=False),
        sa.Column(
            "xid",
            casestore.db.types.TransactionId(),
            server_default=sa.text("pg_current_xact_id()"),
            nullable=False,
        ),
        sa.Column("first_key", sa.Integer(), nullable=False),
        sa.Column("added", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("updated", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("unchanged", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("skipped", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.ForeignKeyConstraint(["case_set"], ["casestore_data.case_sets.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        schema=SCHEMA,
    )
    op.create_index("loads_by_content", "loads", ["case_set", "content_hash"], schema=SCHEMA)
    op.create_table(
        "policies",
        sa.Column("case_set", sa.Integer(), nullable=False),
        sa.Column("role", casestore.db.types.RegRole(), nullable=False),
        sa.Column("columns", postgresql.INT4MULTIRANGE(), nullable=False),
        sa.Column("column_list", sa.Integer(), nullable=False),
        sa.Column("number_mask", postgresql.ARRAY(sa.Boolean()), nullable=True),
        sa.Column("text_mask", postgresql.ARRAY(sa.Boolean()), nullable=True),
        sa.Column("metadata_mask", postgresql.ARRAY(sa.SmallInteger()), nullable=True),
        sa.Column("pseudonymous_ids", sa.Boolean(), nullable=False),
        sa.Column("row_filter", postgresql.JSONB(), nullable=False),
        sa.Column("default_fingerprint", TEXT, nullable=True),
        sa.Column("max_k", sa.Integer(), nullable=False),
        sa.Column("cases_per_day", sa.BigInteger(), nullable=True),
        sa.Column("budget", sa.Numeric(), nullable=True),
        sa.Column("epsilon", sa.Numeric(), nullable=True),
        sa.Column("declared_classes", postgresql.ARRAY(TEXT), nullable=True),
        sa.ForeignKeyConstraint(["case_set"], ["casestore_data.case_sets.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("case_set", "role"),
        schema=SCHEMA,
    )
    op.create_table(
        "saved_explanations",
        sa.Column("case_set", sa.Integer(), nullable=False),
        sa.Column("reference", TEXT, nullable=False),
        sa.Column(
            "saved_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False
        ),
        sa.Column("login", TEXT, server_default=sa.text("SESSION_USER"), nullable=False),
        sa.Column("policy_role", casestore.db.types.RegRole(), nullable=True),
        sa.Column("row_filter", postgresql.JSONB(), nullable=False),
        sa.Column("columns", postgresql.INT4MULTIRANGE(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("space", TEXT, nullable=False),
        sa.Column("model_fingerprint", TEXT, nullable=True),
        sa.Column("keys", postgresql.ARRAY(sa.Integer()), nullable=False),
        sa.Column("distances", postgresql.ARRAY(sa.Double()), nullable=False),
        sa.Column("neighbor_count", sa.Integer(), nullable=False),
        sa.Column("subject", sa.Integer(), nullable=True),
        sa.Column("predicted", TEXT, nullable=True),
        sa.Column("facts", postgresql.JSONB(), nullable=True),
        sa.Column("document", postgresql.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["case_set"], ["casestore_data.case_sets.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("case_set", "reference"),
        schema=SCHEMA,
    )
    op.create_table(
        "spaces",
        sa.Column("id", sa.Integer(), sa.Identity(always=True), nullable=False),
        sa.Column("case_set", sa.Integer(), nullable=False),
        sa.Column("fingerprint", TEXT, nullable=False),
        sa.Column("row_filter", postgresql.JSONB(), nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("strategy", TEXT, nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("metric", TEXT, nullable=False),
        sa.Column("scaled", sa.Boolean(), nullable=False),
        sa.Column("pads_group", sa.Boolean(), nullable=False),
        sa.Column("inputs", postgresql.INT4MULTIRANGE(), nullable=False),
        sa.Column("encodes_features", sa.Boolean(), nullable=False),
        sa.Column("embedding", TEXT, nullable=True),
        sa.Column("declared", sa.Boolean(), nullable=False),
        sa.Column("width", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("revision", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("next_place", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("size", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("covered_through", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("indexed_through", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column(
            "changes_until_reindex", sa.Integer(), server_default=sa.text("0"), nullable=False
        ),
        sa.Column("far_distance", sa.Double(), nullable=True),
        sa.Column("hnsw_through", sa.Integer(), nullable=True),
        sa.Column("hnsw_ef_search", sa.Integer(), nullable=True),
        sa.Column("hnsw_recall", sa.Double(), nullable=True),
        sa.Column(
            "built_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False
        ),
        sa.ForeignKeyConstraint(["case_set"], ["casestore_data.case_sets.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("case_set", "fingerprint", "row_filter"),
        schema=SCHEMA,
    )
    op.create_table(
        "spent_budgets",
        sa.Column("case_set", sa.Integer(), nullable=False),
        sa.Column("role", casestore.db.types.RegRole(), nullable=False),
        sa.Column("spent", sa.Numeric(), nullable=False),
        sa.ForeignKeyConstraint(["case_set"], ["casestore_data.case_sets.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("case_set", "role"),
        schema=SCHEMA,
    )
    op.create_table(
        "tombstones",
        sa.Column("case_set", sa.Integer(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["case_set"], ["casestore_data.case_sets.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("case_set", "digest"),
        schema=SCHEMA,
    )
    op.create_table(
        "calibrations",
        sa.Column("space", sa.Integer(), nullable=False),
        sa.Column("signature", TEXT, nullable=False),
        sa.Column("calibration", postgresql.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["space"], ["casestore_data.spaces.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("space", "signature"),
        schema=SCHEMA,
    )
    op.create_table(
        "categories",
        sa.Column("space", sa.Integer(), nullable=False),
        sa.Column("ordinal", sa.Integer(), nullable=False),
        sa.Column("token", TEXT, nullable=False),
        sa.Column("place", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["space"], ["casestore_data.spaces.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("space", "ordinal", "token"),
        schema=SCHEMA,
    )
    op.create_table(
        "surroundings",
        sa.Column("space", sa.Integer(), nullable=False),
        sa.Column("cell", sa.Integer(), nullable=False),
        sa.Column("cells", postgresql.ARRAY(sa.SmallInteger()), nullable=False),
        sa.Column("spans", postgresql.ARRAY(sa.REAL()), nullable=False),
        sa.Column("clearances", postgresql.ARRAY(sa.REAL()), nullable=False),
        sa.ForeignKeyConstraint(["space"], ["casestore_data.spaces.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("space", "cell"),
        schema=SCHEMA,
    )
    op.create_table(
        "cell_indexes",
        sa.Column("space", sa.Integer(), nullable=False),
        sa.Column("centres", postgresql.ARRAY(pgvector.sqlalchemy.VECTOR()), nullable=False),
        sa.Column(
            "cells_by_key",
            postgresql.ARRAY(sa.SmallInteger()),
            server_default=sa.text("'{}'"),
            nullable=False,
        ),
        sa.Column("sole_labels", postgresql.ARRAY(TEXT), nullable=True),
        sa.Column("origin", pgvector.sqlalchemy.VECTOR(), nullable=True),
        sa.Column("components", postgresql.ARRAY(pgvector.sqlalchemy.VECTOR()), nullable=True),
        sa.ForeignKeyConstraint(["space"], ["casestore_data.spaces.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("space"),
        schema=SCHEMA,
    )
    op.create_table(
        "classes",
        sa.Column("space", sa.Integer(), nullable=False),
        sa.Column("label", TEXT, nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("far_distance", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["space"], ["casestore_data.spaces.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("space", "label"),
        schema=SCHEMA,
    )
    op.create_table(
        "space_features",
        sa.Column("space", sa.Integer(), nullable=False),
        sa.Column("ordinal", sa.Integer(), nullable=False),
        sa.Column("slot", sa.Integer(), nullable=False),
        sa.Column("centre", sa.Double(), nullable=False),
        sa.Column("scale", sa.Double(), nullable=False),
        sa.Column("weight", sa.Double(), nullable=False),
        sa.Column("low", sa.Double(), nullable=True),
        sa.Column("high", sa.Double(), nullable=True),
        sa.Column("place", sa.Integer(), nullable=True),
        sa.Column("spare_place", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["space"], ["casestore_data.spaces.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("space", "ordinal"),
        schema=SCHEMA,
    )
    op.create_table(
        "space_parameters",
        sa.Column("space", sa.Integer(), nullable=False),
        sa.Column("parameters", postgresql.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["space"], ["casestore_data.spaces.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("space"),
        schema=SCHEMA,
    )
