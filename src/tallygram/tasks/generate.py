"""Writes a sentence a token at a time, by sampling or by beam search."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tallygram.predictors.predictor import Predictor, State
from tallygram.tasks.sampling import Choice, Sampling
from tallygram.tasks.writing import Writer
from tallygram.tokenizers.lookup import END


class Step(NamedTuple):
    """One token of a generation: the text that it depended on, and its probability there."""

    context: str
    probability: float
    token: str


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

    def sample(self, max_tokens: int, random: np.random.Generator) -> list[int]:
        ids: list[int] = []
        draft, whole = self._start, 0
        while len(ids) < max_tokens and ids[-1:] != [END]:
            if (token := self._choice(draft).draw(random)) is None:
                break
            ids.append(token)
            draft = self._after(draft._replace(ids=()), token, 0.0)
            whole = whole if draft.pending else len(ids)
        return ids[:whole]

    def search(self, max_tokens: int, width: int) -> list[int]:
        """The likeliest continuation that a beam of this width finds."""
        beam = [self._start]
        for _ in range(max_tokens):
            if beam[0].ids[-1:] == (END,):
                break
            steps = [step for draft in beam for step in self._successors(draft, width)]
            steps.sort(key=lambda step: -step[0])
            beam = [
                draft if token is None else self._after(draft, token, score)
                for score, draft, token in steps[:width]
            ] or beam
        return list(beam[0].ids[: beam[0].whole])

    def text(self, ids: list[int]) -> str:
        return self._writer.continued(self._text, self._typed, self._typed, ids)

    def steps(self, ids: list[int]) -> Iterator[Step]:
        state, history = self._start.state, self._typed + self._tokenizer.surfaces(ids)
        for at, token in enumerate(ids, len(self._typed)):
            first = at - self._predictor.memory(state)
            context = self._tokenizer.join(history[max(first, 0) : at])
            score, state = self._predictor.advance(state, token)
            shown = f"<s> {context}".removesuffix(" ") if first < 0 else context
            yield Step(shown, 10**score, self._tokenizer.tokens([token])[0])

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
        state = self._predictor.advance(draft.state, token)[1]
        used = draft.used | {token} if self._penalised else draft.used
        return _Draft(score, ids, state, used, pending, draft.whole if pending else len(ids))
