"""The words that merges stay inside, as our tables and as the same regular expression.

A word is a run of letters, of digits, of other signs or of blanks. One blank may lead any of the
first three, and an apostrophe may lead letters. A line break stands alone.
"""

import re
from enum import IntEnum
from functools import cache

import numpy as np

from tallygram.base.arrays import Octets
from tallygram.tokenizers.rules import (
    BLANKS,
    CODE_POINTS,
    EXTEND,
    START,
    Kind,
    Rules,
    classes_by,
    move_table,
)

_PATTERN = "[{B}{A}]?[{L}]+|[{B}]?[{D}]+|[{B}]?[^{B}{L}{D}\\n]+|[{B}]+|\\n"
_KINDS = {"B": Kind.BLANK, "A": Kind.APOSTROPHE, "L": Kind.LETTER, "D": Kind.DIGIT}
_SET = re.compile(r"\[(.*?)\]", re.DOTALL)
_RANGE = re.compile(r"(\\x..|.)-(\\x..|.)", re.DOTALL)


class _State(IntEnum):
    NOTHING = 0
    LETTERS = 1
    DIGITS = 2
    SIGNS = 3
    BLANKS = 4
    ONE_BLANK = 5
    ONE_APOSTROPHE = 6
    BREAK = 7


@cache
def word_rules() -> Rules:
    patterns = {Kind.LETTER: r"[\p{L}\p{M}]", Kind.DIGIT: r"\p{N}", Kind.APOSTROPHE: "['’]"}
    classes = classes_by(patterns)
    classes[list(map(ord, BLANKS))] = Kind.BLANK
    return _rules(classes)


def pattern_of(rules: Rules) -> str:
    """Every class is spelled out, so that no engine's Unicode version can disagree with ours."""
    return _PATTERN.format_map({key: _ranges(rules.classes == k) for key, k in _KINDS.items()})


def rules_of(pattern: str) -> Rules | None:
    """The reverse. None for any other pattern."""
    sets, classes = _SET.findall(pattern), np.full(CODE_POINTS, Kind.SYMBOL, np.uint8)
    kinds = (Kind.APOSTROPHE, Kind.LETTER, Kind.BLANK, Kind.DIGIT)  # blanks overwrite the first
    for kind, ranges in zip(kinds, sets, strict=False):
        for ends in _RANGE.findall(ranges):
            low, high = (ord(end) if len(end) == 1 else int(end[2:], 16) for end in ends)
            classes[low : high + 1] = kind
    rules = _rules(classes)
    return rules if pattern_of(rules) == pattern else None


def _rules(classes: Octets) -> Rules:
    classes[ord("\n")] = Kind.BREAK
    return Rules(classes, move_table(_State, _move))


def _move(state: _State, kind: Kind) -> tuple[_State, int]:
    if kind == Kind.BREAK:
        return _State.BREAK, START
    if kind == Kind.BLANK:
        in_blanks = state in (_State.ONE_BLANK, _State.BLANKS)
        return (_State.BLANKS, EXTEND) if in_blanks else (_State.ONE_BLANK, START)
    run = {Kind.LETTER: _State.LETTERS, Kind.DIGIT: _State.DIGITS}.get(kind, _State.SIGNS)
    if state in (run, _State.ONE_BLANK) or (
        state == _State.ONE_APOSTROPHE and run != _State.DIGITS
    ):
        return run, EXTEND
    return _State.ONE_APOSTROPHE if kind == Kind.APOSTROPHE else run, START


def _ranges(members: np.typing.NDArray[np.bool_]) -> str:
    edges = np.flatnonzero(np.diff(members, prepend=False, append=False)).reshape(-1, 2) - (0, 1)
    ends = [[chr(c) if c >= 0x80 else f"\\x{c:02x}" for c in pair] for pair in edges.tolist()]
    return "".join(map("-".join, ends))
