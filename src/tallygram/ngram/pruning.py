"""Relative-entropy pruning (Stolcke 1998): what each n-gram is worth, and the trie without some.

Without the n-gram h w, w backs off, and the back-off of h changes to match. With `left` and `room`
the top and bottom of that back-off, and q the suffix's probability, the model moves by

    F(h) [p log(p / (new q)) + left log(left / room / new)],  new = (left + p) / (room + q)
"""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tallygram.base.arrays import Array, Ids, Singles, exp10, log10, slices
from tallygram.base.progress import track
from tallygram.base.workers import Workers
from tallygram.ngram.balancing import LEAST, Piece, balanced, balanced_unigrams, deepen
from tallygram.ngram.chunks import CHUNK, Chunk
from tallygram.ngram.links import Links
from tallygram.ngram.trie import Trie
from tallygram.storage.floats import Floats
from tallygram.tokenizers.lookup import START

Mask = NDArray[np.bool_]

_TINY = np.float32(1e-30)


def gains_of(
    trie: Trie, links: list[Links], frequencies: list[Singles], workers: Workers
) -> list[Singles]:
    """By order from 2, in nats. `frequencies` is F, by order from 1."""

    def weigh(order: int, chunk: Chunk) -> None:
        prefixes, suffixes, _ = links[order - 2]
        contexts = prefixes[chunk.nodes].astype(np.int64) - chunk.contexts.start
        lower = trie.levels[order - 2].probabilities[suffixes[chunk.nodes].astype(np.int64)]
        p = np.maximum(exp10(trie.levels[order - 1].probabilities[chunk.nodes]), _TINY)
        q = np.maximum(exp10(lower), _TINY)
        left, room = (
            np.maximum(1 - np.bincount(contexts, chances), LEAST).astype(np.float32)[contexts]
            for chances in (p, q)
        )
        change = np.log1p(q / room) - np.log1p(p / left)  # log(left / room / new)
        moved = p * (np.log(p / q) - np.log(left / room) + change) + left * change
        gains[order - 2][chunk.nodes] = frequencies[order - 2][chunk.contexts][contexts] * np.fmax(
            moved, 0
        )

    gains = [np.empty(len(level.prefixes), np.float32) for level in links]
    for order, level in enumerate(links, 2):
        workers.run(partial(weigh, order), level.chunks)
    return gains


def marginalised(trie: Trie, links: list[Links], frequencies: list[Singles], order: int) -> Trie:
    """With this order's probabilities fit to be the top's: F(h w) / F(h). `restricted` must follow.

    Kneser-Ney's lower orders only serve to back off to, and by themselves predict badly.
    """
    level = trie.levels[order - 1]
    contexts = frequencies[order - 2][links[order - 2].prefixes] if order > 1 else 1
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = log10(frequencies[order - 1] / contexts)
    scores = np.where(np.isfinite(scores), np.minimum(scores, 0), level.probabilities[:])
    level = replace(level, probabilities=Floats(scores))
    return Trie((*trie.levels[: order - 1], level, *trie.levels[order:]))


def allowed_by(trie: Trie, links: list[Links], words: Mask, workers: Workers) -> list[Mask]:
    """By order from 1: the n-grams that have only these words, and <s> only as their first."""

    def check(order: int, part: slice) -> None:
        prefixes, suffixes, _ = links[order - 2]
        allowed[-1][part] = allowed[-2].take(prefixes[part]) & allowed[-2].take(suffixes[part])
        if order == 2:
            allowed[-1][part] &= suffixes[part] != START

    allowed = [words]
    for order, size in enumerate(trie.sizes[1 : len(links) + 1], 2):
        allowed.append(np.ones(size, bool))
        if order == 2 or not allowed[-2].all():
            workers.run(partial(check, order), slices(size, CHUNK))
    return allowed


def raise_supports(gains: list[Singles], links: list[Links]) -> None:
    """Make every n-gram worth as much as any that has it as prefix or suffix."""
    for n in reversed(range(1, len(gains))):
        for part in slices(len(gains[n]), CHUNK):
            np.maximum.at(gains[n - 1], links[n].prefixes[part], gains[n][part])
            np.maximum.at(gains[n - 1], links[n].suffixes[part], gains[n][part])


def best(gains: list[Singles], count: int) -> list[Mask]:
    """Exactly so many, or all that are above -inf. Ties go to the lower order."""
    values = np.concatenate([np.zeros(0, np.float32), *gains])
    floor = -np.inf if count else np.inf
    if 0 < count < len(values):
        values.partition(-count)
        floor = values[-count]
    kept = [level > floor for level in gains]
    spare = count - sum(map(np.count_nonzero, kept))
    for mask, level in zip(kept, gains, strict=True):
        ties = np.flatnonzero(level == floor)[: spare * (floor > -np.inf)]
        mask[ties], spare = True, spare - len(ties)
    return kept


def restricted(trie: Trie, links: list[Links], kept: list[Mask], workers: Workers) -> Trie:
    """With only the `kept` n-grams, by order from 1, whose prefixes and suffixes are too."""
    new = balanced_unigrams(trie.levels[0].probabilities[:][kept[0]])
    word_ids = numbers = _numbers(kept[0])

    def piece(order: int, chunk: Chunk) -> Piece:
        level, (prefixes, suffixes, _) = trie.levels[order - 1], links[order - 2]
        nodes = np.flatnonzero(kept[order - 1][chunk.nodes]) + chunk.nodes.start
        first, last = int(numbers[chunk.contexts.start]), int(numbers[chunk.contexts.stop])
        contexts, lower = (numbers[ends[nodes]].astype(np.int64) for ends in (prefixes, suffixes))
        words, scores = word_ids[level.words[nodes]], level.probabilities[nodes]
        return balanced(new, last - first, contexts - first, words, scores, lower)

    for order, mask in enumerate(kept[1:], 2):
        if order > 2 and not mask.any():
            break
        chunks = links[order - 2].chunks
        pieces = track(workers.map(partial(piece, order), chunks), "Pruning", len(chunks))
        new = deepen(new, pieces, int(np.count_nonzero(mask)), workers)
        if order < len(kept):
            numbers = _numbers(mask)
    return new


def _numbers(kept: Array) -> Ids:
    """How many are kept before each, and then in all."""
    numbers = np.zeros(len(kept) + 1, np.uint32)
    np.cumsum(kept, dtype=np.uint32, out=numbers[1:])
    return numbers
