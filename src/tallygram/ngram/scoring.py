"""log p(w | h): the longest n-gram that the trie has, plus the back-offs of the longer contexts.

A state is `bytes`: for the last one, two, ... tokens, their node as an int64.
"""

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices, Octets, Singles
from tallygram.base.intrinsics import address_of, float32, int64, load_word, raw, scratch
from tallygram.base.jit import inline, kernel
from tallygram.base.options import MAX_ORDER
from tallygram.ngram.search import find_all, find_one
from tallygram.ngram.trie import backoff_of, children_of, probability_of
from tallygram.storage.columns import read_float_soon
from tallygram.tokenizers.lookup import START

_WINDOW = 512
_BLOCK = _WINDOW - MAX_ORDER
_LISTS = 2 * _WINDOW + 1


@kernel
def score_ids(trie: Array, ids: Ids, bos: bool, scores: Singles, orders: Octets) -> float:
    """Score sentences that each open with <s>, and return the sum.

    Unless `scores` is empty, it and `orders` get each token's score and the length of its match.
    A block of tokens goes up the orders together, so that its cache misses overlap.
    """
    # By token: its longest match so far, that match's length, and the back-offs that it pays.
    nodes, lengths = raw(scratch(_LISTS, np.int64)), raw(scratch(_LISTS, np.int64))
    paid = raw(scratch(_LISTS, np.float64))
    # The n-grams of each order in turn, then of the next: where each ends, and its node.
    ends, grams = raw(scratch(_LISTS, np.int64)), raw(scratch(_LISTS, np.int64))
    # By search: where the n-gram would end, its context, its word, and the answer.
    asked, parents = raw(scratch(_WINDOW, np.int64)), scratch(_WINDOW, np.int64)
    words, found = scratch(_WINDOW, np.int64), scratch(_WINDOW, np.int64)
    # By back-off: the context's node, and the token that pays above the context's level.
    contexts, payers = raw(scratch(_LISTS, np.int64)), raw(scratch(_LISTS, np.int64))
    total = 0.0
    for first in range(0, len(ids), _BLOCK):
        history = min(first, len(trie) - 1)
        size, tokens = min(_BLOCK, len(ids) - first) + history, raw(ids[first - history :])
        count = charges = here = 0
        for i in range(size):
            nodes[i] = grams[count] = tokens[i]
            lengths[i], paid[i], ends[count] = 1, 0.0, i
            count += bos or tokens[i] != START
        lengths[size] = MAX_ORDER
        for n in range(1, len(trie)):
            searches, there, longer = 0, _WINDOW - here, 0
            for j in range(here + 1, here + count):  # an n-gram needs its prefix and its suffix
                i = asked[searches] = ends[j]
                raw(parents)[searches], raw(words)[searches] = grams[j - 1], tokens[i]
                searches += (ends[j - 1] + 1 == i) & (tokens[i] != START)
            level, below_it = trie[n], trie[n - 1]
            find_all(below_it.children, level.words, level.nodes, parents[:searches], words, found)
            for j in range(searches):
                ends[there + longer], grams[there + longer] = asked[j], raw(found)[j]
                longer += raw(found)[j] >= 0
            for j in range(there, there + longer):
                nodes[ends[j]], lengths[ends[j]] = grams[j], n + 1
            earlier = charges
            for j in range(here, here + count):
                contexts[charges], payers[charges] = grams[j], ends[j] + 1 << 8 | n - 1
                charges += lengths[ends[j] + 1] <= n
            for j in range(earlier, charges):
                read_float_soon(below_it.backoffs, below_it.backoff_codes, contexts[j])
            here, count = there, longer
            if not count:
                break
        for i in range(history, size):
            level = trie[lengths[i] - 1]
            read_float_soon(level.probabilities, level.probability_codes, nodes[i])
        for j in range(charges):
            paid[payers[j] >> 8] += backoff_of(trie, payers[j] & 0xFF, contexts[j])
        for i in range(history, size):
            own = probability_of(trie, lengths[i] - 1, nodes[i])
            score = float32((paid[i] + own) if tokens[i] != START else 0.0)
            total += score
            if len(scores):
                raw(scores)[first - history + i] = score
                raw(orders)[first - history + i] = lengths[i]
    return total


@kernel
def follow(trie: Array, state: bytes, ids: Ids, nodes: Indices) -> tuple[float, int]:
    """Write the state after some tokens into `nodes`. Returns the last one's score, and its length.

    A state keeps only the contexts that can still change a score.
    """
    length = read_state(trie, state, nodes)
    first = max(len(ids) - len(trie), 0)
    length *= first == 0
    score = 0.0
    for word in ids[first:]:
        matched, score, node = 1, 0.0, int64(word)
        for n in range(length):
            context, nodes[n] = nodes[n], node
            low, high = children_of(trie, n, context)
            longer = find_one(trie[n + 1].words, low, high, word) if matched > n else -1
            if longer < 0:
                score += backoff_of(trie, n, context)
            else:
                matched, node = n + 2, longer
        nodes[length] = node
        score += probability_of(trie, matched - 1, node)
        length = min(matched, len(trie) - 1)
    while length:
        low, high = children_of(trie, length - 1, nodes[length - 1])
        if low < high or backoff_of(trie, length - 1, nodes[length - 1]) != 0:
            break
        length -= 1
    return float32(score), length


@inline
def read_state(trie: Array, state: bytes, nodes: Indices) -> int:
    """Copy a state's nodes and return how many. Those of another model stop it short."""
    for n in range(min(len(state) >> 3, len(trie) - 1)):
        nodes[n] = load_word(address_of(state) + 8 * n)
        if not 0 <= nodes[n] < trie[n].nodes:
            return n
    return min(len(state) >> 3, len(trie) - 1)
