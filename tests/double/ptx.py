"""Runs PTX by translating each kernel to a Python generator. What it does not know, it refuses.

A register holds an unsigned bit pattern. A thread yields before every memory access, and the next
thread to run is drawn at random, so that updates which are not atomic get lost.
"""

import ctypes
import math
import random
import re
import struct

MAX_SWITCHES = 20_000_000  # past this, a kernel is taken never to return
_TYPE = re.compile(r"[subf](8|16|32|64)|pred")
_HARMLESS = {
    *("global", "shared", "param", "to", "volatile", "relaxed", "gpu", "sys", "cta", "nc", "ca"),
    *("cg", "uni", "sync", "aligned", "ftz", "rn", "rzi", "lo", "hi", "wide", "v2", "v4"),
    *("acquire", "release", "acq_rel", "sc"),  # its memory is sequentially consistent
}
_COMPARE = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_VALUE = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "mad": "{0} * {1} + {2}",
    "fma": "{0} * {1} + {2}",
    "div": "quotient({0}, {1})",
    "rem": "{0} - quotient({0}, {1}) * {1}",
    "min": "number(min, {0}, {1})",
    "max": "number(max, {0}, {1})",
    "neg": "-{0}",
    "abs": "abs({0})",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "~{0}",
    "shl": "{0} << {1}",
    "shr": "{0} >> {1}",
    "bfi": "{1} & ~((1 << {3}) - 1 << {2}) | ({0} & (1 << {3}) - 1) << {2}",
    "cvta": "{0}",
    "exch": "{1}",
    "inc": "0 if {0} >= {1} else {0} + 1",
    "dec": "{1} if {0} == 0 or {0} > {1} else {0} - 1",
    "cas": "{2} if {0} == {1} else {0}",
}
_HELPERS = {
    "quotient": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    "number": lambda pick, a, b: pick(  # a NaN loses, and -0.0 is below 0.0
        [v for v in (a, b) if v == v] or [a], key=lambda v: (v, math.copysign(1, v))
    ),
    "signed": lambda bits, width: bits - (bits >> (width - 1) << width),
    "f32": lambda bits: struct.unpack("f", bits.to_bytes(4, "little"))[0],
    "f64": lambda bits: struct.unpack("d", bits.to_bytes(8, "little"))[0],
    "of_f32": lambda value: int.from_bytes(ctypes.c_float(value), "little"),
    "of_f64": lambda value: int.from_bytes(struct.pack("d", value), "little"),
}


def _width(kind):
    return 1 if kind == "pred" else int(kind[1:])


def _name(register):
    return "r_" + re.sub(r"\W", "_", register)


def _bits(operand, kind):
    mask = (1 << _width(kind)) - 1
    if re.match("0[fd][0-9A-F]{8}", operand):
        return str(int(operand[2:], 16))
    if re.match(r"-?\d", operand):
        return str(int(operand.rstrip("U"), 0) & mask)
    if operand == "%globaltimer":
        return "(r_timer := r_timer + 100_000)"
    return f"({_name(operand)} & {mask})"


def _read(operand, kind):
    """A Python expression for the operand's value as `kind`."""
    bits = _bits(operand, kind)
    return {"f": f"{kind}({bits})", "s": f"signed({bits}, {_width(kind)})"}.get(kind[0], bits)


def _pack(value, kind):
    return f"of_{kind}({value})" if kind[0] == "f" else f"int({value}) & {(1 << _width(kind)) - 1}"


def _members(operand):
    return [member.strip() for member in operand.strip("{}").split(",")]


def _access(op, modifiers, kind, operands):
    target, place, values = (
        (operands[0], operands[1], operands[2:])
        if op in ("ld", "atom")
        else (None, operands[0], operands[1:])
    )
    base, _, offset = place.strip("[]").partition("+")
    if "param" in modifiers:
        return [f"{_name(target)} = {_name(base)}"]
    size, space = _width(kind) // 8, "(shared if at < 1 << 16 else memory)"  # a generic address
    space = "shared" if "shared" in modifiers else "memory" if "global" in modifiers else space
    members = _members(target or values[0])
    lines = ["yield", f"at = {_name(base)} + {offset or 0}"]
    lines.append(f"assert at % {size * len(members)} == 0, 'misaligned'")
    for index, member in enumerate(members):
        lines.append(f"cell = {space}(at + {index * size}, {size})")
        lines.append("r_old = int.from_bytes(cell, 'little')")
        if op == "st":
            lines.append(f"cell[:] = ({_bits(member, kind)}).to_bytes({size}, 'little')")
        elif op != "ld":
            (update,) = modifiers & _VALUE.keys()
            new = _VALUE[update].format(*(_read(value, kind) for value in ["old", *values]))
            lines.append(f"cell[:] = ({_pack(new, kind)}).to_bytes({size}, 'little')")
        if target:
            lines.append(f"{_name(member)} = r_old")
    return lines


def _compare(modifiers, kind, operands):
    (test,) = modifiers - _HARMLESS
    a, b = (_read(operand, kind) for operand in operands[1:])
    unordered = f"{a} != {a} or {b} != {b}"
    if test in ("nan", "num"):
        return unordered if test == "nan" else f"not ({unordered})"
    plain = f"{a} {_COMPARE[test[:2]]} {b}"
    if kind[0] != "f":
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


def _translate(opcode, operands, labels):
    op, *words = opcode.split(".")
    kinds = [word for word in words if _TYPE.fullmatch(word)]
    modifiers = set(words) - set(kinds)
    if opcode == "shf.l.wrap.b32":
        low, high, by = (_bits(operand, "b32") for operand in operands[1:])
        return [f"{_name(operands[0])} = ({high} << 32 | {low}) << ({by} & 31) >> 32 & 0xFFFFFFFF"]
    if op not in ("setp", "atom", "red") and modifiers - _HARMLESS:
        raise NotImplementedError(opcode)
    if op == "bra":
        return [f"block = {labels[operands[0]]}", "continue"]
    if op in ("ret", "exit"):
        return ["return executed"]
    if op in ("fence", "membar"):
        return ["yield"]
    if op in ("bar", "barrier"):
        return ["yield 'barrier'"]
    kind, target = kinds[-1], _name(operands[0])
    if op in ("ld", "st", "atom", "red"):
        return _access(op, modifiers, kind, operands)
    if op == "mov":
        return [_move(kind, *operands)]
    if op == "setp":
        return [f"{target} = int({_compare(modifiers, kind, operands)})"]
    if op == "selp":
        yes, no = (_bits(operand, kind) for operand in operands[1:3])
        return [f"{target} = {yes} if {_name(operands[3])} else {no}"]
    if op == "cvt":
        return [f"{target} = {_pack(_read(operands[1], kind), kinds[0])}"]
    result = kind[0] + str(2 * _width(kind)) if "wide" in modifiers else kind
    takes = (kind, "u32") if op in ("shl", "shr") else (kind, kind, result, kind)
    value = _VALUE[op].format(*map(_read, operands[1:], takes))
    value = f"({value}) >> {_width(kind)}" if "hi" in modifiers else value
    return [f"{target} = {_pack(value, result)}"]


class Kernel:
    def __init__(self, ptx, name):
        ptx = re.sub(r"//.*", "", ptx)
        (entry,) = (part for part in ptx.split(".entry ") if re.match(rf"{name}\s*\(", part))
        head, _, body = entry.partition("{")
        self.name, self._draw = name, random.Random(0).random
        found = re.findall(r"\.param \.[a-z](\d+) (?:\.ptr .*? )?(\w+)", head)
        self.parameters = {parameter: int(width) // 8 for width, parameter in found}
        self._shared_names = re.findall(r"\.extern \.shared .*? (\w+)\[", ptx)
        self._thread = self._compile(body)

    def _compile(self, body):
        """One `if` for each labelled block; control falls from one into the next."""
        body = re.split(r"^\.", body, flags=re.M)[0]  # up to the next declaration
        pieces = re.findall(r"[\s{}]*(?:([\w$]+:)(?!:)|(\.loc .*|[^;]+);?)", body)
        statements = [(label, text) for label, text in pieces if label or re.match("[@a-z]", text)]
        labels = {label[:-1]: at for at, (label, _) in enumerate(statements, 1) if label}
        names = ", ".join(
            map(
                _name,
                [
                    "%ctaid.x",
                    "%tid.x",
                    "%nctaid.x",
                    "%ntid.x",
                    "%dynamic_smem_size",
                    *self.parameters,
                ],
            )
        )
        lines = [f"def thread(memory, shared, {names}):", " block = executed = r_timer = 0"]
        lines += [f" {_name(name)} = 0" for name in self._shared_names]
        lines += [" while True:", "  if block <= 0:"]
        for label, statement in statements:
            if label:
                lines += ["   pass", f"  if block <= {labels[label[:-1]]}:"]
                continue
            negated, guard, opcode, rest = re.fullmatch(
                r"(?:@(!?)(%?\w+)\s+)?([\w.]+)\s*(.*)", statement, re.S
            ).groups()
            operands = [operand.strip() for operand in re.findall(r"\s*\{.*?\}|[^,]+", rest)]
            lines.append("   executed += 1")
            lines.append(f"   if {'not ' if negated else ''}{_name(guard) if guard else True}:")
            lines += [f"    {line}" for line in _translate(opcode, operands, labels)]
        lines += ["   pass", "  return executed", " yield"]
        namespace = dict(_HELPERS)
        exec("\n".join(lines), namespace)
        return namespace["thread"]

    def run(self, blocks, threads, shared_bytes, arguments, memory):
        """Returns how many instructions were executed."""
        ready = []
        for block in range(blocks):
            shared = _shared_memory(shared_bytes)
            place = ((block, thread, blocks, threads, shared_bytes) for thread in range(threads))
            ready += [(block, self._thread(memory, shared, *ids, *arguments)) for ids in place]
        alive, waiting = [threads] * blocks, [[] for _ in range(blocks)]
        draw, executed = self._draw, 0
        for _ in range(MAX_SWITCHES):
            if not ready:
                return executed
            at = int(draw() * len(ready))
            block, thread = ready[at]
            try:
                if next(thread) != "barrier":
                    continue
                waiting[block].append(ready[at])
            except StopIteration as end:
                executed += end.value
                alive[block] -= 1
            ready[at] = ready[-1]
            ready.pop()
            if len(waiting[block]) == alive[block]:
                ready += waiting[block]
                waiting[block] = []
        raise TimeoutError("the kernel does not return")


def _shared_memory(size):
    cells = memoryview(bytearray(b"\xcd" * size))

    def shared(address, width):
        address &= 0xFFFF_FFFF
        if address + width > size:
            raise MemoryError(f"shared address {address} is out of bounds")
        return cells[address : address + width]

    return shared
