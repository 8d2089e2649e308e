"""Mutation testing: small edits to right CPU backends, and the share that `check` fails.

A variant is one edit on one type. One that survives must have the original's machine code, or an
edit that says why it changes nothing for that type. Any other is printed as unexplained.
"""

import re
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from atomicbench import Sweep
from atomicbench.checks.histories import NO_RETRIES
from atomicbench.results.doubts import doubt_of
from atomicbench.results.run import Result, code_of
from atomicbench.workload.elements import DEFAULT_TYPES, ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from benchmarks.mutant_edits import (
    CXX_EDITS,
    MUL_EDITS,
    NARROW_EDITS,
    NUMBA_EDITS,
    PRELUDE,
    WORD_EDITS,
    Edit,
)
from benchmarks.tools import HERE, SCRATCH, Row, Unfinished, finished

BACKENDS = HERE.parent / "atomicbench/devices/cpu/backends"
CXX, STD, NUMBA = BACKENDS / "cxx.hpp", BACKENDS / "std.hpp", BACKENDS / "numba_llvm.py"
WORD_CAS = HERE / "right/word_cas.hpp"
SOME = ("uint32", "int64", "float64")
OUTCOMES = "caught", "same machine code", "equivalent", "noted as untried", "unexplained"
# In the Python file, the operations that a line with this text serves.
_NUMBA_LINES = {
    "atomic_rmw": ("add", "max", "or"),
    "words[1]": ("cas",),
    "old, limit": ("inc-wrap",),
    "new, limit": ("dec-wrap",),
    "fmul": ("mul",),
}


class Trial(NamedTuple):
    """A file, the edits to make to it, and what to check them on."""

    source: Path
    edits: Sequence[Edit]
    types: Sequence[str]
    ops: Sequence[str] = tuple(op for op in OPERATIONS if op != "mul")
    helper_ops: Sequence[str] = ("add", "max")  # for an edit to code that all operations share


class Mutant(NamedTuple):
    edit: Edit
    path: Path
    line: str


def rows(whole: bool = False) -> Iterator[Row]:
    """With `whole`, it takes all six default types and `std` too, and several times as long."""
    types = DEFAULT_TYPES if whole else SOME
    trials = [Trial(CXX, CXX_EDITS, types), Trial(NUMBA, NUMBA_EDITS, types)]
    if whole:
        trials.append(Trial(STD, CXX_EDITS, types))
    return _table(trials)


def narrow_rows() -> Iterator[Row]:
    """The 8- and 16-bit integers, and `mul`."""
    every_op, with_mul = tuple(OPERATIONS), ("max", "mul")
    return _table(
        [
            Trial(WORD_CAS, WORD_EDITS, ("uint8", "int16"), helper_ops=("add", "max", "cas")),
            Trial(CXX, NARROW_EDITS + MUL_EDITS, ("int8", "uint16"), every_op, with_mul),
            Trial(CXX, CXX_EDITS + MUL_EDITS, ("int64", "float32"), ("mul",), ("mul",)),
            Trial(NUMBA, NUMBA_EDITS, ("uint8",), every_op),
        ]
    )


def _ops_at(trial: Trial, text: str, at: int) -> Sequence[str]:
    """The operations that run the text at this place."""
    before = text[: text.find("\n", at)]
    if trial.source == NUMBA:
        line = before.rpartition("\n")[2]
        served = (ops for mark, ops in _NUMBA_LINES.items() if mark in line)
        return next(served, None) or (line.split('"')[1],)
    names = re.findall(r"(?:T|void) atomic_(\w+)\b", before)
    return (names[-1].replace("_", "-"),) if names else trial.helper_ops


def _mutants(trial: Trial) -> dict[str, list[Mutant]]:
    """A file for each place where an edit applies, by the operations that it can affect."""
    source, found = trial.source, defaultdict(list)
    text, prelude = source.read_text(), PRELUDE if source.suffix == ".hpp" else ""
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    for number, edit in enumerate(trial.edits):
        for match in re.finditer(edit.pattern, text):
            line = text[: match.start()].count("\n") + 1
            if "//" in text.splitlines()[line - 1]:
                continue
            path = folder / f"{source.stem}_{number}_{match.start()}{source.suffix}"
            changed = match.expand(edit.replacement)
            path.write_text(prelude + text[: match.start()] + changed + text[match.end() :])
            mutant = Mutant(edit, path, f"{source.name}:{line}: {' '.join(changed.split())}")
            for op in _ops_at(trial, text, match.start()):
                found[op].append(mutant)
    return found


def _outcome(mutant: Mutant, op: str, element: str, result: Result, original: Result) -> str | None:
    """One of `OUTCOMES`, or None if it does not compile and so is no variant."""
    if result.status == "wrong" or "did not return" in "".join(result.notes):
        return "caught"
    if result.status != "ok":
        return None
    digest = code_of(result).code_digest
    if digest and digest == code_of(original).code_digest:
        return "same machine code"
    if mutant.edit.harmless(op, element):
        return "equivalent"
    if NO_RETRIES in result.notes or doubt_of(result):
        return "noted as untried"
    print(f"survived, {element} {op}: {mutant.line}", file=sys.stderr)
    return "unexplained"


def _variants(trial: Trial) -> Iterator[tuple[Mutant, str]]:
    """Check each mutant on each type, and give its outcome."""
    for op, mutants in _mutants(trial).items():
        types = [name for name in trial.types if OPERATIONS[op].accepts(ELEMENTS[name])]
        if op not in trial.ops or not types:
            continue
        c_types = [ELEMENTS[name].c_names[0] for name in types]  # so that each is compiled once
        backends = [trial.source, *(mutant.path for mutant in mutants)]
        # With a flag, the kernels are neither cached nor preprocessed for a key.
        sweep = Sweep(device="cpu", ops=op, types=c_types, backends=backends, flags="-w")
        for case in finished("check", sweep).cases:
            original, *results = case.results
            if original.status != "ok":
                raise Unfinished(f"{trial.source.name} fails as it is: {original.notes}")
            for mutant, result in zip(mutants, results, strict=True):
                if outcome := _outcome(mutant, op, case.params["type"], result, original):
                    yield mutant, outcome


def _table(trials: Sequence[Trial]) -> Iterator[Row]:
    """A row for each kind of edit, and one for all."""
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    edited: dict[str, set[Path]] = defaultdict(set)
    for trial in trials:
        for mutant, outcome in _variants(trial):
            for kind in (mutant.edit.kind, "all"):
                tallies[kind][outcome] += 1
                edited[kind].add(mutant.path)
    for kind, tally in sorted(tallies.items(), key=lambda pair: pair[0] == "all"):
        row = {"edits to": kind, "edits": str(len(edited[kind])), "variants": str(tally.total())}
        row |= {outcome: str(tally[outcome]) for outcome in OUTCOMES}
        share = tally["caught"] / (tally.total() - tally["same machine code"] - tally["equivalent"])
        yield row | {"caught of the rest": f"{share:.1%}"}
