"""Word classes by the exchange algorithm (Kneser and Ney 1993).

Each word in turn moves to the class under which a class bigram model likes the text best. With N
the counts of pairs of classes and f(x) = x log x, that is the sum of f(N[a, b]) - 2 f(N[a]).
Threads propose a batch of moves from the same counts, by a vectorised approximation. The moves are
then made in order, each only if it still gains, so the result does not depend on the threads.
"""

from typing import NamedTuple, Self

import numpy as np

from tallygram.base.arrays import Array, Doubles, Ids, Indices, Singles, offsets_of
from tallygram.base.intrinsics import float32, int64, raw, rough_log2
from tallygram.base.jit import inline, kernel
from tallygram.base.progress import track
from tallygram.base.workers import Workers
from tallygram.ngram.counting import count_corpus
from tallygram.tokenizers.lookup import END
from tallygram.tokenizers.numbering import NumberedCorpus

FIXED = END + 1  # each marker is a class of its own

_SWEEPS = 12
_SETTLED = 0.002  # the share of words that moved
_BATCHES = 24
_RARE, _ALWAYS_PLACED = 3, 10_000
_MIDWAY = 0.42  # f(N + n) - f(N) is about n (1 + log(N + this n))

_Sides = tuple[Indices, Indices]


class Neighbours(NamedTuple):
    """Run 2w lists the words that follow w, and run 2w + 1 those that come before it."""

    offsets: Indices
    words: Ids
    counts: Singles

    @classmethod
    def of(cls, corpus: NumberedCorpus, workers: Workers) -> Self:
        bigrams = count_corpus(corpus, False, [0, 0], workers)[1]
        size = len(bigrams.offsets) - 1
        firsts = np.repeat(np.arange(size, dtype=np.uint32), np.diff(bigrams.offsets))
        runs = np.concatenate((2 * firsts, 2 * bigrams.words + 1)).astype(np.int64)
        order = np.sort(runs << 32 | np.arange(len(runs))) & 0xFFFFFFFF
        words, counts = np.concatenate((bigrams.words, firsts)), np.tile(bigrams.counts, 2)
        return cls(offsets_of(np.bincount(runs, minlength=2 * size)), words[order], counts[order])


def cluster(neighbours: Neighbours, count: int, counts: Doubles, workers: Workers) -> Ids:
    """Each word's class: the markers', then up to `count` more, the commonest first.

    In a large vocabulary, the words that by their `counts` are too rare to place share one.
    """
    size = len(counts)
    placed = (counts >= _RARE) | ((counts > 0) & (np.arange(size) < _ALWAYS_PLACED))
    words = FIXED + np.flatnonzero(placed[FIXED:]).astype(np.uint32)
    count = min(count - (FIXED + len(words) < size), len(words))
    width = FIXED + count + 1
    classes = np.arange(size, dtype=np.uint32)
    others = np.random.default_rng(count).permutation(len(words) - count) % max(count, 1)
    classes[FIXED:] = width - 1
    classes[words] = FIXED + np.concatenate((np.arange(count), others))
    pairs, totals = np.zeros((2, width, width)), np.zeros(width)  # the second is transposed
    _count(*neighbours, classes, pairs, totals)
    rough, proposals = pairs.astype(np.float32), classes.copy()

    def visit(words: Ids, moving: bool = False) -> int:
        room = np.zeros((2, width)), np.empty((2, width + 1), np.int64), np.empty(width, np.float32)
        return _visit(*neighbours, words, moving, classes, proposals, pairs, rough, totals, *room)

    work = offsets_of(np.minimum(np.diff(neighbours.offsets), count).reshape(-1, 2)[words].sum(1))
    cuts = np.searchsorted(work, np.linspace(0, work[-1], _BATCHES + 1)[1:-1])
    for _ in track(range(_SWEEPS if count > 1 else 0), f"Finding {count} classes", _SWEEPS):
        moved = 0
        for batch in np.split(words, cuts):
            workers.run(visit, [batch[i :: workers.width].copy() for i in range(workers.width)])
            moved += visit(batch[proposals[batch] != classes[batch]], True)
        if moved < _SETTLED * len(words):
            break
    return by_frequency(classes, totals)


def by_frequency(classes: Ids, totals: Doubles) -> Ids:
    """Renumber: the markers stay, the commonest class comes next, and an empty one not at all."""
    used = np.unique(classes)[FIXED:]
    numbers = np.arange(len(totals), dtype=np.uint32)
    numbers[used[np.argsort(-totals[used], kind="stable")]] = FIXED + np.arange(len(used))
    return numbers[classes]


@kernel
def _count(
    offsets: Indices, words: Ids, counts: Singles, classes: Ids, pairs: Array, totals: Doubles
) -> None:
    for run in range(len(offsets) - 1):
        for i in range(offsets[run], offsets[run + 1]):
            pairs[run & 1, classes[run >> 1], classes[words[i]]] += counts[i]
            totals[classes[run >> 1]] += counts[i] / 2


@kernel
def _visit(
    offsets: Indices,
    words: Ids,
    counts: Singles,
    visited: Ids,
    moving: bool,
    classes: Ids,
    proposals: Ids,
    pairs: Array,
    rough: Array,
    totals: Doubles,
    near: Array,
    listed: Array,
    gains: Singles,
) -> int:
    """Propose a class for each word; or, when `moving`, make the moves and return how many.

    `near` has a word's count beside each class, by side, and `listed` the classes where that is
    not 0. A word beside itself is counted apart.
    """
    moved = 0
    for word in visited:
        old, itself, weight, after, before = int64(classes[word]), 0.0, 0.0, 0, 0
        for side in range(2):
            size, run = 0, 2 * int64(word) + side
            for i in range(offsets[run], offsets[run + 1]):
                weight += raw(counts)[i] / 2
                if raw(words)[i] == word:
                    itself = raw(counts)[i]
                    continue
                listed[side, size] = other = raw(classes)[raw(words)[i]]
                size += near[side, other] == 0
                near[side, other] += raw(counts)[i]
            after, before = before, size
        sides = listed[0, :after], listed[1, :before]
        new = (
            int64(proposals[word])
            if moving
            else _best(rough, totals, near, sides, weight, old, gains)
        )
        if (
            totals[old] <= weight
            or _gain(pairs, totals, near, sides, itself, weight, old, new) < 1e-6
        ):
            new = old
        if moving and new != old:
            _add(pairs, rough, near, sides, itself, old, -1.0)
            _add(pairs, rough, near, sides, itself, new, 1.0)
            totals[old], totals[new] = totals[old] - weight, totals[new] + weight
            classes[word], moved = new, moved + 1
        proposals[word] = new
        for side in range(2):
            for other in sides[side]:
                near[side, other] = 0
    return moved


@inline
def _best(
    rough: Array,
    totals: Doubles,
    near: Array,
    sides: _Sides,
    weight: float,
    old: int,
    gains: Singles,
) -> int:
    """The class, other than its own, that a word would roughly gain most by."""
    for c in range(len(gains)):
        gains[c] = float32(-2 * weight) * rough_log2(float32(totals[c] + weight / 2))
    for side in range(2):
        for other in sides[side]:
            row, n = rough[1 - side, other], float32(near[side, other])
            for c in range(len(gains)):
                gains[c] += n * rough_log2(row[c] + float32(_MIDWAY) * n)
    gains[old], best = -np.inf, FIXED
    top = gains[best]
    for c in range(FIXED, len(gains) - 1):  # the last is that of the rare words
        if gains[c] > top:
            best, top = c, gains[c]
    return best


@inline
def _gain(
    pairs: Array,
    totals: Doubles,
    near: Array,
    sides: _Sides,
    itself: float,
    weight: float,
    old: int,
    new: int,
) -> float:
    """Of moving a word, exactly. The four cells between the two classes change in several ways."""
    gain = -2 * (_rise(totals[old], -weight) + _rise(totals[new], weight))
    for side in range(2):
        for other in sides[side]:
            if other != old and other != new:
                gain += _rise(pairs[side, old, other], -near[side, other])
                gain += _rise(pairs[side, new, other], near[side, other])
    gain += _rise(pairs[0, old, old], -near[0, old] - near[1, old] - itself)
    gain += _rise(pairs[0, new, new], near[0, new] + near[1, new] + itself)
    gain += _rise(pairs[0, old, new], near[1, old] - near[0, new])
    return gain + _rise(pairs[0, new, old], near[0, old] - near[1, new])


@inline
def _rise(count: float, by: float) -> float:
    return (count + by) * np.log(max(count + by, 1.0)) - count * np.log(max(count, 1.0))


@inline
def _add(
    pairs: Array, rough: Array, near: Array, sides: _Sides, itself: float, own: int, sign: float
) -> None:
    for side in range(2):
        for other in sides[side]:
            _change(pairs, rough, side, own, other, sign * near[side, other])
    _change(pairs, rough, 0, own, own, sign * itself)


@inline
def _change(pairs: Array, rough: Array, side: int, row: int, column: int, by: float) -> None:
    count = pairs[side, row, column] + by
    pairs[side, row, column] = pairs[1 - side, column, row] = count
    rough[side, row, column] = rough[1 - side, column, row] = count
