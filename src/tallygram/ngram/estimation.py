"""Turns counts into a trie of probabilities, from the unigrams up, a chunk of contexts at a time.

An n-gram's probability needs that of its suffix, which is found under the suffix of its context.
So each order leaves for the next its links: for each n-gram, the node of its suffix.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Array, Ids, Singles, Spool, index_type
from tallygram.base.progress import track
from tallygram.base.workers import Workers
from tallygram.ngram.chunks import Chunk, chunks_of
from tallygram.ngram.counting import Counts
from tallygram.ngram.smoothers import Rule, combine, discount
from tallygram.ngram.suffixes import Finder, LookUp, finders
from tallygram.ngram.trie import Trie
from tallygram.storage.spill import (
    Folder,
    discard,
    folder_of,
    joined_in,
    running_sums,
    spool_in,
    spool_over,
)
from tallygram.tokenizers.lookup import START, UNKNOWN

_NODE_BYTES = 64  # while a group of chunks is worked on


class _Contexts(NamedTuple):
    """The order below's n-grams, by their numbers before pruning."""

    links: Array
    kept: Array | None


class _Piece(NamedTuple):
    """What some chunks give. Only `links` has entries for what is pruned."""

    probabilities: Singles
    backoffs: Singles
    links: Array
    words: Ids  # these two are empty unless pruning changed them
    fanouts: Ids


def estimate(orders: list[Counts], rules: Sequence[Rule], workers: Workers) -> Trie:
    """Uses up `orders`: each order's memory is reused or freed as soon as it is done."""
    stored = folder_of(orders[-1].words)
    trie, contexts = _unigrams(orders.pop(0), rules[0])
    for rule in rules[1:]:
        trie, contexts = _add_order(trie, contexts, orders.pop(0), rule, not orders, workers)
    return trie.mapped() if stored else trie


def keep_only_sentence_starts(orders: list[Counts]) -> None:
    """Forget the counts below the top order, so that those orders are uniform, as add-k's are.

    An n-gram that starts with <s> stays: it is the longest that its place in a sentence allows.
    """
    low, high = START, START + 1
    for n, level in enumerate(orders[:-1], 1):
        if n > 1:
            low, high = int(level.offsets[low]), int(level.offsets[high])
        level.only = slice(low, high)


def _unigrams(level: Counts, rule: Rule) -> tuple[Trie, _Contexts]:
    def uniform(_: Array, words: Ids) -> tuple[Array, Singles]:
        lower = np.full(len(words), -np.log10(len(words) - 1), np.float32)
        if rule.all_to_unknown:
            lower[:], lower[UNKNOWN] = -np.inf, 0
        lower[START] = -99
        return np.zeros(len(words), np.int64), lower

    root, (chunk,) = _Contexts(np.zeros(1, np.uint32), None), chunks_of(level.offsets)
    piece = _smooth(root, level, rule, uniform, chunk)
    piece.probabilities[START] = 0  # as lmplz writes it; nothing predicts <s>
    return Trie.of_unigrams(piece.probabilities), _Contexts(
        piece.links.astype(np.uint32), level.kept
    )


def _add_order(
    trie: Trie, below: _Contexts, level: Counts, rule: Rule, top: bool, workers: Workers
) -> tuple[Trie, _Contexts]:
    folder, contexts, size = folder_of(level.words), len(level.offsets) - 1, len(level.words)
    (chunks,) = workers.map(chunks_of, [level.offsets])
    groups = list(_groups(chunks, folder.batch(size, _NODE_BYTES) if folder else 1))
    # Results overwrite the counts and links that they came from, which no later chunk reads.
    probabilities, words = spool_over(level.counts), spool_over(level.words)
    links = spool_in(folder, 0 if top else size, link_type := index_type(trie.sizes[-1]))
    backoffs = spool_in(folder, 0, np.float32) if folder else Spool(below.links.view(np.float32))
    fanouts = spool_in(folder, contexts + 1, np.uint32)
    fanouts.append(np.zeros(1, np.uint32))
    task = partial(_smooth_group, folder, below, level, rule, None if top else link_type)
    with finders(trie, folder, groups, partial(_questions, below, level), workers) as found:
        pieces = workers.map(task, zip(groups, found, strict=True))
        for piece in track(pieces, f"Smoothing {trie.order + 1}-grams", len(groups)):
            for spool, column in zip(
                (probabilities, backoffs, links, words, fanouts), piece, strict=True
            ):
                spool.append(column)
    scores, offsets, kept_words = probabilities.array, level.offsets, level.words
    if level.kept is not None:
        (offsets,) = workers.map(partial(running_sums, dtype=index_type(size)), [fanouts.array])
        scores, kept_words = scores if folder else scores.copy(), words.array
    trie = trie.deepened(backoffs.array, offsets, kept_words, scores, workers)
    discard(*below, level.offsets, level.words, level.counts, fanouts.array)
    discard(backoffs.array, offsets, kept_words, scores)
    return trie, _Contexts(links.array, level.kept)


def _groups(chunks: list[Chunk], size: int) -> Iterator[list[Chunk]]:
    """Runs of chunks, with about so many successors and contexts."""
    runs = groupby(chunks, lambda chunk: (chunk.nodes.start + chunk.contexts.start // 2) // size)
    return (list(run) for _, run in runs)


def _questions(below: _Contexts, level: Counts, chunks: list[Chunk]) -> tuple[Array, Ids]:
    """What `_smooth` will look up."""
    first, last = chunks[0].contexts.start, chunks[-1].contexts.stop
    span = slice(chunks[0].nodes.start, chunks[-1].nodes.stop)
    parents = np.repeat(below.links[first:last], np.diff(level.offsets[first : last + 1]))
    kept = slice(None) if level.kept is None else level.kept[span]
    return parents[kept], level.words[span][kept]


def _smooth_group(
    folder: Folder | None,
    below: _Contexts,
    level: Counts,
    rule: Rule,
    link_type: np.typing.DTypeLike | None,
    group: tuple[list[Chunk], Finder],
) -> _Piece:
    """Without a `link_type`, no links are wanted."""
    look_up, pieces = group[1](), []
    for chunk in group[0]:
        piece = _smooth(below, level, rule, look_up, chunk)
        links = piece.links.astype(link_type) if link_type else np.empty(0, np.uint32)
        pieces.append(piece._replace(links=links))
    del look_up
    return _Piece._make(joined_in(folder, column) for column in zip(*pieces, strict=True))


def _smooth(below: _Contexts, level: Counts, rule: Rule, look_up: LookUp, chunk: Chunk) -> _Piece:
    first, last, span = chunk.contexts.start, chunk.contexts.stop, chunk.nodes
    kept, kinds = (None if marks is None else marks[span] for marks in (level.kept, level.kinds))
    counts, words = level.counts[span], level.words[span]
    if level.only is not None:
        nodes = np.arange(span.start, span.stop)
        counts = counts * ((level.only.start <= nodes) & (nodes < level.only.stop))
    contexts, terms, weights = discount(rule, level.offsets[first : last + 1], counts, kept, kinds)
    if kept is not None:
        contexts, terms, words = contexts[kept], terms[kept], words[kept]
    suffixes, lower = look_up(below.links[first:last][contexts], words)
    probabilities, backoffs = combine(rule, contexts, terms, weights, lower)
    if kept is None:
        return _Piece(probabilities, backoffs, suffixes, words[:0], words[:0])
    links = np.zeros(len(kept), np.int64)
    links[kept] = suffixes
    surviving = slice(None) if below.kept is None else below.kept[first:last]
    fanouts = np.bincount(contexts, minlength=last - first).astype(np.uint32)
    return _Piece(probabilities, backoffs[surviving], links, words, fanouts[surviving])
