"""Finds words among the successors of contexts: the step under scoring, smoothing and importing."""

import numpy as np

from tallygram.base.arrays import Indices
from tallygram.base.intrinsics import below, raw, scratch
from tallygram.base.jit import inline, kernel
from tallygram.storage.columns import Packed, read, read_soon

_BATCH = 512
_LOOKAHEAD = 24


def find(children: Packed, words: Packed, parents: Indices, targets: Indices) -> Indices:
    """Where each target is among its parent's words, or -1. A parent may itself be -1."""
    nodes = np.empty(len(parents), np.int64)
    if len(nodes):  # a well-formed ARPA file never needs the kernel
        find_all(children.handle, words.handle, len(words), parents, targets, nodes)
    return nodes


@kernel
def find_all(
    children: int, words: int, size: int, parents: Indices, targets: Indices, nodes: Indices
) -> None:
    """Many binary searches, a step of each in turn, so that their cache misses overlap.

    A search keeps a range in which its target must be if it is anywhere. Words are distinct and
    ascend, so word w is among the first w + 1: common words, whose ids are low, are found sooner.
    """
    lows, widths = raw(scratch(_BATCH, np.int64)), raw(scratch(_BATCH, np.int64))
    sought, searching = raw(scratch(_BATCH, np.int64)), raw(scratch(_BATCH, np.int64))
    for first in range(0, len(parents), _BATCH):
        batch, count = min(_BATCH, len(parents) - first), 0
        for i in range(min(batch, _LOOKAHEAD)):
            read_soon(children, raw(parents)[first + i])
        for i in range(batch):
            read_soon(children, raw(parents)[min(first + i + _LOOKAHEAD, len(parents) - 1)])
            parent, target = raw(parents)[first + i], raw(targets)[first + i]
            low, high = read(children, parent & ~below(parent, 0)), read(children, parent + 1)
            width = _least(high - low, target + 1) if high <= size else 0
            lows[i], widths[i], sought[i] = low & below(0, width), width, target
            read_soon(words, low + (width >> 1))
            searching[count] = i
            count += width > 1
        while count:
            remaining = 0
            for j in range(count):
                i = searching[j]
                half = widths[i] >> 1
                low = lows[i] + (half & ~below(sought[i], read(words, lows[i] + half)))
                width = widths[i] - half
                read_soon(words, low + (width >> 1))
                lows[i], widths[i], searching[remaining] = low, width, i
                remaining += width > 1
            count = remaining
        for i in range(batch):
            absent = below(widths[i], 1) | below(0, read(words, lows[i]) ^ sought[i])
            raw(nodes)[first + i] = lows[i] | absent


@inline
def find_one(words: int, low: int, high: int, target: int) -> int:
    """Where the target is among `words[low:high]`, or -1."""
    width = _least(high - low, target + 1)
    while width > 1:
        half = width >> 1
        width -= half
        read_soon(words, low + (width >> 1))
        read_soon(words, low + half + (width >> 1))
        low += half & ~below(target, read(words, low + half))
    return low if width > 0 and read(words, low) == target else -1


@inline
def _least(a: int, b: int) -> int:
    return b + (a - b & below(a, b))
