"""Counts n-grams: within a shard, rows that share n - 1 tokens are sorted by the next."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Array, Doubles, Ids, Indices, Octets, Singles, Spool, offsets_of
from tallygram.base.intrinsics import address_of, below, int64, prefetch, raw
from tallygram.base.jit import kernel
from tallygram.base.progress import track
from tallygram.base.workers import Workers
from tallygram.ngram.sharding import shards_of
from tallygram.ngram.sorting import ROW, sort_groups
from tallygram.tokenizers.lookup import END, START
from tallygram.tokenizers.numbering import UNWEIGHTED, NumberedCorpus, tally

RAREST = 7  # counts of counts are kept for counts below this

_LOOKAHEAD = 24


class Nodes(NamedTuple):
    """A shard's n-grams of one order, sorted."""

    fanouts: Ids  # for each n-gram of the order below, how many of these follow it
    words: Ids
    counts: Indices
    adjusted: Indices  # how many different tokens came before; the raw count after <s>


@dataclass(eq=False)
class Counts:
    """All the n-grams of one order, sorted. Counts are as precise as the probabilities will be."""

    offsets: Ids  # where the successors of each context start, then where the last's end
    words: Ids
    counts: Singles
    kept: Array | None  # whether each survives pruning, where any might not
    counts_of_counts: Indices  # [k] is how many have the count k
    kinds: Octets | None = None  # which discount each takes, if not that of its count


class Rows:
    """Some places in a corpus, sorted and grouped by the columns that they have been given."""

    def __init__(self, corpus: NumberedCorpus, positions: Ids) -> None:
        count = len(positions)
        self._weights = corpus.weights[positions] if len(corpus.weights) else UNWEIGHTED
        self._keys, self._owners = np.arange(count), np.zeros(count, np.uint32)
        self._bounds, self._spare = np.array([0, count]), np.empty(count, np.int64)
        self._last_seen, self._stamp = np.zeros(len(corpus.counts), np.uint32), np.ones(1, np.int64)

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
    """Row j has the tokens at `positions + first + j`. Outside the corpus they are </s>."""
    columns = np.empty((count, len(positions)), np.uint32)
    _gather(ids, positions, first, count, columns.reshape(-1))
    return columns


def count_shard(corpus: NumberedCorpus, positions: Ids, order: int) -> Iterator[Nodes]:
    """The n-grams that start at these positions, an order at a time."""
    befores, *columns = columns_at(corpus.ids, positions, -1, order + 1)
    rows = Rows(corpus, positions)
    return (rows.split(column, befores) for column in columns)


def count_corpus(
    corpus: NumberedCorpus, adjust: bool, thresholds: Sequence[int], workers: Workers
) -> list[Counts]:
    """Every order, one for each pruning threshold. With `adjust`, counts are Kneser-Ney's."""
    order, vocabulary = len(thresholds), len(corpus.counts)

    def count(positions: Ids) -> tuple[Ids, list[Counts]]:
        unigrams, *longer = count_shard(corpus, positions, order)
        pieces = []
        for n, nodes in enumerate(longer, 2):
            counts = (nodes.adjusted if adjust and n < order else nodes.counts).astype(np.float32)
            kept = nodes.counts > thresholds[n - 1] if thresholds[n - 1] else None
            pieces.append(Counts(nodes.fanouts, nodes.words, counts, kept, histogram(counts)))
        return unigrams.words, pieces

    most = max(len(corpus.ids), vocabulary)
    piles = [_Pile(most, bool(threshold)) for threshold in thresholds[1:]]
    if piles:
        piles[0].fanouts.append(np.zeros(vocabulary, np.uint32))
        shards = shards_of(corpus.ids, corpus.counts, workers)
        for first_words, pieces in track(workers.map(count, shards), "Counting", len(shards)):
            piles[0].fanouts.array[first_words + 1] += pieces[0].offsets  # these span shards
            pieces[0].offsets = first_words[:0]
            for pile, piece in zip(piles, pieces, strict=True):
                pile.add(piece)
    levels = list(workers.map(_Pile.finish, piles))
    return [_unigrams(corpus, levels[0] if adjust and levels else None, thresholds[0]), *levels]


class _Pile:
    """One order's shards, joined as they arrive. A shard's `offsets` are still its fan-outs."""

    def __init__(self, most: int, pruned: bool) -> None:
        self.fanouts = Spool(np.empty(most + 1, np.uint32))
        self.fanouts.append(np.zeros(1, np.uint32))
        self.words, self.counts = (
            Spool(np.empty(most, np.uint32)),
            Spool(np.empty(most, np.float32)),
        )
        self.kept = Spool(np.empty(most, bool)) if pruned else None
        self.counts_of_counts = np.zeros(RAREST, np.int64)

    def add(self, piece: Counts) -> None:
        self.fanouts.append(piece.offsets)
        self.words.append(piece.words)
        self.counts.append(piece.counts)
        if self.kept is not None and piece.kept is not None:
            self.kept.append(piece.kept)
        self.counts_of_counts += piece.counts_of_counts

    def finish(self) -> Counts:
        offsets = np.cumsum(self.fanouts.array, dtype=np.uint32, out=self.fanouts.array)
        kept = None if self.kept is None else self.kept.array
        return Counts(offsets, self.words.array, self.counts.array, kept, self.counts_of_counts)


def _unigrams(corpus: NumberedCorpus, bigrams: Counts | None, threshold: int) -> Counts:
    """Raw counts, or given the bigrams, adjusted ones. <s> is never predicted, so it has none."""
    counts, words = corpus.counts, np.arange(len(corpus.counts), dtype=np.uint32)
    if bigrams is not None:
        counts = np.zeros(len(words))
        tally(bigrams.words, UNWEIGHTED, counts)
    singles = counts.astype(np.float32)
    singles[START] = 0
    kept = (corpus.counts > threshold) | (words <= END) if threshold else None
    return Counts(np.array([0, len(words)], np.uint32), words, singles, kept, histogram(singles))


def histogram(counts: Singles) -> Indices:
    return np.array([0] + [np.count_nonzero(counts == k) for k in range(1, RAREST)])


@kernel
def _gather(ids: Ids, positions: Ids, first: int, count: int, columns: Ids) -> None:
    rows, last, cells = len(positions), len(ids) - 1, raw(columns)
    for row in range(rows):
        ahead = int64(raw(positions)[min(row + _LOOKAHEAD, rows - 1)]) + first
        prefetch(address_of(ids) + 4 * ahead)
        prefetch(address_of(ids) + 4 * (ahead + count - 1))
        position = int64(raw(positions)[row]) + first
        for j in range(count):
            cells[j * rows + row] = raw(ids)[min(position + j, last) if position + j >= 0 else last]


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
