"""Chooses the next token: the model's distribution, reshaped by the sampling options."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tallygram.base.arrays import Array, Indices, Singles, chance_of, exp10
from tallygram.base.errors import require
from tallygram.predictors.predictor import Predictor, State, best_of

_BLOCK = 512
_QUICK_DRAWS = 8


@dataclass(frozen=True)
class Sampling:
    """Applied in this order: penalty, temperature, top-k, top-p, min-p."""

    repetition_penalty: float = 1.0  # multiplies the log probability of a token already used
    temperature: float = 1.0  # 0 is greedy
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None  # a share of the best token's probability

    def __post_init__(self) -> None:
        require(1 <= self.repetition_penalty < np.inf, "repetition_penalty must be 1 or more")
        require(0 <= self.temperature < np.inf, "temperature must be 0 or more")
        require(self.top_k is None or self.top_k >= 1, "top_k must be at least 1")
        require(self.top_p is None or 0 < self.top_p <= 1, "top_p must be above 0 and at most 1")
        require(self.min_p is None or 0 <= self.min_p <= 1, "min_p must be from 0 to 1")

    @property
    def power(self) -> float:
        return 1 / max(self.temperature, 1e-30)


@dataclass(frozen=True)
class Choice:
    """The choice of one token."""

    predictor: Predictor
    sampling: Sampling
    state: State
    banned: Indices  # ascending, and never empty
    used: frozenset[int]  # the tokens that the penalty applies to

    def best(self, k: int) -> tuple[Indices, Singles]:
        """The k best that are allowed, and their scores after the penalty."""
        asked = k + 2
        while True:
            ids, scores = map(np.array, self.predictor.top(self.state, asked + len(self.used)))
            allowed = self.banned.take(self.banned.searchsorted(ids), mode="clip") != ids
            if allowed.sum() >= k + len(self.used) or len(ids) < asked + len(self.used):
                break
            asked *= 8
        ids, scores = ids[allowed].astype(np.int64), scores[allowed].astype(np.float32)
        if self.used:
            scores[np.isin(ids, list(self.used))] *= self.sampling.repetition_penalty
        best = np.argsort(-scores, kind="stable")[:k]
        return ids[best], scores[best]

    def draw(self, random: np.random.Generator) -> int | None:
        """None if no token is possible."""
        for _ in range(0 if self._top_k or self.sampling.top_p else _QUICK_DRAWS):
            token = self.predictor.draw(
                self.state, self.sampling.power, int(random.integers(1 << 63))
            )
            if token is None:
                break
            if token not in self.banned and self._stands(token, random):
                return token
        ids, weights = self._weights()
        if not len(weights):
            return None
        chosen = _pick(weights, random)
        return chosen if ids is None else int(ids[chosen])

    def likeliest(self, k: int) -> tuple[list[int], list[float]]:
        """The k tokens that `draw` gives most often, and how often."""
        ids, weights = self._weights()
        best = best_of(weights, k)
        best = best[weights[best] > 0]
        chances = weights[best] / weights.sum(dtype=np.float64)
        return (best if ids is None else ids[best]).tolist(), chances.tolist()

    def _stands(self, token: int, random: np.random.Generator) -> bool:
        """Turns down some draws from the model, so that the rest follow the penalty and min-p."""
        if token not in self.used and not self.sampling.min_p:
            return True
        own, power = self.predictor.advance(self.state, token)[0], self.sampling.power
        score = own * self.sampling.repetition_penalty if token in self.used else own
        if (least := self.sampling.min_p) and chance_of((score - self._peak) * power) < least:
            return False
        return random.random() < chance_of((score - own) * power)

    @cached_property
    def _peak(self) -> float:
        return float(self.best(1)[1][0])

    @property
    def _top_k(self) -> int | None:
        return 1 if self.sampling.temperature == 0 else self.sampling.top_k

    def _weights(self) -> tuple[Indices | None, Singles]:
        """The tokens that may be drawn, or None for all, and their chances up to a factor."""
        ids, scores = self.best(self._top_k) if self._top_k else (None, self._all())
        if not len(scores) or not np.isfinite(best := scores.max()):
            return None, scores[:0]
        scores -= best
        with np.errstate(over="ignore"):
            weights = exp10(scores * np.float32(self.sampling.power))
        if self.sampling.top_p not in (None, 1):
            nucleus = _nucleus(weights, self.sampling.top_p)
            ids, weights = nucleus if ids is None else ids[nucleus], weights[nucleus]
        if self.sampling.min_p:
            weights *= weights >= self.sampling.min_p
        return ids, weights

    def _all(self) -> Singles:
        scores = self.predictor.distribution(self.state)
        scores[self.banned] = -np.inf
        scores[list(self.used)] *= self.sampling.repetition_penalty
        return scores


def _nucleus(weights: Singles, share: float) -> Indices:
    """The fewest indices that have this share of the weight, the lower among equals."""
    wanted = share * float(weights.sum())
    for floor in (1e-3, 1e-4, 1e-5, 0):  # the best weighs 1
        heavy = np.flatnonzero(weights > floor)
        if (own := weights[heavy]).sum() > 1.0001 * wanted:
            break
    ranked = np.sort(own)[::-1]
    size = min(int(np.searchsorted(np.cumsum(ranked, dtype=np.float64), wanted)) + 1, len(own))
    kept = own > ranked[size - 1]
    kept[np.flatnonzero(own == ranked[size - 1])[: size - np.count_nonzero(kept)]] = True
    return heavy[kept]


def _pick(weights: Array, random: np.random.Generator) -> int:
    """An index, in proportion to its weight. Of many weights, a block is picked first."""
    if len(weights) > _BLOCK:
        first = _BLOCK * _pick(np.add.reduceat(weights, np.arange(0, len(weights), _BLOCK)), random)
        return first + _pick(weights[first : first + _BLOCK], random)
    sums = np.cumsum(weights, dtype=np.float64)
    return int(np.searchsorted(sums, random.random() * sums[-1], "right"))
