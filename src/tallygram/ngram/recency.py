"""The recency cache: n-gram models of the last few thousand tokens, the latest counting most.

A cache k has a mass m, the weight of the places whose context matches, and the part h of it at
which a word followed. With the model's own probability p, and a = trust[k] * m ** power[k]:

    p' = (p + the sum of a h / m) / (1 + the sum of a)

After each token the trusts take a step of gradient ascent, so they suit the document, and fade
where nothing recurs. Weights are integers, so that their sums vectorise.
"""

from typing import Any

import numpy as np

from tallygram.base.arrays import Doubles, Ids, Singles
from tallygram.base.intrinsics import int32, raw, scratch
from tallygram.base.jit import inline, kernel
from tallygram.tokenizers.lookup import START

WINDOW = 2048
CACHES = 4  # of words lately, of words all through the window, of bigrams, and of trigrams
PADDING = 2  # the entries before the window, which are only contexts
NOTHING = 0xFFFFFFFF

_UNIT = 1 << 18
_AGES = np.arange(WINDOW, 0, -1)
_DECAYS = np.array([(1 + _AGES / 300) ** -4, (1 + _AGES / 150) ** -1.2, (1 + _AGES / 120) ** -1.8])
_SHORT, _LONG, _PHRASE = np.ceil(_UNIT * _DECAYS).astype(np.int32)
_POWERS = np.array([0.4, 0.2, 0.38, 0.38])
_RATE, _FALL, _RISE = 0.15, 5.0, 3.0  # how fast and how far the trusts move

TRUSTS = np.log([0.015, 0.01, 0.07, 0.12])  # at a document's start, as natural logarithms


@kernel
def adapt(history: Ids, size: int, ids: Ids, least: int, trusts: Doubles, scores: Singles) -> int:
    """Turn the model's `scores` of some ids into the mixture's, and move the `trusts`.

    The ids, but for <s> and those below `least`, join `history[:size]`. Returns its new size.
    """
    hits, masses = scratch(CACHES, np.float64), scratch(CACHES, np.float64)
    shares = scratch(CACHES, np.float64)
    for i in range(len(ids)):
        if ids[i] == START:
            continue
        _scan(history[:size], ids[i], hits, masses)
        chance = _shares(trusts, masses, shares) * 10.0 ** np.float64(scores[i])
        for k in range(CACHES):
            hits[k] = shares[k] * hits[k] / masses[k] if hits[k] else 0.0
            chance += hits[k]
        scores[i] = np.log10(chance)
        if ids[i] >= least:
            history[size], size = ids[i], size + 1
            for k in range(CACHES if chance else 0):
                moved = trusts[k] + _RATE * (hits[k] / chance - shares[k])
                trusts[k] = min(max(moved, TRUSTS[k] - _FALL), TRUSTS[k] + _RISE)
    return size


@kernel
def spread(history: Ids, trusts: Doubles, chances: Singles) -> float:
    """Add each word's probability from the caches, and return the share left to the model."""
    hits, masses = scratch(CACHES, np.float64), scratch(CACHES, np.float64)
    shares = scratch(CACHES, np.float64)
    _scan(history, np.uint32(NOTHING), hits, masses)
    left = _shares(trusts, masses, shares)
    for age in range(1, min(len(history) - PADDING, WINDOW) + 1):
        at = len(history) - age
        weights = _weights(raw(history[at - PADDING :]), 0, history[-1], history[-2], WINDOW - age)
        for k in range(CACHES):
            if weights[k]:
                chances[min(history[at], len(chances) - 1)] += shares[k] * weights[k] / masses[k]
    return left


@inline
def _shares(trusts: Doubles, masses: Doubles, shares: Doubles) -> float:
    """Each cache's share of the mixture. Returns the model's."""
    total = 1.0
    for k in range(CACHES):
        shares[k] = np.exp(trusts[k] + _POWERS[k] * np.log(masses[k] / _UNIT)) if masses[k] else 0.0
        total += shares[k]
    for k in range(CACHES):
        shares[k] /= total
    return 1 / total


@inline
def _scan(history: Ids, word: Any, hits: Doubles, masses: Doubles) -> None:
    size = min(len(history) - PADDING, WINDOW)
    tokens, last, second = raw(history[len(history) - size - PADDING :]), history[-1], history[-2]
    h0 = h1 = h2 = h3 = m0 = m1 = m2 = m3 = int32(0)
    for j in range(size):
        w0, w1, w2, w3 = _weights(tokens, j, last, second, WINDOW - size + j)
        same = -int32(tokens[j + PADDING] == word)
        h0, h1 = int32(h0 + (same & w0)), int32(h1 + (same & w1))
        h2, h3 = int32(h2 + (same & w2)), int32(h3 + (same & w3))
        m0, m1, m2, m3 = int32(m0 + w0), int32(m1 + w1), int32(m2 + w2), int32(m3 + w3)
    hits[0], hits[1], hits[2], hits[3] = h0, h1, h2, h3
    masses[0], masses[1], masses[2], masses[3] = m0, m1, m2, m3


@inline
def _weights(tokens: Ids, j: int, last: int, second: int, place: int) -> tuple[int, int, int, int]:
    """In each cache, of the token after `tokens[j:j + 2]`, which has this place in the window."""
    bigram = int32(-int32(tokens[j + 1] == last) & raw(_PHRASE)[place])
    trigram = int32(-int32(tokens[j] == second) & bigram)
    return raw(_SHORT)[place], raw(_LONG)[place], bigram, trigram
