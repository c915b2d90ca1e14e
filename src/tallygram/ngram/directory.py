"""Finds the n-grams of one order by a hash of their words: one cache miss, where a walk down the
trie has several an order.

A slot holds a node plus one, and above it the rest of 64 bits of the hash. N-grams whose hashes
clash here are not found, and are left to the trie. So an n-gram that is present is never confused
with another, and one that is absent only with a chance of about the size over 2^63.
"""

import numpy as np

from tallygram.base.arrays import Indices, slices
from tallygram.base.intrinsics import address_of, prefetch, raw
from tallygram.base.jit import inline, kernel
from tallygram.base.workers import Workers

_LOOKAHEAD, _PART = 24, 1 << 17


class Directory:
    def __init__(self, hashes: Indices, workers: Workers) -> None:
        """`hashes` is by node. Threads may race: a node that is lost is merely not found."""
        self._slots = np.zeros(min(2 * len(hashes) + 1, 1 << 33), np.int64)
        self._bits = (len(hashes) + 1).bit_length()

        def add(part: slice) -> None:
            _visit(self._slots, self._bits, hashes[part], part.start, self._slots[:0])

        workers.run(add, slices(len(hashes), _PART))

    def find(self, hashes: Indices) -> Indices:
        """Each one's node, or -1."""
        nodes = np.empty_like(hashes)
        _visit(self._slots, self._bits, hashes, -1, nodes)
        return nodes


@inline
def extended(hashed: int, word: int) -> int:
    """An n-gram's hash, from its prefix's (0 for none) and 64 bits that stand for its last word."""
    hashed = hashed ^ word
    hashed = (hashed ^ hashed >> 32 & 0xFFFFFFFF) * 0x2545F4914F6CDD1D
    return (hashed ^ hashed >> 32 & 0xFFFFFFFF) * 0x5851F42D4C957F2D


@kernel
def _visit(slots: Indices, bits: int, hashes: Indices, first: int, nodes: Indices) -> None:
    """Add the hashes as the nodes from `first` on, or if that is negative, find their nodes."""
    table, clash = raw(slots), (1 << bits) - 1
    for i in range(len(hashes)):
        ahead = raw(hashes)[min(i + _LOOKAHEAD, len(hashes) - 1)]
        prefetch(address_of(slots) + 8 * _home(ahead, len(slots)))
        prefetch(address_of(slots) + 8 * _home(ahead, len(slots)) + 16)
        slot, tag = _home(hashes[i], len(slots)), hashes[i] << bits
        while table[slot] and table[slot] & ~clash != tag:
            slot = slot + 1 if slot + 1 < len(slots) else 0
        if first >= 0:
            table[slot] = tag | (clash if table[slot] else first + i + 1)
        else:
            nodes[i] = (table[slot] & clash) - 1 if table[slot] & clash != clash else -1


@inline
def _home(hashed: int, slots: int) -> int:
    return (hashed >> 34 & 0x3FFFFFFF) * slots >> 30
