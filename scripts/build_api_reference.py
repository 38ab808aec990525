"""Write docs/api.md from the signatures and docstrings of the public names.

Everything is read from the source text, so the page is the same under every Python version.
"""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import is_dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import casestore
from casestore.checking import CheckReport
from casestore.evidence.calibration_report import CalibrationReport, Threshold
from casestore.evidence.comparison import FeatureComparison
from casestore.evidence.ties import Tie
from casestore.evidence.verdict import Verdict
from casestore.present.load_report import LoadReport
from casestore.privacy.seals import Verification
from casestore.schema import Column, Schema

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
RESULT_TYPES = [
    Verdict, Tie, FeatureComparison, LoadReport, CheckReport, CalibrationReport, Threshold,
    Verification, Schema, Column,
]  # fmt: skip
INTRODUCTION = """# API reference

Built from the docstrings by `python scripts/build_api_reference.py`. Import these names from
`casestore`, except the result types, which its methods return."""
_WIDTH = 100


def sections() -> dict[str, list[Any]]:
    """Every public class and function, under its heading."""
    exported = [getattr(casestore, name) for name in casestore.__all__]
    errors = [item for item in exported if item.__module__ == "casestore.errors"]
    strategies = [item for item in exported if item.__module__.startswith("casestore.similarity")]
    main = [casestore.CaseStore, casestore.CaseSet, casestore.CaseExplainer]
    return {
        "Stores and explainers": main,
        "Evidence": [item for item in exported if item not in main + strategies + errors],
        "Similarity strategies": strategies,
        "Result types": RESULT_TYPES,
        "Errors": errors,
    }


def members(cls: type) -> dict[str, Any]:
    """The function behind each public method and property that no other entry describes."""
    listed = [item for items in sections().values() for item in items if item is not cls]
    elsewhere = {name for base in cls.__mro__ if base in listed for name in dir(base)}
    found: dict[str, Any] = {}
    for base in cls.__mro__:
        for name, member in vars(base).items():
            holders = (getattr(member, slot, None) for slot in ("fget", "func", "__func__"))
            function = next(filter(None, holders), member)
            is_ours = inspect.isfunction(function) and function.__module__.startswith("casestore")
            if is_ours and not name.startswith("_") and name not in elsewhere:
                found.setdefault(name, function)
    return found


def definition(item: Any) -> Any:
    """The syntax tree of a class or function."""
    return ast.parse(textwrap.dedent(inspect.getsource(item))).body[0]


def docstring(item: Any) -> str:
    """The docstring as written: neither inherited nor made up by `dataclass`."""
    return ast.get_docstring(definition(item)) or ""


def signature(name: str, function: Any) -> str:
    node = definition(function)
    returns = ast.unparse(node.returns)
    if any("property" in ast.unparse(decorator) for decorator in node.decorator_list):
        return f"{name}: {returns}"
    node.args.args = [arg for arg in node.args.args if arg.arg not in ("self", "cls")]
    for arg in ast.walk(node.args):
        if isinstance(arg, ast.arg):
            arg.annotation = None
    result = "" if returns == "None" else f" -> {returns}"
    return f"{name}({ast.unparse(node.args)}){result}"


def code_block(code: str) -> str:
    return f"```text\n{code}\n```"


def signature_block(name: str, function: Any) -> str:
    return code_block(textwrap.fill(signature(name, function), _WIDTH, subsequent_indent="    "))


def markdown(text: str) -> Iterator[str]:
    """A docstring's paragraphs, with its Args and Attributes as lists."""
    for paragraph in filter(None, text.split("\n\n")):
        title, _, body = paragraph.partition("\n")
        if title in ("Args:", "Attributes:"):
            entries = re.sub(r"\n {5,}", " ", body)
            yield title.replace("Args", "Arguments")
            yield re.sub(r"(?m)^ {4}(\w+):", r"- `\1`:", entries).replace("``", "`")
        elif paragraph.startswith((">>>", "===", " ")):
            yield code_block(paragraph)
        else:
            yield paragraph.replace("``", "`")


def attributes(cls: type) -> Iterator[str]:
    """The class-level attributes that its docstring leaves out, each with its `#:` comment."""
    lines = inspect.getsource(cls).splitlines()
    for node in definition(cls).body:
        if not isinstance(node, ast.AnnAssign | ast.Assign):
            continue
        declared = re.sub(r" = field\(.*", "", ast.unparse(node))
        name = re.split("[: ]", declared)[0]
        above = reversed(lines[: node.lineno - 1])
        comment = [*takewhile(lambda line: line.lstrip().startswith("#:"), above)]
        meaning = " ".join(line.lstrip(" #:") for line in reversed(comment)).replace("``", "`")
        is_public = meaning or name.isupper() or is_dataclass(cls)
        if is_public and f"\n    {name}:" not in docstring(cls):
            yield f"- `{declared}`" + (f": {meaning}" if meaning else "")


def entry(item: Any) -> Iterator[str]:
    name = item.__name__
    yield f"### {name}"
    if inspect.isfunction(item):
        yield signature_block(name, item)
        yield from markdown(docstring(item))
        return
    is_written = any(getattr(node, "name", "") == "__init__" for node in definition(item).body)
    if is_written and item is not casestore.CaseSet:  # only a store makes case sets
        yield signature_block(name, item.__init__)
    yield from markdown(docstring(item))
    shown = [base for base in item.__bases__ if base.__name__ in casestore.__all__]
    if bases := item.__bases__ if issubclass(item, Exception) else shown:
        yield "Subclass of " + " and ".join(f"`{base.__name__}`" for base in bases) + "."
    if listed := "\n".join(attributes(item)):
        yield listed
    for member, function in members(item).items():
        yield f"#### {name}.{member}"
        yield signature_block(member, function)
        yield from markdown(docstring(function))


def build() -> str:
    """The whole page."""
    contents, body = [], []
    for title, items in sections().items():
        links = ", ".join(f"[{item.__name__}](#{item.__name__.lower()})" for item in items)
        contents.append(f"- {title}: {links}")
        body += [f"## {title}", *(block for item in items for block in entry(item))]
    return "\n\n".join([INTRODUCTION, "\n".join(contents), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build(), encoding="utf-8")
