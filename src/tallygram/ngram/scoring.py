"""log p(w | h): the longest n-gram that the trie has, plus the back-offs of the longer contexts."""

import numpy as np

from tallygram.base.arrays import Array, Ids, Octets, Singles
from tallygram.base.intrinsics import float32, int64, raw, scratch
from tallygram.base.jit import kernel
from tallygram.base.options import MAX_ORDER
from tallygram.ngram.search import find_all
from tallygram.ngram.trie import backoff_of, probability_of
from tallygram.storage.columns import read
from tallygram.storage.floats import read_float_soon
from tallygram.tokenizers.lookup import START

_WINDOW, _SHORT = 472, 100
_NODES = 128 * MAX_ORDER
_DEBTS = _WINDOW + 1  # each token lengthens the match by one at most, and each back-off shortens it


@kernel
def score_ids(trie: Array, ids: Ids, bos: bool, scores: Singles, orders: Octets) -> float:
    """Score sentences that each open with <s>, and return the sum.

    Unless `scores` is empty, it and `orders` get each token's score and the length of its match.
    A block of tokens goes up the orders together, so that its cache misses overlap.
    """
    window, top = min(_WINDOW, _NODES // len(trie)), len(trie) - 1
    nodes = raw(scratch(_NODES, np.int64))  # by level, then by the token that ends the n-gram
    # By token: the level of its longest match, the number of its contexts, and its score.
    levels, reach = raw(scratch(_WINDOW, np.int64)), raw(scratch(_WINDOW, np.int64))
    sums = raw(scratch(_WINDOW, np.float64))
    # By search: the token that would end the n-gram, its context, its word, and the answer.
    asked, parents = raw(scratch(_WINDOW, np.int64)), scratch(_WINDOW, np.int64)
    words, found = scratch(_WINDOW, np.int64), scratch(_WINDOW, np.int64)
    owed = raw(scratch(_DEBTS, np.int64))  # back-offs: a token, above the context's level
    total, first = 0.0, 0
    while first < len(ids):
        history = min(first, top)
        size, tokens = min(window, len(ids) - first + history), raw(ids[first - history :])
        searches, parent, stop = 0, -1, START if not bos else -1
        for i in range(size):
            word = nodes[i] = int64(tokens[i])
            asked[searches], raw(parents)[searches], raw(words)[searches] = i, parent, word
            levels[i], reach[i] = 0, (parent | (word ^ START) - 1) >> 63
            searches, parent = searches + 1 + reach[i], word if word != stop else -1
        for n in range(1, len(trie)):
            level, asking, row = trie[n], searches, n * window
            columns = trie[n - 1].children, level.words, level.nodes, level.guide, level.scale
            onward = (level.probabilities << 6 | 32) * (size < _SHORT), level.children
            find_all(*columns, parents[:asking], words, found, onward)
            if n < top and trie[n + 1].ranked:
                for j in range(asking):
                    raw(words)[j] = raw(found)[j] - read(trie[n - 1].children, raw(parents)[j])
            searches, before, parent = 0, -2, -1
            for j in range(asking):  # a longer n-gram needs its prefix and its suffix
                i, node = asked[j], raw(found)[j]
                nodes[row + i], levels[i] = node, n + (node >> 63)
                asked[searches], raw(parents)[searches] = i, parent
                raw(words)[searches] = raw(words)[j]
                searches += 1 + ((node | parent | before + 1 - i) >> 63)
                before, parent = i, node
            if not searches:
                break

        debts = 0
        for i in range(max(history, 1), size):  # it pays for each context as long as its match
            reach[i] = min(levels[i - 1] + 1, top) & ~reach[i]
        reach[0] = 0
        for i in range(history, size):
            n = levels[i]
            read_float_soon(trie[n].probabilities, trie[n].probability_codes, nodes[n * window + i])
            owed[debts] = i << 8 | n
            debts -= n - reach[i] >> 63
        debt = 0
        while debt < debts:
            i, n = owed[debt] >> 8, owed[debt] & 0xFF
            read_float_soon(trie[n].backoffs, trie[n].backoff_codes, nodes[n * window + i - 1])
            owed[debts] = owed[debt] + 1
            debt, debts = debt + 1, debts - (n + 1 - reach[i] >> 63)
        for i in range(history, size):
            sums[i] = probability_of(trie, levels[i], nodes[levels[i] * window + i])
        for debt in range(debts):
            i, n = owed[debt] >> 8, owed[debt] & 0xFF
            sums[i] += backoff_of(trie, n, nodes[n * window + i - 1])
        for i in range(history, size):
            sums[i] = float32(sums[i]) if tokens[i] != START else 0.0
        if len(scores):
            for i in range(history, size):
                raw(scores)[first - history + i] = sums[i]
                raw(orders)[first - history + i] = levels[i] + 1
        else:
            for i in range(history, size):
                total += sums[i]
        first += size - history
    return total
