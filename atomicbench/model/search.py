"""Tries every schedule of a few threads, and all that weak memory allows, shortest first."""

from collections import defaultdict
from collections.abc import Iterator

from atomicbench.errors import Unknown
from atomicbench.model.cells import StartAgain
from atomicbench.model.machine import Execution, Machine, Move, World

MAX_WORLDS = 150_000  # a search keeps them all in memory


class Search:
    """Unless memory `is_weak`, each access takes effect in its turn, on the latest write."""

    def __init__(self, machine: Machine, is_weak: bool = True) -> None:
        self._machine, self._is_weak = machine, is_weak
        self._begin()

    def _begin(self) -> None:
        self._worlds = [self._machine.first]
        self._numbers = {self._machine.first: 0}
        self._parents = [0]  # of each world, the one from which it was first reached
        self._sure_parents: defaultdict[int, list[int]] = defaultdict(list)

    def last_worlds(self) -> Iterator[World]:
        """Each world in which all threads have ended or one has a fault.

        After those, a world from which the end cannot be reached, if there is one. A wait counts
        as endless if only a write that it need never see would end it.
        """
        while True:
            try:
                yield from self._last_worlds()
                return
            except StartAgain:
                self._begin()

    def _last_worlds(self) -> Iterator[World]:
        ends = []
        for number, world in enumerate(self._worlds):  # the list grows meanwhile
            if world.is_over or world.faulty_thread is not None:
                ends.append(number)
                yield world
                continue
            moves, is_cut_short = self._moves(world)
            if is_cut_short:
                ends.append(number)
            for move in moves:
                self._follow(number, move)
        if (stuck := self._first_that_cannot_reach(ends)) is not None:
            yield self._waiting_for_ever(self._worlds[stuck])

    def execution(self, world: World) -> Execution:
        """The shortest way to this world."""
        path = [self._numbers[world]]
        while path[-1]:
            path.append(self._parents[path[-1]])
        moves, here = [], self._machine.first
        for number in reversed(path[:-1]):
            there = self._worlds[number]
            moves.append(next(move for move in self._all_moves(here) if move.world == there))
            here = there
        return Execution(moves, world)

    def _all_moves(self, world: World) -> list[Move]:
        moves = []
        for thread in range(len(world.states)):
            moves += self._machine.moves(world, thread, is_weak=self._is_weak)
            if self._is_weak:
                moves += self._machine.early_moves(world, thread)
        return moves

    def _moves(self, world: World) -> tuple[list[Move], bool]:
        """The moves to try, and whether any were left out.

        A wait that counts its turns has no end of states. After a few turns it is followed only
        when nothing else is sure to happen.
        """
        moves = [move for move in self._all_moves(world) if move.world != world]
        others = [move for move in moves if not move.world.states[move.thread].counted]
        if len(others) < len(moves) and any(move.is_sure for move in others):
            return others, True
        return moves, False

    def _follow(self, parent: int, move: Move) -> None:
        number = self._numbers.setdefault(move.world, len(self._worlds))
        if number == len(self._worlds):
            if number >= MAX_WORLDS:
                raise Unknown(f"what lies past its limit of {MAX_WORLDS:,} states")
            self._worlds.append(move.world)
            self._parents.append(parent)
        if move.is_sure or not self._is_weak:
            self._sure_parents[number].append(parent)

    def _first_that_cannot_reach(self, ends: list[int]) -> int | None:
        can, pending = set(ends), ends
        while pending:
            for parent in self._sure_parents[pending.pop()]:
                if parent not in can:
                    can.add(parent)
                    pending.append(parent)
        return next((number for number in range(len(self._worlds)) if number not in can), None)

    def _waiting_for_ever(self, world: World) -> World:
        """Go on from a world with no way out until all that can still happen has happened."""
        reachable = self._surely_reachable(world)
        while True:
            onward = (self._surely_reachable(found) for found in reversed(reachable))
            if not (fewer := next((some for some in onward if len(some) < len(reachable)), None)):
                return min(reachable, key=self._numbers.__getitem__)
            reachable = fewer

    def _surely_reachable(self, world: World) -> list[World]:
        seen, found = {world}, [world]
        for here in found:
            for move in self._moves(here)[0]:
                if move.is_sure and move.world not in seen:
                    seen.add(move.world)
                    found.append(move.world)
        return found
