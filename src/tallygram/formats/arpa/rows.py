"""Parses the rows of one ARPA section: a probability, n words, and perhaps a back-off."""

from dataclasses import dataclass

import numpy as np

from tallygram.base.arrays import Ids, Singles
from tallygram.base.errors import TallygramError, excerpt
from tallygram.base.intrinsics import bit_length, raw
from tallygram.base.jit import inline, kernel
from tallygram.tokenizers.splitting import eight_bytes, head

_ROUNDING = 1e-4  # a log probability up to this is read as 0
_POWERS = 10.0 ** np.arange(-64, 65)
_INF, _INFINITY = (int.from_bytes(word, "little") for word in (b"inf", b"infinity"))

_NOT_A_NUMBER, _POSITIVE, _FEW_WORDS, _BAD_BACKOFF, _HEADING = range(1, 6)
_CAUSES = {
    _NOT_A_NUMBER: "the row does not start with a number",
    _POSITIVE: "the log10 probability is above 0",
    _FEW_WORDS: "the row has fewer than {order} words; the file may be cut short",
    _BAD_BACKOFF: "after {order} words, only a back-off that is a number may follow",
    _HEADING: "the {order}-grams end with fewer rows than the header's count",
}


@dataclass(frozen=True)
class Lines:
    """Whole lines of an ARPA file, the first of them numbered `first`."""

    data: bytes
    source: str
    first: int

    def error(self, position: int, cause: str) -> TallygramError:
        start = self.data.rfind(b"\n", 0, position) + 1
        line = self.data[start : start + 100].partition(b"\n")[0].strip()
        number = self.first + self.data.count(b"\n", 0, start)
        return TallygramError(f"{self.source}, line {number}: {cause}: {excerpt(line)}")


@dataclass(frozen=True)
class Rows:
    spans: Ids  # the start and end of each word, row after row
    probabilities: Singles
    backoffs: Singles  # 0 where a row has none


def parse_rows(lines: Lines, order: int) -> Rows:
    most = len(lines.data) // (2 * order + 2) + 1
    spans = np.empty(2 * most * order, np.uint32)
    probabilities, backoffs = np.empty((2, most), np.float32)
    rows, position, fault = _parse(lines.data, order, spans, probabilities, backoffs)
    if fault:
        raise lines.error(position, _CAUSES[fault].format(order=order))
    return Rows(spans[: 2 * rows * order].reshape(-1, 2), probabilities[:rows], backoffs[:rows])


@kernel
def _parse(
    text: bytes, order: int, spans: Ids, probabilities: Singles, backoffs: Singles
) -> tuple[int, int, int]:
    """The text must end with LF. Returns the number of rows, then a fault's position and kind."""
    rows = at = 0
    while at < len(text):
        at = _skip_blanks(text, at)
        if _byte(text, at) == 10:
            at += 1
            continue
        probability, end = _number(text, at)
        if np.isnan(probability):
            return rows, at, _HEADING if text[at] == ord("\\") else _NOT_A_NUMBER
        if probability > _ROUNDING:
            return rows, at, _POSITIVE
        for word in range(rows * order, (rows + 1) * order):
            at = _skip_blanks(text, end)
            end = _field_end(text, at)
            if end == at:
                return rows, at, _FEW_WORDS
            raw(spans)[2 * word], raw(spans)[2 * word + 1] = at, end
        at, backoff = _skip_blanks(text, end), 0.0
        if _byte(text, at) != 10:
            backoff, end = _number(text, at)
            at = _skip_blanks(text, end)
            if not backoff < 1e38 or _byte(text, at) != 10:
                return rows, at, _BAD_BACKOFF
        probabilities[rows], backoffs[rows] = min(probability, 0.0), backoff
        rows, at = rows + 1, at + 1
    return rows, 0, 0


@inline
def _byte(text: bytes, at: int) -> int:
    return raw(text)[at] + 0


@inline
def _separates(byte: int) -> bool:
    """ASCII whitespace and NUL."""
    return byte <= 32 and 0x100003E01 >> byte & 1 == 1


@inline
def _skip_blanks(text: bytes, at: int) -> int:
    while _separates(_byte(text, at)) and _byte(text, at) != 10:
        at += 1
    return at


@inline
def _field_end(text: bytes, at: int) -> int:
    """The next separator. Eight bytes at a time are tested for one that is 32 or less."""
    while True:
        word = eight_bytes(text, at)
        low = (word - 0x2121212121212121) >> 7 & ~word >> 7 & 0x0101010101010101
        if not low:
            at += 8
            continue
        at += bit_length(low & -low) >> 3
        if _separates(_byte(text, at)):
            return at
        at += 1


@inline
def _number(text: bytes, at: int) -> tuple[float, int]:
    """A decimal number or infinity, and where it ends. NaN if the field is anything else."""
    sign = -1.0 if _byte(text, at) == ord("-") else 1.0
    first = at = at + (_byte(text, at) == ord("-") or _byte(text, at) == ord("+"))
    value, at = _digits(text, at, 0.0)
    exponent, digits = 0, at - first
    if _byte(text, at) == ord("."):
        value, end = _digits(text, at + 1, value)
        exponent, digits, at = at + 1 - end, digits + end - at - 1, end
    if _byte(text, at) | 32 == ord("e"):
        start = at + 1 + (text[at + 1] == ord("-") or text[at + 1] == ord("+"))
        power, end = _digits(text, start, 0.0)
        exponent += int(min(power, 999.0)) * (-1 if text[at + 1] == ord("-") else 1)
        digits, at = min(digits, end - start), end
    if digits and _separates(_byte(text, at)):
        return sign * value * _POWERS[64 + max(-64, min(exponent, 64))], at
    end = _field_end(text, first)
    word = head(text, first, end - first) & ~0x2020202020202020
    infinite = word in (_INF & ~0x202020, _INFINITY & ~0x2020202020202020) and end - first <= 8
    return sign * np.inf if infinite else np.nan, end


@inline
def _digits(text: bytes, at: int, value: float) -> tuple[float, int]:
    """Append the digits here to a value, up to eight at a time."""
    while True:
        word = eight_bytes(text, at) ^ 0x3030303030303030
        others = (word + 0x7676767676767676 | word) >> 7 & 0x0101010101010101
        count = bit_length(others & -others) >> 3 if others else 8
        word = word << 32 - 4 * count << 32 - 4 * count  # zeros come before the digits
        word = word * 10 + (word >> 8) & 0x00FF00FF00FF00FF
        word = word * 100 + (word >> 16) & 0x0000FFFF0000FFFF
        value = value * _POWERS[64 + count] + (word * 10_000 + (word >> 32) & 0xFFFFFFFF)
        at += count
        if count < 8:
            return value, at
