"""The likeliest continuations of a text, by a best-first search over sequences of tokens."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, takewhile
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tallygram.base.arrays import Ids, Singles, exp10
from tallygram.predictors.ngram import NgramPredictor
from tallygram.predictors.predictor import Predictor, Ranking, State, best_of
from tallygram.tasks.shortcut import Shortcut
from tallygram.tasks.writing import Writer, lasting
from tallygram.tokenizers.lookup import END
from tallygram.tokenizers.tabular import TabularTokenizer
from tallygram.tokenizers.tokenizer import Opening

_BUDGET = 30_000  # prefixes that one search may extend, shared evenly among their lengths
_FIRST_LOOK = 4
_CHARACTER_BYTES = 4
_SHORTCUTS: WeakKeyDictionary[Writer, Shortcut] = WeakKeyDictionary()  # a writer is one model's


class Completion(NamedTuple):
    text: str
    probability: float


class _Path(NamedTuple):
    score: float
    ids: tuple[int, ...]
    state: State
    pending: bytes
    opening: int = 0  # which way of reading the typed text it goes on from


_Root = tuple[
    _Path, Callable[[int], Ranking] | None
]  # with a ranking if its first token is limited


def complete(
    writer: Writer, predictor: Predictor, text: str, k: int, max_tokens: int, whole: bool, bos: bool
) -> list[Completion]:
    if not whole and (quick := complete_at_once(writer, predictor, text, k, max_tokens, bos)):
        return quick
    tokenizer, line, start = writer.tokenizer, text.rpartition("\n")[2], predictor.start(bos)
    typed, openings = tokenizer.prompt_surfaces(line), tokenizer.openings(line)
    roots, kept = _roots(predictor, start, openings), [opening.surfaces for opening in openings]
    if not roots:
        state = predictor.follow(start, tokenizer.prompt_ids(line))
        roots, kept = [(_Path(0.0, (), state, b""), None)], [typed]

    found: list[tuple[Completion, _Path]] = []
    for path in _Search(predictor, writer, k, max_tokens, whole).run(roots):
        [spelled] = writer.continued(text, typed, [kept[path.opening] + writer.surfaces(path.ids)])
        new = Completion(spelled, 10**path.score)
        if not any(_repeats(new.text, path, old.text, other) for old, other in found):
            found.append((new, path))
        if len(found) == k:
            break
    return [completion for completion, _ in found]


def complete_at_once(
    writer: Writer, predictor: Predictor, text: str, k: int, max_tokens: int, bos: bool
) -> list[Completion] | None:
    """The same by the shortcut, or None if that does not find k different texts."""
    tokenizer = writer.tokenizer
    if type(predictor) is not NgramPredictor or type(tokenizer) is not TabularTokenizer:
        return None
    if not tokenizer.writes_any_token:
        return None
    if (shortcut := _SHORTCUTS.get(writer)) is None:
        shortcut = _SHORTCUTS[writer] = Shortcut(tokenizer, predictor)
    if not (result := shortcut(text.rpartition("\n")[2], k, max_tokens, bos)):
        return None
    typed, reopened, rows = result
    kept = lasting(typed[:-1] if reopened else typed)
    endings = [kept + writer.surfaces(row[1 : 1 + max_tokens]) for row in rows]
    texts = writer.continued(text, kept + typed[-1:] * reopened, endings)
    if len(set(texts)) < k:
        return None
    return [Completion(text, 10 ** row[0]) for text, row in zip(texts, rows, strict=True)]


def _repeats(text: str, path: _Path, other_text: str, other: _Path) -> bool:
    """Other tokens can spell the same text; from another opening, a mere fragment of it too."""
    if len(text) > len(other_text):
        text, path, other_text, other = other_text, other, text, path
    fragment = path.opening != other.opening and path.ids[-1] != END
    return other_text.startswith(text) if fragment else text == other_text


def _roots(predictor: Predictor, start: State, openings: list[Opening]) -> list[_Root]:
    """Scored given that one of the openings is so. Empty if none can be."""
    columns = zip(*(opening.ids.tolist() for opening in openings), strict=False)
    shared = sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))
    start = predictor.follow(start, openings[0].ids[:shared]) if openings else start
    roots, masses = [], [-np.inf]
    for i, (ids, _, among) in enumerate(openings):
        state, before = start, 0.0
        for token in ids[shared:].tolist():
            score, state = predictor.advance(state, token)
            before += score
        scores = predictor.distribution(state)[among]
        if len(among) and before + (best := float(scores.max())) > -np.inf:
            masses.append(before + best + np.log10(exp10(scores - best).sum(dtype=np.float64)))
            roots.append((_Path(before, (), state, b"", i), partial(_top_among, among, scores)))
    total = float(np.logaddexp.reduce(np.multiply(masses, np.log(10))) / np.log(10))
    return [(path._replace(score=path.score - total), top) for path, top in roots]


def _top_among(among: Ids, scores: Singles, k: int) -> Ranking:
    chosen = best_of(scores, k)
    return among[chosen].tolist(), scores[chosen].tolist()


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

    def run(self, roots: list[_Root]) -> Iterator[_Path]:
        """The finished paths."""
        for root, first in roots:
            if first is None:
                self._extend(root)
            else:
                self._offer(root, _in_order(first))
        while self._queue:
            cost, _, path, token, siblings = heapq.heappop(self._queue)
            ids, pending = (*path.ids, token), self._writer.after(path.pending, token)
            full = len(ids) >= self._max_tokens and not self._whole
            if token == END or (full and pending == b""):
                yield path._replace(score=-cost, ids=ids)
            elif self._extended[len(ids)] >= self._width:
                continue
            elif pending is not None and len(ids) < self._max_tokens + _CHARACTER_BYTES:
                state = self._predictor.advance(path.state, token)[1]
                self._extend(_Path(-cost, ids, state, pending, path.opening))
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
