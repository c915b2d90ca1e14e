"""Merges a linear mixture of back-off models into one, which has the n-grams of them all.

Each n-gram gets the mixture's exact probability. Only what backs off is approximate.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import (
    Array,
    Ids,
    Indices,
    Singles,
    Spool,
    log10_of_sum,
    offsets_of,
    ranges,
    slices,
)
from tallygram.base.progress import track
from tallygram.base.workers import Workers
from tallygram.ngram.balancing import Piece, balanced, balanced_unigrams, deepen
from tallygram.ngram.chunks import CHUNK, Chunk, chunks_of
from tallygram.ngram.trie import Trie
from tallygram.tokenizers.lookup import START, UNKNOWN


class _View(NamedTuple):
    """The merged n-grams of one order, as one part sees them: a word that it lacks is <unk>."""

    nodes: Indices  # its own, or -1
    literal: Array  # whether it has all the words
    scores: Singles


@dataclass(frozen=True)
class _Part:
    trie: Trie
    own_ids: Ids  # by merged id
    merged_ids: Indices  # the reverse

    def successors(self, order: int, view: _View, contexts: slice) -> tuple[Indices, Indices]:
        """For some merged contexts: where its own successors of each start, and how many."""
        nodes = np.where(view.literal[contexts], view.nodes[contexts], -1)
        if order > self.trie.order:
            return nodes, np.zeros_like(nodes)
        children = self.trie.children(order - 1)
        starts = children[nodes]
        return starts, children[nodes + 1] - starts  # at -1 and at 0, both are 0

    def keys(self, order: int, view: _View, contexts: slice) -> Indices:
        """Those successors, each as its context among these, above its merged id."""
        owners, nodes = ranges(*self.successors(order, view, contexts))
        if not len(nodes):
            return nodes
        return owners << 32 | self.merged_ids[self.trie.levels[order - 1].words[nodes]]

    def see(
        self, order: int, below: _View, contexts: Indices, words: Indices, suffixes: Indices
    ) -> _View:
        """Some merged n-grams."""
        own, parents = self.own_ids[words].astype(np.int64), below.nodes[contexts]
        known, scores = (own != UNKNOWN) | (words == UNKNOWN), below.scores[suffixes]
        nodes = np.full(len(words), -1)
        if order <= self.trie.order and len(live := np.flatnonzero(parents >= 0)):
            nodes[live] = self.trie.extend(order, parents[live], own[live])
            found, missed = live[(nodes[live] >= 0) & known[live]], live[nodes[live] < 0]
            scores[found] = self.trie.levels[order - 1].probabilities[nodes[found]]
            scores[missed] += self.trie.backoffs(order - 1)[parents[missed]]
        return _View(nodes, below.literal[contexts] & known, scores)


def merge(tries: list[Trie], own_ids: list[Ids], weights: list[float], workers: Workers) -> Trie:
    """`own_ids` has for each part its id of every merged word, UNKNOWN for one that it lacks."""
    parts, views = [], []
    for trie, ids in zip(tries, own_ids, strict=True):
        known = (ids != UNKNOWN) | (np.arange(len(ids)) == UNKNOWN)
        merged_ids = np.flatnonzero(known)[np.argsort(ids[known])]
        scores = np.where(known, trie.levels[0].probabilities[:][ids], np.float32(-np.inf))
        parts.append(_Part(trie, ids, merged_ids))
        views.append(_View(ids.astype(np.int64), known, scores))
    merged = balanced_unigrams(log10_of_sum([view.scores for view in views], weights))
    links, top = np.zeros(merged.sizes[0], np.uint32), max(trie.order for trie in tries)
    while merged.order < top:
        merged, views, links = _add_order(merged, parts, views, links, weights, top, workers)
    return merged


def _add_order(
    merged: Trie,
    parts: list[_Part],
    views: list[_View],
    links: Ids,
    weights: list[float],
    top: int,
    workers: Workers,
) -> tuple[Trie, list[_View], Ids]:
    """`views` and `links`, the nodes of the suffixes, are of the highest order so far."""
    order, pairs = merged.order + 1, list(zip(parts, views, strict=True))

    def count(contexts: slice) -> Indices:
        return np.sum([part.successors(order, view, contexts)[1] for part, view in pairs], axis=0)

    def piece(chunk: Chunk) -> tuple[Piece, list[Array]]:
        first, last = chunk.contexts.start, chunk.contexts.stop
        keys = np.sort(np.concatenate([part.keys(order, v, chunk.contexts) for part, v in pairs]))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        contexts, words = keys >> 32, keys & 0xFFFFFFFF
        suffixes = merged.extend(order - 1, links[first:last].astype(np.int64)[contexts], words)
        if not (sound := (suffixes >= 0) & (words != START)).all():  # nothing predicts <s>
            contexts, words, suffixes = contexts[sound], words[sound], suffixes[sound]
        seen = [part.see(order, view, contexts + first, words, suffixes) for part, view in pairs]
        scores = log10_of_sum([view.scores for view in seen], weights)
        onward = [suffixes, *_columns(seen)]
        return balanced(merged, last - first, contexts, words, scores, suffixes), onward

    def pieces() -> Iterator[Piece]:
        for done, onward in track(workers.map(piece, chunks), f"Mixing {order}-grams", len(chunks)):
            for spool, values in zip(spools, onward if order < top else (), strict=False):
                spool.append(values)
            yield done

    offsets = offsets_of(
        np.concatenate([links[:0], *workers.map(count, slices(len(links), CHUNK))])
    )
    chunks, most = chunks_of(offsets), int(offsets[-1])
    spools = [Spool(np.empty(most, like.dtype)) for like in (links, *_columns(views))]
    deeper = deepen(merged, pieces(), most, workers)
    suffixes, *columns = (spool.array for spool in spools)
    return deeper, [_View(*columns[at : at + 3]) for at in range(0, len(columns), 3)], suffixes


def _columns(views: list[_View]) -> list[Array]:
    return [np.asarray(column) for view in views for column in view]
