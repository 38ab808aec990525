"""Finding faults in a training set, by audited searches that obey the caller's policy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from casestore.checking import rules
from casestore.checking.report import CheckReport
from casestore.checking.survey import find_overlap, query_chunks, survey
from casestore.db.link import Link
from casestore.errors import AccessError, InputError
from casestore.explaining.browsing import id_groups
from casestore.explaining.settings import whole_number
from casestore.ingest.options import load_options

if TYPE_CHECKING:
    from casestore.case_set import CaseSet

__all__ = ["CheckReport", "check"]

_DEFAULT_K = 10


def check(
    link: Link,
    case_set: CaseSet,
    against: Any,
    k: int | None,
    cases_per_day: int | None,
    claims: dict[str, str],
    file_options: dict[str, Any],
) -> CheckReport:
    k = min(_DEFAULT_K, case_set.max_k or _DEFAULT_K) if k is None else whole_number("k", k, 1)
    explainer = case_set.explainer(k=k, **claims)
    schema, size = case_set.schema, explainer.n_samples
    if size < 2:
        raise InputError(f"{case_set.name!r} has fewer than two cases to compare. Load more.")
    if cases_per_day is not None and size * (k + 1) > cases_per_day:
        raise AccessError(
            f"The check would ask for {size * (k + 1):,} cases, and this role may see "
            f"{cases_per_day:,} a day. Lower k, or ask the owner for a higher limit."
        )
    overlap, test_rows = None, None
    if against is not None:  # first, so that a bad file fails before the long part
        chunks = query_chunks(against, schema, load_options(**file_options))
        overlap, test_rows = find_overlap(explainer, chunks)
    groups = id_groups(link, case_set.name, size, case_set.max_k, claims)
    cases = survey(explainer, groups, size, schema.task)

    notes = ["Only the columns and rows open to this role were compared."] * schema.masked
    if schema.task == "regression":
        suspects = rules.suspect_targets(cases)
    else:
        suspects, scattered = rules.suspect_classes(cases)
        if scattered:
            notes.append(
                f"Labels were not judged for {', '.join(map(repr, scattered[:10]))}"
                f"{' and others' * (len(scattered) > 10)}: most cases of such a class lie among "
                "other classes."
            )
    duplicates = rules.conflicting_duplicates(cases, schema.task)
    isolated = rules.isolated_cases(cases)
    k = min(k, size - 1)
    return CheckReport(
        case_set.name, len(cases), k, suspects, duplicates, isolated, overlap, test_rows, notes
    )
