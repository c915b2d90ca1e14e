"""What a model may write: never <s>, <unk>, a line break or half a character."""

import codecs
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tallygram.base.arrays import Indices
from tallygram.tokenizers.lookup import END
from tallygram.tokenizers.rules import BLANKS
from tallygram.tokenizers.tokenizer import Tokenizer

_REMEMBERED = 100


class Writer:
    """`pending` is the bytes of a character that has been begun, by a token that is part of one."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self._banned: dict[bytes, Indices] = {}

    def after(self, pending: bytes, token: int) -> bytes | None:
        """What is pending after a token, or None if it may not come next."""
        if token <= END:
            return b"" if token == END and not pending else None
        if self.tokenizer.writes_any_token:
            return b""
        data = pending + self.tokenizer.surfaces([token])[0]
        try:
            text, whole = codecs.utf_8_decode(data, "strict", False)
            if len(data) - whole == 2 and data[whole] == 0xED:  # Python sees a surrogate late
                (data[whole:] + b"\x80").decode()
        except UnicodeDecodeError:
            return None
        return None if "\n" in text or data == pending else data[whole:]

    def banned(self, pending: bytes) -> Indices:
        if pending not in self._banned:
            if len(self._banned) > _REMEMBERED:
                self._banned.clear()
            banned = np.full(
                END + 1 if self.tokenizer.writes_any_token else len(self.tokenizer.own), True
            )
            tokens = self._continuing if pending else range(len(banned))
            banned[[token for token in tokens if self.after(pending, token) is not None]] = False
            self._banned[pending] = np.flatnonzero(banned)
        return self._banned[pending]

    def continued(
        self, text: str, typed: list[bytes], kept: list[bytes], ids: Sequence[int]
    ) -> str:
        """The text as it was typed, then the rest of what `ids` spell after the tokens `kept`."""
        join, written = self.tokenizer.join, self.tokenizer.surfaces(i for i in ids if i != END)
        before = join(typed)
        rest = join(kept + written)[len(before) :]
        # A tokenizer may have dropped the last blank, or may put one before a first word.
        return text + (rest.removeprefix(" ") if not text[-1:].strip(BLANKS) else rest)

    @cached_property
    def _continuing(self) -> list[int]:
        surfaces = self.tokenizer.surfaces(range(len(self.tokenizer.own)))
        return [token for token, surface in enumerate(surfaces) if b"\x80" <= surface < b"\xc0"]
