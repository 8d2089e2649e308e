"""Where each kind of memory lies in the generic address space, and where each variable lies."""

import re
import struct

from atomicbench.errors import Unknown
from atomicbench.model.events import UNDEFINED, Access, Fault
from atomicbench.model.floats import FORMATS
from atomicbench.model.ptx_text import Scope, Variable, width_of
from atomicbench.units import ceil_div

# Each is a window of 2^32 bytes. Everything outside the first two is global memory.
SHARED, LOCAL, VARIABLES = 0x10 << 32, 0x11 << 32, 0x12 << 32
WINDOW = ~0xFFFF_FFFF  # the bits of an address that say which window it is in
STATIC_SHARED, DYNAMIC_SHARED = 0x400, 0x10_0000  # where they start in their window
RESERVED_SHARED = "reserved shared memory"  # the name of a variable that no kernel declares
_GAP = 256  # between variables, so that reaching past one is a fault
# nvcc puts hashes of the whole file into the names of static variables.
_FILE_HASH = re.compile(r"_[0-9a-f]{8}(_\d+_\w+?_cu_)([0-9a-f]{8})?")
_INTEGER = re.compile(r"(-?)(0[xX][0-9a-fA-F]+|0[bB][01]+|0[0-7]*|[1-9]\d*)U?")
_POINTER = re.compile(r"(?:generic\()?([A-Za-z_$][\w$]*)\)?(?:\+(\d+))?")


def literal(text: str, type_name: str) -> int | None:
    """The bits of a number as PTX writes it, or None if the text is something else."""
    form = FORMATS.get(type_name)
    if integer := _INTEGER.fullmatch(text):
        is_octal = integer[2].isdigit() and integer[2].startswith("0")
        number = int(integer[1] + integer[2], 8 if is_octal else 0)
        if type_name == "pred":
            return int(number != 0)
        return form.bits(float(number)) if form else number % (1 << width_of(type_name))
    if re.fullmatch("0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", text):
        bits, written = int(text[2:], 16), FORMATS["f32" if len(text) == 10 else "f64"]
        return form.bits(written.number(bits)) if form and form != written else bits
    if form and re.fullmatch(r"-?\d+\.\d*(e[-+]?\d+)?", text):
        return form.bits(float(text))
    return None


def undefined_bytes(size: int) -> bytes:
    return struct.pack("B", UNDEFINED & 0xFF) * size


class Layout:
    """The variables of some modules. Those with one name are one variable, as after linking."""

    def __init__(self) -> None:
        self.contents: dict[int, bytes] = {}  # each variable's first value, by generic address
        self.names: dict[int, str] = {}
        self._addresses: dict[object, int] = {}
        self._free = {"shared": SHARED + STATIC_SHARED, "global": VARIABLES}

    def address_of(self, variable: Variable, scope: Scope) -> int:
        """Its generic address. `scope` has the variables that its first value may point to."""
        if variable.count is None:
            return SHARED + DYNAMIC_SHARED
        name = _FILE_HASH.sub(r"\1", variable.name)
        key = name, variable.space, variable.width, _FILE_HASH.sub(r"\1", str(variable.initial))
        if key not in self._addresses:
            space = "shared" if variable.space == "shared" else "global"
            size = ceil_div(variable.width, 32) * 4
            align = max(_GAP, variable.align)
            address = self._addresses[key] = ceil_div(self._free[space], align) * align
            self._free[space] = address + size + _GAP
            self.names[address] = variable.name
            if space == "shared":
                self.contents[address] = undefined_bytes(size)
            else:
                self.contents[address] = self._first_value(variable, scope).ljust(size, b"\0")
        return self._addresses[key]

    def grid_workspace(self) -> int:
        """The two words that the driver gives a cooperative launch, for the grid's barrier."""
        return self.address_of(Variable("the grid's barrier", "global", "u32", 2), Scope())

    def reserved_shared(self) -> int:
        """The shared memory that the driver gives each block, for tiles of several warps."""
        return self.address_of(Variable(RESERVED_SHARED, "shared", "u32", 256), Scope())

    def _first_value(self, variable: Variable, scope: Scope) -> bytes:
        parts = []
        for text in variable.initial:
            bits = literal(text, variable.type)
            if bits is None:
                pointer = _POINTER.fullmatch(text)
                target = scope.variable(pointer[1]) if pointer else None
                if not (pointer and target):
                    raise Unknown(f"{text} as the first value of {variable.name}")
                bits = self.address_of(target, scope) + int(pointer[2] or 0)
            parts.append(bits.to_bytes(width_of(variable.type) // 8, "little"))
        return b"".join(parts)


def require_legal(access: Access, address: int) -> None:
    """Raises `Fault` unless the address suits the instruction. Its bounds are checked elsewhere."""
    if address % (size := access.whole_size or access.size):
        raise Fault(f"{access.opcode} is misaligned: its address is no multiple of {size}")
    window = address & WINDOW
    if window not in (SHARED, LOCAL):
        return
    if access.space == "global":
        raise Fault(f"{access.opcode} was given an address that is not in global memory")
    if access.reads and access.write and window == LOCAL:
        raise Fault(f"{access.opcode} is an atomic on local memory, which has none")
    if access.reads and access.write and access.is_vector:
        raise Fault(f"{access.opcode} is a vector atomic on shared memory, which has none")
