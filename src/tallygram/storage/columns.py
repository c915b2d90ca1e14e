"""Columns of numbers in as few bits as they need, which kernels read in place.

A kernel knows a column of integers by one number, its handle: the address times 64, plus the
width in bits. So a whole model passes into a kernel as one small table.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tallygram.base.arrays import Array, Indices, Octets, Singles, slices
from tallygram.base.intrinsics import address_of, load_float, load_word, prefetch
from tallygram.base.jit import inline, kernel
from tallygram.storage.container import Tree

_MAX_BITS = 57  # what one load holds at any bit offset
_CHUNK = 1 << 16  # a multiple of 64 values, so that chunks share no word
_MAX_CODES = (1 << 19) - 1
_LOOKAHEAD = 16


@inline
def read(handle: int, index: int) -> int:
    """One value of a packed column."""
    bits = handle & 63
    position = index * bits
    word: int = load_word((handle >> 6) + (position >> 3))
    return (word >> (position & 7)) & ((1 << bits) - 1)


@inline
def read_soon(handle: int, first: int, last: int) -> None:
    """Prefetch two values and the few between. A load is eight bytes, and may need two lines."""
    prefetch((handle >> 6) + (first * (handle & 63) >> 3))
    prefetch((handle >> 6) + (last * (handle & 63) >> 3) + 7)


@inline
def read_float(values: int, codes: int, index: int) -> float:
    """One value of a `Floats` column, given its two handles."""
    if codes:
        index = read(codes, index)
    value: float = load_float(values + 4 * index)
    return value


@inline
def read_float_soon(values: int, codes: int, index: int) -> None:
    if codes:
        read_soon(codes, index, index)
    else:
        prefetch(values + 4 * index)


@dataclass(frozen=True, eq=False)
class Packed:
    """Integers from 0, `bits` wide and end to end, low bits first, then one spare word."""

    data: Octets
    bits: int
    length: int

    def __post_init__(self) -> None:
        if not 0 <= self.bits <= _MAX_BITS or self.data.nbytes != _bytes(self.length, self.bits):
            raise ValueError("a packed column has the wrong size")

    @classmethod
    def of(cls, values: Array, largest: int) -> Self:
        bits = largest.bit_length()
        words = np.zeros(_bytes(len(values), bits) // 8, np.int64)
        for part in slices(len(values), _CHUNK):
            _pack(values[part].astype(np.int64), bits, words[part.start * bits // 64 :])
        return cls(words.view(np.uint8), bits, len(values))

    @property
    def handle(self) -> int:
        return self.data.ctypes.data << 6 | self.bits

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, where: slice | Indices) -> Indices:
        indices = np.arange(*where.indices(self.length)) if isinstance(where, slice) else where
        values = np.empty(len(indices), np.int64)
        _gather(self.handle, self.length, indices, values)
        return values

    def tree(self) -> Tree:
        return {"data": self.data, "bits": self.bits, "length": self.length}


@dataclass(frozen=True, eq=False)
class Floats:
    """Float32 values: plain, or where few are distinct, as packed indices into a table of them."""

    values: Singles
    codes: Packed | None = None

    def __post_init__(self) -> None:
        coded_right = self.codes is None or len(self.values) == 1 << self.codes.bits
        if self.values.dtype != np.float32 or not coded_right:
            raise ValueError("a column of floats has the wrong type or table")

    @classmethod
    def coded(cls, values: Singles) -> Self:
        """The smaller of the two forms. Nothing is lost."""
        room = min(_MAX_CODES, len(values) // 8)
        slots = np.zeros(2 << room.bit_length(), np.int64)
        table, codes = np.zeros(2 * room + 1, np.uint32), np.empty(len(values), np.uint32)
        distinct = _code(values.view(np.uint32), room, slots, table, codes)
        if distinct <= 0:
            return cls(values)
        packed = Packed.of(codes, distinct - 1)
        return cls(table[: 1 << packed.bits].view(np.float32), packed)

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(tree["values"], tree["codes"] and Packed(**tree["codes"]))

    @property
    def handles(self) -> tuple[int, int]:
        return self.values.ctypes.data, 0 if self.codes is None else self.codes.handle

    def __len__(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    def __getitem__(self, where: slice | Indices) -> Singles:
        return self.values[where if self.codes is None else self.codes[where]]

    def tree(self) -> Tree:
        return {"values": self.values, "codes": None if self.codes is None else self.codes.tree()}


def _bytes(length: int, bits: int) -> int:
    return 8 * (-(-length * bits // 64) + 1)


@kernel
def _pack(values: Indices, bits: int, words: Indices) -> None:
    word, filled, written = 0, 0, 0
    for value in values:
        word |= value << filled
        filled += bits
        if filled >= 64:
            words[written] = word
            written += 1
            filled -= 64
            word = value >> (bits - filled)
    if filled:
        words[written] = word


@kernel
def _gather(handle: int, length: int, indices: Indices, values: Indices) -> None:
    for i in range(len(indices)):
        values[i] = read(handle, indices[i]) if 0 <= indices[i] < length else 0


@kernel
def _code(patterns: Array, room: int, slots: Indices, table: Array, codes: Array) -> int:
    """Number the distinct bit patterns as they come, and return how many, or -1 past `room`.

    `slots` is an empty hash table; a slot holds a pattern, and above it its code plus one.
    """
    mask, distinct = len(slots) - 1, 0
    for i in range(len(patterns)):
        if i + _LOOKAHEAD < len(patterns):
            prefetch(address_of(slots) + 8 * (_scatter(patterns[i + _LOOKAHEAD]) & mask))
        slot = _scatter(patterns[i]) & mask
        while slots[slot] and slots[slot] & 0xFFFFFFFF != patterns[i]:
            slot = (slot + 1) & mask
        if not slots[slot]:
            if distinct == room:
                return -1
            table[distinct] = patterns[i]
            distinct += 1
            slots[slot] = distinct << 32 | patterns[i]
        codes[i] = (slots[slot] >> 32) - 1
    return distinct


@inline
def _scatter(pattern: int) -> int:
    return pattern * 0x2545F4914F6CDD1D >> 32
