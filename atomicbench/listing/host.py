"""The assembly that GCC, Clang and LLVM write for x86-64 and AArch64."""

import re

from atomicbench.listing.flow import Atomic, Instruction, Listing

_LABEL = re.compile(r'("[^"]+"|[\w.$]+):\s*')
_SYMBOL = re.compile(r"[A-Za-z_.][\w.$]*|\b\d+[bf]\b")
_COMMENT = re.compile(r"(^\s*#|\s#+(\s|$)|//|\s;\s+[;=%]).*")
_ALWAYS_JUMPS = re.compile(r"jmpq?|b|br")
_MAY_JUMP = re.compile(r"j\w+|b\.?(eq|ne|c[sc]|h[si]|l[oste]|mi|pl|v[sc]|g[et])|[ct]bn?z")
_ENDS = re.compile(r"retq?|ud2|brk|int3")
_ARM_ATOMICS = re.compile(
    r"cas\w*|stl?x[rp]\w*|swp\w*|(ld|st)(add|clr|eor|set|[su]m(ax|in)|f(add|m))\w*"
)
_X86_UNLOCKED = re.compile(
    r"cmp[a-z]{1,3}xadd[lq]?|a(add|and|or|xor)[lq]?"
)  # atomic with no prefix
_KINDS = {  # the first that is found in an atomic's name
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
_ARM_ORDERS = {  # in an instruction's or a helper's name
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


def read(assembly: str, entry: str) -> Listing:
    lines, labels, marks = _split(assembly)
    start = labels.get(entry, labels.get(f"_{entry}", [0]))[0]  # macOS prefixes an underscore

    def rotated(at: int) -> int:
        return (at - start) % len(lines)

    framed = any(re.fullmatch(r"movq? (%rsp, %rbp|rbp, rsp)", line) for line in lines)
    stack = re.compile(rf"[(\[]%?(r?sp|x29{'|rbp' * framed})\b")
    instructions = []
    for at, line in enumerate(lines):
        words = line.split(" ", 2)
        opcode = " ".join(words[:2]) if words[0] == "lock" else words[0]
        operands = line.removeprefix(opcode)
        targets = [rotated(t) for t in _targets(operands, at, labels) if t < len(lines)]
        jumps = _ALWAYS_JUMPS.fullmatch(opcode) or _MAY_JUMP.fullmatch(opcode)
        ends = _ENDS.fullmatch(opcode) or _NEVER_RETURNS.search(operands)
        goes_on = not (_ALWAYS_JUMPS.fullmatch(opcode) or (ends and not jumps))
        successors = [rotated(at + 1)] * (goes_on and at + 1 < len(lines))
        shown = line
        if jumps and targets:  # label names differ between builds of the same code
            shown = f"{line.rpartition(' ')[0]} {targets[0] - rotated(at):+d}"
        unknown = not (targets or _HELPER.search(operands))
        leaves = bool(jumps or _CALLS.fullmatch(opcode))
        names_symbol = opcode in ("adr", "adrp") or bool(re.search(r"\brip\b|@|:tlsdesc", operands))
        atomic, on_stack = _atomic(opcode, operands), bool(stack.search(operands))
        fences = _FENCES.fullmatch(opcode) or (opcode.startswith("lock ") and not atomic)
        stores = not (atomic or on_stack) and _writes_memory(opcode, operands)
        loads = not (atomic or on_stack or stores or fences) and _reads_memory(opcode, operands)
        accesses = (loads or stores) and not names_symbol
        access = Atomic("store" if stores else "load", opcode) if accesses else None
        instructions.append(
            Instruction(
                shown,
                _unsized(opcode),
                tuple(successors + (targets if jumps else [])),
                tuple([] if jumps else targets),
                atomic,
                fence=(line if opcode in ("dmb", "dsb", "dc") else opcode) if fences else None,
                access=access,
                orders=_orders(line, atomic or access, bool(fences)),
                returns=opcode.startswith("ret"),
                stores=stores and not names_symbol,
                stores_constant=stores and bool(re.search(r"\$|\b[wx]zr\b|\], -?\d+$", operands)),
                locks=bool(_LOCKS.search(operands)),
                uses_data=unknown and names_symbol and not leaves,
                calls_out=unknown and leaves,
            )
        )
    # Our loops follow a 64-byte alignment. The way back to it belongs to the loop over blocks.
    mark = next((rotated(at) for at in marks if at > start), None)
    return Listing(instructions[start:] + instructions[:start], loop_starts_after=mark)


def _split(assembly: str) -> tuple[list[str], dict[str, list[int]], list[int]]:
    """The instructions, where each label in code stands, and where the alignment marks stand."""
    lines: list[str] = []
    labels: dict[str, list[int]] = {}
    marks, prefix, in_code = [], "", True
    statements = (s for line in assembly.splitlines() for s in _COMMENT.sub("", line).split(";"))
    for statement in statements:
        text = " ".join(statement.split())
        while label := _LABEL.match(text):
            if in_code:
                labels.setdefault(label[1].strip('"'), []).append(len(lines))
            text = text[label.end() :]
        if re.match(r"\.(text|data|bss|section)\b", text):
            in_code = "text" in text
        elif text == ".p2align 6" or text.startswith(".p2align 6, 0x"):
            marks.append(len(lines))
            lines.append(".p2align 6")
        elif text == "lock":
            prefix = "lock "
        elif text and not text.startswith("."):
            lines.append(prefix + text)
            prefix = ""
    return lines, labels, marks


def _targets(operands: str, at: int, labels: dict[str, list[int]]) -> list[int]:
    found = []
    for symbol in _SYMBOL.findall(operands):
        if symbol[0].isdigit():  # `1b` and `1f`: the nearest `1:` backwards or forwards
            places = labels.get(symbol[:-1], [])
            before, after = [p for p in places if p <= at], [p for p in places if p > at]
            found += before[-1:] if symbol[-1] == "b" else after[:1]
        else:
            found += labels.get(symbol, [])
    return found


def _unsized(opcode: str) -> str:
    """Without x86's size suffix: the compilers differ in how wide they keep a counter."""
    return re.sub(r"^(add|sub|mov|lea|xor|cmov(?:n?[abeglz]e?|n?[sp]))[lq]$", r"\1", opcode)


def _writes_memory(opcode: str, operands: str) -> bool:
    if "%" in operands:  # AT&T syntax, where the destination is last
        writes = operands.endswith(")")
    else:
        writes = bool(_ARM_STORES.fullmatch(opcode)) or "[" in operands.partition(",")[0]
    return writes and not _ONLY_READS.match(opcode)


def _reads_memory(opcode: str, operands: str) -> bool:
    return bool(re.search(r"\([%,]|\[", operands)) and not re.match("lea|nop|prefetch|prfm", opcode)


def _orders(line: str, touches: Atomic | None, fences: bool) -> tuple[str, ...]:
    """On x86-64, only a store needs more than its plain instruction, and only for seq_cst."""
    if line.endswith(("ishld", "lfence")):
        return ("acquire",)
    if fences or (touches and re.search(r"%|\b(ptr|PTR)\b|__atomic_|__sync_", line)):
        return ("release",) if touches and touches.kind == "store" else tuple(_ARM_ORDERS)
    name = touches.name if touches else ""
    return tuple(order for order, names in _ARM_ORDERS.items() if re.fullmatch(names, name))


def _atomic(opcode: str, operands: str) -> Atomic | None:
    helper = _HELPER.search(operands)
    if helper and not re.search("load|store|lock_free|have_lse|feraise", helper[0]):
        opcode = helper[0]
    elif not (
        (opcode.startswith("lock ") and not re.search(r"\brsp\b", operands))  # there it is a fence
        or (opcode.startswith("xchg") and re.search(r"[(\[]", operands))
        or _ARM_ATOMICS.fullmatch(opcode)
        or _X86_UNLOCKED.fullmatch(opcode)
    ):
        return None
    return Atomic(next((k for k, words in _KINDS.items() if re.search(words, opcode)), ""), opcode)
