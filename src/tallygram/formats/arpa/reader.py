"""Reads ARPA as other tools really write it, an order at a time, its rows in any order."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from tallygram.base.arrays import Ids, Singles
from tallygram.base.errors import TallygramError, excerpt
from tallygram.base.workers import Workers
from tallygram.formats.arpa.rows import Lines, parse_rows
from tallygram.formats.arpa.sections import Sections
from tallygram.ngram.assembly import Assembly
from tallygram.ngram.mending import Grams, RepeatedGramError
from tallygram.ngram.trie import Trie
from tallygram.tokenizers.escapes import MARKERS
from tallygram.tokenizers.vocabulary import Table, Vocabulary

_ABSENT = (-100.0, -99.0, -100.0)  # the probability of each marker that has no row


def read_arpa(chunks: Iterable[bytes], source: str, workers: Workers) -> tuple[Vocabulary, Trie]:
    """Words are taken as they are spelled."""
    sections = Sections(chunks, source)
    words = _Words(sections.lines(1))
    sections.check_count(1, words.rows)
    assembly = Assembly(words.probabilities, words.backoffs, workers)
    try:
        for order in range(2, len(sections.counts) + 1):
            rows = assembly.add_order(
                partial(words.grams, order), sections.lines(order), sections.counts[order - 1]
            )
            sections.check_count(order, rows)
        sections.check_end()
        return words.vocabulary, assembly.finish()
    except RepeatedGramError as error:
        gram = excerpt(b" ".join(words.vocabulary.spellings(error.ids)))
        raise TallygramError(f"{source}: {gram} has two rows; remove one") from error


class _Words:
    """The unigrams. The markers get the first ids, and the other words keep the file's order."""

    def __init__(self, section: Iterator[Lines]) -> None:
        # No word is a space, so to find id 0 in this table is to find nothing.
        table = Table.growing(b" ", *MARKERS)
        parts: list[tuple[Ids, Singles, Singles]] = [(np.zeros(0, np.uint32), *np.zeros((2, 0)))]
        listed = np.zeros(0, bool)
        for lines in section:
            rows = parse_rows(lines, 1)
            ids = table.add(lines.data, rows.spans)
            listed = np.pad(listed, (0, table.size - len(listed)))
            repeated = np.ones(len(ids), bool)
            repeated[np.unique(ids, return_index=True)[1]] = False
            if (repeated := repeated | listed[ids]).any():
                raise lines.error(rows.spans[repeated][0, 0], "this word has a row already")
            listed[ids] = True
            parts.append((ids, rows.probabilities, rows.backoffs))
        ids, probabilities, backoffs = map(np.concatenate, zip(*parts, strict=True))
        self.rows, self._spelled = len(ids), table.vocabulary()
        kept = np.arange(1, table.size)
        capitals = self._spelled.id("<UNK>") if 1 not in ids else 0
        kept = kept[kept != capitals]
        self._numbering = np.zeros(table.size, np.uint32)  # so <UNK> becomes <unk>
        self._numbering[kept] = np.arange(len(kept))
        self.vocabulary = self._spelled.select(kept)
        self.probabilities, self.backoffs = np.zeros((2, len(kept)), np.float32)
        self.probabilities[: len(MARKERS)] = _ABSENT
        self.probabilities[self._numbering[ids]] = probabilities
        self.backoffs[self._numbering[ids]] = backoffs

    def grams(self, order: int, lines: Lines) -> Grams:
        rows = parse_rows(lines, order)
        ids = self._spelled.ids(lines.data, rows.spans)
        if not ids.all():
            start, end = rows.spans[ids == 0][0]
            raise lines.error(start, f"{excerpt(lines.data[start:end])} is not among the 1-grams")
        words = self._numbering.take(ids, mode="clip").reshape(-1, order)
        return Grams(words, rows.probabilities, rows.backoffs)
