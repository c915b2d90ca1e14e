"""Parses the rows of one ARPA section: a probability, n words, and perhaps a back-off."""

from dataclasses import dataclass

import numpy as np

from tallygram.base.arrays import Ids, Indices, Singles
from tallygram.base.intrinsics import below, bytes_before, raw
from tallygram.base.jit import inline, kernel
from tallygram.ngram.directory import extended
from tallygram.text.files import Lines
from tallygram.tokenizers.lookup import sketch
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
class Rows:
    spans: Ids  # the start and end of each word, row after row
    probabilities: Singles
    backoffs: Singles  # 0 where a row has none
    hashes: Indices  # three rows: of each row's words but the last, but the first, and all


def parse_rows(lines: Lines, order: int) -> Rows:
    most = min(lines.count, len(lines.data) // (2 * order + 2) + 1)
    spans = np.empty(2 * most * order, np.uint32)
    probabilities, backoffs = np.empty((2, most), np.float32)
    hashes = np.empty((3, most), np.int64)
    rows, position, fault = _parse(lines.data, order, spans, probabilities, backoffs, hashes)
    if fault:
        raise lines.error(position, _CAUSES[fault].format(order=order))
    return Rows(
        spans[: 2 * rows * order].reshape(-1, 2),
        probabilities[:rows],
        backoffs[:rows],
        hashes[:, :rows],
    )


@kernel
def _parse(
    text: bytes, order: int, spans: Ids, probabilities: Singles, backoffs: Singles, hashes: Indices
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
        prefix = suffix = whole = 0
        for word in range(rows * order, (rows + 1) * order):
            at = _skip_blanks(text, end)
            end = _field_end(text, at)
            if end == at:
                return rows, at, _FEW_WORDS
            raw(spans)[2 * word], raw(spans)[2 * word + 1] = at, end
            hashed = sketch(text, at, end)[2]
            suffix = extended(suffix, hashed) if word > rows * order else 0
            prefix, whole = whole, extended(whole, hashed)
        hashes[0, rows], hashes[1, rows], hashes[2, rows] = prefix, suffix, whole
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
    """The next separator. Sixteen bytes at a time are tested for one that is 32 or less."""
    while True:
        near, far = _above_32(eight_bytes(text, at)), _above_32(eight_bytes(text, at + 8))
        at += near + (far & below(7, near))
        if _separates(_byte(text, at)):
            return at
        at += _byte(text, at) < 32


@inline
def _above_32(word: int) -> int:
    """How many of eight bytes come before the first that is 32 or less."""
    return bytes_before(word - 0x2121212121212121 & ~word)


@inline
def _number(text: bytes, at: int) -> tuple[float, int]:
    """A decimal number or infinity, and where it ends. NaN if the field is anything else."""
    sign = -1.0 if _byte(text, at) == ord("-") else 1.0
    first = at = at + (_byte(text, at) == ord("-") or _byte(text, at) == ord("+"))
    value, at = _digits(text, at, 0.0)
    exponent, digits = 0, at - first
    if _byte(text, at) == ord("."):
        value, end = _nine_digits(text, at + 1, value)
        value, end = _digits(text, end, value)
        exponent, digits, at = at + 1 - end, digits + end - at - 1, end
    if _byte(text, at) | 32 == ord("e"):
        start = at + 1 + (text[at + 1] == ord("-") or text[at + 1] == ord("+"))
        power, end = _digits(text, start, 0.0)
        exponent += int(min(power, 999.0)) * (-1 if text[at + 1] == ord("-") else 1)
        digits, at = min(digits, end - start), end
    if digits and _separates(_byte(text, at)):
        return sign * value * raw(_POWERS)[64 + max(-64, min(exponent, 64))], at
    end = _field_end(text, first)
    word = head(text, first, end - first) & ~0x2020202020202020
    infinite = word in (_INF & ~0x202020, _INFINITY & ~0x2020202020202020) and end - first <= 8
    return sign * np.inf if infinite else np.nan, end


@inline
def _digits(text: bytes, at: int, value: float) -> tuple[float, int]:
    """Append the digits here to a value, and say where they end."""
    while _is_digit(_byte(text, at)):
        value, at = 10 * value + (_byte(text, at) - ord("0")), at + 1
    return value, at


@inline
def _is_digit(byte: int) -> bool:
    return ord("0") <= byte <= ord("9")


@inline
def _nine_digits(text: bytes, at: int, value: float) -> tuple[float, int]:
    """`_digits` for up to nine, which is what most fractions have, with no branch on how many."""
    word = eight_bytes(text, at) ^ 0x3030303030303030
    count = bytes_before(word + 0x7676767676767676 | word)
    word = word << 32 - 4 * count << 32 - 4 * count  # zeros come before the digits
    word = word * 10 + (word >> 8) & 0x00FF00FF00FF00FF
    word = word * 100 + (word >> 16) & 0x0000FFFF0000FFFF
    number, ninth = word * 10_000 + (word >> 32) & 0xFFFFFFFF, _byte(text, at + count) - ord("0")
    more = below(ninth, 10) & ~below(ninth, 0)
    number, count = number + (9 * number + ninth & more), count - more
    return value * raw(_POWERS)[64 + count] + number, at + count
