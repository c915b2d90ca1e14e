"""Writes a sentence a token at a time, by sampling or by beam search."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from tallygram.base.arrays import chance_of
from tallygram.base.errors import require
from tallygram.predictors.predictor import Predictor, State
from tallygram.tasks.sampling import Choice, Sampling
from tallygram.tasks.writing import Writer, lasting
from tallygram.tokenizers.lookup import END

Seed: TypeAlias = "int | np.random.Generator | None"  # in quotes, as NumPy loads `random` late


class Step(NamedTuple):
    """One token of a generation: the text that it depended on, and its probability there."""

    context: str
    probability: float
    token: str


class Piece(NamedTuple):
    """What one step adds to the text, which is nothing until a character is whole."""

    text: str
    step: Step | None  # None while a beam is still searching
    choices: list[tuple[str, float]]  # the likeliest tokens, and their chances of being drawn


class _Draft(NamedTuple):
    score: float
    ids: tuple[int, ...]
    state: State
    used: frozenset[int]
    pending: bytes = b""
    whole: int = 0  # how many of the ids spell whole characters


class Generation:
    """The continuation of one prompt."""

    def __init__(
        self, writer: Writer, predictor: Predictor, text: str, bos: bool, sampling: Sampling
    ) -> None:
        tokenizer, line = writer.tokenizer, text.rpartition("\n")[2]
        self._tokenizer, self._predictor, self._sampling = tokenizer, predictor, sampling
        self._writer, self._text = writer, text
        self._typed = tokenizer.prompt_surfaces(line)
        self._penalised = sampling.repetition_penalty > 1
        ids = tokenizer.prompt_ids(line)
        state = predictor.follow(predictor.start(bos), ids)
        self._start = _Draft(0.0, (), state, frozenset(ids.tolist() if self._penalised else ()))

    def write(
        self, max_tokens: int, seed: Seed, beam: int | None, trace: Callable[[Step], object] | None
    ) -> str:
        """The text and its continuation."""
        ids = [token for token in self._tokens(max_tokens, seed, beam) if token is not None]
        if trace:
            for piece in self._pieces(ids, 0):
                trace(cast(Step, piece.step))
        more = self._writer.surfaces(ids)
        return self._writer.continued(self._text, lasting(self._typed), [more])[0]

    def stream(self, max_tokens: int, seed: Seed, beam: int | None, k: int) -> Iterator[Piece]:
        """The same continuation as it is written, with k choices a step."""
        require(k >= 0, "k must be 0 or more")
        return self._pieces(self._tokens(max_tokens, seed, beam), k)

    def _tokens(self, max_tokens: int, seed: Seed, beam: int | None) -> Iterator[int | None]:
        require(max_tokens >= 0, "max_tokens must be 0 or more")
        require(not isinstance(seed, int) or seed >= 0, "seed must be 0 or more")
        if beam is None:
            return self._sample(max_tokens, np.random.default_rng(seed))
        require(beam >= 1, "beam must be at least 1")
        require(
            self._sampling == Sampling(self._sampling.repetition_penalty),
            "beam search does not sample, so it takes no temperature, top_k, top_p or min_p",
        )
        return self._search(max_tokens, beam)

    def _sample(self, max_tokens: int, random: np.random.Generator) -> Iterator[int]:
        """The tokens of a character are held back until it is whole."""
        draft = self._start
        for _ in range(max_tokens):
            if (token := self._choice(draft).draw(random)) is None:
                return
            draft = self._after(draft, token, 0.0)
            if not draft.pending:
                yield from draft.ids
                draft = draft._replace(ids=())
            if token == END:
                return

    def _search(self, max_tokens: int, width: int) -> Iterator[int | None]:
        """None after each round, then the likeliest continuation that the beam has found."""
        beam = [self._start]
        for _ in range(max_tokens):
            if beam[0].ids[-1:] == (END,):
                break
            self._predictor.prepare([draft.state for draft in beam])
            steps = [step for draft in beam for step in self._successors(draft, width)]
            steps.sort(key=lambda step: -step[0])
            beam = [
                draft if token is None else self._after(draft, token, score)
                for score, draft, token in steps[:width]
            ] or beam
            yield None
        yield from beam[0].ids[: beam[0].whole]

    def _pieces(self, tokens: Iterable[int | None], k: int) -> Iterator[Piece]:
        draft, history, join = self._start, list(self._typed), self._tokenizer.join
        before, text = lasting(history), self._text
        for token in tokens:
            if token is None:
                yield Piece("", None, [])
                continue
            ids, chances = self._choice(draft).likeliest(k) if k else ([], [])
            step = self._step(draft.state, history, token)
            history += self._tokenizer.surfaces([token])
            draft, added = self._after(draft, token, 0.0), ""
            if not draft.pending:
                more = self._writer.surfaces(draft.ids)
                if len(history) - len(draft.ids) == len(self._typed):  # it meets the typed text
                    added = self._writer.continued(text, before, [more])[0][len(text) :]
                else:
                    added = join(before + more)[len(join(before)) :]
                before, draft = lasting(before + more), draft._replace(ids=())
            yield Piece(added, step, list(zip(self._tokenizer.tokens(ids), chances, strict=True)))

    def _step(self, state: State, history: list[bytes], token: int) -> Step:
        first = len(history) - self._predictor.memory(state)
        context = self._tokenizer.join(history[max(first, 0) :])
        shown = f"<s> {context}".removesuffix(" ") if first < 0 else context
        score = self._predictor.advance(state, token)[0]
        return Step(shown, chance_of(score), self._tokenizer.tokens([token])[0])

    def _successors(self, draft: _Draft, k: int) -> list[tuple[float, _Draft, int | None]]:
        if draft.ids[-1:] == (END,):
            return [(draft.score, draft, None)]
        ids, scores = (column.tolist() for column in self._choice(draft).best(k))
        return [(draft.score + s, draft, token) for token, s in zip(ids, scores, strict=True)]

    def _choice(self, draft: _Draft) -> Choice:
        banned = self._writer.banned(draft.pending)
        return Choice(self._predictor, self._sampling, draft.state, banned, draft.used)

    def _after(self, draft: _Draft, token: int, score: float) -> _Draft:
        ids, pending = (*draft.ids, token), self._writer.after(draft.pending, token) or b""
        state = self._predictor.after_token(draft.state, token)
        used = draft.used | {token} if self._penalised else draft.used
        return _Draft(score, ids, state, used, pending, draft.whole if pending else len(ids))
