"""The sentences for what a simulation found, in the kernel's own language."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from atomicbench import units
from atomicbench.commands.simulate.records import (
    FixFacts,
    LineFacts,
    MismatchFacts,
    PlaceFacts,
    Remark,
    SiteFacts,
)
from atomicbench.machine_code.hints.compiled import CUDA, NUMBA, TRITON
from atomicbench.report import markup

# By language. Triton has no fence: its atomics carry the order. Any other language is PTX.
_FENCES = {
    CUDA: {"device": "__threadfence()", "block": "__threadfence_block()"},
    NUMBA: {"device": "cuda.threadfence()", "block": "cuda.threadfence_block()"},
}
_PTX_FENCES = {"device": "fence.sc.gpu", "block": "fence.sc.cta"}
_BARRIERS = {CUDA: "__syncthreads()", NUMBA: "cuda.syncthreads()", TRITON: "tl.debug_barrier()"}
_WARP_BARRIERS = {CUDA: "__syncwarp()", NUMBA: "cuda.syncwarp()"}
_PTX_BARRIER = "bar.sync 0"
_ATOMICS = {
    CUDA: "`atomicAdd` or `atomicCAS`",
    NUMBA: "`cuda.atomic.add` or `cuda.atomic.cas`",
    TRITON: "`tl.atomic_add` or `tl.atomic_cas`",
}
_ACTIONS = {"read": "reads", "write": "writes", "atomic": "makes an atomic update", "wait": "waits"}

# By the code of a fault or a caution.
_TITLES = {
    "data_race": "Data race on {place}.",
    "read_only_load": "A load through the read-only cache may never see a write to {place}.",
    "missing_fence": "A read of {place} can miss a write, for lack of a fence.",
    "unset_shared_memory": "The result depends on {place}, which is read before anything sets it.",
    "unexpected_result": "The result is not as expected.",
    "depends_on_schedule": "The result depends on the schedule, first at {place}.",
    "rounding_depends_on_schedule": "The last digits of {place} depend on the schedule.",
    "same_value_stores": "Stores to {place} race, but store the same value.",
    "unordered_volatile": (
        "Nothing orders two accesses to {place}. Being volatile, they make no data race, but a "
        "fence or a lock that was meant to guard them does not."
    ),
    "read_decides_on_cas": (
        "A plain read of {place} races with an atomic, and a CAS checks its value only at times."
    ),
    "mixed_size_atomics": (
        "Atomics of different sizes overlap at {place}, for which PTX promises nothing."
    ),
    "needs_all_blocks_at_once": (
        "It ends only if all its blocks run at once, as in a cooperative launch: one waits on "
        "{place} for a later one."
    ),
}
_ON_THE_FIRST_SCHEDULE = "That is so even when each thread runs in turn, as far as it can."
_ON_SOME_SCHEDULES = (
    "That depends on the order of the threads. If no other fault explains it, look for an update "
    "that takes several steps, between which another thread can come."
)
_LIMITS = {
    "threads": "threads",
    "memory": "bytes of memory",
    "steps": "accesses, fences and barriers",
    "instructions": "instructions",
}


@dataclass(frozen=True)
class RemarkWriter:
    language: str
    file: str  # the kernel's own, whose lines need no file's name
    is_markdown: bool  # then no text of the user's may become markup

    def remark(self, remark: Remark, launch: int = 1) -> list[str]:
        """A title, and then the details. `launch` counts from 1."""
        title = self._title(remark)
        said = [title if launch == 1 else f"{title[:-1]}, in launch {launch}."]
        said += [self._site(site, remark.code) for site in remark.sites]
        if remark.mismatch:
            said.append(self._mismatch(remark.mismatch, remark.code))
        if remark.code == "unexpected_result":
            said.append(_ON_SOME_SCHEDULES if remark.schedule else _ON_THE_FIRST_SCHEDULE)
        if fixes := list(dict.fromkeys(self._fixes(remark, launch))):
            said.append(f"Fix: {'; and '.join(fixes)}.")
        return said

    def limit(self, limit: Remark) -> list[str]:
        sites = [self._site(site, limit.code) for site in limit.sites]
        if limit.code not in _LIMITS:
            return [f"The model does not know {self._reason(limit)}.", *sites]
        needs = f"needs {limit.needed:,}" if limit.needed else "needs more"
        advice = "use a smaller grid or smaller arrays, since two or three blocks show most faults"
        if not limit.needed:
            advice += ", and look for a loop with no end"
        most = f"at most {limit.allowed or 0:,} {_LIMITS[limit.code]}"
        return [f"A simulated launch may have {most}, and this one {needs}; {advice}.", *sites]

    def _title(self, remark: Remark) -> str:
        place = self._place(remark.place)
        if remark.code == "never_ends":
            waits = f": it waits on {place} for ever" if remark.place else ""
            return f"The kernel can fail to end{waits}."
        if remark.code == "out_of_bounds":
            return self._outside(remark.place or PlaceFacts())
        if remark.code == "stopped" and self.language == NUMBA:
            return "An assert failed, or an exception was raised."
        if remark.code in _TITLES:
            return _TITLES[remark.code].format(place=place)
        return f"The kernel fails: {self._reason(remark)}."

    def _outside(self, place: PlaceFacts) -> str:
        if place.address is not None:
            return f"An access to the address {place.address:#x} is outside every array."
        size = f": it has {units.plural(place.elements, 'element')}" if place.elements else ""
        return f"An access to {self._place(place)} is out of bounds{size}."

    def _place(self, place: PlaceFacts | None) -> str:
        if not place or place.index is None:
            return "memory"
        index = ", ".join(map(str, place.index))
        if " " in place.name:  # the model has named what is no variable
            return self._plain(place.name)
        if place.name:
            where = "" if place.space == "global" else f" in {self._plain(place.space)} memory"
            if place.argument is not None:
                where = f" (argument {place.argument})"
            is_scalar = place.argument is None and place.elements == 1 and index == "0"
            return self._code(place.name if is_scalar else f"{place.name}[{index}]") + where
        if place.argument is not None:
            return f"element {self._plain(index)} of argument {place.argument}"
        return f"element {self._plain(index)} of {self._plain(place.space)} memory"

    def _code(self, text: object) -> str:
        return markup.code(text) if self.is_markdown else f"`{text}`"

    def _plain(self, text: str) -> str:
        return markup.plain(text) if self.is_markdown else text

    def _reason(self, remark: Remark) -> str:
        """The model's own words, in which backticks stand around any code."""
        words, *code = (remark.reason or remark.code).split("`")
        return " ".join([self._plain(words.strip()), *map(self._code, code[:1])])

    def _site(self, site: SiteFacts, code: str) -> str:
        action = "waits" if code == "never_ends" else _ACTIONS.get(site.action, "stops")
        said = f"Block {self._numbers(site.block)}, thread {self._numbers(site.thread)} {action}"
        if not site.source:
            return f"{said} at {self._code(site.instruction)}." if site.instruction else f"{said}."
        text = site.source.text or site.instruction
        return f"{said} at {self._line(site.source)}: {self._code(text)}"

    def _numbers(self, coordinates: Sequence[int] | None) -> str:
        text = self._plain(", ".join(map(str, coordinates or [0])))
        return f"({text})" if "," in text else text

    def _line(self, line: LineFacts | None) -> str:
        if not line:
            return "an unknown line"
        said = f"line {line.line}"
        if line.file != self.file:
            said += f" of {self._code(line.file)}"
        return f"{said} (called from line {line.called_at})" if line.called_at else said

    def _mismatch(self, mismatch: MismatchFacts, code: str) -> str:
        if not mismatch.place:
            return "The function that was given as `expect` rejects the result."
        other = "in place of" if code == "missing_fence" else "where the expected value is"
        found, expected = self._code(mismatch.found), self._code(mismatch.expected)
        said = f"On one schedule, {self._place(mismatch.place)} ends as {found} {other} {expected}."
        return f"{said} {mismatch.elements:,} elements differ." if mismatch.elements > 1 else said

    def _fixes(self, remark: Remark, launch: int) -> Iterator[str]:
        yield from map(self._fix, remark.fixes)
        if remark.fixes or remark.code == "unexpected_result":
            return
        place = remark.place or PlaceFacts()
        if remark.code == "unset_shared_memory":
            barrier = _BARRIERS.get(self.language, _PTX_BARRIER)
            yield f"shared memory does not start as zeros, so set it, and then call `{barrier}`"
        elif launch > 1:
            yield "the first launch has no such fault, so reset the counter or flag that it leaves"
        elif remark.code == "out_of_bounds" and place.space == "shared" and not place.elements:
            yield "give the launch its dynamic shared memory, with `--shared-bytes`"
        elif remark.code == "out_of_bounds" and place.address is None:
            yield "test the index before this line, or make the array larger"

    def _fix(self, fix: FixFacts) -> str:
        after, before = self._line(fix.after), self._line(fix.before)
        between = f"after {after}, before {before}"
        if after == before:
            between = f"within {after}, which must be split in two"
        elif _loops_back(fix):
            between += " comes round again"
        if fix.code == "add_fence" and self.language == TRITON:
            return f'an atomic needs `sem="acq_rel"`, to order {after} before {before}'
        if fix.code == "add_fence":
            fences = _FENCES.get(self.language, _PTX_FENCES)
            return f"a `{fences.get(str(fix.scope), fences['device'])}` is missing {between}"
        if fix.code == "add_warp_barrier" and self.language != TRITON:
            barrier = _WARP_BARRIERS.get(self.language, "bar.warp.sync -1")
            return f"a `{barrier}` is missing {between}, where all of the warp will run it"
        if fix.code in ("add_barrier", "add_warp_barrier"):
            return f"a `{_BARRIERS.get(self.language, _PTX_BARRIER)}` is missing {between}"
        if fix.code == "widen_scope":
            return f"{after} has block scope, and needs device scope"
        if fix.code == "use_atomic":
            return f"make {after} atomic, as with {_ATOMICS.get(self.language, '`atom`')}"
        if fix.code == "wait_atomically":
            return (
                "the compiler may make a plain read once for a whole loop, so wait with an atomic "
                "read, and signal with an atomic write"
            )
        if fix.code == "use_ordinary_load":
            return f"use an ordinary load at {after}, with no `__ldg` or `const __restrict__`"
        return (
            "nothing passes between these threads, so give each its own element, or move one "
            "access out of this launch, as by setting a first value from the host"
        )


def _loops_back(fix: FixFacts) -> bool:
    after, before = fix.after, fix.before
    if not (after and before) or after.called_at or before.called_at:
        return False
    return before.line < after.line
