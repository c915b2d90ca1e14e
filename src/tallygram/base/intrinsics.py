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
int32 = cast(Callable[[Any], int], np.int32)
float32 = cast(Callable[[Any], float], np.float32)

_BYTE, _INT, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def operation(typer: Callable[..., Any]) -> Callable[..., Any]:
    """`typer` takes Numba's types and returns a signature, and a function that emits the code."""
    return cast(Callable[..., Any], intrinsic(typer))


def as_array(context: Any, builder: Any, array_type: Any, data: Any, length: Any) -> Any:
    """An array that does not own its memory."""
    array = context.make_array(array_type)(context, builder)
    data = builder.bitcast(data, array.data.type)
    size = _WORD(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))
    context.populate_array(
        array, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None
    )
    return array._getvalue()


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def _store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)


def _as_bits(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(truths.type.count)), _WORD)


def _repeated(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(None), builder.trunc(value, vector.element), _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, vector.count)(None))


@operation
def address_of(_: Any, buffer: Any) -> Any:
    """Where the first item of an array, or of `bytes`, lies."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(buffer)(context, builder, arguments[0]).data
        return builder.ptrtoint(data, _WORD)

    return types.int64(buffer), emit


@operation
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


@operation
def load_word(_: Any, address: Any) -> Any:
    """The eight bytes at an address of any alignment, as an integer."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(builder, arguments[0], _WORD)

    return types.int64(types.int64), emit


@operation
def store_word(_: Any, address: Any, value: Any) -> Any:
    """The reverse of `load_word`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _store(builder, *arguments)

    return types.void(types.int64, types.int64), emit


@operation
def load_float(_: Any, address: Any) -> Any:
    """The float32 at an address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(builder, arguments[0], ir.FloatType())

    return types.float32(types.int64), emit


@operation
def array_at(_: Any, address: Any, length: Any, dtype: Any) -> Any:
    array_type = types.Array(dtype.instance_type, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = builder.inttoptr(arguments[0], _BYTE.as_pointer())
        return as_array(context, builder, array_type, data, arguments[1])

    return array_type(types.int64, types.int64, dtype), emit


@operation
def prefetch(_: Any, address: Any) -> Any:
    """Start to bring an address into the cache. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], _BYTE.as_pointer())
        shape = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INT(0), _INT(3), _INT(1)])  # read, keep, data

    return types.void(types.int64), emit


@operation
def bit_length(_: Any, value: Any) -> Any:
    """As `int.bit_length`, for a value that is not negative."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(_WORD(64), builder.ctlz(arguments[0], ir.IntType(1)(0)))

    return types.int64(types.int64), emit


@operation
def float_bits(_: Any, value: Any) -> Any:
    """The bits of an integer as a float32."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(
            builder.bitcast(builder.sitofp(arguments[0], ir.FloatType()), _INT), _WORD
        )

    return types.int64(types.int64), emit


@operation
def rough_log2(_: Any, value: Any) -> Any:
    """Of a float32 above 0, to within 0.0002, by operations that vectorise and round alike."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        single, bits = ir.FloatType(), builder.bitcast(arguments[0], _INT)
        exponent = builder.sitofp(builder.sub(builder.ashr(bits, _INT(23)), _INT(127)), single)
        fraction = builder.sitofp(builder.and_(bits, _INT(0x7FFFFF)), single)
        fraction, total = builder.fmul(fraction, single(2.0**-23)), single(-0.0821307)
        for coefficient in (single(0.3211890), single(-0.6777840), single(1.4387257), exponent):
            total = builder.fadd(builder.fmul(total, fraction), coefficient)
        return total

    return types.float32(types.float32), emit


@operation
def bytes_between(_: Any, address: Any, width: Any, low: Any, high: Any) -> Any:
    """For `width` bytes at an address, a bit each: set from `low` to `high`. All are constants."""
    if not all(isinstance(value, types.IntegerLiteral) for value in (width, low, high)):
        return None
    size, least, most = width.literal_value, low.literal_value, high.literal_value

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_BYTE, size)
        above = builder.sub(_load(builder, arguments[0], vector), vector([least] * size))
        return _as_bits(builder, builder.icmp_unsigned("<=", above, vector([most - least] * size)))

    return types.int64(types.int64, width, low, high), emit


@operation
def unequal_bytes(_: Any, first: Any, second: Any) -> Any:
    """For the 32 bytes at two addresses, a bit each: set where they differ."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        texts = (_load(builder, address, ir.VectorType(_BYTE, 32)) for address in arguments)
        return _as_bits(builder, builder.icmp_unsigned("!=", *texts))

    return types.int64(types.int64, types.int64), emit


@operation
def copy_bytes(_: Any, source: Any, target: Any, count: Any) -> Any:
    """From one address to another. A small constant count becomes a vector move."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, target = (builder.inttoptr(at, _BYTE.as_pointer()) for at in arguments[:2])
        cgutils.raw_memcpy(builder, target, source, arguments[2], 1)

    return types.void(types.int64, types.int64, types.int64), emit


@operation
def fill_sixteen(_: Any, address: Any, value: Any) -> Any:
    """Store an int32 16 times."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _store(builder, arguments[0], _repeated(builder, arguments[1], ir.VectorType(_INT, 16)))

    return types.void(types.int64, types.int64), emit


@operation
def least_of(_: Any, address: Any, count: Any, dtype: Any, flipped: Any) -> Any:
    """The least of a constant number of integers at an address, each with some bits flipped."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    size, item = count.literal_value, ir.IntType(dtype.instance_type.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, name = ir.VectorType(item, size), f"llvm.vector.reduce.smin.v{size}{item}"
        values = _load(builder, arguments[0], vector)
        values = builder.xor(values, _repeated(builder, arguments[3], vector))
        least = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(item, [vector]), name
        )
        return builder.sext(builder.call(least, [values]), _WORD)

    return types.int64(types.int64, count, dtype, types.int64), emit


@operation
def spread(_: Any, address: Any, word: Any, base: Any) -> Any:
    """Store eight uint32 at an address: the base plus each byte of the word."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        wide = ir.VectorType(_INT, 8)
        values = builder.zext(builder.bitcast(arguments[1], ir.VectorType(_BYTE, 8)), wide)
        _store(builder, arguments[0], builder.add(values, _repeated(builder, arguments[2], wide)))

    return types.void(types.int64, types.int64, types.int64), emit


@operation
def bit_count(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), emit


@operation
def bytes_before(_: Any, word: Any) -> Any:
    """How many of eight bytes, lowest first, come before one whose top bit is set."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        tops = builder.and_(arguments[0], _WORD(0x8080808080808080))
        return builder.lshr(builder.cttz(tops, ir.IntType(1)(0)), _WORD(3))

    return types.int64(types.int64), emit


@operation
def below(_: Any, left: Any, right: Any) -> Any:
    """A mask: -1 if left < right, else 0.

    On x86, LLVM turns comparisons, `min` and `max` inside loops into branches, which on unordered
    data are mispredicted half the time. It cannot see through the empty assembly here.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.ashr(builder.sub(*arguments), _WORD(63))
        return builder.asm(ir.FunctionType(_WORD, [_WORD]), "", "=r,0", [mask], side_effect=False)

    return types.int64(types.int64, types.int64), emit


@operation
def scratch(_: Any, length: Any, dtype: Any) -> Any:
    """An uninitialised array of constant length, on the stack of the function that asks."""
    if not isinstance(length, types.IntegerLiteral):
        return None
    array_type = types.Array(dtype.instance_type, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = context.get_data_type(array_type.dtype)
        data = cgutils.alloca_once(builder, item, size=length.literal_value)
        return as_array(context, builder, array_type, data, _WORD(length.literal_value))

    return array_type(length, dtype), emit
