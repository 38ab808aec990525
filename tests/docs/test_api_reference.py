import doctest
import inspect
import pkgutil
from importlib import import_module

import casestore
from scripts import build_api_reference as reference

PUBLIC = [item for items in reference.sections().values() for item in items]


def test_the_page_is_up_to_date():
    remedy = "Run: python scripts/build_api_reference.py"
    assert reference.PAGE.read_text(encoding="utf-8") == reference.build(), remedy


def test_every_exported_name_and_inherited_method_has_an_entry():
    page = reference.build()
    for name in [*casestore.__all__, "Explanation.plot", "Explanation.verdict"]:
        assert page.count(f"### {name}\n") == 1, name


def test_every_public_name_and_method_has_a_docstring():
    methods = [
        m for cls in filter(inspect.isclass, PUBLIC) for m in reference.members(cls).values()
    ]
    assert [item.__qualname__ for item in PUBLIC + methods if not reference.docstring(item)] == []


def test_the_examples_in_docstrings_hold():
    names = [found.name for found in pkgutil.walk_packages(casestore.__path__, "casestore.")]
    results = [doctest.testmod(import_module(name)) for name in names if "__main__" not in name]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0
