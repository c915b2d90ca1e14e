"""Joins Python's strings as UTF-8 lines, holding the GIL only to ask where each one lies.

`str.join` and `str.encode` hold it throughout, and take longer than tokenising the result does.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from tallygram.base.arrays import Indices, Octets
from tallygram.base.intrinsics import address_of, copy_bytes, prefetch, raw
from tallygram.base.jit import bound, kernel, kernel_with_gil
from tallygram.base.objects import OBJECT, item_of, utf8_of

_LOOKAHEAD = 8


def joined_lines(texts: list[str]) -> tuple[bytes, int] | int:
    """Each text and an LF, and how many LFs that makes; or the index of one that is not text."""
    places = np.empty((2, len(texts)), np.int64)
    size = _locator()(texts, places)
    if size < 0:
        return ~size
    data = np.empty(size, np.uint8)
    lines = _copy(places, data)
    return data.tobytes(), lines


@cache
def _locator() -> Callable[[list[str], Indices], int]:
    return bound(_locate, like=(OBJECT, np.empty((2, 2), np.int64)))


@kernel_with_gil
def _locate(texts: list[str], places: Indices) -> int:
    """Write each one's address and size. Returns the total, or the complement of a bad index."""
    total = 0
    for i in range(places.shape[1]):
        text = utf8_of(item_of(texts, i))
        if not address_of(text):
            return ~i
        places[0, i], places[1, i] = address_of(text), len(text)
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
