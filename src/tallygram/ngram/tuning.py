"""Jelinek-Mercer's weights: for each order, the share that its own counts get."""

from collections.abc import Iterator

import numpy as np

from tallygram.base.arrays import Doubles, Ids, Indices
from tallygram.base.runs import run_sums
from tallygram.ngram.counting import Counts
from tallygram.ngram.search import find
from tallygram.storage.columns import Packed
from tallygram.storage.spill import pieces_of
from tallygram.tokenizers.lookup import START

_LEAST = 1e-4  # no order is shut out, so no word ever has the probability 0
_TOLERANCE = 1e-6
_MAX_ROUNDS = 500


def default_shares(orders: list[Counts]) -> list[float]:
    """With no held-out text: Good and Turing's chance that the next n-gram has been seen before."""
    totals = [sum(piece.sum(dtype=float) for piece in pieces_of(level.counts)) for level in orders]
    return [
        float(np.clip(1 - level.counts_of_counts[1] / max(total, 1), 0.1, 0.99))
        for level, total in zip(orders, totals, strict=True)
    ]


def fitted_shares(orders: list[Counts], held_out: Ids) -> list[float]:
    """The shares under which the held-out sentences are likeliest, by expectation-maximisation."""
    frequencies, known = _frequencies(orders, held_out)
    shares = np.full(len(orders), 0.5)
    for _ in range(_MAX_ROUNDS):
        mixed = [np.full(frequencies.shape[1], 1 / (len(orders[0].words) - 1))]
        for share, frequency, usable in zip(shares, frequencies, known, strict=True):
            mixed.append(share * frequency + (1 - share * usable) * mixed[-1])
        reached, fitted = np.ones_like(mixed[0]), shares.copy()  # the chance of getting this low
        for n in reversed(range(len(orders))):
            stopped = reached * shares[n] * frequencies[n] / mixed[n + 1]
            if chances := reached @ known[n]:
                fitted[n] = np.clip(stopped.sum() / chances, _LEAST, 1 - _LEAST)
            reached -= stopped
        shares, change = fitted, np.abs(fitted - shares).max()
        if change < _TOLERANCE:
            break
    return [float(share) for share in shares]


def matches(orders: list[Counts], ids: Ids) -> Iterator[tuple[Indices, Indices]]:
    """By order, for each token but <s>: the node of its context and its own, or -1."""
    words, predicted = ids.astype(np.int64), ids != START
    contexts = np.zeros_like(words)
    for level in orders:
        children = Packed.of(level.offsets, len(level.words))
        nodes = find(children, Packed.of(level.words, len(orders[0].words)), contexts, words)
        yield contexts[predicted], nodes[predicted]
        contexts = np.roll(nodes, 1)


def _frequencies(orders: list[Counts], ids: Ids) -> tuple[Doubles, Doubles]:
    """By order and token: its relative frequency, and 1 where its context has been seen."""
    frequencies, known = [], []
    for level, (contexts, nodes) in zip(orders, matches(orders, ids), strict=True):
        totals = np.append(run_sums(level.counts, level.offsets), 0)[contexts]  # -1 takes the 0
        frequencies.append(np.append(level.counts, np.float32(0))[nodes] / np.maximum(totals, 1))
        known.append(totals > 0)
    return np.array(frequencies), np.array(known, np.float64)
