"""A linear mixture of any predictors, computed at each query.

It has all their words. A part gives zero to a word that it lacks, and reads it as <unk>.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any, Self

import numpy as np

from tallygram.base.arrays import Ids, Octets, Singles, exp10, log10_of_sum
from tallygram.predictors.predictor import Predictor, State, Step, predictor_from_tree
from tallygram.storage.container import Tree
from tallygram.tokenizers.lookup import START, UNKNOWN

_LEAST_WEIGHT = 1e-4  # no part is shut out, so no word ever has the probability 0
_TOLERANCE = 1e-7
_MOST_ROUNDS = 1000


class MixturePredictor(Predictor):
    kind = "mixture"
    state_type = tuple  # of the parts' states, or empty if they all are

    def __init__(
        self, parts: Sequence[Predictor], own_ids: Sequence[Ids], weights: Sequence[float]
    ) -> None:
        """`own_ids` has for each part its id of every word, UNKNOWN for one that it lacks."""
        self.parts, self.own_ids, self.weights = list(parts), list(own_ids), list(weights)
        self._penalties = [
            np.where(ids == UNKNOWN, -np.inf, 0).astype(np.float32) for ids in own_ids
        ]
        for part, ids, penalties, _ in zip(parts, own_ids, self._penalties, weights, strict=True):
            if ids.dtype != np.uint32 or ids.shape != (self.size,) or ids.max() >= part.size:
                raise ValueError("a part's ids do not fit it")
            penalties[UNKNOWN] = 0
        self._empty = tuple(part.start(False) for part in parts)

    def fitted(self, ids: Ids) -> Self:
        """With the weights that make some sentences likeliest, by expectation-maximisation."""
        scores = np.array([scores for scores, _ in self._scores(ids, True)])[:, ids != START]
        scores = scores[:, scores.max(axis=0) > -np.inf]
        chances = exp10(scores - scores.max(axis=0)).astype(np.float64)
        weights = np.array(self.weights)
        for _ in range(_MOST_ROUNDS if chances.size else 0):
            shares = np.maximum(
                weights * (chances / (weights @ chances)).mean(axis=1), _LEAST_WEIGHT
            )
            weights, change = shares / shares.sum(), np.abs(shares / shares.sum() - weights).max()
            if change < _TOLERANCE:
                break
        return type(self)(self.parts, self.own_ids, weights.tolist())

    @property
    def size(self) -> int:
        return len(self.own_ids[0])

    @property
    def order(self) -> int:
        return max(part.order for part in self.parts)

    @cached_property
    def step(self) -> Step:
        tables = zip(self.parts, self.own_ids, self.weights, strict=True)
        parts = [(part.step, ids.data, weight) for part, ids, weight in tables]

        def step(state: tuple[State, ...], token: int) -> tuple[float, int, State]:
            chance, longest, after = 0.0, 0, []
            for (advance, ids, weight), own in zip(parts, state or self._empty, strict=True):
                score, order, own = advance(own, ids[token])
                after.append(own)
                if ids[token] != UNKNOWN or token == UNKNOWN:
                    chance, longest = chance + weight * 10.0**score, max(longest, order)
            return math.log10(chance) if chance else -math.inf, longest, _joined(after)

        return step

    def follow(self, state: State, ids: Ids) -> State:
        parts = zip(self.parts, self._states(state), self.own_ids, strict=True)
        return _joined([part.follow(own, own_ids[ids]) for part, own, own_ids in parts])

    def memory(self, state: State) -> int:
        return max(p.memory(own) for p, own in zip(self.parts, self._states(state), strict=True))

    def distribution(self, state: State) -> Singles:
        parts = zip(self.parts, self._states(state), self.own_ids, self._penalties, strict=True)
        scores = [part.distribution(own).take(ids) + lacking for part, own, ids, lacking in parts]
        return log10_of_sum(scores, self.weights)

    def score(self, ids: Ids, bos: bool = True) -> tuple[Singles, Octets]:
        scores, orders = zip(*self._scores(ids, bos), strict=True)
        mixed = log10_of_sum(scores, self.weights)
        mixed[ids == START] = 0
        return mixed, np.maximum.reduce(orders)

    def describe(self) -> Tree:
        parts = [part.describe() for part in self.parts]
        sizes = zip_longest(*(part.get("ngrams", ()) for part in parts), fillvalue=0)
        kinds = {"parts": [part.kind for part in self.parts], "weights": self.weights}
        return {"order": self.order, "ngrams": list(map(sum, sizes)), **kinds}

    def tree(self) -> Tree:
        parts = [{"kind": part.kind, "predictor": part.tree()} for part in self.parts]
        return {"parts": parts, "ids": self.own_ids, "weights": self.weights}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(list(map(predictor_from_tree, tree["parts"])), tree["ids"], tree["weights"])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.parts, self.own_ids, self.weights)

    def _states(self, state: State) -> tuple[State, ...]:
        return self.checked(state) or self._empty

    def _scores(self, ids: Ids, bos: bool) -> Iterator[tuple[Singles, Octets]]:
        for part, own_ids, penalties in zip(self.parts, self.own_ids, self._penalties, strict=True):
            (scores, orders), lacking = part.score(own_ids.take(ids), bos), penalties.take(ids)
            yield scores + lacking, orders * (lacking == 0)


def _joined(states: list[State]) -> State:
    return tuple(states) if any(states) else ()
