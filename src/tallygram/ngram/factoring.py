"""Estimates `Factors`, by the counting and the Kneser-Ney smoothing that n-grams have."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Ids, Indices, Singles, offsets_of, sums_by
from tallygram.base.progress import track
from tallygram.base.workers import Workers
from tallygram.ngram.chunks import chunks_of
from tallygram.ngram.counting import histogram
from tallygram.ngram.factored import Branches, Factors
from tallygram.ngram.rows import Rows, Text, columns_at
from tallygram.ngram.sharding import SHARD_ROWS
from tallygram.ngram.smoothers import discount, rule_for
from tallygram.tokenizers.lookup import END, START
from tallygram.tokenizers.numbering import NumberedCorpus

_LEAST = 2  # most contexts are seen once, and say little that the word model does not
_UNSEEN = 0.1  # the count of a word that the corpus lacks


class _Counted(NamedTuple):
    fanouts: Ids
    labels: Ids
    counts: Singles  # empty for contexts


def factor(corpus: NumberedCorpus, classes: Ids, depth: int, workers: Workers) -> Factors:
    """Contexts of up to `depth` half-words."""

    def count(positions: Ids) -> list[_Counted]:
        return list(_count(corpus, classes, depth, positions))

    shards = _shards(corpus.ids, classes)
    pieces = list(zip(*track(workers.map(count, shards), "Counting", len(shards)), strict=True))
    shortest = np.concatenate([piece.labels for piece in pieces[2]])
    return Factors(
        list(workers.map(lambda at: _branches(pieces[at], at), range(len(pieces)))),
        classes,
        *_bases(classes, np.bincount(shortest, minlength=len(classes))),
    )


def _shards(ids: Ids, classes: Ids) -> list[Ids]:
    """The places to predict, by the class before them. A class is never split."""
    befores = classes.astype(np.min_scalar_type(classes.max())).take(ids[:-1])
    positions = np.argsort(befores, kind="stable").astype(np.uint32) + np.uint32(1)
    starts = offsets_of(np.bincount(befores))
    cuts = starts[np.unique(starts // SHARD_ROWS, return_index=True)[1]].tolist()
    return [positions[a:b] for a, b in pairwise([*cuts, len(positions)]) if a < b]


def _count(corpus: NumberedCorpus, classes: Ids, depth: int, positions: Ids) -> Iterator[_Counted]:
    """Where a context would reach past its sentence's start it has </s>, and ends."""
    reach = (depth + 1) // 2
    targets, *history = columns_at(corpus.ids, positions, -reach, reach + 1)[::-1]
    keys = [key for words in history for key in (classes.take(words), words)][:depth]
    keys.append(np.full(len(positions), END, np.uint32))  # so the longest contexts have raw counts
    rows, target_classes = Rows(Text.of(corpus), positions), classes.take(targets)
    # </s> must go on from its class to its word, so here it passes for <s>, which is no target.
    target_classes[target_classes == END] = START
    for key, longer in pairwise(keys):
        contexts = rows.split(key, longer)
        kept = (contexts.counts >= _LEAST) & (contexts.words != END)
        fanouts = np.diff(offsets_of(kept)[offsets_of(contexts.fanouts)]).astype(np.uint32)
        yield _Counted(fanouts, contexts.words[kept], np.empty(0, np.float32))
        rows, successors = rows.keeping(kept), rows.keeping(kept)
        for column in (target_classes, targets):
            nodes = successors.split(column, longer)
            labels = np.where(nodes.words == START, END, nodes.words)
            yield _Counted(nodes.fanouts, labels, nodes.adjusted.astype(np.float32))


def _bases(classes: Ids, seen: Indices) -> tuple[Singles, Singles]:
    """p(c) and p(w | c)."""
    counts = seen + _UNSEEN
    totals = sums_by(classes, counts)
    shares = counts / totals[classes]
    totals[START] = 0
    return (totals / totals.sum()).astype(np.float32), shares.astype(np.float32)


def _branches(pieces: tuple[_Counted, ...], at: int) -> Branches:
    fanouts, labels, counts = map(np.concatenate, zip(*pieces, strict=True))
    offsets = offsets_of(fanouts if at else fanouts.sum(keepdims=True)).astype(np.uint32)
    weights = np.empty(len(fanouts) if at % 3 else 0, np.float32)
    rule = rule_for("kneser-ney", histogram(counts), 0, 1)
    for contexts, nodes in chunks_of(offsets) if at % 3 else ():
        bounds = offsets[contexts.start : contexts.stop + 1]
        _, counts[nodes], weights[contexts] = discount(rule, bounds, counts[nodes], None, None)
    return Branches.of(offsets, labels, counts, weights)
