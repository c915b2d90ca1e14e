"""Applies merges. Each distinct word is cut once; after that its ids are copied from a cache."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices
from tallygram.base.intrinsics import address_of, int64, load_word, prefetch, raw, store_word
from tallygram.base.jit import inline, kernel
from tallygram.tokenizers.bpe.merges import Merges
from tallygram.tokenizers.escapes import MARKERS
from tallygram.tokenizers.splitting import character
from tallygram.tokenizers.vocabulary import Table

_CACHED_BYTES = 1 << 22  # of words, for each thread
_LOW = 0xFFFFFFFF
_RANK_BITS = 21
_SPARE = 4


class _Cache:
    """Word i has the ids `ids[offsets[i]:offsets[i + 1]]`. A marker's is past the last token's."""

    def __init__(self, tokens: int) -> None:
        self.words = Table.growing(*MARKERS)
        self.offsets = np.arange(len(MARKERS) + 1, dtype=np.uint32)
        self.ids = tokens + np.arange(len(MARKERS) + _SPARE, dtype=np.uint32)


class Encoder:
    def __init__(self, merges: Merges) -> None:
        self._merges, self._idle = merges, list[_Cache]()
        self._ranks = np.zeros(4 << len(merges.pairs).bit_length(), np.int64)
        _index(merges.pairs, self._ranks)

    def encode(self, text: bytes, flags: int) -> tuple[Ids, Ids]:
        """The ids, and each line's end among them. The flags are those of the kernel `encode`."""
        with self._cache() as cache:
            known = cache.words.size
            cut = cache.words.encode(text, self._merges.rules, flags, grow=True)
            if cache.words.size > known:
                self._cut_words(cache, known)
            ids = np.empty(len(text) + 2 * len(cut.line_ends) + _SPARE, np.uint32)
            return ids[
                : _expand(cut.ids, cut.line_ends, cache.offsets, cache.ids, ids)
            ], cut.line_ends

    @contextmanager
    def _cache(self) -> Iterator[_Cache]:
        """One that no other thread is using. A full one is dropped."""
        try:
            cache = self._idle.pop()
        except IndexError:
            cache = _Cache(self._merges.first + len(self._merges.pairs))
        yield cache
        if cache.words.arrays[2][cache.words.size] < _CACHED_BYTES:
            self._idle.append(cache)

    def _cut_words(self, cache: _Cache, first: int) -> None:
        _, spelling, offsets = cache.words.arrays
        bounds = offsets[first : cache.words.size + 1] - offsets[first]
        text = spelling[offsets[first] :][: bounds[-1]].tobytes()
        cache.offsets = _lengthened(cache.offsets, cache.words.size + 1)
        cache.ids = _lengthened(cache.ids, int(cache.offsets[first]) + len(text) + _SPARE)
        longest = int(np.diff(bounds).max()) + 1
        tokens, nexts, befores = np.empty((3, longest), np.int32)
        heap, merges = np.empty(3 * longest, np.int64), self._merges
        tables = merges.character_ids, self._ranks, merges.first, tokens, nexts, befores, heap
        _cut(text, bounds, *tables, cache.offsets[first:], cache.ids)


def _lengthened(array: Ids, length: int) -> Ids:
    if len(array) >= length:
        return array
    longer = np.empty(2 * length, np.uint32)
    longer[: len(array)] = array
    return longer


@kernel
def _index(pairs: Indices, ranks: Indices) -> None:
    """A hash table. A slot is a left token, a right one, and their merge's rank plus one."""
    for rank in range(len(pairs)):
        key = pairs[rank, 0] << _RANK_BITS | pairs[rank, 1]
        ranks[_slot(ranks, key)] = key << _RANK_BITS | rank + 1


@inline
def _slot(ranks: Indices, key: int) -> int:
    slot = key * 0x2545F4914F6CDD1D >> 40 & len(ranks) - 1
    while raw(ranks)[slot] and raw(ranks)[slot] >> _RANK_BITS != key:
        slot = slot + 1 & len(ranks) - 1
    return slot


@inline
def _rank(ranks: Indices, left: int, right: int) -> int:
    """-1 for a pair that does not merge."""
    key = int64(left) << _RANK_BITS | right
    return (raw(ranks)[_slot(ranks, key)] & (1 << _RANK_BITS) - 1) - 1


@kernel
def _cut(
    text: bytes,
    bounds: Ids,
    character_ids: Ids,
    ranks: Indices,
    first_merged: int,
    tokens: Array,
    nexts: Array,
    befores: Array,
    heap: Indices,
    offsets: Ids,
    ids: Ids,
) -> None:
    """Append each word's ids. Its pairs wait in a heap by rank and place, so time is n log n."""
    end = int64(offsets[0])
    for word in range(len(bounds) - 1):
        at, size, waiting = int64(bounds[word]), 0, 0
        while at < bounds[word + 1]:
            token, width = int64(raw(text)[at]), 1
            if len(character_ids) and token & 0xC0 != 0x80:
                code, length = character(text, at)
                if character_ids[code]:
                    token, width = int64(character_ids[code]), length
            tokens[size], befores[size], nexts[size] = token, size - 1, size + 1
            at, size = at + width, size + 1
        for place in range(size - 1):
            waiting = _offer(heap, waiting, _rank(ranks, tokens[place], tokens[place + 1]), place)
        while waiting:
            rank, place = heap[0] >> 32, heap[0] & _LOW
            waiting, right = _pop(heap, waiting), nexts[place]
            if (
                tokens[place] < 0
                or right == size
                or _rank(ranks, tokens[place], tokens[right]) != rank
            ):
                continue
            tokens[place], tokens[right], nexts[place] = first_merged + rank, -1, nexts[right]
            if nexts[place] < size:
                befores[nexts[place]] = place
            for left in (int64(befores[place]), place):
                if left >= 0 and nexts[left] < size:
                    waiting = _offer(
                        heap, waiting, _rank(ranks, tokens[left], tokens[nexts[left]]), left
                    )
        for place in range(size):
            ids[end] = tokens[place]
            end += tokens[place] >= 0
        offsets[word + 1] = end


@inline
def _offer(heap: Indices, size: int, rank: int, place: int) -> int:
    if rank < 0:
        return size
    at, entry = size, rank << 32 | place
    while at and raw(heap)[at - 1 >> 1] > entry:
        raw(heap)[at], at = raw(heap)[at - 1 >> 1], at - 1 >> 1
    raw(heap)[at] = entry
    return size + 1


@inline
def _pop(heap: Indices, size: int) -> int:
    entries, size = raw(heap), size - 1
    at, child = 0, 1
    while child < size:
        child += entries[child + 1] < entries[child]
        if entries[child] >= entries[size]:
            break
        entries[at], at, child = entries[child], child, 2 * child + 1
    entries[at] = entries[size]
    return size


@kernel
def _expand(words: Ids, line_ends: Ids, offsets: Ids, cached: Ids, ids: Ids) -> int:
    """Copy each word's ids, four at a time, and turn `line_ends` from words to ids."""
    count = first = 0
    for line in range(len(line_ends)):
        for i in range(first, line_ends[line]):
            prefetch(address_of(offsets) + 4 * int64(raw(words)[min(i + 24, len(words) - 1)]))
            start, end = int64(raw(offsets)[words[i]]), int64(raw(offsets)[words[i] + 1])
            source, target = address_of(cached) + 4 * start, address_of(ids) + 4 * count
            count += end - start
            while True:
                store_word(target, load_word(source))
                store_word(target + 8, load_word(source + 8))
                source, target, start = source + 16, target + 16, start + 4
                if start >= end:
                    break
        first, line_ends[line] = int64(line_ends[line]), count
    return count
