"""The few machine operations that kernels need and Numba does not offer."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

# NumPy's casts, typed as kernels see their results. Arithmetic on unsigned values stays unsigned,
# so kernels widen what they load.
int64 = cast(Callable[[Any], int], np.int64)
float32 = cast(Callable[[Any], float], np.float32)

_BYTE, _INT, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def _operation(typer: Callable[..., Any]) -> Callable[..., Any]:
    """`typer` takes Numba's types and returns a signature, and a function that emits the code."""
    return cast(Callable[..., Any], intrinsic(typer))


@_operation
def address_of(_: Any, buffer: Any) -> Any:
    """Where the first item of an array, or of `bytes`, lies."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(buffer)(context, builder, arguments[0]).data
        return builder.ptrtoint(data, _WORD)

    return types.int64(buffer), emit


@_operation
def raw(_: Any, buffer: Any) -> Any:
    """A contiguous array or `bytes` as a pointer, whose indexing skips the test for a negative.

    Under NUMBA_BOUNDSCHECK it stays as it is, so that it is checked.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(buffer)(context, builder, arguments[0])
        return arguments[0] if config.BOUNDSCHECK else array.data

    if buffer.layout != "C" or buffer.ndim != 1:
        return None
    return (buffer if config.BOUNDSCHECK else types.CPointer(buffer.dtype))(buffer), emit


@_operation
def load_word(_: Any, address: Any) -> Any:
    """The eight bytes at an address of any alignment, as an integer."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], _WORD.as_pointer()), align=1)

    return types.int64(types.int64), emit


@_operation
def store_word(_: Any, address: Any, value: Any) -> Any:
    """The reverse of `load_word`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[1], builder.inttoptr(arguments[0], _WORD.as_pointer()), align=1)

    return types.void(types.int64, types.int64), emit


@_operation
def load_float(_: Any, address: Any) -> Any:
    """The float32 at an address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], ir.FloatType().as_pointer()))

    return types.float32(types.int64), emit


@_operation
def prefetch(_: Any, address: Any) -> Any:
    """Start to bring an address into the cache. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], _BYTE.as_pointer())
        shape = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INT(0), _INT(3), _INT(1)])  # read, keep, data

    return types.void(types.int64), emit


@_operation
def bit_length(_: Any, value: Any) -> Any:
    """As `int.bit_length`, for a value that is not negative."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(_WORD(64), builder.ctlz(arguments[0], ir.IntType(1)(0)))

    return types.int64(types.int64), emit


@_operation
def float_bits(_: Any, value: Any) -> Any:
    """The bits of an integer as a float32."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(
            builder.bitcast(builder.sitofp(arguments[0], ir.FloatType()), _INT), _WORD
        )

    return types.int64(types.int64), emit


@_operation
def blank_bits(_: Any, address: Any) -> Any:
    """For the 32 bytes at an address, a bit each: set for ASCII whitespace and NUL."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_BYTE, 32)
        text = builder.load(builder.inttoptr(arguments[0], vector.as_pointer()), align=1)
        controls = builder.icmp_unsigned(
            "<=", builder.sub(text, vector([9] * 32)), vector([4] * 32)
        )
        others = builder.icmp_unsigned(
            "==", builder.or_(text, vector([32] * 32)), vector([32] * 32)
        )
        return builder.zext(builder.bitcast(builder.or_(controls, others), _INT), _WORD)

    return types.int64(types.int64), emit


@_operation
def spread(_: Any, address: Any, word: Any, base: Any) -> Any:
    """Store eight uint32 at an address: the base plus each byte of the word."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        wide = ir.VectorType(_INT, 8)
        values = builder.zext(builder.bitcast(arguments[1], ir.VectorType(_BYTE, 8)), wide)
        first = builder.insert_element(wide(None), builder.trunc(arguments[2], _INT), _INT(0))
        values = builder.add(values, builder.shuffle_vector(first, first, wide(None)))
        builder.store(values, builder.inttoptr(arguments[0], wide.as_pointer()), align=4)

    return types.void(types.int64, types.int64, types.int64), emit


@_operation
def bit_count(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), emit


@_operation
def bytes_before(_: Any, word: Any) -> Any:
    """How many of eight bytes, lowest first, come before one whose top bit is set."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        tops = builder.and_(arguments[0], _WORD(0x8080808080808080))
        return builder.lshr(builder.cttz(tops, ir.IntType(1)(0)), _WORD(3))

    return types.int64(types.int64), emit


@_operation
def below(_: Any, left: Any, right: Any) -> Any:
    """A mask: -1 if left < right, else 0.

    On x86, LLVM turns comparisons, `min` and `max` inside loops into branches, which on unordered
    data are mispredicted half the time. It cannot see through the empty assembly here.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.ashr(builder.sub(*arguments), _WORD(63))
        return builder.asm(ir.FunctionType(_WORD, [_WORD]), "", "=r,0", [mask], side_effect=False)

    return types.int64(types.int64, types.int64), emit


@_operation
def scratch(_: Any, length: Any, dtype: Any) -> Any:
    """An uninitialised array of constant length, on the stack of the function that asks."""
    if not isinstance(length, types.IntegerLiteral):
        return None
    array_type = types.Array(dtype.instance_type, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = context.get_data_type(array_type.dtype)
        item_size = _WORD(context.get_abi_sizeof(item))
        array = context.make_array(array_type)(context, builder)
        data = cgutils.alloca_once(builder, item, size=length.literal_value)
        layout = {"shape": [_WORD(length.literal_value)], "strides": [item_size]}
        context.populate_array(array, data=data, itemsize=item_size, meminfo=None, **layout)
        return array._getvalue()

    return array_type(length, dtype), emit
