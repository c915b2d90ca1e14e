"""Draws a token from the whole distribution without computing it, by rejection.

A proposal picks one of the 64-node blocks among the state's successors, by its peak, and then any
node in it. It stands with the chance of that node's probability over the peak, unless a longer
context has the same word. What stands is distributed exactly as the model says.
"""

import math

import numpy as np

from tallygram.base.arrays import Array, Doubles, Indices
from tallygram.base.intrinsics import int64, load_float, scratch
from tallygram.base.jit import inline, kernel
from tallygram.base.options import MAX_ORDER
from tallygram.ngram.ranking import is_own, successors, word_at
from tallygram.ngram.trie import PEAK_BITS, probability_of
from tallygram.tokenizers.lookup import START

_TRIES = 1 << 14


@kernel
def draw(
    trie: Array,
    state: bytes,
    power: float,
    seed: int,
    firsts: Indices,
    peaks: Doubles,
    sums: Doubles,
) -> int:
    """A token, with a chance in proportion to its probability to this power; -1 if none stood.

    The arrays need a slot for each block: its level and first node, its peak, its running weight.
    """
    lows, highs = scratch(MAX_ORDER, np.int64), scratch(MAX_ORDER, np.int64)
    weights = scratch(MAX_ORDER, np.float64)
    length, blocks, best = successors(trie, state, lows, highs, weights), 0, -np.inf
    for n in range(length + 1):
        first = lows[n]
        while first < highs[n] and blocks < len(firsts):
            last, peak = _block_end(first, highs[n]), -np.inf
            if last - first == 1 << PEAK_BITS and first:  # the very first holds <s>
                peak = load_float(trie[n].peaks + 4 * (first >> PEAK_BITS))
            else:
                for node in range(first, last):
                    peak = max(peak, probability_of(trie, n, node) if n or node != START else peak)
            firsts[blocks], peaks[blocks], sums[blocks] = (
                first << 6 | n,
                weights[n] + peak,
                last - first,
            )
            first, blocks, best = last, blocks + 1, max(best, weights[n] + peak)
    total, scale = 0.0, power * math.log(10)
    for block in range(blocks):
        sums[block] = total = total + sums[block] * math.exp(scale * (peaks[block] - best))
    for attempt in range(_TRIES if total > 0 else 0):
        target, block, width = total * _uniform(seed, 3 * attempt), 0, blocks
        while width > 1:
            block += width >> 1 if sums[block + (width >> 1) - 1] <= target else 0
            width -= width >> 1
        n, first = firsts[block] & 63, firsts[block] >> 6
        node = first + int64(
            (_block_end(first, highs[n]) - first) * _uniform(seed, 3 * attempt + 1)
        )
        shortfall = weights[n] + probability_of(trie, n, node) - peaks[block]
        if _uniform(seed, 3 * attempt + 2) < math.exp(scale * shortfall):
            word = word_at(trie, n, node, lows)
            if is_own(trie, n, node, word, length, lows, highs):
                return word
    return -1


@inline
def _block_end(first: int, high: int) -> int:
    return min((first >> PEAK_BITS) + 1 << PEAK_BITS, high)


@inline
def _uniform(seed: int, index: int) -> float:
    """The index-th number in [0, 1) of a seed's stream: a counter, thoroughly mixed."""
    bits = seed + index * 0x1E3779B97F4A7C15
    bits = (bits ^ bits >> 32 & 0xFFFFFFFF) * 0x2545F4914F6CDD1D
    bits = (bits ^ bits >> 29 & 0x7FFFFFFFF) * 0x5851F42D4C957F2D
    bits = (bits ^ bits >> 32 & 0xFFFFFFFF) * 0x2545F4914F6CDD1D
    return (bits >> 11 & (1 << 53) - 1) / (1 << 53)
