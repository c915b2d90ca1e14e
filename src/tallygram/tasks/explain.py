"""A text's score, token by token."""

import math
from typing import Any, NamedTuple

from tallygram.base.options import PREDICTIONS
from tallygram.predictors.predictor import Predictor
from tallygram.tokenizers.lookup import END, START, UNKNOWN
from tallygram.tokenizers.tokenizer import Tokenizer


class TokenScore(NamedTuple):
    token: str
    span: tuple[int, int]  # characters of the text as it was given; empty for </s>
    score: float
    order: int  # the length of the n-gram that matched
    unknown: bool

    @property
    def expected(self) -> list[str]:
        """At a sentence's first impossible token, the likeliest of those that were possible."""
        return getattr(self, "_expected", [])


class _Impossible(TokenScore):
    _expected: list[str]

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | {"expected": self.expected}

    def __repr__(self) -> str:
        return f"{repr(TokenScore(*self))[:-1]}, expected={self.expected})"


def explain(
    tokenizer: Tokenizer, predictor: Predictor, text: str, bos: bool, eos: bool
) -> list[TokenScore]:
    ids, pieces = tokenizer.sentence_ids(text, eos), iter(tokenizer.located(text))
    firsts, lasts = ([*ends.tolist(), len(text)] for ends in tokenizer.normalizer.origins(text))
    scores, orders = predictor.score(ids, bos)
    rows: list[TokenScore] = []
    last, opened = 0, None  # where the sentence began, until it goes wrong
    columns = zip(ids.tolist(), scores.tolist(), orders.tolist(), strict=True)
    for at, (token, score, order) in enumerate(columns):
        if token == START:
            opened = at + 1
        elif token == END:
            rows.append(TokenScore("</s>", (last, last), score, order, False))
        else:
            spelled, start, end = next(pieces)
            first, last = firsts[start], lasts[end - 1] if end > start else firsts[start]
            rows.append(TokenScore(spelled, (first, last), score, order, token == UNKNOWN))
        if score == -math.inf and opened:
            state, opened = predictor.follow(predictor.start(bos), ids[opened:at]), None
            rows[-1] = row = _Impossible(*rows[-1])
            row._expected = tokenizer.tokens(predictor.top(state, PREDICTIONS)[0])
    return rows
