"""What a Python file's text and functions show beyond the kernels that running it left."""

import ast
import dis
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from atomicbench.commands.scan import source_text
from atomicbench.readers.python_compilers import PythonKernel

_DECORATORS = ("cuda.jit", "triton.jit", "gluon.jit", "jit.rawkernel")
_VECTORIZERS = ("numba.vectorize", "numba.guvectorize")
_CUPY_RAW = ("cupy.RawKernel", "cupy.RawModule")
_CUPY_TEMPLATES = ("cupy.ElementwiseKernel", "cupy.ReductionKernel")


def used_by(function: Any) -> Iterator[object]:
    """The global and enclosed values that a function names, with `module.name` followed."""
    code, value = function.__code__, None
    enclosed = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it was never given a value
            enclosed[name] = cell.cell_contents
    for instruction in dis.get_instructions(code):
        name = instruction.argval
        if instruction.opname == "LOAD_GLOBAL":
            value = function.__globals__.get(name)
        elif instruction.opname == "LOAD_DEREF":
            value = enclosed.get(name)
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            value = getattr(value, name, None) if isinstance(value, ModuleType | type) else None
        else:
            value = None
        if value is not None:
            yield value


def unheld_kernels(path: Path, held: list[PythonKernel], symbols: Collection[str]) -> list[str]:
    """The names of the kernels that the file's text defines, and that are not among `held`.

    Such a kernel is made by a function that was not called, or has lost its name to another.
    `symbols` are those that `held` compiled to.
    """
    tree = ast.parse(path.read_bytes())
    imports = _imports(tree)
    codes = [kernel.function.__code__ for kernel in held if kernel.function]
    held_lines = {code.co_firstlineno for code in codes if code.co_filename == str(path)}
    held_names = {kernel.name for kernel in held}
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    names: list[str] = []
    cupy_calls = []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            is_kernel = any(_makes_a_kernel(each, imports) for each in node.decorator_list)
            if is_kernel and node.decorator_list[0].lineno not in held_lines:
                names.append(node.name)
        elif isinstance(node, ast.Call):
            if _makes_a_cupy_kernel(node, imports):
                cupy_calls.append(node)
            elif _makes_a_kernel(node.func if isinstance(node.func, ast.Call) else node, imports):
                names += _jitted_function(node, tree, held_names)
        elif isinstance(node, ast.Constant) and node not in docstrings:
            in_text = source_text.kernels_defined_in(str(node.value))
            names += [name for name, _ in in_text if not source_text.is_among(name, symbols)]
    names = [*dict.fromkeys(names)]
    # Their source may come from anywhere, so all that we can do is count them.
    if not names and len(cupy_calls) > sum(kernel.function is None for kernel in held):
        lines = ", ".join(str(line) for line in sorted(call.lineno for call in cupy_calls))
        return [f"a CuPy kernel of line {lines}"]
    return names


def _imports(tree: ast.Module) -> dict[str, str]:
    """The full name of each name that is imported anywhere in the file."""
    full_names: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            full_names |= {alias.asname: alias.name for alias in node.names if alias.asname}
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                full_names[alias.asname or alias.name] = f"{node.module}.{alias.name}"
    return full_names


def _full_name(node: ast.expr, imports: dict[str, str]) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_full_name(node.value, imports)}.{node.attr}"
    return imports.get(node.id, node.id) if isinstance(node, ast.Name) else ""


def _makes_a_kernel(decorator: ast.expr, imports: dict[str, str]) -> bool:
    """Whether it is such as `cuda.jit` or `cuda.jit(...)`, and not for a device function."""
    options = {}
    if isinstance(decorator, ast.Call):
        options = {word.arg: getattr(word.value, "value", None) for word in decorator.keywords}
        decorator = decorator.func
    name = _full_name(decorator, imports)
    if name in _VECTORIZERS:
        return options.get("target") == "cuda"
    return name.endswith(_DECORATORS) and options.get("device") is not True


def _makes_a_cupy_kernel(call: ast.Call, imports: dict[str, str]) -> bool:
    name = _full_name(call.func, imports)
    return name in _CUPY_RAW or (name in _CUPY_TEMPLATES and "atom" in ast.unparse(call).lower())


def _jitted_function(call: ast.Call, tree: ast.Module, held_names: set[str]) -> list[str]:
    """The file's own function that a decorator is called on, unless a held kernel has its name."""
    defined = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    given = [argument.id for argument in call.args[:1] if isinstance(argument, ast.Name)]
    return [name for name in given if name in defined - held_names]
