"""Other people's tokenizers, run by their own libraries. Special tokens in a text are just text."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from tallygram.base.arrays import Ids
from tallygram.base.errors import TallygramError, excerpt
from tallygram.base.extras import optional
from tallygram.tokenizers.codec import BYTE_LETTERS, Codec

_BYTE_PIECE = re.compile("<0x([0-9A-F]{2})>")
_LETTER_BYTES = {letter: byte for byte, letter in BYTE_LETTERS.items()}


class SentencePieceCodec(Codec):
    name = "sentencepiece"

    def __init__(self, file: bytes) -> None:
        self._file = file
        self._library = optional("sentencepiece", "hf").SentencePieceProcessor()
        self._library.load_from_serialized_proto(file)
        self.unknown = self._library.unk_id()

    @cached_property
    def file(self) -> bytes:
        return self._file

    @cached_property
    def names(self) -> list[str]:
        return self._library.id_to_piece(list(range(self._library.get_piece_size())))

    @cached_property
    def surfaces(self) -> list[bytes]:
        def surface(i: int, name: str) -> bytes:
            if self._library.is_control(i) or i == self.unknown:
                return b""
            return (
                bytes.fromhex(name[3:5])
                if self._library.is_byte(i)
                else name.replace("▁", " ").encode()
            )

        return [surface(i, name) for i, name in enumerate(self.names)]

    def encode(self, text: bytes) -> Ids:
        return np.array(self._library.encode(text.decode()), np.uint32)

    def unknown_pieces(self, line: bytes) -> list[bytes]:
        pieces = self._library.encode(line.decode(), out_type=str)
        ids = self._library.piece_to_id(pieces)
        return [p.encode() for p, i in zip(pieces, ids, strict=True) if i == self.unknown]

    def encode_each(self, texts: list[str]) -> list[list[int]]:
        return self._library.encode(texts, num_threads=1)

    def decode(self, ids: list[int]) -> str:
        return self._library.decode(ids)


class HuggingFaceCodec(Codec):
    name = "huggingface"

    def __init__(self, file: bytes, document: dict[str, Any]) -> None:
        self._file, self._options = file, {"add_special_tokens": False}
        self._library = optional("tokenizers", "hf").Tokenizer.from_str(file.decode())
        if hasattr(self._library, "compile"):  # version 1
            self._library.padding = self._library.truncation = None
            self._library = self._library.compile()
            self._options["encode_special_tokens"] = True
        else:
            self._library.no_padding()
            self._library.no_truncation()
            self._library.encode_special_tokens = True
        model, added = document["model"], document.get("added_tokens") or []
        self._special = {token["id"] for token in added if token.get("special")}
        self._decoder = str(document.get("decoder"))
        unknown = model.get("unk_token")
        self.unknown = self._library.token_to_id(unknown) if unknown else model.get("unk_id")

    @cached_property
    def file(self) -> bytes:
        return self._file

    @cached_property
    def names(self) -> list[str]:
        names = {i: name for name, i in self._library.get_vocab().items()}
        return [names.get(i) or f"<unused id {i}>" for i in range(max(names) + 1)]

    @cached_property
    def surfaces(self) -> list[bytes]:
        """Found by decoding each token after a plain one, except for tokens that are bytes."""
        plain = next((i for i, n in enumerate(self.names) if n.isascii() and n.isalnum()), 0)
        opening = len(self.decode([plain]))

        def surface(i: int, name: str) -> bytes:
            if i in self._special or i == self.unknown:
                return b""
            if "ByteLevel" in self._decoder and all(ord(c) in _LETTER_BYTES for c in name):
                return name.translate(_LETTER_BYTES).encode("latin-1")
            if "ByteFallback" in self._decoder and (byte := _BYTE_PIECE.fullmatch(name)):
                return bytes.fromhex(byte[1])
            if "BPEDecoder" in self._decoder:  # a word's last token brings the space after it
                return self.decode([plain, i, plain])[opening:-opening].encode()
            return self.decode([plain, i])[opening:].encode()

        return [surface(i, name) for i, name in enumerate(self.names)]

    def encode(self, text: bytes) -> Ids:
        return np.array(self._encoded(self._library.encode, text.decode()).ids, np.uint32)

    def encode_each(self, texts: list[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self._encoded(self._library.encode_batch, texts)]

    def _encoded(self, encode: Callable[..., Any], text: str | list[str]) -> Any:
        try:
            return encode(text, **self._options)
        except Exception as error:  # the library raises bare exceptions
            cause = excerpt(str(error), 200)
            raise TallygramError(f"the tokenizer cannot encode this text: {cause}") from error

    def decode(self, ids: list[int]) -> str:
        return self._library.decode(ids, skip_special_tokens=False)
