"""How a model would do if it looked less far back."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np

from tallygram.base.arrays import Ids, Octets, Singles
from tallygram.base.workers import Workers
from tallygram.ngram.links import links_of
from tallygram.ngram.pruning import marginalised, restricted
from tallygram.ngram.stationary import context_frequencies
from tallygram.predictors.mixture import MixturePredictor
from tallygram.predictors.ngram import NgramPredictor
from tallygram.predictors.predictor import Predictor
from tallygram.tokenizers.lookup import START


def by_order(predictor: Predictor, top: int, workers: Workers) -> Iterator[Predictor]:
    """For the orders from 1 to `top`, a predictor that can `score`."""
    if isinstance(predictor, MixturePredictor):
        parts = predictor.parts
        for lowered in zip(*(by_order(p.predictor, top, workers) for p in parts), strict=True):
            pairs = zip(parts, lowered, strict=True)
            yield MixturePredictor([replace(p, predictor=q) for p, q in pairs], predictor.weights)
    elif isinstance(predictor, NgramPredictor) and predictor.normalized:
        yield from _marginals(predictor, top, workers)
    else:
        yield from (cast(Predictor, _Blinkered(predictor, n)) for n in range(1, top + 1))


def _marginals(predictor: NgramPredictor, top: int, workers: Workers) -> Iterator[Predictor]:
    trie = predictor.as_trie("lowered", workers)
    links = list(links_of(trie, workers))
    refitted = links and not predictor.nested
    frequencies = context_frequencies(trie, links, workers) if refitted else []
    for n in range(1, min(top + 1, trie.order)):
        kept = [np.ones(size, bool) for size in trie.sizes[:n]]
        lowered = marginalised(trie, links, frequencies, n) if refitted else trie
        yield NgramPredictor(restricted(lowered, links, kept, workers), {})
    yield from [predictor] * (top - trie.order + 1)


class _Blinkered:
    """Scores each token as the end of a fragment of `order` tokens."""

    def __init__(self, predictor: Predictor, order: int) -> None:
        self._predictor, self.order = predictor, order

    def as_part(self) -> "_Blinkered":
        return _Blinkered(self._predictor.as_part(), self.order)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._predictor, name)

    def score(self, ids: Ids, bos: bool = True) -> tuple[Singles, Octets]:
        scores, orders = self._predictor.score(ids, bos)
        places = np.arange(len(ids))
        far = places[places - np.maximum.accumulate(places * (ids == START)) >= self.order]
        fragments = ids[far[:, None] + np.arange(-self.order, 1)]
        fragments[:, 0] = START
        found = self._predictor.score(fragments.reshape(-1), False)
        scores[far], orders[far] = (column[self.order :: self.order + 1] for column in found)
        return scores, orders
