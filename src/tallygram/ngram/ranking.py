"""What may follow a state: every token's score, or the best few without touching the rest."""

import numpy as np

from tallygram.base.arrays import Array, Indices, Singles
from tallygram.base.intrinsics import float32, load_float, prefetch, scratch
from tallygram.base.jit import inline, kernel
from tallygram.base.options import MAX_ORDER
from tallygram.ngram.search import find_one
from tallygram.ngram.states import read_state
from tallygram.ngram.trie import PEAK_BITS, backoff_of, children_of, probability_of
from tallygram.storage.columns import read, read_soon
from tallygram.storage.floats import read_float_soon
from tallygram.tokenizers.lookup import START


@kernel
def fill_distribution(trie: Array, state: bytes, scores: Singles) -> None:
    """Every token's score. Each order's successors overwrite those of the order below."""
    lows, highs = scratch(MAX_ORDER, np.int64), scratch(MAX_ORDER, np.int64)
    weights = scratch(MAX_ORDER, np.float64)
    length = successors(trie, state, lows, highs, weights)
    _fill_unigrams(trie[0].probabilities, trie, weights[0], scores)
    for n in range(1, length + 1):
        for node in range(lows[n], highs[n]):
            scores[word_at(trie, n, node, lows)] = weights[n] + probability_of(trie, n, node)
    scores[START] = -np.inf


@kernel
def best_successors(trie: Array, state: bytes, words: Indices, scores: Singles) -> int:
    """Fill the arrays with the best tokens, best first and ties by id, and return how many."""
    return best_above(trie, state, float32(-np.inf), words, scores)


@inline
def best_above(trie: Array, state: bytes, floor: float, words: Indices, scores: Singles) -> int:
    """Longer contexts go first, and raise the floor, under which whole blocks are passed."""
    lows, highs = scratch(MAX_ORDER, np.int64), scratch(MAX_ORDER, np.int64)
    weights = scratch(MAX_ORDER, np.float64)
    length = successors(trie, state, lows, highs, weights)
    for n in range(1, length + 1):
        prefetch(trie[n].summits + 4 * (lows[n] >> 2 * PEAK_BITS))
        prefetch(trie[n].peaks + 4 * (lows[n] >> PEAK_BITS))
        read_float_soon(trie[n].probabilities, trie[n].probability_codes, lows[n])
        read_soon(trie[n].words, lows[n], lows[n])
    count, last = 0, -1  # the word to beat at the floor
    for n in range(length, -1, -1):
        level, weight, node = trie[n], weights[n], lows[n]
        while node < highs[n]:
            block = node >> PEAK_BITS
            if float32(weight + load_float(level.summits + 4 * (block >> PEAK_BITS))) < floor:
                node = (block >> PEAK_BITS) + 1 << 2 * PEAK_BITS
                continue
            first, node = node, min(block + 1 << PEAK_BITS, highs[n])
            peak = float32(weight + load_float(level.peaks + 4 * block))
            if peak < floor or (peak == floor and word_at(trie, n, first, lows) > last):
                continue
            for candidate in range(first, node):
                score = float32(weight + probability_of(trie, n, candidate))
                if score < floor:
                    continue
                word = word_at(trie, n, candidate, lows)
                better = score > floor or word < last
                if better and is_own(trie, n, candidate, word, length, lows, highs):
                    count = insert_ranked(word, score, words, scores, count)
                    if count == len(words):
                        floor, last = scores[count - 1], words[count - 1]
    return count


@inline
def successors(trie: Array, state: bytes, lows: Indices, highs: Indices, weights: Array) -> int:
    """For each level: the state's successors there, and the back-offs paid to get down to it."""
    contexts = scratch(MAX_ORDER, np.int64)
    length = read_state(trie, state, contexts)
    weights[length] = 0
    for n in range(length, 0, -1):
        lows[n], highs[n] = children_of(trie, n - 1, contexts[n - 1])
        weights[n - 1] = weights[n] + backoff_of(trie, n - 1, contexts[n - 1])
    lows[0], highs[0] = 0, trie[0].nodes
    return length


@inline
def _fill_unigrams(values: int, trie: Array, weight: float, scores: Singles) -> None:
    """The test is outside the loop so that the usual case is vectorised."""
    if trie[0].probability_codes:
        for word in range(len(scores)):
            scores[word] = weight + probability_of(trie, 0, word)
    else:
        for word in range(len(scores)):
            scores[word] = weight + load_float(values + 4 * word)


@inline
def word_at(trie: Array, level: int, node: int, lows: Indices) -> int:
    """The word of a state's successor. A rank leads to the same word among those a level below."""
    while trie[level].ranked:
        node = min(lows[level - 1] + read(trie[level].words, node), trie[level - 1].nodes)
        level -= 1
    return min(read(trie[level].words, node), trie[0].nodes - 1) if level else node


@inline
def is_own(
    trie: Array, level: int, node: int, word: int, length: int, lows: Indices, highs: Indices
) -> bool:
    """Whether a word gets its score at this node. If any longer context has it, the next has."""
    if word == START or level == length:
        return word != START
    target = node - lows[level] if trie[level + 1].ranked else word
    return find_one(trie[level + 1].words, lows[level + 1], highs[level + 1], target) < 0


@inline
def insert_ranked(word: int, score: float, words: Indices, scores: Singles, count: int) -> int:
    at = min(count, len(words) - 1)
    while at and (scores[at - 1] < score or (scores[at - 1] == score and words[at - 1] > word)):
        words[at], scores[at] = words[at - 1], scores[at - 1]
        at -= 1
    words[at], scores[at] = word, score
    return min(count + 1, len(words))
