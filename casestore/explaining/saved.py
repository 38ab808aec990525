"""Keeping an explanation under a reference, and reading it back."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import numpy as np

from casestore.db.catalogue import Description
from casestore.db.link import Link
from casestore.db.translate import ChangedMeanwhile
from casestore.errors import InputError, InputTypeError
from casestore.evidence.assess import assess
from casestore.evidence.correspondence import Bands
from casestore.evidence.explanation import Explanation
from casestore.evidence.origin import without_categories
from casestore.evidence.scoring import Scoring
from casestore.explaining.run import Origin
from casestore.ingest.restore import restore_features
from casestore.ingest.values import from_text, to_text
from casestore.schema import Batch, Column, Schema
from casestore.search import tickets
from casestore.search.findings import FeatureGaps, findings_of
from casestore.similarity.encoding import Coding, FeatureEncoder

_SETTINGS = (
    "feature_names", "distance_weighted", "strategy", "feature_distance", "approximate", "metric",
    "scaled", "target_spread", "max_distance",
)  # fmt: skip
_ANY_VALUE = Column("value", "metadata", "json")


def save(link: Link, case_set: Description, explanation: Explanation, reference: str) -> None:
    origin = getattr(explanation, "origin", None)
    if not isinstance(origin, Origin):
        raise InputTypeError("Only an explanation that an explainer has just made can be saved.")
    if reference is None:
        raise InputTypeError("The reference is None. Give one, such as the decision's id.")
    cases = [*explanation.neighbors, *explanation.opposing]
    if origin.case_set != case_set.name or not _is_this_search(link, origin, cases):
        raise InputError(
            f"That explanation does not come from {case_set.name!r} in this store, is more than 24 "
            "hours old, or predates an erasure or a change of columns or policy. Explain the row "
            "again and save that."
        )
    scoring, label = explanation.scoring, case_set.schema.label
    conclusions = explanation.conclusions()
    document = {
        "settings": {name: getattr(scoring, name) for name in _SETTINGS},
        "bands": [scoring.bands.high, scoring.bands.medium],
        "values": to_text(_ANY_VALUE, [
            list(scoring.class_names.items()), list(scoring.class_weights.items()),
            explanation.predicted_class if origin.row else None,
            explanation.true_class if origin.row else None,
            explanation.test_index if origin.row else None,
        ]),
        "row": origin.row and {
            "numbers": [number.hex() for number in origin.row.numbers[0].tolist()],
            "texts": origin.row.texts[0].tolist(),
        },
        "codings": [vars(coding) for coding in without_categories(origin).codings],
        "metadata": list(dict.fromkeys(name for case in cases for name in case.metadata)),
        "k": explanation.findings.k,
        "far_distance": explanation.findings.far_distance,
        "unseen": list(explanation.unseen),
        "probability": explanation.probability,
        "conclusions": conclusions,
    }  # fmt: skip
    summary = {
        name: conclusions[name] for name in ("correspondence", "verdict", "reason", "reliability")
    }
    summary["interpretation"] = explanation.correspondence_interpretation
    summary["class_weights"] = {to_text(label, c): w for c, w in scoring.class_weights.items()}
    if not scoring.distance_weighted:
        summary["unweighted"] = True
    link.query(
        "SELECT casestore.save_explanation(%s, %s, %s, %s, %s, %s)",
        [
            origin.ticket, origin.query, str(reference), origin.model_fingerprint,
            json.dumps(summary), json.dumps(document),
        ],
    )  # fmt: skip


def _is_this_search(link: Link, origin: Origin, cases: list[Any]) -> bool:
    """Ticket numbers repeat between stores."""
    rows = link.query(
        "SELECT distance FROM casestore.read_ticket(%s) WHERE query = %s ORDER BY rank",
        [origin.ticket, origin.query],
    )
    return rows == [(None,), *((case.distance,) for case in cases)]


def read(link: Link, case_set: Description, reference: str, claims: dict[str, Any]) -> Explanation:
    request = "SELECT casestore.request_saved(%s, %s, %s)"
    options = json.dumps(claims | {"from_client": True})
    _, rows = tickets.disclose(link, request, [case_set.name, str(reference), options])
    if link.describe(case_set.name) != case_set:
        raise ChangedMeanwhile("The policy or the columns changed during the call. Try again.")
    document = json.loads(rows[0][-1]["document"])
    # The reader may see more than whoever saved it did.
    shown = {*document["settings"]["feature_names"], *document["metadata"]}
    view = replace(case_set, schema=case_set.restricted_to(list(shown)))
    schema = view.schema
    [answer], cases = tickets.parse(
        [_narrowed(row, case_set.schema, shown) for row in rows], view, {}
    )

    names, weights, predicted, truth, index = from_text(_ANY_VALUE, document["values"])
    if answer.subject:
        row = cases.slice(0, 1)
        truth, index = answer.subject.label, answer.subject.index
    else:
        row = _stored_row(document["row"], schema)
    if not document["row"]:
        predicted = from_text(schema.label, answer.predicted)
    sample = restore_features(row, schema)[0]

    found = findings_of(answer, schema, document["k"], document["far_distance"])
    values = dict(zip(schema.feature_names, sample, strict=True))
    found.unseen = {name: values[name] for name in document["unseen"]}
    found.query_erased = not (answer.subject or document["row"])
    if document["codings"] and not found.query_erased:
        encoder = FeatureEncoder(schema, [Coding(**coding) for coding in document["codings"]], 0)
        power = 1 if document["settings"]["metric"] == "manhattan" else 2
        gaps = np.zeros((len(answer.cases), len(schema.features)))
        present = [not case.erased for case in answer.cases]
        gaps[present] = FeatureGaps(encoder, power, row, 0, cases, answer.start, len(cases))()
        found.feature_gaps = gaps.copy
    scoring = Scoring(
        class_names=dict(names),
        class_weights=dict(weights),
        bands=Bands(*document["bands"]),
        task=schema.task,
        case_set=case_set.name,
        **document["settings"],
    )
    explanation = assess(found, scoring, sample, index, predicted, truth, document["probability"])
    explanation.restore(document["conclusions"])
    return explanation


def _narrowed(row: tickets.Row, schema: Schema, shown: set[str]) -> tickets.Row:
    numbers, texts, metadata = row[5:8]
    if numbers is None:
        return row

    def kept(columns: tuple[Column, ...], values: Any) -> list[Any]:
        return [value for c, value in zip(columns, values or (), strict=False) if c.name in shown]

    # A binary float8 array: a 20-byte header, then a 4-byte length and 8 bytes for each element.
    elements = [numbers[start : start + 12] for start in range(20, len(numbers), 12)]
    numbers = numbers[:20] + b"".join(kept(schema.number_columns, elements))
    return (
        *row[:5],
        numbers,
        kept(schema.text_columns, texts),
        kept(schema.metadata, metadata),
        *row[8:],
    )


def _stored_row(stored: dict[str, Any] | None, schema: Schema) -> Batch:
    """The saved query; all missing for a stored case that has been erased."""
    row = Batch(
        np.full((1, len(schema.number_columns)), np.nan),
        np.full((1, len(schema.text_columns)), None, object),
    )
    if stored:
        row.numbers[0] = [float.fromhex(number) for number in stored["numbers"]]
        row.texts[0] = stored["texts"]
    return row
