"""The words that merges stay inside: as a kernel finds them, and as a regular expression.

A word is a run of letters, of digits, of other signs or of blanks. One blank may lead any of the
first three, and an apostrophe may lead letters. A line break stands alone.
"""

import re
from functools import cache

import numpy as np

from tallygram.base.arrays import Ids, Octets
from tallygram.base.intrinsics import address_of, bit_length, bytes_between, raw
from tallygram.base.jit import inline, kernel
from tallygram.tokenizers.rules import BLANKS, CODE_POINTS, Kind, classes_by
from tallygram.tokenizers.splitting import blank_bits, character, write_positions

PADDING = b"\n" * 64  # after a text, so that kernels can load past its end

_PATTERN = "[{B}{A}]?[{L}]+|[{B}]?[{D}]+|[{B}]?[^{B}{L}{D}\\n]+|[{B}]+|\\n"
_KINDS = {"B": Kind.BLANK, "A": Kind.APOSTROPHE, "L": Kind.LETTER, "D": Kind.DIGIT}
_SET = re.compile(r"\[(.*?)\]", re.DOTALL)
_RANGE = re.compile(r"(\\x..|.)-(\\x..|.)", re.DOTALL)
_BLANK, _APOSTROPHE, _LETTER, _DIGIT = map(int, _KINDS.values())


@cache
def word_classes(ascii_only: bool = False) -> Octets:
    """The `Kind` of each code point."""
    patterns = {Kind.LETTER: r"[\p{L}\p{M}]", Kind.DIGIT: r"\p{N}", Kind.APOSTROPHE: "['’]"}
    classes = classes_by(patterns, "".join(map(chr, range(128))) if ascii_only else None)
    classes[list(map(ord, BLANKS.replace("\n", "")))] = Kind.BLANK
    return classes


def pattern_of(classes: Octets) -> str:
    """Every class is spelled out, so that no engine's Unicode version can disagree with ours."""
    return _PATTERN.format_map({key: _ranges(classes == kind) for key, kind in _KINDS.items()})


def classes_of(pattern: str) -> Octets:
    """The reverse, for a pattern of ours. ASCII is always as the kernel has it."""
    sets, classes = _SET.findall(pattern), np.full(CODE_POINTS, Kind.SYMBOL, np.uint8)
    kinds = (Kind.APOSTROPHE, Kind.LETTER, Kind.BLANK, Kind.DIGIT)  # blanks overwrite the first
    for kind, ranges in zip(kinds, sets, strict=False):
        for ends in _RANGE.findall(ranges):
            low, high = (ord(end) if len(end) == 1 else int(end[2:], 16) for end in ends)
            classes[low : high + 1] = kind
    classes[:128] = word_classes(ascii_only=True)[:128]
    return classes


def word_bounds(padded: bytes, classes: Octets) -> Ids:
    """Where each word starts, then where the last ends."""
    bounds = np.empty(len(padded), np.uint32)
    return bounds[: find_words(padded, classes, bounds)]


def _ranges(members: np.typing.NDArray[np.bool_]) -> str:
    edges = np.flatnonzero(np.diff(members, prepend=False, append=False)).reshape(-1, 2) - (0, 1)
    ends = [[chr(c) if c >= 0x80 else f"\\x{c:02x}" for c in pair] for pair in edges.tolist()]
    return "".join(map("-".join, ends))


@kernel
def find_words(padded: bytes, classes: Octets, bounds: Ids) -> int:
    """Takes 64 bytes at a time, a bit each, from the start of the last word that it has found."""
    length, at, count = len(padded) - 64, 0, 1
    bounds[0] = 0
    while at < length:
        here = address_of(padded) + at
        breaks, inside = bytes_between(here, 64, 10, 10), bytes_between(here, 64, 0x80, 0xBF)
        letters, digits, blanks, apostrophes = _kinds(padded, at, classes)
        runs = letters ^ letters << 1 | digits ^ digits << 1 | blanks ^ blanks << 1
        runs |= breaks | breaks << 1 | 1
        led = _following(runs & blanks, inside) & ~breaks
        led |= _following(runs & ~led & apostrophes, inside) & letters
        starts = runs & ~led & ~1 & ~(-2 << min(length - at, 63))
        count = write_positions(starts, 64, at, bounds, count)
        if starts:
            at += bit_length(starts) - 1
        else:  # a long word: go on from a character in its middle
            at += 31 + bit_length((inside >> 32) + 1 & ~inside >> 32 | 1)
    return count


@inline
def _kinds(padded: bytes, at: int, classes: Octets) -> tuple[int, int, int, int]:
    """Which of 64 bytes are in letters, digits, blanks and apostrophes."""
    here = address_of(padded) + at
    letters = bytes_between(here, 64, 65, 90) | bytes_between(here, 64, 97, 122)
    digits, apostrophes = bytes_between(here, 64, 48, 57), bytes_between(here, 64, 39, 39)
    blanks = (blank_bits(here) | blank_bits(here + 32) << 32) & ~bytes_between(here, 64, 10, 10)
    leads = bytes_between(here, 64, 0xC0, 0xFF)
    while leads:
        lead = leads & -leads
        code, width = character(padded, at + bit_length(lead) - 1)
        kind, bits = raw(classes)[min(code, len(classes) - 1)], (lead << width) - lead
        letters, digits = letters | bits * (kind == _LETTER), digits | bits * (kind == _DIGIT)
        blanks |= bits * (kind == _BLANK)
        apostrophes |= bits * (kind == _APOSTROPHE)
        leads ^= lead
    return letters, digits, blanks, apostrophes


@inline
def _following(characters: int, inside: int) -> int:
    """The characters after these. A carry runs through the bytes `inside` each."""
    return (characters << 1) + inside & ~inside
