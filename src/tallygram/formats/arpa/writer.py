"""Writes strict ARPA: UTF-8, tabs, a back-off on every row below the top order, never -inf."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tallygram.base.arrays import Ids, Indices, Octets, Singles, slices
from tallygram.base.intrinsics import address_of, bit_length, int64, load_word, prefetch, store_word
from tallygram.base.jit import inline, kernel
from tallygram.base.progress import track
from tallygram.base.workers import Workers
from tallygram.ngram.trie import Trie
from tallygram.tokenizers.vocabulary import Vocabulary

_ROWS, _CHUNKS_HELD = 1 << 14, 64
_NUMBER_BYTES = 32  # a separator, a sign, ten digits, a point and seven more, and room to overrun
_LOOKAHEAD = 16


def arpa_pieces(words: Vocabulary, trie: Trie, workers: Workers) -> Iterator[bytes | memoryview]:
    counts = "".join(f"ngram {order}={size}\n" for order, size in enumerate(trie.sizes, 1))
    yield f"\\data\\\n{counts}".encode()
    for order, size in enumerate(trie.sizes, 1):
        yield f"\n\\{order}-grams:\n".encode()
        chunks = slices(size, _ROWS)
        rows = workers.map(
            partial(_rows, trie, order, words.text + bytes(8), words.offsets), chunks
        )
        for done, text in enumerate(track(rows, f"Writing {order}-grams", len(chunks)), 1):
            yield text
            if not done % _CHUNKS_HELD:
                trie.let_go()
    yield b"\n\\end\\\n"


def _rows(trie: Trie, order: int, spelling: bytes, offsets: Ids, chunk: slice) -> memoryview:
    grams = trie.grams(order, np.arange(chunk.start, chunk.stop)).T
    probabilities = trie.levels[order - 1].probabilities[chunk].copy()
    backoffs = trie.backoffs(order)[chunk].copy() if order < trie.order else probabilities[:0]
    room = len(probabilities) * (_NUMBER_BYTES + 8 * order)
    while True:
        text = np.empty(room, np.uint8)
        if (size := _format(grams, probabilities, backoffs, spelling, offsets, text)) >= 0:
            return text[:size].data
        room *= 4


@kernel
def _format(
    grams: Indices,
    probabilities: Singles,
    backoffs: Singles,
    spelling: bytes,
    offsets: Ids,
    text: Octets,
) -> int:
    """Write a row for each column of `grams`. Returns the length, or -1 if `text` is too short."""
    at, limit = address_of(text), address_of(text) + len(text) - 2 * _NUMBER_BYTES
    for row in range(len(probabilities)):
        prefetch(address_of(offsets) + 4 * grams[-1, min(row + _LOOKAHEAD, len(probabilities) - 1)])
        at = _number(probabilities[row], at) if at <= limit else at
        for n in range(len(grams)):
            word = min(np.uint64(grams[n, row]), np.uint64(len(offsets) - 2))
            start, end = int64(offsets[word]), int64(offsets[word + np.uint64(1)])
            if at + end - start > limit:
                return -1
            store_word(at, ord(" ") if n else ord("\t"))
            copied = 0
            while copied < end - start:
                store_word(at + 1 + copied, load_word(address_of(spelling) + start + copied))
                copied += 8
            at += 1 + end - start
        if len(backoffs):
            store_word(at, ord("\t"))
            at = _number(backoffs[row], at + 1)
        store_word(at, ord("\n"))
        at += 1
    return at - address_of(text)


@inline
def _number(value: float, at: int) -> int:
    """Write a score with up to seven decimals at an address, and return the address after it."""
    scaled = np.uint64(min(1e9, abs(value) if value > -np.inf else 99.0) * 1e7 + 0.5)
    whole, fraction = int64(scaled // np.uint64(10**7)), int64(scaled % np.uint64(10**7))
    store_word(at, ord("-"))
    at += int64((value < 0) & (scaled > 0))
    if whole < 10:
        store_word(at, ord("0") + whole)
        at += 1
    else:
        digits = _digits(min(whole, 10**8 - 1))
        zeros = bit_length(digits & -digits) - 1 >> 3
        store_word(at, (digits | 0x3030303030303030) >> 8 * zeros)
        at += 8 - zeros
    digits = _digits(fraction)  # its first is 0, and becomes the point
    store_word(at, digits | 0x303030303030302E)
    return at + (bit_length(digits) + 7 >> 3)


@inline
def _digits(number: int) -> int:
    """Eight decimal digits, a byte each and the first lowest: halved three times, in parallel."""
    high = number * 109951163 >> 40  # divided by 10,000
    fours = high | (number - 10_000 * high) << 32
    high = fours * 10486 >> 20 & 0x7F0000007F  # by 100
    twos = high | (fours - 100 * high) << 16
    high = twos * 103 >> 10 & 0x000F000F000F000F  # by 10
    return high | (twos - 10 * high) << 8
