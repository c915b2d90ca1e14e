"""Reads ARPA as other tools really write it, an order at a time, its rows in any order."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from tallygram.base.arrays import Ids, Indices
from tallygram.base.errors import TallygramError, excerpt
from tallygram.base.workers import Workers
from tallygram.formats.arpa.rows import parse_rows
from tallygram.formats.arpa.sections import Sections
from tallygram.ngram.assembly import Assembly, Batch
from tallygram.ngram.mending import Grams, RepeatedGramError
from tallygram.ngram.trie import Trie
from tallygram.storage.allowance import Allowance
from tallygram.text.files import Lines
from tallygram.tokenizers.escapes import MARKERS
from tallygram.tokenizers.vocabulary import Table, Vocabulary

_ABSENT = (-100.0, -99.0, -100.0)  # the probability of each marker that has no row


def read_arpa(
    chunks: Iterable[bytes], source: str, workers: Workers, allowance: Allowance
) -> tuple[Vocabulary, Trie]:
    """Words are taken as they are spelled."""
    sections = Sections(chunks, source)
    words = _Words(sections.lines(1))
    sections.check_count(1, words.rows)
    assembly = Assembly(sections.counts, words.unigrams, words.hashes, workers, allowance)
    try:
        for order in range(2, len(sections.counts) + 1):
            rows = assembly.add_order(
                partial(words.batch, order), sections.lines(order), sections.counts[order - 1]
            )
            sections.check_count(order, rows)
        sections.check_end()
        return words.vocabulary, assembly.finish()
    except RepeatedGramError as error:
        gram = excerpt(b" ".join(words.vocabulary.spellings(error.ids)))
        raise TallygramError(f"{source}: {gram} has two rows; remove one") from error


def read_arpa_words(chunks: Iterable[bytes], source: str) -> Vocabulary:
    return _Words(Sections(chunks, source).lines(1)).vocabulary


class _Words:
    """The unigrams. The markers get the first ids, and the other words keep the file's order."""

    def __init__(self, section: Iterator[Lines]) -> None:
        table = Table.growing(b" ", *MARKERS)  # no word is a space, so here id 0 means absent
        listed, parts = np.zeros(0, bool), []
        for lines in section:
            rows = parse_rows(lines, 1)
            spans = rows.spans(rows.firsts)
            ids = table.add(lines.data, spans)
            listed = np.pad(listed, (0, table.size - len(listed)))
            repeated = np.ones(len(ids), bool)
            repeated[np.unique(ids, return_index=True)[1]] = False
            for start, _ in spans[repeated | listed[ids]]:
                raise lines.error(start, "this word has a row already")
            listed[ids] = True
            parts.append((ids, rows))
        self.rows, self._spelled = int(listed.sum()), table.vocabulary()

        kept = np.arange(1, table.size)
        if not listed[1:2].any():
            kept = kept[kept != self._spelled.id("<UNK>")]
        numbering = np.zeros(table.size, np.uint32)  # so that <UNK>, if not kept, is <unk>
        numbering[kept] = np.arange(len(kept))
        self.vocabulary, self.hashes = self._spelled.select(kept), np.zeros(len(kept), np.int64)
        self.unigrams = Grams(numbering[kept, None], *np.zeros((2, len(kept)), np.float32))
        self.unigrams.probabilities[: len(MARKERS)] = _ABSENT
        for ids, rows in parts:
            self.unigrams.probabilities[numbering[ids]] = rows.probabilities
            self.unigrams.backoffs[numbering[ids]] = rows.backoffs
            self.hashes[numbering[ids]] = rows.hashes[2]

    def batch(self, order: int, lines: Lines) -> Batch:
        rows = parse_rows(lines, order)

        def in_full(chosen: Indices) -> Ids:
            return self._ids(
                lines, rows.spans(rows.firsts[chosen, None] + np.arange(order))
            ).reshape(-1, order)

        last = self._ids(lines, rows.spans(rows.firsts + order - 1))
        return Batch(last, rows.probabilities, rows.backoffs, rows.hashes, in_full)

    def _ids(self, lines: Lines, spans: Ids) -> Ids:
        ids = self.vocabulary.ids(lines.data, spans)
        if not ids.all():  # <unk> itself, or a word that has no row
            unknown = spans[ids == 0]
            for start, end in unknown[self._spelled.ids(lines.data, unknown) == 0]:
                word = excerpt(lines.data[start:end])
                raise lines.error(start, f"{word} is not among the 1-grams")
        return ids
