"""What may follow a state among the words with one prefix, which lie together in the alphabet.

A word's place is its index in the vocabulary's `alphabetical`. The few words that follow a context
are listed. The rest keep their unigram probabilities, scaled, and are passed a block at a time.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices, Octets, Singles
from tallygram.base.intrinsics import below, float32, int64, raw, scratch
from tallygram.base.jit import inline
from tallygram.base.objects import pinned
from tallygram.base.options import MAX_ORDER
from tallygram.ngram.ranking import insert_ranked, successors, word_at
from tallygram.ngram.trie import Trie, probability_of
from tallygram.tokenizers.lookup import END

_BLOCK = 64
_COMMONEST = 128  # words, which have too many successors to read them all
_LN_10 = math.log(10)

# The words from the place `first` to `last`: how many are `listed`, and the weight of the others.
_RANGE = np.dtype(
    [("first", int), ("last", int), ("listed", int), ("backoff", float), ("total", float)]
)
_LISTED = np.dtype([("place", np.int64), ("chance", np.float64)])
_ALPHABETICAL, _PLACES, _UNIGRAMS, _SUMS, _BIGRAMS, _CURRENT, _LIST, _IS_LISTED = range(8)


def prefix_arrays(trie: Trie, alphabetical: Ids) -> tuple[Array, ...]:
    """What the `pins` of this module's functions begin with."""
    size, places = len(alphabetical), np.zeros_like(alphabetical)
    places[alphabetical] = np.arange(size)
    unigrams = np.exp(_LN_10 * trie.levels[0].probabilities[:][alphabetical].astype(np.float64))
    unigrams[places[: END + 1]], places[: END + 1] = 0, size  # markers finish no word
    sums = np.add.reduceat(unigrams, np.arange(0, size, _BLOCK))
    room = np.zeros(1, _RANGE), np.empty(size, _LISTED), np.empty(size, np.uint8)
    return alphabetical, places, unigrams, sums, _bigrams(trie, places), *room


def _bigrams(trie: Trie, places: Ids) -> Indices:
    """The commonest words' successors, each as its place above its node, by context and place."""
    if trie.order == 1:
        return np.zeros(0, np.int64)
    bounds = np.clip(trie.children(1)[: _COMMONEST + 1], 0, len(trie.levels[1]))
    words = trie.levels[1].words[: bounds[-1]]
    entries = places.take(words, mode="clip").astype(np.int64) << 32 | np.arange(len(words))
    for low, high in pairwise(bounds.tolist()):
        entries[low:high].sort()
    return entries


@inline
def select(pins: int, prefix: Octets, longer: bool, spelling: Octets, offsets: Ids) -> bool:
    """Get ready for `narrow`. Whether any word has the prefix, and if asked, is `longer` too."""
    alphabetical, span = pinned(pins, _ALPHABETICAL, np.uint32), pinned(pins, _CURRENT, _RANGE)[0]
    span.first = _places_before(prefix, False, spelling, offsets, alphabetical)
    span.last = _places_before(prefix, True, spelling, offsets, alphabetical)
    place = span.first
    while place < span.last:
        word = alphabetical[place]
        if word > END and offsets[word + 1] - offsets[word] >= len(prefix) + longer:
            break
        place += 1
    return bool(place < span.last)


@inline
def narrow(pins: int, trie: Array, state: bytes) -> bool:
    """Get ready for `best_within`. False if no word with the prefix can follow the state."""
    span = pinned(pins, _CURRENT, _RANGE)[0]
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
    words[-1], scores[-1] = 0, 10.0**floor  # the one to beat; until the end, these are chances
    for word in pinned(pins, _LIST, _LISTED)[: span.listed]:
        count = _offer(alphabetical, word.place, scale * word.chance, words, scores, count)
    scale *= span.backoff
    for block in range(span.first // _BLOCK, -(-span.last // _BLOCK)):
        if float32(scale * sums[block]) < scores[-1]:
            continue
        for place in range(max(block * _BLOCK, span.first), min((block + 1) * _BLOCK, span.last)):
            if not is_listed[place]:
                count = _offer(alphabetical, place, scale * unigrams[place], words, scores, count)
    for i in range(count):
        scores[i] = math.log10(scores[i])
    return count


@inline
def _offer(
    alphabetical: Ids, place: int, chance: float, words: Indices, scores: Singles, count: int
) -> int:
    """Ties go by id, so that a longer ranking begins with a shorter one."""
    rounded = float32(chance)
    if rounded < scores[-1] or (rounded == scores[-1] and alphabetical[place] >= words[-1]):
        return count
    return insert_ranked(int64(alphabetical[place]), rounded, words, scores, count)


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
    """Longest context first, since a word keeps the first score that it is given."""
    lows, highs = scratch(MAX_ORDER, np.int64), scratch(MAX_ORDER, np.int64)
    weights = scratch(MAX_ORDER, np.float64)
    length = successors(trie, state, lows, highs, weights)
    places, bigrams = raw(pinned(pins, _PLACES, np.uint32)), pinned(pins, _BIGRAMS, np.int64)
    first, last = span.first, span.last
    pinned(pins, _IS_LISTED, np.uint8)[first:last] = 0
    span.listed, span.backoff = 0, math.exp(_LN_10 * weights[0])
    for n in range(length, 0, -1):
        if n == 1 and highs[1] <= len(bigrams):
            own = bigrams[lows[1] : highs[1]]
            for entry in own[_rank(own, first << 32) : _rank(own, last << 32)]:
                score = weights[1] + probability_of(trie, 1, entry & 0xFFFFFFFF)
                _list(pins, span, entry >> 32, score)
        else:
            for node in range(lows[n], highs[n]):
                place = int64(places[word_at(trie, n, node, lows)])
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
def _rank(values: Indices, bound: int) -> int:
    """How many of some ascending values are below a bound."""
    low, width = 0, len(values)
    while width:
        half = width >> 1
        low, width = low + (width - half & below(values[low + half], bound)), half
    return low
