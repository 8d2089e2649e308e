"""Translates a kernel's PTX to a Python generator. What it does not know, it refuses.

A register holds an unsigned bit pattern. A thread yields before every memory access, so that
updates which are not atomic get lost.
"""

import ctypes
import math
import random
import re
import struct

import numpy as np
import ptx_text
import ptx_threads
from ptx_text import Unknown

_TYPE = re.compile(r"[subf](8|16|32|64)|pred|bf16|b?f16x2")
_ACCESS = {"global", "shared", "volatile", "relaxed", "acquire", "release", "acq_rel"}
_ACCESS |= {"gpu", "sys", "cta", "v2", "v4"}  # its memory is sequentially consistent
_ROUNDED = {"rn", "ftz"}
_COMPARE = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
# What each gives, and the modifiers that it may have.
_VALUE = {
    "add": ("{0} + {1}", _ROUNDED),
    "sub": ("{0} - {1}", _ROUNDED),
    "mul": ("{0} * {1}", {"lo", "hi", "wide", *_ROUNDED}),
    "mad": ("{0} * {1} + {2}", {"lo", "wide"}),
    "fma": ("{0} * {1} + {2}", _ROUNDED),
    "div": ("quotient({0}, {1})", set()),
    "rem": ("{0} - quotient({0}, {1}) * {1}", set()),
    "min": ("number(min, {0}, {1})", {"ftz"}),
    "max": ("number(max, {0}, {1})", {"ftz"}),
    "neg": ("-{0}", {"ftz"}),
    "abs": ("abs({0})", {"ftz"}),
    "and": ("{0} & {1}", set()),
    "or": ("{0} | {1}", set()),
    "xor": ("{0} ^ {1}", set()),
    "not": ("~{0}", set()),
    "shl": ("{0} << min({1}, 64)", set()),
    "shr": ("{0} >> {1}", set()),
    "bfi": ("{1} & ~((1 << {3}) - 1 << {2}) | ({0} & (1 << {3}) - 1) << {2}", set()),
    "cvta": ("{0}", {"to", "global", "shared"}),
}
_UPDATE = {name: _VALUE[name][0] for name in ("add", "min", "max", "and", "or", "xor")} | {
    "exch": "{1}",
    "inc": "0 if {0} >= {1} else {0} + 1",
    "dec": "{1} if {0} == 0 or {0} > {1} else {0} - 1",
    "cas": "{2} if {0} == {1} else {0}",
}
# Whole opcodes, on unsigned words.
_ON_WORDS = {
    "shf.l.wrap.b32": "({1} << 32 | {0}) << ({2} & 31) >> 32",
    "prmt.b32": "permute({1} << 32 | {0}, {2})",
    "bfe.u32": "{0} >> {1} & (1 << {2}) - 1",
    "popc.b32": "({0}).bit_count()",
    "clz.b32": "32 - ({0}).bit_length()",
    "brev.b32": "int(format({0}, '032b')[::-1], 2)",
    "bfind.shiftamt.u32": "32 - ({0}).bit_length() if {0} else -1",
}
# What a lane gets from a meeting: `met` has each lane's value, and a lane outside it gives poison.
_MEETINGS = {
    "vote.sync.ballot.b32": "sum(value << lane for lane, value in met.items())",
    "vote.sync.any.pred": "int(any(met.values()))",
    "match.any.sync.b32": "sum(1 << lane for lane, value in met.items() if value == own)",
    "match.any.sync.b64": "sum(1 << lane for lane, value in met.items() if value == own)",
    "shfl.sync.idx.b32": "met.get({0} & 31, 0xCDCDCDCD)",
}
_SPECIAL = {
    "%laneid": "r__tid_x % 32",
    "%lanemask_lt": "(1 << r__tid_x % 32) - 1",
    "%globaltimer": "(r_timer := r_timer + 100_000)",
}
_PLACE = "%ctaid.x", "%tid.x", "%nctaid.x", "%ntid.x", "%dynamic_smem_size"


def _of_f16(value):
    with np.errstate(over="ignore"):
        return int(np.float16(value).view(np.uint16))


def _of_bf16(value):
    bits = int.from_bytes(ctypes.c_float(value), "little")
    return 0x7FFF if value != value else bits + 0x7FFF + (bits >> 16 & 1) >> 16


def _permute(source, choices):
    if choices & 0x8888:
        raise Unknown("prmt that repeats a sign")
    return sum((source >> 8 * (choices >> 4 * at & 7) & 255) << 8 * at for at in range(4))


_HELPERS = {
    "quotient": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    "number": lambda pick, a, b: pick(  # a NaN loses, and -0.0 is below 0.0
        [v for v in (a, b) if v == v] or [a], key=lambda v: (v, math.copysign(1, v))
    ),
    "signed": lambda bits, width: bits - (bits >> (width - 1) << width),
    "f16": lambda bits: struct.unpack("e", bits.to_bytes(2, "little"))[0],
    "bf16": lambda bits: struct.unpack("f", (bits << 16).to_bytes(4, "little"))[0],
    "f32": lambda bits: struct.unpack("f", bits.to_bytes(4, "little"))[0],
    "f64": lambda bits: struct.unpack("d", bits.to_bytes(8, "little"))[0],
    "of_f16": _of_f16,
    "of_bf16": _of_bf16,
    "of_f32": lambda value: int.from_bytes(ctypes.c_float(value), "little"),
    "of_f64": lambda value: int.from_bytes(struct.pack("d", value), "little"),
    "permute": _permute,
    "Meeting": ptx_threads.Meeting,
    "BARRIER": ptx_threads.BARRIER,
}


def _width(kind):
    return 1 if kind == "pred" else 32 if "x2" in kind else int(kind.lstrip("subf"))


def _name(register):
    if not re.fullmatch(r"%?[A-Za-z_$][\w$.]*", register):
        raise Unknown(register)
    return "r_" + re.sub(r"\W", "_", register)


def _bits(operand, kind):
    mask = (1 << _width(kind)) - 1
    if re.match("0[fd][0-9A-F]{8}", operand):
        return str(int(operand[2:], 16))
    if re.match(r"-?\d", operand):
        return str(int(operand.rstrip("U"), 0) & mask)
    return f"(({_SPECIAL.get(operand) or _name(operand)}) & {mask})"


def _number(bits, kind):
    if "f" in kind:
        return f"{kind}({bits})"
    return f"signed({bits}, {_width(kind)})" if kind[0] == "s" else bits


def _read(operand, kind):
    """A Python expression for the operand's value as `kind`."""
    return _number(_bits(operand, kind), kind)


def _pack(value, kind):
    return f"of_{kind}({value})" if "f" in kind else f"int({value}) & {(1 << _width(kind)) - 1}"


def _filled(template, values):
    if max(map(int, re.findall(r"\{(\d)\}", template))) != len(values) - 1:
        raise Unknown(f"{len(values)} operands for {template}")
    return template.format(*values)


def _computed(template, kind, operands):
    """The bits of the result. A pair is worked out half by half."""
    if "x2" not in kind:
        return _pack(_filled(template, [_read(operand, kind) for operand in operands]), kind)
    lane = kind.removesuffix("x2")
    low, high = (
        _pack(_filled(template, [f"{lane}({_bits(o, kind)} {part})" for o in operands]), lane)
        for part in ("& 0xFFFF", ">> 16")
    )
    return f"{low} | {high} << 16"


def _members(operand):
    return operand.strip("{}").split(",")


def _only(modifiers, allowed):
    if modifiers - allowed:
        raise Unknown(".".join(modifiers - allowed))


def _extended(bits, kind):
    """A signed load fills a wider register with its sign."""
    return f"{_number(bits, kind)} % 2**64" if kind[0] == "s" else bits


def _access(op, modifiers, kind, operands):
    target, place, *values = operands if op in ("ld", "atom") else (None, *operands)
    base, _, offset = place.removeprefix("[").removesuffix("]").partition("+")
    if op == "ld" and modifiers - {"v2", "v4"} == {"param"}:
        places = (8 * int(offset or 0) + at * _width(kind) for at in range(4))
        return [
            f"{_name(member)} = {_extended(f'({_name(base)} >> {at}) % 2**{_width(kind)}', kind)}"
            for member, at in zip(_members(target), places, strict=False)
        ]
    updates = modifiers & _UPDATE.keys() if op in ("atom", "red") else set()
    _only(modifiers - updates, _ACCESS | ({"noftz"} if updates else {"nc", "ca", "cg"}))
    size, space = _width(kind) // 8, "(shared if at < 1 << 16 else memory)"  # a generic address
    space = "shared" if "shared" in modifiers else "memory" if "global" in modifiers else space
    members = _members(target or values[0])
    lines = [f"at = {_name(base)} + {offset or 0}"]
    lines.append(f"assert at % {size * len(members)} == 0, 'misaligned'")
    for index, member in enumerate(members):
        lines += ["yield"] if updates or not index else []  # a vector is atomic by element
        lines.append(f"cell = {space}(at + {index * size}, {size})")
        lines.append("r_old = int.from_bytes(cell, 'little')")
        if op == "st":
            lines.append(f"cell[:] = ({_bits(member, kind)}).to_bytes({size}, 'little')")
        elif op != "ld":
            (update,) = updates
            given = [_members(value)[index] for value in values]
            new = _computed(_UPDATE[update], kind, ["old", *given])
            lines.append(f"cell[:] = ({new}).to_bytes({size}, 'little')")
        if target:
            lines.append(f"{_name(member)} = {_extended('r_old', kind)}")
    return lines


def _compare(modifiers, kind, operands):
    (test,) = modifiers - {"ftz"}
    a, b = (_read(operand, kind) for operand in operands)
    unordered = f"{a} != {a} or {b} != {b}"
    if test in ("nan", "num"):
        return unordered if test == "nan" else f"not ({unordered})"
    plain = f"{a} {_COMPARE[test.removesuffix('u')]} {b}"
    if "f" not in kind:
        return plain
    return f"{unordered} or {plain}" if test[2:] == "u" else f"not ({unordered}) and {plain}"


def _move(kind, target, source):
    half = _width(kind) // 2
    if "{" in target:
        low, high = map(_name, _members(target))
        return f"{high}, {low} = divmod({_bits(source, kind)}, {1 << half})"
    if "{" in source:
        low, high = (_bits(member, f"b{half}") for member in _members(source))
        return f"{_name(target)} = {low} | {high} << {half}"
    return f"{_name(target)} = {_bits(source, kind)}"


def _meeting(opcode, target, value, *more):
    *others, mask = (_bits(operand, "b32") for operand in more)
    target, _, in_range = target.partition("|")
    lines = [f"own = {_bits(value, 'b64')}", f"met = yield Meeting({opcode!r}, {mask}, own)"]
    lines += [f"assert {clamp} == 31, 'a shuffle in part of a warp'" for clamp in others[1:]]
    lines += [f"{_name(in_range)} = 1"] if in_range else []
    return [*lines, f"{_name(target)} = {_MEETINGS[opcode].format(*others)}"]


def _translate(opcode, operands, labels):
    op, *words = opcode.split(".")
    kinds = [word for word in words if _TYPE.fullmatch(word)]
    modifiers = set(words) - set(kinds)
    if opcode in _MEETINGS:
        return _meeting(opcode, *operands)
    if opcode in _ON_WORDS:
        value = _filled(_ON_WORDS[opcode], [_bits(operand, "b32") for operand in operands[1:]])
        return [f"{_name(operands[0])} = {_pack(value, 'b32')}"]
    if opcode in ("bra", "bra.uni"):
        return [f"block = {labels[operands[0]]}", "continue"]
    if opcode in ("ret", "exit"):
        return ["return executed"]
    if re.fullmatch(
        r"fence\.(sc|acq_rel|acquire|release)\.(cta|gpu|sys)|membar\.(cta|gl|sys)", opcode
    ):
        return ["yield"]
    if opcode in ("bar.sync", "barrier.sync", "barrier.sync.aligned") and operands == ["0"]:
        return ["yield BARRIER"]
    if opcode == "bar.warp.sync":
        return [f"yield Meeting({opcode!r}, {_bits(*operands, 'b32')}, 0)"]
    kind = kinds[-1]
    if op in ("ld", "st", "atom", "red"):
        return _access(op, modifiers, kind, operands)
    if opcode == f"mov.{kind}":
        return [_move(kind, *operands)]
    target, *given = operands
    if op == "setp":
        return [f"{_name(target)} = int({_compare(modifiers, kind, given)})"]
    if opcode == f"selp.{kind}":
        yes, no, test = (_bits(operand, kind) for operand in given)
        return [f"{_name(target)} = {yes} if {test} else {no}"]
    if op == "cvt":
        _only(modifiers, _ROUNDED if "f" in kinds[0] else {"rzi", "ftz"})
        return [f"{_name(target)} = {_pack(_read(*given, kind), kinds[0])}"]
    template, allowed = _VALUE[op]
    _only(modifiers, allowed)
    if "x2" in kind:
        return [f"{_name(target)} = {_computed(template, kind, given)}"]
    result = kind[0] + str(2 * _width(kind)) if "wide" in modifiers else kind
    takes = (kind, "u32") if op in ("shl", "shr") else (kind, kind, result, kind)
    value = _filled(template, [*map(_read, given, takes)])
    value = f"({value}) >> {_width(kind)}" if "hi" in modifiers else value
    return [f"{_name(target)} = {_pack(value, result)}"]


class Kernel:
    def __init__(self, ptx, name):
        self._entry = entry = ptx_text.read(ptx, name)
        self.name, self.parameters, self._draw = name, entry.parameters, random.Random(0).random
        # One `if` for each labelled block; control falls from one into the next.
        labels = {label: at for at, label in enumerate(entry.body, 1) if isinstance(label, str)}
        names = ", ".join(map(_name, [*_PLACE, *self.parameters]))
        lines = [f"def thread(memory, shared, {names}):", " block = executed = r_timer = 0"]
        lines += [f" {_name(name)} = 0" for name in entry.shared_names]
        lines += [" while True:", "  if block <= 0:"]
        for statement in entry.body:
            if isinstance(statement, str):
                lines += ["   pass", f"  if block <= {labels[statement]}:"]
                continue
            guard, negated, opcode, operands = statement
            lines += [
                "   executed += 1",
                f"   if {'not ' * negated}{_name(guard) if guard else 1}:",
            ]
            try:
                lines += [f"    {line}" for line in _translate(opcode, operands, labels)]
            except (LookupError, ValueError, TypeError, Unknown) as error:
                raise Unknown(f"{opcode} {', '.join(operands)}") from error
        lines += ["   pass", "  return executed", " yield"]
        namespace = dict(_HELPERS)
        exec("\n".join(lines), namespace)
        self._thread = namespace["thread"]
        if unset := [name for name in self._thread.__code__.co_names if name.startswith("r_")]:
            raise Unknown(f"nothing sets {unset[0]}")

    def run(self, blocks, threads, shared_bytes, arguments, memory):
        """Returns how many instructions were executed."""
        if self._entry.threads not in (None, threads):
            raise ValueError(f"{self.name} needs {self._entry.threads} threads, not {threads}")
        grid = []
        for block in range(blocks):
            shared = ptx_threads.shared_memory(shared_bytes)
            place = ((block, thread, blocks, threads, shared_bytes) for thread in range(threads))
            grid.append([self._thread(memory, shared, *ids, *arguments) for ids in place])
        return ptx_threads.run(grid, self._draw)
