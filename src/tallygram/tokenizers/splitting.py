"""Kernels that cut UTF-8 into lines and tokens, by the tables of `rules`."""

import numpy as np

from tallygram.base.arrays import Ids, Octets
from tallygram.base.intrinsics import address_of, load_word
from tallygram.base.jit import inline, kernel
from tallygram.tokenizers.rules import MERGE, SKIP, START

BYTEWISE = 1  # the automaton reads bytes
LINES = 2  # LF ends a line, and the blanks around each line are dropped
MARKERS = 4  # <s> at the start of a line and </s> at its end are dropped

_OPENING = int.from_bytes(b"<s>", "little")
_CLOSING = int.from_bytes(b"</s>", "little")


@kernel
def split(
    text: bytes, classes: Octets, moves: Octets, flags: int, starts: Ids, ends: Ids, line_ends: Ids
) -> tuple[int, int, int]:
    """Write each token's span, and after each line how many tokens there have been.

    The outputs need `len(text) + 1` slots. Returns the numbers of tokens, of lines, and of bytes
    in the lines that have tokens.
    """
    tokens = lines = kept_bytes = position = 0
    while position < len(text):
        first, last = position, len(text)
        if flags & LINES:
            last = line_end(text, position)
        position = last + 1
        if flags & (LINES | MARKERS):
            first, last = _trim(text, first, last, classes, flags)
        before, state = tokens, 0
        at = first
        while at < last:
            code, width = np.int64(text[np.uint64(at)]), 1
            if code >= 0x80 and not flags & BYTEWISE:
                code, width = _character(text, at)
            move = moves[np.uint64(state + classes[np.uint64(min(code, len(classes) - 1))])]
            state, action = move & 0xF0, move & 3
            starts[np.uint64(tokens)] = at  # written ahead, and kept only if a token starts
            at += width
            tokens += (action == START) - (action == MERGE and tokens > before + 1)
            ends[np.uint64(max(tokens - (action != SKIP), 0))] = at
        kept_bytes += (last - first) * (tokens > before)
        line_ends[lines] = tokens
        lines += 1
    return tokens, lines, kept_bytes


@inline
def line_end(text: bytes, position: int) -> int:
    """Where the next LF is, or the end of the text. Eight bytes are tested at once."""
    while position + 8 <= len(text):
        word = load_word(address_of(text) + position) ^ 0x0A0A0A0A0A0A0A0A
        if (word - 0x0101010101010101) & ~word & ~0x7F7F7F7F7F7F7F7F:
            break
        position += 8
    while position < len(text) and text[position] != 10:
        position += 1
    return position


@inline
def head(text: bytes, start: int, length: int) -> int:
    """The first `length` bytes from `start`, but eight at most, as an integer."""
    word = 0
    if start + 8 <= len(text):
        word = load_word(address_of(text) + start)
    else:
        for i in range(len(text) - start):
            word |= np.int64(text[start + i]) << 8 * i  # type: ignore[assignment]
    half = 4 * min(length, 8)
    return word & ~(-1 << half << half)


@inline
def _trim(text: bytes, first: int, last: int, classes: Octets, flags: int) -> tuple[int, int]:
    """A line's span without what stands around it: blanks, then perhaps a marker, then blanks."""
    for outermost in (True, False):
        while first < last and _is_blank(text, first, classes):
            first += _character(text, first)[1]
        while first < last:
            start = last - 1
            while start > first and text[start] & 0xC0 == 0x80:
                start -= 1
            if not _is_blank(text, start, classes):
                break
            last = start
        if not (outermost and flags & MARKERS):
            break
        opens = last - first >= 3 and head(text, first, last - first) & 0xFFFFFF == _OPENING
        if opens and (last - first == 3 or _is_blank(text, first + 3, classes)):
            first += 3
        closes = last - first >= 4 and head(text, last - 4, last - first) & 0xFFFFFFFF == _CLOSING
        if closes and (last - first == 4 or _is_blank(text, last - 5, classes)):
            last -= 4
    return first, last


@inline
def _is_blank(text: bytes, at: int, classes: Octets) -> bool:
    return bool(classes[min(_character(text, at)[0], len(classes) - 1)] == 0)


@inline
def _character(text: bytes, at: int) -> tuple[int, int]:
    """The code point that starts here, and its bytes. A byte inside a character is U+FFFD."""
    lead = text[at] + 0
    if lead < 0xC0:
        return lead if lead < 0x80 else 0xFFFD, 1
    width = min(2 + (lead >= 0xE0) + (lead >= 0xF0), len(text) - at)
    code = lead & (0x7F >> width)
    for i in range(1, width):
        code = code << 6 | text[at + i] & 0x3F
    return code, width
