"""Applies merges. A word is cut once; while it stays in the cache, its ids are copied from there.

A slot of the cache is one line of the processor's: up to 30 bytes of a word, their number, the
number of its ids, and up to 8 ids. A newer word takes an older one's slot.
"""

from bisect import bisect

import numpy as np

from tallygram.base.arrays import Ids, Indices, Octets
from tallygram.base.intrinsics import (
    address_of,
    below,
    copy_bytes,
    int64,
    load_word,
    prefetch,
    raw,
    scratch,
    unequal_bytes,
)
from tallygram.base.jit import bound, inline, kernel
from tallygram.tokenizers.bpe.cutting import JOB, cut_words, rank_table
from tallygram.tokenizers.bpe.merges import Merges
from tallygram.tokenizers.bpe.words import PADDING, find_words

ONE_TEXT = np.zeros(0, np.int64)

_SLOTS = (1 << 12, 1 << 17, 1 << 19)  # for each thread
_GROWS_AT = (1 << 16, 1 << 23)  # bytes of text
_LENGTH, _COUNT, _IDS, _SLOT_BYTES = 30, 31, 32, 64
_MOST_IDS = 8
_BATCH = 232
_JOBS = JOB * _BATCH


class _Cache:
    """It grows with the text that it has seen, by repeating itself: a slot is a hash's low bits."""

    def __init__(self) -> None:
        self._slots, self._seen = np.zeros(_SLOT_BYTES * 64, np.uint8), 0

    def slots_for(self, text: bytes) -> Octets:
        self._seen += len(text)
        size = _SLOT_BYTES * _SLOTS[bisect(_GROWS_AT, self._seen)]
        if size > len(self._slots):
            memory = np.empty(size + _SLOT_BYTES, np.uint8)
            grown = memory[-memory.ctypes.data % _SLOT_BYTES :][:size]
            grown.reshape(-1, len(self._slots))[:] = self._slots
            self._slots = grown
        return self._slots


class Encoder:
    def __init__(self, merges: Merges) -> None:
        self._idle, none = list[_Cache](), np.zeros(0, np.uint32)
        tables = merges.classes, merges.character_ids, rank_table(merges.pairs), merges.first
        like = b"", ONE_TEXT, none.view(np.uint8), none, none, ONE_TEXT
        self._encode = bound(_encode, *tables, like=like)

    def encode(self, data: bytes, texts: Indices, ends: Indices) -> Ids:
        """`texts` is a block's, or ONE_TEXT. `ends` gets where each text's ids end."""
        try:
            cache = self._idle.pop()  # so no other thread has it
        except IndexError:
            cache = _Cache()
        text = data + PADDING
        work = np.empty(7 * len(text) + 32 * _BATCH, np.uint32)
        ids = np.empty(len(text), np.uint32)
        count = self._encode(text, texts, cache.slots_for(data), work, ids, ends)
        self._idle.append(cache)
        return ids[:count]


@kernel
def _encode(
    classes: Octets,
    character_ids: Ids,
    ranks: Indices,
    first_merged: int,
    text: bytes,
    texts: Indices,
    cache: Octets,
    work: Ids,
    ids: Ids,
    ends: Indices,
) -> int:
    """The break after a text's last line is no token. Returns the number of ids."""
    bounds, jobs = work[: find_words(text, classes, work)], scratch(_JOBS, np.int64)
    slots, missed = raw(scratch(_BATCH, np.int64)), raw(scratch(_BATCH, np.int64))
    sources, sizes = raw(scratch(_BATCH, np.int64)), raw(scratch(_BATCH, np.int64))
    letters, kept, mask = address_of(text), address_of(cache), len(cache) - _SLOT_BYTES
    count = lines = done = 0
    for i in range(min(_BATCH, len(bounds) - 1)):
        slots[i] = _hash(letters + bounds[i], int64(bounds[i + 1] - bounds[i])) & mask
        prefetch(kept + slots[i])
    for first in range(0, len(bounds) - 1, _BATCH):
        batch, cuts, misses = min(_BATCH, len(bounds) - 1 - first), raw(bounds[first:]), 0
        for i in range(batch):
            slot, length = slots[i], int64(cuts[i + 1] - cuts[i])
            if first + _BATCH + i + 1 < len(bounds):  # a slot of the next batch
                ahead, end = int64(cuts[_BATCH + i]), int64(cuts[_BATCH + i + 1])
                slots[i] = _hash(letters + ahead, end - ahead) & mask
                prefetch(kept + slots[i])
            unlike = unequal_bytes(letters + cuts[i], kept + slot) & (1 << (length & 31)) - 1
            sources[i], sizes[i], missed[misses] = kept + slot + _IDS, raw(cache)[slot + _COUNT], i
            misses -= below(0, unlike | raw(cache)[slot + _LENGTH] ^ length)

        for job in range(misses):
            jobs[JOB * job], jobs[JOB * job + 1] = cuts[missed[job]], cuts[missed[job] + 1]
        cut_words(
            text, jobs[: JOB * misses], character_ids, ranks, first_merged, work[len(bounds) :]
        )
        for job in range(misses):
            sources[missed[job]], sizes[missed[job]] = jobs[JOB * job], jobs[JOB * job + 1]

        for i in range(batch):
            if raw(text)[cuts[i]] == 10:
                lines += 1
                if done < len(ends) and lines == texts[done + 1]:
                    ends[done], done = count, done + 1
                    continue
            copied = 0
            while True:
                copy_bytes(sources[i] + 4 * copied, address_of(ids) + 4 * (count + copied), 32)
                copied += _MOST_IDS
                if copied >= sizes[i]:
                    break
            count += sizes[i]
        for job in range(misses):
            i = missed[job]
            length = int64(cuts[i + 1] - cuts[i])
            slot = _hash(letters + cuts[i], length) & mask
            if length <= _LENGTH and sizes[i] <= _MOST_IDS:
                copy_bytes(letters + cuts[i], kept + slot, 32)
                copy_bytes(sources[i], kept + slot + _IDS, 32)
                cache[slot + _LENGTH], cache[slot + _COUNT] = length, sizes[i]
    return count


@inline
def _hash(word: int, length: int) -> int:
    """Of a word's first eight bytes and its last eight."""
    beyond = length - 8 & below(8, length)
    spare_bits = 8 * (8 + beyond - length)
    first, last = load_word(word) << spare_bits, load_word(word + beyond) << spare_bits
    return (first + (last >> 29) + length) * 0x2545F4914F6CDD1D >> 38
