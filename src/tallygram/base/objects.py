"""Quick ways between Python's objects and kernels, for calls that are too short to convert them.

A kernel that reads or makes an object must keep the GIL.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, box, models, register_model, unbox

from tallygram.base.arrays import Array
from tallygram.base.intrinsics import as_array, operation

_WORD = ir.IntType(64)


class _Object(types.Opaque):  # type: ignore[misc]
    """An object that passes in or out of a kernel as it is."""


OBJECT = _Object("object")
register_model(_Object)(models.OpaqueModel)
unbox(_Object)(lambda _, value, __: NativeValue(value))
box(_Object)(lambda _, value, __: value)


class Pins(int):
    """One integer that stands for some arrays, and keeps them alive. An array costs ten to pass."""

    kept: tuple[Array, ...]

    def __new__(cls, *arrays: Array) -> "Pins":
        places = np.array([(array.ctypes.data, len(array)) for array in arrays], np.int64)
        pins = super().__new__(cls, places.ctypes.data)
        pins.kept = places, *arrays
        return pins


@operation
def pinned(_: Any, pins: Any, index: Any, dtype: Any) -> Any:
    """One of the arrays of a `Pins`."""
    array_type = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places = builder.inttoptr(arguments[0], ir.ArrayType(_WORD, 2).as_pointer())
        place = builder.load(builder.gep(places, [arguments[1]]))
        address, length = cgutils.unpack_tuple(builder, place)
        data = builder.inttoptr(address, _WORD.as_pointer())
        return as_array(context, builder, array_type, data, length)

    return array_type(types.int64, types.int64, dtype), emit


@operation
def item_of(_: Any, items: Any, index: Any) -> Any:
    """`items[index]` of a list."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_python_api(builder).list_getitem(*arguments)

    return OBJECT(OBJECT, types.int64), emit


@operation
def utf8_of(_: Any, string: Any) -> Any:
    """A string's own UTF-8. Its address is 0 for what is no string, or has a surrogate."""
    array_type = types.Array(types.uint8, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        sound, text, size = python.string_as_string_and_size(arguments[0])
        with cgutils.if_unlikely(builder, builder.not_(sound)):
            python.err_clear()
        return as_array(context, builder, array_type, text, size)

    return array_type(OBJECT), emit


@operation
def new_bytes(_: Any, address: Any, size: Any) -> Any:
    """A copy of some memory as `bytes`, which the kernel must return."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        data = builder.inttoptr(arguments[0], python.cstring)
        return python.bytes_from_string_and_size(data, arguments[1])

    return OBJECT(types.int64, types.int64), emit
