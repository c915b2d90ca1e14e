"""A tokenizer whose tokens and ids are a codec's: our BPE, or someone else's file.

Its own vocabulary spells each token as an ARPA word, so the two are matched by name.
"""

import codecs
import operator
import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, compress
from typing import Self

import numpy as np
import orjson

from tallygram.base.arrays import Ids, Indices, Singles
from tallygram.base.errors import TallygramError, excerpt, require
from tallygram.storage.atomic import FilePath, replacing
from tallygram.storage.container import Tree
from tallygram.text.blocks import Block
from tallygram.tokenizers.aligning import aligned
from tallygram.tokenizers.bpe.codec import BpeCodec
from tallygram.tokenizers.codec import Codec
from tallygram.tokenizers.crawls import FORMS
from tallygram.tokenizers.escapes import MARKERS
from tallygram.tokenizers.lookup import END, UNKNOWN
from tallygram.tokenizers.outside import HuggingFaceCodec, SentencePieceCodec
from tallygram.tokenizers.rules import rules_for
from tallygram.tokenizers.splitting import trimmed_bytes
from tallygram.tokenizers.tokenizer import Opening, Sentences, Tokenizer
from tallygram.tokenizers.vocabulary import Table, Vocabulary

_UNSAFE = re.compile(r"[\s\0-\x1f\x7f\ufeff]|<(?=U\+)")
_LAST_WORD = re.compile(r"\b\w+\Z")


class Numbering(list[str]):
    """The codec's tokens by its ids, then any that only the model has, such as markers."""

    unknown: int | None
    start: int | None
    end: int | None


@dataclass(frozen=True, eq=False, repr=False)
class SubwordTokenizer(Tokenizer):
    codec: Codec

    @cached_property
    def vocabulary(self) -> Numbering:
        numbering = Numbering(self.codec.names)
        numbering.unknown, numbering.start, numbering.end = self.codec.unknown, None, None
        if self.known is not None:
            numbering += self.own.tokens(np.flatnonzero(self._shown >= len(numbering)).tolist())
            numbering.unknown, numbering.start, numbering.end = self._shown[: END + 1].tolist()
        return numbering

    def tokenize(self, text: str) -> list[str]:
        return list(map(self.codec.names.__getitem__, self.encode(text)))

    def encode(self, text: str) -> list[int]:
        return self.codec.encode(self.normalizer.text(text)).tolist()

    def decode(self, ids: Iterable[int]) -> str:
        if self._plain.issuperset(ids := list(map(operator.index, ids))):
            return self.codec.decode(ids)
        size = len(self.vocabulary)
        require(0 <= min(ids) <= max(ids) < size, f"token ids must be from 0 to {size - 1}")
        return self.codec.decode([i for i in ids if i in self._plain])

    def save(self, path: FilePath) -> None:
        """Write its `tokenizer.json` or SentencePiece model, without a model's normalisation."""
        with replacing(path) as file:
            file.write(self.codec.file)

    def new_table(self) -> Table:
        return Table.growing(*self._every_word)

    def sentences(self, data: bytes, eos: bool = True, growing: Table | None = None) -> Sentences:
        normal = self.normalizer.lines(data)
        theirs, line_ends = self.codec.sentences(normal, eos)
        ids = (self._table_ids if growing else self._own_ids).take(theirs, mode="clip")
        ids[(ids <= END) & (theirs < len(self.codec.names))] = UNKNOWN  # a marker inside a line
        if not growing and self._knows_other_pieces:
            self._find_other_pieces(normal, theirs, line_ends, ids)

        def sizes() -> tuple[int, int]:
            unknown, bounds, lines = 0, [0, *line_ends.tolist()], normal.split(b"\n")
            for i in np.unique(np.searchsorted(line_ends, np.flatnonzero(ids == UNKNOWN), "right")):
                inside = slice(bounds[i] + 1, bounds[i + 1] - eos)
                spans = aligned(self._codec_surfaces(theirs[inside]), lines[i])
                unknown += sum(b - a for a, b in {*compress(spans, ids[inside] == UNKNOWN)})
            return trimmed_bytes(data, rules_for("char"), 0), unknown

        return Sentences(ids, line_ends, sizes)

    def located(self, text: str) -> list[tuple[str, int, int]]:
        data = self.normalizer.text(text)
        ids = self.codec.sentences(data, False)[0]
        ids = ids[ids < len(self.codec.names)]
        spans = aligned(self._codec_surfaces(ids), data)
        return [(self.codec.names[i], *span) for i, span in zip(ids.tolist(), spans, strict=True)]

    def prompt_ids(self, line: str) -> Ids:
        return self._as_own(self.codec.encode(self.normalizer.text(line)))

    def prompt_surfaces(self, line: str) -> list[bytes]:
        surfaces = self._codec_surfaces(self.codec.encode(self.normalizer.text(line)))
        dropped = line.endswith(" ") and not b"".join(surfaces).endswith(b" ")
        return surfaces + [b" "] * dropped

    def openings(self, line: str) -> list[Opening]:
        """The token that covers the end of the line may begin at any of its last bytes."""
        ids, surfaces = self.prompt_ids(line), self.prompt_surfaces(line)
        whole, starts = b"".join(surfaces), list(accumulate(map(len, surfaces), initial=0))
        silent = max((starts[i] for i, surface in enumerate(surfaces) if not surface), default=0)
        found = []
        if surfaces[-1:] == [b""] and (word := _LAST_WORD.search(line[-self.own.longest :])):
            begun = b" " + self.normalizer.text(word[0])  # a list of words knows no half of one
            found.append(Opening(ids[:-1], surfaces[:-1], begun, self._starting_with(begun)))
        for cut in range(max(len(whole) - self.own.longest, silent), len(whole)):
            if not len(among := self._starting_with(whole[cut:])):
                continue
            kept = bisect_left(starts, cut + 1) - 1
            if starts[kept] == cut:
                found.append(Opening(ids[:kept], surfaces[:kept], whole[cut:], among))
            elif whole[cut] & 0xC0 != 0x80:  # inside a token: cut the text before it anew
                before = whole[:cut].decode(errors="ignore")
                head = self.codec.encode(
                    (before if line[0] == " " else before.removeprefix(" ")).encode()
                )
                if b"".join(spelled := self._codec_surfaces(head)) == whole[:cut]:
                    found.append(Opening(self._as_own(head), spelled, whole[cut:], among))
        return found

    def token_id(self, token: str | int) -> int:
        if isinstance(token, str):
            return self.own.id(self.spelled(token))
        size = len(self.vocabulary)
        require(0 <= operator.index(token) < size, f"token ids must be from 0 to {size - 1}")
        return int(self._own_of_shown[token])

    def tokens(self, ids: Iterable[int]) -> list[str]:
        return [self.vocabulary[i] for i in self._shown[list(ids)].tolist()]

    def surfaces(self, ids: Iterable[int]) -> list[bytes]:
        return list(map(self._surfaces.__getitem__, ids))

    @property
    def writes_any_token(self) -> bool:
        return False

    def join(self, surfaces: list[bytes]) -> str:
        return b"".join(surfaces).decode(errors="replace")

    def arranged(self, scores: Singles) -> Singles:
        shown = np.full(len(self.vocabulary), -np.inf, np.float32)
        shown[self._shown] = scores
        return shown

    def arpa_words(self, own: Vocabulary) -> list[str]:
        return own[:]

    def with_arpa_words(self, words: Vocabulary, source: str) -> Self:
        tokenizer = self.with_vocabulary(words)
        if 2 * np.count_nonzero(tokenizer._shown[END + 1 :] >= len(self.codec.names)) > len(words):
            raise TallygramError(f"{source}: most of its words are not tokens of this --tokenizer")
        return tokenizer

    def spelled(self, token: str) -> str:
        return token if token.isalnum() else _UNSAFE.sub(lambda c: f"<U+{ord(c[0]):04X}>", token)

    def listed(self, word: bytes) -> bytes:
        return word if word in self._every_word else self.spelled(word.decode()).encode()

    def arpa_options(self) -> dict[str, str]:
        return super().arpa_options() | {"tokenizer": "TOKENIZER_OR_MODEL"}

    def tree(self) -> Tree:
        return super().tree() | {"file": np.frombuffer(self.codec.file, np.uint8)}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(*cls._basics(tree), codec_of(tree["file"].tobytes(), "the model's tokenizer"))

    def _encode_block(self, block: Block) -> tuple[Ids, Indices]:
        return self.codec.encode_block(replace(block, data=self.normalizer.lines(block.data)))

    def _find_other_pieces(self, text: bytes, theirs: Ids, line_ends: Ids, ids: Ids) -> None:
        """cc_net and datatrove ask KenLM for the very text that SentencePiece does not know."""
        places, lines = np.flatnonzero(theirs == self.codec.unknown), text.split(b"\n")
        owners = np.searchsorted(line_ends, places, "right")
        for line, first, count in zip(*np.unique(owners, True, False, True), strict=True):
            if len(pieces := self.codec.unknown_pieces(lines[line])) == count:
                ids[places[first : first + count]] = self.own.ids_of(pieces)

    @cached_property
    def _plain(self) -> frozenset[int]:
        """The codec's ids, but for the markers."""
        return frozenset(range(len(self.codec.names))) - {
            self.vocabulary.start,
            self.vocabulary.end,
        }

    @cached_property
    def _knows_other_pieces(self) -> bool:
        return self.normalizer.form in FORMS and len(self.own) > len(np.unique(self._own_ids))

    def _codec_surfaces(self, ids: Ids) -> list[bytes]:
        return list(map(self.codec.surfaces.__getitem__, ids.tolist()))

    def _as_own(self, ids: Ids) -> Ids:
        own = self._own_ids[ids]
        own[own <= END] = UNKNOWN
        return own

    def _starting_with(self, prefix: bytes) -> Ids:
        surfaces, ids = self._by_surface
        return ids[bisect_left(surfaces, prefix) : bisect_left(surfaces, prefix + b"\xff")]

    @cached_property
    def _words(self) -> list[bytes]:
        """By the codec's id, then for the markers that frame its sentences."""
        words = [self.spelled(name).encode() for name in self.codec.names]
        if self.codec.unknown is not None:
            words[self.codec.unknown] = MARKERS[UNKNOWN]
        return [*words, *MARKERS]

    @cached_property
    def _every_word(self) -> dict[bytes, int]:
        return {word: i for i, word in enumerate(dict.fromkeys([*MARKERS, *self._words]))}

    @cached_property
    def _table_ids(self) -> Ids:
        return np.array(list(map(self._every_word.__getitem__, self._words)), np.uint32)

    @cached_property
    def _own_ids(self) -> Ids:
        return self.own.ids_of(self._words)

    @cached_property
    def _shown(self) -> Indices:
        """Each own token's id in `vocabulary`."""
        size, shown = len(self.codec.names), np.full(len(self.own), -1)
        shown[self._own_ids[:size]] = np.arange(size)
        shown[UNKNOWN] = self._words.index(MARKERS[UNKNOWN])
        missing = np.flatnonzero((shown < 0) | (shown >= size))
        shown[missing] = size + np.arange(len(missing))
        return shown

    @cached_property
    def _own_of_shown(self) -> Ids:
        own = np.full(len(self.vocabulary), UNKNOWN, np.uint32)
        own[self._shown] = np.arange(len(self.own))
        return own

    @cached_property
    def _surfaces(self) -> list[bytes]:
        theirs = self.codec.surfaces
        surfaces = [theirs[i] if i < len(theirs) else b"" for i in self._shown.tolist()]
        return [b""] * len(MARKERS) + surfaces[len(MARKERS) :]

    @cached_property
    def _by_surface(self) -> tuple[list[bytes], Ids]:
        ids = sorted(range(len(self.own)), key=self._surfaces.__getitem__)
        return self.surfaces(ids), np.array(ids, np.uint32)


def codec_of(file: bytes, source: str) -> Codec:
    """By content: our BPE, any other `tokenizer.json`, or a SentencePiece model."""
    try:
        if not (text := file.removeprefix(codecs.BOM_UTF8)).lstrip().startswith(b"{"):
            return SentencePieceCodec(file)
        document = orjson.loads(text)
        return BpeCodec.read(document) or HuggingFaceCodec(text, document)
    except TallygramError:
        raise
    except Exception as error:  # both libraries raise bare exceptions
        wanted, cause = "tokenizer.json or SentencePiece model", excerpt(str(error), 200)
        raise TallygramError(f"{source} is not a whole {wanted}: {cause}") from error
