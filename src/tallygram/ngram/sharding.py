"""Deals a corpus's positions into shards that can be counted apart, each within the cache.

Shards are ranges of the first two tokens, so their n-grams concatenate into the trie's order, and
a token that is a sixth of the corpus still spreads over many.
"""

from itertools import pairwise

import numpy as np

from tallygram.base.arrays import Doubles, Ids, Indices, offsets_of, slices
from tallygram.base.intrinsics import raw
from tallygram.base.jit import kernel
from tallygram.base.workers import Workers

SHARD_ROWS = 1 << 15

_MAX_SHARDS = 1 << 12
_CELLS_IN_SHARD = 8
_BANDS = 256


def shards_of(ids: Ids, counts: Doubles, workers: Workers) -> list[Ids]:
    """The positions of each shard, ascending. `counts` is by id, and only guides the cuts."""
    rows = max(SHARD_ROWS, len(ids) // _MAX_SHARDS, len(counts) // 8)
    if len(ids) <= rows:
        return [np.arange(len(ids), dtype=np.uint32)]
    cells, cell_count = _cells(counts * (len(ids) / counts.sum()), rows)
    chunks = slices(len(ids), max(1 << 18, len(ids) // 32))
    each_alone, positions = np.arange(cell_count), np.empty(len(ids), np.uint32)

    def measure(chunk: slice) -> Indices:
        sizes = np.zeros(cell_count, np.int64)
        _deal(ids, chunk.start, chunk.stop, cells, each_alone, sizes, positions[:0])
        return sizes

    sizes = np.array(list(workers.map(measure, chunks)))  # chunk x cell
    cuts = offsets_of(sizes.sum(axis=0))[:-1] // rows
    _, first_cells, shard_of_cell = np.unique(cuts, return_index=True, return_inverse=True)
    sizes = np.add.reduceat(sizes, first_cells, axis=1)  # chunk x shard
    starts = offsets_of(sizes.T.ravel())[:-1].reshape(-1, len(chunks))  # shard x chunk

    def deal(i: int) -> None:
        chunk, cursors = chunks[i], starts[:, i].copy()
        _deal(ids, chunk.start, chunk.stop, cells, shard_of_cell, cursors, positions)

    workers.run(deal, range(len(chunks)))
    return [positions[a:b] for a, b in pairwise([*starts[:, 0], len(ids)]) if a < b]


def _cells(counts: Doubles, rows: int) -> tuple[Indices, int]:
    """Cut the pairs of tokens into cells, in order, most of them much smaller than a shard.

    Rare first tokens share a cell. A common one has a cell for each band of second tokens. A
    token's entry holds its first cell, a mask that is set if it is common, and its own band.
    """
    before = np.cumsum(counts) - counts
    common = counts > rows / 2
    opens = np.diff(before * _CELLS_IN_SHARD // rows, prepend=-1) > 0
    opens |= common | np.roll(common, 1)
    firsts = offsets_of(np.where(common, _BANDS, 1)[opens])
    bands = np.minimum(before * (_BANDS / counts.sum()), _BANDS - 1).astype(np.int64)
    entries = firsts[np.cumsum(opens) - 1] << 16 | common * (_BANDS - 1) << 8 | bands
    return entries, int(firsts[-1])


@kernel
def _deal(
    ids: Ids, start: int, stop: int, cells: Indices, piles: Indices, cursors: Indices, dealt: Ids
) -> None:
    """Move on the cursor of each position's pile, and unless `dealt` is empty, put it there."""
    second = cells[ids[start]]
    for position in range(start, stop):
        first, second = second, raw(cells)[raw(ids)[min(position + 1, len(ids) - 1)]]
        pile = raw(piles)[(first >> 16) + (first >> 8 & second & 0xFF)]
        if len(dealt):
            raw(dealt)[raw(cursors)[pile]] = position
        raw(cursors)[pile] += 1
