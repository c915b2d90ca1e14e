"""Pruning that knows the counts (Siivola, Hirsimäki and Virpioja 2007)."""

from dataclasses import replace

import numpy as np

from tallygram.base.arrays import Singles
from tallygram.base.workers import Workers
from tallygram.ngram.counting import Counts, histogram
from tallygram.ngram.links import Links
from tallygram.ngram.pruning import Mask, gains_of
from tallygram.ngram.trie import Trie
from tallygram.tokenizers.lookup import END, START
from tallygram.tokenizers.numbering import tally

_SINGLETON_SHARE = 0.7
_TIE_BREAK = 0.01


def gains_from_counts(
    orders: list[Counts], draft: Trie, links: list[Links], workers: Workers
) -> list[Singles]:
    """What each n-gram is worth, by order from 2. Counts are raw, and so are the draft's.

    An n-gram seen once recurs the less, the more it surprises the order below. So on new text all
    of one order gain about the same, and less than the draft supposes.
    """
    frequencies = [orders[0].counts.copy(), *(level.counts for level in orders[1:])]
    frequencies[0][START] = frequencies[0][END]
    gains = gains_of(draft, links, frequencies, workers)
    for level, gain in zip(orders[1:], gains, strict=True):
        if len(own := gain[once := level.counts == 1]):
            mean = own.mean(dtype=np.float64).astype(np.float32)
            gain[once] = _SINGLETON_SHARE * mean ** (1 - _TIE_BREAK) * own**_TIE_BREAK
    return gains


def revised(orders: list[Counts], links: list[Links], kept: list[Mask]) -> list[Counts]:
    """Kneser-Ney's counts, given raw ones. A kept n-gram counts 1 toward its suffix, as usual,
    and a pruned one all that it had, since the suffix now stands for it."""
    counts = [orders[-1].counts.copy()]
    for n in reversed(range(len(links))):
        sums = np.zeros(len(orders[n].counts))
        tally(links[n].suffixes, np.where(kept[n + 1], 1, counts[0].astype(np.float64)), sums)
        counts.insert(0, np.where(sums, sums.astype(np.float32), orders[n].counts))  # <s> starts it
    return [
        replace(level, counts=new, kept=mask, counts_of_counts=histogram(new))
        for level, new, mask in zip(orders, counts, kept, strict=True)
    ]
