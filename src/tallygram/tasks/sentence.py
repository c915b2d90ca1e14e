"""One sentence's score in one call from Python. At this size the calls are most of the cost."""

from collections.abc import Callable

import numpy as np

from tallygram.base.intrinsics import int64, scratch
from tallygram.base.jit import bound, kernel
from tallygram.base.objects import Pins, pinned
from tallygram.ngram.scoring import score_ids
from tallygram.ngram.trie import LEVEL
from tallygram.predictors.ngram import NgramPredictor
from tallygram.predictors.predictor import Predictor
from tallygram.tokenizers.lookup import CLOSED, encode, pinned_table
from tallygram.tokenizers.tabular import TabularTokenizer
from tallygram.tokenizers.tokenizer import Tokenizer

_SHORT = 2000  # bytes
_WORK = 6 * (_SHORT + 2)


def sentence_scorer(
    tokenizer: Tokenizer, predictor: Predictor, flags: int | None = None
) -> Callable[[bytes, bool, bool], float]:
    """A function of prepared text, `bos` and `eos`. It gives NaN for what it cannot score."""
    if not isinstance(predictor, NgramPredictor) or not isinstance(tokenizer, TabularTokenizer):
        return lambda *_: np.nan
    pins = Pins(*tokenizer.tables, predictor.trie.table)
    return bound(_score, pins, flags or tokenizer.sentence_flags, like=(b"", True, True))


@kernel
def _score(pins: int, flags: int, text: bytes, bos: bool, eos: bool) -> float:
    """NaN for a text that is long or blank."""
    if len(text) > _SHORT:
        return np.nan
    classes, steps, trie = (
        pinned(pins, 0, np.uint8),
        pinned(pins, 1, np.int16),
        pinned(pins, 5, LEVEL),
    )
    slots, spelling, offsets = pinned_table(pins, 2)
    work, flags = scratch(_WORK, np.uint32), flags | CLOSED * eos
    count = encode(classes, steps, slots, spelling, offsets, text, flags, int64(-1), work)[0]
    no_scores, no_orders = scratch(1, np.float32)[:0], scratch(1, np.uint8)[:0]
    return score_ids(trie, work[:count], bos, no_scores, no_orders) if count else np.nan
