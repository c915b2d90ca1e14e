"""Builds a trie from finished n-grams that come an order at a time, unsorted and in batches.

Each batch finds its contexts and sorts itself into buckets of them; each bucket is then sorted on
its own. N-grams whose prefix or suffix is absent are mended at the end.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices, Singles, Spool, offsets_of
from tallygram.base.progress import track
from tallygram.base.workers import Workers
from tallygram.ngram.mending import Grams, RepeatedGramError, mend
from tallygram.ngram.sorting import ROW, sort_groups
from tallygram.ngram.trie import Trie

Batch = TypeVar("Batch")

_BUCKET_ROWS = 1 << 16
_ABSENT = np.iinfo(np.uint32).max


class _Dealt(NamedTuple):
    records: Ids  # a row an n-gram: context, word, and the bits of probability and back-off
    bounds: list[int]  # of each bucket among the records
    orphans: Grams


class Assembly:
    def __init__(self, probabilities: Singles, backoffs: Singles, workers: Workers) -> None:
        """Start with the unigrams, by id."""
        self._workers, self._trie = workers, Trie.of_unigrams(probabilities, workers)
        self._backoffs = backoffs  # these two are of the top order so far
        self._links = np.zeros(len(backoffs), np.uint32)  # the node of each n-gram's suffix
        self._orphans: list[Grams] = []  # by order from 2: those without their prefix
        self._suffixes: list[Ids] = []  # by order from 1: those that are absent

    def add_order(
        self, parse: Callable[[Batch], Grams], batches: Iterable[Batch], expected: int
    ) -> int:
        """Returns how many n-grams there were."""
        contexts, order = self._trie.sizes[-1], self._trie.order + 1
        shift = max(contexts * _BUCKET_ROWS // max(expected, 1), contexts >> 10).bit_length()
        buckets = range((contexts >> shift) + 1)
        dealt = list(self._workers.map(lambda batch: self._deal(parse(batch), shift), batches))
        size = sum(len(batch.records) for batch in dealt)
        words, probabilities, backoffs, links = (Spool(np.empty(size, np.uint32)) for _ in range(4))
        offsets = Spool(np.zeros(contexts + 1, np.uint32))
        offsets.size = 1
        pieces = self._workers.map(partial(self._sort, dealt, shift), buckets)
        for ends, columns in track(pieces, f"Sorting {order}-grams", len(buckets)):
            offsets.append(ends + words.size)
            for spool, column in zip((words, probabilities, backoffs, links), columns, strict=True):
                spool.append(column)
        self._orphans.append(Grams.joined([batch.orphans for batch in dealt], order))
        del dealt

        self._trie = self._trie.deepened(
            self._backoffs,
            offsets.array,
            words.array,
            probabilities.array.view(np.float32),
            self._workers,
        )
        self._backoffs, self._links = backoffs.array.view(np.float32), links.array
        widows = self._trie.grams(order, np.flatnonzero(self._links == _ABSENT))
        self._suffixes.append(widows[:, 1:].astype(np.uint32))
        return size + len(self._orphans[-1].words)

    def finish(self) -> Trie:
        return mend(self._trie, self._orphans, self._suffixes, self._workers)

    def _deal(self, grams: Grams, shift: int) -> _Dealt:
        contexts = self._trie.locate(grams.words[:, :-1])
        records = np.empty((len(contexts), 4), np.uint32)
        records[:, 0], records[:, 1] = contexts, grams.words[:, -1]
        records[:, 2], records[:, 3] = (scores.view(np.uint32) for scores in grams[1:])
        buckets = (contexts >> shift) + 1  # orphans come first
        rows = _sorted_rows(buckets, np.array([0, len(buckets)]))
        bounds = np.cumsum(np.bincount(buckets, minlength=(self._trie.sizes[-1] >> shift) + 2))
        orphans = Grams(*(column[rows[: bounds[0]]] for column in grams))
        return _Dealt(
            records.take(rows[bounds[0] :], axis=0), (bounds - bounds[0]).tolist(), orphans
        )

    def _sort(self, dealt: list[_Dealt], shift: int, bucket: int) -> tuple[Indices, list[Array]]:
        """Where each of the bucket's contexts ends; its words, probabilities, back-offs, links."""
        parts = [records[bounds[bucket] : bounds[bucket + 1]] for records, bounds, _ in dealt]
        records = np.concatenate([np.zeros((0, 4), np.uint32), *parts])
        first = bucket << shift
        suffixes_of_contexts = self._links[first : first + (1 << shift)].astype(np.int64)
        suffixes_of_contexts[suffixes_of_contexts == _ABSENT] = -1
        contexts = records[:, 0].astype(np.int64) - first
        offsets = offsets_of(np.bincount(contexts, minlength=len(suffixes_of_contexts)))
        rows = _sorted_rows(contexts, np.array([0, len(contexts)]))
        contexts = contexts[rows]
        records = records.take(rows[_sorted_rows(records[:, 1][rows], offsets)], axis=0)
        words = records[:, 1].astype(np.int64)
        for repeated in np.flatnonzero((words[1:] == words[:-1]) & (contexts[1:] == contexts[:-1])):
            context = self._trie.grams(self._trie.order, contexts[[repeated]] + first)[0]
            raise RepeatedGramError([*context.tolist(), int(words[repeated])])
        links = self._trie.extend(self._trie.order, suffixes_of_contexts[contexts], words)
        return offsets[1:], [words, records[:, 2], records[:, 3], links]


def _sorted_rows(values: Array, bounds: Indices) -> Indices:
    """A stable argsort within each group."""
    keys = values.astype(np.int64) << 32 | np.arange(len(values))
    sort_groups(keys, bounds, np.empty_like(keys))
    return keys & ROW
