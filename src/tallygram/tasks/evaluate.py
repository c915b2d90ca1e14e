"""Scores for many texts at once, and the perplexity of a corpus."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallygram.base.arrays import Doubles, Indices, offsets_of
from tallygram.base.runs import run_sums
from tallygram.base.workers import Workers
from tallygram.tasks.documents import Scorer
from tallygram.text.blocks import Block
from tallygram.tokenizers.lookup import START, UNKNOWN
from tallygram.tokenizers.tokenizer import Tokenizer


@dataclass(frozen=True)
class Evaluation:
    """The first three are None for a model whose scores are not probabilities."""

    perplexity: float | None
    perplexity_without_unknown: float | None
    bits_per_byte: float | None  # an unknown token also pays 8 bits a byte, plus 8
    log10_probability: float
    tokens: int  # sentence ends included
    unknown: int
    lines: int  # that are not blank
    matched_length: float  # of the n-grams that gave the scores, on average


class Scored(NamedTuple):
    """A block of texts."""

    scores: Doubles  # for each, the sum over its lines that are not blank
    lines: Indices  # the bounds of the lines among the ids
    texts: Indices | None  # and of the texts among the lines

    @property
    def tokens(self) -> Indices:
        """How many each text has, less each <s>."""
        sizes = np.maximum(np.diff(self.lines) - 1, 0)
        return sizes if self.texts is None else np.diff(offsets_of(sizes)[self.texts])

    @property
    def blank(self) -> NDArray[np.bool_]:
        bounds = self.lines if self.texts is None else self.lines[self.texts]
        return bounds[1:] == bounds[:-1]


def score_texts(tokenizer: Tokenizer, scorer: Scorer, block: Block, bos: bool, eos: bool) -> Scored:
    block = tokenizer.normalizer.documents(block)
    sentences = tokenizer.sentences(block.data, eos)
    scores, _ = scorer.score(block, sentences, bos)
    lines = sentences.offsets
    return Scored(
        run_sums(scores, lines if block.texts is None else lines[block.texts]), lines, block.texts
    )


def evaluate(
    tokenizer: Tokenizer, scorer: Scorer, blocks: Iterable[Block], workers: Workers
) -> Evaluation | None:
    """None if there are no tokens at all."""
    rows = scorer.among(workers).map(partial(_totals, tokenizer, scorer), blocks)
    totals = sum(rows, np.zeros(8))
    known_score, unknown_score, tokens, unknown, lines, text_bytes, spelled, matched = (
        totals.tolist()
    )
    if not tokens:
        return None
    score = known_score + unknown_score
    bits = -score * math.log2(10) + 8 * (spelled + unknown)
    perplexities = perplexity(np.array([score, known_score]), np.array([tokens, tokens - unknown]))
    rates = (*perplexities.tolist(), bits / (text_bytes + lines))
    whole, known, bits_per_byte = rates if scorer.predictor.normalized else (None, None, None)
    counts = int(tokens), int(unknown), int(lines)
    return Evaluation(whole, known, bits_per_byte, score, *counts, matched / tokens)


def perplexity(scores: Doubles, tokens: Indices) -> Doubles:
    """NaN where there are no tokens."""
    with np.errstate(invalid="ignore", over="ignore"):
        return 10.0 ** (-scores / tokens)


def _totals(tokenizer: Tokenizer, scorer: Scorer, block: Block) -> Doubles:
    block = tokenizer.normalizer.documents(block)
    sentences = tokenizer.sentences(block.data)
    scores, orders = scorer.score(block, sentences, True)
    unknown = sentences.ids == UNKNOWN
    lines = np.count_nonzero(sentences.ids == START)
    return np.array(
        [
            scores[~unknown].sum(dtype=np.float64),
            scores[unknown].sum(dtype=np.float64),
            len(scores) - lines,
            np.count_nonzero(unknown),
            lines,
            *sentences.sizes(),
            orders[sentences.ids != START].sum(dtype=np.int64),
        ]
    )
