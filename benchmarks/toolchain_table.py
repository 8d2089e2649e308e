"""`python -m benchmarks.toolchain_table` rewrites the table in docs/toolchains.md.

It reads compiled code, and needs no GPU. The faults are those that `atomicbench check` finds.
"""

from tabulate import tabulate

from atomicbench.commands.inspect.options import Inspection
from atomicbench.results.hints import hints_of
from atomicbench.results.run import Case, Result, code_of, context_of
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from benchmarks.tools import HERE, finished

PAGE, START, END = HERE.parent / "docs/toolchains.md", "<!-- generated -->", "<!-- end -->"
BACKENDS = "cupy", "numba", "triton", "numba-mlir"
_FLOATS, _UNSIGNED = "float32 float64", "uint32 uint64"
# Backends, operations, types, and the fix.
FAULTS = [
    ("numba-mlir", "min max", _UNSIGNED, "compares as signed; flip the top bit, in a signed array"),
    ("numba-mlir", "inc-wrap dec-wrap", _UNSIGNED, "compares as signed; keep below the top bit"),
    ("numba-mlir", "sub", _FLOATS, "−0.0 − 0.0 gives 0.0; add the negation"),
    (
        "numba-mlir",
        "min max",
        _FLOATS,
        "is lifted out of a loop; use an integer view, which orders a NaN by its sign",
    ),
]


def _fault(case: Case, result: Result) -> str | None:
    op, element = case.params["op"], case.params["type"]
    for backend, ops, elements, fault in FAULTS:
        if backend == result.backend and op in ops.split() and element in elements.split():
            return fault
    return None


def _cell(case: Case, result: Result) -> str:
    facts, hints = code_of(result), hints_of(result)
    if result.status == "unsupported":
        return ""
    if fault := _fault(case, result):
        return f"**wrong**: {fault}"
    said = {"native": "native", "cas-loop": "**CAS loop**"}[str(facts.mechanism)]
    if result.backend == "triton" and any(hint.rule == "pack-halves" for hint in hints):
        said += " if scattered, native on contiguous rows"
    if facts.fences:
        said += "; fenced"
    return said


def table() -> str:
    """Operations and types that read alike share a row."""
    wide = [name for name, element in ELEMENTS.items() if not element.is_narrow]
    names = [name for name in OPERATIONS if name != "mul"]  # it is a loop everywhere
    run = finished("inspect", Inspection(arch="sm_90", backends=BACKENDS, types=wide, ops=names))
    types: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for case in sorted(run.cases, key=lambda case: [*OPERATIONS].index(case.params["op"])):
        cells = tuple(_cell(case, result) for result in case.results)
        types.setdefault((case.params["op"], cells), []).append(case.params["type"])
    ops: dict[tuple[str, ...], list[str]] = {}
    for (op, cells), names in types.items():
        ops.setdefault((", ".join(names), *cells), []).append(op)
    rows = [[", ".join(names), *rest] for rest, names in ops.items()]
    text = tabulate(rows, ["operations", "types", *BACKENDS], "github", stralign=None)
    compilers = (str(b.compiler).split(" -")[0] for b in context_of(run).backends.values())
    return f"{text}\n\nFor sm_90, with {', '.join(compilers)}."


def parts_of_page() -> tuple[str, str, str]:
    head, _, rest = PAGE.read_text().partition(START)
    generated, _, tail = rest.partition(END)
    return head, generated.strip(), tail


if __name__ == "__main__":
    head, _, tail = parts_of_page()
    PAGE.write_text(f"{head}{START}\n\n{table()}\n\n{END}{tail}")
