"""The edits that mutation testing makes to a backend's text, and why some change nothing."""

import re
from collections.abc import Callable
from typing import NamedTuple

from atomicbench.workload.elements import ELEMENTS

NARROW = ("int8", "uint8", "int16", "uint16")
INTEGERS = ("int32", "uint32", "int64", "uint64")
# The types that come back unchanged from each cast.
LOSSLESS = {
    "float": ("float32",),
    "double": ("int32", "uint32", "float32", "float64"),
    "int": ("int32", "uint32"),
    "short": (),
    "long long": INTEGERS,
}
# The types whose order each cast keeps.
ORDERED = LOSSLESS | {"int": ("int32",), "long long": INTEGERS[:3]}
ORDERED["unsigned long long"] = ("uint32", "uint64")
PRELUDE = """
template <class T> T reload(T* slot) { return *static_cast<volatile T*>(slot); }
template <class T> T racy_swap(T* slot, T value) {
  T old = reload(slot);
  return *(volatile T*)slot = value, old;
}
template <bool is_wide> struct Piece { using type = volatile short; };
template <> struct Piece<false> { using type = volatile char; };
template <class T> void copy_in_pieces(T* target, T* source) {
  using P = typename Piece<(sizeof(T) > 2)>::type;
  for (unsigned i = 0; i < sizeof(T) / sizeof(P); ++i) ((P*)target)[i] = ((P*)source)[i];
}
template <class T> T torn_load(T* slot) {
  T found;
  return copy_in_pieces(&found, slot), found;
}
template <class T> void torn_store(T* slot, T value) { copy_in_pieces(slot, &value); }
template <class T, class Next> T racy(T* slot, Next next) {
  T old = reload(slot);
  return *(volatile T*)slot = next(old), old;
}
template <class T> bool racy_cas(T* slot, T* old, T value, ...) {
  T seen = reload(slot);
  if (__builtin_memcmp(&seen, old, sizeof seen)) return *old = seen, false;
  return *(volatile T*)slot = value, true;
}
"""


# From an operation and a type to the reason why an edit changes nothing for them, or else "".
Harmless = Callable[[str, str], str]


def _never(op: str, element: str) -> str:
    return ""


class Edit(NamedTuple):
    kind: str
    pattern: str
    replacement: str
    harmless: Harmless = _never


def _when(types: tuple[str, ...], reason: str) -> Harmless:
    return lambda op, element: reason if element in types else ""


def _when_integer(reason: str) -> Harmless:
    return _when(INTEGERS + NARROW, reason)


def _signed_max(op: str, element: str) -> str:
    is_signed = element in NARROW or element.startswith("int")  # C++ makes an int of a narrow one
    return "an int cannot overflow, so it is >=" if op == "max" and is_signed else ""


def _float_sum(op: str, element: str) -> str:
    is_float_sum = op in ("add", "sub") and ELEMENTS[element].is_float
    return "floats return before the edited line" if is_float_sum else ""


def _another_load(op: str, element: str) -> str:
    return "one whole load is as good as another" if op == "load" else ""


def _always_wanted(op: str, element: str) -> str:
    return "a sum or a product is always wanted" if op in ("add", "mul") else ""


def _unsigned_choice(op: str, element: str) -> str:
    fits = op in ("max", "cas") and element.startswith("uint")
    return "an unsigned slot or operand has no bits beyond its own" if fits else ""


_TIE = _when(tuple(ELEMENTS), "it differs only for equal values, NaN or the two zeros")
_ONE_BYTE = _when(("int8", "uint8"), "one byte cannot tear")
_COMPARISON = r"value ([<>]) old"
_OPERAND = r"(?<=[(, ])(value|expected|desired|limit)(?=[,;)])(?<!T limit)(?<!T value)"
_OPERAND += r"(?<!T expected)(?<!T desired)"
_RETURN = r"(?<=\n  )( *)return ((?!\S*update|builtin::improve)[^;\n]+);"


def _width_edits(keeps_order_of: dict[str, tuple[str, ...]]) -> list[Edit]:
    """Comparisons that are made in another C type."""
    return [
        Edit("widths", _COMPARISON, rf"({c})value \1 ({c})old", _when(kept, "the cast keeps order"))
        for c, kept in keeps_order_of.items()
    ]


def _cast_edits(loses_nothing_of: dict[str, tuple[str, ...]]) -> list[Edit]:
    """Operands and returned values that pass through another C type."""
    edits = []
    for c, kept in loses_nothing_of.items():
        harmless = _when(kept, "the cast loses nothing")
        edits.append(Edit("casts", _OPERAND, rf"T(({c})\1)", harmless))
        edits.append(Edit("casts", _RETURN, rf"\1return T(({c})(\2));", harmless))
    return edits


CXX_EDITS = [
    Edit("comparisons", _COMPARISON, r"value \1= old", _TIE),
    Edit("comparisons", _COMPARISON, r"!(old \1= value)", _TIE),
    *(Edit("comparisons", _COMPARISON, f"value {sign} old") for sign in ("!=", "==")),
    Edit("comparisons", _COMPARISON, r"old \1 value"),
    Edit("comparisons", _COMPARISON, r"value + 1 \1 old", _signed_max),
    Edit("comparisons", _COMPARISON, r"value \1 old && value != 0"),
    Edit("comparisons", _COMPARISON, r"value \1 old && old != T(-1)"),
    Edit("comparisons", _COMPARISON, r"value * value \1 old * old"),
    *_width_edits(ORDERED),
    *_cast_edits(LOSSLESS),
    Edit("returned values", _RETURN, r"\1return \2, T(0);"),
    Edit("returned values", _RETURN, r"\1return \2 + T(1);"),
    Edit("returned values", _RETURN, r"\1return \2, reload(slot);", _another_load),
    Edit(
        "returned values",
        r"(atomic_\w+\(T\* slot.*\{\n)((?:.+\n)*?.*)return ([^\n]+);\n\}",
        r"\1const T first = reload(slot);\n\2return \3, first;\n}",
        lambda op, element: _float_sum(op, element) or _another_load(op, element),
    ),
    Edit("retries", r"while (?=\(.*(&&|\n))", "if "),
    *(
        Edit(
            "retries",
            r"while \((wanted|value [<>])((?:.|\n)*?)\) \{\}",
            rf"for (int i = 0; i < {tries} && \1\2; ++i) {{}}",
        )
        for tries in (2, 3)
    ),
    Edit(
        "retries", r"(while \((?:wanted|value [<>])(?:.|\n)*?\)) \{\}", r"\1 { old = {}; break; }"
    ),
    Edit("retries", r"while \((value [<>] old) && (.*)\) \{\}", r"if (\1) while (\2) {}"),
    Edit(
        "retries",
        r"while \((wanted\(.*\)) &&\n((?:.|\n)*?)\) \{\}",
        r"if (\1) while (\2) {}",
        _always_wanted,
    ),
    Edit("retries", r"__atomic_compare_exchange_n", "racy_cas"),
    Edit(
        "retries",
        r"!ref.compare_exchange_weak\(old, value, [\w:]+\)",
        "!racy_cas(slot, &old, value)",
    ),
    Edit(
        "retries",
        r"std::atomic_ref<T>\(\*slot\).exchange\(value, [\w:]+\)",
        "racy_swap(slot, value)",
    ),
    Edit("retries", r"__atomic_exchange_n(\(.*), order\)", r"racy_swap\1)"),
    *(
        Edit("wrap rules", before, after)
        for before, afters in {
            "old >= limit": (
                "old > limit",
                "old == limit",
                "old + 1 >= limit",
                "int(old) >= int(limit)",
            ),
            r"old == 0 \|\| old > limit": (
                "old == 0",
                "old > limit",
                "old == 0 || old >= limit",
                "old >= limit",
            ),
            r"\? limit :": ("? T(0) :", "? T(limit - 1) :"),
            r"\? T\(0\) :": ("? T(1) :", "? limit :"),
        }.items()
        for after in afters
    ),
    Edit(
        "tearing",
        r"__atomic_load_n\(as_bits\(slot\), order\)",
        "torn_load(as_bits(slot))",
        _ONE_BYTE,
    ),
    Edit("tearing", r"__atomic_store_n(\(.*), order\)", r"torn_store\1)", _ONE_BYTE),
    *(
        edit
        for name, sign in (("and", "&"), ("or", "|"), ("xor", "^"))
        for call in [rf"__atomic_fetch_{name}\(.*\)"]
        for edit in (
            Edit("returned values", f"__atomic_fetch_{name}", f"__atomic_{name}_fetch"),
            Edit("retries", call, f"racy(slot, [=](T old) {{ return old {sign} value; }})"),
            Edit("comparisons", f"fetch_{name}", "fetch_or" if name == "xor" else "fetch_xor"),
        )
    ),
]
NUMBA_EDITS = [
    Edit("comparisons", r'"(min|max)", "u\1"', r'"u\1", "u\1"'),
    Edit("comparisons", r'"(min|max)", "u\1"', r'"\1", "\1"'),
    *(
        Edit("comparisons", rf'"(\w?){a}"(?!:|\)\n)', rf'"\1{b}"')
        for a, b in (("min", "max"), ("max", "min"))
    ),
    Edit("comparisons", r'(?<=: \()"(add|sub|xchg|and|or)", "\1"', '"xor", "xor"'),
    Edit("returned values", r"return (builder.atomic_rmw.*)", r"return (\1, operand)[1]"),
    Edit(
        "returned values",
        r"return (builder.atomic_rmw.*)",
        r"return (\1, builder.load_atomic(slot, RELAXED, dtype.bitwidth // 8))[1]",
    ),
    Edit("returned values", r"(found = builder.extract_value.*)", r"\1; found = words[0]"),
    Edit("returned values", r"(found = builder.extract_value.*)", r"\1; found = words[1]"),
    Edit("comparisons", r"words\[0\], words\[1\]", "words[1], words[0]"),
    Edit("wrap rules", r'icmp_unsigned\("<"', 'icmp_signed("<"'),
    Edit("wrap rules", r'"<", old', '"<=", old'),
    Edit(
        "products", r"builder.fmul if (.*) else builder.mul", r"builder.fadd if \1 else builder.add"
    ),
]
NARROW_EDITS = [
    *(edit for edit in CXX_EDITS if edit.kind not in ("widths", "casts")),
    *_width_edits({"signed char": ("int8",), "unsigned short": ("uint8", "uint16")}),
    *_cast_edits({"unsigned char": ("int8", "uint8")}),
]
MUL_EDITS = [
    Edit("products", re.escape("Product(old) * Product(value)"), replacement, harmless)
    for replacement, harmless in (
        ("Product(old) + Product(value)", _never),
        ("Product(old) * Product(old)", _never),
        ("float(old) * float(value)", _when(("float32", "int8", "uint8"), "the product is exact")),
        ("old == 0 ? old : Product(old) * Product(value)", _when_integer("0 times any is 0")),
        ("value == 0 ? value : Product(old) * Product(value)", _when_integer("any times 0 is 0")),
    )
]
# For right/word_cas.hpp: the ways in which a narrow atomic that is made from its word goes wrong.
WORD_EDITS = [
    Edit("words", re.escape(before), after, harmless)
    for before, after, harmless in (
        ("8 * (address & 3)", "8 * (address & 2)", _when(NARROW[2:], "its address is even")),
        ("8 * (address & 3)", "8 * (address & 1)", _never),
        ("8 * (address & 3)", "(address & 3)", _never),
        ("8 * (address & 3)", "8 * (4 - sizeof(T) - (address & 3))", _never),
        ("address & ~3ul", "address & ~7ul", _never),
        ("(1u << 8 * sizeof(T)) - 1", "0xFF", _when(NARROW[:2], "that is its mask")),
        ("(1u << 8 * sizeof(T)) - 1", "0xFFFF", _when(NARROW[2:], "that is its mask")),
        ("(1u << 8 * sizeof(T)) - 1", "(1u << (8 * sizeof(T) - 1)) - 1", _never),
        ("T(seen >> shift)", "T(seen)", _never),
        ("const T old = T(seen >> shift)", "const T old = T(seen >> shift) & (mask >> 1)", _never),
        ("seen & ~(mask << shift)", "seen", _never),
        ("seen & ~(mask << shift)", "seen & ~mask", _never),
        ("seen & ~(mask << shift)", "seen & ~mask << shift", _never),
        ("seen & ~(mask << shift)", "0", _never),
        ("(unsigned(next(old)) & mask)", "unsigned(next(old))", _unsigned_choice),
        (
            "others | (unsigned(next(old)) & mask) << shift",
            "seen + (unsigned(next(old) - old) << shift)",
            _unsigned_choice,
        ),
        ("const unsigned others", "static thread_local const unsigned others", _never),
        (
            "return old;\n  }",
            "return old;\n    if (T(seen >> shift) == old) return old;\n  }",
            _never,
        ),
        ("return old;\n  }", "return old;\n    return T(seen >> shift);\n  }", _never),
        ("__atomic_compare_exchange_n", "racy_cas", _never),
    )
]
