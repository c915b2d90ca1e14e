"""The compact form of a trie, and back. Scores are rounded to a few values; all else is exact."""

from dataclasses import replace
from functools import partial

import numpy as np

from tallygram.base.arrays import Ids, slices
from tallygram.base.workers import Workers
from tallygram.ngram.chunks import CHUNK
from tallygram.ngram.guide import guide_for
from tallygram.ngram.links import Links, links_of
from tallygram.ngram.trie import Trie, peaks_of
from tallygram.storage.columns import Packed


def compacted(trie: Trie, bits: int, workers: Workers) -> Trie:
    """Unigrams keep their scores."""
    levels, vocabulary, contexts = list(trie.levels), trie.sizes[0], np.zeros(0, np.uint32)
    for n, links in enumerate(links_of(trie, workers), 1):
        level, children = levels[n], trie.children(n).unpacked(workers)
        if n > 1:  # `contexts` is still the prefixes of the order below
            ranks = np.empty(len(level), np.uint32)
            rank = partial(_rank, trie.children(n - 1), contexts, links, ranks)
            workers.run(rank, slices(len(level), CHUNK))
            guide = guide_for(children, ranks, vocabulary)
            level = replace(level, words=Packed.tightest(ranks), guide=guide, ranked=True)
        probabilities = level.probabilities.quantized(bits, workers)
        levels[n] = replace(
            level,
            probabilities=probabilities,
            peaks=peaks_of(probabilities[:]),
            backoffs=level.backoffs and level.backoffs.quantized(bits, workers),
        )
        levels[n - 1] = replace(levels[n - 1], children=Packed.tightest(children))
        contexts = links.prefixes
    return Trie(tuple(levels))


def expanded(trie: Trie, workers: Workers) -> Trie:
    """With words for ranks, as all that reads a whole trie needs."""
    if not trie.levels[-1].ranked:
        return trie
    levels, words = list(trie.levels), np.arange(trie.sizes[0], dtype=np.uint32)
    for n, links in enumerate(links_of(trie, workers), 1):
        words = words[links.suffixes]
        guide = guide_for(trie.children(n).unpacked(workers), words, trie.sizes[0])
        packed = Packed.of(words, trie.sizes[0] - 1)
        levels[n] = replace(levels[n], words=packed, guide=guide, ranked=False)
    return Trie(tuple(levels))


def _rank(children: Packed, contexts: Ids, links: Links, ranks: Ids, part: slice) -> None:
    suffixes = links.suffixes[part]
    ranks[part] = suffixes - children[contexts[suffixes].astype(np.int64)]
