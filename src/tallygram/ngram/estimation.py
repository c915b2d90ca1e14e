"""Turns counts into a trie of probabilities, from the unigrams up, a chunk of contexts at a time.

An n-gram's probability needs that of its suffix, which is found under the suffix of its context.
So each order leaves for the next its links: for each n-gram, the node of its suffix.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Array, Ids, Singles, Spool
from tallygram.base.progress import track
from tallygram.base.workers import Workers
from tallygram.ngram.counting import Counts
from tallygram.ngram.links import Chunk, chunks_of
from tallygram.ngram.smoothers import Rule, combine, discount
from tallygram.ngram.trie import Trie
from tallygram.tokenizers.lookup import START, UNKNOWN


class _Below(NamedTuple):
    """The orders that are done. These two are by the contexts' numbers before pruning."""

    trie: Trie | None
    links: Ids
    kept: Array | None


class _Piece(NamedTuple):
    """What a chunk gives. Only `links` has entries for what is pruned."""

    words: Ids
    probabilities: Singles
    links: Array
    backoffs: Singles
    fanouts: Array | None  # of the contexts, if pruning changed them


def estimate(orders: list[Counts], rules: Sequence[Rule], workers: Workers) -> Trie:
    """Uses up `orders`: each order's memory is reused or freed as soon as it is done."""
    below = _Below(None, np.zeros(1, np.uint32), None)
    for n, rule in enumerate(rules, 1):
        below = _add_order(below, orders.pop(0), rule, n == len(rules), workers)
    assert below.trie is not None
    return below.trie


def keep_only_sentence_starts(orders: list[Counts]) -> None:
    """Forget the counts below the top order, so that those orders are uniform, as add-k's are.

    An n-gram that starts with <s> stays: it is the longest that its place in a sentence allows.
    """
    low, high = START, START + 1
    for n, level in enumerate(orders[:-1], 1):
        if n > 1:
            low, high = int(level.offsets[low]), int(level.offsets[high])
        level.counts[:low] = level.counts[high:] = 0


def _add_order(below: _Below, level: Counts, rule: Rule, top: bool, workers: Workers) -> _Below:
    contexts, size = len(level.offsets) - 1, len(level.words)
    chunks = chunks_of(level.offsets)
    # Results overwrite the counts that they came from, which no later chunk reads.
    words, probabilities = Spool(level.words), Spool(level.counts)
    links, backoffs = Spool(np.empty(size, np.uint32)), Spool(np.empty(contexts, np.float32))
    fanouts = Spool(np.zeros(contexts + 1, np.uint32))
    fanouts.size = 1
    pieces = workers.map(partial(_smooth, below, level, rule), chunks)
    order = below.trie.order + 1 if below.trie else 1
    for piece in track(pieces, f"Smoothing {order}-grams", len(chunks)):
        probabilities.append(piece.probabilities)
        backoffs.append(piece.backoffs)
        if not top:
            links.append(piece.links)
        if piece.fanouts is not None:
            words.append(piece.words)
            fanouts.append(piece.fanouts)
    scores, offsets = probabilities.array, level.offsets
    if level.kept is not None:
        scores, offsets = scores.copy(), np.cumsum(fanouts.array)
    if below.trie is None:
        scores[START] = 0  # as lmplz writes it; nothing predicts <s>
        trie = Trie.of_unigrams(scores)
    else:
        kept_words = level.words[: len(scores)]
        trie = below.trie.deepened(backoffs.array, offsets, kept_words, scores, workers)
    return _Below(trie, links.array, level.kept)


def _smooth(below: _Below, level: Counts, rule: Rule, chunk: Chunk) -> _Piece:
    first, last, span = chunk.contexts.start, chunk.contexts.stop, chunk.nodes
    kept, kinds = (None if marks is None else marks[span] for marks in (level.kept, level.kinds))
    contexts, terms, weights = discount(
        rule, level.offsets[first : last + 1], level.counts[span], kept, kinds
    )
    words = level.words[span]
    if kept is not None:
        contexts, terms, words = contexts[kept], terms[kept], words[kept]

    if below.trie is None:
        suffixes = np.zeros(len(words), np.int64)
        lower = np.full(len(words), -np.log10(len(words) - 1), np.float32)
        if rule.all_to_unknown:
            lower[:], lower[UNKNOWN] = -np.inf, 0
        lower[START] = -99
    else:
        parents = below.links[first:last].astype(np.int64)[contexts]
        suffixes = below.trie.extend(below.trie.order, parents, words.astype(np.int64))
        lower = below.trie.levels[-1].probabilities[suffixes]
    probabilities, backoffs = combine(rule, contexts, terms, weights, lower)

    if kept is None:
        return _Piece(words, probabilities, suffixes, backoffs, None)
    links = np.zeros(len(kept), np.uint32)
    links[kept] = suffixes
    surviving = slice(None) if below.kept is None else below.kept[first:last]
    fanouts = np.bincount(contexts, minlength=last - first)
    return _Piece(words, probabilities, links, backoffs[surviving], fanouts[surviving])
