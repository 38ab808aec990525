"""`target`: a database with pgvector and no store."""

import os

import psycopg

target = os.environ["CASESTORE_URL"]
with psycopg.connect(target) as connection:
    connection.execute(
        """DROP SCHEMA casestore, casestore_cases, casestore_data, casestore_graphs,
        casestore_internal CASCADE"""
    )
