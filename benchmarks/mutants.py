"""Mutation testing: small edits to the CPU's built-in backends, and the share that `check` fails.

A variant is one edit on one type. One that survives must have the original's machine code, or an
edit that says why it changes nothing for that type. Any other is printed as unexplained.
"""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from atomicbench import Sweep
from atomicbench.checks.histories import NO_RETRIES
from atomicbench.results.run import code_of
from atomicbench.workload.elements import DEFAULT_TYPES, ELEMENTS
from benchmarks.tools import HERE, SCRATCH, Row, finished

BACKENDS = HERE.parent / "atomicbench/devices/cpu/backends"
SOME = ("uint32", "int64", "float64")
INTEGERS = ("int32", "uint32", "int64", "uint64")
# The types that come back unchanged from each cast.
LOSSLESS = {
    "float": ("float32",),
    "double": ("int32", "uint32", "float32", "float64"),
    "int": ("int32", "uint32"),
    "short": (),
    "long long": INTEGERS,
}
# The types whose order each cast keeps.
ORDERED = LOSSLESS | {"int": ("int32",), "long long": INTEGERS[:3]}
ORDERED["unsigned long long"] = ("uint32", "uint64")
PRELUDE = """
template <class T> T reload(T* slot) { return *static_cast<volatile T*>(slot); }
template <class T> T racy_swap(T* slot, T value) {
  T old = reload(slot);
  return *(volatile T*)slot = value, old;
}
template <class T> T torn_load(T* slot) {
  T found;
  auto *from = (volatile short*)slot, *to = (volatile short*)&found;
  for (unsigned i = 0; i < sizeof(T) / 2; ++i) to[i] = from[i];
  return found;
}
template <class T> void torn_store(T* slot, T value) {
  auto *from = (volatile short*)&value, *to = (volatile short*)slot;
  for (unsigned i = 0; i < sizeof(T) / 2; ++i) to[i] = from[i];
}
template <class T, class Next> T racy(T* slot, Next next) {
  T old = reload(slot);
  return *(volatile T*)slot = next(old), old;
}
template <class T> bool racy_cas(T* slot, T* old, T value, ...) {
  T seen = reload(slot);
  if (__builtin_memcmp(&seen, old, sizeof seen)) return *old = seen, false;
  return *(volatile T*)slot = value, true;
}
"""


class Edit(NamedTuple):
    kind: str
    pattern: str
    replacement: str
    harmless: Callable[[str, str], str] = lambda op, element: ""  # why, if it is


def _when(types: tuple[str, ...], reason: str) -> Callable[[str, str], str]:
    return lambda op, element: reason if element in types else ""


def _signed_max(op: str, element: str) -> str:
    return "signed overflow is undefined, so it compiles to >=" * (
        op == "max" and element[0] == "i"
    )


def _float_sum(op: str, element: str) -> str:
    return "floats return before the edited line" * (op in ("add", "sub") and element[0] == "f")


def _another_load(op: str, element: str) -> str:
    return "one whole load is as good as another" * (op == "load")


def _always_wanted(op: str, element: str) -> str:
    return "a sum is always wanted" * (op == "add")


_TIE = _when(DEFAULT_TYPES, "it differs only for equal values, NaN or the two zeros")
_COMPARISON = r"value ([<>]) old"
_OPERAND = r"(?<=[(, ])(value|expected|desired|limit)(?=[,;)])(?<!T limit)(?<!T value)"
_OPERAND += r"(?<!T expected)(?<!T desired)"
_RETURN = r"(?<=\n  )( *)return ((?!\S*update|builtin::improve)[^;\n]+);"
CXX_EDITS = [
    Edit("comparisons", _COMPARISON, r"value \1= old", _TIE),
    Edit("comparisons", _COMPARISON, r"!(old \1= value)", _TIE),
    *(Edit("comparisons", _COMPARISON, f"value {sign} old") for sign in ("!=", "==")),
    Edit("comparisons", _COMPARISON, r"old \1 value"),
    Edit("comparisons", _COMPARISON, r"value + 1 \1 old", _signed_max),
    Edit("comparisons", _COMPARISON, r"value \1 old && value != 0"),
    Edit("comparisons", _COMPARISON, r"value \1 old && old != T(-1)"),
    Edit("comparisons", _COMPARISON, r"value * value \1 old * old"),
    *(
        Edit("widths", _COMPARISON, rf"({c})value \1 ({c})old", _when(kept, "the cast keeps order"))
        for c, kept in ORDERED.items()
    ),
    *(
        Edit("casts", _OPERAND, rf"T(({c})\1)", _when(kept, "the cast loses nothing"))
        for c, kept in LOSSLESS.items()
    ),
    *(
        Edit("casts", _RETURN, rf"\1return T(({c})(\2));", _when(kept, "the cast loses nothing"))
        for c, kept in LOSSLESS.items()
    ),
    Edit("returned values", _RETURN, r"\1return \2, T(0);"),
    Edit("returned values", _RETURN, r"\1return \2 + T(1);"),
    Edit("returned values", _RETURN, r"\1return \2, reload(slot);", _another_load),
    Edit(
        "returned values",
        r"(atomic_\w+\(T\* slot.*\{\n)((?:.+\n)*?.*)return ([^\n]+);\n\}",
        r"\1const T first = reload(slot);\n\2return \3, first;\n}",
        lambda op, element: _float_sum(op, element) or _another_load(op, element),
    ),
    Edit("retries", r"while (?=\(.*(&&|\n))", "if "),
    *(
        Edit(
            "retries",
            r"while \((wanted|value [<>])((?:.|\n)*?)\) \{\}",
            rf"for (int i = 0; i < {tries} && \1\2; ++i) {{}}",
        )
        for tries in (2, 3)
    ),
    Edit(
        "retries", r"(while \((?:wanted|value [<>])(?:.|\n)*?\)) \{\}", r"\1 { old = {}; break; }"
    ),
    Edit("retries", r"while \((value [<>] old) && (.*)\) \{\}", r"if (\1) while (\2) {}"),
    Edit(
        "retries",
        r"while \((wanted\(.*\)) &&\n((?:.|\n)*?)\) \{\}",
        r"if (\1) while (\2) {}",
        _always_wanted,
    ),
    Edit("retries", r"__atomic_compare_exchange_n", "racy_cas"),
    Edit(
        "retries",
        r"!ref.compare_exchange_weak\(old, value, [\w:]+\)",
        "!racy_cas(slot, &old, value)",
    ),
    Edit(
        "retries",
        r"std::atomic_ref<T>\(\*slot\).exchange\(value, [\w:]+\)",
        "racy_swap(slot, value)",
    ),
    Edit("retries", r"__atomic_exchange_n(\(.*), order\)", r"racy_swap\1)"),
    *(
        Edit("wrap rules", before, after)
        for before, afters in {
            "old >= limit": (
                "old > limit",
                "old == limit",
                "old + 1 >= limit",
                "int(old) >= int(limit)",
            ),
            r"old == 0 \|\| old > limit": (
                "old == 0",
                "old > limit",
                "old == 0 || old >= limit",
                "old >= limit",
            ),
            r"\? limit :": ("? T(0) :", "? T(limit - 1) :"),
            r"\? T\(0\) :": ("? T(1) :", "? limit :"),
        }.items()
        for after in afters
    ),
    Edit("tearing", r"__atomic_load_n\(as_bits\(slot\), order\)", "torn_load(as_bits(slot))"),
    Edit("tearing", r"__atomic_store_n(\(.*), order\)", r"torn_store\1)"),
    *(
        edit
        for name, sign in (("and", "&"), ("or", "|"), ("xor", "^"))
        for call in [rf"__atomic_fetch_{name}\(.*\)"]
        for edit in (
            Edit("returned values", f"__atomic_fetch_{name}", f"__atomic_{name}_fetch"),
            Edit("retries", call, f"racy(slot, [=](T old) {{ return old {sign} value; }})"),
            Edit("comparisons", f"fetch_{name}", "fetch_or" if name == "xor" else "fetch_xor"),
        )
    ),
]
NUMBA_EDITS = [
    Edit("comparisons", r'"(min|max)", "u\1"', r'"u\1", "u\1"'),
    Edit("comparisons", r'"(min|max)", "u\1"', r'"\1", "\1"'),
    *(
        Edit("comparisons", rf'"(\w?){a}"(?!:|\)\n)', rf'"\1{b}"')
        for a, b in (("min", "max"), ("max", "min"))
    ),
    Edit("comparisons", r'(?<=: \()"(add|sub|xchg|and|or)", "\1"', '"xor", "xor"'),
    Edit("returned values", r"return (builder.atomic_rmw.*)", r"return (\1, operand)[1]"),
    Edit(
        "returned values",
        r"return (builder.atomic_rmw.*)",
        r"return (\1, builder.load_atomic(slot, RELAXED, dtype.bitwidth // 8))[1]",
    ),
    Edit("returned values", r"(found = builder.extract_value.*)", r"\1; found = words[0]"),
    Edit("returned values", r"(found = builder.extract_value.*)", r"\1; found = words[1]"),
    Edit("comparisons", r"words\[0\], words\[1\]", "words[1], words[0]"),
    Edit("wrap rules", r'icmp_unsigned\("<"', 'icmp_signed("<"'),
    Edit("wrap rules", r'"<", old', '"<=", old'),
]
# In the Python file, the operations that a line with this text serves.
_NUMBA_LINES = {
    "atomic_rmw": ("add", "max", "or"),
    "words[1]": ("cas",),
    "old, limit": ("inc-wrap",),
    "new, limit": ("dec-wrap",),
}


class Mutant(NamedTuple):
    edit: Edit
    path: Path
    line: str


def _ops_at(text: str, at: int) -> tuple[str, ...]:
    """The function that an edit is in. Each file's helper serves several."""
    before = text[: text.find("\n", at)]
    line = before.rpartition("\n")[2]
    if "llvmlite" in text:
        served = (ops for mark, ops in _NUMBA_LINES.items() if mark in line)
        return next(served, None) or (line.split('"')[1],)
    names = re.findall(r"(?:T|void) atomic_(\w+)\b", before)
    return (names[-1].replace("_", "-"),) if names else ("add", "max")


def _mutants(source: Path, edits: list[Edit]) -> dict[str, list[Mutant]]:
    text, found = source.read_text(), defaultdict(list)
    prelude = PRELUDE if source.suffix == ".hpp" else ""
    for number, edit in enumerate(edits):
        for match in re.finditer(edit.pattern, text):
            line = text[: match.start()].count("\n") + 1
            if "//" in text.splitlines()[line - 1]:
                continue
            path = SCRATCH / f"{source.stem}_{number}_{match.start()}{source.suffix}"
            changed = match.expand(edit.replacement)
            path.write_text(prelude + text[: match.start()] + changed + text[match.end() :])
            for op in _ops_at(text, match.start()):
                found[op].append(
                    Mutant(edit, path, f"{source.name}:{line}: {' '.join(changed.split())}")
                )
    return found


def rows(whole: bool = False) -> Iterator[Row]:
    """With `whole`, it takes all six types and `std` too, and several times as long."""
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    edited: dict[str, set[Path]] = defaultdict(set)
    types = [ELEMENTS[name].c_names[0] for name in (DEFAULT_TYPES if whole else SOME)]
    for name, edits in (
        ("cxx.hpp", CXX_EDITS),
        *[("std.hpp", CXX_EDITS)] * whole,
        ("numba_llvm.py", NUMBA_EDITS),
    ):
        for op, mutants in _mutants(BACKENDS / name, edits).items():
            backends = [BACKENDS / name, *(mutant.path for mutant in mutants)]
            # With a flag, the kernels are neither cached nor preprocessed for a key.
            sweep = Sweep(device="cpu", ops=op, types=types, backends=backends, flags="-w")
            for case in finished("check", sweep).cases:
                original, *results = case.results
                for mutant, result in zip(mutants, results, strict=True):
                    element, digest = case.params["type"], code_of(result).code_digest
                    if result.status == "wrong" or "did not return" in "".join(result.notes):
                        outcome = "caught"
                    elif result.status != "ok":
                        continue  # it does not compile, so it is no variant
                    elif digest and digest == code_of(original).code_digest:
                        outcome = "same machine code"
                    elif mutant.edit.harmless(op, element):
                        outcome = "equivalent"
                    elif NO_RETRIES in result.notes:
                        outcome = "noted as untried"
                    else:
                        outcome = "unexplained"
                        print(f"survived, {element} {op}: {mutant.line}", file=sys.stderr)
                    for kind in (mutant.edit.kind, "all"):
                        tallies[kind][outcome] += 1
                        edited[kind].add(mutant.path)
    for kind, tally in sorted(tallies.items(), key=lambda pair: pair[0] == "all"):
        outcomes = "caught", "same machine code", "equivalent", "noted as untried", "unexplained"
        row = {"edits to": kind, "edits": str(len(edited[kind])), "variants": str(tally.total())}
        share = tally["caught"] / (tally.total() - tally["same machine code"] - tally["equivalent"])
        yield row | {o: str(tally[o]) for o in outcomes} | {"caught of the rest": f"{share:.1%}"}
