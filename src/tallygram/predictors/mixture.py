"""A linear mixture of any predictors, computed at each query.

It has all their words. A part gives zero to a word that it lacks, and reads it as <unk>. A part may
also read many words as one, their class, whose probability they then share.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any, Self

import numpy as np

from tallygram.base.arrays import (
    LOG10_E,
    Array,
    Doubles,
    Ids,
    Octets,
    Singles,
    chance_of,
    exp10,
    log10_of_sum,
    score_of,
)
from tallygram.base.intrinsics import raw
from tallygram.base.jit import kernel
from tallygram.predictors.predictor import (
    Predictor,
    Ranking,
    Reader,
    State,
    Step,
    best_of,
    predictor_from_tree,
)
from tallygram.storage.container import Tree
from tallygram.tokenizers.lookup import START, UNKNOWN

_LEAST_WEIGHT = 1e-4  # no part is shut out, so no word ever has the probability 0
_TOLERANCE = 1e-7
_MOST_ROUNDS = 1000


@dataclass(eq=False)
class Part:
    predictor: Predictor
    ids: Ids  # its id of every word, UNKNOWN for one that it lacks
    shares: Singles | None = None  # log10 p(word | id), if its ids are classes

    @classmethod
    def whole(cls, predictor: Predictor) -> Self:
        return cls(predictor, np.arange(predictor.size, dtype=np.uint32))

    @cached_property
    def charges(self) -> Singles:
        """What each word adds to the score of its id."""
        if self.shares is not None:
            return self.shares
        charges = np.where(self.ids == UNKNOWN, -np.inf, 0).astype(np.float32)
        charges[UNKNOWN] = 0
        return charges

    @cached_property
    def spreading(self) -> tuple[Ids, Singles]:
        """Each word's id, and its share of that id's probability."""
        return self.ids.copy(), exp10(self.charges)  # a copy is writable, as `_add` is compiled

    def ceiling(self, state: State) -> float:
        if self.shares is None:
            return self.predictor.ceiling(state)
        return float((self.predictor.distribution(state) + self._best_shares).max())

    @cached_property
    def _best_shares(self) -> Singles:
        best = np.full(self.predictor.size, -np.inf, np.float32)
        np.maximum.at(best, self.ids, self.charges)
        return best

    def score(self, ids: Ids, bos: bool) -> tuple[Singles, Octets]:
        """A match of classes is no match of words, so it has no order."""
        return self._charged(ids, *self.predictor.score(self.ids.take(ids), bos))

    def read(self, ids: Ids, bos: bool) -> tuple[Singles, Octets, Self]:
        assert isinstance(self.predictor, Reader)
        scores, orders, reader = self.predictor.read(self.ids.take(ids), bos)
        part = copy(self)  # with its charges
        part.predictor = reader
        return *self._charged(ids, scores, orders), part

    def _charged(self, ids: Ids, scores: Singles, orders: Octets) -> tuple[Singles, Octets]:
        charges = self.charges.take(ids)
        return scores + charges, orders * ((charges == 0) & (self.shares is None))


class MixturePredictor(Predictor):
    kind = "mixture"
    state_type = tuple  # of the parts' states, or empty if they all are

    def __init__(self, parts: Sequence[Part], weights: Sequence[float]) -> None:
        self.parts = [replace(part, predictor=part.predictor.as_part()) for part in parts]
        self.weights, self.remembers = list(weights), any(p.predictor.remembers for p in parts)
        for part, _ in zip(parts, weights, strict=True):
            fits = part.ids.shape == part.charges.shape == (self.size,)
            if not fits or part.ids.dtype != np.uint32 or part.ids.max() >= part.predictor.size:
                raise ValueError("a part's ids do not fit it")
        self.batch = max(part.predictor.batch for part in parts)
        self.threaded = any(part.predictor.threaded for part in parts)
        self._empty = tuple(part.predictor.start(False) for part in self.parts)

    def fitted(self, ids: Ids) -> Self:
        """With the weights that make some sentences likeliest."""
        return type(self)(self.parts, best_weights(chances_of(self.parts, ids, ids != START))[0])

    @property
    def size(self) -> int:
        return len(self.parts[0].ids)

    @property
    def counted_unknown(self) -> bool:
        return any(p.predictor.counted_unknown for p in self.parts if p.shares is None)

    @property
    def order(self) -> int:
        return max(part.predictor.order for part in self.parts)

    @cached_property
    def step(self) -> Step:
        parts = [
            (part.predictor.step, part.ids.data, part.charges.data, part.shares is None, weight)
            for part, weight in zip(self.parts, self.weights, strict=True)
        ]

        def step(state: tuple[State, ...], token: int) -> tuple[float, int, State]:
            chance, longest, after = 0.0, 0, []
            for (advance, ids, charges, of_words, weight), own in zip(
                parts, state or self._empty, strict=True
            ):
                score, order, own = advance(own, ids[token])
                after.append(own)
                chance += weight * 10.0 ** (score + charges[token])
                if of_words and order > longest and not charges[token]:
                    longest = order
            return score_of(chance), longest, _joined(after)

        return step

    def after_token(self, state: State, token: int) -> State:
        return _joined(
            [p.predictor.after_token(own, int(p.ids[token])) for p, own in self._in(state)]
        )

    def follow(self, state: State, ids: Ids) -> State:
        return _joined([part.predictor.follow(own, part.ids[ids]) for part, own in self._in(state)])

    def memory(self, state: State) -> int:
        return max(part.predictor.memory(own) for part, own in self._in(state))

    def distribution(self, state: State) -> Singles:
        with np.errstate(divide="ignore"):
            return (np.log(self.chances(state)) * LOG10_E).astype(np.float32)

    def chances(self, state: State) -> Array:
        total = np.zeros(self.size)
        for (part, own), weight in zip(self._in(state), self.weights, strict=True):
            _add(weight, part.predictor.chances(own), *part.spreading, total)
        return total

    def top(self, state: State, k: int) -> Ranking:
        chances = self.chances(state)
        ids = best_of(chances, k)
        ids = ids[chances[ids] > 0]
        return ids.tolist(), np.log10(chances[ids]).tolist()

    def ceiling(self, state: State) -> float:
        pairs = zip(self._in(state), self.weights, strict=True)
        chance = sum(weight * chance_of(part.ceiling(own)) for (part, own), weight in pairs)
        return score_of(chance)

    def prepare(self, states: list[State]) -> None:
        for number, part in enumerate(self.parts):
            part.predictor.prepare([(self.checked(s) or self._empty)[number] for s in states])

    def score(self, ids: Ids, bos: bool = True) -> tuple[Singles, Octets]:
        return self._mixed(ids, *zip(*(part.score(ids, bos) for part in self.parts), strict=True))

    @cached_property
    def reader(self) -> Reader:
        """A network uses its own memory, so then each part reads for itself."""
        if not self.remembers:
            return super().reader
        return _MixtureReader(
            [replace(p, predictor=p.predictor.reader) for p in self.parts], self.weights
        )

    def _mixed(
        self, ids: Ids, scores: Sequence[Singles], orders: Sequence[Octets]
    ) -> tuple[Singles, Octets]:
        mixed = log10_of_sum(scores, self.weights)
        mixed[ids == START] = 0
        return mixed, np.maximum.reduce(orders)

    def describe(self) -> Tree:
        facts = [part.predictor.describe() for part in self.parts]
        sizes = zip_longest(*(fact.get("ngrams", ()) for fact in facts), fillvalue=0)
        names = list(map(_name, self.parts, facts))
        return {
            "order": self.order,
            "ngrams": list(map(sum, sizes)),
            "parts": names,
            "weights": self.weights,
        }

    def tree(self) -> Tree:
        parts = [
            {
                "kind": p.predictor.kind,
                "predictor": p.predictor.tree(),
                "ids": p.ids,
                "shares": p.shares,
            }
            for p in self.parts
        ]
        return {"parts": parts, "weights": self.weights}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        parts = [Part(predictor_from_tree(p), p["ids"], p["shares"]) for p in tree["parts"]]
        return cls(parts, tree["weights"])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.parts, self.weights)

    def _in(self, state: State) -> Iterator[tuple[Part, State]]:
        return zip(self.parts, self.checked(state) or self._empty, strict=True)


class _MixtureReader(MixturePredictor, Reader):
    def start(self, bos: bool = True) -> State:
        return tuple(part.predictor.start(bos) for part in self.parts)

    def read(self, ids: Ids, bos: bool = True) -> tuple[Singles, Octets, Self]:
        scores, orders, parts = zip(*(part.read(ids, bos) for part in self.parts), strict=True)
        reader = copy(self)
        reader.parts = list(parts)
        return *self._mixed(ids, scores, orders), reader


class ClassPredictor(MixturePredictor):
    """A word n-gram model and n-gram models of its words' classes."""

    kind = "class"


class EnsemblePredictor(MixturePredictor):
    """The same, and models whose contexts back off from a word to its class."""

    kind = "ensemble"


def chances_of(parts: Sequence[Part], ids: Ids, counted: np.typing.NDArray[np.bool_]) -> Doubles:
    """By part and by counted token, in proportion to its probability."""
    scores = np.array([part.score(ids, True)[0] for part in parts])[:, counted]
    scores = scores[:, scores.max(axis=0) > -np.inf]
    return exp10(scores - scores.max(axis=0)).astype(np.float64)


def best_weights(chances: Doubles, rounds: int = _MOST_ROUNDS) -> tuple[list[float], float]:
    """By expectation-maximisation; and the mean natural logarithm of the chances so mixed."""
    weights, tokens = np.full(len(chances), 1 / len(chances)), chances.shape[1]
    for _ in range(rounds if tokens else 0):
        shares = np.maximum(weights * (chances @ (1 / (weights @ chances))) / tokens, _LEAST_WEIGHT)
        weights, change = shares / shares.sum(), np.abs(shares / shares.sum() - weights).max()
        if change < _TOLERANCE:
            break
    return weights.tolist(), float(np.log(weights @ chances).sum() / max(tokens, 1))


def _name(part: Part, facts: Tree) -> str:
    if part.shares is not None:
        return f"class-{part.predictor.size - 3}"
    return f"factored-{facts['classes']}" if "classes" in facts else part.predictor.kind


def _joined(states: list[State]) -> State:
    return tuple(states) if any(states) else ()


@kernel
def _add(weight: float, own: Doubles, ids: Ids, shares: Singles, total: Doubles) -> None:
    for word in range(len(total)):
        total[word] += weight * raw(own)[ids[word]] * shares[word]
