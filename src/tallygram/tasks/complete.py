"""The likeliest continuations of a text, by a best-first search over sequences of tokens."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from tallygram.base.arrays import Ids
from tallygram.predictors.predictor import Predictor, Ranking, State, best_of
from tallygram.tasks.writing import Writer
from tallygram.tokenizers.lookup import END
from tallygram.tokenizers.tokenizer import Tokenizer

_BUDGET = 30_000  # prefixes that one search may extend, shared evenly among their lengths
_FIRST_LOOK = 4


class Completion(NamedTuple):
    text: str
    probability: float


class _Path(NamedTuple):
    score: float
    ids: tuple[int, ...]
    state: State
    pending: bytes


def complete(
    tokenizer: Tokenizer,
    predictor: Predictor,
    text: str,
    k: int,
    max_tokens: int,
    whole: bool,
    bos: bool,
) -> list[Completion]:
    writer, ids = Writer(tokenizer), tokenizer.prompt_ids(text)
    typed, unfinished = tokenizer.prompt_tokens(text)
    first: Callable[[int], Ranking] | None = None
    if unfinished:
        state = predictor.follow(predictor.start(bos), ids[:-1])
        first = _ranking_among(predictor, state, tokenizer.vocabulary.starting_with(typed[-1]))
    if first is None:
        state = predictor.follow(predictor.start(bos), ids)
    search = _Search(predictor, writer, k, max_tokens, whole)
    kept = len(typed) - (first is not None)
    return [
        Completion(writer.continued(text, typed, kept, path), 10**score)
        for score, path in islice(search.run(state, first), k)
    ]


def _ranking_among(
    predictor: Predictor, state: State, among: Ids
) -> Callable[[int], Ranking] | None:
    """Ranks some tokens, given that one of them comes next. None if none can."""
    scores = predictor.distribution(state)[among]
    if not len(among) or (best := scores.max()) == -np.inf:
        return None
    total = float(best + np.log10(np.power(10.0, scores - best, dtype=np.float64).sum()))

    def top(k: int) -> Ranking:
        chosen = best_of(scores, k)
        return among[chosen].tolist(), [score - total for score in scores[chosen].tolist()]

    return top


class _Search:
    """Adding a token never raises a score, so finished paths leave the queue best first.

    The queue holds, for each path that was extended, its sentence end and the best of its other
    successors that is still untried. The result is exact unless a length uses up its budget.
    """

    def __init__(
        self, predictor: Predictor, writer: Writer, k: int, max_tokens: int, whole: bool
    ) -> None:
        self._predictor, self._writer = predictor, writer
        self._k, self._max_tokens, self._whole = k, max_tokens, whole
        self._width = max(k, _BUDGET // max_tokens)
        self._queue: list[tuple[float, int, _Path, int, Iterator[tuple[int, float]]]] = []
        self._arrivals = count()
        self._extended: Counter[object] = Counter()

    def run(
        self, state: State, first: Callable[[int], Ranking] | None
    ) -> Iterator[tuple[float, tuple[int, ...]]]:
        """Finished paths and their scores. `first` limits and ranks the first token."""
        root = _Path(0.0, (), state, b"")
        if first is None:
            self._extend(root)
        else:
            self._offer(root, _in_order(first))
        while self._queue:
            cost, _, path, token, siblings = heapq.heappop(self._queue)
            ids, pending = (*path.ids, token), self._writer.after(path.pending, token)
            full = len(ids) >= self._max_tokens and not self._whole
            if token == END or (full and pending == b""):
                yield -cost, ids
            elif self._extended[len(ids)] >= self._width:
                continue
            elif pending is not None:
                state = self._predictor.advance(path.state, token)[1]
                self._extend(_Path(-cost, ids, state, pending))
            self._offer(path, siblings)

    def _extend(self, path: _Path) -> None:
        future = len(path.ids), path.state, path.pending
        if self._extended[future] == self._k:  # k better paths have the same continuations
            return
        self._extended[future] += 1
        self._extended[len(path.ids)] += 1
        if not path.pending and (score := self._predictor.advance(path.state, END)[0]) > -np.inf:
            self._offer(path, iter([(END, score)]))
        if len(path.ids) < self._max_tokens or path.pending:
            self._offer(path, _in_order(partial(self._predictor.top, path.state)))

    def _offer(self, path: _Path, successors: Iterator[tuple[int, float]]) -> None:
        for token, score in successors:
            entry = -(path.score + score), next(self._arrivals), path, token, successors
            heapq.heappush(self._queue, entry)
            return


def _in_order(top: Callable[[int], Ranking]) -> Iterator[tuple[int, float]]:
    """All the tokens but </s>, best first. More are ranked only when more are wanted."""
    given, asked = 0, _FIRST_LOOK
    while True:
        ids, scores = top(asked)
        for successor in zip(ids[given:], scores[given:], strict=True):
            if successor[0] != END:
                yield successor
        if len(ids) < asked:
            return
        given, asked = asked, 4 * asked
