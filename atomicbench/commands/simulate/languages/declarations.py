"""The names and C types of a kernel's parameters, which PTX does not keep."""

import re
from typing import NamedTuple

from atomicbench.readers.names import demangled, template_of
from atomicbench.workload.elements import ELEMENTS

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_FUNCTION_END = re.compile(r"EL?$")
_QUALIFIER = re.compile(r"\b(const|volatile|__restrict(__)?|__grid_constant__|struct)\b|\w+::")
_SCALARS = {
    **{name: one.name for one in ELEMENTS.values() if one.lanes == 1 for name in one.c_names},
    **{f"{name}_t": name for name, one in ELEMENTS.items() if not one.is_float},
    "unsigned": "uint32",
    "unsigned int": "uint32",
    "size_t": "uint64",
    "half": "float16",
}
_VECTOR = re.compile(r"(u?)(char|short|int|long|longlong|float|double|_*half|\w*bfloat16)[1-4]")
_VECTOR_ELEMENTS = {"char": "int8", "longlong": "int64", "nv_bfloat16": "bfloat16"} | _SCALARS


class Declaration(NamedTuple):
    name: str = ""
    type: str = ""  # empty if it is not known

    @property
    def is_pointer(self) -> bool:
        return self.type.endswith(("*", "&"))

    @property
    def element(self) -> str | None:
        """NumPy's name for the number that it is or points to, if it is a plain one."""
        return _SCALARS.get(re.sub(r" ?[*&]$", "", self.type))

    @property
    def vector_element(self) -> str | None:
        """Likewise for a vector such as `float4`."""
        vector = _VECTOR.fullmatch(self.type.rstrip("*& "))
        return vector and vector[1] + _VECTOR_ELEMENTS.get(vector[2], "float16")


def short_name(symbol: str) -> str:
    """`sum`, for the symbol of `ns::sum<float>(float*)`."""
    if (name := demangled(symbol)) != symbol or not symbol.startswith("_Z"):
        return template_of(name).rpartition("::")[2]
    rest = symbol[2:].lstrip("NL")  # with no demangler: each part of a name follows its length
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        name, rest = rest[length.end() : end], rest[end:]
        if not symbol.startswith("_ZN"):
            break
    return name


def variable_name(symbol: str) -> str:
    """`tile`, for the symbol of a variable of that name in a function or a namespace."""
    whole = re.sub(r"(_\d|E)$", "", symbol) if symbol.startswith("_Z") else ""
    for start in range(len(whole)):  # the last part of a symbol follows its own length
        part = re.fullmatch(r"([1-9]\d*)(\D\w*)", whole[start:])
        # A function's own variable follows an E, so `3E1s` in `_ZZ5step3E1s` is no part.
        may_start = not symbol.startswith("_ZZ") or _FUNCTION_END.search(whole[:start])
        if part and may_start and int(part[1]) == len(part[2]):
            return part[2]
    return demangled(symbol).rpartition("::")[2]


def declarations_of(symbol: str, count: int, source: str) -> list[Declaration]:
    """A mangled symbol has the types with no typedef or template left. Only source has names."""
    source = _COMMENT.sub(" ", source)
    start = rf"\b{re.escape(short_name(symbol))}\s*\("
    heads = list(re.finditer(rf"__global__[^;{{}}]*?{start}", source))
    if not heads and ".entry" not in source:  # a macro stands for `__global__`, and it is no PTX
        heads = list(re.finditer(rf"{start}(?=[^;{{}}]*\)\s*{{)", source))
    lists = {tuple(map(_declaration, _parameters(source[head.end() :]))) for head in heads}
    fitting = [one for one in lists if len(one) == count]
    found = list(fitting[0]) if len(fitting) == 1 else [Declaration()] * count
    name = demangled(symbol).replace("(anonymous namespace)", "")
    types = _parameters(name.partition("(")[2])
    if len(types) == count:
        return [Declaration(one.name, _plain(own)) for one, own in zip(found, types, strict=True)]
    return found


def _parameters(text: str) -> list[str]:
    """Those up to the closing parenthesis."""
    parameters, depth = [""], 0
    for character in text:
        depth += (character in "(<[") - (character in ")>]")
        if depth < 0:
            break
        if character == "," and not depth:
            parameters.append("")
        else:
            parameters[-1] += character
    return [one for one in parameters if one.strip() not in ("", "void")]


def _declaration(text: str) -> Declaration:
    named = re.fullmatch(r"(.*[\s*&>])(\w+) ?(\[.*\])?", _plain(text.partition("=")[0]))
    if not named:
        return Declaration("", _plain(text))
    return Declaration(named[2], _plain(named[1]) + ("*" if named[3] else ""))


def _plain(text: str) -> str:
    return re.sub(r" (?=[*&])", "", " ".join(_QUALIFIER.sub(" ", text).split()))
