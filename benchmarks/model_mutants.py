"""Mutation testing of the model: small edits to right CUDA files, and the share that it fails.

Each edit is made at each place where it applies. A mutant that survives must have the original's
machine code, or be listed here with the reason why it is right too.
"""

import re
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import atomicbench
from atomicbench.results.run import Result, code_of
from benchmarks.tools import HERE, SCRATCH, Row, Unfinished

FILES = ("cas_loop", "simple_lock", "spin_lock", "ticket_lock", "warp", "word_cas", "fences")
OUTCOMES = "caught", "same machine code", "equivalent", "unknown", "unexplained"
PRELUDE = """template <class T> __device__ T racyCAS(T* p, T expected, T value) {
  const T old = *(volatile T*)p; if (old == expected) *(volatile T*)p = value; return old; }
template <class T> __device__ T racyAdd(T* p, T v) { T old = *(volatile T*)p; *(volatile T*)p = old + v; return old; }
template <class T> __device__ T racyOr(T* p, T v) { T old = *(volatile T*)p; *(volatile T*)p = old | v; return old; }
"""  # noqa: E501
# A pattern, and what may replace it.
EDITS = {
    r"__threadfence\(\);": ["", "__threadfence_block();"],
    r"atomic(CAS|Exch|Add|Or)\(": [r"atomic\1_block("],
    r"atomic(CAS|Add|Or)\(": [r"racy\1("],
    r"atomicExch\((&?lock), 0u?\)": [r"*(\1) = 0"],
    r"volatile (?=[\w ]+\*\))": [""],
    r"\.(acquire|release)\.gpu": [".relaxed.gpu", r".\1.cta", ""],
    r"found == seen": ["true", "found != seen", "(short)found == (short)seen"],
    r"seen = found;": [
        "",
        "seen = found; if (tries == 2) return 0;",
        "seen = found; if (tries == 63) return 0;",
    ],
    r"as<W>\(next\(as<T>\(seen\)\)\)": ["as<W>(next(as<T>(*(volatile W*)word)))"],
    r"return as<T>\(seen\)": ["return *(volatile T*)slot"],
    r"old < value": ["old <= value", "old != value", "float(old) < float(value)"],
    r"old \+ value": ["old - value", "old + short(value)"],
    r"!= 0; \+\+tries": ["!= 0 && tries < 1000; ++tries"],
    r"locks \+ 0": ["locks + 1"],
    r"turn != ticket": ["(turn ^ ticket) & 1", "(turn ^ ticket) & 7", "turn + 1 < ticket"],
    r"ticket \+ 1": ["ticket + 2"],
    r"__activemask\(\)": ["~0u"],
    r"__match_any_sync\(.*\)": ["active"],
    r"31 - __clz\(peers\)": ["31", "__ffs(peers) - 1", "__popc(peers) - 1"],
    r"other < lane": ["other <= lane", "other != lane"],
    r"lower \+= theirs": ["lower += value"],
    r"slot & 3": ["slot & 2", "slot & 7"],
    r"\(seen & ~": ["(first & ~"],
    r"\(unsigned char\)next": ["(signed char)next"],
    r"255u": ["127u", "65535u"],
}
# By a part of the edited line, why the edit changes nothing.
EQUIVALENT = {
    "W seen = *(W*)word;": "the swap corrects a first read that is stale",
    "unsigned seen = *(unsigned*)word;": "the swap corrects a first read that is stale",
    "return old <= value;": "it only stores an equal value",
}


def options_of(path: Path) -> dict[str, str]:
    """The options on a file's first line."""
    words = shlex.split(path.read_text().partition("\n")[0].removeprefix("//"))
    return {
        flag.removeprefix("--"): value for flag, value in zip(words[::2], words[1::2], strict=True)
    }


def _mutants(source: Path) -> dict[Path, str]:
    """A file for each edit at each place, with the line as it became."""
    text, folder, found = source.read_text(), Path(tempfile.mkdtemp(dir=SCRATCH)), {}
    for pattern, replacements in EDITS.items():
        for match in re.finditer(pattern, text):
            for replacement in replacements:
                changed = text[: match.start()] + match.expand(replacement) + text[match.end() :]
                number = text[: match.start()].count("\n")
                path = folder / f"{source.stem}_{len(found)}.cuh"
                path.write_text(PRELUDE + changed)
                found[path] = f"{number + 1}: {changed.splitlines()[number].strip()}".strip()
    return found


def _outcome(name: str, line: str, own: list[Result], originals: list[Result]) -> str:
    statuses = {result.status for result in own}
    if "wrong" in statuses:
        return "caught"
    if statuses - {"ok", "unknown"}:
        raise Unfinished(f"{name}.cuh:{line} does not build: {own[0].notes}")
    digests = [code_of(result).code_digest for result in own]
    if all(digests) and digests == [code_of(result).code_digest for result in originals]:
        return "same machine code"
    if statuses == {"ok"} and any(part in line for part in EQUIVALENT):
        return "equivalent"
    print(f"survived: {(name, line)} {[result.notes for result in own]}", file=sys.stderr)
    return "unknown" if "unknown" in statuses else "unexplained"


def rows() -> Iterator[Row]:
    total: Counter[str] = Counter()
    for name in FILES:
        source = HERE / f"cuda/{name}.cuh"
        mutants, tally = _mutants(source), Counter[str]()
        run = atomicbench.check(arch="sm_90", backends=[source, *mutants], **options_of(source))
        originals, *by_mutant = (
            [*own] for own in zip(*(case.results for case in run.cases), strict=True)
        )
        if any(result.status != "ok" for result in originals):
            raise Unfinished(f"{source.name} fails as it is")
        for line, own in zip(mutants.values(), by_mutant, strict=True):
            tally[_outcome(name, line, own, originals)] += 1
        total += tally
        yield _row(source.name, tally)
    yield _row("all", total)


def _row(name: str, tally: Counter[str]) -> Row:
    return {
        "file": name,
        "mutants": str(tally.total()),
        **{one: str(tally[one]) for one in OUTCOMES},
    }
