"""Explanations of every shape that the outputs must cope with."""

from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd

from casestore.evidence.assess import assess
from casestore.evidence.findings import Findings
from casestore.evidence.neighbor import Neighbor
from casestore.evidence.scoring import Scoring
from tests.evidence.numpy_search import Cases, erase, explain_given


def numeric(width, k=5, **scoring):
    rows = np.random.default_rng(width).normal(size=(61, width)) * np.geomspace(0.01, 1e5, width)
    return Cases(rows[1:], np.arange(60) % 2).explain(rows[0], 1, 0, k, opposing=1, **scoring)


def mixed():
    names = ["town", "income", "owner", "opened", "balance", "seen", "wait", "blank"]
    seen, wait = pd.Timestamp("2020-01-01 12:00", tz="UTC"), timedelta(hours=1)
    rows = [
        ["Ayr", np.float32(-1.5), True, date(2020, 1, 2), Decimal("0.10"), seen, wait, None],
        ["Ely", np.nan, np.False_, None, Decimal("-7.25"), pd.NaT, wait * 2, None],
        [None, np.int64(52000), pd.NA, date(1999, 5, 6), None, seen + wait, None, np.nan],
    ]
    query, *others = (np.array(row, dtype=object) for row in rows)
    metadata = {"at": np.datetime64("2021-02-03T04:05:06", "ns"), "tags": {"n": [np.inf]}}
    neighbors = [
        Neighbor(np.int64(i), np.float32(i + 1), np.int64(i), row, metadata, f"L-{i}")
        for i, row in enumerate(others)
    ]
    findings = Findings(
        neighbors,
        2,
        supporting_distance=0.0,
        opposing_distance=1.0,
        unseen={"town": "Ayr"},
        feature_gaps=lambda: np.ones((2, 8)),
    )
    return assess(findings, Scoring(names, approximate=True), query, np.int64(4), np.int64(0))


def named(text):
    """Put a text in every place where a user's text can be."""
    frame = pd.DataFrame({text: [text, text + "2", "z"], "a": [1, 2, 3], "b": [-4.5, 1, 2]})
    cases = Cases(frame, [text, text, "z"], [text, "y", "z"], {text: [text] * 3}, case_set=text)
    e = cases.explain([text + "3", 1, -4.5], text, text, k=2, opposing=1)
    e.findings.unseen = {text: text + "3"}
    return e


def embeddings_only():
    findings = Findings([Neighbor(None, 0.0, "a", np.empty(0))], 1)
    return assess(findings, Scoring([], feature_distance=False), np.empty(0), None, "a")


SHAPES = {
    "one feature": lambda: numeric(1),
    "4 features": lambda: numeric(4),
    "784 features": lambda: numeric(784),
    "many cases": lambda: numeric(3, k=40),
    "mixed types": mixed,
    "erased": lambda: erase(mixed(), 1),
    "no cases": lambda: explain_given([], "a", k=5),
    "regression": lambda: explain_given([(1, 2.5), (2, 3.5)], 3.0, {"task": "regression"}),
}
