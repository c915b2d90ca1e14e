"""A tokenizer: normalise, split, then number the pieces by a vocabulary."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices, offsets_of
from tallygram.base.errors import TallygramError, require, require_one_of
from tallygram.base.jit import bound
from tallygram.base.options import TOKENIZERS
from tallygram.storage.container import Tree
from tallygram.tokenizers.escapes import MARKERS, escape, readable, unescape
from tallygram.tokenizers.joining import join_words
from tallygram.tokenizers.lookup import CLOSED, END, FRAMED, START, encode
from tallygram.tokenizers.normalizer import Normalizer
from tallygram.tokenizers.rules import Kind, Rules, rules_for
from tallygram.tokenizers.splitting import BYTEWISE, LINES, SPACED, split
from tallygram.tokenizers.splitting import MARKERS as DROP_MARKERS
from tallygram.tokenizers.vocabulary import Table, Vocabulary

_FIRST_ID = len(MARKERS)


class Sentences(NamedTuple):
    """Lines as ids. A blank line has none; any other has <s>, its tokens and perhaps </s>."""

    ids: Ids
    line_ends: Ids  # among the ids
    spans: Ids  # these two leave out <s> and </s>; a row is a start and an end, once normalised
    tokens: Ids
    text_bytes: int  # as given; without blank lines, line ends and the blanks around a line


@dataclass(frozen=True, eq=False, repr=False)
class Tokenizer:
    name: str
    rules: Rules
    normalizer: Normalizer
    known: Vocabulary | None = None

    @classmethod
    def built_in(cls, name: str, normalize: str | None = None, case: str | None = None) -> Self:
        require_one_of("tokenizer", name, TOKENIZERS)
        rules = rules_for(name)
        form = normalize or _own_form(name)
        every_byte = Vocabulary.of(bytes([byte]) for byte in range(256)) if name == "byte" else None
        return cls(name, rules, Normalizer.of(form, case, rules.markers), every_byte)

    @classmethod
    def chosen(
        cls, choice: "str | Tokenizer", normalize: str | None, case: str | None
    ) -> "Tokenizer":
        """For training: a name, or another model's way of splitting, without its vocabulary."""
        if not isinstance(choice, Tokenizer):
            return cls.built_in(choice, normalize, case)
        require(normalize is None and case is None, "a Tokenizer brings its own normalize and case")
        return choice if choice.name == "byte" else replace(choice, known=None)

    def with_arpa_words(self, words: Vocabulary, source: str) -> Self:
        """With the vocabulary of an ARPA file: the reverse of `arpa_words`."""
        if self.rules.markers or b"<0x" not in words.text:
            return self.with_vocabulary(words)
        vocabulary = Vocabulary.of(map(unescape, words.spellings(range(_FIRST_ID, len(words)))))
        if vocabulary.table.size < len(words):
            raise TallygramError(f"{source}: two words spell one token; use --tokenizer space")
        return self.with_vocabulary(vocabulary)

    def with_vocabulary(self, vocabulary: Vocabulary) -> Self:
        return replace(self, known=vocabulary)

    @property
    def vocabulary(self) -> Vocabulary:
        if self.known is None:
            raise TallygramError(
                f"the {self.name} tokenizer has no ids until a model is trained with it; "
                "use that model's .tokenizer, or call tokenize for the strings"
            )
        return self.known

    def __repr__(self) -> str:
        return f"<Tokenizer {self.name}>"

    def tokenize(self, text: str) -> list[str]:
        """The tokens, known to the vocabulary or not."""
        data = self.normalizer.text(text)
        return list(map(readable, self._pieces(data, self._cutting)))

    def encode(self, text: str) -> list[int]:
        """The ids. With no vocabulary, `char` numbers characters by their code points."""
        if self.known is None and self.name == "char":
            return [ord(c) + _FIRST_ID for c in self.normalizer.text(text).decode()]
        ids: list[int] = self._ids(self.normalizer.text(text), self._cutting).tolist()
        return ids

    def encode_batch(self, texts: Iterable[str]) -> list[list[int]]:
        require(not isinstance(texts, str), "encode_batch takes many texts; use encode for one")
        return list(map(self.encode, texts))

    def decode(self, ids: Iterable[int]) -> str:
        """The text of some ids, without <s> and </s>."""
        kept = [operator.index(i) for i in ids if i not in (START, END)]
        if self.known is None and self.name == "char":
            return "".join(chr(i - _FIRST_ID) for i in kept)
        size = len(self.vocabulary)
        require(all(0 <= i < size for i in kept), f"token ids must be from 0 to {size - 1}")
        return self.join(self.vocabulary.spellings(kept))

    def token_id(self, token: str) -> int:
        """The id of one token, as it is spelled or else as it is normalised."""
        return self.vocabulary.id(token) or self.vocabulary.id(self.normalizer.text(token).decode())

    def join(self, tokens: list[bytes]) -> str:
        if self.name == "word":
            return join_words((token.decode(errors="replace") for token in tokens), self.rules)
        return (b" " if self.name == "space" else b"").join(tokens).decode(errors="replace")

    def arpa_words(self, vocabulary: Vocabulary) -> list[str]:
        """Each token as an ARPA file spells it."""
        spell, tokens = (
            readable if self.rules.markers else escape,
            vocabulary.spellings(range(len(vocabulary))),
        )
        return [t.decode() if i <= END or t.isalnum() else spell(t) for i, t in enumerate(tokens)]

    def spelled(self, token: str) -> str:
        """The same for one token, as the vocabulary shows it, or a marker."""
        data = token.encode()
        return token if data in MARKERS or self.rules.markers else escape(unescape(data))

    def arpa_options(self) -> dict[str, str]:
        """What `load` must be told to read an exported ARPA file as this tokenizer does."""
        form, case = self.normalizer.form, self.normalizer.case
        chosen = {"tokenizer": self.name} if self.name != "space" else {}
        chosen |= {"normalize": form} if form != _own_form(self.name) else {}
        return chosen | ({"case": case} if case else {})

    def spaced_lines(self, data: bytes) -> list[str]:
        """Each line as ARPA words with spaces between, which ARPA scores as we score the line."""
        table = Table.growing(*MARKERS)
        sentences = self.sentences(data, growing=table)
        words = np.array(self.arpa_words(table.vocabulary()), object)[sentences.tokens].tolist()
        sizes = np.diff(line_offsets(sentences))
        bounds = offsets_of(np.maximum(sizes - 2, 0)).tolist()  # less <s> and </s>
        return [" ".join(words[start:end]) for start, end in pairwise(bounds)]

    def sentence_ids(self, text: str, eos: bool) -> Ids:
        """The lines of one text, framed. With no tokens it is one empty sentence."""
        ids = self._ids(self.normalizer.text(text), self.sentence_flags | CLOSED * eos)
        return ids if len(ids) else np.array([START, END][: 1 + eos], np.uint32)

    def prompt_ids(self, text: str) -> Ids:
        """The last line of a text that is to be continued, its blanks kept, without <s>."""
        return self._ids(self.normalizer.text(text.rpartition("\n")[2]), self._flags | FRAMED)[1:]

    def prompt_tokens(self, text: str) -> tuple[list[bytes], bool]:
        """The tokens of `prompt_ids`, and whether more typing could make the last one longer."""
        data = self.normalizer.text(text.rpartition("\n")[2])
        tokens = self._pieces(data, self._flags)
        longer = self._pieces(data + b"0", self._flags)
        return tokens, bool(tokens) and longer[len(tokens) - 1 :] == [tokens[-1] + b"0"]

    def ends_in_blank(self, text: str) -> bool:
        return not text or self.rules.kind(text[-1]) == Kind.BLANK

    def sentences(self, data: bytes, eos: bool = True, growing: Table | None = None) -> Sentences:
        """A block of lines. With `growing`, ids are that table's, and new tokens join it."""
        given, data = data, self.normalizer.lines(data)
        flags, table = self.sentence_flags | CLOSED * eos, growing or self.vocabulary.table
        work = np.empty((6, len(data) + 2), np.uint32)
        numbers = (0, 0, 0, 0, 0)

        def attempt() -> int:
            nonlocal numbers
            tables = self.rules.classes, self.rules.steps, *table.arrays
            numbers = encode(*tables, data, flags, table.size if growing else -1, work.reshape(-1))
            return numbers[-1]

        if growing:
            growing.add_by(attempt)
        else:
            attempt()
        count, tokens, lines, text_bytes, _ = numbers
        if not growing and data != given:
            text_bytes = self._spans(given, self._flags | LINES)[1]
        ids, spans = work.reshape(-1)[:count], work[3:].reshape(-1)[: 2 * tokens].reshape(-1, 2)
        return Sentences(ids, work[2, :lines], spans, work[5, :tokens], text_bytes)

    def tree(self) -> Tree:
        return {
            "name": self.name,
            "rules": self.rules.tree(),
            "normalizer": asdict(self.normalizer),
            "vocabulary": None if self.known is None else self.known.tree(),
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        vocabulary = tree["vocabulary"] and Vocabulary.from_tree(tree["vocabulary"])
        normalizer = Normalizer(**tree["normalizer"])
        return cls(tree["name"], Rules.from_tree(tree["rules"]), normalizer, vocabulary)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_tree, (self.tree(),)

    @cached_property
    def _flags(self) -> int:
        return self._cutting | DROP_MARKERS * self.rules.markers

    @cached_property
    def _cutting(self) -> int:
        return BYTEWISE * self.rules.bytewise | SPACED * (self.name == "space")

    @cached_property
    def sentence_flags(self) -> int:
        return self._flags | LINES | FRAMED

    @cached_property
    def tables(self) -> tuple[Array, ...]:
        """The first arguments of the kernel `encode`."""
        return self.rules.classes, self.rules.steps, *self.vocabulary.table.arrays

    @cached_property
    def _encode(self) -> Callable[[bytes, int, int, Ids], tuple[int, ...]]:
        return bound(encode, *self.tables, like=(b"", 0, 0, np.empty(0, np.uint32)))

    def _ids(self, data: bytes, flags: int) -> Ids:
        work = np.empty(6 * len(data) + 12, np.uint32)
        return work[: self._encode(data, flags, -1, work)[0]]

    def _spans(self, data: bytes, flags: int) -> tuple[Ids, int]:
        spans, line_ends = np.empty(2 * len(data) + 2, np.uint32), np.empty(len(data), np.uint32)
        tables = self.rules.classes, self.rules.steps
        tokens, _, text_bytes = split(data, *tables, flags, spans, line_ends)
        return spans[: 2 * tokens], text_bytes

    def _pieces(self, data: bytes, flags: int) -> list[bytes]:
        cuts = iter(self._spans(data, flags)[0].tolist())
        return [data[start:end] for start, end in zip(cuts, cuts, strict=True)]


def _own_form(name: str) -> str:
    return "nfc" if name in ("word", "char") else "none"


def load_tokenizer(
    name: str, *, normalize: str | None = None, case: str | None = None
) -> Tokenizer:
    """A built-in tokenizer by its name: `word`, `space`, `char` or `byte`."""
    return Tokenizer.built_in(name, normalize, case)


def line_offsets(sentences: Sentences) -> Indices:
    """Where each line starts among the ids, then where the last ends."""
    return np.concatenate(([0], sentences.line_ends), dtype=np.int64)
