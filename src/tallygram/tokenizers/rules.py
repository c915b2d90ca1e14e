"""Where tokens begin and end, as tables: a class for each character, and an automaton over them.

A model stores its tables, so it splits text the same way under any later Unicode or Tallygram.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from typing import Self

import numpy as np

from tallygram.base.arrays import Array, Octets
from tallygram.storage.container import Tree

# What a character does. A move is the next state times 16, plus one of these.
SKIP, START, EXTEND, MERGE = range(4)  # MERGE: the last token turns out to be inside a word

CODE_POINTS = 0x110000
_ASCII_BLANKS = " \t\n\v\f\r\0"
_UNICODE_BLANKS = "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
BLANKS = _ASCII_BLANKS + _UNICODE_BLANKS


class Kind(IntEnum):
    """The classes of characters."""

    BLANK = 0
    SYMBOL = 1
    LETTER = 2
    DIGIT = 3
    MARK = 4
    UNSPACED = 5  # the letters and punctuation of scripts written without spaces
    OPENER = 6
    CLOSER = 7
    APOSTROPHE = 8
    HYPHEN = 9
    DOT = 10
    COMMA = 11
    JOINER = 12
    FLAG = 13


class _State(IntEnum):
    """What the last token is so far."""

    GAP = 0
    WORD = 1
    NUMBER = 2
    CLOSED = 3
    WORD_APOSTROPHE = 4
    WORD_HYPHEN = 5
    NUMBER_DOT = 6
    NUMBER_COMMA = 7
    DOTS = 8
    DASHES = 9
    JOINED = 10
    HALF_FLAG = 11


# Later patterns override earlier ones.
_WORD_CLASSES = {
    Kind.CLOSER: r"[\p{Pe}\p{Pf}\p{Terminal_Punctuation}%…°]",
    Kind.OPENER: r"[\p{Ps}\p{Pi}\p{Sc}¿¡]",
    Kind.LETTER: r"[\p{L}\p{Nl}\p{Pc}]",
    Kind.UNSPACED: r"[\p{Han}\p{Ideographic}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{Tibetan}"
    r"\p{Javanese}\p{Balinese}\p{Line_Break=SA}\u3001-\u30ff\uff01-\uff0f\uff1a-\uff20\uff5b-\uff9f]",
    Kind.DIGIT: r"\p{Nd}",
    Kind.MARK: r"[\p{M}\p{Cf}\p{Emoji_Modifier}]",
    Kind.BLANK: r"[\p{White_Space}\p{Cc}\u200b\ufeff]",
    Kind.APOSTROPHE: "['’]",
    Kind.HYPHEN: "[-‐‑]",
    Kind.DOT: r"\.",
    Kind.COMMA: ",",
    Kind.JOINER: "\u200d",
    Kind.FLAG: r"[\U0001f1e6-\U0001f1ff]",
}


@dataclass(frozen=True, eq=False)
class Rules:
    classes: Octets  # by code point; the last stands for all after it too
    moves: Octets  # by state * 16 + class
    bytewise: bool = False  # the automaton reads bytes, not characters
    markers: bool = False  # <s>, </s> and <unk> in the text are those tokens

    @cached_property
    def steps(self) -> Array:
        """The moves as the kernel takes them: each next state, then how many cuts each one makes.

        A token has two cuts, its start and its end, and MERGE takes two back.
        """
        after, action = self.moves.astype(np.int64) & 0xF0, self.moves & 3
        inside, stays = np.arange(256) >= 16, after > 0
        cuts = np.where(
            inside & stays, 2 * (action == START) - 2 * (action == MERGE), inside != stays
        )
        return np.concatenate((after, cuts)).astype(np.int16)

    def kind(self, character: str) -> int:
        return int(self.classes[min(ord(character), len(self.classes) - 1)])

    def tree(self) -> Tree:
        firsts = np.flatnonzero(np.diff(self.classes, prepend=np.uint8(255)))
        return {
            "classes": self.classes[firsts],
            "runs": np.diff(firsts, append=len(self.classes)).astype(np.uint32),
            "moves": self.moves,
            "bytewise": self.bytewise,
            "markers": self.markers,
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        classes, runs, moves = tree["classes"], tree["runs"], tree["moves"].astype(np.uint8)
        if not 256 <= runs.sum() <= CODE_POINTS or classes.max() > 15 or moves.shape != (256,):
            raise ValueError("the tokenizer's tables are out of range")
        classes = np.repeat(classes.astype(np.uint8), runs)
        rules = cls(classes, moves, bool(tree["bytewise"]), bool(tree["markers"]))
        after, cuts = rules.steps.reshape(2, -1)
        if (cuts[np.isin(after, np.flatnonzero(cuts < 0) & 0xF0)] != 2).any():
            raise ValueError("the automaton merges tokens that it has not started")
        return rules


@cache
def rules_for(name: str) -> Rules:
    if name == "word":
        return Rules(classes_by(_WORD_CLASSES), _move_table(_word_move))
    if name == "jieba":  # its cuts are spaces; the classes are for joining
        return Rules(rules_for("word").classes, _move_table(_space_move))
    if name == "space":
        return Rules(_blanks(_ASCII_BLANKS), _move_table(_space_move), bytewise=True, markers=True)
    each_alone = _move_table(lambda *_: (_State.CLOSED, START))
    return Rules(_blanks(BLANKS), each_alone, bytewise=name == "byte")


def _word_move(state: _State, kind: Kind) -> tuple[_State, int]:
    """Keeps whole: don't, well-known, 3.14, 1,000, ..., --, and a character with its marks."""
    in_word = state in (_State.WORD, _State.NUMBER)
    match kind:
        case Kind.BLANK:
            return _State.GAP, SKIP
        case Kind.LETTER | Kind.DIGIT:
            inside = state in (_State.WORD_APOSTROPHE, _State.WORD_HYPHEN) or (
                kind == Kind.DIGIT and state in (_State.NUMBER_DOT, _State.NUMBER_COMMA)
            )
            after = _State.WORD if kind == Kind.LETTER else _State.NUMBER
            return after, EXTEND if in_word else MERGE if inside else START
        case Kind.MARK | Kind.JOINER if state != _State.GAP:
            after = _State.JOINED if kind == Kind.JOINER else _State.CLOSED
            return _State.WORD if in_word else after, EXTEND
        case Kind.APOSTROPHE if in_word:
            return _State.WORD_APOSTROPHE, START
        case Kind.HYPHEN if in_word:
            return _State.WORD_HYPHEN, START
        case Kind.HYPHEN:
            return _State.DASHES, EXTEND if state in (_State.WORD_HYPHEN, _State.DASHES) else START
        case Kind.DOT if state == _State.NUMBER:
            return _State.NUMBER_DOT, START
        case Kind.DOT:
            return _State.DOTS, EXTEND if state in (_State.NUMBER_DOT, _State.DOTS) else START
        case Kind.COMMA if state == _State.NUMBER:
            return _State.NUMBER_COMMA, START
        case Kind.FLAG if state != _State.HALF_FLAG:
            return _State.HALF_FLAG, START
        case Kind.FLAG:
            return _State.CLOSED, EXTEND
    return _State.CLOSED, EXTEND if state == _State.JOINED and kind == Kind.SYMBOL else START


def _space_move(state: _State, kind: Kind) -> tuple[_State, int]:
    if kind == Kind.BLANK:
        return _State.GAP, SKIP
    return _State.WORD, START if state == _State.GAP else EXTEND


def _move_table(move: Callable[[_State, Kind], tuple[int, int]]) -> Octets:
    moves = np.zeros(256, np.uint8)
    for state in _State:
        for kind in Kind:
            after, action = move(state, kind)
            moves[state * 16 + kind] = after * 16 + action
    return moves


def _blanks(characters: str) -> Octets:
    classes = np.full(max(256, ord(max(characters)) + 2), Kind.LETTER, np.uint8)
    classes[[ord(character) for character in characters]] = Kind.BLANK
    return classes


def classes_by(patterns: dict[Kind, str], characters: str | None = None) -> Octets:
    import regex

    everything = characters or every_character()
    classes = np.full(CODE_POINTS, Kind.SYMBOL, np.uint8)
    for kind, pattern in patterns.items():
        for run in regex.finditer(pattern + "+", everything):
            classes[ord(run[0][0]) : ord(run[0][-1]) + 1] = kind
    return classes


def every_character() -> str:
    """The planes that hold characters, in order, and of the last one the part that does."""
    points = np.r_[:0x34000, 0xE0000:0xE0200].astype("<u4")
    return points.tobytes().decode("utf-32-le", "surrogatepass")
