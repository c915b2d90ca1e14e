"""A text's score, token by token."""

from typing import NamedTuple

import numpy as np

from tallygram.predictors.predictor import Predictor
from tallygram.tokenizers.escapes import readable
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
    data, ids = tokenizer.normalizer.text(text), tokenizer.sentence_ids(text, eos)
    sentences = tokenizer.sentences(text.encode(), eos)
    firsts, lasts = tokenizer.normalizer.origins(text)
    starts, ends = sentences.spans.astype(np.int64).T
    pieces = iter(np.stack((starts, ends, firsts[starts], lasts[ends - 1]), axis=1).tolist())
    scores, orders = predictor.score(ids, bos)
    rows, last = [], 0
    for token, score, order in zip(ids.tolist(), scores.tolist(), orders.tolist(), strict=True):
        if token == END:
            rows.append(TokenScore("</s>", (last, last), score, order, False))
        elif token != START:
            start, end, first, last = next(pieces)
            spelled = readable(data[start:end])
            rows.append(TokenScore(spelled, (first, last), score, order, token == UNKNOWN))
    return rows
