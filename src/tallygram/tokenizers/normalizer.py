"""What is done to text before it is split: Unicode normalisation, then a change of case."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import unicodedata2

from tallygram.base.arrays import Indices, Octets
from tallygram.base.errors import require_one_of
from tallygram.base.options import CASES, NORMALIZATIONS
from tallygram.text.blocks import Block
from tallygram.tokenizers.crawls import FORMS, units
from tallygram.tokenizers.rules import every_character
from tallygram.tokenizers.splitting import cuts_around

_PLANE = 0x10000
_FINAL_SIGMA = re.compile(r"(?<=\w)Σ\b")
_RAISED_MARKER = re.compile(rb"<(?<![^\s\0]<)(?:/?S|UNK)>(?![^\s\0])")


@dataclass(frozen=True, eq=False)
class Normalizer:
    """Neither step depends on Python's Unicode version: `unicodedata2` has its own data, and the
    case of characters beyond ASCII is changed by a table that is stored with the model.
    The forms of `crawls.py` lower the case by Python's own data, as their tools do."""

    form: str = "none"
    case: str | None = None
    markers: bool = False  # <s>, </s> and <unk> keep their case
    recased: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, form: str, case: str | None, markers: bool) -> Self:
        require_one_of("normalize", form, NORMALIZATIONS)
        if case is None:
            return cls(form)
        require_one_of("case", case, CASES)
        return cls(form, case, markers, _case_table(case))

    def text(self, text: str) -> bytes:
        """One text, normalised, as UTF-8."""
        unchanged = str.isascii(text) and self.form not in FORMS
        data = (text if unchanged else self._beyond_ascii(text)).encode()
        return self._ascii_case(data) if self.case else data

    @property
    def idle(self) -> bool:
        return self.form == "none" and not self.case

    def one_sentence(self, text: str) -> str:
        """A document as it is scored. The forms that make it one line treat CR just as LF."""
        return text.replace("\n", "\r") if self.form in FORMS else text

    def documents(self, block: Block) -> Block:
        """`one_sentence` for each text of a block."""
        if self.form not in FORMS or block.texts is None:
            return block
        data = np.frombuffer(block.data, np.uint8).copy()
        data[np.delete(np.flatnonzero(data == 10), block.texts[1:] - 1)] = 13
        return replace(block, data=data.tobytes(), texts=None, count=len(block.texts) - 1)

    def token(self, token: bytes) -> bytes:
        """One token. A part of a character stays as it is."""
        try:
            return self.text(token.decode())
        except UnicodeDecodeError:
            return token

    def lines(self, data: bytes) -> bytes:
        """A block of lines. Only the words that might change are decoded."""
        if self.form in FORMS:
            return b"\n".join(map(self.text, data.decode().split("\n")))
        if not self.idle and not data.isascii():
            cuts = cuts_around(data, self._unstable)
            pieces = [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]
            pieces[1::2] = (self._beyond_ascii(piece.decode()).encode() for piece in pieces[1::2])
            data = b"".join(pieces)
        return self._ascii_case(data) if self.case else data

    def origins(self, text: str) -> tuple[Indices, Indices]:
        """For each byte of `self.text(text)`, where its source starts and ends in `text`."""
        normal, kept = self.text(text), slice(None)
        if self.form not in FORMS and (text.isascii() or normal == text.encode()):
            ends = np.cumsum(np.frombuffer(normal, np.uint8) >> 6 != 2)  # of first bytes
            return ends - 1, ends
        if self.form in FORMS:  # they trim the text, unless it stands between bars
            pieces, start = units(self.form, text), self.text(f"|{text}|").find(normal, 1) - 1
            sizes = {piece: len(self.text(f"|{piece}|")) - 2 for piece in set(pieces)}
            kept = slice(start, start + len(normal))
        else:
            pieces = list(self._clusters(text))
            sizes = {piece: len(self.text(piece)) for piece in set(pieces)}
        lengths = np.array([len(piece) for piece in pieces], np.int64)
        repeats = [sizes[piece] for piece in pieces]
        ends = np.cumsum(lengths)
        return np.repeat(ends - lengths, repeats)[kept], np.repeat(ends, repeats)[kept]

    def _clusters(self, text: str) -> Iterator[str]:
        """The shortest pieces that normalise on their own as they do in the whole."""
        start = 0
        for at in range(1, len(text)):
            if self.form != "none" and not text[at].isascii():
                if unicodedata2.combining(text[at]):
                    continue
                apart = len(self.text(text[start:at])) + len(self.text(text[at]))
                if len(self.text(text[start : at + 1])) != apart:
                    continue
            yield text[start:at]
            start = at
        yield text[start:]

    def _beyond_ascii(self, text: str) -> str:
        if self.form in FORMS:
            text = FORMS[self.form](text)
        elif self.form != "none":
            text = unicodedata2.normalize(self.form.upper(), text)
        if self.case == "lower" and "Σ" in text:
            text = _FINAL_SIGMA.sub("ς", text)
        return text.translate(self._translation) if self.case else text

    def _ascii_case(self, data: bytes) -> bytes:
        if self.case == "lower":
            return data.lower()
        if self.markers:
            return _RAISED_MARKER.sub(lambda marker: marker[0].lower(), data.upper())
        return data.upper()

    @cached_property
    def _unstable(self) -> Octets:
        """Marks what might change, or change what is before it. The last is for all past it."""
        marks = _unstable_in(self.form).copy()
        marks[[min(ord(character), _PLANE) for character in self.recased]] = 1
        return marks

    @cached_property
    def _translation(self) -> list[int | str]:
        """A list, which `str.translate` reads several times faster than a sparse dictionary."""
        table: list[int | str] = list(range(0x20000))
        for character, other in self.recased.items():
            table[ord(character)] = other
        return table


@cache
def _unstable_in(form: str) -> Octets:
    """By Unicode's quick check. A character that is new to `regex` may not be to `unicodedata2`."""
    import regex

    marks = np.zeros(_PLANE + 1, np.uint8)
    if form != "none":
        pattern = rf"[\P{{{form}_QC=Y}}\P{{ccc=0}}\p{{Cn}}]+"
        for run in regex.finditer(pattern, every_character()[:_PLANE]):
            marks[slice(*run.span())] = marks[_PLANE] = 1
    return marks


@cache
def _case_table(case: str) -> dict[str, str]:
    change = getattr(str, case)
    return {c: change(c) for c in every_character()[128:0x20000] if change(c) != c}
