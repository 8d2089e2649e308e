"""Hints as markdown."""

import re
from collections.abc import Sequence
from textwrap import indent

from atomicbench.report.markup import block, bullets, code, paragraphs, plain, printable
from atomicbench.results.hints import Hint, hints_of
from atomicbench.results.run import Run

# A saved file can hold any text, and no markup, mention or link can be made of these characters.
_SAFE = re.compile(r"([\w ,;.()/%+−∞'=-]|:(?= |$))*")


def prose(text: object) -> str:
    """A sentence of ours, with its code in backticks. Anything that could be markup is quoted."""
    parts = printable(text).split("`")
    is_safe = all(_SAFE.fullmatch(part) and "www." not in part for part in parts[::2])
    return printable(text) if is_safe and len(parts) % 2 else code(text)


def line(hint: Hint, where: str) -> str:
    """An item of a list. Any code to paste is indented under it."""
    sentences = " ".join(prose(text) for text in (hint.text, hint.sweep) if text)
    item = f"**{plain(hint.rule)}**, in {where}. {sentences}"
    if not hint.code:
        return item
    language = "python" if hint.code.startswith("@") else "cpp"
    return f"{item}\n\n{indent(block(hint.code, language), '  ')}\n"


def render(runs: Sequence[Run]) -> str:
    """The hints of a sweep or an inspection: each once, with the cases that it is for."""
    found: dict[Hint, dict[str, list[tuple[str, str]]]] = {}
    for run in runs:
        for case in run.cases:
            pair = str(case.params.get("type")), str(case.params.get("op"))
            for result in case.results:
                for hint in hints_of(result):
                    found.setdefault(hint, {}).setdefault(result.backend, []).append(pair)
    lines = [
        line(hint, "; ".join(f"{plain(name)} ({_cases(pairs)})" for name, pairs in where.items()))
        for hint, where in found.items()
    ]
    return paragraphs(["**Hints**", bullets(lines)]) if lines else ""


def _cases(pairs: list[tuple[str, str]]) -> str:
    """Such as `float32, float64 min, max`. Types with the same operations are named together."""
    ops_by_type: dict[str, dict[str, None]] = {}
    for element, op in pairs:
        ops_by_type.setdefault(element, {})[op] = None
    types_by_ops: dict[str, list[str]] = {}
    for element, ops in ops_by_type.items():
        types_by_ops.setdefault(", ".join(ops), []).append(element)
    return plain("; ".join(f"{ops} on {', '.join(types)}" for ops, types in types_by_ops.items()))
