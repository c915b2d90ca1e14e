"""Reads a whole corpus into token ids, and chooses its vocabulary on the way."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from tallygram.base.arrays import Doubles, Ids, Indices, Slabs, offsets_of, sums_by
from tallygram.base.errors import TallygramError, require
from tallygram.base.jit import kernel
from tallygram.base.options import MAX_COUNT, MAX_TOKENS
from tallygram.base.workers import Workers
from tallygram.storage.spill import Folder, Rope, discard, pieces_of
from tallygram.text.blocks import Block
from tallygram.tokenizers.escapes import MARKERS
from tallygram.tokenizers.lookup import UNKNOWN
from tallygram.tokenizers.tokenizer import Sentences
from tallygram.tokenizers.vocabulary import Table, Vocabulary

UNWEIGHTED = np.empty(0)

# Given a corpus's tokens and its vocabulary's size: the folder to store it in, if it needs one.
Overflow = Callable[[int, int], Folder | None]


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


class _Read(NamedTuple):
    """Some text in one reader's own numbering."""

    reader: int
    ids: Ids
    weights: Doubles


class _Reader:
    """One thread's own numbering, so that threads never wait for each other."""

    def __init__(self, tokenizer: Splitter) -> None:
        self._tokenizer, self.table, self.counts = tokenizer, tokenizer.new_table(), np.zeros(0)
        self._ropes: tuple[Rope, Rope] | None = None

    def read(self, block: Block) -> tuple[Ids, Doubles]:
        sentences, weights = self._tokenizer.sentences(block.data, growing=self.table), UNWEIGHTED
        if block.weights is not None:
            weights = np.repeat(block.weights, np.diff(sentences.offsets)).astype(np.float64)
        if len(self.counts) < self.table.size:
            self.counts = np.pad(self.counts, (0, 2 * self.table.size - len(self.counts)))
        tally(sentences.ids, weights, self.counts)
        return sentences.ids, weights

    def store(self, folder: Folder, ids: Ids, weights: Doubles) -> None:
        self._ropes = self._ropes or (Rope(folder, np.uint32), Rope(folder, np.float64))
        self._ropes[0].append(ids)
        self._ropes[1].append(weights)

    def stored(self, number: int) -> list[_Read]:
        return [_Read(number, self._ropes[0].array, self._ropes[1].array)] if self._ropes else []


class _Tokens:
    """All the readers' tokens, with their counts."""

    def __init__(self, table: Table) -> None:
        self.table, self._counts = table, np.zeros(0)

    def add(self, own: Table | Vocabulary, counts: Doubles) -> Ids:
        """Returns their ids among all."""
        if own is self.table:
            ids = np.arange(self.table.size, dtype=np.uint32)
        else:
            own = own.vocabulary() if isinstance(own, Table) else own
            ids = self.table.add(own.text, own.spans)
        self._counts = np.pad(self._counts, (0, self.table.size - len(self._counts)))
        self._counts[ids[: len(counts)]] += counts[: len(ids)]
        return ids

    def totals(self) -> tuple[Vocabulary, Doubles]:
        return self.table.vocabulary(), self._counts


def count_tokens(
    blocks: Iterable[Block], tokenizer: Splitter, workers: Workers
) -> tuple[Vocabulary, Doubles]:
    """The distinct tokens, in no particular order, and their counts."""
    readers: dict[int, _Reader] = defaultdict(partial(_Reader, tokenizer))
    workers.run(lambda block: readers[threading.get_ident()].read(block), blocks)
    return _merged(readers)[0].totals() if readers else (Vocabulary.of([]), np.zeros(len(MARKERS)))


def number_corpus(
    blocks: Iterable[Block],
    tokenizer: Splitter,
    limits: VocabularyLimits,
    workers: Workers,
    overflow: Overflow = lambda *_: None,
) -> NumberedCorpus | None:
    """None if there are no tokens at all."""
    readers: dict[int, _Reader] = defaultdict(partial(_Reader, tokenizer))
    slabs, pieces, size, folder = Slabs(), list[_Read](), 0, overflow(0, 0)

    def read(block: Block) -> tuple[int, list[_Read]]:
        ids, weights = (reader := readers[thread := threading.get_ident()]).read(block)
        if folder:
            reader.store(folder, ids, weights)
            return len(ids), []
        kept = slabs.take(len(ids), np.uint32)
        kept[:] = ids
        return len(ids), [_Read(thread, kept, weights)]

    for length, held in workers.map(read, blocks):
        pieces += held
        size += length
        folder = folder or overflow(size, 0)
    if not size:
        return None
    for thread, reader in readers.items():
        pieces += reader.stored(thread)
    tokens, numberings = _merged(readers)
    readers.clear()
    return _finished(tokens, numberings, pieces, limits, workers, overflow)


def number_sections(
    sections: Iterable[Callable[[], Iterable[Block]]],
    tokenizer: Splitter,
    limits: VocabularyLimits,
    workers: Workers,
    overflow: Overflow,
) -> NumberedCorpus | None:
    """`number_corpus` for a cluster: each worker reads for itself, and only tokens come back."""
    folder, tokens, numberings, pieces = overflow(0, 0), _Tokens(tokenizer.new_table()), {}, []
    assert folder is not None
    results = workers.map(partial(_read_section, tokenizer, folder), sections)
    for number, (text, offsets, counts, stored) in enumerate(results):
        numberings[number] = folder.keep(tokens.add(Vocabulary(text, offsets), counts))
        pieces += [piece._replace(reader=number) for piece in stored]
    return _finished(tokens, numberings, pieces, limits, workers, overflow)


def _read_section(
    tokenizer: Splitter, folder: Folder, section: Callable[[], Iterable[Block]]
) -> tuple[bytes, Ids, Doubles, list[_Read]]:
    reader = _Reader(tokenizer)
    for block in section():
        reader.store(folder, *reader.read(block))
    own = reader.table.vocabulary()
    return own.text, own.offsets, reader.counts[: len(own)], reader.stored(0)


def _merged(readers: dict[int, _Reader]) -> tuple[_Tokens, dict[int, Ids]]:
    tokens = _Tokens(next(iter(readers.values())).table)
    return tokens, {key: tokens.add(reader.table, reader.counts) for key, reader in readers.items()}


def _finished(
    tokens: _Tokens,
    numberings: dict[int, Ids],
    pieces: list[_Read],
    limits: VocabularyLimits,
    workers: Workers,
    overflow: Overflow,
) -> NumberedCorpus | None:
    """Choose the vocabulary, and give the pieces its ids."""
    if not (size := sum(len(piece.ids) for piece in pieces)):
        return None
    for listed in filter(None, (limits.listed, limits.extra)):
        tokens.add(listed, np.zeros(0))
    merged, counts = tokens.totals()
    del tokens.table
    if counts.sum() > MAX_COUNT:
        raise TallygramError(
            f"the counts add up past the limit of {MAX_COUNT:,} tokens; scale them"
        )
    chosen = _choose(merged, counts, limits)
    final = np.full(len(merged), UNKNOWN, np.uint32)
    final[chosen] = np.arange(len(chosen))
    if folder := overflow(size, len(chosen)):
        ids, weights = Rope(folder, np.uint32), Rope(folder, np.float64)
        own = {key: Rope(folder, np.uint32) for key in sorted(numberings)}
        for piece in sorted(pieces, key=lambda piece: piece.reader):
            own[piece.reader].append(piece.ids)
            weights.append(piece.weights)
        jobs = [(numberings[key], rope.array) for key, rope in own.items()]
        for new in workers.map(partial(_renumbered, folder, final), jobs):
            ids.append(new)
        discard(*(array for job in jobs for array in job))
        columns = ids.array, weights.array
    else:
        columns = _gathered({key: final[own] for key, own in numberings.items()}, pieces, workers)
    pieces.clear()
    return NumberedCorpus(*columns, sums_by(final, counts), merged.select(chosen))


def _renumbered(folder: Folder, final: Ids, job: tuple[Ids, Ids]) -> Ids:
    numbering, ids = final.take(job[0][:]), Rope(folder, np.uint32)
    for piece in pieces_of(job[1]):
        ids.append(numbering.take(piece))
    return ids.array


def _gathered(
    numberings: dict[int, Ids], pieces: list[_Read], workers: Workers
) -> tuple[Ids, Doubles]:
    offsets = offsets_of(np.array([len(piece.ids) for piece in pieces], np.int64))
    if offsets[-1] > MAX_TOKENS:
        raise TallygramError(
            f"the corpus passes this work's limit of {MAX_TOKENS:,} tokens; use less"
        )
    corpus = np.empty(offsets[-1], np.uint32)

    def renumber(i: int) -> None:
        reader, ids, _ = pieces[i]
        numberings[reader].take(ids, out=corpus[offsets[i] : offsets[i + 1]], mode="clip")

    workers.run(renumber, range(len(pieces)))
    return corpus, np.concatenate([piece.weights for piece in pieces])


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
