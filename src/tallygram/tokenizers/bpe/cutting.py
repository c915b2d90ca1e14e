"""Cuts words into tokens: merge the pair of the lowest rank, leftmost first, and repeat.

A word's ranks lie in the leaves of a tree whose every entry is the least of the 16 under it. Most
words need only the root's 16, which one vector holds, and a long run takes n log n. Each merge
waits for the one before, so words take turns, and their waits overlap.
"""

import numpy as np

from tallygram.base.arrays import Ids, Indices
from tallygram.base.intrinsics import address_of, below, fill_sixteen, int64, least_of, raw
from tallygram.base.jit import inline, kernel
from tallygram.tokenizers.splitting import character

JOB = 5

# In `work`, a word is a cell for each symbol, between two edges, and then its tree.
_NEXT, _BEFORE, _CELL = 1, 2, 3  # a cell is a token, and the places of its neighbours
_FIRST, _TREE, _LEAVES, _WAITING, _LEAST = range(JOB)  # the last two are a queue of the jobs
_BITS = 21  # of a token or a rank
_NEVER = (1 << _BITS) - 1  # the rank of a pair that does not merge
_EDGE = _NEVER - 1  # a token on each side of the word, which merges with none
_EMPTY = (1 << 63) - 1


def rank_table(pairs: Indices) -> Indices:
    """A hash table, in buckets of four. A slot is a left token, a right one, and their rank."""
    ranks = np.full(4 << len(pairs).bit_length(), _EMPTY)
    _index(pairs, ranks)
    return ranks


@kernel
def cut_words(
    text: bytes, jobs: Indices, character_ids: Ids, ranks: Indices, first_merged: int, work: Ids
) -> None:
    """A job is five numbers, of which the first two are a word's start and end.

    They become the address of the word's ids, in `work`, and how many there are. `work` needs six
    slots a byte, and 32 a word.
    """
    fields, cells, first = raw(jobs), raw(work), 0
    for job in range(0, len(jobs), JOB):
        size = _spell(text, fields[job], fields[job + 1], character_ids, work, first)
        tree = first + _CELL * (size + 1)
        leaves = _plant(work, tree, size)
        for place in range(1, size - 1):
            cell = first + _CELL * place
            _set(work, tree, leaves + place, _rank(ranks, cells[cell], cells[cell + _CELL]))
        fields[job + _FIRST], fields[job + _TREE], fields[job + _LEAVES] = first, tree, leaves
        fields[job + _WAITING], first = job, tree + leaves + (size + 15 & ~15)

    waiting = len(jobs)
    while waiting:
        turns, waiting = waiting, 0
        for turn in range(0, turns, JOB):
            job = fields[turn + _WAITING]
            least = _least(work, fields[job + _TREE])
            fields[waiting + _WAITING], fields[waiting + _LEAST] = job, least
            waiting += JOB & below(least >> 4, _NEVER)
        for turn in range(0, waiting, JOB):
            job, least = fields[turn + _WAITING], fields[turn + _LEAST]
            word = fields[job + _FIRST], fields[job + _TREE], fields[job + _LEAVES]
            _merge(work, word, least & 15, first_merged + (least >> 4), ranks)

    for job in range(0, len(jobs), JOB):
        first, count, place = fields[job + _FIRST], 0, 1
        while cells[first + _CELL * place] != _EDGE:
            cells[first + count], count = cells[first + _CELL * place], count + 1
            place = int64(cells[first + _CELL * place + _NEXT])
        fields[job], fields[job + 1] = address_of(work) + 4 * first, count


@inline
def _spell(text: bytes, at: int, end: int, character_ids: Ids, work: Ids, first: int) -> int:
    """Write a word's cells, and return the place of its second edge."""
    cells, place = raw(work), 1
    while at < end:
        token, width = int64(raw(text)[at]), 1
        if len(character_ids) and token & 0xC0 != 0x80:
            code, length = character(text, at)
            if raw(character_ids)[code]:
                token, width = int64(raw(character_ids)[code]), length
        cell = first + _CELL * place
        cells[cell], cells[cell + _BEFORE], cells[cell + _NEXT] = token, place - 1, place + 1
        at, place = at + width, place + 1
    cells[first] = cells[first + _CELL * place] = _EDGE
    return place


@inline
def _merge(work: Ids, word: tuple[int, int, int], entry: int, token: int, ranks: Indices) -> None:
    """Make a token of the least pair under this entry of the root."""
    cells, (first, tree, leaves) = raw(work), word
    while entry < leaves:
        entry = 16 * (entry + 1) + (_least(work, tree + 16 * (entry + 1)) & 15)
    cell = first + _CELL * (entry - leaves)
    left, gone = int64(cells[cell + _BEFORE]), int64(cells[cell + _NEXT])
    right = int64(cells[first + _CELL * gone + _NEXT])
    _set(work, tree, leaves + gone, _NEVER)
    _set(work, tree, leaves + left, _rank(ranks, cells[first + _CELL * left], token))
    _set(work, tree, entry, _rank(ranks, token, cells[first + _CELL * right]))
    cells[cell], cells[cell + _NEXT] = token, right
    cells[first + _CELL * right + _BEFORE] = entry - leaves


@inline
def _plant(work: Ids, tree: int, size: int) -> int:
    """Clear a tree, and return its first leaf. Under entry e lie 16 (e + 1) and the next 15."""
    leaves, width = 0, 16
    while width < size:
        leaves, width = leaves + width, 16 * width
    for entry in range(0, leaves + size, 16):
        fill_sixteen(address_of(work) + 4 * (tree + entry), _NEVER << 4)
    return leaves


@inline
def _set(work: Ids, tree: int, entry: int, rank: int) -> None:
    """An entry is a rank above its own place among its 16, so that the least says where it is."""
    raw(work)[tree + entry] = rank << 4 | entry & 15
    while entry >= 16:
        least, entry = _least(work, tree + (entry & ~15)), (entry >> 4) - 1
        raw(work)[tree + entry] = least & ~15 | entry & 15


@inline
def _least(work: Ids, first: int) -> int:
    return least_of(address_of(work) + 4 * first, 16, np.int32, 0)


@kernel
def _index(pairs: Indices, ranks: Indices) -> None:
    for rank in range(len(pairs)):
        key = pairs[rank, 0] << _BITS | pairs[rank, 1]
        slot = _bucket(ranks, key)
        while ranks[slot] != _EMPTY:
            slot = slot + 1 & len(ranks) - 1
        ranks[slot] = key << _BITS | rank


@inline
def _bucket(ranks: Indices, key: int) -> int:
    return key * 0x2545F4914F6CDD1D >> 40 & len(ranks) - 4


@inline
def _rank(ranks: Indices, left: int, right: int) -> int:
    """With the key taken out, its slot is a bare rank, and every other slot is more."""
    key = int64(left) << _BITS | right
    slot = _bucket(ranks, key)
    while True:
        rank = least_of(address_of(ranks) + 8 * slot, 4, np.int64, key << _BITS)
        if raw(ranks)[slot + 3] == _EMPTY or rank < _NEVER:
            return (rank | ~below(rank, _NEVER)) & _NEVER
        slot = slot + 4 & len(ranks) - 1
