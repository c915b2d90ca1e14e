"""Brings each shard its text. That is the whole corpus, if memory holds it.

A larger corpus is dealt, a stretch at a time, into piles of neighbouring shards. A position goes as
a row of tokens: the one before it, and those from it on. A pile's rows, end to end, are then a text
of their own, which one task counts.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Array, Doubles, Ids, Indices, offsets_of, slices
from tallygram.base.errors import TallygramError
from tallygram.base.options import MAX_TOKENS
from tallygram.base.progress import track
from tallygram.base.workers import Workers
from tallygram.ngram.rows import Text, columns_at
from tallygram.ngram.sharding import Cells, shard_rows, shards_of
from tallygram.storage.spill import Folder, Rope, discard, folder_of, part_of, pieces_of
from tallygram.tokenizers.lookup import END
from tallygram.tokenizers.numbering import UNWEIGHTED, NumberedCorpus

Batch = Callable[[], tuple[Text, list[Ids]]]  # gives a text, and the positions of some shards

_GATHERED = 1 << 15
_SORTING = 110  # bytes a row of one shard, while it is counted
_MOST_ROWS = 1 << 25  # in a pile, whose positions have 32 bits
_SCATTER = np.int64(0x2545F4914F6CDD1D)


class _Plan(NamedTuple):
    folder: Folder
    cells: Cells
    width: int  # of a row
    shard: int  # both in rows
    pile: int


@contextmanager
def batches_of(
    corpus: NumberedCorpus, order: int, workers: Workers
) -> Iterator[tuple[list[Batch], Ids | None]]:
    """In the trie's order; and any array of their positions, which they read from the left."""
    text, size = Text.of(corpus), len(corpus.ids)
    if not (folder := folder_of(corpus.ids)):
        shards = shards_of(text.ids, corpus.counts, workers)
        yield [partial(_whole, text, [shard]) for shard in shards], shards[0].base
        return
    cost = (order + 1) * (28 if len(text.weights) else 20)  # the rows, and the counts made of them
    pile = min(folder.batch(size, cost), _MOST_ROWS)
    shard = min(shard_rows(size, text.vocabulary), pile // 8 + 1)
    cells = Cells.of(corpus.counts, size, max(shard, pile // 64))
    plan = _Plan(folder, cells, order + 1, shard, pile)
    held = 2 * text.ids.nbytes + text.weights.nbytes  # with a position for each token
    if (
        not workers.remote
        and size <= MAX_TOKENS
        and held <= (folder.room - pile * cost) * workers.width
    ):
        yield list(_read_back(plan, corpus, workers)), None
        return
    stretches = [_Stretch.of(text, part, order) for part in slices(size, 2 * pile)]
    sizes = sum(workers.map(partial(_measure, plan.cells), stretches), np.zeros(1, np.int64))
    piles = _piles(sizes, plan.cells.of_word(END), pile)
    dealt = list(
        track(workers.map(partial(_deal, plan, piles), stretches), "Dealing", len(stretches))
    )
    discard(text.ids, text.weights)

    def batch(number: int) -> Batch:
        rows, weights = Rope(folder, np.uint32), Rope(folder, np.float64)
        for own_rows, own_weights, bounds in dealt:
            first, last = bounds[number : number + 2].tolist()
            rows.append(part_of(own_rows, slice(first * plan.width, last * plan.width)))
            weights.append(part_of(own_weights, slice(first, last)))
        return partial(_collected, plan, Text(rows.array, weights.array, text.vocabulary))

    yield list(map(batch, range(piles.max()))), None
    discard(*(array for rows, weights, _ in dealt for array in (rows, weights)))


def _whole(text: Text, shards: list[Ids]) -> tuple[Text, list[Ids]]:
    return text, shards


def _read_back(plan: _Plan, corpus: NumberedCorpus, workers: Workers) -> Iterator[Batch]:
    """A stored corpus may fit in memory though its counts do not. Only a huge shard is dealt."""
    text = Text(corpus.ids[:], corpus.weights[:], len(corpus.counts))
    discard(corpus.ids, corpus.weights)
    shards = shards_of(text.ids, corpus.counts, workers)
    sizes = np.array([len(shard) for shard in shards])
    huge = sizes > plan.pile // 4
    piles = np.cumsum(np.where(huge | np.roll(huge, 1), plan.pile, sizes)) // plan.pile
    for members in np.split(np.arange(len(shards)), np.flatnonzero(np.diff(piles)) + 1):
        if huge[members[0]] and len(members) == 1:
            rows = _rows(plan, text.ids, text.weights, shards[members[0]])
            yield partial(_collected, plan, Text(*rows, text.vocabulary))
        else:
            yield partial(_whole, text, [shards[member] for member in members])


class _Stretch(NamedTuple):
    """Some positions of a corpus, with the tokens around them."""

    ids: Ids
    weights: Doubles
    span: range

    @classmethod
    def of(cls, text: Text, part: slice, order: int) -> "_Stretch":
        wider = slice(max(part.start - 1, 0), part.stop + order)
        span = range(part.start - wider.start, part.stop - wider.start)
        return cls(part_of(text.ids, wider), part_of(text.weights, wider), span)


def _measure(cells: Cells, stretch: _Stretch) -> Indices:
    return cells.sizes(stretch.ids[:], stretch.span)


def _piles(sizes: Indices, unwanted: slice, rows: int) -> Indices:
    """Each cell's pile. Those that are not wanted are in one more, after the last."""
    piles, pile, filled = np.empty(len(sizes), np.int64), 0, 0
    sizes[unwanted] = 0
    for cell, size in enumerate(sizes.tolist()):
        if filled and size and filled + size > rows:
            pile, filled = pile + 1, 0
        piles[cell], filled = pile, filled + size
    piles[unwanted] = pile + 1
    return piles


def _deal(plan: _Plan, piles: Indices, stretch: _Stretch) -> tuple[Ids, Doubles, Indices]:
    """Its rows and their weights, sorted by pile, and the bounds of the piles."""
    ids, weights = stretch.ids[:], stretch.weights[:]
    bounds = offsets_of(plan.cells.sizes(ids, stretch.span, piles))
    positions = np.empty(len(stretch.span), np.uint32)
    plan.cells.deal(ids, stretch.span, piles, bounds[:-1].copy(), positions)
    return *_rows(plan, ids, weights, positions[: bounds[-2]]), bounds


def _rows(plan: _Plan, ids: Ids, weights: Doubles, positions: Ids) -> tuple[Ids, Doubles]:
    """Stored, with their weights."""
    rows = Rope(plan.folder, np.uint32)
    for some in pieces_of(positions, _GATHERED):
        rows.append(columns_at(ids, some, -1, plan.width).T.ravel())
    return rows.array, plan.folder.keep(weights[positions] if len(weights) else UNWEIGHTED)


def _collected(plan: _Plan, pile: Text) -> tuple[Text, list[Ids]]:
    fits = len(pile.ids) <= plan.pile * plan.width
    ids, weights = (pile.ids[:], pile.weights[:]) if fits else _condensed(plan, pile)
    spans = [range(1, len(ids), plan.width)]
    text = Text(ids, np.repeat(weights, plan.width), pile.vocabulary)
    return text, plan.cells.dealt(ids, spans, plan.shard, Workers())


def _condensed(plan: _Plan, pile: Text) -> tuple[Ids, Doubles]:
    """One very common pair of tokens cannot be split. Its equal rows become one, with a weight."""
    rows, weights = np.empty((0, plan.width), np.uint32), UNWEIGHTED
    most = max(plan.folder.room // (_SORTING + 16 * plan.width), _GATHERED)
    for part in slices(len(pile.ids) // plan.width, max(min(plan.pile, most) // 2, 1)):
        more = pile.ids[part.start * plan.width : part.stop * plan.width].reshape(-1, plan.width)
        for column in range(2, plan.width):  # nothing after a sentence's end is read
            more[more[:, column - 1] == END, column] = END
        own = pile.weights[part] if len(pile.weights) else np.ones(len(more))
        rows, weights = _distinct(np.concatenate((rows, more)), np.concatenate((weights, own)))
        if len(rows) > min(2 * most, _MOST_ROWS):
            raise TallygramError("the n-grams of the commonest pair of tokens need more --memory")
    return rows.reshape(-1), weights


def _distinct(rows: Array, weights: Doubles) -> tuple[Array, Doubles]:
    hashes = np.zeros(len(rows), np.int64)
    for column in rows.T:
        hashes = (hashes ^ hashes >> 29 ^ column) * _SCATTER
    order = np.argsort(hashes)
    rows = rows[order]
    firsts = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(axis=1)))
    return rows[firsts], np.add.reduceat(weights[order], firsts)
