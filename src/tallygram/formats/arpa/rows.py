"""Parses the rows of one ARPA section: a probability, n words, and perhaps a back-off."""

from dataclasses import dataclass

import numpy as np

from tallygram.base.arrays import Ids, Indices, Singles
from tallygram.base.intrinsics import below, int64, raw
from tallygram.base.jit import inline, kernel
from tallygram.ngram.directory import extended
from tallygram.text.files import Lines
from tallygram.tokenizers.lookup import sketch
from tallygram.tokenizers.splitting import cut_at_blanks, eight_bytes, head

_ROUNDING = 1e-4  # a log probability up to this is read as 0
_POWERS = 10.0 ** np.arange(-64, 65)
_USUAL = int.from_bytes(b"-0.", "little")
_INF, _INFINITY = (int.from_bytes(word, "little") for word in (b"INF", b"INFINITY"))

_NOT_A_NUMBER, _POSITIVE, _FEW_WORDS, _BAD_BACKOFF, _HEADING = range(1, 6)
_CAUSES = {
    _NOT_A_NUMBER: "the row does not start with a number",
    _POSITIVE: "the log10 probability is above 0",
    _FEW_WORDS: "the row has fewer than {order} words; the file may be cut short",
    _BAD_BACKOFF: "after {order} words, only a back-off that is a number may follow",
    _HEADING: "the {order}-grams end with fewer rows than the header's count",
}


@dataclass(frozen=True)
class Rows:
    fields: Indices  # the span of every field: its end above its start
    firsts: Indices  # each row's first word among them
    probabilities: Singles
    backoffs: Singles  # 0 where a row has none
    hashes: Indices  # three rows: of each row's words but the last, but the first, and all

    def spans(self, fields: Indices) -> Ids:
        """A start and an end for each of some fields."""
        return self.fields[fields.reshape(-1)].view(np.uint32).reshape(-1, 2)


def parse_rows(lines: Lines, order: int) -> Rows:
    text, most = lines.data.ljust(32, b"\n"), lines.count + 1
    fields, firsts = np.empty(len(text) // 2 + 9, np.int64), np.empty(most, np.int64)
    scores, hashes = np.empty((2, most), np.float32), np.empty((3, most), np.int64)
    rows, position, fault = _parse(text, order, fields.view(np.uint32), firsts, scores, hashes)
    if fault:
        raise lines.error(position, _CAUSES[fault].format(order=order))
    return Rows(fields, firsts[:rows], scores[0, :rows], scores[1, :rows], hashes[:, :rows])


@kernel
def _parse(
    text: bytes, order: int, spans: Ids, firsts: Indices, scores: Singles, hashes: Indices
) -> tuple[int, int, int]:
    """The text must end with LF. Returns the number of rows, then a fault's position and kind."""
    cuts, count = raw(spans), cut_at_blanks(text, 0, len(text), spans, 0)
    rows = at = 0
    while at < count:
        start, end = int64(cuts[at]), int64(cuts[at + 1])
        probability, backoff = _number(text, start, end), 0.0
        if not probability <= _ROUNDING:
            kind = _HEADING if raw(text)[start] == ord("\\") else _NOT_A_NUMBER
            return rows, start, _POSITIVE if probability > 0 else kind
        firsts[rows] = at // 2 + 1
        prefix = suffix = whole = 0
        for n in range(order):
            if _ends_line(text, end):
                return rows, start, _FEW_WORDS
            at += 2
            start, end = int64(cuts[at]), int64(cuts[at + 1])
            word = (
                head(text, start, end - start) if end - start <= 8 else sketch(text, start, end)[2]
            )
            suffix = extended(suffix, word) if n else 0
            prefix, whole = whole, extended(whole, word)
        if not _ends_line(text, end):
            at += 2
            start, end = int64(cuts[at]), int64(cuts[at + 1])
            backoff = _number(text, start, end)
            if not (backoff < 1e38 and _ends_line(text, end)):
                return rows, start, _BAD_BACKOFF
        hashes[0, rows], hashes[1, rows], hashes[2, rows] = prefix, suffix, whole
        scores[0, rows], scores[1, rows] = min(probability, 0.0), backoff
        rows, at = rows + 1, at + 2
    return rows, 0, 0


@inline
def _byte(text: bytes, at: int) -> int:
    return int64(raw(text)[at])


@inline
def _ends_line(text: bytes, at: int) -> bool:
    """Whether only blanks lie between the end of a field and an LF."""
    while _byte(text, at) != 10:
        at += 1
        if _byte(text, at) > 32 or not 0x100003E01 >> _byte(text, at) & 1:
            return False
    return True


@inline
def _number(text: bytes, start: int, end: int) -> float:
    """A field's value. Nearly all are a minus, a digit, a point and up to nine more digits."""
    decimals, opening = end - start - 3, eight_bytes(text, start) ^ _USUAL
    if 0 < decimals <= 9 and end >= 8 and opening & 0xFFF0FF == 0 and opening >> 8 & 0xF < 10:
        word = (eight_bytes(text, end - 8) ^ 0x3030303030303030) & -1 << (
            8 - decimals & below(decimals, 8)
        ) * 8
        ninth = (opening >> 24 & 0xFF ^ 0x30) & below(8, decimals)
        if (word + 0x7676767676767676 | word) & ~0x7F7F7F7F7F7F7F7F == 0 and ninth < 10:
            word = word * 10 + (word >> 8) & 0x00FF00FF00FF00FF
            word = word * 100 + (word >> 16) & 0x0000FFFF0000FFFF
            fraction = (word * 10_000 + (word >> 32) & 0xFFFFFFFF) + ninth * 100_000_000
            return -((opening >> 8 & 0xF) + fraction * raw(_POWERS)[64 - decimals])
    return _any_number(text, start, end)


@inline
def _any_number(text: bytes, start: int, end: int) -> float:
    """A decimal number or infinity; NaN if the field is anything else."""
    sign = -1.0 if _byte(text, start) == ord("-") else 1.0
    first = start + (_byte(text, start) == ord("-") or _byte(text, start) == ord("+"))
    value, at = _digits(text, first, 0.0)
    exponent, digits = 0, at - first
    if _byte(text, at) == ord("."):
        value, last = _digits(text, at + 1, value)
        exponent, digits, at = at + 1 - last, digits + last - at - 1, last
    if at < end and _byte(text, at) | 32 == ord("e"):
        negative = _byte(text, at + 1) == ord("-")
        at += 1 + (negative or _byte(text, at + 1) == ord("+"))
        power, last = _digits(text, at, 0.0)
        exponent += int(min(power, 999.0)) * (-1 if negative else 1)
        digits, at = min(digits, last - at), last
    if digits and at == end:
        return sign * value * raw(_POWERS)[64 + max(-64, min(exponent, 64))]
    word = head(text, first, end - first) & ~0x2020202020202020
    return sign * np.inf if word in (_INF, _INFINITY) and end - first <= 8 else np.nan


@inline
def _digits(text: bytes, at: int, value: float) -> tuple[float, int]:
    """Append the digits here to a value, and say where they end."""
    while ord("0") <= _byte(text, at) <= ord("9"):
        value, at = 10 * value + (_byte(text, at) - ord("0")), at + 1
    return value, at
