"""Finds words among the successors of contexts: the step under scoring, smoothing and importing."""

from typing import Any

import numpy as np

from tallygram.base.arrays import Indices
from tallygram.base.intrinsics import below, raw, scratch
from tallygram.base.jit import inline, kernel
from tallygram.ngram.guide import FEW, band_of, slots_of
from tallygram.storage.columns import (
    Packed,
    read,
    read_even,
    read_even_soon,
    read_one_soon,
    read_soon,
)

NOTHING = (0, 0)

_BATCH = 488  # not 512: arrays 4 KiB apart compete for the same cache sets
_LOOKAHEAD = 32
_LAST_STEPS = (FEW - 1).bit_length()


def find(
    children: Packed,
    words: Packed,
    parents: Indices,
    targets: Indices,
    guide: tuple[int, int] = (0, 0),
) -> Indices:
    """Where each target is among its parent's words, or -1. A parent may itself be -1."""
    nodes = np.empty(len(parents), np.int64)
    find_all(children.handle, words.handle, len(words), *guide, parents, targets, nodes, NOTHING)
    return nodes


@kernel
def find_all(
    children: int,
    words: int,
    size: int,
    guide: int,
    scale: int,
    parents: Indices,
    targets: Indices,
    nodes: Indices,
    onward: tuple[int, int],
) -> None:
    """Many binary searches, in stages that each prefetch for the next, so that misses overlap.

    A search keeps a range in which its target must be if it is anywhere: the context's successors;
    then, where there is a guide, one band of them; then halves of that.

    Few searches leave memory idle, so they may prefetch the answers from two `onward` columns too.
    """
    widths, slots = raw(scratch(_BATCH, np.int64)), raw(scratch(_BATCH, np.int64))
    wide = raw(scratch(_BATCH, np.int64))  # the searches that are not yet down to a few words
    for first in range(0, len(parents), _BATCH):
        contexts, sought, lows = raw(parents[first:]), raw(targets[first:]), raw(nodes[first:])
        batch, count = min(_BATCH, len(parents) - first), 0
        for i in range(min(batch, _LOOKAHEAD)):
            read_soon(children, contexts[i], contexts[i] + 1)
        for i in range(batch):
            if i + _LOOKAHEAD < batch:
                read_soon(children, contexts[i + _LOOKAHEAD], contexts[i + _LOOKAHEAD] + 1)
            low = high = 0
            if contexts[i] >= 0:
                low, high = read(children, contexts[i]), read(children, contexts[i] + 1)
            if not low <= high <= size:
                low = high = 0
            lows[i], widths[i], wide[count] = low, high - low, i
            count -= FEW - widths[i] >> 63

        for j in range(count if guide else 0):
            i = wide[j]
            slots[j] = _slot(lows[i], widths[i], sought[i], scale)
            read_even_soon(guide, slots[j] >> 1, (slots[j] >> 1) + 1)
        waiting, count = count, 0
        for j in range(waiting):
            i = wide[j]
            if guide:
                lows[i], widths[i] = _band(guide, slots[j], lows[i], widths[i])
            _approach(words, lows[i], widths[i])
            wide[count] = i
            count -= FEW - widths[i] >> 63

        while count:
            waiting, count = count, 0
            for j in range(waiting):
                i = wide[count] = wide[j]
                lows[i], widths[i] = _halved(words, lows[i], widths[i], sought[i])
                _approach(words, lows[i], widths[i])
                count -= FEW - widths[i] >> 63

        for i in range(min(batch, _LOOKAHEAD)):
            _approach(words, lows[i], widths[i])
        for i in range(batch if onward[0] else 0):
            middle = lows[i] + (widths[i] >> 1)
            read_one_soon(onward[0], middle)
            read_one_soon(onward[1], middle)
        for i in range(batch):
            if i + _LOOKAHEAD < batch:
                _approach(words, lows[i + _LOOKAHEAD], widths[i + _LOOKAHEAD])
            low, width = lows[i], widths[i]
            for _ in range(_LAST_STEPS):
                low, width = _halved(words, low, width, sought[i])
            lows[i] = low | (width - 1 | -(read(words, low) ^ sought[i])) >> 63


@inline
def find_one(words: int, low: int, high: int, target: int) -> int:
    """Where the target is among `words[low:high]`, or -1. Word w is among the first w + 1."""
    width = min(high - low, target + 1)
    while width > 1:
        read_soon(words, low + (width >> 2), low + width - (width >> 2))
        low, width = _halved(words, low, width, target)
    return low if width > 0 and read(words, low) == target else -1


@inline
def approach_one(level: Any, low: int, high: int, word: int) -> None:
    """Prefetch for `narrowed`, or where that has nothing to do, for `find_one`."""
    if level.guide and high - low > FEW:
        slot = _slot(low, high - low, word, level.scale) >> 1
        read_even_soon(level.guide, slot, slot + 1)
    else:
        _approach(level.words, low, high - low)


@inline
def narrowed(level: Any, low: int, high: int, word: int) -> tuple[int, int]:
    """The part of a context's successors in which the level's guide says that a word would be."""
    if not level.guide or high - low <= FEW:
        return low, high
    low, width = _band(level.guide, _slot(low, high - low, word, level.scale), low, high - low)
    _approach(level.words, low, width)
    return low, low + width


@inline
def _slot(low: int, width: int, target: int, scale: int) -> int:
    """A target's slot in the guide, above a bit that is set if it is the context's last."""
    slot, bands = slots_of(low, low + width)
    band = min(band_of(target, scale, bands), bands - 1)
    return slot + band << 1 | (band + 1 == bands)


@inline
def _band(guide: int, slot: int, low: int, width: int) -> tuple[int, int]:
    start, last = read_even(guide, slot >> 1), below(0, slot & 1)
    end = read_even(guide, (slot >> 1) + 1) & ~last | width & last
    return (low + start, end - start) if start <= end <= width else (low, width)


@inline
def _approach(words: int, low: int, width: int) -> None:
    """Prefetch the middle of a range, or all of it if that is few words."""
    middle = width >> 1 & FEW - width >> 63
    read_soon(words, low + middle, low + width - 1 - middle)


@inline
def _halved(words: int, low: int, width: int, target: int) -> tuple[int, int]:
    half = width >> 1
    return low + (half & ~below(target, read(words, low + half))), width - half
