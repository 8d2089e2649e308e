"""The outcomes that PTX's axioms allow a small program, found by trying every order and source.

It shares nothing with the model. Every access is atomic at device scope, and no operand depends on
a read, which leaves out moral strength and all dependencies but an add's own.
"""

from itertools import permutations, product
from typing import NamedTuple

import numpy as np

PLACES = 2


class Step(NamedTuple):
    kind: str  # ld, st, exch, add or fence
    order: str
    place: int = -1
    value: int = 0
    is_kept: bool = False  # whether what it reads is part of the outcome

    @property
    def reads(self):
        return self.kind in ("ld", "exch", "add")

    @property
    def writes(self):
        return self.kind in ("st", "exch", "add")


def closure(relation):
    while not np.array_equal(wider := relation | relation @ relation, relation):
        relation = wider
    return relation


def allowed_outcomes(threads):
    """Each is what the kept reads got, thread by thread, and then the places' last values."""
    steps = [step for thread in threads for step in thread]
    numbers = range(len(steps))
    writers = [[at for at in numbers if steps[at].writes and steps[at].place == p] for p in (0, 1)]
    loads = [at for at in numbers if steps[at].kind == "ld"]
    sequential = [at for at in numbers if steps[at].order == "sc"]
    axioms, found = _Axioms(threads), set()
    for orders in product(*map(permutations, writers)):
        # An atomic reads the write before its own. None stands for the first value.
        sources = {at: was for order in orders for was, at in zip((None, *order), order)}  # noqa: B905
        left = {None: 0}
        for at in (at for order in orders for at in order):
            left[at] = steps[at].value + (left[sources[at]] if steps[at].kind == "add" else 0)
        finals = [left[order[-1]] if order else 0 for order in orders]
        for chosen in product(*([None, *writers[steps[at].place]] for at in loads)):
            sources |= zip(loads, chosen, strict=True)
            outcome = (*(left[sources[at]] for at in numbers if steps[at].is_kept), *finals)
            if outcome not in found and any(
                axioms.hold(orders, sources, fences) for fences in permutations(sequential)
            ):
                found.add(outcome)
    return found


class _Axioms:
    """A relation is a matrix over the steps. An atomic's read and write are one step."""

    def __init__(self, threads):
        self.steps = steps = [step for thread in threads for step in thread]
        owner = np.array([at for at, thread in enumerate(threads) for _ in thread])
        place = np.array([step.place for step in steps])
        self.same = np.eye(len(steps), dtype=bool)
        self.program = np.triu(owner[:, None] == owner, 1)
        self.one_place = (place[:, None] == place) & (place >= 0)
        self.on_place = self.program & self.one_place

        def only(test):
            return np.diag([test(step) for step in steps])

        self.writes, self.reads = only(lambda s: s.writes), only(lambda s: s.reads)
        fences = only(lambda s: s.kind == "fence")
        releases = only(lambda s: s.writes and s.order in ("release", "acq_rel"))
        acquires = only(lambda s: s.reads and s.order in ("acquire", "acq_rel"))
        self.release = (
            releases @ (self.same | self.on_place) | fences @ self.program
        ) @ self.writes
        self.acquire = self.reads @ ((self.same | self.on_place) @ acquires | self.program @ fences)

    def _ordering(self, orders):
        relation = np.zeros_like(self.same)
        for order in orders:
            for position, at in enumerate(order):
                relation[at, list(order[position + 1 :])] = True
        return relation

    def hold(self, orders, sources, fences):
        coherence, fence_order = self._ordering(orders), self._ordering([fences])
        reads_from, misses = np.zeros_like(self.same), np.zeros_like(self.same)
        for at, source in sources.items():
            if self.steps[at].reads and source is None:
                misses[at] = self.one_place[at] & self.writes.diagonal()
            elif self.steps[at].reads:
                reads_from[source, at], misses[at] = True, coherence[source]
        misses &= ~self.same
        observes = closure(reads_from)
        synchronises = self.release @ observes @ self.acquire | fence_order
        around = self.same | self.program
        base = closure(around @ synchronises @ around)
        causes = base | observes @ (base | self.on_place)
        cycles = (
            closure(reads_from | coherence | misses | self.on_place),
            (reads_from | misses | coherence | fence_order) @ causes,
        )
        return not any(cycle.diagonal().any() for cycle in cycles)
