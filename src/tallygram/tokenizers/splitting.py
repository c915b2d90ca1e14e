"""Kernels that cut UTF-8 into lines and tokens, by the tables of `rules`."""

import numpy as np

from tallygram.base.arrays import Array, Ids, Octets
from tallygram.base.intrinsics import (
    address_of,
    below,
    bit_count,
    bytes_before,
    bytes_between,
    int64,
    load_word,
    raw,
    spread,
)
from tallygram.base.jit import inline, kernel
from tallygram.tokenizers.rules import Rules

BYTEWISE = 1  # the automaton reads bytes
LINES = 2  # LF ends a line, and the blanks around each line are dropped
SPACED = 32  # the automaton only splits at ASCII blanks, which can be found 32 bytes at a time
MARKERS = 4  # <s> at the start of a line and </s> at its end are dropped

# For each byte, eight bytes that begin with the positions of its set bits.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_SET_BITS = np.argsort(1 - _BITS, kind="stable").astype(np.uint8).view(np.int64).ravel()

_GAP = 200  # bytes, which are quicker to treat with their neighbours than to cut out

_OPENING = int.from_bytes(b"<s>", "little")
_CLOSING = int.from_bytes(b"</s>", "little")


def spans_of(text: bytes, rules: Rules, flags: int) -> Ids:
    """A row a token: its start and its end."""
    return _split_whole(text, rules, flags)[0]


def trimmed_bytes(text: bytes, rules: Rules, flags: int) -> int:
    """The bytes of the lines that have tokens, without what stands around them."""
    return _split_whole(text, rules, flags | LINES)[1]


def trimmed_lines(text: bytes, classes: Octets) -> bytes:
    """Each line without the blanks around it, and with its LF."""
    copy = np.empty(len(text) + 1, np.uint8)
    return copy[: _copy_trimmed(text, classes, copy)].tobytes()


def cuts_around(text: bytes, marks: Octets) -> list[int]:
    """The starts and ends of runs of whole words that hold all the marked characters past ASCII."""
    cuts = np.empty(2 * (len(text) // _GAP + 2), np.uint32)
    found: list[int] = cuts[: _cut_around(text, marks, cuts)].tolist()
    return found


def _split_whole(text: bytes, rules: Rules, flags: int) -> tuple[Ids, int]:
    spans, line_ends = np.empty(2 * len(text) + 2, np.uint32), np.empty(len(text), np.uint32)
    tokens, _, kept_bytes = split(text, rules.classes, rules.steps, flags, spans, line_ends)
    return spans[: 2 * tokens].reshape(-1, 2), kept_bytes


@kernel
def split(
    text: bytes, classes: Octets, steps: Array, flags: int, spans: Ids, line_ends: Ids
) -> tuple[int, int, int]:
    """Write each token's start and end, and after each line how many tokens there have been.

    `spans` needs `2 * len(text) + 2` slots, and `line_ends` half as many. Returns the numbers of
    tokens, of lines, and of bytes in the lines that have tokens.
    """
    nexts, moves = raw(steps), raw(steps[len(steps) // 2 :])
    decoded_from = 0x100 if flags & BYTEWISE else 0x80
    cuts = lines = kept_bytes = position = 0
    while position < len(text):
        first, last = position, line_end(text, position) if flags & LINES else len(text)
        position = last + 1
        if flags & (LINES | MARKERS):
            first, last = _trim(text, first, last, classes, flags)
        at, state, before = first, 0, cuts
        if flags & SPACED and len(text) >= 32:
            at, cuts = last, cut_at_blanks(text, first, last, spans, cuts)
        while at < last:
            raw(spans)[cuts] = raw(spans)[cuts + 1] = at  # written ahead; a step keeps 0, 1 or 2
            code = int64(raw(text)[at])
            if code < decoded_from:
                step, at = state + raw(classes)[code], at + 1
            else:
                code, width = character(text, at)
                step, at = state + raw(classes)[min(code, len(classes) - 1)], at + width
            state, cuts = nexts[step], cuts + moves[step]
        raw(spans)[cuts] = last
        cuts += cuts & 1
        kept_bytes += (last - first) * (cuts > before)
        line_ends[lines] = cuts >> 1
        lines += 1
    return cuts >> 1, lines, kept_bytes


@kernel
def _copy_trimmed(text: bytes, classes: Octets, copy: Octets) -> int:
    position = size = 0
    while position < len(text):
        end = line_end(text, position)
        first, last = _trim(text, position, end, classes, 0)
        for at in range(last - first):
            raw(copy)[size + at] = raw(text)[first + at]
        copy[size + last - first] = 10
        position, size = end + 1, size + last - first + 1
    return size


@kernel
def _cut_around(text: bytes, marks: Octets, cuts: Ids) -> int:
    count = at = end = 0
    while at < len(text):
        if at + 32 <= len(text) and not bytes_between(address_of(text) + at, 32, 0x80, 0xFF):
            at += 32
            continue
        stop = min(at + 32, len(text))
        while at < stop:
            start, (code, width) = at, character(text, at)
            at += width
            if code >= 0x80 and raw(marks)[min(code, len(marks) - 1)]:
                while start > end and raw(text)[start - 1] > 32:
                    start -= 1
                while at < len(text) and raw(text)[at] > 32:
                    at += 1
                if not count or start - end >= _GAP:
                    cuts[count], count = start, count + 2
                cuts[count - 1] = end = at
    return count


@inline
def cut_at_blanks(text: bytes, first: int, last: int, spans: Ids, cuts: int) -> int:
    """Cut wherever blanks begin or end, and return the new number of cuts.

    The text must have 32 bytes, and `spans` 8 slots to spare.
    """
    for at in range(first, last, 32):
        start = min(at, len(text) - 32)
        blanks = blank_bits(address_of(text) + start) >> at - start
        changes = (blanks ^ (blanks << 1 | ~cuts & 1)) & (1 << min(32, last - at)) - 1
        cuts = write_positions(changes, 32, at, spans, cuts)
    return cuts


@inline
def blank_bits(address: int) -> int:
    """For the 32 bytes at an address, a bit each: set for ASCII whitespace and NUL."""
    controls = bytes_between(address, 32, 9, 13) | bytes_between(address, 32, 0, 0)
    return controls | bytes_between(address, 32, 32, 32)


@inline
def write_positions(bits: int, width: int, first: int, positions: Ids, count: int) -> int:
    """Append `first` plus the place of each set bit, and return the new count."""
    for shift in range(0, width, 8):  # eight are written however many there are: no branch
        eight = bits >> shift & 0xFF
        spread(address_of(positions) + 4 * count, raw(_SET_BITS)[eight], first + shift)
        count += bit_count(eight)
    return count


@inline
def line_end(text: bytes, position: int) -> int:
    """Where the next LF is, or the end of the text. Eight bytes are tested at once."""
    while position < len(text):
        word = eight_bytes(text, position) ^ 0x0A0A0A0A0A0A0A0A
        before = bytes_before(word - 0x0101010101010101 & ~word)
        if before < 8:
            return position + before
        position += 8
    return len(text)


@inline
def eight_bytes(text: bytes, start: int) -> int:
    """As an integer, with zeros for those past the end."""
    if start + 8 <= len(text):
        return load_word(address_of(text) + start)
    word, at = 0, len(text)
    while at > start:
        at -= 1
        word = word << 8 | raw(text)[at]
    return word


@inline
def head(text: bytes, start: int, length: int) -> int:
    """The first `length` bytes from `start`, but eight at most, as an integer."""
    return eight_bytes(text, start) & ~(-1 << 8 * (length & 7) & below(length, 8))


@inline
def _trim(text: bytes, first: int, last: int, classes: Octets, flags: int) -> tuple[int, int]:
    """A line's span without what stands around it: blanks, then perhaps a marker, then blanks."""
    for outermost in (True, False):
        while first < last and _is_blank(text, first, classes):
            first += character(text, first)[1]
        while first < last:
            start = last - 1
            while start > first and text[start] & 0xC0 == 0x80:
                start -= 1
            if not _is_blank(text, start, classes):
                break
            last = start
        if not (outermost and flags & MARKERS):
            break
        opens = last - first >= 3 and eight_bytes(text, first) & 0xFFFFFF == _OPENING
        if opens and (last - first == 3 or _is_blank(text, first + 3, classes)):
            first += 3
        closes = last - first >= 4 and eight_bytes(text, last - 4) & 0xFFFFFFFF == _CLOSING
        if closes and (last - first == 4 or _is_blank(text, last - 5, classes)):
            last -= 4
    return first, last


@inline
def _is_blank(text: bytes, at: int, classes: Octets) -> bool:
    return bool(classes[min(character(text, at)[0], len(classes) - 1)] == 0)


@inline
def character(text: bytes, at: int) -> tuple[int, int]:
    """The code point that starts here, and its bytes. A byte inside a character is U+FFFD."""
    lead = int64(raw(text)[at])
    if lead < 0xC0:
        return lead if lead < 0x80 else 0xFFFD, 1
    width, word = 2 + (lead >= 0xE0) + (lead >= 0xF0), eight_bytes(text, at)
    code = (
        (lead & 0x7F >> width) << 18 | word << 4 & 0x3F000 | word >> 10 & 0xFC0 | word >> 24 & 0x3F
    )
    return code >> 6 * (4 - width), width
