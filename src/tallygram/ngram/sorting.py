"""Sorts the rows of each context by word. A key is a word above a 32-bit row number."""

import numpy as np

from tallygram.base.arrays import Indices
from tallygram.base.intrinsics import below, bit_length, raw, scratch
from tallygram.base.jit import inline, kernel

ROW = 0xFFFFFFFF

_BATCH = 1024
_SMALL = 48
_DIGIT_BITS = 11
_DIGITS = 1 << _DIGIT_BITS


@kernel
def sort_groups(keys: Indices, bounds: Indices, spare: Indices) -> None:
    """Sort each `keys[bounds[i]:bounds[i + 1]]` by word. `spare` is as long as `keys`."""
    groups, ends = raw(scratch(_BATCH, np.int64)), raw(bounds)
    for first in range(0, len(bounds) - 1, _BATCH):
        count = 0
        for group in range(first, min(first + _BATCH, len(bounds) - 1)):
            groups[count] = group  # most groups have one row; pass them by without a branch
            count += ends[group + 1] - ends[group] > 1
        for i in range(count):
            rows = keys[ends[groups[i]] : ends[groups[i] + 1]]
            if len(rows) == 2:
                swap = (rows[0] ^ rows[1]) & below(rows[1], rows[0])
                rows[0], rows[1] = rows[0] ^ swap, rows[1] ^ swap
            elif len(rows) <= _SMALL:
                _rank_sort(rows, spare)
            else:
                _radix_sort(rows, spare)


@inline
def _rank_sort(keys: Indices, spare: Indices) -> None:
    """Keys are distinct, so the number of smaller ones is a key's place. Nothing to mispredict."""
    for i in range(len(keys)):
        spare[i] = keys[i]
    for i in range(len(keys)):
        smaller = 0
        for j in range(len(keys)):
            smaller += spare[j] < spare[i]
        raw(keys)[smaller] = spare[i]


@inline
def _radix_sort(keys: Indices, spare: Indices) -> None:
    """Low digits first, over just the bits in which the words differ."""
    differences = 0
    for i in range(len(keys)):
        differences |= keys[i] ^ keys[0]
    bits = bit_length(differences >> 32)
    passes = -(-bits // min(_DIGIT_BITS, bit_length(len(keys))))
    places = raw(scratch(_DIGITS, np.uint32))
    source, target = raw(keys), raw(spare)
    for done in range(passes):
        digit_bits = -(-bits // passes)
        shift, mask = 32 + done * digit_bits, (1 << digit_bits) - 1
        for digit in range(mask + 1):
            places[digit] = 0
        for i in range(len(keys)):
            places[source[i] >> shift & mask] += 1
        place = 0
        for digit in range(mask + 1):
            places[digit], place = place, place + places[digit]
        for i in range(len(keys)):
            at = source[i] >> shift & mask
            target[places[at]] = source[i]
            places[at] += 1
        source, target = target, source
    if passes & 1:
        for i in range(len(keys)):
            keys[i] = spare[i]
