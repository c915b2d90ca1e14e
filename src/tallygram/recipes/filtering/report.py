"""What a run found: counts, and a histogram whose fixed bins add up across files."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Doubles
from tallygram.recipes.filtering.rules import PERPLEXITY, Rule

_BINS_A_BIT = 256
_MOST_BITS = 128
_ROWS = 16
_TAIL = 0.01  # the share that the first row, and the last, may gather


class Bin(NamedTuple):
    """The documents that score at most `up_to`, and more than the bin before."""

    up_to: float
    documents: int
    share: float  # of all scored documents, in this bin and those before


@dataclass(frozen=True)
class Report:
    files: int
    resumed: int  # files that an earlier run had finished
    documents: int
    kept: int
    empty: int
    measure: str  # the field that ranks the documents
    threshold: float | None  # the score that `keep` came to
    cutoffs: list[float]
    histogram: list[Bin]


@dataclass
class Tally:
    """Bins are equal in cross-entropy, and so in the logarithm of perplexity."""

    documents: int = 0
    kept: int = 0
    resumed: int = 0
    bins: Counter[int] = field(default_factory=Counter)

    def count(self, scores: Doubles, kept: int) -> None:
        ranks = scores[~np.isnan(scores[:, -1]), -1]
        with np.errstate(divide="ignore"):
            bits = (np.log2(ranks) if scores.shape[1] == 1 else ranks).clip(-_MOST_BITS, _MOST_BITS)
        self.bins.update(np.ceil(bits * _BINS_A_BIT).astype(np.int64).tolist())
        self.documents, self.kept = self.documents + len(scores), self.kept + kept

    def __add__(self, other: "Tally") -> "Tally":
        counts = self.documents + other.documents, self.kept + other.kept
        return Tally(*counts, self.resumed + other.resumed, self.bins + other.bins)

    def report(self, files: int, rule: Rule) -> Report:
        counts = self.documents, self.kept, self.documents - self.bins.total()
        threshold = None if rule.keep is None else float(rule.keep)
        cutoffs, measure = list(map(float, rule.cutoffs)), rule.measures[-1]
        rows = self._histogram(measure == PERPLEXITY) if self.bins else []
        return Report(files, self.resumed, *counts, measure, threshold, cutoffs, rows)

    def _histogram(self, exponential: bool) -> list[Bin]:
        """Equal steps between the two tails, so that a few wild scores do not flatten it."""
        bins, counts = np.array(sorted(self.bins.items())).T
        below = np.cumsum(counts)
        low, high = bins[np.searchsorted(below, np.array([_TAIL, 1 - _TAIL]) * below[-1])]
        edges = np.unique([*np.linspace(low, high, _ROWS - 1).astype(np.int64), bins[-1]])
        sums = below[np.searchsorted(bins, edges, "right") - 1]
        bits = np.where(edges < _MOST_BITS * _BINS_A_BIT, edges / _BINS_A_BIT, np.inf)
        columns = 2.0**bits if exponential else bits, np.diff(sums, prepend=0), sums / below[-1]
        return list(map(Bin, *(column.tolist() for column in columns)))
