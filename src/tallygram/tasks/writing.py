"""What a model may write: never <s>, <unk>, a line break or half a character."""

import codecs
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

import numpy as np

from tallygram.base.arrays import Indices
from tallygram.tokenizers.joining import QUOTES
from tallygram.tokenizers.lookup import END
from tallygram.tokenizers.rules import BLANKS
from tallygram.tokenizers.tokenizer import Tokenizer

_REMEMBERED = 100
_QUOTES = frozenset(map(str.encode, QUOTES))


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
        self, text: str, kept: list[bytes], endings: Iterable[list[bytes]], begun: bytes = b""
    ) -> list[str]:
        """The text as it was typed, then each ending, whose first token may be `begun` there."""
        join = self.tokenizer.join
        # A tokenizer may drop the last blank or add one, and may put one before a first word.
        spare, known = "" if text[-1:].strip(BLANKS) else " ", join(kept + [begun] * bool(begun))
        known = known if spare else known.removesuffix(" ")

        def added(whole: str) -> str:
            if whole.startswith(known):
                return whole[len(known) :]
            typed = begun.decode()  # it is spaced otherwise once it is finished, as `-` and `--`
            return whole[whole.index(typed, len(join(kept))) + len(typed) :]

        return [text + added(join(kept + more)).removeprefix(spare) for more in endings]

    def surfaces(self, ids: Iterable[int]) -> list[bytes]:
        return self.tokenizer.surfaces([token for token in ids if token != END])

    @cached_property
    def _continuing(self) -> list[int]:
        surfaces = self.tokenizer.surfaces(range(len(self.tokenizer.own)))
        return [token for token, surface in enumerate(surfaces) if b"\x80" <= surface < b"\xc0"]


def lasting(tokens: list[bytes]) -> list[bytes]:
    """Those that bear on later joining: the last two, each quote and the one before it."""
    if _QUOTES.isdisjoint(tokens):
        return tokens[-2:]
    return [a for a, b in pairwise(tokens[:-1]) if a in _QUOTES or b in _QUOTES] + tokens[-2:]
