"""`casestore list` and `casestore info`."""

import json
from typing import Any

from casestore.cli import options as o
from casestore.cli.output import say, show_records, terminal_width
from casestore.cli.stores import open_store

_LOADS_SHOWN = 10
_LIMITS = ("version", "access", "max_k", "cases_per_day", "budget_left")


def list_case_sets(
    format: o.Format = o.Listing.text, store: o.Store = None, role: o.Role = None
) -> None:
    """List the case sets that you may read or load."""
    with open_store(store, role) as opened:
        listed = opened.case_sets().convert_dtypes()
    show_records(listed, format, "There is no case set that this role may use.")


def info(
    name: o.CaseSetName,
    format: o.ReportFormat = o.Report.text,
    store: o.Store = None,
    role: o.Role = None,
) -> None:
    """Show a case set's columns, classes, spaces and loads."""
    from casestore.cli.tables import print_table, records
    from casestore.present.load_report import schema_lines
    from casestore.present.values import counted, strict_json

    with open_store(store, role) as opened:
        case_set = opened[name]
        [entry] = [e for e in records(opened.case_sets().convert_dtypes()) if e["name"] == name]
        schema, spaces = case_set.schema, case_set.spaces().convert_dtypes()
        loads = case_set.loads() if entry["access"] == "owner" else None
        counts: dict[Any, int] = {}
        if entry["cases"] and schema.task == "classification":
            counts = case_set.explainer().get_training_info()["class_counts"]

    if format == o.Report.json:
        fields = ("name", "role", "type", "categorical", "weight")
        entry["columns"] = [{key: getattr(c, key) for key in fields} for c in schema.columns]
        entry["classes"] = [{"label": label, "cases": size} for label, size in counts.items()]
        entry["spaces"] = records(spaces)
        entry["loads"] = None if loads is None else records(loads)
        print(json.dumps(strict_json(entry)))
        return

    facts = [schema.task, counted(entry["features"], "feature")]
    if entry["cases"] is not None:
        facts.insert(1, counted(entry["cases"], "case"))
    facts += [f"{key} {entry[key]}" for key in _LIMITS if entry[key] is not None]
    say(f"{name}: {', '.join(facts)}")
    print(*schema_lines(schema, counts, terminal_width()), sep="\n")
    if len(spaces):
        say("")
        shown = spaces.rename(columns={"name": "space", "is_default": "default"})
        if not shown["missing_cases"].any():
            shown = shown.drop(columns="missing_cases")
        print_table(shown.drop(columns=["case_set", "inputs", "takes_new_rows", "fingerprint"]))
    if loads is not None and len(loads):
        say("")
        columns = ["loaded_at", "login", "source", "added", "updated"]
        print_table(loads[columns].tail(_LOADS_SHOWN))
        if len(loads) > _LOADS_SHOWN:
            say(f"The last {_LOADS_SHOWN} of {len(loads):,} loads; --format json gives all.")
