"""The names that --types and --ops take: our own, C's, and those of other libraries."""

import re
import sys
from collections.abc import Collection, Sequence
from typing import Any

from atomicbench.errors import UsageError
from atomicbench.options import parsers
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS

_INT64_T = "long long" if sys.platform == "darwin" else "long"
# The elements that have two C names, such as `long` and `long long`, under each of those names.
# A library may tell them apart, so --types keeps such a name as it was given.
_C_NAMES = {name: e.name for e in ELEMENTS.values() if len(e.c_names) > 1 for name in e.c_names}
_TYPE_SPELLINGS = {
    spelling: spelling if spelling in _C_NAMES else element.name
    for element in ELEMENTS.values()
    for spelling in (*element.c_names, *element.aliases)
} | {"int64_t": _INT64_T, "uint64_t": f"unsigned {_INT64_T}", "size_t": "unsigned long"}
_WIDE_OR_COMPLEX = re.compile(
    r"128|complex|long ?double|\bc(float|double|single|32|64)\b", re.IGNORECASE
)
_OP_SPELLINGS = {alias: op.name for op in OPERATIONS.values() for alias in op.aliases}


def type_parser(offered: Collection[str]) -> parsers.Parser:
    """It takes any element, and names only the `offered` ones when it is given something else."""
    choose = parsers.choice(offered, {name: name for name in ELEMENTS} | _TYPE_SPELLINGS)

    def parse(value: Any) -> Any:
        if _WIDE_OR_COMPLEX.search(str(value)):
            raise UsageError(
                f"{value!r}: 128-bit and complex types are not supported; choose from "
                f"{', '.join(offered)}"
            )
        return choose(value)

    return parse


def op_parser(offered: Collection[str]) -> parsers.Parser:
    """It takes any operation, and names only the `offered` ones when it is given something else."""
    return parsers.choice([*offered, "all"], {name: name for name in OPERATIONS} | _OP_SPELLINGS)


def split_types(
    words: Sequence[str], earlier_c_types: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Split what --types gave into the elements' names and the C names that were asked for.

    `int64,long` is the element int64, under `long long` and `long`. Words that were split before
    have no C names left, and then `earlier_c_types` are kept.
    """
    types = tuple(dict.fromkeys(_C_NAMES.get(word, word) for word in words))
    with_c_name = {_C_NAMES[word] for word in words if word in _C_NAMES}
    if with_c_name:
        c_types = [ELEMENTS[word].c_names[0] if word in with_c_name else word for word in words]
    else:
        try:
            c_types = parsers.repeated(parsers.choice(_C_NAMES))(earlier_c_types)
        except UsageError as error:
            raise UsageError(f"--types: in c_types, {error}") from None
    return types, tuple(dict.fromkeys(name for name in c_types if _C_NAMES.get(name) in types))


def element_named(word: str) -> str:
    """The element that has this name or this C name."""
    return _C_NAMES.get(word, word)


def spellings(c_types: Sequence[str], element: str) -> list[str]:
    """Those of `c_types` that are C names of this element."""
    return [name for name in c_types if name in ELEMENTS[element].c_names]
