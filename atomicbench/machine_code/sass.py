"""Reading SASS, the machine code of NVIDIA's GPUs, through nvdisasm."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from atomicbench.cache import cached
from atomicbench.errors import UsageError
from atomicbench.machine_code import cubin, nvidia_tools
from atomicbench.machine_code.flow import Atomic, Instruction, Listing

INSTRUCTION_BYTES = 16
_LINE = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;")
_SCOPES = {"SYS": "system", "GPU": "device", "CTA": "block", "SM": "block"}
_NOT_THE_OPERATION = {"E", "STRONG", "FTZ", "RN", *_SCOPES}
# ptxas spells one integer add in any of these ways, to spread the work over its pipelines.
_INTEGER_ADD = re.compile(r"(VIADD|IADD3?|LEA|MOV|IMAD)(\.(IADD|MOV|SHL|X|U32))*")
_UNSCOPED = ("UBLKRED", "REDAS", "UTMAREDG", "SURED", "SUATOM")  # they need not show a scope
ATOMICS = ("RED", "REDG", "ATOM", "ATOMG", "ATOMS", *_UNSCOPED)
_ACCESSES = ("LD", "LDG", "ST", "STG")
_KINDS = {"CAS": "cas", "CAST": "cas", "EXCH": "exchange", "POPC": "add"}
_KINDS |= {word: word.lower() for word in ("ADD", "MIN", "MAX", "INC", "DEC", "AND", "OR", "XOR")}
_FENCES = ("MEMBAR", "FENCE", "CCTL", "BAR")  # ERRBAR and CGAERRBAR only come with a MEMBAR
_USER_BANK = re.compile(r"\bc\[0x0*[1-9a-f]")  # bank 0 has only the launch's own arguments


class Code(NamedTuple):
    text: bytes
    registers: int | None
    shared: bool = False  # whether its slots are in shared memory


def extract(binary: bytes, kernel: str) -> Code:
    """A kernel's instructions and register count, from a cubin."""
    sections = cubin.sections(binary)
    own = next(found for name, found in sections.items() if name.startswith(f".text.{kernel}"))
    return Code(own.data, cubin.registers(own, sections[".nv.info"]))


def read(codes: Sequence[Code], arch: str) -> list[Listing]:
    """A listing for each kernel. nvdisasm is slow to start, so it gets them all as one stream."""
    if not codes:
        return []
    lines = lines_of(b"".join(code.text for code in codes), arch)
    listings, base = [], 0
    for code in codes:
        addresses = range(base, base + len(code.text), INSTRUCTION_BYTES)
        instructions = [
            _instruction(lines.get(at, "NOP"), at, base, code.shared) for at in addresses
        ]
        listings.append(Listing(_with_fallbacks(instructions, code.shared), code.registers))
        base += len(code.text)
    return listings


def lines_of(stream: bytes, arch: str) -> dict[int, str]:
    """The text of each instruction in a stream of them, by its address."""
    text = cached(("sass", arch, stream), lambda: _disassemble(stream, arch)).decode()
    return {int(address, 16): line for address, line in _LINE.findall(text)}


def _with_fallbacks(instructions: list[Instruction], shared: bool) -> list[Instruction]:
    """Marks the code that ptxas puts after an atomic whose address could be in any memory.

    The atomic sets a predicate if it did the work, and a branch on that skips the fallback.
    Global memory always takes the branch. Shared memory does not, but it never reaches the
    fallback's plain store, which is for local memory.
    """
    for at, instruction in enumerate(instructions):
        if not (generic := re.search(r"\bATOM\.\S+ (P\d),", instruction.text)):
            continue
        done = generic[1]
        uses = (use for use in range(at + 1, len(instructions)) if done in instructions[use].text)
        first_use = next(uses, at)
        branch = instructions[first_use]
        if branch.text.startswith(f"@{done} BRA"):
            onward, jump = branch.successors
            for skipped in range(onward, jump):
                instructions[skipped] = replace(instructions[skipped], stores=False)
            if not shared:
                instructions[first_use] = replace(branch, successors=(jump,), fallback=(onward,))
    return instructions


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


def _name(opcode: str) -> str:
    """An opcode without its scope, and without the modifiers that every atomic has."""
    return ".".join(part for part in opcode.split(".") if part not in _NOT_THE_OPERATION)


def _scope(opcode: str) -> str | None:
    return next((_SCOPES[part] for part in opcode.split(".") if part in _SCOPES), None)


def atomic_of(opcode: str) -> Atomic | None:
    """What an opcode such as `REDG.E.ADD.STRONG.GPU` does, if it is a read-modify-write."""
    stem, *modifiers = opcode.split(".")
    if stem not in ATOMICS:
        return None
    kind = next((_KINDS[modifier] for modifier in modifiers if modifier in _KINDS), "")
    scope = _scope(opcode)
    if scope is None and stem not in _UNSCOPED:
        scope = "block"
    return Atomic(kind, _name(opcode), scope)


def _access_of(opcode: str, shared: bool) -> Atomic | None:
    """A load or a store that is atomic: a strong one, or any where the slots are shared."""
    stem, *modifiers = opcode.split(".")
    if (stem in ("LDS", "STS") and shared) or (stem in _ACCESSES and "STRONG" in modifiers):
        kind = "load" if stem.startswith("LD") else "store"
        return Atomic(kind, _name(opcode), _scope(opcode) or "block")
    return None


def _orders(opcode: str, access: Atomic | None) -> tuple[str, ...]:
    orders = []
    # A block shares its L1 cache, so within one there is nothing to invalidate.
    if opcode.partition(".")[0] == "CCTL" or (access and access.scope == "block"):
        orders.append("acquire")
    if opcode.startswith("MEMBAR"):
        orders.append("release")
    if opcode.startswith("MEMBAR.SC"):
        orders.append("seq_cst")
    return tuple(orders)


def _instruction(line: str, address: int, base: int, shared: bool) -> Instruction:
    """`base` is the address of the kernel's first instruction."""
    line = " ".join(line.split())
    guarded = line.startswith("@")
    opcode, *operands = line.split(" ")[1:] if guarded else line.split(" ")
    stem, *modifiers = opcode.split(".")
    targets: tuple[int, ...] = ()
    if stem in ("BRA", "CALL", "BSSY", "RET") and operands and operands[-1].startswith("0x"):
        target = int(operands[-1], 16)
        distance = (target - address) // INSTRUCTION_BYTES  # equal wherever the kernel lies
        line = f"{line.removesuffix(operands[-1])}{distance:+d}"
        targets = ((target - base) // INSTRUCTION_BYTES,)
    leaves = stem in ("EXIT", "RET", "BPT") or (opcode == "BRA" and len(operands) == 1)
    following = (address - base) // INSTRUCTION_BYTES + 1
    successors: tuple[int, ...] = () if leaves and not guarded else (following,)
    if stem == "BRA":
        successors += targets
    atomic, access = atomic_of(opcode), _access_of(opcode, shared)
    stores = stem in ("ST", "STS" if shared else "STG")
    return Instruction(
        text=line,
        opcode="add" if _INTEGER_ADD.fullmatch(opcode) else opcode,
        successors=successors,
        calls=targets if stem == "CALL" else (),
        atomic=atomic,
        fence=opcode if stem in _FENCES else None,
        access=access,
        orders=_orders(opcode, atomic or access),
        returns=stem in ("EXIT", "RET"),
        stores=stores,
        stores_constant=stores and operands[-1] == "RZ",
        uses_data=bool(_USER_BANK.search(line)),
        calls_out=stem == "CALL" and ("ABS" in modifiers or len(operands) > 1),
    )
