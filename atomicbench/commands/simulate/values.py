"""A kernel's arguments as Python values, from the text of --arg or from a caller's own objects."""

import re
from collections.abc import Sequence
from importlib import import_module
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atomicbench.errors import UsageError, one_line
from atomicbench.model.launch.description import MAX_ARRAY_BYTES
from atomicbench.options import parsers
from atomicbench.workload.elements import ELEMENTS

Array = NDArray[Any]
SHOWN_ELEMENTS = 8

_FORMS = "a number, int32:64, int32:64=-1, int32=1,2,3 or a .npy file"
_ELEMENTS = [element for element in ELEMENTS.values() if element.lanes == 1]
_type_name = parsers.choice(
    [*(element.name for element in _ELEMENTS), "bool"],
    {
        alias: element.name
        for element in _ELEMENTS
        for alias in (*element.aliases, *element.c_names)
    },
)
_WORDS = {"true": True, "false": False, "none": None, "null": None, "nullptr": None}
_ARRAY = re.compile(r"(?P<type>[a-z][\w ]*?)(?: ?: ?(?P<shape>[^=]+))?(?: ?= ?(?P<values>.*))?")
_TYPED_NUMBER = re.compile(r"(?P<type>[a-z][\w ]*)\((?P<number>.*)\)")
# A brace or a field. A comma that has a number straight after it continues an array's values.
_IN_BRACES = re.compile(r"[{}]|[^\s,{}=]+(?:=[^\s,{}]+(?:,[-+.\d][^\s,{}]*)*)?")


def dtype_of(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        try:
            import_module("ml_dtypes")  # it teaches NumPy the name
        except ImportError:
            raise UsageError("bfloat16 needs ml_dtypes; run `pip install ml-dtypes`") from None
    return np.dtype(name)


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fc" or dtype.name == "bfloat16"


def parse(text: str) -> Any:
    """A number, None, an array, or for a struct in braces, a tuple of these."""
    text = text.strip()
    if text.startswith("{"):
        return _struct(text)
    if text.lower().endswith(".npy"):
        return load(text)
    text = text.lower()
    if text in _WORDS:
        return _WORDS[text]
    if typed := _TYPED_NUMBER.fullmatch(text):
        return as_type(number(typed["number"]), dtype_of(_type_name(typed["type"])))
    array = _ARRAY.fullmatch(text)
    if array and (array["shape"] or array["values"]):
        return _array(dtype_of(_type_name(array["type"])), array["shape"], array["values"])
    try:
        return number(text)
    except UsageError:
        raise UsageError(f"it is not understood; write {_FORMS}") from None


def _struct(text: str) -> tuple[Any, ...]:
    open_structs: list[list[Any]] = [[]]
    for token in _IN_BRACES.findall(text):
        if token == "{":
            open_structs.append([])
        elif token == "}" and len(open_structs) > 1:
            fields = open_structs.pop()
            open_structs[-1].append(tuple(fields))
        else:
            open_structs[-1].append(parse(token))
    if [len(fields) for fields in open_structs] != [1]:
        raise UsageError("its braces do not match; write it as '{float32:64, int32(64)}'")
    return tuple(open_structs[0][0])


def number(text: str) -> int | float:
    text = text.strip().lower()
    try:
        if re.fullmatch(r"[-+]?(0x\w+|[\d_]+)", text):
            return int(text, 16 if "x" in text else 10)
        return float(re.sub(r"(?<=[\d.])f$", "", text))  # C writes a float as 1.5f
    except ValueError:
        raise UsageError(f"{text!r} is no number; write it as 3, -1, 0xff or 2.5") from None


def as_type(value: Any, dtype: np.dtype[Any]) -> Any:
    """The number as a NumPy scalar. As in C, an unsigned type takes a negative number too."""
    if dtype.kind == "c":
        return dtype.type(value)
    if isinstance(value, complex | np.complexfloating):
        raise UsageError(f"{value} is no real number")
    if is_float(dtype):
        with np.errstate(over="ignore"):
            return dtype.type(float(str(value)) if type(value) is int else value)
    if not isinstance(value, int) and not float(value).is_integer():
        raise UsageError(f"{value} is no whole number")
    width = 1 if dtype.kind == "b" else 8 * dtype.itemsize
    end = 1 << (width - 1 if dtype.kind == "i" else width)
    if not -(1 << width - 1) <= int(value) < end:
        raise UsageError(f"{value} does not fit in {width} bits")
    return dtype.type(int(value) if dtype.kind == "i" else int(value) % end)


def numbers(text: str, dtype: np.dtype[Any]) -> Array:
    return np.array([as_type(number(part), dtype) for part in text.split(",")], dtype)


def _array(dtype: np.dtype[Any], shape_text: str | None, values_text: str | None) -> Array:
    """Fewer values than elements are repeated."""
    given = numbers(values_text or "0", dtype)
    if not shape_text:
        return given
    shape = tuple(map(parsers.count(least=0), re.split("[x×]", shape_text)))
    if values_text and given.size > prod(shape):
        raise UsageError(f"it has {given.size} values for {prod(shape)} elements; drop some")
    if prod(shape) > parsers.MAX_COUNT or len(shape) > 8:
        raise UsageError("no GPU holds such an array; use a smaller one")
    if prod(shape) * dtype.itemsize > MAX_ARRAY_BYTES:
        return np.broadcast_to(given[0], shape)  # this takes no memory, and will be refused
    return np.tile(given, prod(shape) // given.size + 1)[: prod(shape)].reshape(shape)


def load(file: str) -> Array:
    """A large file is only mapped, and no write reaches the file."""
    try:
        loaded = np.asarray(np.lib.format.open_memmap(parsers.path(file), mode="c"))
    except OSError as error:
        raise UsageError(f"cannot read it: {error.strerror}; check the path") from None
    except (ValueError, EOFError):
        raise UsageError("it is no .npy file of numbers; write one with numpy.save") from None
    if not loaded.dtype.isnative:
        return loaded.astype(loaded.dtype.newbyteorder("="))
    return _checked(loaded)


def from_python(value: Any) -> Any:
    """A tensor in the host's memory becomes an array that shares its elements."""
    if isinstance(value, tuple):
        fields = map(from_python, value)
        return value._make(fields) if hasattr(value, "_make") else tuple(fields)
    if isinstance(value, list):
        raise UsageError("a list has no element type; pass numpy.array(values, numpy.int32)")
    if isinstance(value, np.generic) or not hasattr(value, "shape"):
        return value
    if hasattr(value, "__cuda_array_interface__"):
        raise UsageError("it is in a GPU's memory; pass a NumPy array")
    try:
        return _checked(np.asarray(value))
    except (TypeError, RuntimeError) as error:
        raise UsageError(f"NumPy cannot read it ({one_line(error)}); pass a NumPy array") from None


def _checked(array: Array) -> Array:
    if array.dtype.hasobject or array.dtype.kind in "US" or not array.dtype.isnative:
        raise UsageError(f"a GPU has no {array.dtype}; give an array of plain numbers")
    return array


def spelt(value: Any) -> str:
    """Much as --arg takes it, with only the first elements of a long array."""
    if isinstance(value, tuple):
        return f"{{{', '.join(map(spelt, value))}}}"
    if isinstance(value, np.ndarray):
        shape = "x".join(map(str, value.shape)) or "1"
        return f"{type_name(value.dtype)}:{shape}={first_elements(value)}"
    return str(getattr(value, "__name__", value))


def type_name(dtype: np.dtype[Any]) -> str:
    return "struct" if dtype.names else dtype.name


def first_elements(array: Array) -> str:
    """One value stands for all, if all are the same."""
    shown = [str(element) for element in array.flat[:SHOWN_ELEMENTS]]
    if array.size <= SHOWN_ELEMENTS:
        return ",".join(shown)
    if array.nbytes <= MAX_ARRAY_BYTES and np.all(array == array.flat[0]):
        return shown[0]
    return ",".join([*shown, "…"])


def arrays_in(values: Sequence[Any]) -> list[Array]:
    """With those inside structs, in order."""
    found = []
    for value in values:
        if isinstance(value, tuple):
            found += arrays_in(value)
        elif isinstance(value, np.ndarray):
            found.append(value)
    return found
