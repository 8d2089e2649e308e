"""The card's `check` beside the model's, on CUDA files that are known to be right or faulty."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from atomicbench.commands.check.options import Check
from atomicbench.report.axis_labels import case_name
from atomicbench.results.run import Case, device_of, named
from benchmarks.gpu.record import Record
from benchmarks.model_mutants import options_of
from benchmarks.tools import HERE, SCRATCH, Unfinished

RIGHT_FILES = HERE / "cuda"
FAULTY_FILES = HERE.parent / "tests/backends"
# Faults that a card may seldom show: the new name, a right file, a text in it, and its replacement.
EDITS = (
    ("lock_without_fences", "spin_lock", "__threadfence();", ""),
    ("lock_with_block_fences", "spin_lock", "__threadfence();", "__threadfence_block();"),
    ("cas_with_block_scope", "cas_loop", "atomicCAS(", "atomicCAS_block("),
    ("cas_that_gives_up", "cas_loop", "__nanosleep(tries);", "if (tries == 7) break;"),
)


@dataclass(frozen=True)
class Example:
    path: Path
    is_right: bool
    options: dict[str, str]


def _examples() -> list[Example]:
    """The faulty ones come first, since they say more if time runs out."""
    found = []
    for name, source, old, new in EDITS:
        original, path = RIGHT_FILES / f"{source}.cuh", SCRATCH / f"{name}.cuh"
        path.write_text(original.read_text().replace(old, new))
        found.append(Example(path, False, options_of(original) | {"ops": "add"}))
    for name in ("racy.hpp", "unsigned_min.hpp"):
        found.append(Example(FAULTY_FILES / name, False, {"types": "int32", "ops": "min"}))
    right = sorted(RIGHT_FILES.glob("*.cuh"))
    return found + [Example(path, True, options_of(path)) for path in right]


def _statuses(record: Record, check: Check) -> dict[str, str]:
    """By the case's name."""

    def name(case: Case) -> str:
        axes = [axis for axis in named(case.params) if axis in ("type", "op", "memory", "order")]
        return case_name(case.params, axes)

    return {name(case): case.results[0].status for case in record.cases("check", check)}


def _tally(statuses: dict[str, str]) -> str:
    return ", ".join(f"{count} {status}" for status, count in Counter(statuses.values()).items())


def against_model(record: Record) -> None:
    """A card may pass a faulty file by luck, but the model must not. Both must pass a right one."""
    examples, problems = _examples(), []
    if record.tiny:
        examples = [e for e in examples if e.path.stem in ("lock_without_fences", "ordinary")]
    for example in examples:
        name = example.path.name
        check = Check(device="cuda", backends=[example.path], **example.options)
        on_card = _statuses(record, check)
        cards_arch = device_of(record.runs[-1]).arch
        on_model = _statuses(record, replace(check, device="model", arch=cards_arch))
        differences = [
            f"{case}: {status} and {on_model[case]}"
            for case, status in on_card.items()
            if status != on_model[case]
        ]
        row = {
            "file": name,
            "known to be": "right" if example.is_right else "faulty",
            "card": _tally(on_card),
            "model": _tally(on_model),
            "card and model differ in": "; ".join(differences),
        }
        record.add(row)
        if example.is_right and {*on_card.values(), *on_model.values()} != {"ok"}:
            problems.append(f"{name} is right, and did not pass")
        if not example.is_right and set(on_model.values()) != {"wrong"}:
            problems.append(f"{name} is faulty, and the model did not find that in every case")
    if problems:
        raise Unfinished("; ".join(problems))
