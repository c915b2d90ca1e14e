"""Any predictor, mixed with the recency cache of `ngram/recency.py`."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from tallygram.base.arrays import Ids, Octets, Singles, chance_of, log10, log10_of_sum, score_of
from tallygram.ngram.recency import NOTHING, PADDING, TRUSTS, WINDOW, adapt, spread
from tallygram.predictors.predictor import Predictor, ReaderOfOne, State, Step
from tallygram.tokenizers.lookup import END, UNKNOWN


class _Memory(NamedTuple):
    history: bytes
    trusts: bytes


class CachePredictor(ReaderOfOne):
    kind = "cache"
    state_type = tuple  # the model's state and a memory

    def __init__(self, model: Predictor, least: int, memory: _Memory) -> None:
        """`least` is the lowest id that is remembered."""
        self._model, self._least, self._memory = model, least, memory

    @classmethod
    def over(cls, model: Predictor) -> Self:
        """Unknown words are not one word that recurs, unless the model was trained so."""
        memory = _Memory(np.full(PADDING, NOTHING, np.uint32).tobytes(), TRUSTS.tobytes())
        return cls(model, UNKNOWN if model.counted_unknown else END, memory)

    def start(self, bos: bool = True) -> State:
        return self._model.start(bos), self._memory

    @cached_property
    def step(self) -> Step:
        def step(state: tuple[State, _Memory], token: int) -> tuple[float, int, State]:
            score, order, after = self._model.step(state[0], token)
            scores = np.array([score], np.float32)
            memory = self._adapted(state[1], np.array([token], np.uint32), scores)
            return float(scores[0]), order, (after, memory)

        return step

    def memory(self, state: State) -> int:
        return self._model.memory(self.checked(state)[0])

    def distribution(self, state: State) -> Singles:
        own, recent, left = self._spread(state)
        scores, seen = self._model.distribution(own), np.flatnonzero(recent > 0)
        mixed = log10_of_sum([scores[seen], log10(recent[seen])], [left, 1])
        scores += np.float32(np.log10(left))
        scores[seen] = mixed
        return scores

    def ceiling(self, state: State) -> float:
        own, recent, left = self._spread(state)
        return score_of(left * chance_of(self._model.ceiling(own)) + float(recent.max()))

    def read(self, ids: Ids, bos: bool = True) -> tuple[Singles, Octets, Self]:
        scores, orders = self._model.score(ids, bos)
        memory = self._adapted(self._memory, ids, scores)
        return scores, orders, type(self)(self._model, self._least, memory)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model, self._least, self._memory)

    def _spread(self, state: State) -> tuple[State, Singles, float]:
        """The model's state, each word's probability from the cache, and the model's share."""
        own, (history, trusts) = self.checked(state)
        recent = np.zeros(self.size, np.float32)
        return own, recent, spread(np.frombuffer(history, np.uint32), np.frombuffer(trusts), recent)

    def _adapted(self, memory: _Memory, ids: Ids, scores: Singles) -> _Memory:
        history = np.frombuffer(bytearray(memory.history) + bytes(ids.nbytes), np.uint32)
        trusts = np.frombuffer(bytearray(memory.trusts))
        size = adapt(history, len(history) - len(ids), ids, self._least, trusts, scores)
        return _Memory(history[:size][-WINDOW - PADDING :].tobytes(), trusts.tobytes())
