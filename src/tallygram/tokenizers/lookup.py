"""Kernels that turn spans of text into token ids, through a hash table of the vocabulary.

A slot is two integers: a token's first eight bytes, then its length above its id. So a short token
is recognised from its slot alone. An empty slot is zero.
"""

import numpy as np

from tallygram.base.arrays import Array, Ids, Indices, Octets
from tallygram.base.intrinsics import address_of, load_word, prefetch, raw, scratch
from tallygram.base.jit import inline, kernel
from tallygram.tokenizers.splitting import head, split

UNKNOWN, START, END = range(3)
FRAMED = 8  # beside the flags of `split`: <s> goes before each line that has tokens
CLOSED = 16  # and </s> after it

FULL = -1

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
    """Write the id of each start and end in `spans`. Token i is `spelling[offsets[i]:offsets[i + 1]]`.

    With `size` negative, a new token is UNKNOWN. Otherwise it is added after the `size` tokens
    there, and the result is the new size, or FULL when `offsets` or `spelling` has no more room.
    """
    mask, cuts, table = len(slots) - 2, raw(spans), raw(slots)
    heads, homes = raw(scratch(_BATCH, np.int64)), raw(scratch(_BATCH, np.int64))
    for first in range(0, len(spans) // 2, _BATCH):
        batch = min(_BATCH, len(spans) // 2 - first)
        for i in range(batch):
            start, end = np.int64(cuts[2 * (first + i)]), np.int64(cuts[2 * (first + i) + 1])
            heads[i] = head(text, start, end - start)
            homes[i] = _hash(text, start, end, heads[i]) & mask
            prefetch(address_of(slots) + 8 * homes[i])
        for i in range(batch):
            start, end = np.int64(cuts[2 * (first + i)]), np.int64(cuts[2 * (first + i) + 1])
            slot = homes[i]
            while True:
                tag = table[slot + 1]
                alike = table[slot] == heads[i] and tag >> 32 == end - start
                if not tag or (alike and end - start <= 8):
                    break
                if alike and _spells(text, start, end, spelling, offsets[tag & 0xFFFFFFFF]):
                    break
                slot = (slot + 2) & mask
            if not tag and size >= 0:
                shift = np.int64(offsets[size]) - start
                if size + 1 == len(offsets) or end + shift > len(spelling):
                    return FULL
                for at in range(start, end):
                    spelling[at + shift] = text[at]
                tag = (end - start) << 32 | size
                table[slot], table[slot + 1] = heads[i], tag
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

    `work` is six rows of `len(text) + 2`. The ids fill the first two; then come each line's end
    among the ids, each token's start and end, and its id without framing. Returns the number of ids,
    the three numbers of `split`, and that of `look_up`.
    """
    row = len(text) + 2
    line_ends, spans, unframed = work[2 * row :], work[3 * row :], work[5 * row :]
    tokens, lines, kept_bytes = split(text, classes, steps, flags, spans, line_ends)
    size = look_up(text, spans[: 2 * tokens], slots, spelling, offsets, size, unframed)
    ids, plain = raw(work), raw(unframed)
    count = first = 0
    for line in range(lines):
        last = np.int64(line_ends[line])
        ids[count] = START
        count += last > first and flags & FRAMED != 0
        for i in range(first, last):
            if plain[i] <= END and flags & FRAMED:  # a marker in the middle of a line
                plain[i] = UNKNOWN
            ids[count + i - first] = plain[i]
        count += last - first
        ids[count] = END
        count += last > first and flags & CLOSED != 0
        line_ends[line], first = count, last
    return count, tokens, lines, kept_bytes, size


@inline
def _spells(text: bytes, start: int, end: int, spelling: Octets, offset: int) -> bool:
    """Whether a span longer than eight bytes matches the token at this offset, past its head."""
    ours, theirs = address_of(text) + start, address_of(spelling) + offset
    different = load_word(ours + end - start - 8) ^ load_word(theirs + end - start - 8)
    at = 8
    while at + 8 < end - start:
        different |= load_word(ours + at) ^ load_word(theirs + at)
        at += 8
    return not different


@inline
def _hash(text: bytes, start: int, end: int, first_eight: int) -> int:
    state = (first_eight + end - start) * 0x2545F4914F6CDD1D
    at = start + 8
    while at < end:
        state = (state ^ state >> 29 ^ head(text, at, end - at)) * 0x2545F4914F6CDD1D
        at += 8
    return (state ^ state >> 32) * 0x5851F42D4C957F2D >> 30
