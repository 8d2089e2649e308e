"""Reading the assembly that GCC, Clang and LLVM write for x86-64 and AArch64."""

import re
from dataclasses import replace

from atomicbench.machine_code.assembly import LOOP_MARK, Assembly, is_padding, split
from atomicbench.machine_code.flow import Atomic, Instruction, Listing

_ALWAYS_JUMPS = re.compile(r"jmpq?|b|br")
_MAY_JUMP = re.compile(r"j\w+|b\.?(eq|ne|c[sc]|h[si]|l[oste]|mi|pl|v[sc]|g[et])|[ct]bn?z")
_ENDS = re.compile(r"retq?|ud2|brk|int3")
_ARM_ATOMICS = re.compile(
    r"cas\w*|stl?x[rp]\w*|swp\w*|(ld|st)(add|clr|eor|set|[su]m(ax|in)|f(add|m))\w*"
)
# These are atomic without the prefix `lock`.
_X86_UNLOCKED = re.compile(r"cmp[a-z]{1,3}xadd[lq]?|a(add|and|or|xor)[lq]?")
_KINDS = {  # an atomic is of the first kind whose pattern is found in its name
    "cas": "cas|cmp|compare",
    "reserved": "^stl?x",
    "add": "add|sub|inc|dec",
    "exchange": "xchg|swp|exchange|test_and_set",
    "min": "min",
    "max": "max",
    "nand": "nand",
    "xor": "xor|eor|btc",
    "and": "and|clr|btr",
    "or": "or|set|bts",
}
_FENCES = re.compile(r"[mls]fence|clflush(opt)?|clwb|dmb|dsb|isb|dc")
_ARM_UPDATE = r"(cas\w*?|swp|(ld|st)(add|clr|eor|set|[su]m(ax|in)|f(add|m\w+?)))"
_ARM_ORDERS = {  # the names of the instructions and helpers that provide each order
    "acquire": rf"{_ARM_UPDATE}al?[bh]?|lda(x|p|pu)?[rp][bh]?|.*_(acq|acq_rel|sync)",
    "release": rf"{_ARM_UPDATE}a?l[bh]?|stl(x|u)?[rp][bh]?|.*_(rel|sync)",
    "seq_cst": rf"{_ARM_UPDATE}al[bh]?|ldar[bh]?|stlx?[rp][bh]?|.*_(acq_rel|sync)",
}
_ONLY_READS = re.compile(
    r"cmp|test|prefetch|nop|lea|call|j|push|bt[wlq]?$|v?u?comi|i?(div|mul)|fld"
)
_ARM_STORES = re.compile(r"st(r|ur|lr|lur|p)[bh]?")
_LOCKS = re.compile(r"\b_?(pthread_(mutex|spin)_(try)?lock|mtx_lock|omp_set_lock|GOMP_\w+_start)\b")
_NEVER_RETURNS = re.compile(
    r"\b_?(abort|__assert_fail|__cxa_throw|_ZSt\d+(terminate|__throw)\w*)\b"
)
_CALLS = re.compile(r"callq?|blr?")
_HELPER = re.compile(r"\b_?__(aarch64|atomic|sync)_\w+")  # an atomic in the compiler's library


def read(text: str, entry: str) -> Listing:
    """The file's instructions, rotated so that the function `entry` comes first.

    Padding counts only in the main loop, since elsewhere it is not timed.
    """
    assembly = split(text)
    listing = _listing(assembly, entry)
    start = _start(assembly, entry)
    kept = {*listing.positions, listing.loop_starts_after}
    padding = (at for at, line in enumerate(assembly.lines) if is_padding(line))
    unused = {at for at in padding if (at - start) % len(assembly.lines) not in kept}
    return _listing(assembly.without(unused), entry)


def _start(assembly: Assembly, entry: str) -> int:
    labels = assembly.labels
    return labels.get(entry, labels.get(f"_{entry}", [0]))[0]  # macOS prefixes an underscore


def _listing(assembly: Assembly, entry: str) -> Listing:
    lines, start = assembly.lines, _start(assembly, entry)
    marks = [at for at, line in enumerate(lines) if line == LOOP_MARK]

    def rotated(at: int) -> int:
        return (at - start) % len(lines)

    stack_registers = "r?sp|x29"
    if any(re.fullmatch(r"movq? (%rsp, %rbp|rbp, rsp)", line) for line in lines):
        stack_registers += "|rbp"  # it is the frame pointer
    stack = re.compile(rf"[(\[]%?({stack_registers})\b")
    instructions = []
    for at, line in enumerate(lines):
        _, operands = _parts(line)
        targets = [rotated(target) for target in assembly.targets(operands, at)]
        following = rotated(at + 1) if at + 1 < len(lines) else None
        on_stack = bool(stack.search(operands))
        instruction = _instruction(line, rotated(at), following, targets, on_stack)
        if assembly.depends_on_definitions(line):
            instruction = replace(instruction, uses_data=True)
        instructions.append(instruction)
    # Our main loops follow a 64-byte alignment. A jump back past it is the loop over blocks.
    mark = next((rotated(at) for at in marks if at > start), None)
    return Listing(instructions[start:] + instructions[:start], loop_starts_after=mark)


def _parts(line: str) -> tuple[str, str]:
    """The opcode, with its prefix `lock` if it has one, and the operands."""
    words = line.split(" ", 2)
    opcode = " ".join(words[:2]) if words[0] == "lock" else words[0]
    return opcode, line.removeprefix(opcode)


def _instruction(
    line: str, at: int, following: int | None, targets: list[int], on_stack: bool
) -> Instruction:
    """`targets` are the positions of the labels that its operands name."""
    opcode, operands = _parts(line)
    jumps = _ALWAYS_JUMPS.fullmatch(opcode) or _MAY_JUMP.fullmatch(opcode)
    ends = _ENDS.fullmatch(opcode) or _NEVER_RETURNS.search(operands)
    goes_on = not (_ALWAYS_JUMPS.fullmatch(opcode) or (ends and not jumps))
    successors = [following] if goes_on and following is not None else []
    text = line
    if jumps and targets:
        successors += targets
        # Label names differ between builds of the same code, and distances do not.
        text = f"{line.rpartition(' ')[0]} {targets[0] - at:+d}"
    is_foreign = not (targets or _HELPER.search(operands))
    jumps_or_calls = bool(jumps or _CALLS.fullmatch(opcode))
    names_symbol = opcode in ("adr", "adrp") or bool(re.search(r"\brip\b|@|:tlsdesc", operands))
    atomic = _atomic(opcode, operands)
    fence = None
    if _FENCES.fullmatch(opcode) or (opcode.startswith("lock ") and not atomic):
        fence = line if opcode in ("dmb", "dsb", "dc") else opcode
    stores = not (atomic or on_stack) and _writes_memory(opcode, operands)
    loads = not (atomic or on_stack or stores or fence) and _reads_memory(opcode, operands)
    access = None
    if (loads or stores) and not names_symbol:
        access = Atomic("store" if stores else "load", opcode)
    return Instruction(
        text=text,
        opcode=_unsized(opcode),
        successors=tuple(successors),
        calls=() if jumps else tuple(targets),
        atomic=atomic,
        fence=fence,
        access=access,
        orders=_orders(line, atomic or access, is_fence=bool(fence)),
        returns=opcode.startswith("ret"),
        stores=stores and not names_symbol,
        stores_constant=stores and bool(re.search(r"\$|\b[wx]zr\b|\], -?\d+$", operands)),
        locks=bool(_LOCKS.search(operands)),
        uses_data=is_foreign and names_symbol and not jumps_or_calls,
        calls_out=is_foreign and jumps_or_calls,
    )


def _unsized(opcode: str) -> str:
    """The opcode without x86's size suffix, since compilers keep a counter at different widths."""
    return re.sub(r"^(add|sub|mov|lea|xor|cmov(?:n?[abeglz]e?|n?[sp]))[lq]$", r"\1", opcode)


def _writes_memory(opcode: str, operands: str) -> bool:
    if "%" in operands:  # AT&T syntax, where the destination is last
        writes = operands.endswith(")")
    else:
        writes = bool(_ARM_STORES.fullmatch(opcode)) or "[" in operands.partition(",")[0]
    return writes and not _ONLY_READS.match(opcode)


def _reads_memory(opcode: str, operands: str) -> bool:
    return bool(re.search(r"\([%,]|\[", operands)) and not re.match("lea|nop|prefetch|prfm", opcode)


def _orders(line: str, access: Atomic | None, is_fence: bool) -> tuple[str, ...]:
    """The memory orders that an instruction can provide.

    On x86-64 every access provides them all, except that a plain store only releases.
    """
    if line.endswith(("ishld", "lfence")):
        return ("acquire",)
    is_x86_or_library = re.search(r"%|\b(ptr|PTR)\b|__atomic_|__sync_", line)
    if is_fence or (access and is_x86_or_library):
        return ("release",) if access and access.kind == "store" else tuple(_ARM_ORDERS)
    name = access.name if access else ""
    return tuple(order for order, names in _ARM_ORDERS.items() if re.fullmatch(names, name))


def _atomic(opcode: str, operands: str) -> Atomic | None:
    """The read-modify-write that this instruction is, or that it calls a helper for."""
    helper = _HELPER.search(operands)
    if helper and not re.search("load|store|lock_free|have_lse|feraise", helper[0]):
        name = helper[0]
    elif _is_atomic(opcode, operands):
        name = opcode
    else:
        return None
    return Atomic(next((k for k, words in _KINDS.items() if re.search(words, name)), ""), name)


def _is_atomic(opcode: str, operands: str) -> bool:
    if opcode.startswith("lock "):
        return not re.search(r"\brsp\b", operands)  # on the stack it serves as a fence
    if opcode.startswith("xchg"):
        return bool(re.search(r"[(\[]", operands))  # with memory, and not between registers
    return bool(_ARM_ATOMICS.fullmatch(opcode) or _X86_UNLOCKED.fullmatch(opcode))
