"""Deals a corpus's positions into shards that can be counted apart, each within the cache.

Shards are ranges of the first two tokens, so their n-grams concatenate into the trie's order, and
a token that is a sixth of the corpus still spreads over many.
"""

from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from tallygram.base.arrays import Doubles, Ids, Indices, offsets_of, slices
from tallygram.base.intrinsics import raw
from tallygram.base.jit import kernel
from tallygram.base.workers import Workers
from tallygram.tokenizers.lookup import END

SHARD_ROWS = 1 << 15

_MAX_SHARDS = 1 << 12
_CELLS_IN_SHARD = 8
_BANDS = 256


def shard_rows(tokens: int, vocabulary: int) -> int:
    return max(SHARD_ROWS, tokens // _MAX_SHARDS, vocabulary // 8)


def shards_of(ids: Ids, counts: Doubles, workers: Workers) -> list[Ids]:
    """The positions of each shard, ascending. `counts` is by id, and only guides the cuts."""
    rows = shard_rows(len(ids), len(counts))
    if len(ids) <= rows:
        return [np.arange(len(ids), dtype=np.uint32)]
    cells, chunks = Cells.of(counts, len(ids), rows), slices(len(ids), max(1 << 18, len(ids) // 32))
    spans = [range(chunk.start, chunk.stop) for chunk in chunks]
    return cells.dealt(ids, spans, rows, workers)


class Cells(NamedTuple):
    """The pairs of tokens, cut in order into cells, most of them much smaller than a shard.

    Rare first tokens share a cell. A common one has a cell for each band of second tokens. A
    token's entry holds its first cell, a mask that is set if it is common, and its own band.
    """

    entries: Indices
    size: int

    @classmethod
    def of(cls, counts: Doubles, tokens: int, rows: int) -> Self:
        counts = counts * (tokens / counts.sum())
        before = np.cumsum(counts) - counts
        common = counts > rows / 2
        opens = np.diff(before * _CELLS_IN_SHARD // rows, prepend=-1) > 0
        opens |= common | np.roll(common, 1)
        opens[END : END + 2] = True  # so that the places of </s> can be left out
        firsts = offsets_of(np.where(common, _BANDS, 1)[opens])
        bands = np.minimum(before * (_BANDS / counts.sum()), _BANDS - 1).astype(np.int64)
        entries = firsts[np.cumsum(opens) - 1] << 16 | common * (_BANDS - 1) << 8 | bands
        return cls(entries, int(firsts[-1]))

    def of_word(self, word: int) -> slice:
        """The cells of a word that shares none."""
        first = int(self.entries[word]) >> 16
        return slice(first, first + 1 + (int(self.entries[word]) >> 8 & 0xFF))

    def sizes(self, ids: Ids, span: range, piles: Indices | None = None) -> Indices:
        """How many of these positions each cell has, or each pile of cells."""
        piles = np.arange(self.size) if piles is None else piles
        sizes = np.zeros(piles.max() + 1, np.int64)
        self.deal(ids, span, piles, sizes, np.empty(0, np.uint32))
        return sizes

    def deal(self, ids: Ids, span: range, piles: Indices, cursors: Indices, dealt: Ids) -> None:
        """Move on the cursor of each position's pile, and unless `dealt` is empty, put it there."""
        _deal(ids, span.start, span.stop, span.step, self.entries, piles, cursors, dealt)

    def dealt(self, ids: Ids, spans: list[range], rows: int, workers: Workers) -> list[Ids]:
        """The positions in shards of about so many rows."""
        sizes = np.array(list(workers.map(partial(self.sizes, ids), spans)))  # span x cell
        cuts = offsets_of(sizes.sum(axis=0))[:-1] // rows
        _, first_cells, shard_of_cell = np.unique(cuts, return_index=True, return_inverse=True)
        sizes = np.add.reduceat(sizes, first_cells, axis=1)  # span x shard
        starts = offsets_of(sizes.T.ravel())[:-1].reshape(-1, len(spans))  # shard x span
        positions = np.empty(sizes.sum(), np.uint32)

        def deal(i: int) -> None:
            self.deal(ids, spans[i], shard_of_cell, starts[:, i].copy(), positions)

        workers.run(deal, range(len(spans)))
        return [positions[a:b] for a, b in pairwise([*starts[:, 0], len(positions)]) if a < b]


@kernel
def _deal(
    ids: Ids,
    start: int,
    stop: int,
    step: int,
    cells: Indices,
    piles: Indices,
    cursors: Indices,
    dealt: Ids,
) -> None:
    for position in range(start, stop, step):
        first = raw(cells)[raw(ids)[position]]
        second = raw(cells)[raw(ids)[min(position + 1, len(ids) - 1)]]
        pile = raw(piles)[(first >> 16) + (first >> 8 & second & 0xFF)]
        if len(dealt):
            raw(dealt)[raw(cursors)[pile]] = position
        raw(cursors)[pile] += 1
