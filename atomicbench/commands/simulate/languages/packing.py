"""The bytes of a C++ or PTX kernel's parameters, from the arguments that were given for them."""

from numbers import Number
from typing import Any

import numpy as np

from atomicbench.commands.simulate.languages.declarations import Declaration
from atomicbench.commands.simulate.placement import Pointer
from atomicbench.commands.simulate.values import as_type, dtype_of, is_float
from atomicbench.errors import UsageError
from atomicbench.model.ptx_text import Variable
from atomicbench.units import ceil_div

_POINTER_BYTES = 8


def is_number(value: Any) -> bool:
    return isinstance(value, Number) or (isinstance(value, np.generic) and not value.dtype.names)


def _is_struct(parameter: Variable) -> bool:
    """PTX declares a struct or a vector as an array of bytes."""
    return parameter.type == "b8" and parameter.count != 1


def example_for(parameter: Variable, declared: Declaration) -> str:
    size = parameter.width // 8
    if _is_struct(parameter):
        element = declared.vector_element or declared.element or "uint8"
        return f"{element}:{size // dtype_of(element).itemsize}"
    if declared.is_pointer or (
        size == _POINTER_BYTES and not declared.type and parameter.type != "f64"
    ):
        return f"{declared.element or declared.vector_element or 'int32'}:{{n}}"
    if parameter.type.startswith("f"):
        return "1.0"
    return "{n}" if size >= 4 else "1"


def packed(value: Any, parameter: Variable, declared: Declaration) -> bytes:
    """Raises `UsageError` with what is amiss."""
    size = parameter.width // 8
    if _is_struct(parameter):
        return _by_value(value, parameter, declared)
    if isinstance(value, Pointer):
        if (
            size != _POINTER_BYTES
            or parameter.type == "f64"
            or (declared.element and not declared.is_pointer)
        ):
            raise UsageError("it takes a number, and was given an array")
        _require_elements(value.dtype, declared)
        return value.address.to_bytes(size, "little")
    if value is None or (declared.is_pointer and is_number(value) and value == 0):
        return bytes(size)  # a null pointer
    if declared.is_pointer or not is_number(value):
        wanted = "an array" if declared.is_pointer else "a number"
        raise UsageError(f"it takes {wanted}, and was given {_kind_of(value)}")
    return bytes(as_type(value, _scalar_type(value, parameter)).tobytes())


def _kind_of(value: Any) -> str:
    if isinstance(value, tuple):
        return "a struct"
    return "a number" if is_number(value) else f"a {type(value).__name__}"


def _scalar_type(value: Any, parameter: Variable) -> np.dtype[Any]:
    """Some compilers declare every parameter as bits. Then only the value can say what it is."""
    is_bits = parameter.type.startswith("b") and parameter.width > 8
    as_float = parameter.type.startswith("f") or (
        is_bits and isinstance(value, float | np.floating)
    )
    return np.dtype(f"{'float' if as_float else 'uint'}{parameter.width}")


def _require_elements(given: np.dtype[Any], declared: Declaration) -> None:
    """Signs need not agree. Bytes may stand for anything, and so may a struct."""
    if not declared.element or declared.element.endswith("int8") or given.names:
        return
    wanted = dtype_of(declared.element)
    are_integers = not (is_float(wanted) or is_float(given))
    if wanted != given and not (are_integers and wanted.itemsize == given.itemsize):
        raise UsageError(f"it points to {wanted.name}, and was given an array of {given.name}")


def _by_value(value: Any, parameter: Variable, declared: Declaration) -> bytes:
    """From an array that has its bytes, or from its fields."""
    size, element = parameter.width // 8, declared.vector_element or declared.element
    if isinstance(value, Pointer):
        _require_elements(value.dtype, Declaration(type=declared.type.rstrip("1234")))
        data = value.contents or b""
    else:
        data = _laid_out(value, element)[0]
        data = data.ljust(ceil_div(len(data), parameter.align) * parameter.align, b"\0")
    if len(data) != size:
        raise UsageError(
            f"it is a struct of {size} bytes, and was given {len(data) or 'another number'}; "
            "give its fields, as in '{float32:64, int32(64)}'"
        )
    return data


def _laid_out(value: Any, element: str | None) -> tuple[bytes, int]:
    """A field's bytes and their alignment, as C has them. `element` is the type of a vector's."""
    if value is None or isinstance(value, Pointer):
        return (value.address if value else 0).to_bytes(_POINTER_BYTES, "little"), _POINTER_BYTES
    if isinstance(value, tuple):
        data, alignment = b"", 1
        for field, own in (_laid_out(field, element) for field in value):
            data = data.ljust(ceil_div(len(data), own) * own, b"\0") + field
            alignment = max(alignment, own)
        return data.ljust(ceil_div(len(data), alignment) * alignment, b"\0"), alignment
    if element and is_number(value):
        value = as_type(value, dtype_of(element))
    if not isinstance(value, np.generic | bool):
        raise UsageError(f"in a struct {value} needs its type, as in int32(3) or float32(2.5)")
    scalar = np.asarray(value)
    return scalar.tobytes(), scalar.dtype.alignment
