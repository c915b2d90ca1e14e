"""For every n-gram of a trie, the nodes of its two shorter n-grams: its prefix and its suffix."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Ids
from tallygram.base.workers import Workers
from tallygram.ngram.chunks import Chunk, chunks_of
from tallygram.ngram.smoothers import number_contexts
from tallygram.ngram.trie import Trie


class Links(NamedTuple):
    """Of one order, from 2."""

    prefixes: Ids
    suffixes: Ids
    chunks: list[Chunk]


def links_of(trie: Trie, workers: Workers) -> Iterator[Links]:
    """By order from 2. An n-gram's suffix is found under the suffix of its prefix."""
    below = np.zeros(trie.sizes[0], np.uint32)
    for order, size in enumerate(trie.sizes[1:], 2):
        offsets = trie.children(order - 1).unpacked(workers)
        links = Links(np.empty(size, np.uint32), np.empty(size, np.uint32), chunks_of(offsets))
        workers.run(partial(_link, trie, order, offsets, below, links), links.chunks)
        yield links
        below = links.suffixes


def _link(trie: Trie, order: int, offsets: Ids, below: Ids, links: Links, chunk: Chunk) -> None:
    first, level = chunk.contexts.start, trie.levels[order - 1]
    words = level.words[chunk.nodes]
    number_contexts(offsets[first : chunk.contexts.stop + 1], contexts := np.empty_like(words))
    parents = below[chunk.contexts].astype(np.int64)[contexts]
    links.prefixes[chunk.nodes] = contexts + first
    if level.ranked:
        links.suffixes[chunk.nodes] = trie.children(order - 2)[parents] + words
    else:
        links.suffixes[chunk.nodes] = trie.extend(order - 1, parents, words)
