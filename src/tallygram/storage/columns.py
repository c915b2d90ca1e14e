"""Columns of integers in as few bits as they need, which kernels read in place.

A kernel knows a column by one number, its handle: the address times 64, plus the width in bits.
So a whole model passes into a kernel as one small table.

A column of the width UNEVEN is blocks of 64 values, each with a width of its own. It opens with a
word for each block: its least value, above the word at which the values' excesses start. A block
of w bits takes w words, so the next one's start gives its width.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices, Octets, offsets_of, slices
from tallygram.base.errors import TallygramError
from tallygram.base.intrinsics import int64, load_word, prefetch
from tallygram.base.jit import inline, kernel
from tallygram.base.workers import Workers
from tallygram.storage.container import Tree
from tallygram.storage.spill import folder_of, pieces_of, spool_in

UNEVEN = 63

_MAX_BITS = 57  # what one load holds at any bit offset
_CHUNK = 1 << 16  # a multiple of 64 values, so that chunks share no word
_LOW = 0xFFFFFFFF


@inline
def read(handle: int, index: int) -> int:
    """One value of a column, or anything for the index after its last."""
    if handle & 63 != UNEVEN:
        return read_even(handle, index)
    block, least = _block(handle, index)
    return least + read_even(block, index & 63)


@inline
def read_soon(handle: int, first: int, last: int) -> None:
    """Prefetch two values and the few between. Either index may be -1."""
    if handle & 63 == UNEVEN:
        first &= ~first >> 63
        handle, first, last = _block(handle, first)[0], first & 63, last - (first & ~63)
    read_even_soon(handle, first, last)


@inline
def read_even(handle: int, index: int) -> int:
    """`read`, for a column that is known to have one width."""
    bits = handle & 63
    position = index * bits
    word: int = load_word((handle >> 6) + (position >> 3))
    return (word >> (position & 7)) & ((1 << bits) - 1)


@inline
def read_even_soon(handle: int, first: int, last: int) -> None:
    """A load is eight bytes, and may need two lines."""
    prefetch((handle >> 6) + (first * (handle & 63) >> 3))
    prefetch((handle >> 6) + (last * (handle & 63) >> 3) + 7)


@inline
def read_one_soon(handle: int, index: int) -> None:
    """A guess, by one prefetch. It is of no use for an uneven column."""
    prefetch((handle >> 6) + (index * (handle & 63) >> 3))


@inline
def _block(handle: int, index: int) -> tuple[int, int]:
    """The block that holds a value, as a column of one width, and its least value."""
    head = (handle >> 6) + 8 * (index >> 6)
    start, end = load_word(head) & _LOW, load_word(head + 8) & _LOW
    return (handle >> 6) + 8 * start << 6 | end - start, load_word(head) >> 32 & _LOW


@dataclass(frozen=True, eq=False)
class Packed:
    """Integers from 0, `bits` wide and end to end, low bits first, then one spare word."""

    data: Octets
    bits: int
    length: int

    def __post_init__(self) -> None:
        if self.bits == UNEVEN and self.length >= 0:
            words = self.data.view(np.int64)
            starts = words[: self.length // 64 + 2] & _LOW
            sound = len(starts) == self.length // 64 + 2 and starts[-1] == len(words) - 1
            sound = sound and (np.diff(starts).view(np.uint64) <= 32).all()
        else:
            sound = 0 <= self.bits <= _MAX_BITS and self.data.nbytes == _bytes(len(self), self.bits)
        if not sound:
            raise ValueError("a packed column has the wrong size")

    @classmethod
    def of(cls, values: Array, largest: int) -> Self:
        return cls.of_each(values, largest, lambda piece: piece)

    @classmethod
    def of_each(cls, values: Array, largest: int, change: Callable[[Array], Array]) -> Self:
        """Of the values as they are changed, a piece at a time."""
        bits = largest.bit_length()
        data = spool_in(folder_of(values), _bytes(len(values), bits), np.uint8)
        for piece in map(change, pieces_of(values, _CHUNK)):
            words = np.empty(_bytes(len(piece), bits) // 8 - 1, np.int64)
            _pack(piece.astype(np.int64), bits, words)
            data.append(words.view(np.uint8))
        data.append(np.zeros(8, np.uint8))
        return cls(data.array, bits, len(values))

    @classmethod
    def tightest(cls, values: Ids) -> Self:
        """Uneven, which is slower to read, if that saves a tenth."""
        if len(values) < 64:
            return cls.of(values, int(values.max(initial=0)))
        blocks = np.pad(values, (0, 64 - len(values) % 64), "edge").reshape(-1, 64)
        least, most = blocks.min(axis=1).astype(np.int64), blocks.max(axis=1)
        starts = offsets_of(np.frexp(most - least)[1]) + len(blocks) + 1
        if starts[-1] >= 0.9 * len(blocks) * int(most.max()).bit_length():
            return cls.of(values, int(most.max()))
        words = np.zeros(starts[-1] + 1, np.int64)
        words[: len(starts)] = np.append(least, 0) << 32 | starts
        _pack_blocks(blocks.reshape(-1), np.empty(64, np.int64), words)
        return cls(words.view(np.uint8), UNEVEN, len(values))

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

    def unpacked(self, workers: Workers) -> Ids:
        if self.bits != UNEVEN and self.bits > 32:
            raise TallygramError("an order passes this work's limit of 2^32 n-grams; use --prune")
        values = np.empty(self.length, np.uint32)
        workers.run(lambda part: values.__setitem__(part, self[part]), slices(self.length, _CHUNK))
        return values

    def tree(self) -> Tree:
        return {"data": self.data, "bits": self.bits, "length": self.length}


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
def _pack_blocks(values: Ids, excesses: Indices, words: Indices) -> None:
    for block in range(len(values) // 64):
        start, end, least = words[block] & _LOW, words[block + 1] & _LOW, words[block] >> 32 & _LOW
        for i in range(64):
            excesses[i] = int64(values[64 * block + i]) - least
        _pack(excesses, end - start, words[start:])


@kernel
def _gather(handle: int, length: int, indices: Indices, values: Indices) -> None:
    for i in range(len(indices)):
        values[i] = read(handle, indices[i]) if 0 <= indices[i] < length else 0
