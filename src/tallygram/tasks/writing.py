"""What a model may write: never <s>, <unk>, a line break or half a character."""

import codecs
from collections.abc import Sequence

from tallygram.tokenizers.lookup import END, START, UNKNOWN
from tallygram.tokenizers.tokenizer import Tokenizer


class Writer:
    """`pending` is the bytes of a character that has been begun; only `byte` tokens leave any."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._bytewise = tokenizer.name == "byte"
        self._banned: dict[bytes, list[int]] = {}

    def after(self, pending: bytes, token: int) -> bytes | None:
        """What is pending after a token, or None if it may not come next."""
        if token <= END:
            return b"" if token == END and not pending else None
        if not self._bytewise:
            return b""
        data = pending + self._tokenizer.vocabulary.spellings([token])[0]
        try:
            text, whole = codecs.utf_8_decode(data, "strict", False)
            if len(data) - whole == 2 and data[whole] == 0xED:  # Python sees a surrogate late
                (data[whole:] + b"\x80").decode()
        except UnicodeDecodeError:
            return None
        return None if "\n" in text else data[whole:]

    def banned(self, pending: bytes) -> list[int]:
        if not self._bytewise:
            return [UNKNOWN, START]
        if pending not in self._banned:
            tokens = range(len(self._tokenizer.vocabulary))
            self._banned[pending] = [t for t in tokens if self.after(pending, t) is None]
        return self._banned[pending]

    def continued(self, text: str, typed: list[bytes], kept: int, ids: Sequence[int]) -> str:
        """The text as it was typed, then the rest of what `ids` spell after `typed[:kept]`."""
        tokenizer = self._tokenizer
        written = tokenizer.vocabulary.spellings([token for token in ids if token != END])
        rest = tokenizer.join(typed[:kept] + written)[len(tokenizer.join(typed)) :]
        spaced = tokenizer.name in ("word", "space") and tokenizer.ends_in_blank(text)
        return text + (rest.removeprefix(" ") if spaced else rest)
