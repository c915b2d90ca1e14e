"""The model of `ngram/factored.py`, as a part for an ensemble. A state is the last few ids."""

from functools import cached_property
from typing import Self

import numpy as np

from tallygram.base.arrays import Array, Ids, Octets, Singles, log10, score_of
from tallygram.ngram.factored import Branches, Factors
from tallygram.predictors.predictor import Predictor, State, Step
from tallygram.storage.container import Tree
from tallygram.tokenizers.lookup import END, START

_ARRAYS = ("classes", "class_chances", "word_chances")


class FactoredPredictor(Predictor):
    kind = "factored"
    counted_unknown = False  # the word model beside it tells

    def __init__(self, factors: Factors) -> None:
        self._factors, self._reach = factors, (factors.depth + 1) // 2

    @property
    def size(self) -> int:
        return len(self._factors.classes)

    @property
    def order(self) -> int:
        return self._reach + 1

    @cached_property
    def step(self) -> Step:
        def step(state: bytes, token: int) -> tuple[float, int, State]:
            ids = np.array([*self._ids(state).tolist(), token], np.uint32)
            chance = self._factors.scores(ids, True, len(ids) - 1)[0]
            return score_of(chance), 1, self._kept(ids)

        return step

    def follow(self, state: State, ids: Ids) -> State:
        return self._kept(np.concatenate((self._ids(state), ids[-self._reach :])))

    def memory(self, state: State) -> int:
        return len(self._ids(state))

    def distribution(self, state: State) -> Singles:
        return log10(self._factors.distribution(self._ids(state)))

    def chances(self, state: State) -> Array:
        return self._factors.distribution(self._ids(state)).astype(np.float64)

    def ceiling(self, state: State) -> float:
        return score_of(self._factors.likeliest_class(self._ids(state)))

    def score(self, ids: Ids, bos: bool = True) -> tuple[Singles, Octets]:
        return log10(self._factors.scores(ids, bool(bos))), np.ones(len(ids), np.uint8)

    def describe(self) -> Tree:
        return {"classes": len(self._factors.class_chances) - END - 1}

    def tree(self) -> Tree:
        branches = [branch.tree() for branch in self._factors.branches]
        return {name: getattr(self._factors, name) for name in _ARRAYS} | {"branches": branches}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        branches = list(map(Branches.from_tree, tree["branches"]))
        return cls(Factors(branches, *(tree[name] for name in _ARRAYS)))

    def _ids(self, state: State) -> Ids:
        """Those of another model's state are at least within the vocabulary."""
        return np.minimum(np.frombuffer(self.checked(state), np.uint32), self.size - 1)

    def _kept(self, ids: Ids) -> bytes:
        return ids[-1 if len(ids) and ids[-1] == START else -self._reach :].tobytes()
