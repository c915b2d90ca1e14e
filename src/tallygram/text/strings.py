"""Joins Python's strings as UTF-8 lines, holding the GIL only to ask where each one lies.

`str.join` and `str.encode` hold it throughout, and take longer than tokenising the result does.
"""

import numpy as np

from tallygram.base.arrays import Indices, Octets
from tallygram.base.intrinsics import address_of, copy_bytes, prefetch, raw, utf8_of_item
from tallygram.base.jit import kernel, kernel_with_gil

_LOOKAHEAD = 8


def joined_lines(texts: list[str]) -> tuple[bytes, int] | int:
    """Each text and an LF, and how many LFs that makes; or the index of one that is not text."""
    places = np.empty((2, len(texts)), np.int64)
    size = _locate(id(texts), places)
    if size < 0:
        return ~size
    data = np.empty(size, np.uint8)
    lines = _copy(places, data)
    return data.tobytes(), lines


@kernel_with_gil
def _locate(texts: int, places: Indices) -> int:
    """Write each one's address and size. Returns the total, or the complement of a bad index."""
    total = 0
    for i in range(places.shape[1]):
        places[0, i], places[1, i] = utf8_of_item(texts, i)
        if not places[0, i]:
            return ~i
        total += places[1, i] + 1
    return total


@kernel
def _copy(places: Indices, data: Octets) -> int:
    at = lines = 0
    for i in range(places.shape[1]):
        prefetch(places[0, min(i + _LOOKAHEAD, places.shape[1] - 1)])
        copy_bytes(places[0, i], address_of(data) + at, places[1, i])
        at += places[1, i] + 1
        data[at - 1] = 10
    for at in range(len(data)):
        lines += raw(data)[at] == 10
    return lines
