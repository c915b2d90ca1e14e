"""A grammar's prefix probabilities, as a predictor. A state is the ids that it has read."""

import math
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from tallygram.base.arrays import LOG10_E, Doubles, Ids, Indices, Octets, Singles
from tallygram.predictors.grammar.chart import MAX_TOKENS, Chart, require_short
from tallygram.predictors.grammar.derivation import BestParser
from tallygram.predictors.grammar.fragments import of_fragments
from tallygram.predictors.grammar.rules import Rules
from tallygram.predictors.grammar.tables import Layout
from tallygram.predictors.predictor import Predictor, Ranking, State, Step, best_of
from tallygram.storage.container import Tree
from tallygram.tokenizers.lookup import END, START, UNKNOWN

_ID_BYTES = 4
_OPENING, _LOST = (np.uint32(marker).tobytes() for marker in (START, UNKNOWN))


class GrammarPredictor(Predictor):
    """After a token that the grammar does not allow, nothing is possible."""

    kind = "grammar"

    def __init__(self, rules: Rules) -> None:
        self.rules = rules

    @property
    def size(self) -> int:
        return self.rules.tokens

    @property
    def order(self) -> int:
        return 0  # it matches no n-grams

    @cached_property
    def parser(self) -> BestParser:
        return BestParser(self.rules)

    @cached_property
    def step(self) -> Step:
        def step(state: bytes, token: int) -> tuple[float, int, State]:
            if token == START:
                return 0.0, 0, _OPENING
            state += np.uint32(token).tobytes()
            score = self._last_score(state)
            return score, 0, self._after(state, score > -math.inf and token != END)

        return step

    def checked(self, state: State) -> Any:
        whole = isinstance(state, bytes) and len(state) % _ID_BYTES == 0
        return super().checked(state if whole else repr(state))

    def follow(self, state: State, ids: Ids) -> State:
        self._admit(len(ids))
        return super().follow(state, ids)

    def memory(self, state: State) -> int:
        return len(self.checked(state)) // _ID_BYTES

    def distribution(self, state: State) -> Singles:
        scores = np.full(self.size, -np.inf, np.float32)
        tokens, possible = self._successors(state)
        scores[tokens] = possible
        return scores

    def top(self, state: State, k: int) -> Ranking:
        tokens, scores = self._successors(state)
        chosen = best_of(scores.astype(np.float32), k)
        return tokens[chosen].tolist(), scores[chosen].tolist()

    def score(self, ids: Ids, bos: bool = True) -> tuple[Singles, Octets]:
        return self._scores(ids, bos).astype(np.float32), np.zeros(len(ids), np.uint8)

    def total(self, ids: Ids, bos: bool = True) -> float:
        return float(self._scores(ids, bos).sum())

    def as_part(self) -> Predictor:
        return _Recovering(self.rules)

    def describe(self) -> Tree:
        named = sum(map(bool, self.rules.labels))
        return {"order": self.order, "ngrams": [], "rules": named, "vocabulary": self.size}

    def tree(self) -> Tree:
        return self.rules.tree()

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(Rules.from_tree(tree))

    @cached_property
    def _sentences(self) -> Chart:
        return Chart(Layout(self.rules, best=False))

    @cached_property
    def _fragments(self) -> Chart:
        return Chart(Layout(of_fragments(self.rules), best=False))

    def _admit(self, tokens: int) -> None:
        require_short(tokens)

    def _after(self, state: bytes, goes_on: bool) -> bytes:
        return state if goes_on else _LOST

    def _read(self, state: bytes) -> tuple[Chart, Doubles]:
        """The chart of a state, and its log prefix probabilities."""
        opened = state.startswith(_OPENING)
        chart = self._sentences if opened else self._fragments
        ids = np.frombuffer(state, np.uint32)[opened:]
        require_short(len(ids) - (len(ids) > 0 and ids[-1] == END))
        return chart, chart.read(ids)

    def _last_score(self, state: bytes) -> float:
        if _LOST in (state[:_ID_BYTES], state[-_ID_BYTES:]):
            return -math.inf
        before, after = self._read(state)[1][-2:].tolist()
        return after if after == -math.inf else min(after - before, 0) * LOG10_E

    def _successors(self, state: State) -> tuple[Indices, Doubles]:
        if state == _LOST:
            return np.zeros(0, np.int64), np.zeros(0)
        chart, prefixes = self._read(self.checked(state))
        return chart.successors(len(prefixes) - 1)

    def _scores(self, ids: Ids, bos: bool) -> Doubles:
        scores = np.zeros(len(ids))
        for start, end in pairwise([*np.flatnonzero(ids == START).tolist(), len(ids)]):
            scores[start + 1 : end] = self._sentence(_OPENING * bos, ids[start + 1 : end])
        return scores

    def _sentence(self, state: bytes, ids: Ids) -> Doubles:
        prefixes = self._read(state + ids.tobytes())[1]
        scores = prefixes[1:] - np.maximum(prefixes[:-1], np.finfo(float).min)
        return np.minimum(scores, 0) * LOG10_E


class _Recovering(GrammarPredictor):
    """A mixture goes on where the grammar cannot, and its parts must still sum to 1.

    So this one starts again, from the last token as a fragment, or else from no context.
    """

    def as_part(self) -> Predictor:
        return self

    def _admit(self, tokens: int) -> None:
        """A sentence may have any length, since the context is cut at the limit."""

    def _after(self, state: bytes, goes_on: bool) -> bytes:
        if goes_on and len(state) < _ID_BYTES * MAX_TOKENS:
            return state
        last = state[-_ID_BYTES:]
        return (
            last if last != np.uint32(END).tobytes() and self._last_score(last) > -np.inf else b""
        )

    def _sentence(self, state: State, ids: Ids) -> Doubles:
        scores = np.empty(len(ids))
        for at, token in enumerate(ids.tolist()):
            scores[at], _, state = self.step(state, token)
        return scores
