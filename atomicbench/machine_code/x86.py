"""The operands of an x86-64 instruction, in AT&T's syntax or in Intel's."""

import re

from atomicbench.machine_code.operands import (
    FLAGS,
    Operands,
    constant,
    in_frame,
    of_atomic,
    register,
    split_operands,
)

_NAMES = ("ax", "cx", "dx", "bx", "sp", "bp", "si", "di")
_PRESERVED = (3, 5, 12, 13, 14, 15)
_VECTORS = 100  # the number of the first
RAX, RDX, _RSP, _RBP = "R0", "R2", "R4", register(5, is_preserved=True)
ARGUMENTS = ("R7", "R6", "R2", "R1", "R8", "R9")
RESULTS = (RAX, RDX, f"R{_VECTORS}")
_ONLY_SETS_FLAGS = re.compile(r"cmp[bwlq]?$|test|bt[wlq]?$|v?u?comi|v?ptest|kortest")
_TOUCHES_NOTHING = re.compile(r"nop|prefetch|push|pop[wlq]?$|clflush|clwb|fld")
_MOVES = re.compile(r"v?mov(abs|[sz]x?[bwld]?|s[sd]|[au]p[sd]|dq[au]\d*)?[bwlqd]?")
_OVERWRITES = re.compile(r"v|set|cvt|mov|(sh[lr]|sar|ror)x|andn|bls|bextr|bzhi|[lt]zcnt|popcnt")
_KEEPS_FLAGS = re.compile(r"v|set|cmov|cvt|mov|not|bswap|(sh[lr]|sar|ror)x|p|.*[ps][sd]$")
_READS_FLAGS = re.compile(r"set|cmov|adc|sbb")


def operands_of(opcode: str, text: str, is_atomic: bool, has_frame_pointer: bool) -> Operands:
    name = opcode.removeprefix("lock ")
    if not text or _TOUCHES_NOTHING.match(name):
        return Operands()
    parts = split_operands(re.sub(r"(?i)\b\w+ ptr\b|\boffset( flat:)?", "", text))
    if "%" not in text:
        parts.reverse()  # from here on, the destination is last
    bases = {_RSP: "sp", _RBP: "bp"} if has_frame_pointer else {_RSP: "sp"}
    address, places = "", []
    for part in parts:
        if re.search(r"[(\[:]", part):
            address = _address(part)
            place = None if is_atomic else in_frame(address, bases)
            places.append(place or "")  # an empty one is the operand in memory
        else:
            places.append(_register(part) or constant(part.removeprefix("$")))
    if re.fullmatch("lea[wlq]?", name):
        return Operands(results=(places[-1],), values=tuple(address.split("+")), total=address)
    if is_atomic:
        return _atomic(name, [place for place in places if place], address)
    if all(places) or address.partition("+")[0] in bases:
        address = ""
    return _ordinary(name, places, address)


def _atomic(name: str, values: list[str], address: str) -> Operands:
    is_bit_or_step = name.startswith(("bt", "inc", "dec"))
    stored = values[0] if values and not is_bit_or_step else "0x1"
    results, expected = [FLAGS], ""
    if name.startswith(("cmpxchg8b", "cmpxchg16b")):
        stored, expected = register(3, is_preserved=True), RAX
        results += [RAX, RDX]
    elif name.startswith("cmpxchg"):
        expected = RAX
        results.append(RAX)
    elif name.startswith("cmp"):  # CMPccXADD
        expected = values[-1]
        results.append(expected)
    elif name.startswith("xadd"):
        results.append(stored)
    elif name.startswith("xchg"):
        results = [stored]
    return of_atomic(results, address, stored, expected)


def _ordinary(name: str, places: list[str], address: str) -> Operands:
    """`places` has an empty string for an operand in memory."""
    values, results = places[:-1], places[-1:]
    if _ONLY_SETS_FLAGS.match(name):
        values, results = places, []
    elif re.fullmatch(r"i?(div|mul)[bwlq]?", name) and len(places) == 1:
        values, results = [*places, RAX, RDX], [RAX, RDX]
    elif re.fullmatch(r"v?p?xor\w*|sub[lq]?", name) and len(places) > 1 and len({*places}) == 1:
        return Operands(results=(places[0], FLAGS), values=("RZ",), is_move=True)
    elif name.startswith("xchg"):
        return Operands(results=tuple(places), values=tuple(reversed(places)), is_move=True)
    elif not _OVERWRITES.match(name) and len(places) < 3:
        values = places
    is_move = bool(_MOVES.fullmatch(name)) and len(places) == 2
    loads, stores = bool(address) and "" in values, bool(address) and "" in results
    is_sum = name in ("add", "addq") and all(places)
    if places and not _KEEPS_FLAGS.match(name):
        results = [*results, FLAGS]
    if _READS_FLAGS.match(name):
        values = [*values, FLAGS]
    return Operands(
        results=tuple(filter(None, results)),
        values=tuple(filter(None, values)),
        is_move=is_move and all(places),
        total="+".join(places) if is_sum else "",
        address=address,
        loads=loads and not stores,
        stores=stores,
        stored=places[0] if stores and is_move else "",
    )


def _register(text: str) -> str | None:
    """One name for a register at all of its widths."""
    name = text.strip().removeprefix("%")
    if vector := re.fullmatch(r"[xyz]mm(\d+)", name):
        return f"R{_VECTORS + int(vector[1])}"
    if numbered := re.fullmatch(r"r(\d+)[dwb]?", name):
        number = int(numbered[1])
    elif named := re.fullmatch(r"[er]?([abcd]x|[sb]p|[sd]i)l?|([abcd])[lh]", name):
        number = _NAMES.index(named[1] or f"{named[2]}x")
    else:
        return None
    return register(number, number in _PRESERVED)


def _address(text: str) -> str:
    """From `8(%rdi,%rax,4)`, `[rdi + 4*rax + 8]` or `8[rdi+rax*4]`."""
    if found := re.fullmatch(r"(.*)\((%\w+)?(?:,\s*(%\w+)(?:,\s*(\d))?)?\)", text):
        offset, base, index, scale = found.groups()
        parts = [base, index and f"{index}*{scale or 1}", offset]
    else:
        before, _, inside = text.replace(" ", "").rstrip("]").partition("[")
        parts = [*inside.replace("-", "+-").split("+"), before]
    terms = []
    for part in parts:
        if not part or part.removeprefix("%") == "rip":
            continue
        name, _, scale = re.sub(r"^(\d)\*(.*)", r"\2*\1", part).partition("*")
        term = _register(name)
        terms.append(
            f"{term}.X{scale}" if term and scale not in ("", "1") else term or constant(part)
        )
    return "+".join(terms)
