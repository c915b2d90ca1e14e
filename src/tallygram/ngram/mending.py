"""Fills the holes that other tools' pruning leaves, so that every prefix and suffix is present.

A filler has the probability that backing off gave it, and no back-off, so no score changes.
"""

from typing import NamedTuple, Self

import numpy as np

from tallygram.base.arrays import Ids, Singles, offsets_of
from tallygram.base.workers import Workers
from tallygram.ngram.trie import Trie


class Grams(NamedTuple):
    """Some n-grams of one order."""

    words: Ids  # a row each
    probabilities: Singles
    backoffs: Singles

    @classmethod
    def joined(cls, parts: list["Grams"], order: int) -> Self:
        nothing = np.zeros((0, order), np.uint32), *np.zeros((2, 0), np.float32)
        return cls(*map(np.concatenate, zip(nothing, *parts, strict=True)))


class RepeatedGramError(Exception):
    def __init__(self, ids: list[int]) -> None:
        self.ids = ids


def mend(trie: Trie, orphans: list[Grams], suffixes: list[Ids], workers: Workers) -> Trie:
    """Add the `orphans` (by order from 2), the absent `suffixes` (from 1), and what they need."""
    additions: list[Grams] = []
    needed = np.zeros((0, trie.order), np.uint32)
    for given, absent in zip(reversed(orphans), reversed(suffixes), strict=True):
        added = _with_fillers(given, needed[trie.locate(needed) < 0])
        additions.insert(0, added)
        needed = np.concatenate((added.words[:, :-1], added.words[:, 1:], absent))
    if not any(len(added.words) for added in additions):
        return trie
    return _rebuilt(trie, additions, workers)


def _with_fillers(given: Grams, needed: Ids) -> Grams:
    """Sorted. A filler's probability is NaN for now."""
    unknown, none = np.full(len(needed), np.nan, np.float32), np.zeros(len(needed), np.float32)
    grams = Grams.joined([given, Grams(needed, unknown, none)], needed.shape[1])
    rows = np.lexsort(grams.words.T[::-1])
    first = np.ones(len(rows), bool)
    first[1:] = (grams.words[rows[1:]] != grams.words[rows[:-1]]).any(axis=1)
    for repeated in rows[~first & (rows < len(given.words))]:
        raise RepeatedGramError(grams.words[repeated].tolist())
    return Grams._make(column[rows[first]] for column in grams)


def _rebuilt(old: Trie, additions: list[Grams], workers: Workers) -> Trie:
    new = Trie(old.levels[:1])
    backoffs = old.backoffs(1)[:].copy()
    moved = np.arange(len(backoffs))  # where each of the old contexts is now
    for order, added in enumerate(additions, 2):
        level = old.levels[order - 1]
        contexts, words = np.repeat(moved, np.diff(old.children(order - 1)[:])), level.words[:]
        parents, last = new.locate(added.words[:, :-1]), added.words[:, -1]
        lower = new.levels[-1].probabilities[new.locate(added.words[:, 1:])]
        filled = np.isnan(added.probabilities)
        scores = np.where(filled, backoffs[parents] + lower, added.probabilities)
        places = np.searchsorted(contexts << 31 | words, parents << 31 | last)
        fanouts = np.bincount(np.concatenate((contexts, parents)), minlength=len(backoffs))
        words, scores = (
            np.insert(words, places, last),
            np.insert(level.probabilities[:], places, scores),
        )
        new = new.deepened(backoffs, offsets_of(fanouts), words, scores, workers)
        if order < old.order:
            backoffs = np.insert(old.backoffs(order)[:], places, added.backoffs)
            moved = np.delete(np.arange(len(words)), places + np.arange(len(places)))
    return new
