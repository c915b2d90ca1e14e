"""Writes strict ARPA: UTF-8, tabs, a back-off on every row below the top order, never -inf."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from tallygram.base.arrays import Ids, Indices, Octets, Singles
from tallygram.base.intrinsics import (
    address_of,
    bit_length,
    copy_bytes,
    int64,
    prefetch,
    raw,
    store_word,
)
from tallygram.base.jit import inline, kernel
from tallygram.base.progress import track
from tallygram.base.workers import Workers
from tallygram.ngram.smoothers import number_contexts
from tallygram.ngram.trie import Trie
from tallygram.tokenizers.vocabulary import Vocabulary

_ROWS, _CHUNKS_HELD = 1 << 14, 64
_STRIDE = 32  # bytes are copied so many at once
_SPARE = 2 * 20 + 2 * _STRIDE  # for two numbers of eight digits and seven decimals, and overruns
_LOOKAHEAD = 12
_NO_SCORES = np.zeros(0, np.float32)


def arpa_pieces(words: Vocabulary, trie: Trie, workers: Workers) -> Iterator[bytes | memoryview]:
    counts = "".join(f"ngram {order}={size}\n" for order, size in enumerate(trie.sizes, 1))
    yield f"\\data\\\n{counts}".encode()
    write = partial(_rows, trie, words.text + bytes(_STRIDE), words.offsets)
    for order in range(1, trie.order + 1):
        yield f"\n\\{order}-grams:\n".encode()
        chunks = _chunks(trie, order)
        rows = track(workers.map(write, chunks), f"Writing {order}-grams", len(chunks))
        for done, text in enumerate(rows, 1):
            yield text
            if not done % _CHUNKS_HELD:
                trie.let_go()
    yield b"\n\\end\\\n"


def _chunks(trie: Trie, order: int) -> list[tuple[slice, ...]]:
    """Runs of an order's nodes, each after the runs that hold their prefixes. None is long."""
    cuts = np.zeros(0, np.int64)
    for n, size in enumerate(trie.sizes[:order], 1):
        marks = np.append(np.arange(0, size, _ROWS if n == order else 4 * _ROWS), size)
        cuts = np.union1d(np.minimum(trie.children(n - 1)[cuts], size) if n > 1 else cuts, marks)
    ends = [np.stack((cuts[:-1], cuts[1:] - 1), axis=1).ravel()]
    for n in range(order, 1, -1):
        ends.insert(0, trie.parents(n, ends[0]))
    runs = ([slice(a, b + 1) for a, b in level.reshape(-1, 2).tolist()] for level in ends)
    return list(zip(*runs, strict=True))


def _rows(trie: Trie, spelling: bytes, offsets: Ids, runs: tuple[slice, ...]) -> memoryview:
    """Each order is spelled by adding a word to the one before, and the last gets its scores."""
    text, ends = np.zeros(_STRIDE, np.uint8), np.zeros(2, np.int64)
    for n, (contexts, nodes) in enumerate(pairwise((slice(0), *runs)), 1):
        level, scored = trie.levels[n - 1], n == len(runs)
        words = level.words[nodes] if n > 1 else np.arange(nodes.start, nodes.stop)
        owners = np.zeros(len(words), np.int64)
        if n > 1:
            starts = trie.children(n - 1)[contexts.start : contexts.stop + 1] - nodes.start
            starts[0] = 0
            number_contexts(starts.astype(np.uint32), owners)
        probabilities = level.probabilities[nodes].copy() if scored else _NO_SCORES
        backoffs = trie.backoffs(n)[nodes].copy() if scored and n < trie.order else _NO_SCORES
        given = text, ends, owners, words, spelling, offsets, probabilities, backoffs
        room, ends = len(words) * (8 * n + 24) + _SPARE, np.empty(len(words) + 1, np.int64)
        while not _format(*given, text := np.empty(room, np.uint8), ends):
            room *= 4
    return text[: ends[-1]].data


@kernel
def _format(
    prefixes: Octets,
    bounds: Indices,
    owners: Indices,
    words: Indices,
    spelling: bytes,
    offsets: Ids,
    probabilities: Singles,
    backoffs: Singles,
    text: Octets,
    ends: Indices,
) -> bool:
    """Write each word after its owner's prefix; with probabilities, as a row. False if no room."""
    at, limit, last = address_of(text), address_of(text) + len(text) - _SPARE, len(words) - 1
    cuts, ends[0] = raw(offsets), 0
    for row in range(len(words)):
        words[row] = min(words[row], len(offsets) - 2)
    for row in range(len(words)):
        prefetch(address_of(offsets) + 4 * raw(words)[min(row + 2 * _LOOKAHEAD, last)])
        ahead = address_of(spelling) + cuts[raw(words)[min(row + _LOOKAHEAD, last)]]
        prefetch(ahead)
        prefetch(ahead + _STRIDE - 1)
        first, start = raw(bounds)[raw(owners)[row]], int64(cuts[raw(words)[row]])
        length, size = raw(bounds)[raw(owners)[row] + 1] - first, cuts[raw(words)[row] + 1] - start
        if at + length + size > limit:
            return False
        if len(probabilities):
            at = _number(raw(probabilities)[row], at)
        at = _copied(address_of(prefixes) + first, length, at)
        store_word(at, ord(" ") if length else ord("\t"))
        at = _copied(address_of(spelling) + start, size, at + 1)
        if len(backoffs):
            store_word(at, ord("\t"))
            at = _number(raw(backoffs)[row], at + 1)
        store_word(at, ord("\n"))
        at += len(probabilities) > 0
        raw(ends)[row + 1] = at - address_of(text)
    return True


@inline
def _copied(source: int, length: int, at: int) -> int:
    """Returns the address after the copy."""
    copy_bytes(source, at, _STRIDE)
    done = _STRIDE
    while done < length:
        copy_bytes(source + done, at + done, _STRIDE)
        done += _STRIDE
    return at + length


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
