"""A sentence's or a word's score in one call from Python. The calls are most of the cost."""

from collections.abc import Callable

import numpy as np

from tallygram.base.intrinsics import scratch
from tallygram.base.jit import kernel_with_gil
from tallygram.base.objects import OBJECT, PIN, Pins, pinned
from tallygram.ngram.scoring import score_ids
from tallygram.ngram.states import step
from tallygram.ngram.trie import LEVEL
from tallygram.predictors.ngram import NgramPredictor
from tallygram.predictors.predictor import Predictor, State
from tallygram.tasks.mismatch import Checker
from tallygram.tokenizers.lookup import CLOSED, encode, id_of, pinned_table
from tallygram.tokenizers.tabular import TabularTokenizer
from tallygram.tokenizers.tokenizer import Tokenizer
from tallygram.tokenizers.vocabulary import Vocabulary

_SHORT = 2000  # bytes
_WORK = 6 * (_SHORT + 2)

SentenceScorer = Callable[[bytes, bool, bool], float]
QuickScorer = tuple[Callable[[str], bytes], SentenceScorer]


def quick_scorer(tokenizer: Tokenizer, predictor: Predictor, check: Checker) -> QuickScorer:
    """What prepares a text, and what scores that."""
    if not isinstance(tokenizer, TabularTokenizer):
        return str.encode, lambda *_: np.nan
    prepare = tokenizer.preparer
    scorer = sentence_scorer(tokenizer, predictor, tokenizer.sentence_flags)
    return prepare if check.idle else lambda text: prepare(check.text(text)), scorer


def sentence_scorer(
    tokenizer: TabularTokenizer, predictor: Predictor, flags: int
) -> SentenceScorer:
    """A function of prepared text, `bos` and `eos`. It gives NaN for what it cannot score."""
    ids_of, total = tokenizer.ids_of, predictor.total
    if isinstance(predictor, NgramPredictor):
        pins = Pins(*tokenizer.tables, predictor.trie.table)
        return pins.bind(_score, flags, like=(b"", True, True))

    def score(text: bytes, bos: bool, eos: bool) -> float:
        ids = ids_of(text, flags | CLOSED if eos else flags)
        return total(ids, bos) if len(ids) else np.nan

    return score


def word_scorer(
    words: Vocabulary, predictor: Predictor
) -> Callable[[State, str], tuple[float, int, State]]:
    """`Predictor.step`, for a word as it is spelled."""
    if isinstance(predictor, NgramPredictor):
        return Pins(*words.table.arrays, predictor.trie.table).bind(_step, like=(OBJECT, OBJECT))
    advance, exact_id = predictor.step, words.exact_id
    return lambda state, word: advance(state, exact_id(word))


@kernel_with_gil
def _step(pins: int, state: bytes, word: str) -> tuple[float, int, bytes]:
    return step(pins + 3 * PIN, state, id_of(pins, word))


@kernel_with_gil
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
    count = encode(classes, steps, slots, spelling, offsets, text, flags, -1, work)[0]
    no_scores, no_orders = scratch(1, np.float32)[:0], scratch(1, np.uint8)[:0]
    return score_ids(trie, work[:count], bos, no_scores, no_orders) if count else np.nan
