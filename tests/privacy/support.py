"""Generated loans, and short ways to ask as a login."""

import json

import numpy as np
import pandas as pd
import psycopg
import pytest

ROW = {"age": 41, "income": 52000.0, "job": "clerk"}
METADATA = ["branch", "patient", "note"]
EXPLAIN = f"CALL casestore.explain('loans', '{json.dumps(ROW)}', predicted => 'good')"
REQUEST = (
    f"casestore.request_explanation('loans', '[{json.dumps(ROW)}]', false, NULL, 5, NULL, NULL)"
)


def loans_frame(size=120):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, size)
    return pd.DataFrame(
        {
            "loan": [f"L-{n}" for n in range(size)],
            "age": age,
            "income": rng.normal(5e4, 1e4, size).round(2),
            "job": rng.choice(["clerk", "nurse", "pilot"], size),
            "branch": rng.choice(["north", "south"], size),
            "patient": rng.integers(0, 30, size),
            "note": [f"confidential {n}" for n in range(size)],
            "outcome": np.where(age + rng.normal(0, 10, size) > 50, "bad", "good"),
        }
    )


def load_loans(store, frame, **options):
    options = {"label": "outcome", "id": "loan", "metadata": METADATA} | options
    return store.load("loans", frame, **options)


def value(connection, statement, *parameters):
    return connection.execute(statement, parameters or None).fetchone()[0]


def rows(connection, statement, *parameters):
    return connection.execute(statement, parameters or None).fetchall()


def table(connection, statement, *parameters):
    cursor = connection.execute(statement, parameters or None)
    return pd.DataFrame(cursor.fetchall(), columns=[column.name for column in cursor.description])


def last(connection):
    return table(connection, "SELECT * FROM casestore.last_neighbors")


def refusal(connection, statement, *parameters):
    """All that the caller is told."""
    with pytest.raises(psycopg.Error) as caught:
        connection.execute(statement, parameters or None)
    told = caught.value.diag
    parts = "sqlstate", "message_primary", "message_hint", "message_detail", "context"
    return {part: getattr(told, part) or "" for part in parts}


def is_denied(connection, statement):
    return refusal(connection, statement)["sqlstate"] == "42501"
