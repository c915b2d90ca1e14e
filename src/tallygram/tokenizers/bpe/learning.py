"""Learns merges: count the adjacent pairs, merge the commonest, repeat. Ties go by spelling.

The distinct words lie end to end in cells, one a starting symbol, with barriers between. A token
is written in its first cell, and flagged in its last. All places of a pair arise at once, when the
newer of its tokens does, and after that its count can only fall. So each pair waits in a heap
with the count that it once had and its list of places, and is counted again only at the top.
"""

from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Doubles, Ids, Indices, Octets, offsets_of
from tallygram.base.errors import TallygramError
from tallygram.base.intrinsics import address_of, int64, prefetch, raw
from tallygram.base.jit import inline, kernel
from tallygram.tokenizers.bpe.merges import BYTES, Merges
from tallygram.tokenizers.rules import CODE_POINTS
from tallygram.tokenizers.splitting import character
from tallygram.tokenizers.vocabulary import Vocabulary

MAX_TOKEN_BYTES = 256

# A cell: how often its word occurs, above a flag for a cell that starts no token, above a token.
_INSIDE = 1 << 21
_TOKEN = _INSIDE - 1
_WEIGHT = 22
_PLACE = 0xFFFFFFFF
_COUNT, _PAIR, _FIRST, _SIZE = range(4)  # an entry of the heap; the last two are in the pool


class _Work(NamedTuple):
    cells: Indices
    widths: Indices  # each token's cells
    offsets: Indices  # and its bytes, in `spelling`
    spelling: Octets
    heap: Indices
    pool: Ids  # the pairs' places
    found: Indices  # new pairs: twice the other token, plus 1 if it is on the right, above a place
    totals: Indices  # these two by that number; zero between uses
    sizes: Indices
    used: Indices  # how much of the heap and of the pool


def learn_merges(
    words: Vocabulary, counts: Doubles, classes: Octets, size: int, byte_level: bool
) -> tuple[Merges, list[int]]:
    """At most `size` tokens in all. Also returns each merge's count."""
    if counts.max() >= 1 << 63 - _WEIGHT:
        raise TallygramError("a word's count passes BPE's limit of 2^41; scale the counts")
    nothing = np.zeros(0, np.int64)
    floor = int(counts @ np.diff(words.offsets)) // (128 * size)  # well under the last merge's
    rare = min(floor, len(words.text) // (8 * size))  # few words leave room for every character
    characters = None if byte_level else _commonest_characters(words, counts, size - BYTES, rare)
    start = Merges(classes, characters, nothing.reshape(0, 2))
    cells = np.empty(len(words.text) + len(words) + 1, np.int64)
    length = _lay_out(words.text, words.offsets, counts, start.character_ids, size, cells, nothing)
    work = _work(cells[:length], start.spellings, size)
    learned, done = np.zeros((size, 3), np.int64), start.first

    # Pairs under the floor are left out. If the best falls to it, they are all found anew.
    floor = max(floor, 1)
    while True:
        _find_pairs(work, floor, np.zeros(size, np.int64))
        done = _merge(work, floor, done, learned)
        if done == size or floor == 1:
            rows = learned[start.first : done]
            return Merges(classes, characters, rows[:, :2].copy()), rows[:, 2].tolist()
        floor = max(floor // 8, 1)


def _commonest_characters(words: Vocabulary, counts: Doubles, most: int, rare: int) -> str:
    """Those seen more than `rare` times. A merge makes better use of another's place."""
    tallies, nothing = np.zeros(CODE_POINTS, np.int64), np.zeros(0, np.int64)
    _lay_out(words.text, words.offsets, counts, np.zeros(1, np.uint32), 0, nothing, tallies)
    seen = np.flatnonzero(tallies > rare)
    return "".join(map(chr, seen[np.argsort(-tallies[seen], kind="stable")][:most].tolist()))


def _work(cells: Indices, tokens: list[bytes], size: int) -> _Work:
    """The barrier is the token `size`. A merged place makes two new ones at most."""
    offsets, spelling = np.zeros(size + 2, np.int64), np.empty(size * MAX_TOKEN_BYTES, np.uint8)
    offsets[: len(tokens) + 1] = offsets_of(np.array(list(map(len, tokens))))
    spelling[: offsets[len(tokens)]] = np.frombuffer(b"".join(tokens), np.uint8)
    places = 3 * len(cells)
    heap, pool = np.empty(4 * (places + 1), np.int64), np.empty(places, np.uint32)
    found, (totals, sizes) = np.empty(len(cells), np.int64), np.zeros((2, 2 * size + 2), np.int64)
    widths, used = np.ones(size + 1, np.int64), np.zeros(2, np.int64)
    return _Work(cells, widths, offsets, spelling, heap, pool, found, totals, sizes, used)


@kernel
def _lay_out(
    text: bytes,
    offsets: Ids,
    counts: Doubles,
    ids: Ids,
    barrier: int,
    cells: Indices,
    tallies: Indices,
) -> int:
    """Fill the cells and return how many, or given `tallies`, only count the characters."""
    length = 0
    for word in range(len(counts)):
        at, weight = int64(offsets[word]), int64(counts[word])
        if len(cells):
            cells[length], length = barrier, length + 1
        while weight and at < offsets[word + 1]:
            code, width = character(text, at) if len(ids) else (int64(raw(text)[at]), 1)
            at += width
            if len(tallies):
                tallies[code] += weight
            else:
                token = (int64(ids[code]) or barrier) if len(ids) else code
                cells[length], length = weight << _WEIGHT | token, length + 1
    if len(cells):
        cells[length] = barrier
    return length + 1


@kernel
def _find_pairs(work: _Work, floor: int, ends: Indices) -> None:
    """Start the heap again with every pair there is now, by a counting sort on the left token."""
    cells, widths, barrier = raw(work.cells), raw(work.widths), len(work.widths) - 1
    work.used[0] = work.used[1] = 0
    for placing in (False, True):
        at = 1
        while at < len(work.cells) - 1:
            left = cells[at] & _TOKEN
            right = cells[at + widths[left]] & _TOKEN
            if left != barrier and right != barrier:
                if placing:
                    work.found[ends[left]] = 2 * right + 1 << 32 | at
                ends[left] += 1
            at += widths[left]
        start = 0
        for token in range(barrier):
            if placing:
                _enter(work, token, work.found[start : ends[token]], floor)
                start = ends[token]
            else:
                ends[token], start = start, start + ends[token]


@kernel
def _merge(work: _Work, floor: int, token: int, learned: Indices) -> int:
    """Make tokens from this one on, each a row of left, right and count. Returns the next."""
    cells, widths, heap = raw(work.cells), raw(work.widths), raw(work.heap)
    barrier = len(learned)
    while token < barrier and work.used[0]:
        left, right = heap[_PAIR] >> 32, heap[_PAIR] & _PLACE
        places, size, count = work.pool[heap[_FIRST] : heap[_FIRST] + heap[_SIZE]], 0, 0
        for i in range(len(places)):
            prefetch(address_of(work.cells) + 8 * int64(places[min(i + 16, len(places) - 1)]))
            places[size] = places[i]
            if _has_pair(work, int64(places[i]), left, right):
                size, count = size + 1, count + (cells[places[i]] >> _WEIGHT)
        best = count == heap[_COUNT]
        heap[_COUNT], heap[_SIZE] = count, size
        if best or count < floor:
            work.used[0] -= 1
            _swap(work.heap, 0, work.used[0])
        _sink(work)
        if not best:
            continue

        learned[token, 0], learned[token, 1], learned[token, 2] = left, right, count
        widths[token], end = widths[left] + widths[right], work.offsets[token]
        for part in (left, right):
            for at in range(work.offsets[part], work.offsets[part + 1]):
                work.spelling[end], end = work.spelling[at], end + 1
        work.offsets[token + 1], merged = end, 0
        for place in places[:size]:
            if _has_pair(work, int64(place), left, right):  # not so for the middle of a a a
                cell = cells[place] & ~_TOKEN | token
                cells[place], places[merged], merged = cell, place, merged + 1
                cells[place + widths[left]] = cells[place + widths[token] - 1] = cell | _INSIDE
        new = 0
        for place in places[:merged]:
            before, after = cells[place - 1] & _TOKEN, cells[place + widths[token]] & _TOKEN
            if before != barrier:
                work.found[new], new = 2 * before << 32 | place - widths[before], new + 1
            if after != barrier and after != token:
                work.found[new], new = 2 * after + 1 << 32 | place, new + 1
        _enter(work, token, work.found[:new], floor)
        token += 1
    return token


@kernel
def _enter(work: _Work, token: int, found: Indices, floor: int) -> None:
    """Put a token's new pairs in the heap, and their places in the pool, in the order found."""
    totals, sizes = raw(work.totals), raw(work.sizes)
    for i in range(len(found)):
        prefetch(address_of(work.cells) + 8 * (found[min(i + 16, len(found) - 1)] & _PLACE))
        totals[found[i] >> 32] += raw(work.cells)[found[i] & _PLACE] >> _WEIGHT
        sizes[found[i] >> 32] += 1
    for record in found:
        key, other = record >> 32, record >> 33
        if totals[key]:  # its first place; from here on `sizes` says where the next goes, if any
            length = _bytes(work, token) + _bytes(work, other)
            first = work.used[1] if totals[key] >= floor and length <= MAX_TOKEN_BYTES else -1
            if first >= 0:
                _push(
                    work,
                    totals[key],
                    token << 32 | other if key & 1 else other << 32 | token,
                    sizes[key],
                )
            totals[key], sizes[key] = 0, first
        if sizes[key] >= 0:
            work.pool[sizes[key]] = record & _PLACE
            sizes[key] += 1
    for record in found:
        sizes[record >> 32] = 0


@inline
def _has_pair(work: _Work, place: int, left: int, right: int) -> bool:
    cells, tag = raw(work.cells), _INSIDE | _TOKEN
    return cells[place] & tag == left and cells[place + work.widths[left]] & tag == right


@inline
def _bytes(work: _Work, token: int) -> int:
    return work.offsets[token + 1] - work.offsets[token]


@inline
def _push(work: _Work, count: int, pair: int, size: int) -> None:
    at, entry = work.used[0], work.heap[4 * work.used[0] :]
    entry[_COUNT], entry[_PAIR], entry[_FIRST], entry[_SIZE] = count, pair, work.used[1], size
    work.used[0], work.used[1] = at + 1, work.used[1] + size
    while at and _precedes(work, at, at - 1 >> 1):
        _swap(work.heap, at, at - 1 >> 1)
        at = at - 1 >> 1


@inline
def _sink(work: _Work) -> None:
    at, child = 0, 1
    while child < work.used[0]:
        child += child + 1 < work.used[0] and _precedes(work, child + 1, child)
        if not _precedes(work, child, at):
            break
        _swap(work.heap, at, child)
        at, child = child, 2 * child + 1


@inline
def _swap(heap: Indices, a: int, b: int) -> None:
    for i in range(4):
        heap[4 * a + i], heap[4 * b + i] = heap[4 * b + i], heap[4 * a + i]


@inline
def _precedes(work: _Work, a: int, b: int) -> bool:
    """Of two entries: the higher count, then the left token's spelling, then the right's."""
    heap = raw(work.heap)
    if heap[4 * a + _COUNT] != heap[4 * b + _COUNT]:
        return heap[4 * a + _COUNT] > heap[4 * b + _COUNT]
    ours, theirs = heap[4 * a + _PAIR], heap[4 * b + _PAIR]
    shift = 32 if ours >> 32 != theirs >> 32 else 0
    ours, theirs = ours >> shift & _PLACE, theirs >> shift & _PLACE
    for i in range(min(_bytes(work, ours), _bytes(work, theirs))):
        mine, other = work.spelling[work.offsets[ours] + i], work.spelling[work.offsets[theirs] + i]
        if mine != other:
            return mine < other
    return _bytes(work, ours) < _bytes(work, theirs)
