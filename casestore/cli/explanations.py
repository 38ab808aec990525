"""A stream of explanations in each output format, in bounded memory."""

import copy
import json
from collections.abc import Iterator
from itertools import islice
from typing import TextIO

from casestore import Explanation
from casestore.cli.failures import tell
from casestore.cli.output import console
from casestore.present.csv_rows import write_csv
from casestore.present.html import html_report, least_reliable_first
from casestore.schema import Schema

MOST_IN_REPORT = 500
_SORTED_AT_ONCE = 5000


def write_explanations(
    explanations: Iterator[Explanation], format: str, out: TextIO, name: str, schema: Schema
) -> None:
    if format == "json":
        out.writelines(json.dumps(e.to_dict()) + "\n" for e in explanations)
    elif format == "csv":
        write_csv(explanations, out, [column.name for column in schema.metadata])
    elif format == "html":
        out.write(_report(explanations, name))
    elif out.isatty():
        screen = console(out)
        for number, explanation in enumerate(explanations):
            if number:
                screen.print()
                screen.rule(style="dim")
            screen.print(explanation)
    else:
        for number, explanation in enumerate(explanations):
            out.write(("\n" if number else "") + explanation.summary() + "\n")


def _report(explanations: Iterator[Explanation], name: str) -> str:
    kept: list[Explanation] = []
    total = 0
    while more := list(islice(explanations, _SORTED_AT_ONCE)):
        total += len(more)
        kept = least_reliable_first(kept + more)[:MOST_IN_REPORT]
        if total > MOST_IN_REPORT:
            kept = copy.deepcopy(kept)  # an original keeps its whole batch alive
    title = f"Case evidence from {name}"
    if total > len(kept):
        part = f"the {len(kept):,} least reliable of {total:,} predictions"
        tell(f"the report shows {part}; --format json or csv gives all.")
        title += f": {part}"
    return html_report(kept, title)
