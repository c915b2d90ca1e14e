"""The kinds `class` and `ensemble`: a word model, mixed with models of its words' classes."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Doubles, Ids, log10, sums_by
from tallygram.base.workers import Workers
from tallygram.ngram.clustering import FIXED, Neighbours, by_frequency, cluster
from tallygram.ngram.counting import count_corpus
from tallygram.ngram.factoring import factor
from tallygram.predictors import mixture
from tallygram.predictors.factored import FactoredPredictor
from tallygram.predictors.mixture import MixturePredictor, Part, best_weights, chances_of
from tallygram.recipes.smoothing import TUNABLE, Smoothing
from tallygram.tokenizers.lookup import START, UNKNOWN
from tallygram.tokenizers.numbering import NumberedCorpus, tally


class _Menu(NamedTuple):
    """The parts to try, by their numbers of classes."""

    plain: tuple[int, ...]
    factored: tuple[int, ...]
    depth: int  # of the factored ones' contexts, in half-words
    singletons: int  # the plain ones' highest order that keeps n-grams seen once
    worth: float  # the share by which a part must lower perplexity


_SMALL = _Menu((50, 150, 400, 1000), (30, 80, 200, 500), 7, 5, 0.001)
_LARGE = _Menu((150, 400, 1000), (), 0, 3, 0.003)
_LARGE_TOKENS = 12_000_000

_SLICE_TOKENS, _SLICE_SHARE, _SLICE_RUNS = 60_000, 0.08, 8
_TOO_FEW = 200  # held-out tokens
_SLIGHT = 0.01  # a slice of this share is not worth counting the classes again for
_GIVEN_WEIGHT = 0.4  # the least for classes that the user gives
_ROUNDS = 40


class _Shape(NamedTuple):
    classes: Ids
    depth: int = 0  # of a factored model


@dataclass(frozen=True)
class Ensemble:
    kind: str
    smoothing: Smoothing
    groups: list[list[bytes]] | None
    workers: Workers

    def train(self, corpus: NumberedCorpus, held_out: Ids | None) -> MixturePredictor:
        """With no held-out text, the parts are judged on a slice, and then made of the whole."""
        rest, judged = (corpus, held_out) if held_out is not None else _sliced(corpus)
        menu = _LARGE if len(corpus.ids) > _LARGE_TOKENS else _SMALL
        shapes = self._shapes(rest, menu)
        tuned = len(judged) > 0 and self.smoothing.name in TUNABLE
        parts = [self._words(rest, self.smoothing, judged if tuned else None)]
        parts += [self._part(rest, shape, menu) for shape in shapes]
        counted = (judged != START) & ((rest.counts[judged] > 0) | (judged == UNKNOWN))
        chances = chances_of(parts, judged, counted)
        kept = _worthwhile(chances, 2 if self.groups or self.kind == "class" else 1, menu.worth)
        weights = np.array(best_weights(chances[kept])[0])
        if self.groups and weights[1] < _GIVEN_WEIGHT:
            weights *= (1 - _GIVEN_WEIGHT) / (1 - weights[1])
            weights[1] = _GIVEN_WEIGHT
        parts = [parts[i] for i in kept]
        if rest is not corpus:
            fitted = parts.pop(0).predictor.describe()
            if len(judged) >= _SLIGHT * len(corpus.ids):
                parts = [self._part(corpus, shapes[i - 1], menu) for i in kept[1:]]
            smoothing = replace(self.smoothing, fitted=fitted if tuned else None)
            parts.insert(0, self._words(corpus, smoothing, None))
        made = mixture.ClassPredictor if self.kind == "class" else mixture.EnsemblePredictor
        return made(parts, weights.tolist())

    def _shapes(self, corpus: NumberedCorpus, menu: _Menu) -> list[_Shape]:
        shapes = []
        if self.groups:
            shapes.append(_Shape(_classes_of(self.groups, corpus)))
            if self.kind == "class":
                return shapes
        neighbours, words = (
            Neighbours.of(corpus, self.workers),
            int(np.count_nonzero(corpus.counts)),
        )
        depth = min(menu.depth, 2 * len(self.smoothing.thresholds) - 2)
        factored = menu.factored if self.kind == "ensemble" else ()
        for sizes, reach in ((menu.plain, 0), (factored, depth)):
            fitting = sorted({size if size <= words // 2 else max(words // 3, 2) for size in sizes})
            found = (cluster(neighbours, size, corpus.counts, self.workers) for size in fitting)
            shapes += [_Shape(classes, reach) for classes in found]
        return shapes

    def _words(self, corpus: NumberedCorpus, smoothing: Smoothing, held_out: Ids | None) -> Part:
        orders = count_corpus(corpus, smoothing.adjusts, smoothing.thresholds, self.workers)
        return Part.whole(smoothing.smooth(orders, held_out, self.workers))

    def _part(self, corpus: NumberedCorpus, shape: _Shape, menu: _Menu) -> Part:
        classes, depth = shape
        if depth:
            return Part.whole(FactoredPredictor(factor(corpus, classes, depth, self.workers)))
        totals = sums_by(classes, corpus.counts)
        thresholds = enumerate(self.smoothing.thresholds, 1)
        smoothing = replace(
            self.smoothing, thresholds=[max(t, int(n > menu.singletons)) for n, t in thresholds]
        )
        mapped = corpus._replace(ids=classes.take(corpus.ids), counts=totals)
        model = self._words(mapped, smoothing, None).predictor
        return Part(model, classes, log10(_shares(classes, corpus.counts, totals)))


def _sliced(corpus: NumberedCorpus) -> tuple[NumberedCorpus, Ids]:
    """The corpus without a few runs of sentences, and those. A tiny one stays whole."""
    size = min(_SLICE_TOKENS, int(_SLICE_SHARE * len(corpus.ids)))
    starts = np.append(np.flatnonzero(corpus.ids == START), len(corpus.ids))
    held = np.zeros(len(corpus.ids), bool)
    for middle in (np.arange(_SLICE_RUNS) + 0.5) * len(corpus.ids) / _SLICE_RUNS:
        first, last = starts[np.searchsorted(starts[:-1], [middle, middle + size / _SLICE_RUNS])]
        held[first:last] = True
    if not _TOO_FEW <= np.count_nonzero(held) <= len(held) // 2:
        return corpus, corpus.ids[:0]
    weights, counts = corpus.weights[~held[: len(corpus.weights)]], np.zeros(len(corpus.counts))
    tally(ids := corpus.ids[~held], weights, counts)
    return corpus._replace(ids=ids, weights=weights, counts=counts), corpus.ids[held]


def _worthwhile(chances: Doubles, fixed: int, worth: float) -> list[int]:
    """Drop the least useful part while that costs less than `worth`. The first few stay."""
    kept = list(range(len(chances)))
    fit = best_weights(chances, _ROUNDS)[1]
    while len(kept) > fixed and chances.size:
        trials = [kept[:i] + kept[i + 1 :] for i in range(fixed, len(kept))]
        best, rest = max((best_weights(chances[rest], _ROUNDS)[1], rest) for rest in trials)
        if fit - best > math.log1p(worth):
            break
        fit, kept = best, rest
    return kept


def _classes_of(groups: list[list[bytes]], corpus: NumberedCorpus) -> Ids:
    """A word in no group is a class of its own."""
    classes = np.arange(len(corpus.counts), dtype=np.uint32)
    ids = corpus.vocabulary.ids_of([word for group in groups for word in group])
    numbers = len(classes) + np.repeat(np.arange(len(groups)), list(map(len, groups)))
    classes[ids[ids >= FIXED]] = numbers[ids >= FIXED]
    return by_frequency(classes, sums_by(classes, corpus.counts))


def _shares(classes: Ids, counts: Doubles, totals: Doubles) -> Doubles:
    """p(word | class). A word that was never seen counts for half of its class's mean."""
    counts = np.where(counts > 0, counts, (0.5 * (totals + 1) / np.bincount(classes))[classes])
    return counts / sums_by(classes, counts)[classes]
