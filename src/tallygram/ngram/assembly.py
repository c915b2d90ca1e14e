"""Builds a trie from finished n-grams that come an order at a time, unsorted and in batches.

Each batch finds its contexts and sorts itself into buckets of them; each bucket is then sorted on
its own. N-grams whose prefix or suffix is absent are mended at the end.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from tallygram.base.arrays import Ids, Indices, Singles, Slabs, index_type
from tallygram.base.intrinsics import int64, raw
from tallygram.base.jit import kernel
from tallygram.base.progress import track
from tallygram.base.workers import Workers
from tallygram.ngram.directory import Directory
from tallygram.ngram.mending import Grams, RepeatedGramError, mend
from tallygram.ngram.sorting import ROW, sort_groups
from tallygram.ngram.trie import Trie
from tallygram.storage.allowance import Allowance
from tallygram.storage.spill import discard, zeros_in

Source = TypeVar("Source")

_BUCKET_ROWS = 1 << 16
_KEPT_BYTES, _WORKING_BYTES, _DIRECTORY_BYTES = 12, 56, 16  # for an n-gram
_SMALL = 1 << 26


class Batch(NamedTuple):
    """Some n-grams of one order, known by their last words and by hashes."""

    words: Ids
    probabilities: Singles
    backoffs: Singles
    hashes: Indices  # three rows: of each one's prefix, of its suffix, and its own
    in_full: Callable[[Indices], Ids]  # all the words of some of them, when hashes do not settle it


class _Dealt(NamedTuple):
    # A row an n-gram, of pairs of 32 bits, high and low: context and word; back-off and
    # probability; and below the top order, the hash.
    records: Indices  # flat
    fields: int
    bounds: list[int]  # of each bucket among the records
    orphans: Grams  # the n-grams whose prefix is absent
    suffixes: Ids  # those that are absent


class Assembly:
    def __init__(
        self,
        sizes: Sequence[int],
        unigrams: Grams,
        hashes: Indices,
        workers: Workers,
        allowance: Allowance,
    ) -> None:
        """Start with the unigrams and their hashes, by id. `sizes` are those expected, by order."""
        self._order, self._workers, self._allowance = len(sizes), workers, allowance
        self._folder, needed = None, _KEPT_BYTES * sum(sizes) + _WORKING_BYTES * max(sizes)
        if needed > (allowance.spare() if allowance.given or needed > _SMALL else _SMALL):
            allowance.require(_DIRECTORY_BYTES * max(sizes[:-1], default=0), "this ARPA file")
            self._folder = allowance.folder(allowance.spare())
        self._trie = Trie.of_unigrams(unigrams.probabilities)
        self._backoffs = unigrams.backoffs  # these two are of the highest order so far
        self._directory = Directory(hashes, workers)
        self._orphans: list[Grams] = []  # by order from 2
        self._suffixes: list[Ids] = []  # by order from 1

    def add_order(
        self, parse: Callable[[Source], Batch], sources: Iterable[Source], expected: int
    ) -> int:
        """Returns how many n-grams there were."""
        contexts, order = self._trie.sizes[-1], self._trie.order + 1
        shift = max(contexts * _BUCKET_ROWS // max(expected, 1), contexts >> 10).bit_length()
        slabs = Slabs()
        dealt = list(self._workers.map(lambda part: self._deal(parse(part), shift, slabs), sources))
        self._orphans.append(Grams.joined([batch.orphans for batch in dealt], order))
        none = np.zeros((0, order - 1), np.uint32)
        self._suffixes.append(np.concatenate([none, *(batch.suffixes for batch in dealt)]))

        del self._directory  # the next is made only once the records are freed
        self._directory = Directory(hashes := self._place(dealt, shift), self._workers)
        discard(hashes)
        return self._trie.sizes[-1] + len(self._orphans[-1].words)

    def _place(self, dealt: list[_Dealt], shift: int) -> Indices:
        """Deepen the trie, and use up what was dealt. Below the top, returns the nodes' hashes."""
        contexts, order = self._trie.sizes[-1], self._trie.order + 1
        bounds = (np.array(batch.bounds) // batch.fields for batch in dealt)
        starts = sum(bounds, np.zeros((contexts >> shift) + 2, np.int64))
        size, buckets = int(starts[-1]), range(len(starts) - 1)
        zeros = partial(zeros_in, self._folder)
        words, offsets = zeros(size, np.uint32), zeros(contexts + 1, index_type(size))
        probabilities, backoffs = zeros(size, np.float32), zeros(size, np.float32)
        hashes = zeros(size if order < self._order else 0, np.int64)

        def place(bucket: int) -> None:
            ends, records = self._sort(dealt, shift, bucket)
            start, nodes = int(starts[bucket]), slice(starts[bucket], starts[bucket + 1])
            offsets[(bucket << shift) + 1 : (bucket << shift) + 1 + len(ends)] = ends + start
            words[nodes] = records.view(np.uint32)[:, 0]
            probabilities[nodes] = records.view(np.float32)[:, 2]
            if records.shape[1] > 2:
                backoffs[nodes] = records.view(np.float32)[:, 3]
                hashes[nodes] = records[:, 2]

        list(track(self._workers.map(place, buckets), f"Sorting {order}-grams", len(buckets)))
        discard(*(batch.records for batch in dealt))
        dealt.clear()
        trie = self._trie.deepened(self._backoffs, offsets, words, probabilities, self._workers)
        discard(self._backoffs, offsets, words, probabilities)
        self._trie, self._backoffs = trie.mapped() if self._folder else trie, backoffs
        return hashes

    def finish(self) -> Trie:
        if any(map(len, self._suffixes)) or any(len(grams.words) for grams in self._orphans):
            needed = (_KEPT_BYTES + _WORKING_BYTES) * sum(self._trie.sizes)
            self._allowance.require(needed, "filling the holes of this pruned ARPA file")
        return mend(self._trie, self._orphans, self._suffixes, self._workers)

    def _deal(self, batch: Batch, shift: int, slabs: Slabs) -> _Dealt:
        contexts, suffixes = map(self._directory.find, batch.hashes[:2])
        unsure = np.flatnonzero((contexts | suffixes) < 0)
        grams = batch.in_full(unsure)
        contexts[unsure] = self._trie.locate(grams[:, :-1])
        lost = contexts[unsure] < 0
        orphans = Grams(
            grams[lost], batch.probabilities[unsure[lost]], batch.backoffs[unsure[lost]]
        )

        fields = 3 if self._trie.order + 1 < self._order else 2
        records = np.empty((len(contexts), fields), np.int64)
        bounds = np.zeros((self._trie.sizes[-1] >> shift) + 2, np.int64)
        scores = batch.probabilities.view(np.uint32), batch.backoffs.view(np.uint32)
        _make_records(contexts, batch.words, *scores, batch.hashes[2], records)
        records = records[contexts >= 0] if lost.any() else records
        grouped = (np.empty if self._folder else slabs.take)(records.size, np.int64)
        _group(records.reshape(-1), fields, 0, shift, bounds, grouped)
        absent = grams[self._trie.locate(grams[:, 1:]) < 0, 1:]
        if self._folder:
            grouped = self._folder.keep(grouped)
            self._trie.let_go()
        return _Dealt(grouped, fields, (fields * bounds).tolist(), orphans, absent)

    def _sort(self, dealt: list[_Dealt], shift: int, bucket: int) -> tuple[Indices, Indices]:
        """Where each of the bucket's contexts ends, and its records in order."""
        parts = [
            d.records[d.bounds[bucket] : d.bounds[bucket + 1]].reshape(-1, d.fields) for d in dealt
        ]
        first = bucket << shift
        offsets = np.zeros(min(1 << shift, self._trie.sizes[-1] - first) + 1, np.int64)
        mixed = np.concatenate(parts or [np.zeros((0, 2), np.int64)])
        records = np.empty_like(mixed)
        _group(mixed.reshape(-1), mixed.shape[1], first, 0, offsets, records.reshape(-1))
        if not (
            records[1:, 0] > records[:-1, 0]
        ).all():  # most tools list a context's words in order
            keys = records[:, 0] << 32 | np.arange(len(records))
            sort_groups(keys, offsets, np.empty_like(keys))
            records = records.take(keys & ROW, axis=0)
            for key in records[1:, 0][records[1:, 0] == records[:-1, 0]].tolist():
                context = self._trie.words_of(self._trie.order, key >> 32 & ROW)
                raise RepeatedGramError([*context, key & ROW])
        return offsets[1:], records


@kernel
def _make_records(
    contexts: Indices,
    words: Ids,
    probabilities: Ids,
    backoffs: Ids,
    hashes: Indices,
    records: Indices,
) -> None:
    for i in range(len(contexts)):
        records[i, records.shape[1] - 1] = hashes[i]
        records[i, 0] = contexts[i] << 32 | words[i]
        records[i, 1] = int64(backoffs[i]) << 32 | probabilities[i]


@kernel
def _group(
    records: Indices, fields: int, first: int, shift: int, offsets: Indices, grouped: Indices
) -> None:
    """Sort stably by `context - first >> shift`. `offsets`, zeros, gets the groups' bounds."""
    source, target, places = raw(records), raw(grouped), raw(offsets[1:])
    for at in range(0, len(records), fields):
        places[(source[at] >> 32 & ROW) - first >> shift] += 1
    start = 0
    for group in range(len(offsets) - 1):
        places[group], start = start, start + places[group]
    for at in range(0, len(records), fields):
        group = (source[at] >> 32 & ROW) - first >> shift
        to = places[group] * fields
        places[group] += 1
        target[to], target[to + 1] = source[at], source[at + 1]
        target[to + fields - 1] = source[at + fields - 1]
