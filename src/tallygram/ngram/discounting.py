"""Kneser-Ney's discounts, fitted on held-out text.

An n-gram that the order below makes likely recurs more often than one of the same count that it
makes unlikely. So each order has a discount for each kind of n-gram: a band of its count, and a
band of the count that the order below expects. A probability is linear in one order's discounts,
so the likelihood is concave in them, and Newton's method takes the orders in turn.
"""

from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Doubles, Ids, Indices, Octets, exp10, ranges, slices
from tallygram.base.runs import run_sums
from tallygram.base.workers import Workers
from tallygram.ngram.chunks import CHUNK
from tallygram.ngram.counting import Counts
from tallygram.ngram.links import Links
from tallygram.ngram.smoothers import Rule
from tallygram.ngram.trie import Trie
from tallygram.ngram.tuning import matches

_COUNTS = (1, 2, 3, 6)  # the least of each band, which its discount cannot pass
_EXPECTED = (0.001, 0.01, 0.1, 1)  # between the bands
_CEILINGS = np.tile(_COUNTS, len(_EXPECTED) + 1) - 1e-3
_FLOOR = 0.05
_PULL = 25 / _CEILINGS  # toward the usual discounts, which hold where the text says little
_MOST_TOKENS = 200_000
_SWEEPS = 6


class _Tokens(NamedTuple):
    """One order's part in each held-out token: p = own - kind @ D + (left + types @ D) lower."""

    own: Doubles
    kind: Doubles
    left: Doubles
    types: Doubles

    def weight(self, discounts: Doubles) -> Doubles:
        return self.left + self.types @ discounts

    def probability(self, discounts: Doubles, lower: Doubles) -> Doubles:
        return self.own - self.kind @ discounts + self.weight(discounts) * lower


def sort_into_kinds(
    orders: list[Counts], draft: Trie, links: list[Links], workers: Workers
) -> None:
    """Set each order's `kinds`, from 1. The draft has the same n-grams, with any good smoothing."""
    for n, level in enumerate(orders):
        totals, level.kinds = (
            run_sums(level.counts, level.offsets),
            np.zeros(len(level.counts), np.uint8),
        )

        def sort(
            part: slice, n: int = n, totals: Doubles = totals, kinds: Octets = level.kinds
        ) -> None:
            for least in _COUNTS:
                kinds[part] += orders[n].counts[part] >= least
            if n:
                prefixes, suffixes, _ = links[n - 1]
                lower = draft.levels[n - 1].probabilities[suffixes[part].astype(np.int64)]
                expected = totals[prefixes[part]] * exp10(lower)
                for bound in _EXPECTED:
                    kinds[part] += np.uint8(len(_COUNTS)) * (expected > bound)

        workers.run(sort, slices(len(level.counts), CHUNK))


def fitted_rules(orders: list[Counts], usual: list[Rule], held_out: Ids) -> list[Rule]:
    """The orders must have their `kinds`."""
    stride = len(held_out) // _MOST_TOKENS + 1
    pairs = zip(orders, matches(orders, held_out), strict=True)
    tokens = [
        _tokens(level, contexts[::stride], nodes[::stride]) for level, (contexts, nodes) in pairs
    ]
    starts = [np.tile([*rule.discounts, rule.discounts[-1]], len(_EXPECTED) + 1) for rule in usual]
    discounts = [np.clip(start, _FLOOR, _CEILINGS) for start in starts]
    for _ in range(_SWEEPS):
        lower = np.full(len(tokens[0].own), 1 / (len(orders[0].words) - 1))
        for n, level in enumerate(tokens):
            chances, reach = level.probability(discounts[n], lower), np.ones_like(lower)
            for higher, theirs in zip(tokens[n + 1 :], discounts[n + 1 :], strict=True):
                chances, reach = higher.probability(theirs, chances), reach * higher.weight(theirs)
            slopes = (level.types * lower[:, None] - level.kind) * (reach / chances)[:, None]
            discounts[n] = _improved(discounts[n], starts[n], slopes)
            lower = level.probability(discounts[n], lower)
    return [Rule(tuple(row.round(4).tolist())) for row in discounts]


def _improved(discounts: Doubles, usual: Doubles, slopes: Doubles) -> Doubles:
    """One step. A token's probability changes by the factor 1 + its slopes @ the step."""

    def worth(moved: Doubles) -> float:
        return np.log1p(slopes @ (moved - discounts)).sum() - _PULL @ (moved - usual) ** 2 / 2

    gradient = slopes.sum(axis=0) - _PULL * (discounts - usual)
    free = np.where(gradient > 0, discounts < _CEILINGS, discounts > _FLOOR)
    curvature = slopes.T @ slopes * np.outer(free, free) + np.diag(_PULL)
    step = np.linalg.solve(curvature, gradient * free)
    trials = (np.clip(discounts + step * share, _FLOOR, _CEILINGS) for share in (0, 1, 0.3, 0.1))
    return max(trials, key=worth)


def _tokens(level: Counts, contexts: Indices, nodes: Indices) -> _Tokens:
    assert level.kinds is not None
    width, (seen, rows) = len(_CEILINGS) + 1, np.unique(contexts, return_inverse=True)
    starts = level.offsets[seen].astype(np.int64)
    owners, successors = ranges(starts, (level.offsets[seen + 1] - starts) * (seen >= 0))
    kept = np.ones(len(level.counts), bool) if level.kept is None else level.kept
    counts, kinds = level.counts[successors], level.kinds[successors] * kept[successors]
    totals, keeping = (
        np.bincount(owners, c, len(seen))[rows] for c in (counts, counts * (kinds > 0))
    )
    types = np.bincount(owners * width + kinds, minlength=width * len(seen)).reshape(-1, width)[
        rows
    ]
    found, own, kind = np.flatnonzero(nodes >= 0), np.zeros(len(nodes)), np.zeros(types.shape)
    found = found[kept[nodes[found]]]
    own[found], kind[found, level.kinds[nodes[found]]] = level.counts[nodes[found]], 1
    share = 1 / np.maximum(totals, 1)
    return _Tokens(
        own * share,
        kind[:, 1:] * share[:, None],
        1 - keeping * share,
        types[:, 1:] * share[:, None],
    )
