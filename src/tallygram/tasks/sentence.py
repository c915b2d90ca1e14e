"""One sentence's score in one call from Python. At this size the calls are most of the cost."""

from collections.abc import Callable

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices, Octets
from tallygram.base.intrinsics import int64, scratch
from tallygram.base.jit import bound, kernel
from tallygram.ngram.scoring import score_ids
from tallygram.predictors.ngram import NgramPredictor
from tallygram.predictors.predictor import Predictor
from tallygram.tokenizers.lookup import CLOSED, encode
from tallygram.tokenizers.tokenizer import Tokenizer

_SHORT = 2048  # bytes
_WORK = 6 * (_SHORT + 2)


def sentence_scorer(tokenizer: Tokenizer, predictor: Predictor) -> Callable[..., float]:
    """A function of the text, `bos` and `eos`."""

    def in_steps(text: str, bos: bool, eos: bool) -> float:
        return predictor.total(tokenizer.sentence_ids(text, eos), bos)

    if not isinstance(predictor, NgramPredictor):
        return in_steps
    fixed = *tokenizer.tables, predictor.trie.table, tokenizer.sentence_flags
    fused = bound(_score, *fixed, like=(b"", True, True))
    normalize = str.encode if tokenizer.normalizer.idle else tokenizer.normalizer.text

    def at_once(text: str, bos: bool, eos: bool) -> float:
        score = fused(normalize(text), bos, eos)
        return score if score == score else in_steps(text, bos, eos)

    return at_once


@kernel
def _score(
    classes: Octets,
    steps: Array,
    slots: Indices,
    spelling: Octets,
    offsets: Ids,
    trie: Array,
    flags: int,
    text: bytes,
    bos: bool,
    eos: bool,
) -> float:
    """NaN for a text that is long or blank."""
    if len(text) > _SHORT:
        return np.nan
    work, flags = scratch(_WORK, np.uint32), flags | CLOSED * eos
    count = encode(classes, steps, slots, spelling, offsets, text, flags, int64(-1), work)[0]
    no_scores, no_orders = scratch(1, np.float32)[:0], scratch(1, np.uint8)[:0]
    return score_ids(trie, work[:count], bos, no_scores, no_orders) if count else np.nan
