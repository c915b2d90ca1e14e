"""The back-off n-gram model."""

from functools import cached_property
from typing import Self

import numpy as np

from tallygram.base.arrays import Ids, Octets, Singles, exp10
from tallygram.base.objects import OBJECT, Pins
from tallygram.base.workers import Workers
from tallygram.ngram.drawing import draw
from tallygram.ngram.ranking import best_successors, fill_distribution
from tallygram.ngram.scoring import score_ids
from tallygram.ngram.smoothers import STUPID_BACKOFF
from tallygram.ngram.states import follow, step
from tallygram.ngram.trie import PEAK_BITS, Level, Trie
from tallygram.predictors.predictor import Predictor, Ranking, State, Step
from tallygram.storage.container import Tree
from tallygram.tokenizers.lookup import UNKNOWN

SMALL_VOCABULARY = 20_000  # below this, the whole distribution is about as quick to draw from

_OF_THE_TRIE = ("order", "ngrams")
_NESTED = ("mle", "katz", "jelinek-mercer", "witten-bell", "absolute")
_STEP_COST = 1000  # in tokens of a whole distribution
_FEW = 512  # past this many, ranking the whole distribution is quicker
_NO_SCORES, _NO_ORDERS = np.empty(0, np.float32), np.empty(0, np.uint8)


class NgramPredictor(Predictor):
    kind = "ngram"

    def __init__(self, trie: Trie, estimation: Tree) -> None:
        """`estimation` records how the probabilities were made: the smoother, its constants."""
        self.trie = trie
        self.estimation = {key: estimation[key] for key in estimation if key not in _OF_THE_TRIE}
        self._table, self._order = trie.table, trie.order

    @classmethod
    def imported(cls, trie: Trie) -> Self:
        """For a format that names no smoother. Stupid back-off gives itself away by its weights."""
        predictor = cls(trie, {})
        charges = trie.backoffs(1)[:] if trie.order > 1 else np.zeros(0)
        charges = charges[charges != 0]
        if len(charges) and np.allclose(charges, np.log10(STUPID_BACKOFF), rtol=0, atol=1e-6):
            total = exp10(predictor.distribution(predictor.start())).sum()
            return (
                predictor if abs(total - 1) < 1e-4 else cls(trie, {"smoothing": "stupid-backoff"})
            )
        return predictor

    @property
    def size(self) -> int:
        return len(self.trie.levels[0])

    @property
    def normalized(self) -> bool:
        return self.estimation.get("smoothing") != "stupid-backoff"

    @property
    def nested(self) -> bool:
        """Whether each lower order is known to be the model that training at that order gives."""
        return self.estimation.get("smoothing") in _NESTED

    @property
    def counted_unknown(self) -> bool:
        """Katz gives <unk> much of the mass even if it did not, but then nothing follows it."""
        if self._order == 1:
            return super().counted_unknown
        return bool(np.diff(self.trie.children(1)[UNKNOWN : UNKNOWN + 2]).any())

    @property
    def order(self) -> int:
        return self._order

    @cached_property
    def step(self) -> Step:
        return Pins(self._table).bind(step, like=(OBJECT, 0))

    def follow(self, state: State, ids: Ids) -> State:
        nodes = np.empty(self._order, np.int64)
        length = follow(self._table, self.checked(state), ids, nodes)
        return nodes.tobytes()[: 8 * length]

    def memory(self, state: State) -> int:
        return len(self.checked(state)) // 8

    def distribution(self, state: State) -> Singles:
        scores = np.empty(self.size, np.float32)
        fill_distribution(self._table, self.checked(state), scores)
        return scores

    def scores_of(self, state: State, ids: Ids) -> Singles:
        if len(ids) * _STEP_COST > self.size:
            return super().scores_of(state, ids)
        return np.array([self.step(state, token)[0] for token in ids.tolist()], np.float32)

    def top(self, state: State, k: int) -> Ranking:
        if k > _FEW:
            return super().top(state, k)
        ids, scores = np.empty(k, np.int64), np.empty(k, np.float32)
        count = best_successors(self._table, self.checked(state), ids, scores)
        return ids.tolist()[:count], scores.tolist()[:count]

    def ceiling(self, state: State) -> float:
        return max(self.top(state, 1)[1], default=-np.inf)

    def draw(self, state: State, power: float, seed: int) -> int | None:
        if self.size < SMALL_VOCABULARY:
            return None
        blocks = self._order * ((self.size >> PEAK_BITS) + 2)
        room = np.empty(blocks, np.int64), np.empty(blocks), np.empty(blocks)
        token = draw(self._table, self.checked(state), power, seed, *room)
        return None if token < 0 else token

    def score(self, ids: Ids, bos: bool = True) -> tuple[Singles, Octets]:
        scores, orders = np.empty(len(ids), np.float32), np.empty(len(ids), np.uint8)
        score_ids(self._table, ids, bool(bos), scores, orders)
        return scores, orders

    def total(self, ids: Ids, bos: bool = True) -> float:
        return score_ids(self._table, ids, bool(bos), _NO_SCORES, _NO_ORDERS)

    def as_trie(self, purpose: str, workers: Workers) -> Trie:
        from tallygram.ngram.compacting import expanded

        return expanded(self.trie, workers)

    def describe(self) -> Tree:
        return {"order": self._order, "ngrams": self.trie.sizes, **self.estimation}

    def tree(self) -> Tree:
        return {
            "levels": [level.tree() for level in self.trie.levels],
            "estimation": self.estimation,
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(Trie(tuple(map(Level.from_tree, tree["levels"]))), dict(tree["estimation"]))
