"""Quick ways between Python's objects and kernels, for calls that are too short to convert them.

A kernel that reads or makes an object must keep the GIL.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, box, models, register_model, unbox

from tallygram.base.arrays import Array
from tallygram.base.intrinsics import as_array, operation
from tallygram.base.jit import bound

PIN = 16  # added to `Pins`, it leaves out the first array

_WORD = ir.IntType(64)
_TRIPLE = ir.ArrayType(_WORD, 3)


class _Object(types.Opaque):  # type: ignore[misc]
    """An object that passes in or out of a kernel as it is."""


OBJECT = _Object("object")
register_model(_Object)(models.OpaqueModel)
unbox(_Object)(lambda _, value, __: NativeValue(value))
box(_Object)(lambda _, value, __: value)


class Pins(int):
    """One integer that stands for some arrays, and keeps them. An array costs ten to pass."""

    def __new__(cls, *arrays: Array) -> Self:
        places = np.array([(array.ctypes.data, len(array)) for array in arrays], np.int64)
        pins = super().__new__(cls, places.ctypes.data)
        vars(pins)["kept"] = places, *arrays
        return pins

    def bind(
        self, function: Callable[..., Any], *fixed: object, like: tuple[object, ...]
    ) -> Callable[..., Any]:
        """`bound`, with this as the first argument."""
        return bound(function, self, *fixed, like=like)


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
def characters_of(_: Any, string: Any) -> Any:
    """Where a string's characters lie, how many they are, and the bytes of each: 0 for ASCII.

    The length is -1 for what is no string. Unlike `utf8_of`, it adds no copy to the string.
    """
    kind = types.UniTuple(types.int64, 3)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python, found = context.get_python_api(builder), cgutils.alloca_once(builder, _TRIPLE)
        shape = ir.FunctionType(_WORD, [python.pyobj])
        measure = cgutils.get_or_insert_function(builder.module, shape, "PyUnicode_GetLength")
        failed = cgutils.is_neg_int(builder, builder.call(measure, arguments))
        with builder.if_else(failed) as (other, text):
            with other:
                python.err_clear()
                builder.store(_TRIPLE([0, -1, 0]), found)
            with text:
                _, data, length, width, plain, _ = python.string_as_string_size_and_kind(*arguments)
                width = builder.zext(builder.sub(width, plain), _WORD)
                parts = builder.ptrtoint(data, _WORD), length, width
                builder.store(cgutils.pack_array(builder, parts), found)
        return builder.load(found)

    return kind(OBJECT), emit


@operation
def content_of(_: Any, data: Any) -> Any:
    """What `bytes` hold. Any other object holds nothing."""
    array_type = types.Array(types.uint8, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        text, size = (cgutils.alloca_once(builder, t, zfill=True) for t in (python.cstring, _WORD))
        sound = python.bytes_as_string_and_size(arguments[0], text, size)
        with cgutils.if_unlikely(builder, builder.not_(sound)):
            python.err_clear()
        return as_array(context, builder, array_type, builder.load(text), builder.load(size))

    return array_type(OBJECT), emit


@operation
def new_bytes(_: Any, address: Any, size: Any) -> Any:
    """A copy of some memory as `bytes`, which the kernel must return."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        data = builder.inttoptr(arguments[0], python.cstring)
        return python.bytes_from_string_and_size(data, arguments[1])

    return OBJECT(types.int64, types.int64), emit
