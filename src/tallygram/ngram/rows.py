"""Counts one shard: rows that share n - 1 tokens are sorted by the next."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from tallygram.base.arrays import Array, Doubles, Ids, Indices, offsets_of
from tallygram.base.intrinsics import address_of, below, int64, prefetch, raw
from tallygram.base.jit import kernel
from tallygram.ngram.sorting import ROW, sort_groups
from tallygram.tokenizers.lookup import END
from tallygram.tokenizers.numbering import UNWEIGHTED, NumberedCorpus

_LOOKAHEAD = 24


class Text(NamedTuple):
    """What counting needs of a corpus."""

    ids: Ids
    weights: Doubles
    vocabulary: int

    @classmethod
    def of(cls, corpus: NumberedCorpus) -> Self:
        return cls(corpus.ids, corpus.weights, len(corpus.counts))


class Nodes(NamedTuple):
    """A shard's n-grams of one order, sorted."""

    fanouts: Ids  # for each n-gram of the order below, how many of these follow it
    words: Ids
    counts: Indices
    adjusted: Indices  # how many different tokens came before; the raw count after <s>


class Rows:
    """Some places in a corpus, sorted and grouped by the columns that they have been given."""

    def __init__(self, text: Text, positions: Ids) -> None:
        count = len(positions)
        self._weights = text.weights[positions] if len(text.weights) else UNWEIGHTED
        self._keys, self._owners = np.arange(count), np.zeros(count, np.uint32)
        self._bounds, self._spare = np.array([0, count]), np.empty(count, np.int64)
        self._last_seen, self._stamp = np.zeros(text.vocabulary, np.uint32), np.ones(1, np.int64)

    def split(self, column: Ids, befores: Ids) -> Nodes:
        """Split each group by one more column. Rows that have </s> there then drop out."""
        keys = self._keys = self._keys[: self._bounds[-1]]
        _fetch(column, keys)
        sort_groups(keys, self._bounds, self._spare)
        fanouts, words = np.zeros(len(self._bounds) - 1, np.uint32), np.empty(len(keys), np.uint32)
        counts, adjusted, bounds = np.empty((3, len(keys) + 1), np.int64)
        rows = keys, self._owners, befores, self._weights, self._last_seen, int(self._stamp[0])
        size = _scan(*rows, fanouts, words, counts, adjusted, bounds)
        self._bounds = bounds[: size + 1]
        self._stamp += size
        return Nodes(fanouts, words[:size], counts[:size], adjusted[:size])

    def keeping(self, groups: Array) -> "Rows":
        """A copy with only the groups that this marks."""
        rows, sizes = copy(self), np.diff(self._bounds)
        rows._keys = self._keys[: self._bounds[-1]][np.repeat(groups, sizes)]
        rows._owners = np.repeat(np.arange(groups.sum(), dtype=np.uint32), sizes[groups])
        rows._bounds = offsets_of(sizes[groups])
        return rows


def columns_at(ids: Ids, positions: Ids, first: int, count: int) -> Ids:
    """Row j has the tokens at `positions + first + j`. Before the first they are </s>."""
    columns = np.empty((count, len(positions)), np.uint32)
    _gather(ids, positions, first, count, columns.reshape(-1))
    return columns


def count_shard(text: Text, positions: Ids, order: int) -> Iterator[Nodes]:
    """The n-grams that start at these positions, an order at a time."""
    befores, *columns = columns_at(text.ids, positions, -1, order + 1)
    rows = Rows(text, positions)
    return (rows.split(column, befores) for column in columns)


@kernel
def _gather(ids: Ids, positions: Ids, first: int, count: int, columns: Ids) -> None:
    rows, last, cells = len(positions), len(ids) - 1, raw(columns)
    for row in range(rows):
        ahead = int64(raw(positions)[min(row + _LOOKAHEAD, rows - 1)]) + first
        prefetch(address_of(ids) + 4 * ahead)
        prefetch(address_of(ids) + 4 * (ahead + count - 1))
        position = int64(raw(positions)[row]) + first
        for j in range(count):
            cells[j * rows + row] = raw(ids)[min(position + j, last)] if position + j >= 0 else END


@kernel
def _fetch(column: Ids, keys: Indices) -> None:
    """Turn row numbers into keys, by the words of this column."""
    for i in range(len(keys)):
        keys[i] |= int64(raw(column)[keys[i]]) << 32


@kernel
def _scan(
    keys: Indices,
    owners: Ids,
    befores: Ids,
    weights: Doubles,
    last_seen: Ids,
    stamp: int,
    fanouts: Ids,
    words: Ids,
    counts: Indices,
    adjusted: Indices,
    bounds: Indices,
) -> int:
    """Make a node of each run of sorted rows with one owner and one word, and return how many.

    `last_seen[token]` is `stamp` plus the last node that the token came before.
    Rows that go on past this word are left in `keys`, each with its
    new node in `owners`, and each node's range of them in `bounds`.
    """
    node, alive, previous = -1, 0, -1
    count = strangers = bounds[0] = 0
    for i in range(len(keys)):
        row, word, owner = keys[i] & ROW, keys[i] >> 32, int64(raw(owners)[i])
        same = ~below(previous, owner << 31 | word)  # a mask: counts carry on within a node
        previous, node = owner << 31 | word, node + 1 + same
        weight, before = int64(raw(weights)[row]) if len(weights) else 1, raw(befores)[row]
        stranger = raw(last_seen)[before] != np.uint32(stamp + node)
        raw(last_seen)[before] = stamp + node
        count = (count & same) + weight
        strangers = (strangers & same) + (weight if before == END else stranger)
        raw(fanouts)[owner] += 1 + same
        raw(words)[node], raw(counts)[node], raw(adjusted)[node] = word, count, strangers
        raw(keys)[alive], raw(owners)[alive] = row, node
        alive += word != END
        raw(bounds)[node + 1] = alive
    return node + 1
