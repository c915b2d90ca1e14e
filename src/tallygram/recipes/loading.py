"""Opens a model file, an ARPA file, a KenLM binary or a grammar, whichever the content is.

Numba is imported inside the functions, so that a file's checksum is verified meanwhile.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tallygram.base.workers import thread_pool
from tallygram.formats.grammar.sniffing import HEAD_BYTES, is_grammar
from tallygram.storage import container
from tallygram.storage.allowance import Allowance, allowing
from tallygram.storage.atomic import FilePath
from tallygram.storage.container import MAGIC, Content
from tallygram.storage.origin import Origin, map_file
from tallygram.text.files import Input, as_utf8, open_input

if TYPE_CHECKING:
    from tallygram.formats.kenlm.probing import ProbingPredictor
    from tallygram.formats.kenlm.trie import Tries
    from tallygram.model import LanguageModel
    from tallygram.predictors.predictor import Predictor
    from tallygram.tokenizers.choosing import Choice
    from tallygram.tokenizers.tokenizer import Tokenizer
    from tallygram.tokenizers.vocabulary import Vocabulary

_CHUNK_BYTES = 1 << 21


def load(
    path: FilePath,
    *,
    tokenizer: "Choice | None" = None,
    case: str | None = None,
    normalize: str | None = None,
    dictionary: FilePath | None = None,
    encoding: str | None = None,
    verify: bool = True,
    memory: int | str | None = None,
    temp: FilePath | None = None,
    threads: int | None = None,
) -> "LanguageModel":
    """A model file, which is memory-mapped, ARPA, a KenLM binary or a grammar, compressed or not.

    The last three hold no tokenizer, so `tokenizer` (by default `space`, and for a grammar `word`),
    `case`, `normalize` and `dictionary` give them one. `encoding` is that of ARPA or a grammar.
    `verify=False` skips the checksum. Past `memory`, ARPA is read by way of a folder in `temp`.
    """
    with open_input(path) as file, allowing(memory, temp) as allowance:
        opened = _Opened(file, encoding)
        if opened.is_grammar:
            return opened.grammar(tokenizer, normalize=normalize, case=case, dictionary=dictionary)
        model = (
            opened.ours(verify, allowance.given)
            if opened.is_ours
            else opened.theirs(threads, allowance)
        )
    from tallygram.model import LanguageModel
    from tallygram.tokenizers.choosing import Choices

    choices = Choices(tokenizer, case, normalize, dictionary)
    chosen = choices.applied(model.tokenizer, model.tokenizer_assumed, file.name)
    if chosen is model.tokenizer:
        return model
    history = {} if tokenizer else model.history
    return LanguageModel(chosen, model.predictor, history, replace(opened.origin, foreign=True))


def load_words(path: FilePath) -> tuple["Tokenizer", bool]:
    """A model's tokenizer, and whether that is only assumed, without reading its n-grams."""
    with open_input(path) as file:
        opened = _Opened(file, None)
        if opened.is_grammar:
            return opened.grammar(None).tokenizer, False
        if not opened.is_ours:
            return _spaced(opened.their_words()), True
        model = opened.ours(verify=True)
    return model.tokenizer, model.tokenizer_assumed


def holds_grammar(path: FilePath) -> bool:
    """Only of a file that can be read twice."""
    if not Path(path).is_file():
        return False
    with open_input(path) as file:
        return _Opened(file, None).is_grammar


class _Opened:
    def __init__(self, file: Input, encoding: str | None) -> None:
        self._file, self._name, self._encoding = file, file.name, encoding
        self._head = file.read(len(MAGIC))
        unlike = sum(a != b for a, b in zip(self._head, MAGIC, strict=False))
        self.is_ours = unlike < min(len(self._head), 2)  # so one that is damaged here is named so
        self._is_kenlm = self._head.startswith(b"mmap lm ")
        self.is_grammar = False
        if not (self.is_ours or self._is_kenlm):
            self._head += file.read(HEAD_BYTES)
            self.is_grammar = is_grammar(self._head, self._name)
        self.origin = Origin.of(file.name, file.raw, foreign=not (self.is_ours and file.mappable))

    def ours(self, verify: bool, sparing: bool = False) -> "LanguageModel":
        content = self._content()
        with ThreadPoolExecutor(1) as thread:
            verified = (
                thread.submit(container.verify, content, self._name, sparing) if verify else None
            )
            from tallygram.model import LanguageModel

            if verified:
                verified.result()
        tree = container.read(content, self._name)
        try:
            return LanguageModel.from_tree(tree, self.origin if self._file.mappable else None)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            if isinstance(error.__cause__, ModuleNotFoundError):  # an extra is missing
                raise
            raise container.damaged(self._name) from error

    def theirs(self, threads: int | None, allowance: Allowance) -> "LanguageModel":
        from tallygram.formats.arpa.reader import read_arpa
        from tallygram.formats.kenlm.probing import ProbingPredictor
        from tallygram.model import LanguageModel
        from tallygram.predictors.ngram import NgramPredictor

        predictor: Predictor
        with thread_pool(threads) as workers:
            if not self._is_kenlm:
                words, trie = read_arpa(self._text(), self._name, workers, allowance)
                predictor = NgramPredictor.imported(trie)
            elif isinstance(binary := self._kenlm(), ProbingPredictor):
                words, predictor = binary.vocabulary, binary
            else:
                words, predictor = (
                    binary.vocabulary,
                    NgramPredictor.imported(binary.convert(workers, allowance)),
                )
        return LanguageModel(_spaced(words), predictor, {"tokenizer_assumed": True}, self.origin)

    def grammar(self, tokenizer: "Choice | None", **choices: Any) -> "LanguageModel":
        from tallygram.formats.grammar.reader import read_grammar
        from tallygram.model import LanguageModel
        from tallygram.predictors.grammar.predictor import GrammarPredictor
        from tallygram.tokenizers.choosing import load_tokenizer

        chosen = load_tokenizer(tokenizer or "word", **choices)
        rules, chosen = read_grammar(self._chunks(), self._name, self._encoding, chosen)
        return LanguageModel(chosen, GrammarPredictor(rules), {}, self.origin)

    def their_words(self) -> "Vocabulary":
        from tallygram.formats.arpa.reader import read_arpa_words

        return (
            self._kenlm().vocabulary
            if self._is_kenlm
            else read_arpa_words(self._text(), self._name)
        )

    def _kenlm(self) -> "ProbingPredictor | Tries":
        from tallygram.formats.kenlm.binary import Binary
        from tallygram.formats.kenlm.probing import ProbingPredictor
        from tallygram.formats.kenlm.trie import Tries

        if not (binary := Binary(content := self._content(), self._name)).probing:
            return Tries(binary)
        return ProbingPredictor(content, self._name, self.origin if self._file.mappable else None)

    def _chunks(self) -> Iterator[bytes]:
        return chain([self._head], self._file.chunks(_CHUNK_BYTES))

    def _text(self) -> Iterator[bytes]:
        return as_utf8(self._chunks(), self._encoding, self._name)

    def _content(self) -> Content:
        if self._file.mappable:
            return map_file(self._file.raw)
        return b"".join(self._chunks())


def _spaced(words: "Vocabulary") -> "Tokenizer":
    from tallygram.tokenizers.tabular import TabularTokenizer

    return TabularTokenizer.named("space").with_vocabulary(words)
