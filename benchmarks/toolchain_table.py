"""`python -m benchmarks.toolchain_table` rewrites the table in docs/toolchains.md.

It reads compiled code, and needs no GPU. The faults are those that `atomicbench check` finds.
"""

from tabulate import tabulate

from atomicbench.options.sweep import Inspection
from atomicbench.results.run import Case, Result, code_of, context_of
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from benchmarks.tools import HERE, finished

PAGE, START, END = HERE.parent / "docs/toolchains.md", "<!-- generated -->", "<!-- end -->"
BACKENDS = "cupy", "numba", "triton", "numba-mlir"
_FLOATS, _UNSIGNED = "float32 float64", "uint32 uint64"
_ON_BITS = "use integer min and max on the bits, as `numba-native` does"
# Backends, operations, types, and the fix.
FAULTS = [
    ("numba-mlir", "min max", _UNSIGNED, "compares as signed; flip the top bit, in a signed array"),
    ("numba-mlir", "inc-wrap dec-wrap", _UNSIGNED, "compares as signed; keep below the top bit"),
    ("numba-mlir", "sub", _FLOATS, "−0.0 − 0.0 gives 0.0; add the negation"),
    ("numba-mlir", "min max", _FLOATS, "is lifted out of a loop; use an integer view"),
]
SLOW = [
    ("numba", "sub dec", _FLOATS, "add the negation"),
    ("cupy numba", "min max", _FLOATS, _ON_BITS),
    ("cupy numba", "inc-wrap dec-wrap", "uint64", "use uint32"),
    ("cupy triton", "add sub", "float16 bfloat16", "use a pair"),
    ("cupy", "min max", "float16 bfloat16 float16x2 bfloat16x2", "keep the slot as an int32"),
    ("numba-mlir", "cas", " ".join(ELEMENTS), "stay with numba-cuda"),
]


def _fix(table: list[tuple[str, str, str, str]], case: Case, result: Result) -> str | None:
    cell = result.backend, case.params["op"], case.params["type"]
    rows = (row for row in table if all(a in b.split() for a, b in zip(cell, row, strict=False)))
    return next((row[-1] for row in rows), None)


def _cell(case: Case, result: Result) -> str:
    facts = code_of(result)
    if result.status == "unsupported":
        return ""
    if fault := _fix(FAULTS, case, result):
        return f"**wrong**: {fault}"
    said = {"native": "native", "cas-loop": "**CAS loop**"}[str(facts.mechanism)]
    fixes = []
    if facts.mechanism != "native":
        fixes.append(_fix(SLOW, case, result))
    if facts.fences:
        said += ", fenced"
        fixes.append('pass `sem="relaxed"`')
    return f"{said}: {', and '.join(fixes)}" if fixes else said


def table() -> str:
    """Operations and types that read alike share a row."""
    wide = [name for name, element in ELEMENTS.items() if not element.is_narrow]
    run = finished("inspect", Inspection(arch="sm_90", backends=BACKENDS, types=wide, ops="all"))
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
