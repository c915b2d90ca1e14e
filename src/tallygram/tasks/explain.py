"""A text's score, token by token."""

from typing import NamedTuple

from tallygram.predictors.predictor import Predictor
from tallygram.tokenizers.lookup import END, START, UNKNOWN
from tallygram.tokenizers.tokenizer import Tokenizer


class TokenScore(NamedTuple):
    token: str
    span: tuple[int, int]  # characters of the text as it was given; empty for </s>
    score: float
    order: int  # the length of the n-gram that matched
    unknown: bool


def explain(
    tokenizer: Tokenizer, predictor: Predictor, text: str, bos: bool, eos: bool
) -> list[TokenScore]:
    ids, pieces = tokenizer.sentence_ids(text, eos), iter(tokenizer.located(text))
    firsts, lasts = ([*ends.tolist(), len(text)] for ends in tokenizer.normalizer.origins(text))
    scores, orders = predictor.score(ids, bos)
    rows, last = [], 0
    for token, score, order in zip(ids.tolist(), scores.tolist(), orders.tolist(), strict=True):
        if token == END:
            rows.append(TokenScore("</s>", (last, last), score, order, False))
        elif token != START:
            spelled, start, end = next(pieces)
            first, last = firsts[start], lasts[end - 1] if end > start else firsts[start]
            rows.append(TokenScore(spelled, (first, last), score, order, token == UNKNOWN))
    return rows
