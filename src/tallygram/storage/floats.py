"""Columns of float32 values, plain or as codes, which kernels read in place."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tallygram.base.arrays import Array, Indices, Singles, slices
from tallygram.base.intrinsics import address_of, load_float, prefetch
from tallygram.base.jit import inline, kernel
from tallygram.base.workers import Workers
from tallygram.storage.columns import Packed, read_even, read_even_soon
from tallygram.storage.container import Tree
from tallygram.storage.spill import folder_of, pieces_of, spool_over

_MAX_CODES = (1 << 19) - 1
_LOOKAHEAD = 16
_SAMPLE, _CHUNK = 1 << 21, 1 << 16
_IMPOSSIBLE = -99
_ROUNDS = 200


@inline
def read_float(values: int, codes: int, index: int) -> float:
    """One value of a `Floats` column, given its two handles."""
    if codes:
        index = read_even(codes, index)
    value: float = load_float(values + 4 * index)
    return value


@inline
def read_float_soon(values: int, codes: int, index: int) -> None:
    if codes:
        read_even_soon(codes, index, index)
    else:
        prefetch(values + 4 * index)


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
        table, distinct = np.zeros(2 * room + 1, np.uint32), 0

        def number(piece: Singles) -> Array:
            nonlocal distinct
            codes = np.empty(len(piece), np.uint32)
            distinct = _code(piece.view(np.uint32), room, distinct, slots, table, codes)
            return codes

        for piece in pieces_of(values):  # twice, so that the codes are never held unpacked
            number(piece)
            if distinct < 0:
                break
        if distinct <= 0:
            return cls.plain(values)
        packed = Packed.of_each(values, distinct - 1, number)
        return cls(table[: 1 << packed.bits].view(np.float32), packed)

    @classmethod
    def plain(cls, values: Singles) -> Self:
        """Stored values are copied into one file, which can be mapped."""
        if not folder_of(values):
            return cls(values)
        whole = spool_over(values)
        for piece in pieces_of(values):
            whole.append(piece)
        return cls(whole.array)

    def quantized(self, bits: int, workers: Workers) -> Self:
        """Each value rounded to the nearest of 2^bits, which leave the least squared error.

        0 stays 0, and what is -99 or less stays so.
        """
        if self.codes is not None and self.codes.bits <= bits:
            return self
        sample = np.sort(self[:: len(self) // _SAMPLE + 1])
        parts = map(self.__getitem__, slices(len(self), _CHUNK))
        lowest = min((values.min() for values in parts), default=0)
        exact = [0.0, lowest] if lowest <= _IMPOSSIBLE else [0.0]
        rest = sample[(sample != 0) & (sample > _IMPOSSIBLE)]
        table = np.unique(np.r_[exact, _centres(rest, (1 << bits) - len(exact))].astype(np.float32))
        bounds = np.maximum((table[1:] + table[:-1]) / 2, _IMPOSSIBLE)
        codes = np.empty(len(self), np.uint32)

        def encode(part: slice) -> None:
            codes[part] = np.searchsorted(bounds, self[part])

        workers.run(encode, slices(len(self), _CHUNK))
        packed = Packed.of(codes, max(len(table) - 1, 0))
        return type(self)(np.pad(table, (0, (1 << packed.bits) - len(table))), packed)

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(tree["values"], tree["codes"] and Packed(**tree["codes"]))

    @property
    def handles(self) -> tuple[int, int]:
        return self.values.ctypes.data, 0 if self.codes is None else self.codes.handle

    def __len__(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    def __getitem__(self, where: slice | Indices) -> Singles:
        if isinstance(where, slice):
            return self.values[where if self.codes is None else self.codes[where]]
        values = np.empty(len(where), np.float32)
        _gather(*self.handles, len(self), where, values)
        return values

    def tree(self) -> Tree:
        return {"values": self.values, "codes": None if self.codes is None else self.codes.tree()}


def _centres(ascending: Singles, most: int) -> Array:
    """Lloyd's algorithm, from centres that are as dense as the cube root of the values' density."""
    distinct = np.unique(ascending)
    if len(distinct) <= most:
        return distinct
    values = ascending.astype(np.float64)
    marks = values[np.linspace(0, len(values) - 1, 8 * most).astype(np.int64)]
    spread = np.cumsum(np.diff(marks, prepend=marks[0]) ** (2 / 3))
    centres = np.interp((np.arange(most) + 0.5) / most * spread[-1], spread, marks)
    sums = np.concatenate(([0], np.cumsum(values)))
    for _ in range(_ROUNDS):
        cuts = np.r_[0, np.searchsorted(values, (centres[1:] + centres[:-1]) / 2), len(values)]
        sizes = np.diff(cuts)
        centres = np.where(sizes, np.diff(sums[cuts]) / np.maximum(sizes, 1), centres)
    return centres


@kernel
def _gather(values: int, codes: int, length: int, indices: Indices, found: Singles) -> None:
    for i in range(len(indices)):
        read_float_soon(values, codes, indices[min(i + 2 * _LOOKAHEAD, len(indices) - 1)])
        found[i] = read_float(values, codes, indices[i]) if 0 <= indices[i] < length else 0


@kernel
def _code(
    patterns: Array, room: int, distinct: int, slots: Indices, table: Array, codes: Array
) -> int:
    """Number the distinct bit patterns as they come, and return how many, or -1 past `room`.

    `slots` is a hash table of the `distinct` so far; a slot has a pattern below its code plus 1.
    """
    mask = len(slots) - 1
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
