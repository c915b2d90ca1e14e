"""Builds a trie from given probabilities, with the back-offs that make every context sum to 1.

    backoff(h) = (1 - the sum of p(w | h)) / (1 - the sum of p(w | h without its first word))

Both sums are over the words that follow h in the trie.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Array, Indices, Singles, Spool, exp10, log10
from tallygram.base.workers import Workers
from tallygram.ngram.trie import Trie
from tallygram.tokenizers.lookup import START

LEAST = 1e-7  # a remainder below this is lost in the rounding of single precision


class Piece(NamedTuple):
    """The successors of some contexts, and for each context how many, and its back-off."""

    words: Array
    probabilities: Singles
    fanouts: Indices
    backoffs: Singles


def balanced_unigrams(probabilities: Singles) -> Trie:
    total = exp10(np.delete(probabilities, START)).sum(dtype=np.float64)
    scores = np.minimum(probabilities - np.float32(np.log10(total)) * (abs(total - 1) > 1e-6), 0)
    scores[START] = 0
    return Trie.of_unigrams(scores.astype(np.float32))


def balanced(
    trie: Trie, size: int, contexts: Indices, words: Array, scores: Singles, suffixes: Indices
) -> Piece:
    """Some n-grams for the order above the trie's. Their `contexts` count from 0 to `size`.

    Scores change only where no back-off can mend the sum: they pass 1, or leave out no word.
    """
    own = np.bincount(contexts, exp10(scores), size)
    room = 1 - np.bincount(contexts, exp10(trie.levels[-1].probabilities[suffixes]), size)
    crowded = room < 20 * LEAST
    left = np.where(crowded, 0, np.maximum(1 - own, LEAST))
    if (off := np.abs(own + left - 1) > 1e-5).any():
        scores = np.minimum(scores - log10(np.where(off & (own > 0), own, 1))[contexts], 0)
    backoffs = log10(np.where(crowded, 1, left / np.maximum(room, LEAST)))
    return Piece(words, scores, np.bincount(contexts, minlength=size), backoffs)


def deepen(trie: Trie, pieces: Iterable[Piece], most: int, workers: Workers) -> Trie:
    """Add an order of up to `most` n-grams. The pieces cover the contexts in turn."""
    words, scores = Spool(np.empty(most, np.uint32)), Spool(np.empty(most, np.float32))
    fanouts = Spool(np.zeros(trie.sizes[-1] + 1, np.uint32))
    backoffs, fanouts.size = Spool(np.empty(trie.sizes[-1], np.float32)), 1
    for piece in pieces:
        for spool, part in zip((words, scores, fanouts, backoffs), piece, strict=True):
            spool.append(np.asarray(part))
    offsets = np.cumsum(fanouts.array, dtype=np.uint32, out=fanouts.array)
    return trie.deepened(backoffs.array, offsets, words.array, scores.array, workers)
