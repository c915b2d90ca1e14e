"""log p(w | h): the longest n-gram that the trie has, plus the back-offs of the longer contexts.

A state is `bytes`: for the last one, two, ... tokens, their node as an int64.
"""

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices, Octets, Singles
from tallygram.base.intrinsics import address_of, load_word, scratch
from tallygram.base.jit import inline, kernel
from tallygram.base.options import MAX_ORDER
from tallygram.ngram.search import find_all, find_one
from tallygram.ngram.trie import backoff_of, children_of, probability_of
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
    nodes, lengths = scratch(_WINDOW, np.int64), scratch(_WINDOW, np.int64)  # the longest match
    alive, asked = scratch(_WINDOW, np.int64), scratch(_WINDOW, np.int64)
    parents, words = scratch(_WINDOW, np.int64), scratch(_WINDOW, np.int64)
    found, sums = scratch(_WINDOW, np.int64), scratch(_WINDOW, np.float64)
    contexts, charged = scratch(_CHARGES, np.int64), scratch(_CHARGES, np.int64)
    total = 0.0
    for first in range(0, len(ids), _BLOCK):
        history = min(first, len(trie) - 1)
        window = ids[first - history : first + _BLOCK]
        count = charges = 0
        for i in range(len(window)):
            nodes[i], lengths[i], sums[i] = window[i], bos or window[i] != START, 0.0
            alive[count] = i
            count += lengths[i]
        for n in range(1, len(trie)):
            # `alive` holds the tokens that end an n-gram. Each is a context for the token after,
            # which is worth a search only if it ends an n-gram too: the trie has every suffix.
            count -= count > 0 and alive[count - 1] == len(window) - 1
            searches = 0
            for j in range(count):
                i = alive[j] + 1
                asked[searches], parents[searches], words[searches] = i, nodes[i - 1], window[i]
                searches += (lengths[i] == n) & (window[i] != START)
                contexts[charges + j] = nodes[i - 1]
            level = trie[n]
            find_all(
                trie[n - 1].children, level.words, level.nodes, parents[:searches], words, found
            )
            for j in range(searches):
                nodes[asked[j]] = found[j] if found[j] >= 0 else nodes[asked[j]]
                lengths[asked[j]] += found[j] >= 0
            waiting, count = count, 0
            pending = contexts[charges:]
            for j in range(waiting):
                i = alive[j] + 1
                contexts[charges], charged[charges], alive[count] = pending[j], i << 8 | n, i
                count += lengths[i] > n
                charges += lengths[i] <= n
            if not count:
                break
        for j in range(charges):
            sums[charged[j] >> 8] += backoff_of(trie, (charged[j] & 0xFF) - 1, contexts[j])
        for i in range(history, len(window)):
            score = np.float32(sums[i] + probability_of(trie, max(lengths[i] - 1, 0), nodes[i]))
            score = score if window[i] != START else np.float32(0)
            total += score
            if len(scores):
                scores[first - history + i], orders[first - history + i] = score, lengths[i]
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
