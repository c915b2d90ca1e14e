"""Explanations as lines of text: the score, then a tab and `token score order` for each token."""

from functools import cache
from itertools import pairwise

import numpy as np

from tallygram.base.pieces import Pieces, formatted, rows_of
from tallygram.base.runs import run_sums
from tallygram.predictors.predictor import Predictor
from tallygram.tasks.explain import Explanation, explain
from tallygram.text.blocks import Block
from tallygram.tokenizers.lookup import START, UNKNOWN
from tallygram.tokenizers.tokenizer import Tokenizer

_SCALE, _HUGE = 10_000, 1e9


def line_of(rows: Explanation, tokenizer: Tokenizer) -> str:
    cells = [f"{sum(row.score for row in rows):.6f}"]
    for row in rows:
        token, _, score, order, unknown = row
        cells.append(f"{tokenizer.spelled(token)} {score:.4f} {'unknown' if unknown else order}")
        if score == -np.inf and row.expected:
            cells[-1] += f" expected: {' '.join(map(tokenizer.spelled, row.expected))}"
    return "\t".join(cells)


def lines_of(
    tokenizer: Tokenizer, predictor: Predictor, bos: bool, eos: bool, block: Block
) -> list[str]:
    """`line_of` for a block's texts together. Only odd ones are done singly."""
    documents = tokenizer.normalizer.documents(block)
    sentences, table = tokenizer.sentences(documents.data, eos), tokenizer.new_table()
    written = tokenizer.sentences(documents.data, eos, growing=table).ids
    words = tokenizer.with_vocabulary(table.vocabulary()).arpa_vocabulary()
    scores, orders = predictor.score(sentences.ids, bos)
    bounds, shown = sentences.offsets[documents.text_bounds], sentences.ids != START
    totals, scores, zeros = run_sums(scores, bounds), scores[shown], np.zeros(shown.sum(), int)
    scaled = np.rint(np.minimum(np.abs(scores, dtype=float), _HUGE) * _SCALE).astype(int)
    text, offsets = rows_of(
        (Pieces.of("\t"), zeros),
        (words.pieces, written[shown]),
        (Pieces.of([" ", " -"]), np.signbit(scores)),
        formatted(scaled // _SCALE, "{}."),
        (_fractions(), scaled % _SCALE),
        (_orders(), np.where(sentences.ids == UNKNOWN, 256, orders.astype(int))[shown]),
    )
    ends = offsets[bounds - np.searchsorted(np.flatnonzero(~shown), bounds)].tolist()
    lines = [
        f"{total:.6f}{text[start:end].decode()}"
        for total, (start, end) in zip(totals.tolist(), pairwise(ends), strict=True)
    ]
    odd = (np.abs(totals) > _HUGE / 2) | (np.diff(bounds) == 0)
    if b"s>" in block.data:  # a marker inside a line is shown as it was written
        odd |= run_sums((written == UNKNOWN).astype(np.float32), bounds) > 0
    if odd.any():
        singly = cache(
            lambda text: line_of(explain(tokenizer, predictor, text, bos, eos), tokenizer)
        )
        texts = list(block)
        for i in np.flatnonzero(odd).tolist():
            lines[i] = singly(texts[i])
    return lines


@cache
def _fractions() -> Pieces:
    return Pieces.of(f"{digits:04} " for digits in range(_SCALE))


@cache
def _orders() -> Pieces:
    return Pieces.of([*map(str, range(256)), "unknown"])
