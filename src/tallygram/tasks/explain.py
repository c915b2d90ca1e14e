"""A text's score, token by token."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from tallygram.base.arrays import Ids, chance_of
from tallygram.base.errors import require
from tallygram.base.options import PREDICTIONS
from tallygram.predictors.predictor import Predictor
from tallygram.tasks.shading import Run, as_html, as_rich, runs_of
from tallygram.tokenizers.lookup import END, START, UNKNOWN
from tallygram.tokenizers.tokenizer import Tokenizer

if TYPE_CHECKING:
    from rich.text import Text

Ranked = list[tuple[str, float]]  # tokens and their probabilities, best first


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


class Explanation(list[TokenScore]):
    """The rows, which a notebook and `rich.print` show as the text, shaded by surprise."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.ngrams: list[list[str]] = []  # for each row, the n-gram that matched
        self.likelier: list[Ranked] = []  # and those of the k best tokens that beat it

    def runs(self) -> list[Run]:
        """The whole text, in stretches of one shade."""
        return runs_of(self.text, [row.span for row in self], [row.score for row in self])

    def __rich__(self) -> "Text":
        return as_rich(self.runs())

    def _repr_html_(self) -> str:
        return as_html(self.runs(), list(map(_note, self, self.ngrams, self.likelier)))


def explain(
    tokenizer: Tokenizer, predictor: Predictor, text: str, bos: bool, eos: bool, k: int = 0
) -> Explanation:
    require(k >= 0, "k must be 0 or more")
    ids, pieces = tokenizer.sentence_ids(text, eos), iter(tokenizer.located(text))
    firsts, lasts = ([*ends.tolist(), len(text)] for ends in tokenizer.normalizer.origins(text))
    scores, orders = predictor.score(ids, bos)
    rows, last, line = Explanation(text), 0, []
    opened = None  # where the sentence began, until it goes wrong
    columns = zip(ids.tolist(), scores.tolist(), orders.tolist(), strict=True)
    for at, (token, score, order) in enumerate(columns):
        if token == START:
            line, opened = ["<s>"] * bos, at + 1
            continue
        if token == END:
            rows.append(TokenScore("</s>", (last, last), score, order, False))
        else:
            spelled, start, end = next(pieces)
            first, last = firsts[start], lasts[end - 1] if end > start else firsts[start]
            rows.append(TokenScore(spelled, (first, last), score, order, token == UNKNOWN))
        if score == -math.inf and opened:
            state, opened = predictor.follow(predictor.start(bos), ids[opened:at]), None
            rows[-1] = row = _Impossible(*rows[-1])
            row._expected = tokenizer.tokens(predictor.top(state, PREDICTIONS)[0])
        line.append("<unk>" if token == UNKNOWN else rows[-1].token)
        rows.ngrams.append(line[-order:] if order else [])
    rows.likelier += _likelier(tokenizer, predictor, ids, bos, k) if k else ([] for _ in rows)
    return rows


def _likelier(
    tokenizer: Tokenizer, predictor: Predictor, ids: Ids, bos: bool, k: int
) -> Iterator[Ranked]:
    opened = 0
    for at, token in enumerate(ids.tolist()):
        if token == START:
            predictor, opened = predictor.after(ids[opened:at], bos), at
            state = predictor.start(bos)
            continue
        best, scores = predictor.top(state, k)
        own = scores[best.index(token)] if token in best else -math.inf
        ranked = zip(tokenizer.tokens(best), scores, strict=True)
        yield [(other, chance_of(score)) for other, score in ranked if score > own]
        state = predictor.after_token(state, token)


def _note(row: TokenScore, ngram: list[str], likelier: Ranked) -> str:
    lines = [f"{row.token}{' (unknown)' * row.unknown}: p = {chance_of(row.score):.3g}"]
    lines += [f"matched {' '.join(ngram)}"] * bool(ngram)
    return "\n".join([*lines, *(f"likelier: {other} {p:.3g}" for other, p in likelier)])
