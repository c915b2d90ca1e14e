"""What may follow a state among the words with one prefix, which lie together in the alphabet.

A word's place is its index in the vocabulary's `alphabetical`. The few words that follow a context
are listed. The rest keep their unigram probabilities, scaled, and are passed a block at a time.
"""

import math
from typing import Any

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices, Octets, Singles
from tallygram.base.intrinsics import float32, int64, raw, scratch
from tallygram.base.jit import inline
from tallygram.base.objects import pinned
from tallygram.base.options import MAX_ORDER
from tallygram.ngram.ranking import insert_ranked, successors, word_at
from tallygram.ngram.search import find_one, narrowed
from tallygram.ngram.trie import probability_of
from tallygram.storage.columns import read
from tallygram.tokenizers.lookup import END

_BLOCK = 64
_SEARCH_COST = 24  # successors that can be read in the time of one search among them
_LN_10 = math.log(10)

# The words from the place `first` to `last`: how many are `listed`, and the weight of the others.
_RANGE = np.dtype(
    [("first", int), ("last", int), ("listed", int), ("backoff", float), ("total", float)]
)
_LISTED = np.dtype([("place", np.int64), ("chance", np.float64)])
_ALPHABETICAL, _PLACES, _UNIGRAMS, _SUMS, _CURRENT, _LIST, _IS_LISTED = range(7)


def prefix_arrays(alphabetical: Ids, scores: Singles) -> tuple[Array, ...]:
    """What the `pins` of this module's functions begin with. `scores` are the unigrams'."""
    size, places = len(alphabetical), np.zeros_like(alphabetical)
    places[alphabetical] = np.arange(size)
    unigrams = np.exp(_LN_10 * scores[alphabetical].astype(np.float64))
    unigrams[places[: END + 1]], places[: END + 1] = 0, size  # markers finish no word
    sums = np.add.reduceat(unigrams, np.arange(0, size, _BLOCK))
    room = np.zeros(1, _RANGE), np.empty(size, _LISTED), np.empty(size, np.uint8)
    return alphabetical, places, unigrams, sums, *room


@inline
def narrow(
    pins: int, trie: Array, state: bytes, prefix: Octets, spelling: Octets, offsets: Ids
) -> bool:
    """Get ready for `best_within`. False if no word with the prefix can follow the state."""
    alphabetical, span = pinned(pins, _ALPHABETICAL, np.uint32), pinned(pins, _CURRENT, _RANGE)[0]
    span.first = _places_before(prefix, False, spelling, offsets, alphabetical)
    span.last = _places_before(prefix, True, spelling, offsets, alphabetical)
    _list_successors(pins, trie, state, span)

    unigrams, sums = pinned(pins, _UNIGRAMS, np.float64), pinned(pins, _SUMS, np.float64)
    own, others, place = 0.0, 0.0, span.first
    while place < span.last:
        whole = place % _BLOCK == 0 and place + _BLOCK <= span.last
        others += sums[place // _BLOCK] if whole else unigrams[place]
        place += _BLOCK if whole else 1
    for word in pinned(pins, _LIST, _LISTED)[: span.listed]:
        own, others = own + word.chance, others - unigrams[word.place]
    unlisted = span.listed < span.last - span.first
    span.total = own + span.backoff * max(others, 0.0) * unlisted
    return span.total > 0


@inline
def best_within(pins: int, floor: float, words: Indices, scores: Singles) -> int:
    """As `best_above`, given that the word has the prefix."""
    alphabetical, span = pinned(pins, _ALPHABETICAL, np.uint32), pinned(pins, _CURRENT, _RANGE)[0]
    unigrams, sums = pinned(pins, _UNIGRAMS, np.float64), pinned(pins, _SUMS, np.float64)
    is_listed, scale, count = pinned(pins, _IS_LISTED, np.uint8), 1 / span.total, 0
    scores[-1] = 10.0**floor  # until the end, these are probabilities
    for word in pinned(pins, _LIST, _LISTED)[: span.listed]:
        if float32(scale * word.chance) > scores[-1]:
            chance = float32(scale * word.chance)
            count = insert_ranked(int64(alphabetical[word.place]), chance, words, scores, count)
    scale *= span.backoff
    for block in range(span.first // _BLOCK, -(-span.last // _BLOCK)):
        if scale * sums[block] <= scores[-1]:
            continue
        for place in range(max(block * _BLOCK, span.first), min((block + 1) * _BLOCK, span.last)):
            chance = float32(scale * unigrams[place])
            if chance > scores[-1] and not is_listed[place]:
                count = insert_ranked(int64(alphabetical[place]), chance, words, scores, count)
    for i in range(count):
        scores[i] = math.log10(scores[i])
    return count


@inline
def _places_before(
    prefix: Octets, inclusive: bool, spelling: Octets, offsets: Ids, alphabetical: Ids
) -> int:
    """How many words sort before the prefix; if `inclusive`, with those that begin with it."""
    low, high = 0, len(alphabetical)
    while low < high:
        middle = low + high >> 1
        word = spelling[offsets[alphabetical[middle]] : offsets[alphabetical[middle] + 1]]
        same = 0
        while same < min(len(word), len(prefix)) and word[same] == prefix[same]:
            same += 1
        if inclusive if same == len(prefix) else same == len(word) or word[same] < prefix[same]:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _list_successors(pins: int, trie: Array, state: bytes, span: Any) -> None:
    """Longest context first. At each level, read all its successors or seek each word."""
    lows, highs = scratch(MAX_ORDER, np.int64), scratch(MAX_ORDER, np.int64)
    weights = scratch(MAX_ORDER, np.float64)
    length = successors(trie, state, lows, highs, weights)
    places, is_listed = raw(pinned(pins, _PLACES, np.uint32)), pinned(pins, _IS_LISTED, np.uint8)
    first, last, largest = span.first, span.last, trie[0].nodes - 1
    is_listed[first:last] = 0
    span.listed, span.backoff = 0, math.exp(_LN_10 * weights[0])
    for n in range(length, 0, -1):
        words, ranked = trie[n].words, trie[n].ranked
        if _SEARCH_COST * (last - first) < highs[n] - lows[n]:
            for word in pinned(pins, _ALPHABETICAL, np.uint32)[first:last]:
                node = _successor(trie, n, int64(word), lows, highs) if word > END else -1
                if node >= 0:
                    _list(pins, span, places[word], weights[n] + probability_of(trie, n, node))
            continue
        for node in range(lows[n], highs[n]):
            word = word_at(trie, n, node, lows) if ranked else min(read(words, node), largest)
            place = int64(places[word])
            if (place - first | last - 1 - place) >= 0:  # one branch for both ends
                _list(pins, span, place, weights[n] + probability_of(trie, n, node))


@inline
def _list(pins: int, span: Any, place: int, score: float) -> None:
    is_listed = raw(pinned(pins, _IS_LISTED, np.uint8))
    if not is_listed[place]:
        word = pinned(pins, _LIST, _LISTED)[span.listed]
        word.place, word.chance = place, math.exp(_LN_10 * score)
        is_listed[place], span.listed = 1, span.listed + 1


@inline
def _successor(trie: Array, level: int, word: int, lows: Indices, highs: Indices) -> int:
    """A word's node among a state's successors at one level, or -1."""
    node = word
    for n in range(1 if trie[level].ranked else level, level + 1):
        target = node - lows[n - 1] if trie[n].ranked else word
        low, high = lows[n], highs[n]
        if not trie[n].ranked:
            low, high = narrowed(trie[n], low, high, word)
        node = find_one(trie[n].words, low, high, target)
        if node < 0:
            break
    return node
