"""KenLM's Python API, over any model that Tallygram loads.

As in KenLM, a sentence is split at ASCII whitespace, and its words are looked up as they are
spelled: as `tallygram tokenize` prints them, whatever tokenizer the model stores.
"""

import os
import pickle
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import total_ordering
from pathlib import Path
from typing import Any, NamedTuple, Self

from tallygram import model
from tallygram.base.errors import TallygramError
from tallygram.recipes.loading import load
from tallygram.storage.atomic import FilePath
from tallygram.tasks.sentence import sentence_scorer, word_scorer
from tallygram.tokenizers.lookup import END, FRAMED, UNKNOWN
from tallygram.tokenizers.splitting import BYTEWISE, SPACED
from tallygram.tokenizers.tabular import TabularTokenizer

_EARLY_BINDERS = ("pyctcdecode.language_model", "cc_net.perplexity")  # they import it at their top
_CLOSER = ord(">")  # one byte is much quicker to look for than two


def install() -> None:
    """Make `import kenlm` find this module. Call it before importing a library that does so."""
    ours = sys.modules[__name__]
    if sys.modules.get("kenlm") is ours:
        return
    for name in (*_EARLY_BINDERS, "kenlm"):
        if sys.modules.get(name):
            library = name.partition(".")[0]
            raise TallygramError(
                f"install() comes too late: {library} is imported already; "
                f"call tallygram.kenlm.install() before anything imports {library}"
            )
    sys.modules["kenlm"] = ours


class LoadMethod(IntEnum):
    LAZY = 0
    POPULATE_OR_LAZY = 1
    POPULATE_OR_READ = 2
    READ = 3
    PARALLEL_READ = 4


class ARPALoadComplain(IntEnum):
    ALL = 0
    EXPENSIVE = 1
    NONE = 2


@dataclass
class Config:
    """Only `load_method` has an effect: LAZY leaves a model file's checksum unverified."""

    load_method: int = LoadMethod.POPULATE_OR_READ
    show_progress: bool = True
    arpa_complain: int = ARPALoadComplain.ALL


class FullScoreReturn(NamedTuple):
    log_prob: float
    ngram_length: int
    oov: bool


@total_ordering
class State:
    """What a model remembers of the words so far. A new one remembers nothing."""

    _history: Any = b""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and (self._history or b"") == (other._history or b"")

    def __lt__(self, other: Self) -> bool:
        return self != other and pickle.dumps(self._history) < pickle.dumps(other._history)

    def __hash__(self) -> int:
        return hash(self._history or b"")


class Model:
    def __init__(
        self, path: FilePath | bytes | model.LanguageModel, config: Config | None = None
    ) -> None:
        """A model file, ARPA or a KenLM binary; or a loaded model, whose `path` is then empty."""
        if isinstance(path, model.LanguageModel):
            lm, self.path = path, b""
        else:
            name = os.fsdecode(path)
            try:
                lm = load(name, verify=not config or config.load_method != LoadMethod.LAZY)
            except TallygramError as error:
                raise OSError(f"Cannot read model {name!r} ({error})") from error
            self.path = os.fsencode(os.path.abspath(name))  # noqa: PTH100 - links stay, as in KenLM
        tokenizer, self._lm, self._step = lm.tokenizer, lm, lm.predictor.step
        self._words = tokenizer.own if tokenizer.name == "space" else tokenizer.arpa_vocabulary()
        self._id, self.order = self._words.exact_id, lm.predictor.order
        self._word_step = word_scorer(self._words, lm.predictor)
        spaced = TabularTokenizer.named("space").with_vocabulary(self._words)
        self._at_once = sentence_scorer(spaced, lm.predictor, BYTEWISE | SPACED | FRAMED)

    def score(self, sentence: str | bytes, bos: bool = True, eos: bool = True) -> float:
        """The log10 probability. `bos` and `eos` put <s> before the words and </s> after them."""
        data = sentence.encode() if isinstance(sentence, str) else _as_bytes(sentence)
        at_once, marked = self._at_once, _CLOSER in data and b"s>" in data
        if not marked and (score := at_once(data, bos, eos)) == score:
            return score
        return sum((row[0] for row in self.full_scores(data, bos, eos)), 0.0)

    def perplexity(self, sentence: str | bytes) -> float:
        return 10.0 ** (-self.score(sentence) / (len(_as_bytes(sentence).split()) + 1))

    def full_scores(
        self, sentence: str | bytes, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """For each word: its score, the length of the n-gram matched, and whether it is unknown."""
        state, words = self._lm.start(bos), _as_bytes(sentence).split()
        for word in self._words.ids_of(words).tolist() + [END] * bool(eos):
            score, length, state = self._step(state, word)
            yield score, length, word == UNKNOWN

    def BeginSentenceWrite(self, state: State) -> None:
        state._history = self._lm.start()

    def NullContextWrite(self, state: State) -> None:
        state._history = b""

    def BaseScore(self, in_state: State, word: str, out_state: State) -> float:
        """A word's score after `in_state`. `out_state` becomes the state after the word."""
        step = self._word_step  # Python is slower to call an attribute than a local
        score, _, out_state._history = step(in_state._history, word)
        return score

    def BaseFullScore(self, in_state: State, word: str, out_state: State) -> FullScoreReturn:
        score, length, out_state._history = self._step(in_state._history, found := self._id(word))
        return FullScoreReturn(score, length, found == UNKNOWN)

    def __contains__(self, word: str | bytes) -> bool:
        if isinstance(word, str):
            return self._id(word) != UNKNOWN
        return bool(self._words.ids_of([_as_bytes(word)])[0] != UNKNOWN)

    def __repr__(self) -> str:
        return f"<Model from {Path(os.fsdecode(self.path)).name or self._lm!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path or self._lm,)


LanguageModel = Model


def _as_bytes(text: str | bytes) -> bytes:
    if not isinstance(text, str | bytes):
        raise TypeError(f"the text must be str or bytes, not {type(text).__name__}")
    return text.encode() if isinstance(text, str) else text
