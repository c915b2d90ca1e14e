"""Reads a whole corpus into token ids, and chooses its vocabulary on the way."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from tallygram.base.arrays import Doubles, Ids, Indices, Slabs, offsets_of
from tallygram.base.errors import TallygramError, require
from tallygram.base.jit import kernel
from tallygram.base.options import MAX_COUNT, MAX_TOKENS
from tallygram.base.workers import Workers
from tallygram.text.blocks import Block
from tallygram.tokenizers.escapes import MARKERS
from tallygram.tokenizers.lookup import UNKNOWN
from tallygram.tokenizers.tokenizer import Sentences
from tallygram.tokenizers.vocabulary import Table, Vocabulary

UNWEIGHTED = np.empty(0)


@dataclass(frozen=True)
class VocabularyLimits:
    """Which tokens get an id of their own. The others become <unk>."""

    listed: Vocabulary | None = None  # these and no others, seen in the corpus or not
    size: int | None = None  # at most this many, the markers included
    min_count: int = 1
    extra: Vocabulary | None = None  # these count as tokens of the corpus, seen there or not

    def __post_init__(self) -> None:
        require(self.size is None or self.size > 3, "vocab_size must be at least 4: 3 are markers")
        require(self.min_count >= 1, f"min_count must be at least 1; got {self.min_count}")


class NumberedCorpus(NamedTuple):
    """Sentences end to end, each framed by <s> and </s>. Commoner tokens have lower ids."""

    ids: Ids
    weights: Doubles  # how many times each position counts; empty if all count once
    counts: Doubles  # of each id
    vocabulary: Vocabulary


class Splitter(Protocol):
    """The part of a `Tokenizer` that counting needs."""

    def new_table(self) -> Table: ...
    def sentences(self, data: bytes, *, growing: Table) -> Sentences: ...


class _Reader:
    """One thread's own numbering, so that threads never wait for each other."""

    def __init__(self, tokenizer: Splitter) -> None:
        self._tokenizer, self.table, self.counts = tokenizer, tokenizer.new_table(), np.zeros(0)

    def read(self, block: Block) -> tuple[Ids, Doubles]:
        sentences, weights = self._tokenizer.sentences(block.data, growing=self.table), UNWEIGHTED
        if block.weights is not None:
            weights = np.repeat(block.weights, np.diff(sentences.offsets)).astype(np.float64)
        if len(self.counts) < self.table.size:
            self.counts = np.pad(self.counts, (0, 2 * self.table.size - len(self.counts)))
        tally(sentences.ids, weights, self.counts)
        return sentences.ids, weights


def count_tokens(
    blocks: Iterable[Block], tokenizer: Splitter, workers: Workers
) -> tuple[Vocabulary, Doubles]:
    """The distinct tokens, in no particular order, and their counts."""
    readers: dict[int, _Reader] = defaultdict(partial(_Reader, tokenizer))
    workers.run(lambda block: readers[threading.get_ident()].read(block), blocks)
    return _merge(readers, [])[:2] if readers else (Vocabulary.of([]), np.zeros(len(MARKERS)))


def number_corpus(
    blocks: Iterable[Block], tokenizer: Splitter, limits: VocabularyLimits, workers: Workers
) -> NumberedCorpus | None:
    """None if there are no tokens at all."""
    readers: dict[int, _Reader] = defaultdict(partial(_Reader, tokenizer))
    slabs = Slabs()

    def read(block: Block) -> tuple[int, Ids, Doubles]:
        ids, weights = readers[thread := threading.get_ident()].read(block)
        kept = slabs.take(len(ids), np.uint32)
        kept[:] = ids
        return thread, kept, weights

    pieces = list(workers.map(read, blocks))
    offsets = offsets_of(np.array([len(ids) for _, ids, _ in pieces], np.int64))
    if not offsets[-1]:
        return None
    _check_size(int(offsets[-1]), sum(reader.counts.sum() for reader in readers.values()))

    merged, counts, numberings = _merge(readers, [limits.listed, limits.extra])
    chosen = _choose(merged, counts, limits)
    final = np.full(len(merged), UNKNOWN, np.uint32)
    final[chosen] = np.arange(len(chosen))
    renumberings = {thread: final[ids] for thread, ids in numberings.items()}
    corpus = np.empty(offsets[-1], np.uint32)

    def renumber(i: int) -> None:
        thread, ids, _ = pieces[i]
        renumberings[thread].take(ids, out=corpus[offsets[i] : offsets[i + 1]], mode="clip")

    workers.run(renumber, range(len(pieces)))
    weights = np.concatenate([weights for _, _, weights in pieces])
    counts = np.bincount(final, counts).astype(np.float64)
    return NumberedCorpus(corpus, weights, counts, merged.select(chosen))


def _check_size(positions: int, weight: float) -> None:
    if positions > MAX_TOKENS:
        raise TallygramError(f"the corpus passes the limit of {MAX_TOKENS:,} tokens; use less")
    if weight > MAX_COUNT:
        raise TallygramError(
            f"the counts add up past the limit of {MAX_COUNT:,} tokens; scale them"
        )


def _merge(
    readers: dict[int, _Reader], lists: list[Vocabulary | None]
) -> tuple[Vocabulary, Doubles, dict[int, Ids]]:
    """All the tokens, their counts, and for each reader its ids among them."""
    table = next(iter(readers.values())).table
    numberings = {thread: np.arange(table.size, dtype=np.uint32) for thread in list(readers)[:1]}
    for thread in list(readers)[1:]:
        own = readers[thread].table.vocabulary()
        numberings[thread] = table.add(own.text, own.spans)
    for listed in filter(None, lists):
        table.add(listed.text, listed.spans)
    counts = np.zeros(table.size)
    for thread, ids in numberings.items():
        counts[ids] += readers[thread].counts[: len(ids)]
    return table.vocabulary(), counts, numberings


def _choose(tokens: Vocabulary, counts: Doubles, limits: VocabularyLimits) -> Indices:
    """The ids to keep: the markers, then the commonest first, and among equals by spelling."""
    ids = tokens.alphabetical.astype(np.int64)
    ids = ids[ids >= len(MARKERS)]
    if limits.listed is not None:
        ids = ids[limits.listed.ids(tokens.text, tokens.spans[ids]) > 0]
    if limits.min_count > 1:
        ids = ids[counts[ids] >= limits.min_count]
    ids = ids[np.argsort(-counts[ids], kind="stable")]
    return np.concatenate((np.arange(len(MARKERS)), ids))[: limits.size]


@kernel
def tally(ids: Ids, weights: Doubles, counts: Doubles) -> None:
    """Add to each id's count its position's weight, or 1 if there are no weights."""
    for i in range(len(ids)):
        counts[ids[i]] += weights[i] if len(weights) else 1.0
