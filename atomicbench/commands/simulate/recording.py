"""Turns what the model found into records, in the user's terms: lines, arguments and indices."""

import os
import re
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from atomicbench.commands.simulate.languages.any_kernel import Prepared
from atomicbench.commands.simulate.languages.declarations import variable_name
from atomicbench.commands.simulate.placement import Placement
from atomicbench.commands.simulate.records import (
    FixFacts,
    LineFacts,
    MismatchFacts,
    PlaceFacts,
    Remark,
    SiteFacts,
)
from atomicbench.machine_code.hints.compiled import NUMBA, TRITON
from atomicbench.model.events import Access, Event, Meeting
from atomicbench.model.launch.description import KernelLaunch, Mismatch, Size
from atomicbench.model.launch.outcome import (
    LaunchFault,
    LaunchNote,
    MemoryPlace,
    ReachedLimit,
    Simulation,
    Site,
)

MAX_LINE_CHARACTERS = 120
_GRID_ARRIVALS = "atomicbench_grid_arrivals"  # in grid_sync.ptx, which the user has never seen
_LIBRARY = re.compile(r"/(site|dist)-packages/|/cuda[^/]*/(.+/)?include/|/cccl/")


def shown_name(file: str) -> str:
    """A file in the current folder is named from there, and any other by its last part."""
    return os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else Path(file).name


class RemarkMaker:
    def __init__(self, prepared: Prepared, placement: Placement, launch: KernelLaunch) -> None:
        self._prepared, self._placement, self._launch = prepared, placement, launch

    def faults(self, simulation: Simulation, launch: int) -> list[Remark]:
        return _distinct(self._fault(one) for one in simulation.faults if one.launch == launch)

    def cautions(self, simulation: Simulation) -> list[Remark]:
        """Less those that a fault at the same lines makes needless."""
        told = {_lines_of(self._fault(fault)) for fault in simulation.faults if fault.sites}
        found = [self._caution(note) for note in simulation.notes]
        if self._prepared.language == TRITON:  # only its compiler uses shared memory
            found = [one for one in found if not (one.place and one.place.space == "shared")]
        return _distinct(one for one in found if _lines_of(one) not in told)

    def _fault(self, fault: LaunchFault) -> Remark:
        fixes = [
            FixFacts(fix.code.value, fix.scope, self._line(fix.after), self._line(fix.before))
            for fix in fault.fixes
        ]
        return Remark(
            fault.code.value,
            self._sites(fault.sites),
            self._place(fault.location),
            fixes,
            None if fault.mismatch is None else self._mismatch(fault.mismatch),
            fault.reason or None,
            fault.schedule.number,
        )

    def _caution(self, note: LaunchNote) -> Remark:
        return Remark(note.code.value, self._sites(note.sites), self._place(note.location))

    def limit(self, limit: ReachedLimit) -> Remark:
        return Remark(
            limit.code.value,
            self._sites([limit.site] if limit.site else []),
            reason=limit.reason or None,
            allowed=limit.allowed or None,
            needed=limit.needed,
        )

    def _sites(self, sites: Sequence[Site]) -> list[SiteFacts]:
        return [
            SiteFacts(
                _action(site.event),
                site.event.opcode,
                _coordinates(site.block, self._launch.grid),
                _coordinates(site.thread, self._launch.block),
                self._line(site.event),
            )
            for site in sites
        ]

    def _line(self, event: Event | None) -> LineFacts | None:
        """The innermost line that the user wrote."""
        lines = [line for line in event.source if line.line] if event else []
        if not lines:
            return None
        outermost = lines[-1]
        file, number = next(
            line for line in lines if line.file == outermost.file or not _LIBRARY.search(line.file)
        )
        texts = self._prepared.executable.text_of(file).split("\n")
        text = "".join(texts[number - 1 : number]).strip()
        if len(text) > MAX_LINE_CHARACTERS:
            text = text[: MAX_LINE_CHARACTERS - 1] + "…"
        called_at = 0 if (file, number) == outermost else outermost.line
        return LineFacts(shown_name(file), number, text, called_at)

    def _place(self, location: MemoryPlace | None) -> PlaceFacts | None:
        if not location:
            return None
        if location.array is not None:
            return self._in_argument(location.array, location.offset)
        if location.space == "global" and not location.name:
            return PlaceFacts(location.space, address=location.offset)
        name = variable_name(location.name)
        if name == _GRID_ARRIVALS:
            name = "the barrier of the grid"
        if location.space == "shared" and self._prepared.language in (NUMBA, TRITON):
            name = ""  # the compiler made it up
        elements = location.size_bytes // location.element_bytes
        return PlaceFacts(location.space, name, None, [location.index], elements)

    def _in_argument(self, allocation: int, offset: int) -> PlaceFacts:
        placed, index = self._placement.element_at(allocation, offset)
        name = self._prepared.parameter_names[placed.argument]
        return PlaceFacts("global", name, placed.argument, index, placed.values.size)

    def _mismatch(self, mismatch: Mismatch) -> MismatchFacts:
        if mismatch.array is None or mismatch.index is None:
            return MismatchFacts()
        offset = mismatch.index * self._placement.allocations[mismatch.array].itemsize
        place = self._in_argument(mismatch.array, offset)
        return MismatchFacts(place, str(mismatch.found), str(mismatch.expected), mismatch.elements)


def _lines_of(remark: Remark) -> Hashable:
    return frozenset(site.source or site.instruction for site in remark.sites)


def _distinct(remarks: Iterable[Remark]) -> list[Remark]:
    """What differs only in a library's lines is one thing to its user."""
    found: dict[Hashable, Remark] = {}
    for remark in remarks:
        key = remark.code, _lines_of(remark)
        if key not in found or (remark.fixes and not found[key].fixes):
            found[key] = remark
    return list(found.values())


def _action(event: Event) -> str:
    if not isinstance(event, Access):
        return "wait" if isinstance(event, Meeting) else "other"
    if not event.write:
        return "read"
    return "atomic" if event.reads else "write"


def _coordinates(place: Size, size: Size) -> list[int]:
    """As many as the launch has dimensions."""
    return list(place[: 3 if size[2] > 1 else 2 if size[1] > 1 else 1])
