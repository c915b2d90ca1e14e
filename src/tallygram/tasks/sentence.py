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
from tallygram.tokenizers.tabular import TabularTokenizer
from tallygram.tokenizers.tokenizer import Tokenizer

_SHORT = 2000  # bytes
_WORK = 6 * (_SHORT + 2)


def sentence_scorer(
    tokenizer: Tokenizer, predictor: Predictor
) -> Callable[[bytes, bool, bool], float]:
    """A function of prepared text, `bos` and `eos`. It gives NaN for what it cannot score."""
    if not isinstance(predictor, NgramPredictor) or not isinstance(tokenizer, TabularTokenizer):
        return lambda *_: np.nan
    fixed = *tokenizer.tables, predictor.trie.table, tokenizer.sentence_flags
    return bound(_score, *fixed, like=(b"", True, True))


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
