"""Reads KenLM's four trie types into ours.

Their trie is reversed: its root is the predicted word, and each child adds an earlier one. An order
is an array of bit-packed records: a word, scores, and below the top order the first child.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices, Octets, Singles, slices
from tallygram.base.jit import kernel
from tallygram.base.workers import Workers
from tallygram.formats.kenlm.binary import Binary
from tallygram.ngram.assembly import Assembly, Batch
from tallygram.ngram.directory import extended
from tallygram.ngram.mending import Grams, RepeatedGramError
from tallygram.ngram.smoothers import number_contexts
from tallygram.ngram.trie import Trie
from tallygram.storage.allowance import Allowance

_UNIGRAM = np.dtype([("probability", "<f4"), ("backoff", "<f4"), ("children", "<u8")])
_NODE_BYTES = 80  # of memory, for the largest order
_BATCH = 1 << 16
_MOST_CODE_BITS = 25


class _Field(NamedTuple):
    start: int  # its first bit in a record
    bits: int
    table: Singles | None = None  # for a score that is a code


@dataclass(frozen=True)
class _Order:
    size: int
    records: Octets
    record_bits: int
    word: _Field
    probability: _Field
    backoff: _Field
    child: _Field
    steps: Array  # the records at which the high bits of `child` go up by one

    def read(self, field: _Field, nodes: Indices) -> Indices:
        windows: Array = np.ndarray(len(self.records) - 7, "<i8", self.records, strides=(1,))
        positions = nodes * self.record_bits + field.start
        return windows[positions >> 3] >> (positions & 7) & (1 << field.bits) - 1

    def scores(self, field: _Field, nodes: Indices) -> Singles:
        values = self.read(field, nodes)
        if field.table is not None:
            return field.table[values]
        return values.astype(np.uint32).view(np.float32)

    def children(self, part: slice) -> Indices:
        nodes = np.arange(part.start, part.stop)
        high = np.searchsorted(self.steps, nodes, "right") - 1
        return high << self.child.bits | self.read(self.child, nodes)


class Tries:
    """The file's arrays and its vocabulary; `convert` reads the n-grams."""

    def __init__(self, file: Binary) -> None:
        self._file, size = file, file.counts[0]
        file.take(8 + 8 * size)
        tables = _code_tables(file)
        self._unigrams = file.take(_UNIGRAM.itemsize * (size + 2)).view(_UNIGRAM)
        self._orders = [_order(file, n, *pair) for n, pair in enumerate(tables, 2)]
        words = file.words((size - 1, size))  # <unk> may have had two rows
        likeliest = np.argsort(-self._unigrams["probability"][: len(words)], kind="stable")
        self.vocabulary, self._theirs = file.vocabulary(words, likeliest.astype(np.uint32))
        self._ours = np.zeros(size + 1, np.uint32)
        self._ours[self._theirs[self._theirs > 0]] = np.flatnonzero(self._theirs)

    def convert(self, workers: Workers, allowance: Allowance) -> Trie:
        own = np.arange(len(self.vocabulary), dtype=np.uint32)
        rows, hashes = self._unigrams[self._theirs], np.zeros(len(own), np.int64)
        unigrams = Grams(own[:, None], *self._checked(rows["probability"], rows["backoff"]))
        _extend(hashes, own)
        sizes = self._file.counts
        allowance.require(_NODE_BYTES * max(sizes), "converting this trie")
        assembly = Assembly(sizes, unigrams, hashes, workers, allowance)
        last = self._ours[:-1]
        below = _Nodes(last, np.zeros(len(last), np.int64), hashes[last], None, None)
        children = self._unigrams["children"][:-1].astype(np.int64)
        try:
            for order in self._orders:
                below = self._add(assembly, order, children, below)
                if order is not self._orders[-1]:
                    parts = workers.map(order.children, slices(order.size + 1, _BATCH))
                    children = np.concatenate(list(parts))
            return assembly.finish()
        except RepeatedGramError as error:
            raise self._file.damaged() from error

    def _add(
        self, assembly: Assembly, order: _Order, children: Indices, below: "_Nodes"
    ) -> "_Nodes":
        rising = children[0] == 0 and children[-1] == order.size and (np.diff(children) >= 0).all()
        self._file.check(rising)
        parents, kept = np.empty(order.size, np.int64), order is not self._orders[-1]
        number_contexts(children.astype(np.uint32), parents)
        words = np.empty((2, order.size), np.uint32)
        hashes = np.empty((2, order.size * kept), np.int64)
        nodes = _Nodes(words[0], hashes[0], hashes[1], words[1], (parents, below))

        def batch(part: slice) -> Batch:
            indices, suffixes = np.arange(part.start, part.stop), parents[part]
            theirs = order.read(order.word, indices)
            self._file.check(theirs.max() < len(self._ours) - 1)
            words[0, part], words[1, part] = below.last[suffixes], self._ours[theirs]
            three = np.stack((below.prefixes[suffixes], *[below.hashes[suffixes]] * 2))
            for row in (0, 2):
                _extend(three[row], words[1, part])
            if kept:
                hashes[:, part] = three[::2]
            probabilities = -np.abs(order.scores(order.probability, indices))  # it has no sign
            scores = self._checked(probabilities, order.scores(order.backoff, indices))
            return Batch(words[0, part], *scores, three, partial(nodes.in_full, part.start))

        assembly.add_order(batch, slices(order.size, _BATCH), order.size)
        return nodes

    def _checked(self, probabilities: Singles, backoffs: Singles) -> tuple[Singles, Singles]:
        self._file.check((probabilities <= 0).all() and (backoffs < np.inf).all())
        return probabilities + np.float32(0), backoffs + np.float32(0)  # -0.0 is a flag


class _Nodes(NamedTuple):
    """One order, in the file's order and with our ids. An n-gram is hashed from its last word."""

    last: Ids
    prefixes: Indices  # their hashes
    hashes: Indices
    first: Ids | None
    suffixes: tuple[Indices, "_Nodes"] | None  # their nodes, and their order

    def in_full(self, offset: int, chosen: Indices) -> Ids:
        if self.first is None or self.suffixes is None:
            return self.last[chosen, None]
        nodes, below = self.suffixes
        return np.column_stack(
            (self.first[chosen + offset], below.in_full(0, nodes[chosen + offset]))
        )


def _code_tables(file: Binary) -> list[tuple[Singles | None, Singles | None]]:
    """For each order from 2, the values of its probabilities' codes and of its back-offs'."""
    if file.type not in (3, 5):
        return [(None, None)] * (len(file.counts) - 1)
    version, probability_bits, backoff_bits = file.take(8)[:3].tolist()
    file.check(version == 2 and max(probability_bits, backoff_bits) <= _MOST_CODE_BITS)

    def table(bits: int) -> Singles:
        return file.take(4 << bits).view("<f4")

    middles = [(table(probability_bits), table(backoff_bits)) for _ in file.counts[2:]]
    return [*middles, (table(probability_bits), None)]


def _order(
    file: Binary, order: int, probabilities: Singles | None, backoffs: Singles | None
) -> _Order:
    size, top = file.counts[order - 1], order == len(file.counts)
    word, children = _Field(0, file.counts[0].bit_length()), 0 if top else file.counts[order]
    if probabilities is None:
        probability = _Field(word.bits, 31)
        backoff = _Field(word.bits + 31, 0 if top else 32)
    else:
        backoff = _Field(
            word.bits, 0 if backoffs is None else len(backoffs).bit_length() - 1, backoffs
        )
        probability = _Field(
            word.bits + backoff.bits, len(probabilities).bit_length() - 1, probabilities
        )
    bits, steps = children.bit_length(), np.zeros(1, np.int64)
    if file.type >= 4 and not top:  # the high bits leave the record, as many as save the most
        spare = -file.position % 8
        limit = int(file.take(8)[1])
        savings = [
            k * (size + 1) - 64 * (children >> bits - k) for k in range(min(bits, limit) + 1)
        ]
        bits -= savings.index(max(savings))
        steps = file.take(8 * (children >> bits) + 15)[spare : spare - 7 or None].view("<i8").copy()
    child = _Field(word.bits + probability.bits + backoff.bits, bits)
    records = file.take(((size + 1) * (child.start + bits) + 7) // 8 + 8)
    return _Order(size, records, child.start + bits, word, probability, backoff, child, steps)


@kernel
def _extend(hashes: Indices, words: Ids) -> None:
    for i in range(len(words)):
        hashes[i] = extended(hashes[i], words[i] + 1)
