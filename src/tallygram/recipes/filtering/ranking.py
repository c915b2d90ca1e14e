"""The score at a given rank among all documents, exactly, in memory that does not grow with them.

Scores map to integers of the same order. Each pass over the files of scores counts one 16-bit digit
of the integers that agree with the answer so far.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np

from tallygram.base.arrays import Array, Doubles, Indices
from tallygram.base.workers import Workers
from tallygram.recipes.filtering.rules import Bound, Rule
from tallygram.text.places import Place

_BITS = 16
_ROWS = 1 << 20
_SIGN = np.uint64(1 << 63)


def settled(rule: Rule, files: Sequence[Place], workers: Workers) -> tuple[Rule, list[int]]:
    """The rule with scores for its shares, and how many ties at `keep` each file may keep."""
    width, allowed = len(rule.measures), [0] * len(files)

    def counts(prefix: int, shift: int) -> Indices:
        each = workers.map(partial(_digit_counts, width, prefix, shift), files)
        return sum(each, np.zeros(1 << _BITS, np.int64))

    def at(share: Bound) -> tuple[float, int]:
        """The best score that the share leaves out, and how many equal ones it takes in."""
        rank, prefix = int(share * int(leading.sum()) + Fraction(1, 2)), 0
        if rank == leading.sum():
            return np.inf, 0
        for shift in range(64 - _BITS, -1, -_BITS):
            below = np.cumsum(leading if shift == 64 - _BITS else counts(prefix, shift))
            digit = int(np.searchsorted(below, rank, "right"))
            prefix, rank = prefix << _BITS | digit, rank - (int(below[digit - 1]) if digit else 0)
        key = np.uint64(prefix)
        return float((key ^ _SIGN if key & _SIGN else ~key).view(np.float64)), rank

    leading = counts(0, 64 - _BITS)
    cutoffs = tuple(at(b)[0] if isinstance(b, Fraction) else b for b in rule.cutoffs)
    keep, ties = (None, 0) if rule.keep is None else at(rule.keep)
    if keep is not None and ties:
        for i, equal in enumerate(workers.map(partial(_equal_count, width, keep), files)):
            allowed[i] = min(ties, equal)
            ties -= allowed[i]
    return replace(rule, keep=keep, cutoffs=cutoffs), allowed


def _digit_counts(width: int, prefix: int, shift: int, file: Place) -> Indices:
    counts = np.zeros(1 << _BITS, np.int64)
    for scores in _ranked(width, file):
        bits = scores.view(np.uint64)
        keys: Array = np.where(bits & _SIGN, ~bits, bits | _SIGN) >> np.uint64(shift)
        digits = keys[keys >> np.uint64(_BITS) == prefix].astype(np.uint16)
        counts += np.bincount(digits, minlength=len(counts))
    return counts


def _equal_count(width: int, score: float, file: Place) -> int:
    return sum(int(np.count_nonzero(scores == score)) for scores in _ranked(width, file))


def _ranked(width: int, file: Place) -> Iterator[Doubles]:
    with file.reading() as path, Path(path).open("rb") as stored:
        while data := stored.read(8 * width * _ROWS):
            scores = np.frombuffer(data)[width - 1 :: width]
            yield scores[~np.isnan(scores)]
