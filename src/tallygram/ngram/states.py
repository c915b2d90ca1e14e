"""Scores a token at a time. A state is `bytes`: for the last one, two, ... tokens, their node.

It keeps only the contexts that can still change a score.
"""

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices
from tallygram.base.intrinsics import address_of, float32, int64, load_word, raw, scratch
from tallygram.base.jit import inline, kernel, kernel_with_gil
from tallygram.base.objects import content_of, new_bytes, pinned
from tallygram.base.options import MAX_ORDER
from tallygram.ngram.search import approach_one, find_one, narrowed
from tallygram.ngram.trie import LEVEL, backoff_of, children_of, probability_of
from tallygram.storage.columns import read_soon
from tallygram.storage.floats import read_float_soon


@kernel_with_gil
def step(pins: int, state: bytes, word: int) -> tuple[float, int, bytes]:
    """A word's score, the length of its match, and the state after it. The trie is pinned."""
    trie, nodes = pinned(pins, 0, LEVEL), scratch(MAX_ORDER, np.int64)
    score, matched = _step(trie, nodes, read_state(trie, content_of(state), nodes), word)
    return float32(score), matched, new_bytes(address_of(nodes), 8 * _kept(trie, nodes, matched))


@kernel
def follow(trie: Array, state: bytes, ids: Ids, nodes: Indices) -> int:
    """Write the state after some tokens into `nodes`, and return its length."""
    length = read_state(trie, state, nodes)
    first = max(len(ids) - len(trie), 0)
    length *= first == 0
    for word in ids[first:]:
        length = min(_step(trie, nodes, length, int64(word))[1], len(trie) - 1)
    return _kept(trie, nodes, length)


@inline
def read_state(trie: Array, state: bytes, nodes: Indices) -> int:
    """Copy a state's nodes and return how many. Those of another model stop it short."""
    for n in range(min(len(state) >> 3, len(trie) - 1)):
        nodes[n] = load_word(address_of(state) + 8 * n)
        if not 0 <= nodes[n] < trie[n].nodes:
            return n
    return min(len(state) >> 3, len(trie) - 1)


@inline
def _step(trie: Array, nodes: Indices, length: int, word: int) -> tuple[float, int]:
    """Turn the contexts into the n-grams that end in a word. Returns its score, and how many.

    Each pass asks memory for what the next will need, at every level at once.
    """
    lows, highs = raw(scratch(MAX_ORDER, np.int64)), raw(scratch(MAX_ORDER, np.int64))
    _expect(trie, 0, word)
    for n in range(length):
        lows[n], highs[n] = children_of(trie, n, nodes[n])
        approach_one(trie[n + 1], lows[n], highs[n], word)
    for n in range(length):
        if not trie[n + 1].ranked:
            lows[n], highs[n] = narrowed(trie[n + 1], lows[n], highs[n], word)
        _expect(trie, n + 1, lows[n])

    matched, score, node, target = 1, 0.0, word, word
    for n in range(length):
        context, nodes[n] = nodes[n], node
        longer = find_one(trie[n + 1].words, lows[n], highs[n], target) if matched > n else -1
        if longer < 0:
            score += backoff_of(trie, n, context)
        else:
            _expect(trie, n + 1, longer)
            matched, node = n + 2, longer
            if n + 2 < len(trie) and trie[n + 2].ranked:
                target = longer - children_of(trie, n, context)[0]
    nodes[length] = node
    return score + probability_of(trie, matched - 1, node), matched


@inline
def _expect(trie: Array, level: int, node: int) -> None:
    read_float_soon(trie[level].probabilities, trie[level].probability_codes, node)
    if level + 1 < len(trie):
        read_soon(trie[level].children, node, node + 1)
        read_float_soon(trie[level].backoffs, trie[level].backoff_codes, node)


@inline
def _kept(trie: Array, nodes: Indices, length: int) -> int:
    """How many of these n-grams are contexts that matter."""
    length = min(length, len(trie) - 1)
    while length:
        low, high = children_of(trie, length - 1, nodes[length - 1])
        if low < high or backoff_of(trie, length - 1, nodes[length - 1]) != 0:
            break
        length -= 1
    return length
