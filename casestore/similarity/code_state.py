"""What decides the behaviour of a function or class, as plain values that can be hashed."""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterator
from functools import cached_property, partial
from types import CodeType, FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any

from casestore.similarity.model_state import is_model
from casestore.similarity.snapshot import Snapshot

# Their code is known by its name, so that upgrading them does not orphan every space.
_LIBRARIES = sys.stdlib_module_names | {
    "casestore", "joblib", "lightgbm", "numpy", "pandas", "scipy", "sklearn", "torch", "xgboost",
}  # fmt: skip


def _is_installed(module: str) -> bool:
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    return "site-packages" in path or "dist-packages" in path


def _is_library(module: str) -> bool:
    return module != "__main__" and module.partition(".")[0] in _LIBRARIES


def _is_users(module: str) -> bool:
    return not _is_library(module) and not _is_installed(module)


def code_state(code: CodeType) -> Any:
    """The instructions, without the file and lines that they came from."""
    arguments = code.co_argcount, code.co_kwonlyargcount, code.co_varnames
    return code.co_code, code.co_consts, code.co_names, code.co_exceptiontable, arguments


def function_state(function: FunctionType, snapshot: Snapshot) -> Any:
    """The code, the defaults, and the variables that it reads from enclosing scopes."""
    module = function.__globals__.get("__name__") or ""
    cells = [partial(_contents, cell) for cell in function.__closure__ or ()]
    snapshot.references += cells
    names = sorted({name for code in _nested(function.__code__) for name in code.co_names})
    bound = [_variable(cell(), names, snapshot) for cell in cells]
    if _is_library(module):
        return module, function.__qualname__, bound
    scope = function.__globals__
    read = _global_names(function.__code__) & scope.keys()
    if _is_installed(module):  # following everything would walk whole packages
        read = {name for name in read if is_model(scope[name]) or _is_sibling(scope[name], scope)}
    snapshot.references += [partial(scope.get, name) for name in read]
    snapshot.references.append(partial(getattr, function, "__code__"))  # notebooks reload in place
    variables = {name: _variable(scope[name], names, snapshot) for name in sorted(read)}
    defaults = function.__defaults__, function.__kwdefaults__
    return function.__code__, defaults, bound, variables, vars(function)


def class_state(cls: type, snapshot: Snapshot) -> Any:
    """The name of a packaged class; for the user's own, also its methods and constants."""
    if not _is_users(cls.__module__):
        return cls.__module__, cls.__qualname__
    members = {}
    for name, member in vars(cls).items():
        is_bookkeeping = name.startswith(("__", "_abc_")) and not isinstance(member, FunctionType)
        if is_bookkeeping or name.startswith("__annotate"):
            continue
        if not isinstance(member, GetSetDescriptorType | MemberDescriptorType):
            members[name] = _unwrap(member)
            snapshot.references.append(partial(vars(cls).get, name))
    return cls.__qualname__, cls.__bases__, members


def _unwrap(member: Any) -> Any:
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    if isinstance(member, cached_property):
        return member.func
    if isinstance(member, property):
        return member.fget
    is_packaged_descriptor = hasattr(member, "__get__") and not callable(member)
    return (
        type(member) if is_packaged_descriptor and _is_library(type(member).__module__) else member
    )


def _is_sibling(value: Any, scope: dict[str, Any]) -> bool:
    return isinstance(value, FunctionType) and value.__globals__ is scope


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable is not assigned yet
        return None


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _global_names(code: CodeType) -> set[str]:
    return {
        instruction.argval
        for block in _nested(code)
        for instruction in dis.get_instructions(block)
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    }


def _variable(value: Any, names: list[str], snapshot: Snapshot, seen: tuple[Any, ...] = ()) -> Any:
    """A variable as code that mentions `names` can use it."""
    if isinstance(value, ModuleType) and _is_users(value.__name__) and value not in seen:
        scope = vars(value)
        used = [name for name in names if name in scope and not name.startswith("__")]
        snapshot.references += [partial(scope.get, name) for name in used]
        return {name: _variable(scope[name], names, snapshot, (*seen, value)) for name in used}
    if type(value) is dict:  # code can depend on the order
        return value, list(value)
    return value
