"""The atomics of each kernel in a cubin, as its source has them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from atomicbench.machine_code import cubin
from atomicbench.machine_code.classifier import pointers
from atomicbench.machine_code.classifier.cas_loop import Extreme, Update
from atomicbench.machine_code.classifier.mechanisms import Construct, constructs_in
from atomicbench.machine_code.classifier.other_data import only_scatters
from atomicbench.machine_code.classifier.region import CodeRegion
from atomicbench.machine_code.facts import joined
from atomicbench.machine_code.graph import FileAndLine, Graph, Routine
from atomicbench.machine_code.hints.compiled import CompiledAtomic
from atomicbench.machine_code.hints.rules import hints_for
from atomicbench.machine_code.instruction import Instruction
from atomicbench.machine_code.kernels.opcodes import OpcodeNames
from atomicbench.machine_code.kernels.sections import SectionText, disassembled, routines_in
from atomicbench.machine_code.sass_parser import ATOMICS
from atomicbench.results.hints import Hint

# The compilers' own files. A user cannot edit them, so the line that calls them is more use.
_TOOLKIT = re.compile(
    r"/(targets/[^/]+|cuda[-\d.]*|nvidia/\w+|usr|cccl/\w+)/include/|/(lib)?cudacxx/"
    r"|/(triton|numba|numba_cuda|numba_cuda_mlir|cupy)/(language|cuda|numba|_core)/"
    r"|__nv_nvrtc_builtin"
)
_ELEMENTS = {"F32": "float32", "F64": "float64", "F16x2": "float16x2", "BF16x2": "bfloat16x2"}
_OPS = {"inc": "inc-wrap", "dec": "dec-wrap"}
_DEBUG_SECTION = ".nv_debug_info_reg_sass"
_UNOPTIMISED = "its mechanism is unknown, since debug code hides it; build without -G"
_EVERY_ORDER = "debug code keeps the fences of every order that a library offers; build without -G"


@dataclass(frozen=True)
class Found:
    """One atomic of the source. What the code does not show is None."""

    place: FileAndLine | None
    instruction: str | None
    mechanism: str | None
    scope: str | None
    fences: str | None
    memory: str | None
    op: str | None
    element: str | None
    extreme: Extreme | None
    note: str | None
    may_order_other_data: bool = True
    copies: int = 1  # in the machine code, as when a loop is unrolled

    def hints(self, language: str, arch: str) -> list[Hint]:
        """Each has a sweep that would measure it."""
        compiled = CompiledAtomic(
            language=language,
            arch=arch,
            op=self.op,
            element=self.element,
            memory=self.memory,
            instruction=self.instruction,
            mechanism=self.mechanism,
            scope=self.scope,
            fences=self.fences,
            extreme=self.extreme,
            may_order_other_data=self.may_order_other_data,
        )
        return hints_for(compiled, with_sweep=True)


class ReadKernel(NamedTuple):
    symbol: str
    atomics: list[Found]
    has_fence: bool


class CubinReader:
    """It serves one scan, whose threads may share it."""

    def __init__(self) -> None:
        self._opcodes = OpcodeNames()

    def kernels_in(
        self, path: Path, arch: str, is_wanted: Callable[[str], bool]
    ) -> Iterator[ReadKernel]:
        """`is_wanted` takes a symbol. Raises `Failure` if the cubin cannot be disassembled.

        A separately compiled function that has atomics, and that no kernel here calls, counts as
        a kernel.
        """
        sections = cubin.sections(path.read_bytes())
        functions, is_debug = cubin.functions(sections), _DEBUG_SECTION in sections
        stems = self._opcodes.stems_in({name: code.data for name, code in functions.items()}, arch)
        with_atomics = {symbol for symbol in functions if not stems[symbol].isdisjoint(ATOMICS)}
        # Only a kernel has a bank of arguments.
        kernels = [symbol for symbol in functions if f".nv.constant0.{symbol}" in sections]
        separate = {symbol: functions[symbol] for symbol in functions.keys() - kernels}
        uncalled = with_atomics.intersection(separate)

        def has_fence(symbols: set[str]) -> bool:
            return any("MEMBAR" in stems.get(symbol, ()) for symbol in symbols)

        worth_reading = {}
        for symbol in filter(is_wanted, kernels):
            if symbol in with_atomics or (uncalled and "CALL" in stems[symbol]):
                worth_reading[symbol] = functions[symbol]
            else:
                yield ReadKernel(symbol, [], has_fence({symbol}))
        callees: dict[str, SectionText] = {}
        if uncalled or any("CALL" in stems[symbol] for symbol in worth_reading):
            callees = {section.symbol: section for section in disassembled(path, separate)}

        @lru_cache(maxsize=256)
        def find(symbol: str) -> Routine | None:
            return routines_in(callees[symbol])[0] if symbol in callees else None

        for section in disassembled(path, worth_reading):
            found, included = _read(section, find, is_debug, is_kernel=True)
            uncalled -= included
            yield ReadKernel(section.symbol, found, has_fence(included))
        for symbol in filter(is_wanted, sorted(uncalled)):
            found, included = _read(callees[symbol], find, is_debug, is_kernel=False)
            yield ReadKernel(symbol, found, has_fence(included))


def _read(
    section: SectionText,
    find_separate: Callable[[str], Routine | None],
    is_debug: bool,
    is_kernel: bool,
) -> tuple[list[Found], set[str]]:
    """A section's atomics, and the symbols of all the functions that were read for them."""
    routines = {routine.symbol: routine for routine in routines_in(section)}
    found: list[tuple[Found, frozenset[str]]] = []
    included: set[str] = set()
    for symbol, routine in routines.items():
        # An inner function that no call has named is called through a pointer.
        if symbol in included or (included and not any(i.atomic for i in routine.instructions)):
            continue
        graph = Graph(routine, lambda name: routines.get(name) or find_separate(name))
        included |= graph.included
        region = CodeRegion.whole(graph)
        constructs = constructs_in(region)
        described = [_describe(region, construct, is_debug) for construct in constructs]
        # What the callers of any other function share is not known.
        is_whole = is_kernel and symbol == section.symbol
        is_one_fenced = len({*described}) == 1 and described[0].fences
        if is_whole and is_one_fenced and only_scatters(region, constructs):
            described = [replace(one, may_order_other_data=False) for one in described]
        for construct, one in zip(constructs, described, strict=True):
            needs_bases = len(constructs) > 1 and one.place is None and one.memory == "global"
            bases = pointers.bases(region.values, construct.main) if needs_bases else frozenset()
            found.append((one, bases))
    return _without_copies(found), included


def _without_copies(found: list[tuple[Found, frozenset[str]]]) -> list[Found]:
    """Join the atomics that are alike, unless their pointers start from different arguments."""
    kept: list[tuple[Found, frozenset[str]]] = []
    for one, bases in found:
        for position, (other, other_bases) in enumerate(kept):
            are_apart = bases and other_bases and bases.isdisjoint(other_bases)
            if replace(other, copies=1) == one and not are_apart:
                kept[position] = replace(other, copies=other.copies + 1), bases | other_bases
                break
        else:
            kept.append((one, bases))
    return [one for one, _ in kept]


def _describe(region: CodeRegion, construct: Construct, is_debug: bool) -> Found:
    graph, values, main = region.graph, region.values, construct.main
    atomics = [atomic for at in (main, *construct.others) if (atomic := graph[at].atomic)]
    instruction = joined(atomic.name for atomic in atomics)
    mechanism, note, memory = construct.mechanism, construct.note, pointers.memory(values, main)
    update = construct.update if mechanism != "native" else _own_update(graph[main])
    can_loop = atomics[0].kind in ("cas", "exchange")
    if graph.nodes[main].has_fallback and memory == "shared" and not can_loop:
        instruction, mechanism = f"{instruction} + ATOMS.CAST.SPIN", "cas-loop"
    elif graph.nodes[main].has_fallback and memory is None and not can_loop:
        note = "its pointer could be to shared memory, and there it would be a CAS loop"
    elif is_debug and can_loop and mechanism == "native" and region.loops_around(main):
        mechanism, note = None, _UNOPTIMISED
    elif is_debug and construct.fences and mechanism != "lock":
        note = _EVERY_ORDER
    places = graph.nodes[main].places
    own_places = (place for place in places if not _TOOLKIT.search(place.file))
    return Found(
        place=next(own_places, places[-1] if places else None),
        instruction=instruction,
        mechanism=mechanism,
        scope=joined(atomic.scope for atomic in atomics),
        fences=joined(sorted({graph[at].opcode for at in construct.fences}, key=_fence_order)),
        memory=memory,
        op=update.op if update else None,
        element=update.element if update else None,
        extreme=update.extreme if update else None,
        note=note,
    )


def _fence_order(opcode: str) -> tuple[bool, str]:
    """As a full fence has them: the barrier, and then the invalidation."""
    return opcode.startswith("CCTL"), opcode


def _own_update(instruction: Instruction) -> Update | None:
    """What a single instruction does."""
    assert instruction.atomic
    kind = instruction.atomic.kind
    floats = [_ELEMENTS[modifier] for modifier in instruction.modifiers if modifier in _ELEMENTS]
    is_vector = any(re.search(r"x[48]$|^F32x2$", modifier) for modifier in instruction.modifiers)
    if not kind or is_vector or instruction.words > 2:
        return None
    return Update(_OPS.get(kind, kind), floats[0] if floats else f"int{32 * instruction.words}")
