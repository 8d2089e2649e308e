"""NVIDIA's machine code, through nvdisasm."""

import re
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from atomicbench.cache import cached
from atomicbench.errors import UsageError
from atomicbench.listing.flow import Atomic, Instruction, Listing

INSTRUCTION_BYTES = 16
_LINE = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;")
_SCOPES = {"SYS": "system", "GPU": "device", "CTA": "block", "SM": "block"}
_NOT_THE_OPERATION = {"E", "STRONG", "FTZ", "RN", *_SCOPES}
# ptxas spells one integer add in any of these ways, to spread the work over its pipelines.
_INTEGER_ADD = re.compile(r"(VIADD|IADD3?|LEA|MOV|IMAD)(\.(IADD|MOV|SHL|X|U32))*")
_ATOMICS = ("RED", "REDG", "ATOM", "ATOMG", "ATOMS", "UBLKRED", "REDAS")
_ACCESSES = ("LD", "LDG", "ST", "STG")
_KINDS = {"CAS": "cas", "CAST": "cas", "EXCH": "exchange", "POPC": "add"}
_KINDS |= {word: word.lower() for word in ("ADD", "MIN", "MAX", "INC", "DEC", "AND", "OR", "XOR")}
_FENCES = ("MEMBAR", "FENCE", "CCTL", "BAR")  # ERRBAR and CGAERRBAR only come with a MEMBAR
_USER_BANK = re.compile(r"\bc\[0x0*[1-9a-f]")  # bank 0 has only the launch's own arguments
_REGISTER_COUNT = 0x2F  # an attribute in a cubin's .nv.info section


class Code(NamedTuple):
    text: bytes
    registers: int | None
    shared: bool = False  # whether its slots are in shared memory


def extract(cubin: bytes, kernel: str) -> Code:
    """A kernel's instructions from an ELF file."""
    (table,) = struct.unpack_from("<Q", cubin, 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", cubin, 0x3A)
    headers = [struct.unpack_from("<IIQQQQII", cubin, table + i * entry_size) for i in range(count)]
    names = cubin[headers[names_index][4] :]
    sections = {
        names[name : names.index(0, name)].decode(): (cubin[offset : offset + size], info)
        for name, _, _, _, offset, size, _, info in headers
    }
    text, info = next(v for name, v in sections.items() if name.startswith(f".text.{kernel}"))
    attribute = struct.pack("<BBHI", 4, _REGISTER_COUNT, 8, info & 0xFFFFFF)
    _, found, rest = sections[".nv.info"][0].partition(attribute)
    return Code(text, int.from_bytes(rest[:4], "little") if found else info >> 24 or None)


def read(codes: Sequence[Code], arch: str) -> list[Listing]:
    """nvdisasm takes most of a second to start, so it gets all the kernels as one stream."""
    if not codes:
        return []
    stream = b"".join(code.text for code in codes)
    text = cached(("sass", arch, stream), lambda: _disassemble(stream, arch)).decode()
    lines = {int(address, 16): line for address, line in _LINE.findall(text)}
    listings, base = [], 0
    for code in codes:
        addresses = range(base, base + len(code.text), INSTRUCTION_BYTES)
        instructions = [
            _instruction(lines.get(at, "NOP"), at, base, code.shared) for at in addresses
        ]
        listings.append(Listing(_with_fallbacks(instructions, code.shared), code.registers))
        base += len(code.text)
    return listings


def _with_fallbacks(instructions: list[Instruction], shared: bool) -> list[Instruction]:
    """ptxas follows an atomic on a generic address with code for the other kinds of memory.

    The atomic sets a predicate, and a branch on that skips the rest. Global memory always takes
    the branch. Shared memory does not, but never reaches the plain store, which is for local.
    """
    for at, instruction in enumerate(instructions):
        if not (done := re.search(r"\bATOM\.\S+ (P\d),", instruction.text)):
            continue
        uses = (u for u in range(at + 1, len(instructions)) if done[1] in instructions[u].text)
        branch = instructions[use := next(uses, at)]
        if branch.text.startswith(f"@{done[1]} BRA"):
            onward, jump = branch.successors
            instructions[onward:jump] = [
                replace(i, stores=False) for i in instructions[onward:jump]
            ]
            if not shared:
                instructions[use] = replace(branch, successors=(jump,), fallback=(onward,))
    return instructions


def find_nvdisasm() -> str:
    from cuda.pathfinder import find_nvidia_binary_utility

    program = find_nvidia_binary_utility("nvdisasm")
    if not program:
        raise UsageError("nvdisasm was not found; run `pip install nvidia-cuda-nvdisasm`")
    return str(program)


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


def _instruction(line: str, address: int, base: int, shared: bool) -> Instruction:
    line = " ".join(line.split())
    words = line.split(" ")
    guarded = words[0].startswith("@")
    opcode = words[guarded]
    stem, *modifiers = opcode.split(".")
    at = (address - base) // INSTRUCTION_BYTES
    targets: tuple[int, ...] = ()
    if stem in ("BRA", "CALL", "BSSY", "RET") and words[-1].startswith("0x"):
        target = int(words[-1], 16)
        line = f"{line.removesuffix(words[-1])}{(target - address) // INSTRUCTION_BYTES:+d}"
        targets = ((target - base) // INSTRUCTION_BYTES,)
    leaves = stem in ("EXIT", "RET", "BPT") or (opcode == "BRA" and len(words) == 2)
    successors = () if leaves and not guarded else (at + 1,)
    atomic = None
    if stem in _ATOMICS:
        name = ".".join([stem, *(m for m in modifiers if m not in _NOT_THE_OPERATION)])
        unmarked = None if stem in ("UBLKRED", "REDAS") else "block"
        scope = next((_SCOPES[m] for m in modifiers if m in _SCOPES), unmarked)
        atomic = Atomic(next((_KINDS[m] for m in modifiers if m in _KINDS), ""), name, scope)
    access = None
    if (stem in ("LDS", "STS") and shared) or (stem in _ACCESSES and "STRONG" in modifiers):
        scope = next((_SCOPES[m] for m in modifiers if m in _SCOPES), "block")
        name = ".".join([stem, *(m for m in modifiers if m not in _NOT_THE_OPERATION)])
        access = Atomic("load" if stem[0] == "L" else "store", name, scope)
    # A block shares its L1, so within one there is nothing to invalidate.
    acquires = stem == "CCTL" or any(a and a.scope == "block" for a in (atomic, access))
    orders = ("acquire",) * acquires + ("release",) * (stem == "MEMBAR")
    stores = stem in ("ST", "STS" if shared else "STG")
    return Instruction(
        line,
        "add" if _INTEGER_ADD.fullmatch(opcode) else opcode,
        successors + (targets if stem == "BRA" else ()),
        targets if stem == "CALL" else (),
        atomic,
        fence=opcode if stem in _FENCES else None,
        access=access,
        orders=orders + ("seq_cst",) * opcode.startswith("MEMBAR.SC"),
        returns=stem in ("EXIT", "RET"),
        stores=stores,
        stores_constant=stores and words[-1] == "RZ",
        uses_data=bool(_USER_BANK.search(line)),
        calls_out=stem == "CALL" and ("ABS" in modifiers or len(words) > guarded + 2),
    )
