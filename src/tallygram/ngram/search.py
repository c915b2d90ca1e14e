"""Finds words among the successors of contexts: the step under scoring, smoothing and importing."""

import numpy as np

from tallygram.base.arrays import Indices
from tallygram.base.intrinsics import scratch
from tallygram.base.jit import inline, kernel
from tallygram.storage.columns import Packed, read, read_soon

_BATCH = 256


def find(children: Packed, words: Packed, parents: Indices, targets: Indices) -> Indices:
    """Where each target is among its parent's words, or -1. A parent may itself be -1."""
    nodes = np.empty(len(parents), np.int64)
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
    widths, searching = scratch(_BATCH, np.int64), scratch(_BATCH, np.uint64)
    for first in range(0, len(parents), _BATCH):
        batch = min(_BATCH, len(parents) - first)
        contexts, sought, lows = parents[first:], targets[first:], nodes[first:]
        for i in range(batch):
            read_soon(children, contexts[i])
        count = np.uint64(0)
        for i in range(batch):
            parent = max(contexts[i], 0)
            low = min(read(children, parent), size)
            high = min(read(children, contexts[i] + 1), size)
            lows[i], widths[i] = low, min(high - low, sought[i] + 1)
            read_soon(words, low + (widths[i] >> 1))
            searching[count] = i
            count += np.uint64(widths[i] > 1)
        while count:
            remaining = np.uint64(0)
            for j in range(count):
                k = searching[j]
                half = widths[k] >> 1
                low = lows[k] + (half & -np.int64(read(words, lows[k] + half) <= sought[k]))
                width = widths[k] - half
                read_soon(words, low + (width >> 1))
                lows[k], widths[k] = low, width
                searching[remaining] = k
                remaining += np.uint64(width > 1)
            count = remaining
        for i in range(batch):
            found = (widths[i] > 0) & (read(words, lows[i]) == sought[i])
            lows[i] |= np.int64(found) - 1


@inline
def find_one(words: int, low: int, high: int, target: int) -> int:
    """Where the target is among `words[low:high]`, or -1."""
    width = min(high - low, target + 1)
    while width > 1:
        half = width >> 1
        width -= half
        read_soon(words, low + (width >> 1))
        read_soon(words, low + half + (width >> 1))
        low += half & -(read(words, low + half) <= target)
    return low if width > 0 and read(words, low) == target else -1
