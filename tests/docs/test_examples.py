"""Runs the examples of the README and of each page in docs/, top to bottom.

A page gets a fresh working folder, one Python namespace and an empty store in $CASESTORE_URL.
`python` and `sql` blocks run whole; in `console` blocks, the lines that start with "$ ".
`<!-- setup: NAME -->` runs setup/NAME.py at that point. Other blocks are not run.
"""

import os
import re
import subprocess
import sysconfig
import textwrap
from pathlib import Path
from unittest import mock

import psycopg
import pytest

from casestore import CaseStore

ROOT = Path(__file__).parents[2]
SETUP = Path(__file__).parent / "setup"

BLOCK = re.compile(
    r"^ *(?P<fence>`{3,})(?P<kind>\w*)[^\n]*\n(?P<code>.*?)^ *(?P=fence) *$"
    r"|^<!-- setup: (?P<setup>\S+) -->",
    re.MULTILINE | re.DOTALL,
)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)", re.MULTILINE)
STATEMENT = re.compile(
    r"""(?:--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|(\$\w*\$).*?\1|[^;])+""", re.DOTALL
)
NEW_ROLE = re.compile(r"""CREATE (?:ROLE|USER) "?(\w+)""", re.IGNORECASE)


def examples(page):
    """Yields (kind, code, file, number of lines before the code)."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        if block["setup"]:
            path = SETUP / f"{block['setup']}.py"
            yield "python", path.read_text(encoding="utf-8"), path, 0
        elif block["kind"] in ("python", "sql", "console"):
            before = text.count("\n", 0, block.start("code"))
            yield block["kind"], textwrap.dedent(block["code"]), page, before


def run_commands(code):
    # One shell for the block, so that `export` and `cd` reach its later lines.
    script = "".join(f"{{ {command}\n}} || exit\n" for command in COMMAND.findall(code))
    done = subprocess.run(["sh", "-xc", script], input="", capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0, done.stderr


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if any(examples(page))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, url, sql, role_names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    with mock.patch.dict(os.environ, CASESTORE_URL=url, PATH=path, MPLBACKEND="agg"):
        try:
            for kind, code, file, before in examples(page):
                print(f"--- {file.name}:{before + 1}")
                role_names += NEW_ROLE.findall(code)
                if kind == "python":
                    exec(compile("\n" * before + code, file, "exec"), namespace)
                elif kind == "console":
                    run_commands(code)
                else:
                    for statement in STATEMENT.finditer(code):
                        sql.execute(statement[0])
        finally:
            for value in namespace.values():
                if isinstance(value, CaseStore | psycopg.Connection):
                    value.close()
