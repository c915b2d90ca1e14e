"""A subword tokenizer as its file defines it: text to its own ids and back."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from tallygram.base.arrays import Ids, Indices
from tallygram.text.blocks import Block
from tallygram.tokenizers.lookup import CLOSED, FRAMED, frame
from tallygram.tokenizers.ragged import flattened
from tallygram.tokenizers.rules import rules_for
from tallygram.tokenizers.splitting import trimmed_lines

# Byte-level files give each byte a visible letter: itself if it is one, or else the next from 256.
_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
BYTE_LETTERS = {byte: byte for byte in _VISIBLE} | {
    byte: letter for letter, byte in enumerate(sorted({*range(256)} - {*_VISIBLE}), 256)
}


class Codec(ABC):
    name: str
    unknown: int | None = None  # its own id for what it cannot spell

    @cached_property
    @abstractmethod
    def file(self) -> bytes: ...

    @cached_property
    @abstractmethod
    def names(self) -> list[str]:
        """Each token as the file spells it."""

    @cached_property
    @abstractmethod
    def surfaces(self) -> list[bytes]:
        """The text that each token stands for inside a line; none for a special token."""

    @abstractmethod
    def encode(self, text: bytes) -> Ids: ...

    @abstractmethod
    def decode(self, ids: list[int]) -> str: ...

    def unknown_pieces(self, line: bytes) -> list[bytes]:
        """The text of each unknown token of a line, if the library prints that in its place."""
        return []

    def encode_each(self, texts: list[str]) -> list[list[int]]:
        return [self.encode(text.encode()).tolist() for text in texts]

    def encode_block(self, block: Block) -> tuple[Ids, Indices]:
        """Its texts, whitespace and all: their ids, and where each text's end."""
        return flattened(self.encode_each(block.exact_texts()))

    def sentences(self, data: bytes, eos: bool) -> tuple[Ids, Ids]:
        """Trimmed lines, framed, and their ends. A marker's id is ours plus the codec's size."""
        ids, ends = self.encode_block(Block(trimmed_lines(data, rules_for("char").classes), "", 1))
        framed, line_ends = (
            np.empty(len(ids) + 2 * len(ends) + 1, np.uint32),
            ends.astype(np.uint32),
        )
        count = frame(ids, line_ends, FRAMED | CLOSED * eos, len(self.names), framed)
        return framed[:count], line_ends
