"""Joins Python's strings as UTF-8 lines, holding the GIL only to ask where each one lies.

`str.join` and `str.encode` hold it throughout, and take longer than tokenising the result does.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from tallygram.base.arrays import Array, Indices, Octets
from tallygram.base.intrinsics import (
    address_of,
    array_at,
    below,
    copy_bytes,
    int64,
    prefetch,
    raw,
    store_word,
)
from tallygram.base.jit import bound, inline, kernel, kernel_with_gil
from tallygram.base.objects import OBJECT, characters_of, item_of

_LOOKAHEAD = 8


def joined_lines(texts: list[str]) -> tuple[bytes, int] | int:
    """Each text and an LF, and how many LFs that makes; or the index of one that is not text."""
    places = np.empty((len(texts), 3), np.int64)
    if (size := _locator()(texts, places)) >= 0:
        size, lines = _copy(places, data := np.empty(size + 8, np.uint8))
    return ~size if size < 0 else (data[:size].tobytes(), lines)


@cache
def _locator() -> Callable[[list[str], Indices], int]:
    return bound(_locate, like=(OBJECT, np.empty((2, 3), np.int64)))


@kernel_with_gil
def _locate(texts: list[str], places: Indices) -> int:
    """Write their `characters_of`. Returns the room needed, or the complement of a bad index."""
    room = 0
    for i in range(len(places)):
        address, length, width = characters_of(item_of(texts, i))
        if length < 0:
            return ~i
        places[i, 0], places[i, 1], places[i, 2] = address, length, width
        room += length * min(width + 1, 4) + 1
    return room


@kernel
def _copy(places: Indices, data: Octets) -> tuple[int, int]:
    """Returns the size, or the complement of a bad index; and the number of LFs."""
    at, lines = address_of(data), 0
    for i in range(len(places)):
        prefetch(places[min(i + _LOOKAHEAD, len(places) - 1), 0])
        address, length, width = places[i, 0], places[i, 1], places[i, 2]
        if not width:
            copy_bytes(address, at, length)
            at += length
        elif width == 1:
            at = _encode(array_at(address, length, np.uint8), at)
        elif width == 2:
            at = _encode(array_at(address, length, np.uint16), at)
        else:
            at = _encode(array_at(address, length, np.uint32), at)
        if not at:
            return ~i, 0
        store_word(at, ord("\n"))
        at += 1
    for place in range(at - address_of(data)):
        lines += raw(data)[place] == 10
    return at - address_of(data), lines


@inline
def _encode(characters: Array, at: int) -> int:
    """Returns the address after the UTF-8, or 0 if there is a surrogate."""
    for character in characters:
        code = int64(character)
        if code < 0x800:  # blanks come at random in Cyrillic, so no branch tells these apart
            wide = below(0x7F, code)
            store_word(at, code ^ (code ^ (0x80C0 | code >> 6 | (code & 0x3F) << 8)) & wide)
            at += 1 - wide
        elif code >> 11 == 0x1B:
            return 0
        elif code < 0x10000:
            store_word(at, 0x8080E0 | code >> 12 | code << 2 & 0x3F00 | (code & 0x3F) << 16)
            at += 3
        else:
            sixes = code >> 18 | code >> 4 & 0x3F00 | code << 10 & 0x3F0000 | (code & 0x3F) << 24
            store_word(at, 0x808080F0 | sixes)
            at += 4
    return at
