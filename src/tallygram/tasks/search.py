"""A best-first search over sequences of tokens."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from tallygram.predictors.ngram import NgramPredictor
from tallygram.predictors.predictor import Predictor, Ranking, State
from tallygram.tasks.writing import Writer
from tallygram.tokenizers.lookup import END

_BUDGET = 30_000  # prefixes that one search may extend, shared evenly among their lengths
_DENSE_BUDGET = 6_000  # for a kind that ranks by scoring every token
_DENSE_WIDTH, _DENSE_SCORES = 600, 20_000_000  # and its limits at one length
_FIRST_LOOK, _DENSE_LOOK = 4, 32
_CHARACTER_BYTES = 4
_SLACK = 1e-5  # more than a ceiling loses to rounding


class Path(NamedTuple):
    score: float
    ids: tuple[int, ...]
    state: State
    pending: bytes
    opening: int = 0  # which way of reading the typed text it goes on from


Root = tuple[Path, Callable[[int], Ranking] | None]  # with a ranking if its first token is limited
_Successors = Iterator[tuple[int, float]]


class Search:
    """Adding a token never raises a score, so finished paths leave the queue best first.

    The queue holds, for each path that was extended, its sentence end and the best of its other
    successors that is still untried. Where ranking them is costly, a path first waits there under
    its ceiling. The result is exact unless a length uses up its width.
    """

    def __init__(
        self, predictor: Predictor, writer: Writer, k: int, max_tokens: int, whole: bool
    ) -> None:
        self._predictor, self._writer = predictor, writer
        self._k, self._max_tokens, self._whole = k, max_tokens, whole
        self._dense = not isinstance(predictor, NgramPredictor)
        narrow = min(_DENSE_BUDGET // max_tokens, _DENSE_WIDTH, _DENSE_SCORES // predictor.size)
        self._width = max(k, narrow if self._dense else _BUDGET // max_tokens)
        self._queue: list[tuple[float, int, Path, int, _Successors | None]] = []
        self._arrivals, self._due = count(), list[Path]()
        self._lengths, self._futures = Counter[int](), defaultdict[object, list[float]](list)

    def run(self, roots: list[Root]) -> Iterator[Path]:
        """The finished paths."""
        queue, due, batch = self._queue, self._due, self._predictor.batch
        for root, first in roots:
            if first is None:
                due.append(root)
            else:
                self._offer(root, _in_order(first, _DENSE_LOOK))
        while queue or due:
            if len(due) >= batch or not queue:
                self._extend()
                continue
            cost, _, path, token, siblings = entry = heapq.heappop(queue)
            if siblings is None:
                due.append(path)
                continue
            ids, pending = (*path.ids, token), self._writer.after(path.pending, token)
            full = len(ids) >= self._max_tokens and not self._whole
            if token == END or (full and pending == b""):
                if due:  # one of those may lead to a better end
                    heapq.heappush(queue, entry)
                    self._extend()
                    continue
                yield path._replace(score=-cost, ids=ids)
            elif self._lengths[len(ids)] >= self._width:
                continue
            elif pending is not None and len(ids) < self._max_tokens + _CHARACTER_BYTES:
                state = self._predictor.after_token(path.state, token)
                self._admit(Path(-cost, ids, state, pending, path.opening))
            self._offer(path, siblings)

    def _admit(self, path: Path) -> None:
        """Unless k better paths have the same continuations."""
        rivals = self._futures[len(path.ids), path.state, path.pending]
        if len(rivals) >= self._k and min(rivals[: self._k]) >= path.score:
            return
        rivals.append(path.score)
        self._lengths[len(path.ids)] += 1
        if self._dense and (ceiling := self._predictor.ceiling(path.state) + _SLACK) < 0:
            entry = -(path.score + ceiling), next(self._arrivals), path, END, None
            heapq.heappush(self._queue, entry)
        else:
            self._due.append(path)

    def _extend(self) -> None:
        predictor, look = self._predictor, _DENSE_LOOK if self._dense else _FIRST_LOOK
        if len(self._due) > 1:
            predictor.prepare([path.state for path in self._due])
        for path in self._due:
            if not path.pending and (score := predictor.advance(path.state, END)[0]) > -np.inf:
                self._offer(path, iter([(END, score)]))
            if len(path.ids) < self._max_tokens or path.pending:
                self._offer(path, _in_order(partial(predictor.top, path.state), look))
        self._due.clear()

    def _offer(self, path: Path, successors: _Successors) -> None:
        for token, score in successors:
            entry = -(path.score + score), next(self._arrivals), path, token, successors
            heapq.heappush(self._queue, entry)
            return


def _in_order(top: Callable[[int], Ranking], asked: int) -> _Successors:
    """All the tokens but </s>, best first. More are ranked only when more are wanted."""
    given = 0
    while True:
        ids, scores = top(asked)
        for successor in zip(ids[given:], scores[given:], strict=True):
            if successor[0] != END:
                yield successor
        if len(ids) < asked:
            return
        given, asked = asked, 4 * asked
