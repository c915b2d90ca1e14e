"""A guide into wide contexts, so that a search among thousands of successors takes two steps.

A level's guide has a slot for every fourth node, so a context owns a slot for each four of its
successors. It cuts the vocabulary into that many bands, equal in the logarithm of the id, which by
Zipf's law hold about equally many successors. A slot says where in the context its band starts.
"""

import numpy as np

from tallygram.base.arrays import Array, Ids, slices
from tallygram.base.intrinsics import float_bits, int64, raw
from tallygram.base.jit import inline, kernel
from tallygram.ngram.chunks import chunks_of
from tallygram.storage.columns import Packed
from tallygram.storage.spill import discard, folder_of, spool_in

FEW = 8  # a context with more successors than this uses the guide

_CONTEXTS = 1 << 18
_WORTHWHILE = 0.4  # the share of a level that must be in wide contexts


def guide_for(children: Array, words: Array, vocabulary: int) -> Packed | None:
    """None if it would not earn its space."""
    parts = [slice(part.start, part.stop + 1) for part in slices(len(children) - 1, _CONTEXTS)]
    widths = (np.diff(children[part]) for part in parts)
    if sum(int(each[each > FEW].sum()) for each in widths) <= _WORTHWHILE * len(words):
        return None
    slots, largest = spool_in(folder_of(words), guide_length(len(words)), np.uint32), 0
    for contexts, nodes in chunks_of(children):
        base = nodes.start & ~3  # a multiple of four keeps the slots in step
        bounds = children[contexts.start : contexts.stop + 1].astype(np.int64) - base
        wide, own = np.flatnonzero(np.diff(bounds) > FEW), words[base : nodes.stop]
        filled = np.zeros(guide_length(len(own)) - 1, np.uint32)
        _fill(bounds[wide], bounds[wide + 1], own.astype(np.uint32), band_scale(vocabulary), filled)
        slots.append(filled[int(nodes.start > base) :])
        largest = max(largest, int(filled.max(initial=0)))
    slots.append(np.zeros(1, np.uint32))
    guide = Packed.of(slots.array, largest)
    discard(slots.array)
    return guide


def guide_length(nodes: int) -> int:
    return (nodes + 3 >> 2) + 1


def band_scale(vocabulary: int) -> int:
    """What `band_of` multiplies by, so that the last id stays below 2^56."""
    return (1 << 56) // (int(np.float32(vocabulary + 2).view(np.int32)) - (1 << 30) + 1)


@inline
def slots_of(low: int, high: int) -> tuple[int, int]:
    """A context's first slot, and how many it has."""
    return low + 3 >> 2, (high + 3 >> 2) - (low + 3 >> 2)


@inline
def band_of(word: int, scale: int, bands: int) -> int:
    """The bits of a float rise about as its logarithm, and those of 2.0 are 2^30."""
    return ((float_bits(word + 2) - (1 << 30)) * scale >> 24) * bands >> 32


@kernel
def _fill(lows: Array, highs: Array, words: Ids, scale: int, slots: Ids) -> None:
    for context in range(len(lows)):
        low, high = lows[context], highs[context]
        first, bands = slots_of(low, high)
        for node in range(low, high):  # count each band in the slot after it
            band = band_of(int64(raw(words)[node]), scale, bands) + 1
            raw(slots)[first + min(band, bands - 1)] += band < bands
        for band in range(1, bands):
            slots[first + band] += slots[first + band - 1]
