"""Reading the assembly that GCC, Clang and LLVM write for x86-64 and AArch64."""

import re
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate

from atomicbench.machine_code import aarch64, x86
from atomicbench.machine_code.assembly import LOOP_MARK, Assembly, is_alignment, is_padding, split
from atomicbench.machine_code.flow import Listing
from atomicbench.machine_code.graph import Routine
from atomicbench.machine_code.instruction import Atomic, Instruction, registers_in
from atomicbench.machine_code.operands import FLAGS, Operands, of_atomic, split_operands

_ALWAYS_JUMPS = re.compile(r"jmpq?|b|br")
_MAY_JUMP = re.compile(r"j\w+|b\.?(eq|ne|c[sc]|h[si]|l[oste]|mi|pl|v[sc]|g[et])|[ct]bn?z")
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
_LOCKS = re.compile(r"\b_?(pthread_(mutex|spin)_(try)?lock|mtx_lock|omp_set_lock|GOMP_\w+_start)\b")
_NEVER_RETURNS = re.compile(
    r"\b_?(abort|__assert_fail|__cxa_throw|_ZSt\d+(terminate|__throw)\w*)\b"
)
_CALLS = re.compile(r"callq?|blr?")
_HELPER = re.compile(r"\b_?__(aarch64|atomic|sync)_\w+")  # an atomic in the compiler's library


def read(text: str, entry: str) -> Listing:
    """The function `entry`, and those that it calls.

    Padding counts only in the main loop, since elsewhere it is not timed.
    """
    assembly = split(text)
    listing = _listing(assembly, entry)
    timed = {listing.graph.nodes[at].position for at in listing.cycle} | {listing.loop_mark}
    unused = {at for at, line in enumerate(assembly.lines) if is_padding(line)} - timed
    return _listing(assembly.without(unused), entry)


def _listing(assembly: Assembly, entry: str) -> Listing:
    lines, labels = assembly.lines, assembly.labels
    start = labels.get(entry, labels.get(f"_{entry}", [0]))[0]  # macOS prefixes an underscore
    # Our main loops follow a mark. A jump back past it is the loop over blocks.
    mark = next((at for at in range(start, len(lines)) if lines[at] == LOOP_MARK), None)
    has_frame_pointer = any(re.fullmatch(r"movq? (%rsp, %rbp|rbp, rsp)", line) for line in lines)
    is_counted = (at == mark or not is_alignment(line) for at, line in enumerate(lines))
    numbers = [0, *accumulate(is_counted)]
    routine = Routine(entry, start=start)
    for at, line in enumerate(lines):
        targets = assembly.targets(_parts(line)[1], at)
        routine.labels.update({str(target): target for target in targets})
        instruction = _instruction(line, tuple(map(str, targets)), has_frame_pointer)
        if instruction.targets:
            # Label names differ between builds of the same code, and distances do not.
            distance = numbers[targets[0]] - numbers[at]
            instruction = replace(instruction, text=f"{line.rpartition(' ')[0]} {distance:+d}")
        if assembly.depends_on_definitions(line):
            instruction = replace(instruction, uses_data=True)
        routine.instructions.append(instruction)
    return Listing(routine, routine, loop_mark=mark)


def _parts(line: str) -> tuple[str, str]:
    """The opcode, with its prefix `lock` if it has one, and the operands."""
    words = line.split(" ", 2)
    opcode = " ".join(words[:2]) if words[0] == "lock" else words[0]
    return opcode, line.removeprefix(opcode)


@lru_cache(maxsize=4096)  # every kernel has the same loops around its operation
def _instruction(line: str, labels: tuple[str, ...], has_frame_pointer: bool) -> Instruction:
    """`labels` are those of this file's code that its operands name."""
    opcode, text = _parts(line)
    atomic = _atomic(opcode, text)
    always_jumps = bool(_ALWAYS_JUMPS.fullmatch(opcode))
    jumps = always_jumps or bool(_MAY_JUMP.fullmatch(opcode))
    calls = bool(_CALLS.fullmatch(opcode))
    # A jump to code that is elsewhere is a call, and then a return.
    is_tail_call = jumps and not labels
    aborts = bool(_NEVER_RETURNS.search(text)) or opcode in ("ud2", "brk", "int3")
    is_helper = bool(_HELPER.search(text))
    callee = None
    if (calls or is_tail_call) and not is_helper:
        callee = labels[0] if labels else ""

    fence = None
    if _FENCES.fullmatch(opcode) or (opcode.startswith("lock ") and not atomic):
        fence = line if opcode in ("dmb", "dsb", "dc") else opcode
    if calls or is_tail_call:
        operands = _of_call(opcode, atomic)
    elif jumps:
        operands = _of_jump(opcode, text)
    elif fence or line.startswith("."):
        operands = Operands()
    elif aarch64.is_aarch64(text):
        operands = aarch64.operands_of(opcode, text, bool(atomic))
    else:
        operands = x86.operands_of(opcode, text, bool(atomic), has_frame_pointer)

    names_symbol = opcode in ("adr", "adrp") or bool(re.search(r"\brip\b|@|:tlsdesc", text))
    access = None
    if (operands.loads or operands.stores) and not names_symbol:
        access = Atomic("store" if operands.stores else "load", opcode)
    values = registers_in(" ".join(operands.values))
    returns = opcode in ("ret", "retq") or (is_tail_call and not aborts)
    return Instruction(
        text=line,
        opcode=opcode,
        family=_unsized(opcode),
        goes_on=not always_jumps if jumps else not (returns or aborts),
        targets=labels if jumps else (),
        callee=callee,
        returns=returns,
        aborts=aborts,
        sources=tuple(filter(None, (*operands.values, *operands.address.split("+")))),
        reads=(*values, *registers_in(operands.address)),
        flows_from=() if atomic else values,
        writes={name: word for word, name in enumerate(operands.results) if name != "RZ"},
        copies=operands.values if operands.is_move else (),
        total=operands.total,
        is_repeatable=not (atomic or calls),
        address=operands.address,
        loads=operands.loads,
        stores=operands.stores,
        stored=operands.stored,
        expected=operands.expected,
        is_strong=bool(atomic),
        atomic=atomic,
        access=access,
        fence=fence,
        orders=_orders(line, atomic or access, is_fence=bool(fence)),
        locks=bool(_LOCKS.search(text)),
        uses_data=names_symbol and not (jumps or calls),
        is_alignment=is_alignment(line),
    )


def _of_jump(opcode: str, text: str) -> Operands:
    if _ALWAYS_JUMPS.fullmatch(opcode):
        return Operands()
    if re.fullmatch("[ct]bn?z", opcode):
        tested = aarch64.operands_of("tst", split_operands(text)[0], is_atomic=False)
        return Operands(values=tested.values)
    return Operands(values=(FLAGS,))


def _of_call(opcode: str, helper: Atomic | None) -> Operands:
    """A function takes its arguments, and gives its result, where the convention has them."""
    convention = aarch64 if opcode.startswith("b") else x86
    arguments, results = convention.ARGUMENTS, (*convention.RESULTS, FLAGS)
    if helper is None:
        return Operands(results=results, values=arguments)
    name = helper.name
    if "aarch64_cas16" in name:
        expected, stored, address = arguments[0], arguments[2], arguments[4]
    elif "aarch64_cas" in name:
        expected, stored, address = arguments[:3]
    elif "aarch64" in name:
        expected, stored, address = "", arguments[0], arguments[1]
    elif "compare_and_swap" in name:
        address, expected, stored = arguments[:3]
    else:  # libatomic takes the expected value through a pointer, and an odd size first
        first = 0 if name[-1].isdigit() else 1
        expected, address = "", arguments[first]
        stored = arguments[first + (2 if helper.kind == "cas" else 1)]
    return of_atomic(results, address, stored, expected)


def _unsized(opcode: str) -> str:
    """The opcode without x86's size suffix, since compilers keep a counter at different widths."""
    return re.sub(r"^(add|sub|mov|lea|xor|cmov(?:n?[abeglz]e?|n?[sp]))[lq]$", r"\1", opcode)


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
