"""Kernels that turn spans of text into token ids, through a hash table of the vocabulary.

A slot is three integers: a token's first sixteen bytes, then its length above its id. So nearly
every token is recognised from its slot alone. An empty slot is zero.
"""

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices, Octets
from tallygram.base.intrinsics import address_of, below, int64, load_word, prefetch, raw, scratch
from tallygram.base.jit import inline, kernel, kernel_with_gil
from tallygram.base.objects import pinned, utf8_of
from tallygram.tokenizers.splitting import head, split

UNKNOWN, START, END = range(3)
FRAMED = 8  # beside the flags of `split`: <s> goes before each line that has tokens
CLOSED = 16  # and </s> after it

FULL = -1

SLOT = 3

_BATCH = 64


@kernel
def look_up(
    text: bytes,
    spans: Ids,
    slots: Indices,
    spelling: Octets,
    offsets: Ids,
    size: int,
    ids: Ids,
) -> int:
    """Write the id of each start and end in `spans`. `offsets` cuts `spelling` into tokens.

    With `size` negative, a new token is UNKNOWN. Otherwise it is added after the `size` tokens
    there, and the result is the new size, or FULL when `offsets` or `spelling` has no more room.
    """
    cuts, table, homes = raw(spans), raw(slots), raw(scratch(_BATCH, np.int64))
    heads, necks = raw(scratch(_BATCH, np.int64)), raw(scratch(_BATCH, np.int64))
    for first in range(0, len(spans) // 2, _BATCH):
        batch = min(_BATCH, len(spans) // 2 - first)
        for i in range(batch):
            start, end = int64(cuts[2 * (first + i)]), int64(cuts[2 * (first + i) + 1])
            heads[i], necks[i], hashed = sketch(text, start, end)
            homes[i] = SLOT * ((hashed >> 33 & 0x7FFFFFFF) * (len(slots) // SLOT) >> 31)
            prefetch(address_of(slots) + 8 * homes[i])
            prefetch(address_of(slots) + 8 * (homes[i] + 2 * SLOT - 1))
        for i in range(batch):
            start, end = int64(cuts[2 * (first + i)]), int64(cuts[2 * (first + i) + 1])
            slot = homes[i]
            while True:
                tag = table[slot + 2]
                unlike = (
                    table[slot] ^ heads[i] | table[slot + 1] ^ necks[i] | tag >> 32 ^ end - start
                )
                if (not unlike and end - start <= 16) or not tag:
                    break
                if not unlike and _spells(text, start, end, spelling, offsets[tag & 0xFFFFFFFF]):
                    break
                slot = slot + SLOT if slot + SLOT < len(slots) else 0
            if not tag and size >= 0:
                shift = int64(offsets[size]) - start
                if size + 1 == len(offsets) or end + shift > len(spelling):
                    return FULL
                for at in range(start, end):
                    spelling[at + shift] = text[at]
                tag = (end - start) << 32 | size
                table[slot], table[slot + 1], table[slot + 2] = heads[i], necks[i], tag
                size += 1
                offsets[size] = end + shift
            raw(ids)[first + i] = tag & 0xFFFFFFFF
    return size


@kernel
def encode(
    classes: Octets,
    steps: Array,
    slots: Indices,
    spelling: Octets,
    offsets: Ids,
    text: bytes,
    flags: int,
    size: int,
    work: Ids,
) -> tuple[int, int, int, int, int]:
    """Split, look up and frame in one call, which matters when the text is one sentence.

    `work` is six rows of `len(text) + 2`. Two hold the ids; one each line's end among the ids; two
    each token's start and end; and one its id without framing. Returns the number of ids, the
    three numbers of `split`, and that of `look_up`.
    """
    row = len(text) + 2
    line_ends, spans, unframed = work[2 * row :], work[3 * row :], work[5 * row :]
    tokens, lines, kept_bytes = split(text, classes, steps, flags, spans, line_ends)
    size = look_up(text, spans[: 2 * tokens], slots, spelling, offsets, size, unframed)
    for i in range(tokens if flags & FRAMED else 0):  # a marker in the middle of a line
        raw(unframed)[i] = raw(unframed)[i] if raw(unframed)[i] > END else UNKNOWN
    count = frame(unframed, line_ends[:lines], flags, 0, work)
    return count, tokens, lines, kept_bytes, size


@kernel
def frame(plain: Ids, line_ends: Ids, flags: int, markers: int, framed: Ids) -> int:
    """Copy lines with the markers that the flags ask for, whose ids begin at `markers`.

    `line_ends` is moved to match. Returns the number of ids.
    """
    ids, count, first = raw(framed), 0, 0
    for line in range(len(line_ends)):
        last = int64(line_ends[line])
        ids[count] = markers + START
        count += last > first and flags & FRAMED != 0
        for i in range(last - first):
            ids[count + i] = raw(plain)[first + i]
        count += last - first
        ids[count] = markers + END
        count += last > first and flags & CLOSED != 0
        line_ends[line], first = count, last
    return count


@kernel_with_gil
def id_of(pins: int, token: str) -> int:
    """One string's id in a pinned table."""
    text, (slots, spelling, offsets) = utf8_of(token), pinned_table(pins, 0)
    if not address_of(text):
        raise TypeError("a word must be a string, with no surrogate")
    span, ids = scratch(2, np.uint32), scratch(1, np.uint32)
    span[0], span[1] = 0, len(text)
    look_up(text, span, slots, spelling, offsets, -1, ids)
    return int64(ids[0])


@inline
def pinned_table(pins: int, at: int) -> tuple[Indices, Octets, Ids]:
    return (
        pinned(pins, at, np.int64),
        pinned(pins, at + 1, np.uint8),
        pinned(pins, at + 2, np.uint32),
    )


@inline
def _spells(text: bytes, start: int, end: int, spelling: Octets, offset: int) -> bool:
    """Whether a span matches the token at this offset past their first sixteen bytes."""
    ours, theirs = address_of(text) + start, address_of(spelling) + offset
    different = load_word(ours + end - start - 8) ^ load_word(theirs + end - start - 8)
    at = 16
    while at + 8 < end - start:
        different |= load_word(ours + at) ^ load_word(theirs + at)
        at += 8
    return not different


@inline
def sketch(text: bytes, start: int, end: int) -> tuple[int, int, int]:
    """A span's first eight bytes, its next eight, and a hash of all of it."""
    first = head(text, start, end - start)
    second = head(text, start + 8, end - start - 8) & below(8, end - start)
    state = (first + end - start) * 0x2545F4914F6CDD1D + second
    at = start + 16
    while at < end:
        state = (state ^ state >> 29) * 0x2545F4914F6CDD1D + head(text, at, end - at)
        at += 8
    return first, second, (state ^ state >> 32 & 0xFFFFFFFF) * 0x5851F42D4C957F2D
