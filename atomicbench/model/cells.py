"""Divides memory into cells, each of which has a history of its own.

A cell is as wide as the widest access to its bytes. So neighbours are as independent as PTX makes
them, and no access is ever torn. That width is known only once such an access has been made.

Whether threads meet in a cell is also learnt on the way. It spares a search the reorderings that no
other thread could see.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from atomicbench.model.addresses import SHARED, WINDOW
from atomicbench.model.grid import Allocations

_WIDTHS = 16, 8, 4, 2, 1  # bytes


class Location(NamedTuple):
    cell: int
    shift: int  # bits before it in the cell
    first_value: int  # of the whole cell


class Span(NamedTuple):
    block: int | None  # whose shared memory it is in
    start: int
    size: int


class StartAgain(Exception):
    """What was assumed of a cell has proved false. No world but the first is still valid."""


class Cells:
    def __init__(self, contents: Mapping[int, bytes]) -> None:
        self.contents = Allocations(contents)  # at the start
        self._numbers: dict[Span, int] = {}
        self._locations: dict[Span, Location] = {}  # by the bytes of an access
        self._users: defaultdict[int, set[int]] = defaultdict(set)  # the threads, by cell
        self._written: set[int] = set()
        self._said_to_be_quiet: set[int] = set()

    def location(self, block: int, address: int, size: int) -> Location:
        """Of an aligned access. Raises `Fault` outside every buffer, or `StartAgain`."""
        access = Span(block if address & WINDOW == SHARED else None, address, size)
        if access not in self._locations:
            self.contents(address, size)
            self._locations[access] = self._location_in(self._cell_of(access), address)
        return self._locations[access]

    def note_use(self, cell: int, thread: int, writes: bool) -> None:
        """May raise `StartAgain`."""
        self._users[cell].add(thread)
        if writes:
            self._written.add(cell)
        if cell in self._said_to_be_quiet and not self.is_quiet(cell):
            self._said_to_be_quiet.remove(cell)
            raise StartAgain

    def is_quiet(self, cell: int) -> bool:
        """Whether, so far, only one thread has used it or none has written it."""
        if len(self._users[cell]) > 1 and cell in self._written:
            return False
        self._said_to_be_quiet.add(cell)
        return True

    def all(self) -> Iterator[tuple[Span, Location]]:
        return ((cell, self._locations[cell]) for cell in self._numbers if cell in self._locations)

    def _location_in(self, cell: Span, address: int) -> Location:
        first_value = int.from_bytes(self.contents(cell.start, cell.size), "little")
        self._locations[cell] = whole = Location(self._numbers[cell], 0, first_value)
        return whole._replace(shift=8 * (address - cell.start))

    def _cell_of(self, access: Span) -> Span:
        block, address, size = access
        for width in _WIDTHS:
            if width >= size and (cell := Span(block, address & -width, width)) in self._numbers:
                return cell
        others = [
            cell
            for cell in self._numbers
            if cell.block != block or not address <= cell.start < address + size
        ]
        has_joined = len(others) < len(self._numbers)
        self._numbers = {cell: number for number, cell in enumerate([*others, access])}
        if has_joined:
            for by_number in (self._locations, self._users, self._written, self._said_to_be_quiet):
                by_number.clear()
            raise StartAgain
        return access
