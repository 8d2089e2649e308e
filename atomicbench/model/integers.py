"""PTX's integer instructions that are more than one Python expression."""


def signed(bits: int, width: int) -> int:
    return bits - (bits >> width - 1 << width)


def quotient(a: int, b: int) -> int:
    """It rounds towards zero. Dividing by zero gives an unspecified value and is no fault."""
    if b == 0:
        return -1
    return abs(a) // abs(b) if (a < 0) == (b < 0) else -(abs(a) // abs(b))


def permute(a: int, b: int, choices: int) -> int:
    """`prmt`: each of four digits picks one of the eight bytes, or that byte's sign."""
    result = 0
    for at in range(4):
        choice = choices >> 4 * at
        byte = (b << 32 | a) >> 8 * (choice & 7) & 0xFF
        if choice & 8:
            byte = 0xFF if byte & 0x80 else 0
        result |= byte << 8 * at
    return result


# For each mode of `prmt`, the choices that its last operand's two low bits stand for.
PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def parts_of(word: int, width: int, is_signed: bool) -> list[int]:
    """The numbers of this width that are packed in a word, from the lowest."""
    parts = [word >> at & (1 << width) - 1 for at in range(0, 32, width)]
    return [signed(part, width) for part in parts] if is_signed else parts


def extract(a: int, start: int, length: int) -> int:
    """`bfe`. A signed `a` is given as a negative number, so that its sign fills in from above."""
    return a >> (start & 0xFF) & (1 << (length & 0xFF)) - 1


def extract_signed(a: int, start: int, length: int) -> int:
    field, length = extract(a, start, length), length & 0xFF
    return signed(field, length) if length else 0


def insert(field: int, into: int, start: int, length: int) -> int:
    """`bfi`."""
    mask = (1 << (length & 0xFF)) - 1 << (start & 0xFF)
    return into & ~mask | field << (start & 0xFF) & mask


def reverse(a: int, width: int) -> int:
    return int(f"{a:0{width}b}"[::-1], 2)


def find_top_bit(a: int, width: int, as_shift: bool) -> int:
    """`bfind`: the highest bit that is not a copy of the sign, or -1."""
    position = (~a if a < 0 else a).bit_length() - 1
    return width - 1 - position if as_shift and position >= 0 else position


def find_nth_bit(mask: int, base: int, offset: int) -> int:
    """`fns`: the place of the set bit that is `offset` on from `base`, or -1."""
    if offset == 0:
        return base if mask >> base & 1 else -1
    places = range(base, 32) if offset > 0 else range(min(base, 31), -1, -1)
    found = [place for place in places if mask >> place & 1]
    return found[abs(offset) - 1] if len(found) >= abs(offset) else -1


def look_up(a: int, b: int, c: int, table: int) -> int:
    """`lop3`: any function of three bits, given as its truth table."""
    result = 0
    for row in range(8):
        if table >> row & 1:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result
