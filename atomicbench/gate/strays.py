"""The functions of a backend's file that look like operations, and that no kernel would call."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator

from atomicbench.errors import nearest
from atomicbench.options.backends import Backend
from atomicbench.results.gate_facts import Stray
from atomicbench.workload.operations import OPERATIONS

_FUNCTIONS = {op.function for op in OPERATIONS.values()}
_LIKENESS = 0.85  # `atmoic_add` and `atomicOr` have it, and `atomically` does not
# What libraries have beside their operations, such as `atomic_thread_fence`. None updates a slot.
_NO_OPERATION = re.compile(r"(^|_)(fence|barrier|lock_free|wait|notify|init|pause|yield)(_|$)")
_NOT_CODE = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_CXX_DEFINITION = re.compile(
    r"[\w>*&]\s+(?P<name>\w+)\s*\((?P<first>[^;{}(),]*)(?:[^;{}()]|\([^;{}()]*\))*\)"
    r"\s*(?:\{|(?:->|noexcept|requires)[^;{}]*\{)"
    r"|\busing\s+[\w:]*::(?P<used>\w+)\s*;"
)
_INCLUDE_GUARD = re.compile(r"\A\s*#\s*ifndef\s+(\w+)\s+#\s*define\s+\1\b")
_INNERMOST_CONDITIONAL = re.compile(r"#\s*if(?:(?!#\s*if).)*?#\s*endif", re.DOTALL)
_UNKNOWN_TYPE = re.compile(r"int128|\bbool\b|long\s+double|[Cc]omplex|\b(float|double|u?int)[24]\b")


def strays_in(backend: Backend, callable_names: Collection[str]) -> dict[str, Stray]:
    """By name. `callable_names` are the operations' functions that the compiler found."""
    find = _in_cxx if backend.language == "c++" else _in_python
    return {name: why for name, why in find(backend, callable_names) if name not in backend.ignored}


def _is_misnamed(name: str) -> bool:
    is_like_one = name.lower().startswith("atomic_") or nearest(name, _FUNCTIONS, _LIKENESS)
    return bool(is_like_one) and name not in _FUNCTIONS and not _NO_OPERATION.search(name)


def _in_cxx(backend: Backend, callable_names: Collection[str]) -> Iterator[tuple[str, Stray]]:
    code = _NOT_CODE.sub("", backend.text)
    mentions, definitions = Counter(re.findall(r"\w+", code)), _cxx_definitions(code)
    unconditional = _cxx_definitions(_without_conditionals(code))
    for name, count in definitions.items():
        if mentions[name] > count:  # a helper
            continue
        if _is_misnamed(name):
            yield name, Stray.UNKNOWN_NAME
        elif name in _FUNCTIONS and name in unconditional and name not in callable_names:
            yield name, Stray.NOT_CALLABLE
    for found in _CXX_DEFINITION.finditer(code):
        if found["name"] in _FUNCTIONS and _UNKNOWN_TYPE.search(found["first"]):
            yield found["name"], Stray.UNKNOWN_TYPE


def _cxx_definitions(code: str) -> Counter[str]:
    return Counter(found["name"] or found["used"] for found in _CXX_DEFINITION.finditer(code))


def _without_conditionals(code: str) -> str:
    """What an `#if` leaves out, for another architecture say, is meant not to be callable."""
    code, removed = _INCLUDE_GUARD.sub("", code), 1
    while removed:
        code, removed = _INNERMOST_CONDITIONAL.subn("", code)
    return code


def _in_python(backend: Backend, callable_names: Collection[str]) -> Iterator[tuple[str, Stray]]:
    module = ast.parse(backend.path.read_bytes())
    names = [node for node in ast.walk(module) if isinstance(node, ast.Name)]
    used = {node.id for node in names if isinstance(node.ctx, ast.Load)}
    used |= {node.attr for node in ast.walk(module) if isinstance(node, ast.Attribute)} - _FUNCTIONS
    for name in _python_definitions(module.body):
        if name in used:
            continue
        if _is_misnamed(name):
            yield name, Stray.UNKNOWN_NAME
        elif name in _FUNCTIONS and name not in callable_names:
            yield name, Stray.NOT_CALLABLE


def _python_definitions(body: list[ast.stmt]) -> Iterator[str]:
    """With those that are indented into a function or a class, but not those under an `if`."""
    for statement in body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            yield statement.name
            yield from _python_definitions(statement.body)
        elif isinstance(statement, ast.ImportFrom):
            yield from (alias.asname or alias.name for alias in statement.names)
        elif isinstance(statement, ast.Assign):
            yield from (target.id for target in statement.targets if isinstance(target, ast.Name))
