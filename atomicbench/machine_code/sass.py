"""Reading the SASS of our timed kernels, through nvdisasm."""

import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from atomicbench.cache import cached
from atomicbench.errors import UsageError
from atomicbench.machine_code import cubin, nvidia_tools
from atomicbench.machine_code.flow import Listing
from atomicbench.machine_code.graph import Routine
from atomicbench.machine_code.instruction import Instruction, registers_in
from atomicbench.machine_code.sass_parser import access_of, parse

INSTRUCTION_BYTES = 16
OLDEST = 75  # the first architecture that is read, which is the first that CUDA 13's nvdisasm knows
_LINE = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;")
_ADDRESSED = re.compile(
    r"((?:@\S+ )?(?:BRA|CALL|BSSY|RET|LEPC|WARPSYNC\.COLLECTIVE)\b.* )(0x[0-9a-f]+)"
)
_JUMP_OR_CALL = re.compile(r"((?:@\S+ )?(BRA|CALL)\b.* )([+-]\d+)")


class Code(NamedTuple):
    text: bytes
    registers: int | None
    shared: bool = False  # whether its slots are in shared memory


def capability(arch: str) -> int:
    """90 for `sm_90` and for `sm_90a`."""
    return int(arch.removeprefix("sm_").rstrip("af"))


def require_readable(arch: str) -> None:
    if capability(arch) < OLDEST:
        raise UsageError(f"reading code needs sm_{OLDEST} or newer, and this GPU is {arch}")


def extract(binary: bytes, kernel: str) -> Code:
    """A kernel's instructions and register count, from a cubin."""
    sections = cubin.sections(binary)
    own = next(found for name, found in sections.items() if name.startswith(f".text.{kernel}"))
    return Code(own.data, cubin.registers(own, sections[".nv.info"]))


def read(codes: Sequence[Code], arch: str, later: Iterable[Code] = ()) -> list[Listing]:
    """A listing for each kernel.

    nvdisasm is slow to start. So if it must run, it also gets the kernels that will be read
    `later`, and their text then waits in the cache.
    """
    if not codes:
        return []
    require_readable(arch)

    @cache
    def disassembled() -> dict[bytes, list[str]]:
        streams = list(dict.fromkeys(code.text for code in (*codes, *later)))
        return dict(zip(streams, _lines_of_each(streams, arch), strict=True))

    def lines(stream: bytes) -> list[str]:
        return cached(("sass kernel", arch, stream), lambda: disassembled()[stream])

    listings = [_listing(lines(code.text), code) for code in codes]
    if disassembled.cache_info().currsize:
        for stream in disassembled():
            lines(stream)
    return listings


def _lines_of_each(streams: list[bytes], arch: str) -> Iterator[list[str]]:
    """Each target is given as a distance, which is the same wherever the kernel lies."""
    by_address, base = _by_address(_disassemble(b"".join(streams), arch)), 0
    for stream in streams:
        lines = []
        for address in range(base, base + len(stream), INSTRUCTION_BYTES):
            line = " ".join(by_address.get(address, "NOP").split())
            if found := _ADDRESSED.fullmatch(line):
                line = f"{found[1]}{(int(found[2], 16) - address) // INSTRUCTION_BYTES:+d}"
            lines.append(line)
        yield lines
        base += len(stream)


def _listing(lines: list[str], code: Code) -> Listing:
    whole = Routine("kernel")
    for at, line in enumerate(lines):
        labelled = line
        if jump := _JUMP_OR_CALL.fullmatch(line):
            # ptxas leaves a long loop by a guarded call, just before the jump back.
            is_far_jump = line.startswith("@") and "".join(lines[at + 1 : at + 2]).startswith("BRA")
            is_call = jump[2] == "CALL" and not is_far_jump
            target = at + int(jump[3])
            label = f"function_{target}" if is_call else f".L_{target}"
            if 0 <= target < len(lines) and ".ABS" not in line:
                whole.labels[label] = target
            labelled = f"{jump[1]}`({label})"
        instruction = parse(labelled)
        if labelled != line:
            instruction = replace(instruction, text=line)
        if code.shared and instruction.stem in ("LDS", "STS"):
            access = access_of(instruction.opcode)
            instruction = replace(instruction, access=access, orders=("acquire",))
        whole.instructions.append(instruction)
    taken = _without_local_stores(whole) if code.shared else without_fallbacks(whole)
    return Listing(taken, whole, code.registers, shared=code.shared)


def _fallbacks(instructions: Sequence[Instruction]) -> Iterator[tuple[int, list[int]]]:
    """Each atomic whose address could be in any memory, and the instructions that test it.

    It sets a predicate if it did the work, which in global memory it always does. For other
    memory, ptxas puts a fallback after it.
    """
    for at, atomic in enumerate(instructions):
        done = next((name for name in atomic.writes if "P" in name), None)
        if atomic.stem != "ATOM" or done is None:
            continue
        tests = []
        for later in range(at + 1, len(instructions)):
            instruction = instructions[later]
            if registers_in(instruction.guard) == (done,):
                tests.append(later)
                if instruction.guard == done and instruction.stem in ("BRA", "EXIT", "RET"):
                    break
            elif done in (*instruction.reads, *instruction.writes) or instruction.exits:
                break
        yield at, tests


def without_fallbacks(routine: Routine) -> Routine:
    """The code as it runs on global memory."""
    instructions, has_fallback = list(routine.instructions), set()
    for at, tests in _fallbacks(routine.instructions):
        has_fallback.add(at)
        for later in tests:
            test = instructions[later]
            if test.guard.startswith("!"):
                instructions[later] = test.idle()
            else:
                leaves = test.stem in ("BRA", "EXIT", "RET")
                reads = tuple(name for name in test.reads if name != test.guard)
                flows_from = tuple(name for name in test.flows_from if name in reads)
                instructions[later] = replace(
                    test, guard="", goes_on=not leaves, reads=reads, flows_from=flows_from
                )
    return replace(routine, instructions=instructions, has_fallback=frozenset(has_fallback))


def _without_local_stores(routine: Routine) -> Routine:
    """Shared memory takes the fallback, but never its plain store, which is for local memory."""
    instructions = list(routine.instructions)
    for at, tests in _fallbacks(routine.instructions):
        ends = [routine.labels[label] for test in tests for label in instructions[test].targets]
        for later in range(at, max(ends, default=at)):
            if instructions[later].stores:
                instructions[later] = replace(instructions[later], stores=False)
    return replace(routine, instructions=instructions)


def lines_of(stream: bytes, arch: str) -> dict[int, str]:
    """The text of each instruction in a stream of them, by its address."""
    return _by_address(cached(("sass", arch, stream), partial(_disassemble, stream, arch)))


def _by_address(text: bytes) -> dict[int, str]:
    return {int(address, 16): line for address, line in _LINE.findall(text.decode())}


def find_nvdisasm() -> str:
    return nvidia_tools.find("nvdisasm")


def _disassemble(stream: bytes, arch: str) -> bytes:
    with tempfile.NamedTemporaryFile(suffix=".bin") as file:
        file.write(stream)
        file.flush()
        command = [find_nvdisasm(), "--binary", arch.replace("sm_", "SM"), file.name]
        done = subprocess.run(command, capture_output=True)
    if done.returncode:
        reason = " ".join(done.stderr.decode(errors="replace").split())
        raise UsageError(f"nvdisasm cannot read {arch} ({reason}); install a version that can")
    return done.stdout
