"""Cuts an order's contexts into runs whose successors fit the cache."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Array, slices

CHUNK = 1 << 15

_CONTEXTS = 1 << 18


class Chunk(NamedTuple):
    """Some contexts, and all their successors."""

    contexts: slice
    nodes: slice


def chunks_of(offsets: Array) -> list[Chunk]:
    """Runs with about equally many successors, given where each context's start."""
    chunks = []
    for part in slices(len(offsets) - 1, _CONTEXTS):
        starts = offsets[part.start : part.stop + 1]
        steps = np.arange(int(starts[0]) + CHUNK, int(starts[-1]), CHUNK, dtype=starts.dtype)
        for a, b in pairwise(
            sorted({0, *np.searchsorted(starts, steps).tolist(), len(starts) - 1})
        ):
            nodes = slice(int(starts[a]), int(starts[b]))
            chunks.append(Chunk(slice(part.start + a, part.start + b), nodes))
    return chunks
