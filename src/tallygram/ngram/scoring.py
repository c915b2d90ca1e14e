"""log p(w | h): the longest n-gram that the trie has, plus the back-offs of the longer contexts.

A state is `bytes`: for the last one, two, ... tokens, their node as an int64.
"""

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices, Octets, Singles
from tallygram.base.intrinsics import address_of, below, load_word, raw, scratch
from tallygram.base.jit import inline, kernel
from tallygram.base.options import MAX_ORDER
from tallygram.ngram.search import find_all, find_one
from tallygram.ngram.trie import backoff_of, children_of, probability_of
from tallygram.storage.columns import read_float_soon
from tallygram.tokenizers.lookup import START

_BLOCK = 512
_WINDOW = _BLOCK + MAX_ORDER
_CHARGES = 2 * _WINDOW  # each token lengthens the match by one at most, and each charge shortens it


@kernel
def score_ids(trie: Array, ids: Ids, bos: bool, scores: Singles, orders: Octets) -> float:
    """Score sentences that each open with <s>, and return the sum.

    Unless `scores` is empty, it and `orders` get each token's score and the length of its match.
    A block of tokens goes up the orders together, so that its cache misses overlap.
    """
    # By token: its longest match so far, that match's length, and the back-offs that it pays.
    nodes, lengths = raw(scratch(_WINDOW, np.int64)), raw(scratch(_WINDOW, np.int64))
    paid = raw(scratch(_WINDOW, np.float64))
    # The tokens whose context is in the trie at this order; and by search, what is sought.
    alive, asked = raw(scratch(_WINDOW, np.int64)), raw(scratch(_WINDOW, np.int64))
    parents, words = scratch(_WINDOW, np.int64), scratch(_WINDOW, np.int64)
    found = scratch(_WINDOW, np.int64)
    # By back-off: the context's node, and the token that pays above the context's level.
    contexts, payers = raw(scratch(_CHARGES, np.int64)), raw(scratch(_CHARGES, np.int64))
    total = 0.0
    for first in range(0, len(ids), _BLOCK):
        history = min(first, len(trie) - 1)
        size, tokens = min(history + _BLOCK, len(ids) - first + history), raw(ids[first - history :])
        count = charges = 0
        for i in range(size):
            nodes[i], lengths[i], paid[i] = tokens[i], bos or tokens[i] != START, 0.0
            alive[count] = i + 1
            count += lengths[i]
        for n in range(1, len(trie)):
            count -= count > 0 and alive[count - 1] == size
            searches = 0
            for j in range(count):
                i = asked[searches] = alive[j]
                raw(parents)[searches] = contexts[charges + j] = nodes[i - 1]
                raw(words)[searches] = tokens[i]
                searches += (lengths[i] == n) & (tokens[i] != START)  # the trie has every suffix
            level = trie[n]
            children = trie[n - 1].children
            find_all(children, level.words, level.nodes, parents[:searches], words, found)
            for j in range(searches):
                i, absent = asked[j], below(raw(found)[j], 0)
                nodes[i] = nodes[i] & absent | raw(found)[j] & ~absent
                lengths[i] += 1 + absent
            waiting, count, earlier = count, 0, charges
            for j in range(waiting):
                i = alive[j]
                contexts[charges], payers[charges] = contexts[earlier + j], i << 8 | n - 1
                alive[count] = i + 1
                count += lengths[i] > n
                charges += lengths[i] <= n
            for j in range(earlier, charges):
                read_float_soon(trie[n - 1].backoffs, trie[n - 1].backoff_codes, contexts[j])
            if not count:
                break
        for i in range(history, size):
            level = trie[lengths[i] - (lengths[i] > 0)]
            read_float_soon(level.probabilities, level.probability_codes, nodes[i])
        for j in range(charges):
            paid[payers[j] >> 8] += backoff_of(trie, payers[j] & 0xFF, contexts[j])
        for i in range(history, size):
            own = probability_of(trie, lengths[i] - (lengths[i] > 0), nodes[i])
            score = np.float32(paid[i] + own if tokens[i] != START else 0.0)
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
        matched, score, node = 1, 0.0, np.int64(word)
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
    return np.float32(score), length


@inline
def read_state(trie: Array, state: bytes, nodes: Indices) -> int:
    """Copy a state's nodes and return how many. Those of another model stop it short."""
    for n in range(min(len(state) >> 3, len(trie) - 1)):
        nodes[n] = load_word(address_of(state) + 8 * n)
        if not 0 <= nodes[n] < trie[n].nodes:
            return n
    return min(len(state) >> 3, len(trie) - 1)
