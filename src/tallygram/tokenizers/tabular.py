"""`word`, `space`, `char` and `byte`: normalise, split by tables, and number by a vocabulary."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import AnyStr, Self

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices
from tallygram.base.errors import TallygramError, require
from tallygram.base.jit import bound
from tallygram.storage.container import Tree
from tallygram.text.blocks import Block
from tallygram.tokenizers.escapes import MARKERS, escape, readable, unescape
from tallygram.tokenizers.joining import join_words
from tallygram.tokenizers.lookup import CLOSED, END, FRAMED, START, UNKNOWN, encode
from tallygram.tokenizers.normalizer import Normalizer
from tallygram.tokenizers.ragged import flattened
from tallygram.tokenizers.rules import Rules, rules_for
from tallygram.tokenizers.splitting import BYTEWISE, LINES, SPACED, spans_of, trimmed_bytes
from tallygram.tokenizers.splitting import MARKERS as DROP_MARKERS
from tallygram.tokenizers.tokenizer import Opening, Sentences, Tokenizer, own_form
from tallygram.tokenizers.vocabulary import Table, Vocabulary

_FIRST_ID = len(MARKERS)
_EVERY_BYTE = [bytes([byte]) for byte in range(256)]


@dataclass(frozen=True, eq=False, repr=False)
class TabularTokenizer(Tokenizer):
    rules: Rules

    @classmethod
    def named(cls, name: str, normalize: str | None = None, case: str | None = None) -> Self:
        rules = rules_for(name)
        normalizer = Normalizer.of(normalize or own_form(name), case, rules.markers)
        return cls(name, normalizer, Vocabulary.of(_EVERY_BYTE) if name == "byte" else None, rules)

    def tokenize(self, text: str) -> list[str]:
        data = self.prepared(text)
        if data.isascii():
            return self._cut(data.decode(), data, self._cutting)
        spell = readable if self.name == "byte" else bytes.decode
        return list(map(spell, self._pieces(data, self._cutting)))

    def encode(self, text: str) -> list[int]:
        """With no vocabulary, `char` numbers characters by their code points."""
        if self.known is None and self.name == "char":
            return [ord(c) + _FIRST_ID for c in self.prepared(text).decode()]
        return self.ids_of(self.prepared(text), self._cutting).tolist()

    def decode(self, ids: Iterable[int]) -> str:
        kept = [operator.index(i) for i in ids if i not in (START, END)]
        if self.known is None and self.name == "char":
            return "".join(chr(i - _FIRST_ID) for i in kept)
        return self.join(self.surfaces(map(self.token_id, kept)))

    def prepared(self, text: str) -> bytes:
        """What the tables split."""
        return self.normalizer.text(text)

    @property
    def preparer(self) -> Callable[[str], bytes]:
        """`prepared`, by the quickest call that gives the same."""
        return str.encode if self.normalizer.idle else self.prepared

    def _prepared_lines(self, data: bytes) -> bytes:
        return self.normalizer.lines(data)

    def new_table(self) -> Table:
        return Table.growing(*MARKERS, *(_EVERY_BYTE if self.name == "byte" else ()))

    def sentences(self, data: bytes, eos: bool = True, growing: Table | None = None) -> Sentences:
        table, flags = growing or self.own.table, self.sentence_flags | CLOSED * eos
        prepared = self._prepared_lines(data)
        cut = table.encode(prepared, self.rules, flags, grow=bool(growing))

        def sizes() -> tuple[int, int]:
            unknown = np.diff(cut.spans[cut.tokens == UNKNOWN]).sum()
            kept = (
                cut.kept_bytes if prepared == data else trimmed_bytes(data, self.rules, self._flags)
            )
            return kept, int(unknown)

        return Sentences(cut.ids, cut.line_ends, sizes)

    def located(self, text: str) -> list[tuple[str, int, int]]:
        data = self.prepared(text)
        spans = spans_of(data, self.rules, self._flags | LINES).tolist()
        return [(readable(data[start:end]), start, end) for start, end in spans]

    def prompt_ids(self, line: str) -> Ids:
        return self.ids_of(self.prepared(line), self._flags | FRAMED)[1:]

    def prompt_surfaces(self, line: str) -> list[bytes]:
        return self._pieces(self.prepared(line), self._flags)

    def openings(self, line: str) -> list[Opening]:
        """A digit after the line shows what it may still be: `don'` is two tokens, `don'0` one."""
        typed, longer = self.prompt_surfaces(line), self.prompt_surfaces(line + "0")
        if not typed or not self.prepared(line).endswith(typed[-1]):
            return []
        ids, found = self.prompt_ids(line), []
        for kept in range(min(len(longer), len(typed)) - 1, len(typed)):
            begun = b"".join(typed[kept:])
            found.append(Opening(ids[:kept], typed[:kept], begun, self.own.starting_with(begun)))
        closed = len(longer) > len(typed) and (found[0].among == ids[-1]).all()
        return [] if closed else found

    def token_id(self, token: str | int) -> int:
        if isinstance(token, str):
            return self.own.id(token) or self.own.id(self.normalizer.text(token).decode())
        size = len(self.own)
        require(0 <= operator.index(token) < size, f"token ids must be from 0 to {size - 1}")
        return token

    @property
    def writes_any_token(self) -> bool:
        return self.name != "byte"

    def join(self, surfaces: list[bytes]) -> str:
        if self.name == "word":
            return join_words((token.decode(errors="replace") for token in surfaces), self.rules)
        return (b" " if self.name == "space" else b"").join(surfaces).decode(errors="replace")

    def arpa_words(self, own: Vocabulary) -> list[str]:
        spell, tokens = readable if self.rules.markers else escape, own.spellings(range(len(own)))
        return [t.decode() if i <= END or t.isalnum() else spell(t) for i, t in enumerate(tokens)]

    def arpa_vocabulary(self) -> Vocabulary:
        own, text = self.own, np.frombuffer(self.own.text, np.uint8)
        odd = (text <= ord(" ")) | (text > ord("~")) | (text == ord("<"))
        ids = np.flatnonzero(np.logical_or.reduceat(odd, own.offsets[:-1]))[_FIRST_ID:]
        doubtful = Vocabulary.of(own.spellings(ids.tolist()))
        if "".join(self.arpa_words(doubtful)).encode() == doubtful.text:
            return own
        return Vocabulary.of(map(str.encode, self.arpa_words(own)[_FIRST_ID:]))

    def with_arpa_words(self, words: Vocabulary, source: str) -> Self:
        if self.rules.markers or b"<0x" not in words.text:
            return self.with_vocabulary(words)
        vocabulary = Vocabulary.of(map(unescape, words.spellings(range(_FIRST_ID, len(words)))))
        if vocabulary.table.size < len(words):
            raise TallygramError(f"{source}: two words spell one token; use --tokenizer space")
        return self.with_vocabulary(vocabulary)

    def spelled(self, token: str) -> str:
        data = token.encode()
        return token if data in MARKERS or self.rules.markers else escape(unescape(data))

    def listed(self, word: bytes) -> bytes:
        return self.normalizer.token(word if self.rules.markers else unescape(word))

    def tree(self) -> Tree:
        return super().tree() | {"rules": self.rules.tree()}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(*cls._basics(tree), Rules.from_tree(tree["rules"]))

    @cached_property
    def sentence_flags(self) -> int:
        return self._flags | LINES | FRAMED

    @cached_property
    def tables(self) -> tuple[Array, ...]:
        """The first arguments of the kernel `encode`."""
        return self.rules.classes, self.rules.steps, *self.own.table.arrays

    @cached_property
    def _flags(self) -> int:
        return self._cutting | DROP_MARKERS * self.rules.markers

    @cached_property
    def _cutting(self) -> int:
        return BYTEWISE * self.rules.bytewise | SPACED * (self.name == "space")

    @cached_property
    def _encode(self) -> Callable[[bytes, int, int, Ids], tuple[int, ...]]:
        return bound(encode, *self.tables, like=(b"", 0, 0, np.empty(0, np.uint32)))

    def _encode_block(self, block: Block) -> tuple[Ids, Indices]:
        """The block is split as one text, and the breaks between its texts are then taken out."""
        if self.known is None and self.name == "char":
            return flattened(list(map(self.encode, block.exact_texts())))
        data = self._prepared_lines(block.data)
        cut = self.own.table.encode(data, self.rules, self._cutting, grow=False)
        breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == 10)[block.text_bounds[1:] - 1]
        ends = np.searchsorted(cut.spans[:, 0], breaks.astype(np.uint32))
        if not self._pieces(b"\n", self._cutting):
            return cut.ids, ends
        return np.delete(cut.ids, ends), ends - np.arange(len(ends))

    def ids_of(self, data: bytes, flags: int) -> Ids:
        """Of a short prepared text, by the flags of the kernel `encode`."""
        work = np.empty(6 * len(data) + 12, np.uint32)
        return work[: self._encode(data, flags, -1, work)[0]]

    def _pieces(self, data: bytes, flags: int) -> list[bytes]:
        return self._cut(data, data, flags)

    def _cut(self, whole: AnyStr, data: bytes, flags: int) -> list[AnyStr]:
        """Slice `whole` where the data's tokens lie."""
        cuts = iter(spans_of(data, self.rules, flags).ravel().tolist())
        return [whole[start : next(cuts)] for start in cuts]
