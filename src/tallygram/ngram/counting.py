"""Counts a corpus's n-grams, in shards that concatenate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tallygram.base.arrays import Array, Doubles, Ids, Indices, Octets, Singles, index_type
from tallygram.base.progress import track
from tallygram.base.workers import Workers
from tallygram.ngram.dealing import Batch, batches_of
from tallygram.ngram.rows import Text, count_shard
from tallygram.storage.spill import (
    Folder,
    folder_of,
    joined_in,
    pieces_of,
    running_sums,
    spool_in,
    spool_over,
)
from tallygram.tokenizers.lookup import END, START
from tallygram.tokenizers.numbering import UNWEIGHTED, NumberedCorpus, tally

RAREST = 7  # counts of counts are kept for counts below this


@dataclass(eq=False)
class Counts:
    """All the n-grams of one order, sorted. Counts are as precise as the probabilities will be."""

    offsets: Ids  # where the successors of each context start, then where the last's end
    words: Ids
    counts: Singles
    kept: Array | None  # whether each survives pruning, where any might not
    counts_of_counts: Indices  # [k] is how many have the count k
    kinds: Octets | None = None  # which discount each takes, if not that of its count
    only: slice | None = None  # if given, the others count as 0


def count_corpus(
    corpus: NumberedCorpus, adjust: bool, thresholds: Sequence[int], workers: Workers
) -> list[Counts]:
    """Every order, one for each pruning threshold. With `adjust`, counts are Kneser-Ney's.

    The counts of a stored corpus are stored, and it is used up.
    """
    vocabulary, folder = len(corpus.counts), folder_of(corpus.ids)
    most, fanouts = max(len(corpus.ids), vocabulary), np.zeros(vocabulary, np.uint32)
    piles = [_Pile(folder, most, bool(threshold)) for threshold in thresholds[1:]]
    if piles:
        with batches_of(corpus, len(thresholds), workers) as (batches, positions):
            if positions is not None:  # a batch has no more n-grams than positions
                piles[-1].words = spool_over(positions)
            counted = workers.map(partial(_count, folder, adjust, thresholds), batches)
            for (first_words, successors), pieces in track(counted, "Counting", len(batches)):
                np.add.at(fanouts, first_words, successors)  # a word's bigrams span shards
                for pile, piece in zip(piles, pieces, strict=True):
                    pile.add(piece)
        piles[0].fanouts.append(fanouts)
    levels = list(workers.map(_finished, [pile.counts() for pile in piles]))
    counts = corpus.counts
    if adjust and levels:
        (counts,) = workers.map(partial(_predecessors, vocabulary), [levels[0].words])
    return [_unigrams(corpus.counts, counts, thresholds[0]), *levels]


def histogram(counts: Singles) -> Indices:
    return np.array([0] + [np.count_nonzero(counts == k) for k in range(1, RAREST)])


def _count(
    folder: Folder | None, adjust: bool, thresholds: Sequence[int], batch: Batch
) -> tuple[list[Ids], list[Counts]]:
    """Its first words, with how many bigrams each starts; then its orders from 2."""
    text, shards = batch()
    firsts, orders = zip(
        *(_count_shard(text, shard, adjust, thresholds) for shard in shards), strict=True
    )
    del text, shards
    return list(map(np.concatenate, zip(*firsts, strict=True))), [
        _joined(folder, pieces) for pieces in zip(*orders, strict=True)
    ]


def _count_shard(
    text: Text, positions: Ids, adjust: bool, thresholds: Sequence[int]
) -> tuple[tuple[Ids, Ids], list[Counts]]:
    """In place of `offsets` these have fan-outs."""
    order, pieces = len(thresholds), []
    first_words = next(levels := count_shard(text, positions, order)).words.copy()
    for n, nodes in enumerate(levels, 2):
        counts = (nodes.adjusted if adjust and n < order else nodes.counts).astype(np.float32)
        kept = nodes.counts > thresholds[n - 1] if thresholds[n - 1] else None
        pieces.append(Counts(nodes.fanouts, nodes.words, counts, kept, histogram(counts)))
    successors, pieces[0].offsets = pieces[0].offsets, first_words[:0]
    return (first_words, successors), pieces


def _joined(folder: Folder | None, pieces: Sequence[Counts]) -> Counts:
    def column(name: str) -> Array:
        return joined_in(folder, [getattr(piece, name) for piece in pieces])

    kept = None if pieces[0].kept is None else column("kept")
    counts_of_counts = np.sum([piece.counts_of_counts for piece in pieces], axis=0)
    return Counts(column("offsets"), column("words"), column("counts"), kept, counts_of_counts)


class _Pile:
    """One order's pieces, joined as they arrive."""

    def __init__(self, folder: Folder | None, most: int, pruned: bool) -> None:
        self.fanouts = spool_in(folder, most + 1, np.uint32)
        self.fanouts.append(np.zeros(1, np.uint32))
        self.words = spool_in(folder, most, np.uint32)
        self._counts = spool_in(folder, most, np.float32)
        self._kept = spool_in(folder, most, bool) if pruned else None
        self._counts_of_counts = np.zeros(RAREST, np.int64)

    def add(self, piece: Counts) -> None:
        self.fanouts.append(piece.offsets)
        self.words.append(piece.words)
        self._counts.append(piece.counts)
        if self._kept is not None and piece.kept is not None:
            self._kept.append(piece.kept)
        self._counts_of_counts += piece.counts_of_counts

    def counts(self) -> Counts:
        columns = self.fanouts.array, self.words.array, self._counts.array
        return Counts(
            *columns, None if self._kept is None else self._kept.array, self._counts_of_counts
        )


def _finished(level: Counts) -> Counts:
    """With offsets for its fan-outs."""
    level.offsets = running_sums(level.offsets, index_type(len(level.words)))
    return level


def _predecessors(vocabulary: int, bigram_words: Ids) -> Doubles:
    counts = np.zeros(vocabulary)
    for words in pieces_of(bigram_words):
        tally(words, UNWEIGHTED, counts)
    return counts


def _unigrams(raw_counts: Doubles, counts: Doubles, threshold: int) -> Counts:
    """<s> is never predicted, so it has no count."""
    singles, words = counts.astype(np.float32), np.arange(len(counts), dtype=np.uint32)
    singles[START] = 0
    kept = (raw_counts > threshold) | (words <= END) if threshold else None
    return Counts(np.array([0, len(words)], np.uint32), words, singles, kept, histogram(singles))
